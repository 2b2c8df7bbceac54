// Users sign in, in Chromium, to examples that issue their own tokens. With SCREENSHOTS, that folder gets the pages.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { Page } from "playwright-core";
import { newPage } from "../interop/browser.ts";
import { clients } from "./clients.ts";
import { startFleet, startProvider } from "./fleet.ts";
import { listen } from "./issuer.ts";
import { User } from "./user.ts";

const TOKEN_SECONDS = 8;
const PASSWORD = crypto.randomUUID();
const GREET = { name: "greet", description: "Greet a customer.", text: "Hello!" };
const CLIENTS = [...Object.keys(clients), "Python"];
const NAMES = CLIENTS.map((_, index) => `user${index}`);

const callback = `http://${await listen(createServer((_, response) => response.end("Done.")))}/callback`;

/** Answers whichever pages a sign-in shows. */
class Person extends User {
  agrees = true;
  /** The text of the latest consent page. */
  shown = "";
  readonly page: Page;
  readonly name: string;

  constructor(page: Page, name: string) {
    super();
    [this.page, this.name, this.redirectUrl] = [page, name, callback];
    Object.assign(this.clientMetadata, {
      client_name: "Desktop <b>app</b>",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: [callback],
    });
  }

  override async redirectToAuthorization(start: URL): Promise<void> {
    const { page } = this;
    this.signIns += 1;
    await page.goto(start.href);
    if (page.url().includes("/login?")) await this.logIn(PASSWORD);
    this.shown = await page.locator("main").innerText();
    await page.keyboard.press("Tab");
    if (this.agrees) await page.keyboard.press("Tab");
    assert.equal(await page.locator(":focus").innerText(), this.agrees ? "Allow" : "Cancel");
    await this.submit();
    while (page.url().includes("/interaction/")) {
      if (await page.locator("[name=login]").count()) {
        await page.fill("[name=login]", this.name);
        await page.fill("[name=password]", PASSWORD);
      }
      await page.focus("[type=submit]");
      await this.submit();
    }
    this.callback = new URL(page.url()).searchParams;
  }

  async logIn(password: string): Promise<void> {
    await this.page.getByLabel("User").fill(`acme/${this.name}`);
    await this.page.getByLabel("Password").fill(password);
    await this.submit();
  }

  async submit(): Promise<void> {
    await Promise.all([this.page.waitForEvent("load"), this.page.keyboard.press("Enter")]);
  }
}

/** Calls a tool, or with `null` only reads. */
type Call = (name: string | null, input?: Record<string, unknown>) => Promise<unknown>;

async function connect(t: TestContext, client: string, url: URL, person: Person): Promise<Call> {
  if (client in clients) {
    const connection = await clients[client](url, person);
    t.after(() => connection.close());
    return (name, input) => (name ? connection.call(name, input) : connection.tools());
  }
  const python = spawn("python", ["python_client.py", url.href], { stdio: ["pipe", "pipe", "inherit"] });
  t.after(() => python.kill());
  const lines = createInterface(python.stdout)[Symbol.asyncIterator]();
  return async (name, input) => {
    python.stdin.write(`${JSON.stringify({ name, input })}\n`);
    for (;;) {
      const line = await lines.next();
      assert.ok(!line.done, "the Python client has ended");
      const { open, failed } = JSON.parse(line.value) as { open?: string; failed?: boolean };
      if (!open) return assert.ok(!failed);
      await person.redirectToAuthorization(new URL(open));
    }
  };
}

/** Takes every client through a connection's life at once, since each has to wait for its tokens to expire. */
async function everyClient(t: TestContext, origin: string, revoke: (person: Person) => unknown): Promise<void> {
  const browser = (await newPage(t)).context().browser() ?? assert.fail("the page has no browser");
  const live = async (t: TestContext, client: string, name: string) => {
    const person = new Person(await browser.newPage(), name);
    const call = await connect(t, client, new URL("/mcp", origin), person);
    await call(null);
    assert.equal(person.signIns, 1);
    assert.match(person.shown, /Connect (Desktop <b>app<\/b>|Python) to/);
    assert.doesNotMatch(person.shown, /macros:write/);

    await call("macro_define", GREET);
    assert.equal(person.signIns, 2);
    assert.match(person.shown, /macros:write/);

    await sleep(TOKEN_SECONDS * 1000);
    await call("macro_define", GREET);
    assert.equal(person.signIns, 2, "a refresh needs no user");

    await revoke(person);
    person.agrees = false;
    await sleep(TOKEN_SECONDS * 1000);
    await assert.rejects(call("macro_define", GREET));
    assert.ok(person.signIns > 2, "the user is asked again");
  };
  await Promise.all(CLIENTS.map((client, index) => t.test(client, (t) => live(t, client, NAMES[index]))));
}

