//! The definition of a page that a host shows with a tool's result.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::handler::output::ResourceContents;
use crate::items::definition::Resource;
use crate::items::definition::common::{Common, access_methods, listing_methods};
use crate::items::group::Group;
use crate::support::util::opaque_debug;

/// What tells a host that a resource is a page.
pub(super) const PAGE_MIME_TYPE: &str = "text/html;profile=mcp-app";

const BASE_URI_FIELD: &str = "baseUriDomains";

/// A page for [MCP Apps](crate::apps). Register it through [`Builder::app`](crate::Builder::app), and give it to a tool
/// with [`Tool::app`](crate::Tool::app).
///
/// A page may use inline scripts and styles. It can reach no network but the origins that it lists.
#[derive(Clone)]
#[must_use]
pub struct App {
    common: Common,
    uri: String,
    html: String,
    ttl: Duration,
    /// Each with the field of the policy that it belongs in.
    origins: Vec<(&'static str, String)>,
    permissions: Vec<Permission>,
    domain: Option<String>,
    prefers_border: Option<bool>,
    display_modes: Vec<DisplayMode>,
}

opaque_debug!(App);

/// An ability of the browser that a page asks for. The host may refuse it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Permission {
    /// Using the camera.
    Camera,
    /// Using the microphone.
    Microphone,
    /// Reading the user's position.
    Geolocation,
    /// Writing to the clipboard.
    ClipboardWrite,
}

/// A way in which a host can show a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DisplayMode {
    /// Within the conversation.
    Inline,
    /// Over the whole window.
    Fullscreen,
    /// Floating above the conversation.
    PictureInPicture,
}

/// A mistake in an app's definition.
#[derive(Debug, thiserror::Error)]
enum AppError {
    #[error("has the URI {0:?}; use one like `ui://shop/sales`")]
    Uri(String),
    #[error("has no HTML; pass the page's text, as `include_str!` gives it")]
    NoHtml,
    #[error("allows the bad domain {0:?}; give one origin with no path, such as `https://api.example.com`")]
    Origin(String),
    #[error("has the bad domain {0:?}; give a name such as `shop.example.com`")]
    Domain(String),
}

impl App {
    /// A page at a URI such as `ui://shop/sales`. `html` is a whole document, and the same for every caller.
    #[track_caller]
    pub fn new(uri: impl Into<String>, name: impl Into<String>, html: impl Into<String>) -> Self {
        Self {
            common: Common::new(name.into(), String::new()),
            uri: uri.into(),
            html: html.into(),
            ttl: Duration::ZERO,
            origins: Vec::new(),
            permissions: Vec::new(),
            domain: None,
            prefers_border: None,
            display_modes: Vec::new(),
        }
    }

    listing_methods!();
    access_methods!();

