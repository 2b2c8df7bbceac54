import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { KEY, createQueue, sqsEvent, startInstance } from "./deployment.ts";

type Instance = Awaited<ReturnType<typeof startInstance>>;

const upTo = (last: number) => Array.from({ length: last }, (_, index) => index + 1);

async function startExport(instance: Instance, parts: number): Promise<string> {
  const { taskId } = await instance.request("tools/call", { name: "export", arguments: { parts } });
  assert.equal(typeof taskId, "string");
  return taskId;
}

async function assertExported(instance: Instance, taskId: string, parts: number) {
  const task = await instance.request("tasks/get", { taskId });
  assert.equal(task.status, "completed");
  assert.deepEqual(task.result.structuredContent, { files: upTo(parts).map((part) => `part-${part}.csv`) });
}

async function reach(instance: Instance, part: number) {
  while (!instance.parts().includes(part)) await sleep(20);
}

const BACKENDS = { DynamoDB: {}, Postgres: { MCP_BACKEND_URL: process.env.POSTGRES_URL ?? "" } };

for (const [name, settings] of Object.entries(BACKENDS)) {
  test(`on ${name}, a task longer than the function's timeout finishes across invocations, and no step runs again`, async (t) => {
    const [parts, timeout] = [10, 5];
    const queue = await createQueue();
    const start = () => startInstance(t, queue, timeout, settings);
    const instances = [await start(), await start()] as const;
    const taskId = await startExport(instances[0], parts);
    assert.deepEqual(instances[0].parts(), []);

    let invocations = 0;
    for (let message = await queue.poll(); message; message = await queue.poll()) {
      assert.equal(await instances[invocations++ % 2 ? 0 : 1].deliver(message), "removed");
    }
    t.diagnostic(`${invocations} invocations`);
    assert.ok(invocations >= 3);
    assert.deepEqual(instances.flatMap((instance) => instance.parts()).sort((a, b) => a - b), upTo(parts));
    await assertExported(instances[0], taskId, parts);
    assert.equal(await queue.length(), 0);
  });

  test(`on ${name}, the sweep wakes a task whose message was lost`, async (t) => {
    const queue = await createQueue();
    const instance = await startInstance(t, queue, 30, settings);
    const taskId = await startExport(instance, 1);
    await queue.remove(await queue.receive());
    await sleep(10_500);
    assert.equal(await instance.invoke({ sweepTasks: true }), "{}");
    assert.equal(await instance.deliver(await queue.receive()), "removed");
    await assertExported(instance, taskId, 1);
  });

  test(`on ${name}, a task's event reaches a webhook from another instance, with a retry`, async (t) => {
    const received: unknown[] = [];
    const endpoint = createServer((request, response) => {
      void json(request).then((body) => {
        const { challenge, data } = body as { challenge?: string; data?: unknown };
        const status = data && received.push(data) === 1 ? 500 : 200;
        response.writeHead(status).end(JSON.stringify({ challenge }));
      });
    }).listen(0, "127.0.0.1");
    t.after(() => endpoint.close().closeAllConnections());
    await once(endpoint, "listening");
    const url = `http://127.0.0.1:${(endpoint.address() as AddressInfo).port}`;
    const queue = await createQueue();
    // A caller of its own, whose log has no news that waits for a sweep.
    const MCP_API_KEYS = JSON.stringify([{ key: KEY, subject: "subscriber" }]);
    const start = () => startInstance(t, queue, 30, { ...settings, MCP_API_KEYS, MCP_OUTBOUND_ALLOW: url });
    const [front, worker] = [await start(), await start()];

    const subscription = { name: "export.finished", arguments: {}, delivery: { url, secret: `whsec_${"A".repeat(32)}` } };
    assert.match((await front.request("events/subscribe", subscription)).id, /^sub_/);
    await startExport(front, 1);
    while (received.length < 2) assert.equal(await worker.deliver(await queue.receive()), "removed");
    assert.deepEqual(received, [{ files: ["part-1.csv"] }, { files: ["part-1.csv"] }]);
    assert.equal(await queue.length(), 0);
    await front.request("events/unsubscribe", subscription);
  });
}

test("a message stays hidden while its worker lives, and its task runs again within 30 s of a crash", async (t) => {
  const [parts, fatalPart] = [22, 20];
  const queue = await createQueue();
  const [doomed, heir] = [await startInstance(t, queue, 120), await startInstance(t, queue, 120)];
  const taskId = await startExport(doomed, parts);
  const first = await queue.receive();
  const running = doomed.deliver(first);

  // By now the message would be back, had its 16 seconds not been renewed.
  await reach(doomed, fatalPart - 1);
  assert.equal(await queue.poll(), undefined);
  await reach(doomed, fatalPart);
  doomed.killFunction();
  const died = performance.now();
  assert.equal(await running, "crashed");

  // No client polls, so only the queue can bring the task back.
  const second = await queue.receive();
  assert.deepEqual([second.MessageId, second.Attributes.ApproximateReceiveCount], [first.MessageId, "2"]);
  // The lease has lapsed. A new message comes when the worker has had its grace.
  assert.equal(await heir.deliver(second), "removed");
  const resumed = heir.deliver(await queue.receive());
  await reach(heir, fatalPart);
  const seconds = (performance.now() - died) / 1000;
  t.diagnostic(`running again after ${seconds.toFixed(1)} s`);
  assert.ok(seconds < 30);
  assert.equal(await resumed, "removed");
  assert.deepEqual(heir.parts(), [20, 21, 22]);
  await assertExported(heir, taskId, parts);
});

test("a second message for a running task is put off for longer each time, and runs nothing", async (t) => {
  const queue = await createQueue();
  const [busy, other] = [await startInstance(t, queue, 120), await startInstance(t, queue, 120)];
  const taskId = await startExport(busy, 60);
  const running = busy.deliver(await queue.receive());
  await reach(busy, 1);

  await queue.send(taskId);
  let repeat = await queue.receive();
  for (const delay of [2, 4]) {
    const delivered = performance.now();
    assert.equal(await other.deliver(repeat), "put off");
    repeat = await queue.receive();
    const seconds = (performance.now() - delivered) / 1000;
    assert.ok(delay <= seconds && seconds < 15, `back after ${seconds} s`);
  }

  await other.request("tasks/cancel", { taskId });
  await running;
  assert.equal(await other.deliver(repeat), "removed");
  assert.equal((await other.request("tasks/get", { taskId })).status, "cancelled");
  assert.deepEqual(other.parts(), []);
  assert.ok(busy.parts().length < 60);
});

test("another queue's event fails, so that its messages are not removed", async (t) => {
  const [queue, foreign] = [await createQueue(), await createQueue()];
  const instance = await startInstance(t, queue, 30);
  await foreign.send("an order");
  assert.match(await instance.invoke(sqsEvent(await foreign.receive(), foreign.arn)), /not the tasks' queue/);
});
