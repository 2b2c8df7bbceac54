// `orders` behind a Node launcher that passes its own standard streams on, as an npm package's `bin` does.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { ORDERS, at } from "./orders.ts";

// Node makes a stream non-blocking when it first touches it, and the child shares that flag.
const LAUNCHER = `
  const child = require("node:child_process").spawn(process.argv[1], ["--stdio"], { stdio: "inherit" });
  child.on("exit", (code) => process.exit(code ?? 1));
  void process.stdin, process.stdout;
`;

test("a Node launcher that leaves the streams non-blocking", async (t) => {
  const launcher = spawn(process.execPath, ["-e", LAUNCHER, ORDERS], {
    env: { RUST_LOG: "warn" },
    stdio: ["pipe", "pipe", "inherit"],
  });
  t.after(() => launcher.kill());
  const exited = once(launcher, "exit");

  // A reply repeats its id, so these fill the output while nobody reads it.
  const ids = Array.from({ length: 30 }, (_, number) => String(number).padEnd(60_000, "x"));
  await setTimeout(1000);
  launcher.stdin.end(ids.map((id) => JSON.stringify({ jsonrpc: "2.0", id, method: "ping" }) + "\n").join(""));
  await setTimeout(1000);

  const answered = [];
  for await (const line of createInterface(launcher.stdout)) answered.push(at(JSON.parse(line), "id"));
  assert.deepEqual(answered, ids);
  assert.deepEqual(await exited, [0, null]);
});
