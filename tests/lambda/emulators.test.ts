import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { discoverOAuthProtectedResourceMetadata } from "@modelcontextprotocol/client";

import { awsEmulator, functionUrl } from "./emulators.ts";

const KEY = "the-key-of-the-lambda-tests-0123456789";
const SETTINGS = { RUST_LOG: "warn", MCP_STATE_KEY: KEY };
const ADD = { name: "add", arguments: { a: 2, b: 40 } };

for (const INVOKE_MODE of ["BUFFERED", "RESPONSE_STREAM"]) {
  for (const [mode, revision] of [["auto", "2026-07-28"], ["legacy", "2025-11-25"]] as const) {
    test(`the official client through a function URL, ${INVOKE_MODE}, ${revision}`, async (t) => {
      const url = await functionUrl(t, { ...SETTINGS, INVOKE_MODE, MCP_API_KEYS: KEY });
      const client = new Client({ name: "lambda-test", version: "1.0" }, { versionNegotiation: { mode } });
      const requestInit = { headers: { Authorization: `Bearer ${KEY}` } };
      await client.connect(new StreamableHTTPClientTransport(url, { requestInit }));
      assert.equal(client.getNegotiatedProtocolVersion(), revision);
      assert.deepEqual((await client.listTools()).tools.map(({ name }) => name), ["add", "wait", "whoami"]);
      assert.deepEqual((await client.callTool(ADD)).structuredContent, { sum: 42 });

      const reports: number[] = [];
      const onprogress = () => reports.push(performance.now());
      const waited = await client.callTool({ name: "wait", arguments: { seconds: 3 } }, { onprogress });
      assert.deepEqual(waited.content, [{ type: "text", text: "Waited 3 s." }]);
      if (INVOKE_MODE === "BUFFERED") assert.deepEqual(reports, []);
      else assert.ok(performance.now() - (reports[0] ?? Infinity) > 1000, "the first report came only at the end");
      await client.close();
    });
  }

  test(`OAuth discovery with no challenge to go by, ${INVOKE_MODE}`, async (t) => {
    const [issuer, resource] = ["http://127.0.0.1:9", "https://shop.example.com/mcp"];
    const url = await functionUrl(t, { ...SETTINGS, INVOKE_MODE, MCP_OAUTH_ISSUER: issuer, MCP_OAUTH_RESOURCE: resource });
    // The emulator's URL has a path of its own, where a real one has a host.
    const emulated = (wanted: string | URL) => fetch(new URL(`.${new URL(wanted).pathname}`, url));
    const metadata = await discoverOAuthProtectedResourceMetadata(resource, {}, emulated);
    assert.deepEqual([metadata.resource, metadata.authorization_servers], [resource, [issuer]]);
  });
}

function events(params: object) {
  const [path, httpMethod, sourceIp] = ["/mcp", "POST", "203.0.113.7"];
  const request = {
    headers: { "content-type": "application/json", "x-forwarded-for": `10.0.0.1, ${sourceIp}` },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
  };
  const version2 = (rawPath: string, stage: string, domainName: string) => ({
    ...request,
    version: "2.0",
    rawPath,
    requestContext: { apiId: "a1", domainName, stage, http: { method: httpMethod, sourceIp } },
  });
  const version1 = (requestContext: object) => ({ ...request, httpMethod, path, requestContext });
  return {
    functionUrl: version2(path, "$default", "a1.lambda-url.eu-west-1.on.aws"),
    httpApi: version2(`/prod${path}`, "prod", "a1.execute-api.eu-west-1.amazonaws.com"),
    restApi: version1({ stage: "prod", path: `/prod${path}`, httpMethod, identity: { sourceIp } }),
    alb: version1({ elb: { targetGroupArn: "arn:aws:elasticloadbalancing:::targetgroup/a" } }),
  };
}

test("all four front doors under AWS's emulator", async (t) => {
  const invoke = await awsEmulator(t, { MCP_ALLOW_UNAUTHENTICATED: "true" });
  for (const [door, event] of Object.entries(events(ADD))) {
    assert.deepEqual((await invoke(event)).structuredContent, { sum: 42 }, door);
  }
  for (const [door, event] of Object.entries(events({ name: "whoami" }))) {
    const { source_address, request_id } = (await invoke(event)).structuredContent;
    assert.equal(source_address, "203.0.113.7", door);
    assert.match(request_id, /^[0-9a-f-]{36}$/);
  }
});

test("a deadline under AWS's emulator", async (t) => {
  const invoke = await awsEmulator(t, { ...SETTINGS, MCP_ALLOW_UNAUTHENTICATED: "true", AWS_LAMBDA_FUNCTION_TIMEOUT: "3" });
  const add = async () => assert.deepEqual((await invoke(events(ADD).functionUrl)).structuredContent, { sum: 42 });
  await add();
  const late = await invoke(events({ name: "wait", arguments: { seconds: 30 } }).functionUrl);
  assert.equal(late.isError, true);
  assert.match(late.content[0].text, /^timed out after 2\.\d+s/);
  await add();
});
