// The official client hears the help desk's event by poll, on a stream and by webhook.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { type TestContext, test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { EventsClientExtension, generateWebhookSecret } from "@modelcontextprotocol/client/ext/events";
import { Webhook } from "standardwebhooks";

const HELPDESK = process.env.HELPDESK ?? assert.fail("HELPDESK must be the path of the program");
const NAME = "macro.defined";
const ACME = "the-acme-key-of-the-interop-tests";
const ZENITH = "the-zenith-key-of-the-interop-tests";

async function serve(t: TestContext, settings: Record<string, string>): Promise<URL> {
  const keys = [{ key: ACME, subject: "acme/ada" }, { key: ZENITH, subject: "zenith/ada" }];
  const env = { RUST_LOG: "warn", MCP_API_KEYS: JSON.stringify(keys), ...settings };
  const helpdesk = spawn(HELPDESK, ["127.0.0.1:0"], { env, stdio: ["ignore", "pipe", 2] });
  t.after(() => helpdesk.kill());
  assert.ok(helpdesk.stdout);
  for await (const line of createInterface(helpdesk.stdout)) return new URL(line.replace("listening on ", ""));
  assert.fail("helpdesk printed no address");
}

async function connect(t: TestContext, url: URL, key: string, extensions: EventsClientExtension[] = []) {
  const client = new Client({ name: "interop", version: "1.0" }, { versionNegotiation: { mode: "auto" }, extensions });
  const requestInit = { headers: { Authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(url, { requestInit }));
  t.after(() => client.close());
  return (name: string) => client.callTool({ name: "macro_define", arguments: { name, description: "A reply.", text: "Hi" } });
}

/** The extension, with its receiver on loopback. `verified` has what `standardwebhooks` made of each request. */
async function listen(t: TestContext) {
  const server = createServer().listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  const [origin, secret] = [`http://127.0.0.1:${(server.address() as AddressInfo).port}`, generateWebhookSecret()];
  const events = new EventsClientExtension({ webhook: { url: `${origin}/hook`, secretProvider: () => secret } });
  const [handle, verified] = [events.createWebhookHandler(), [] as unknown[]];
  server.on("request", (request, response) => {
    void text(request).then(async (body) => {
      const headers = request.headers as Record<string, string>;
      verified.push(new Webhook(secret).verify(body, headers));
      const answer = await handle(new Request(origin + request.url, { method: "POST", headers, body }));
      response.writeHead(answer.status).end(await answer.text());
    });
  });
  return { events, origin, verified };
}

for (const delivery of ["poll", "push", "webhook"] as const) {
  test(`@modelcontextprotocol/client hears its tenant's events by ${delivery}, and replays them from a cursor`, async (t) => {
    const { events, origin, verified } = await listen(t);
    const url = await serve(t, { MCP_OUTBOUND_ALLOW: origin });
    const [define, defineElsewhere] = [await connect(t, url, ACME, [events]), await connect(t, url, ZENITH)];
    const [listed] = (await events.list()).events;
    assert.deepEqual([listed?.name, listed?.delivery], [NAME, ["poll", "push", "webhook"]]);

    const subscription = await events.subscribe({ name: NAME, delivery });
    const { cursor } = subscription;
    assert.equal(typeof cursor, "string");
    await define("first");
    await defineElsewhere("secret");
    await define("second");
    async function assertHears(subscription: Awaited<ReturnType<typeof events.subscribe>>) {
      const heard = [];
      for await (const event of subscription) if (heard.push(event.data) === 2) break;
      await subscription.cancel();
      assert.deepEqual(heard, [{ name: "first" }, { name: "second" }]);
    }
    await assertHears(subscription);
    await assertHears(await events.subscribe({ name: NAME, delivery, cursor }));
    assert.ok(delivery === "webhook" ? verified.length >= 5 : verified.length === 0);
  });
}

test("a receiver on loopback is refused unless it is allowed", async (t) => {
  const { events, verified } = await listen(t);
  await connect(t, await serve(t, {}), ACME, [events]);
  await assert.rejects(events.subscribe({ name: NAME, delivery: "webhook" }), { code: -32602 });
  assert.deepEqual(verified, []);
});
