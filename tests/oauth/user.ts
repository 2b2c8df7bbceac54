// A desktop application's side of the authorization code flow, with its user's browser.

import assert from "node:assert/strict";
import type {
  OAuthClientMetadata,
  OAuthClientProvider,
  OAuthDiscoveryState,
  StoredOAuthClientInformation,
  StoredOAuthTokens,
} from "@modelcontextprotocol/client";

/** Knows nothing of the issuer, and registers with whichever one the server names. */
export class User implements OAuthClientProvider {
  /** Never requested: the browser stops when it is sent here. */
  redirectUrl = "http://127.0.0.1/callback";
  readonly clientMetadata: OAuthClientMetadata = {
    grant_types: ["authorization_code"],
    redirect_uris: [this.redirectUrl],
    token_endpoint_auth_method: "none",
  };
  /** What the browser brought back from the latest sign-in. */
  callback = new URLSearchParams();
  /** How often the browser was opened. */
  signIns = 0;

  #client?: StoredOAuthClientInformation;
  #discovery?: OAuthDiscoveryState;
  #tokens?: StoredOAuthTokens;
  #verifier = "";

  clientInformation = () => this.#client;
  saveClientInformation = (client: StoredOAuthClientInformation) => void (this.#client = client);
  discoveryState = () => this.#discovery;
  saveDiscoveryState = (discovery: OAuthDiscoveryState) => void (this.#discovery = discovery);
  tokens = () => this.#tokens;
  saveTokens = (tokens: StoredOAuthTokens) => void (this.#tokens = tokens);
  codeVerifier = () => this.#verifier;
  saveCodeVerifier = (verifier: string) => void (this.#verifier = verifier);
  invalidateCredentials = (what: string) => {
    if (what === "tokens" || what === "all") this.#tokens = undefined;
  };

  async redirectToAuthorization(start: URL): Promise<void> {
    this.signIns += 1;
    const cookies = new Map<string, string>();
    let url = start;
    while (url.origin === start.origin) {
      const response = await fetch(url, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
      for (const cookie of response.headers.getSetCookie()) {
        cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
      }
      const next = response.headers.get("location");
      assert.ok(next, await response.text());
      url = new URL(next, url);
    }
    this.callback = url.searchParams;
  }
}
