// A legacy client is asked its questions by instances that share a Postgres, with no sticky routing and no MCP_SESSIONS.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { type TestContext, test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { at } from "./orders.ts";

const CONFORMANCE = process.env.CONFORMANCE ?? assert.fail("CONFORMANCE must be the path of the program");
const POSTGRES_URL = process.env.POSTGRES_URL ?? assert.fail("POSTGRES_URL must be that of an empty Postgres");
const env = { MCP_BACKEND_URL: POSTGRES_URL, MCP_STATE_KEY: randomBytes(32).toString("hex") };

/** Serves HTTP on a free loopback port until the test ends. */
async function start(t: TestContext) {
  const child = spawn(CONFORMANCE, ["127.0.0.1:0"], { env, stdio: ["ignore", "pipe", 2] });
  t.after(() => child.kill("SIGKILL"));
  assert.ok(child.stdout);
  for await (const line of createInterface(child.stdout)) {
    const [url] = /http:\S+/.exec(line) ?? [];
    if (url) return { url, child };
  }
  assert.fail("conformance printed no address");
}

test("@modelcontextprotocol/sdk confirms calls across instances, one of which is killed", async (t) => {
  const [first, ...others] = await Promise.all([start(t), start(t), start(t)]);
  let living = [first, ...others];
  let turn = 0;
  const posted: { kind: unknown; url: string }[] = [];
  const served = (kind: string) => posted.filter((post) => post.kind === kind).map(({ url }) => url);

  function inTurn(_: string | URL, init?: RequestInit): Promise<Response> {
    const { url } = living[turn++ % living.length] ?? assert.fail("no instance is left");
    if (typeof init?.body === "string") posted.push({ kind: at(JSON.parse(init.body), "method") ?? "answer", url });
    return fetch(url, init);
  }

  const client = new Client({ name: "interop", version: "1.0" }, { capabilities: { elicitation: { form: {} } } });
  t.after(() => client.close());
  const questions: string[] = [];
  let action: "accept" | "decline" = "accept";
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    questions.push(params.message);
    return action === "accept" ? { action, content: { confirm: true } } : { action };
  });
  const transport = new StreamableHTTPClientTransport(new URL(first.url), { fetch: inTurn });
  await client.connect(transport);
  const session = transport.sessionId;
  assert.ok(session);

  async function greet(name: string) {
    const result = await client.callTool({ name: "test_confirmation", arguments: { name } });
    assert.deepEqual(questions.splice(0), [`Send this greeting?\n\ntest_confirmation\n"name": "${name}"`]);
    assert.equal(served("answer").length, served("tools/call").length);
    assert.notEqual(served("answer").at(-1), served("tools/call").at(-1));
    return result;
  }

  assert.equal(at(await greet("Ada"), "content.0.text"), "Hello, Ada!");

  assert.deepEqual(served("initialize"), [first.url]);
  living = others;
  first.child.kill("SIGKILL");
  await once(first.child, "exit");

  assert.equal(at(await greet("Bob"), "content.0.text"), "Hello, Bob!");
  action = "decline";
  assert.equal((await greet("Eve")).isError, true);
  assert.equal(transport.sessionId, session);
  assert.deepEqual(served("initialize"), [first.url]);
});