function ownLogin(origin: string): Record<string, string> {
  return {
    HELPDESK_ORIGIN: origin,
    HELPDESK_USERS: JSON.stringify(Object.fromEntries(NAMES.map((name) => [`acme/${name}`, PASSWORD]))),
    HELPDESK_TOKEN_SECONDS: String(TOKEN_SECONDS),
    MCP_API_KEYS: JSON.stringify([{ key: PASSWORD, subject: "acme/robot" }]),
  };
}

async function register(origin: string, redirect: string, client_name = "Example Assistant"): Promise<string> {
  const response = await fetch(`${origin}/mcp/oauth/register`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ client_name, redirect_uris: [redirect], token_endpoint_auth_method: "none" }),
  });
  assert.equal(response.status, 201);
  return ((await response.json()) as { client_id: string }).client_id;
}

test("three instances with their own login", { concurrency: true }, async (t) => {
  const origin = await startFleet(t, ["helpdesk"], 3, ownLogin);
  await everyClient(t, origin, async (person) => {
    await person.page.goto(`${origin}/connections`);
    const buttons = person.page.getByRole("button", { name: "Disconnect" });
    assert.ok(await buttons.count());
    while (await buttons.count()) {
      await buttons.first().focus();
      await person.submit();
    }
  });
});

test("three instances in front of a provider", { concurrency: true }, async (t) => {
  const removed = new Set<string>();
  const origin = await startFleet(t, ["helpdesk"], 3, async (origin) => ({
    ...(await startProvider(t, origin, removed)),
    MCP_OAUTH_SCOPES: "macros:read",
    MCP_SIGN_IN_TOKEN_LIFETIME: `${TOKEN_SECONDS}s`,
  }));
  await everyClient(t, origin, (person) => removed.add(person.name));
});

test("five variables turn sign-in on in every example", async (t) => {
  const person = await newPage(t);
  const openapi = ["openapi", "../../examples/tests/examples/openapi.yaml", new URL(callback).origin, "--as-user"];
  for (const command of [["conformance"], ["orders"], ["helpdesk"], openapi]) {
    await t.test(command[0], async (t) => {
      const origin = await startFleet(t, command, 1, (origin) => startProvider(t, origin));
      const user = new Person(person, "ada");
      const call = await connect(t, "`client` (auto)", new URL("/mcp", origin), user);
      // The shop admits strangers to its one public tool.
      await (command[0] === "orders" ? call("category_tree", {}) : call(null));
      assert.equal(user.signIns, 1);
    });
  }
});

test("the pages of the help desk", async (t) => {
  const origin = await startFleet(t, ["helpdesk"], 1, ownLogin);
  const person = new Person(await newPage(t), NAMES[0]);
  const { page } = person;

  await t.test("the login refuses a wrong password, a foreign form and a foreign destination", async () => {
    await page.goto(`${origin}/login?next=${callback.replace("http:", "")}`);
    await person.logIn("wrong");
    assert.match(await page.getByRole("alert").innerText(), /is wrong/);
    await person.logIn(PASSWORD);
    assert.equal(page.url(), `${origin}/connections`);
    const body = new URLSearchParams({ user: `acme/${person.name}`, password: PASSWORD });
    const headers = { origin: new URL(callback).origin };
    assert.equal((await fetch(`${origin}/login`, { method: "POST", headers, body })).status, 403);
  });

  await t.test("the consent and error pages fit a phone", async () => {
    const query = new URLSearchParams({
      client_id: await register(origin, callback),
      redirect_uri: callback,
      response_type: "code",
      code_challenge: "A".repeat(43),
      code_challenge_method: "S256",
    });
    for (const [name, search] of Object.entries({ consent: query.toString(), error: "client_id=unknown" })) {
      await page.goto(`${origin}/mcp/oauth/authorize?${search}`);
      for (const colorScheme of ["light", "dark"] as const) {
        for (const width of [800, 360]) {
          await page.emulateMedia({ colorScheme });
          await page.setViewportSize({ width, height: 680 });
          assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width);
          const folder = process.env.SCREENSHOTS;
          if (folder) await page.screenshot({ path: `${folder}/${name}-${colorScheme}-${width}.png`, fullPage: true });
        }
      }
    }
  });

  await t.test("the conformance suite's authorization scenarios pass", async (t) => {
    const probe = createServer();
    const redirect = new URL(`http://${await listen(probe)}/callback`);
    await once(probe.close(), "close");
    const [url, id] = [`${origin}/mcp`, await register(origin, redirect.href)];
    const args = ["authorization", "--url", url, "--resource", url, "--client-id", id, "--port", redirect.port];
    const suite = spawn("conformance", args, { stdio: ["ignore", "pipe", "inherit"] });
    t.after(() => suite.kill());
    const ended = once(suite, "exit");
    let printed = "";
    for await (const line of createInterface(suite.stdout)) {
      printed += `${line}\n`;
      if (line.startsWith(`${url}/oauth/authorize?`)) await person.redirectToAuthorization(new URL(line));
    }
    assert.deepEqual(await ended, [0, null], printed);
    assert.equal(person.signIns, 1);
    assert.match(printed, /Total: [1-9]\d* passed, 0 failed/);
  });
});
