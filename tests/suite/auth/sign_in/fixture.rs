//! A browser, a client and a server with a login. No redirect is followed, so the `.test` hosts are never reached.

use std::collections::BTreeMap;

use http::{HeaderMap, Method};
use mcp_tower::auth::{Login, OAuthClient, SignIn};
use mcp_tower::backend::Backend;
use mcp_tower::{Builder, Caller, McpService};
use serde_json::Value;
use tests::Client;
use url::form_urlencoded;

use crate::fixtures::access::{answer, bearing, builder};
use crate::fixtures::backend::Remote;

pub(super) const RESOURCE: &str = "https://shop.test/mcp";
pub(super) const REDIRECT: &str = "https://app.test/callback";
pub(super) const STATE_KEY: &str = "0123456789abcdef0123456789abcdef";

/// The pair in RFC 7636, appendix B.
pub(super) const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

pub(super) type Pairs<'a> = &'a [(&'a str, &'a str)];

/// A later pair replaces an earlier one, and an empty value leaves it out.
fn encode(usual: Pairs<'_>, changes: Pairs<'_>) -> String {
    let pairs: BTreeMap<_, _> = usual.iter().chain(changes).copied().collect();
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish()
}

/// A value in a query or a form, or nothing.
pub(super) fn field(encoded: &str, name: &str) -> String {
    let found = form_urlencoded::parse(encoded.as_bytes()).find(|(other, _)| other == name);
    found.map(|(_, value)| value.into()).unwrap_or_default()
}

/// The cookie `user` names the user. `bob` may only read, and the others may write too.
pub(super) fn login_at(resource: &str) -> SignIn {
    let sign_in = SignIn::new(resource, async |browser: mcp_tower::auth::Browser| {
        let cookies = browser
            .headers()
            .get("cookie")
            .map_or("", |line| line.to_str().unwrap());
        Ok(
            match cookies.split("; ").find_map(|cookie| cookie.strip_prefix("user=")) {
                Some("bob") => Login::Known(Caller::new("bob").with_scopes(["read"])),
                Some(user) => Login::Known(Caller::new(user).with_scopes(["read", "write"])),
                None => Login::Redirect(format!("/login?next={}", browser.return_to())),
            },
        )
    });
    with_scopes_and_clients(sign_in.unwrap())
}

pub(super) fn login() -> SignIn {
    login_at(RESOURCE)
}

/// Lists `app`, and `vault`, whose secret is `hush`.
pub(super) fn with_scopes_and_clients(sign_in: SignIn) -> SignIn {
    let sign_in = sign_in.scope("read", "See orders").scope("write", "Change orders");
    let sign_in = sign_in.client("app", OAuthClient::new("The App", [REDIRECT])).unwrap();
    let vault = OAuthClient::new("The Vault", [REDIRECT]).secret("hush");
    sign_in.client("vault", vault).unwrap()
}

pub(super) fn sharing(backend: &(impl Backend + Clone)) -> Builder {
    builder().state_keys([STATE_KEY]).backend(backend.clone())
}

pub(super) fn service(backend: &(impl Backend + Clone), sign_in: SignIn) -> McpService {
    McpService::new(sharing(backend).build().unwrap()).authenticator(sign_in)
}

/// `app`, at a new instance.
pub(super) async fn instance(backend: &(impl Backend + Clone), sign_in: SignIn) -> App {
    App::of(tests::serve(service(backend, sign_in)).await)
}

pub(super) async fn alone(sign_in: SignIn) -> App {
    instance(&Remote::new(), sign_in).await
}

/// A whole response.
#[derive(Debug)]
pub(super) struct Page {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) text: String,
}

impl Page {
    pub(super) async fn fetch(client: &Client, method: Method, body: String) -> Self {
        let reply = client.send(method, body).await;
        Self {
            status: reply.status.as_u16(),
            headers: reply.headers.clone(),
            text: reply.text().await,
        }
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// A parameter of the URL that it redirects to.
    pub(super) fn param(&self, name: &str) -> String {
        assert_eq!(self.status, 303, "{self:?}");
        field(self.header("location").split_once('?').unwrap().1, name)
    }

    /// A field of its JSON, or nothing.
    pub(super) fn get(&self, name: &str) -> String {
        let json: Value = serde_json::from_str(&self.text).unwrap();
        json[name].as_str().unwrap_or_default().into()
    }

    /// OAuth's error, or `ok`.
    pub(super) fn outcome(&self) -> String {
        if self.status < 300 {
            "ok".into()
        } else {
            self.get("error")
        }
    }

    #[track_caller]
    pub(super) fn assert_is_dead_end(&self, status: u16) {
        assert_eq!((self.status, self.header("location")), (status, ""), "{self:?}");
        assert!(self.text.contains("You are not connected"), "{self:?}");
    }
}

/// Keeps cookies, and sends them all to every instance.
#[derive(Clone, Default)]
pub(super) struct Browser(BTreeMap<String, String>);

impl Browser {
    pub(super) fn of(user: &str) -> Self {
        Self::default().logged_in_as(user)
    }