    /// Says what the page shows.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.common.listing.description = description.into();
        self
    }

    /// Lets a modern client reuse the page for this long. The default is not at all.
    pub fn cache_for(mut self, ttl: Duration) -> Self {
        self.ttl = ttl;
        self
    }

    /// Lets the page's scripts connect to an origin, such as `https://api.example.com` or `wss://*.example.com`.
    /// Here and in the next two methods, `blob:` and `data:` count as origins.
    pub fn connect_domain(self, origin: impl Into<String>) -> Self {
        self.allow("connectDomains", origin.into())
    }

    /// Lets the page load scripts, styles, images, fonts and media from an origin.
    pub fn resource_domain(self, origin: impl Into<String>) -> Self {
        self.allow("resourceDomains", origin.into())
    }

    /// Lets the page show an origin in a frame.
    pub fn frame_domain(self, origin: impl Into<String>) -> Self {
        self.allow("frameDomains", origin.into())
    }

    /// Lets the page name an origin in its `<base>` element.
    pub fn base_uri_domain(self, origin: impl Into<String>) -> Self {
        self.allow(BASE_URI_FIELD, origin.into())
    }

    fn allow(mut self, field: &'static str, origin: String) -> Self {
        self.origins.push((field, origin));
        self
    }

    /// Asks for an ability of the browser.
    pub fn permission(mut self, permission: Permission) -> Self {
        self.permissions.push(permission);
        self
    }

    /// Asks to run on a domain of its own, as an API's CORS rules may need. Each host has its own form for this.
    pub fn domain(mut self, domain: impl Into<String>) -> Self {
        self.domain = Some(domain.into());
        self
    }

    /// Says whether the host should draw a border and a background. Hosts' defaults differ.
    pub fn prefers_border(mut self, border: bool) -> Self {
        self.prefers_border = Some(border);
        self
    }

    /// Lists the ways in which the page can be shown. It prefers to open in the first.
    pub fn display_modes(mut self, modes: impl IntoIterator<Item = DisplayMode>) -> Self {
        self.display_modes = modes.into_iter().collect();
        self
    }

    fn mistakes(&self) -> Vec<AppError> {
        let mut mistakes = Vec::new();
        if !is_page_uri(&self.uri) {
            mistakes.push(AppError::Uri(self.uri.clone()));
        }
        if !self.html.contains('<') {
            mistakes.push(AppError::NoHtml);
        }
        for (_, origin) in self.origins.iter().filter(|(field, origin)| !may_allow(field, origin)) {
            mistakes.push(AppError::Origin(origin.clone()));
        }
        if let Some(domain) = &self.domain
            && !is_host(domain.strip_prefix("https://").unwrap_or(domain))
        {
            mistakes.push(AppError::Domain(domain.clone()));
        }
        mistakes
    }

    /// The resource that serves the page, and its contents.
    fn into_resource(self) -> (Resource, ResourceContents) {
        let ui = self.ui_meta();
        let mut resource = Resource {
            common: self.common,
            uri: self.uri,
            mime_type: Some(PAGE_MIME_TYPE.to_owned()),
            size: None,
            ttl: self.ttl,
        };
        // Hosts read the contents' `_meta`, and fall back to that of the list.
        let meta = &mut resource.common.listing.meta;
        meta.insert("ui".to_owned(), ui);
        let mut contents = ResourceContents::text(self.html);
        contents.meta.clone_from(meta);
        (resource, contents)
    }

    /// What was set, over any `ui` object that was given to [`meta`](Self::meta).
    fn ui_meta(&self) -> Value {
        let given = self.common.listing.meta.get("ui").filter(|ui| ui.is_object());
        let mut ui = given.cloned().unwrap_or_default();
        // A host may take a missing policy for a forgotten one, so a page that needs no network has an empty one.
        if !self.origins.is_empty() || ui["csp"].is_null() {
            let mut policy = BTreeMap::<_, Vec<_>>::new();
            for (field, origin) in &self.origins {
                policy.entry(field).or_default().push(origin.trim_end_matches('/'));
            }
            ui["csp"] = json!(policy);
        }
        if !self.permissions.is_empty() {
            let permissions = self.permissions.iter();
            ui["permissions"] = permissions.map(|permission| (permission.as_str(), json!({}))).collect();
        }
        if let Some(domain) = &self.domain {
            ui["domain"] = domain.as_str().into();
        }
        if let Some(border) = self.prefers_border {
            ui["prefersBorder"] = border.into();
        }
        if let Some(first) = self.display_modes.first() {
            ui["availableDisplayModes"] = self.display_modes.iter().map(|mode| mode.as_str()).collect();
            ui["preferredDisplayMode"] = first.as_str().into();
        }
        ui
    }
}

impl Permission {
    fn as_str(self) -> &'static str {
        match self {
            Self::Camera => "camera",
            Self::Microphone => "microphone",
            Self::Geolocation => "geolocation",
            Self::ClipboardWrite => "clipboardWrite",
        }
    }
}

impl DisplayMode {
    fn as_str(self) -> &'static str {
        match self {
            Self::Inline => "inline",
            Self::Fullscreen => "fullscreen",
            Self::PictureInPicture => "pip",
        }
    }
}

pub(super) fn is_page_uri(uri: &str) -> bool {
    uri.strip_prefix("ui://").is_some_and(|rest| !rest.is_empty())
}

fn may_allow(field: &str, source: &str) -> bool {
    is_origin(source) || (matches!(source, "blob:" | "data:") && field != BASE_URI_FIELD)
}

/// A host writes these into a content security policy, where a space, a quote or a semicolon would add to it.
fn is_origin(text: &str) -> bool {
    let Some(("http" | "https" | "ws" | "wss", authority)) = text.split_once("://") else {
        return false;
    };
    let authority = authority.strip_suffix('/').unwrap_or(authority);
    let is_port = |port: &str| port == "*" || (!port.starts_with('+') && port.parse::<u16>().is_ok());
    let host = match authority.split_once(':') {
        None => authority,
        Some((host, port)) if is_port(port) => host,
        Some(_) => return false,
    };
    is_host(host.strip_prefix("*.").unwrap_or(host))
}

fn is_host(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    text.split('.')
        .all(|label| !label.is_empty() && label.bytes().all(is_allowed))
}

/// # Apps
impl<S: Send + Sync + 'static> Group<S> {
    /// Adds a page.
    pub fn app(mut self, app: App) -> Self {
        let mistakes = app.mistakes();
        if mistakes.is_empty() {
            let (resource, contents) = app.into_resource();
            let held_bytes = contents.size();
            return self
                .resource(resource, async move |_| Ok(contents))
                .weigh_last_item(held_bytes);
        }
        for mistake in mistakes {
            let name = &app.common.listing.name;
            self.report
                .mistake(app.common.location, format_args!("app `{name}` {mistake}"));
        }
        self
    }
}
