//! What must hold of the endpoints that sign users in.

use http::header::{CONTENT_TYPE, COOKIE, LOCATION, SET_COOKIE};
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::BodyExt;
use mcp_tower::auth::{Browser, Login, OAuthClient, SignIn};
use mcp_tower::{Caller, McpService, Server};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use tower_service::Service;

use crate::{block_on, lines};

const REDIRECT: &str = "https://app.test/callback";

/// The pair in RFC 7636, appendix B.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

/// What a browser escapes in a query.
const QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');

/// The input's lines are a registration, and changes to the query, the cookies, the consent form and the client's forms
/// of a sign-in that would succeed. No answer is a 5xx, has a script, or redirects to an address that is not registered.
pub fn sign_in(input: &[u8]) {
    let has_signed_in = block_on(walk(lines(input)));
    assert!(has_signed_in || !input.is_empty());
}

/// Returns whether the client got tokens.
async fn walk([registration, query, cookies, consent, form]: [String; 5]) -> bool {
    let mut site = Site::new(cookies);
    let registered = site.send("POST", "register", registration).await;
    let registered: Value = serde_json::from_str(registered.body()).unwrap_or_default();
    let uris = registered["redirect_uris"].as_array().into_iter().flatten();
    site.redirects.extend(uris.map(|uri| uri.as_str().unwrap().to_owned()));
    let (id, redirect) = (
        registered["client_id"].as_str().unwrap_or("app"),
        site.redirects.last().unwrap(),
    );

    let usual = [
        ("client_id", id),
        ("redirect_uri", redirect),
        ("response_type", "code"),
        ("code_challenge", CHALLENGE),
        ("code_challenge_method", "S256"),
    ];
    let query = changed(&usual, &utf8_percent_encode(&query, QUERY).to_string());
    if names_a_document(&query) {
        return false;
    }
    site.send("GET", &format!("callback?{query}"), String::new()).await;
    let page = site.send("GET", &format!("authorize?{query}"), String::new()).await;
    let request = between(page.body(), r#"name="request" value=""#, '"');
    let consent = changed(&[("request", request), ("decision", "allow")], &consent);
    let back = site.send("POST", "consent", consent).await;

    let location = header(&back, LOCATION);
    let usual = [
        ("client_id", id),
        (
            "client_secret",
            registered["client_secret"].as_str().unwrap_or_default(),
        ),
        ("code", between(&location, "code=", '&')),
        ("code_verifier", VERIFIER),
        ("grant_type", "authorization_code"),
    ];
    let tokens = site.send("POST", "token", changed(&usual, &form)).await;
    let token = between(tokens.body(), r#""refresh_token":""#, '"');
    let usual = [
        usual[0],
        usual[1],
        ("grant_type", "refresh_token"),
        ("refresh_token", token),
        ("token", token),
    ];
    for endpoint in ["token", "revoke"] {
        site.send("POST", endpoint, changed(&usual, &form)).await;
    }
    !token.is_empty()
}

/// The changes, and each usual pair that they do not name.
fn changed(usual: &[(&str, &str)], changes: &str) -> String {
    let kept = usual.iter().filter(|(name, _)| !changes.contains(&format!("{name}=")));
    let kept = kept.map(|(name, value)| format!("{name}={}&", utf8_percent_encode(value, NON_ALPHANUMERIC)));
    kept.chain([changes.to_owned()]).collect()
}

/// Whether a client's id may be a URL, which the server would fetch.
fn names_a_document(query: &str) -> bool {
    let mut pairs = query
        .split('&')
        .map(|pair| percent_decode_str(pair).decode_utf8_lossy());
    pairs.any(|pair| pair.contains("client_id") && pair.contains('/'))
}

fn between<'a>(text: &'a str, before: &str, end: char) -> &'a str {
    let rest = text.split_once(before).unwrap_or_default().1;
    rest.split(end).next().unwrap_or_default()
}

fn header(response: &Response<String>, name: http::HeaderName) -> String {
    let value = response.headers().get(name);
    String::from_utf8_lossy(value.map_or(&[], HeaderValue::as_bytes)).into()
}

/// The scheme, the host, the port and the path. A program on loopback may use any port.
fn address(url: &str) -> String {
    let url: Uri = url.parse().unwrap();
    let (scheme, host) = (url.scheme_str().unwrap(), url.host().unwrap().to_ascii_lowercase());
    let ip = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    let is_loopback = host.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        || ip.is_ok_and(|ip| ip.to_canonical().is_loopback());
    assert!(scheme == "https" || (scheme == "http" && is_loopback), "{url}");
    format!(
        "{scheme} {host} {:?} {}",
        url.port_u16().filter(|_| !is_loopback),
        url.path()
    )
}

/// A server, and one browser's cookies for it.
struct Site {
    service: McpService,
    cookies: String,
    redirects: Vec<String>,
}

impl Site {
    fn new(cookies: String) -> Self {
        let login = async |browser: Browser| {
            let cookies = browser.headers().get(COOKIE).map_or(&[][..], HeaderValue::as_bytes);
            let user = format!("<script>{}", between(&String::from_utf8_lossy(cookies), "user=", ';'));
            Ok(Login::Known(Caller::new(user).with_scopes(["read"])))
        };
        let sign_in = SignIn::new("https://shop.test/mcp", login).unwrap();
        let sign_in = sign_in.client("app", OAuthClient::new("App", [REDIRECT])).unwrap();
        Self {
            service: McpService::new(Server::builder("shop", "1.0").build().unwrap()).authenticator(sign_in),
            cookies,
            redirects: vec![REDIRECT.into()],
        }
    }

    /// What no HTTP request could hold gets an empty answer.
    async fn send(&mut self, method: &str, endpoint: &str, body: String) -> Response<String> {
        let request = Request::builder().method(method).uri(format!("/mcp/oauth/{endpoint}"));
        let Ok(request) = request.header(COOKIE, self.cookies.as_bytes()).body(body) else {
            return Response::default();
        };
        let (head, body) = self.service.call(request).await.unwrap().into_parts();
        let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        let response = Response::from_parts(head, body);

        assert!(!response.status().is_server_error(), "{response:?}");
        let is_json = header(&response, CONTENT_TYPE).starts_with("application/json");
        assert!(
            is_json || !response.body().to_ascii_lowercase().contains("<script"),
            "{response:?}"
        );
        if response.headers().contains_key(LOCATION) {
            let target = address(&header(&response, LOCATION));
            assert!(self.redirects.iter().any(|uri| address(uri) == target), "{response:?}");
        }
        if let Some((cookie, _)) = header(&response, SET_COOKIE).split_once(';') {
            self.cookies += &format!("; {cookie}");
        }
        response
    }
}