    pub(super) fn logged_in_as(mut self, user: &str) -> Self {
        self.0.insert("user".into(), user.into());
        self
    }

    async fn send(&mut self, client: &Client, method: Method, form: String) -> Page {
        let cookies: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let page = Page::fetch(&for_forms(client).with("cookie", &cookies.join("; ")), method, form).await;
        for line in page.headers.get_all("set-cookie") {
            let pair = line.to_str().unwrap().split(';').next().unwrap();
            match pair.split_once('=').unwrap() {
                (name, "") => self.0.remove(name),
                (name, value) => self.0.insert(name.into(), value.into()),
            };
        }
        page
    }

    pub(super) async fn visit(&mut self, app: &App, path: &str) -> Page {
        self.send(&app.server.at(path), Method::GET, String::new()).await
    }

    pub(super) async fn authorize(&mut self, app: &App, changes: Pairs<'_>) -> Page {
        let usual = [
            ("response_type", "code"),
            ("client_id", &app.id),
            ("redirect_uri", &app.redirect),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
            ("resource", &app.resource),
            ("state", "a b&c"),
        ];
        self.visit(app, &format!("/mcp/oauth/authorize?{}", encode(&usual, changes)))
            .await
    }

    /// Presses a button of a consent page.
    pub(super) async fn decide(&mut self, app: &App, page: &Page, decision: &str) -> Page {
        assert_eq!(page.status, 200, "{page:?}");
        let quoted = |before| page.text.split_once(before).unwrap().1.split('"').next().unwrap();
        let request = quoted(r#"name="request" value=""#);
        let form = encode(&[("request", request), ("decision", decision)], &[]);
        self.send(&app.server.at(quoted(r#"action=""#)), Method::POST, form)
            .await
    }

    pub(super) async fn allow(&mut self, app: &App, changes: Pairs<'_>) -> Page {
        let page = self.authorize(app, changes).await;
        self.decide(app, &page, "allow").await
    }
}

fn for_forms(client: &Client) -> Client {
    client.with("content-type", "application/x-www-form-urlencoded")
}

/// An OAuth client, and the instance that it talks to.
#[derive(Clone)]
pub(super) struct App {
    pub(super) server: Client,
    pub(super) id: String,
    pub(super) redirect: String,
    pub(super) resource: String,
}

impl App {
    pub(super) fn of(server: Client) -> Self {
        Self {
            server,
            id: "app".into(),
            redirect: REDIRECT.into(),
            resource: RESOURCE.into(),
        }
    }

    pub(super) fn named(&self, id: &str, redirect: &str) -> Self {
        Self {
            id: id.into(),
            redirect: redirect.into(),
            ..self.clone()
        }
    }

    pub(super) fn with(&self, header: &str, value: &str) -> Self {
        Self {
            server: self.server.with(header, value),
            ..self.clone()
        }
    }

    pub(super) async fn register(&self, metadata: &Value) -> Page {
        Page::fetch(
            &self.server.at("/mcp/oauth/register"),
            Method::POST,
            metadata.to_string(),
        )
        .await
    }

    pub(super) async fn post(&self, endpoint: &str, form: Pairs<'_>) -> Page {
        let form = encode(&[("client_id", &self.id), ("resource", &self.resource)], form);
        Page::fetch(
            &for_forms(&self.server.at(&format!("/mcp/oauth/{endpoint}"))),
            Method::POST,
            form,
        )
        .await
    }

    /// Trades the code in a redirect for tokens.
    pub(super) async fn redeem(&self, redirect: &Page, changes: Pairs<'_>) -> Page {
        let code = redirect.param("code");
        let usual = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", &self.redirect),
        ];
        self.post("token", &[&usual, changes].concat()).await
    }

    pub(super) async fn refresh(&self, tokens: &Page, changes: Pairs<'_>) -> Page {
        let token = tokens.get("refresh_token");
        let usual = [("grant_type", "refresh_token"), ("refresh_token", &token)];
        self.post("token", &[&usual, changes].concat()).await
    }

    /// The whole flow, with the application's login.
    pub(super) async fn connect(&self, user: &str, changes: Pairs<'_>) -> Page {
        let tokens = self.redeem(&Browser::of(user).allow(self, changes).await, &[]).await;
        assert_eq!(tokens.outcome(), "ok", "{tokens:?}");
        tokens
    }

    pub(super) fn bearing(&self, tokens: &Page) -> Client {
        bearing(&self.server, &tokens.get("access_token"))
    }

    /// The subject and the scopes that a tool sees, or else the status.
    pub(super) async fn whoami(&self, tokens: &Page) -> String {
        answer(&self.bearing(tokens), "private").await
    }
}
