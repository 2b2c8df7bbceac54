//! The two pages that a user sees.

use std::fmt::Write;

use html_escape::encode_quoted_attribute as escape;

use super::error::{Code, FlowError};

/// What a consent page must tell its user: see [`SignIn::consent_page`](super::SignIn::consent_page).
///
/// Every field is HTML, escaped already, and is safe in text and in a quoted attribute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Consent {
    /// The host of this server.
    pub server: String,
    /// What the client calls itself, which may be a lie.
    pub client_name: String,
    /// The host that publishes the client's metadata, and so answers for it.
    pub client_host: Option<String>,
    /// Whether the operator has registered the client.
    pub is_listed: bool,
    /// Where the browser is sent with the code.
    pub redirect_uri: String,
    /// That URL's host, or `None` if it is the user's own computer, where any program could be listening.
    pub redirect_host: Option<String>,
    /// The user's subject. `None` if a provider has yet to say who they are.
    pub user: Option<String>,
    /// Each scope that the client would get, with its meaning if it has one.
    pub scopes: Vec<(String, Option<String>)>,
    /// The provider's host, and the scopes that this server will ask it for.
    pub provider: Option<(String, Vec<String>)>,
    /// The form with the two buttons.
    pub form: String,
}

pub(super) fn html(text: &str) -> String {
    escape(text).into_owned()
}

/// Refusing comes first, so that it is what a stray key press does.
pub(super) fn form(action: &str, request: &str) -> String {
    format!(
        r#"<form method="post" action="{}"><input type="hidden" name="request" value="{}">
<button name="decision" value="deny">Cancel</button><button name="decision" value="allow">Allow</button></form>"#,
        escape(action),
        escape(request)
    )
}

fn page(title: &str, body: &str) -> String {
    let style = include_str!("page.css");
    format!(
        r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><style>{style}</style>
<main>{body}</main></html>"#
    )
}

pub(super) fn consent(consent: &Consent) -> String {
    let Consent {
        server,
        client_name,
        redirect_uri,
        form,
        ..
    } = consent;
    let vouching = match (&consent.client_host, consent.is_listed) {
        (_, true) => format!("This application is registered with {server}."),
        (Some(host), _) => format!("This application is published by <b>{host}</b>."),
        (None, _) => "The application chose this name itself. Nobody has checked it.".to_owned(),
    };
    let acting = consent
        .user
        .as_ref()
        .map_or("you".to_owned(), |user| format!("<b><bdi>{user}</bdi></b>"));
    let mut scopes = format!("<li>Use {server} as {acting}</li>");
    for scope in &consent.scopes {
        let _ = match scope {
            (name, Some(meaning)) => write!(scopes, "<li>{meaning} <code>{name}</code></li>"),
            (name, None) => write!(scopes, "<li>Use the tools that need <code>{name}</code></li>"),
        };
    }
    let provider = consent.provider.as_ref().map_or(String::new(), |(host, scopes)| {
        let scopes = scopes.join(" ");
        format!("<p>You sign in at <b>{host}</b>, where {server} asks for <code>{scopes}</code>.</p>")
    });
    let (destination, warning) = match &consent.redirect_host {
        Some(host) => (host.as_str(), "you trust that site"),
        None => ("a program on this computer", "you know which program that is"),
    };
    let body = format!(
        r#"<h1>Connect <bdi>{client_name}</bdi> to {server}?</h1><p>{vouching}</p>
<h2>It will be able to</h2><ul>{scopes}</ul>
<h2>Where you go next</h2>{provider}<p>Your access goes to <b>{destination}</b>.<br><small>{redirect_uri}</small></p>
<p class="note">Allow this only if you have just started it yourself, and {warning}.</p>{form}"#
    );
    page(&format!("Connect to {server}"), &body)
}

pub(super) fn error(error: &FlowError) -> String {
    let advice = match error.code {
        Code::AccessDenied => "Sign in with another account, or ask whoever runs this server for access.",
        Code::TemporarilyUnavailable => "Wait a minute, and connect again from your application.",
        Code::InvalidClient => "Remove this server from your application, and add it again.",
        _ => "Go back to your application, and connect again. If this comes back, tell the application's maker.",
    };
    let description = escape(&error.description);
    page(
        "Not connected",
        &format!("<h1>You are not connected</h1><p>{description}</p><p><b>{advice}</b></p>"),
    )
}
