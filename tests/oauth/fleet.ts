// Instances of an example behind one address, and an OpenID provider for them to stand in front of.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { createServer, request as forward } from "node:http";
import { pipeline } from "node:stream";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import Provider from "oidc-provider";
import { listen } from "./issuer.ts";

const EXAMPLES = process.env.EXAMPLES ?? assert.fail("EXAMPLES must be the folder of the programs");
const POSTGRES_URL = process.env.POSTGRES_URL ?? assert.fail("POSTGRES_URL must be set");

type Variables = Record<string, string>;

/** Gives the origin of a proxy that sends each request to the next instance. */
export async function startFleet(
  t: TestContext,
  [program, ...args]: string[],
  size: number,
  settings: (origin: string) => Variables | Promise<Variables>,
): Promise<string> {
  const ports: string[] = [];
  let turn = 0;
  const proxy = createServer((request, response) => {
    const { method, url: path, headers } = request;
    const onward = forward({ host: "127.0.0.1", port: ports[turn++ % size], method, path, headers }, (reply) => {
      response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
      pipeline(reply, response, () => undefined);
    });
    request.pipe(onward.on("error", () => response.destroy()));
  });
  t.after(() => proxy.close().closeAllConnections());
  const origin = `http://${await listen(proxy)}`;
  const shared = { MCP_BACKEND_URL: POSTGRES_URL, MCP_STATE_KEY: randomBytes(32).toString("hex") };
  const env = { RUST_LOG: "error", ...(size > 1 ? shared : {}), ...(await settings(origin)) };
  while (ports.length < size) {
    const child = spawn(`${EXAMPLES}/${program}`, ["127.0.0.1:0", ...args], { env, stdio: ["ignore", "pipe", 2] });
    t.after(() => child.kill());
    assert.ok(child.stdout);
    const line = await createInterface(child.stdout)[Symbol.asyncIterator]().next();
    ports.push(new URL(String(line.value).replace("listening on ", "")).port);
  }
  return origin;
}

/** Gives the settings of the server at `origin`. The provider takes any password, and has no account in `removed`. */
export async function startProvider(t: TestContext, origin: string, removed = new Set<string>()): Promise<Variables> {
  const server = createServer();
  t.after(() => server.close().closeAllConnections());
  const [url, secret] = [`http://${await listen(server)}`, randomBytes(16).toString("hex")];
  const provider = new Provider(url, {
    claims: { email: ["email", "email_verified"] },
    clients: [
      {
        client_id: "server",
        client_secret: secret,
        grant_types: ["authorization_code", "refresh_token"],
        redirect_uris: [`${origin}/mcp/oauth/callback`],
      },
    ],
    cookies: { keys: [crypto.randomUUID()] },
    findAccount: (_context, sub) =>
      removed.has(sub)
        ? undefined
        : { accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true }) },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
  });
  const serve = provider.callback();
  server.on("request", (request, response) => void serve(request, response));
  return {
    MCP_OAUTH_RESOURCE: `${origin}/mcp`,
    MCP_SIGN_IN_PROVIDER: url,
    MCP_SIGN_IN_CLIENT_ID: "server",
    MCP_SIGN_IN_CLIENT_SECRET: secret,
    MCP_SIGN_IN_ALLOW: "@example.com",
  };
}
