// The example as its template deploys it, with this code in the place of Lambda's event source mapping.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { rawEmulator } from "../lambda/emulators.ts";

const MOTO = process.env.AWS_ENDPOINT_URL ?? "";
assert.match(MOTO, /^http:\/\/127\.0\.0\.1:/, "use tests/aws/run");

export const KEY = "the-key-of-the-lambda-tests-0123456789";
const REVISION = "2026-07-28";

export interface Message {
  MessageId: string;
  ReceiptHandle: string;
  Body: string;
  Attributes: { ApproximateReceiveCount: string };
}

async function sqs(action: string, input: object) {
  const headers = {
    "content-type": "application/x-amz-json-1.0",
    "x-amz-target": `AmazonSQS.${action}`,
    // Moto finds the service here, and checks no signature.
    authorization: "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/sqs/aws4_request, SignedHeaders=host, Signature=0",
  };
  const response = await fetch(MOTO, { method: "POST", headers, body: JSON.stringify(input) });
  const text = await response.text();
  assert.ok(response.ok, text);
  return JSON.parse(text || "{}");
}

/** A new queue, which hides a message for longer than any test waits. */
export async function createQueue() {
  const { QueueUrl } = await sqs("CreateQueue", { QueueName: randomUUID(), Attributes: { VisibilityTimeout: "600" } });
  const attributes = async () => (await sqs("GetQueueAttributes", { QueueUrl, AttributeNames: ["All"] })).Attributes;
  const poll = async (): Promise<Message | undefined> =>
    (await sqs("ReceiveMessage", { QueueUrl, AttributeNames: ["All"] })).Messages?.[0];
  return {
    url: QueueUrl as string,
    arn: (await attributes()).QueueArn as string,
    poll,
    send: (MessageBody: string) => sqs("SendMessage", { QueueUrl, MessageBody }),
    remove: ({ ReceiptHandle }: Message) => sqs("DeleteMessage", { QueueUrl, ReceiptHandle }),
    async receive(): Promise<Message> {
      const deadline = performance.now() + 40_000;
      while (performance.now() < deadline) {
        const message = await poll();
        if (message) return message;
        await sleep(200);
      }
      assert.fail("no message came");
    },
    async length(): Promise<number> {
      const { ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible } = await attributes();
      return Number(ApproximateNumberOfMessages) + Number(ApproximateNumberOfMessagesNotVisible);
    },
  };
}

type Queue = Awaited<ReturnType<typeof createQueue>>;

export function sqsEvent(message: Message, eventSourceARN: string) {
  const { MessageId: messageId, ReceiptHandle: receiptHandle, Body: body, Attributes: attributes } = message;
  return { Records: [{ messageId, receiptHandle, body, attributes, eventSource: "aws:sqs", eventSourceARN }] };
}

/** One instance of the function, whose invocations have `timeout` seconds. */
export async function startInstance(t: TestContext, queue: Queue, timeout: number, settings: Record<string, string> = {}) {
  const emulator = await rawEmulator(t, {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => name.startsWith("AWS_"))),
    AWS_LAMBDA_FUNCTION_TIMEOUT: String(timeout),
    MCP_API_KEYS: KEY,
    MCP_RATE_LIMIT: "1000/hour",
    MCP_STATE_KEY: KEY,
    RUST_LOG: "warn,lambda_tasks=info",
    TASK_QUEUE_URL: queue.url,
    TASK_TABLE: "tasks",
    ...settings,
  });
  return {
    ...emulator,

    /** Every part whose step has started here. */
    parts: () => [...emulator.output().matchAll(/writing part=(\d+)/g)].map(([, part]) => Number(part)),

    /** The result of a request through the function URL, from a client with the tasks extension. */
    async request(method: string, params: { name: string; arguments: object; delivery?: object } | { taskId: string }) {
      const _meta = {
        "io.modelcontextprotocol/protocolVersion": REVISION,
        "io.modelcontextprotocol/clientCapabilities": { extensions: { "io.modelcontextprotocol/tasks": {} } },
      };
      const text = await emulator.invoke({
        rawPath: "/mcp",
        requestContext: { http: { method: "POST", sourceIp: "203.0.113.7" } },
        headers: {
          authorization: `Bearer ${KEY}`,
          "content-type": "application/json",
          "mcp-protocol-version": REVISION,
          "mcp-method": method,
          "mcp-name": "name" in params ? params.name : params.taskId,
        },
        body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } }),
      });
      assert.match(text, /"statusCode":200/);
      return JSON.parse(JSON.parse(text).body).result;
    },

    /** Invokes the function, and removes the message unless it reports a failure. */
    async deliver(message: Message): Promise<"removed" | "put off" | "crashed"> {
      const text = await emulator.invoke(sqsEvent(message, queue.arn));
      if (!text.includes("batchItemFailures")) return "crashed";
      const { batchItemFailures } = JSON.parse(text);
      if (batchItemFailures.length > 0) {
        assert.deepEqual(batchItemFailures, [{ itemIdentifier: message.MessageId }]);
        return "put off";
      }
      await queue.remove(message);
      return "removed";
    },
  };
}
