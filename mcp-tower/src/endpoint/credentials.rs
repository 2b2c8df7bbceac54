//! Keeps credentials from the model, which must neither choose who it is nor learn the API's keys.

use std::collections::HashSet;

use http::HeaderName;
use http::request::Parts;

use super::query::{decode, encode};

/// In a query, these are credentials whether or not a document says so.
const WELL_KNOWN: [&str; 12] = [
    ACCESS_TOKEN,
    "apikey",
    "apisecret",
    "apitoken",
    "authorization",
    "authtoken",
    "bearertoken",
    "clientsecret",
    "oauthtoken",
    "privatetoken",
    "subscriptionkey",
    "xapikey",
];

/// OAuth takes it from a form too (RFC 6750, section 2.2).
const ACCESS_TOKEN: &str = "accesstoken";

/// A header with one of these in its name is taken for a credential.
const SECRET_STEMS: [&str; 11] = [
    "apikey",
    "authentication",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "jwt",
    "passw",
    "secret",
    "session",
    "signature",
];

/// So is one with a word that ends in `key` or `token`, unless it also has one of these.
const HARMLESS_STEMS: [&str; 9] = [
    "continuation",
    "cursor",
    "idempotency",
    "next",
    "page",
    "pagin",
    "partition",
    "scroll",
    "sync",
];

/// A shorter value would be found in a response by chance.
const MIN_SECRET: usize = 8;

/// The names under which an API takes credentials, all [folded](fold).
#[derive(Default)]
pub(super) struct Credentials {
    query: HashSet<String>,
    headers: HashSet<String>,
    #[cfg(feature = "openapi")]
    path: HashSet<String>,
    /// Those that are no ordinary data wherever they are, as `api_key` is, and `key` or `client_id` is not.
    anywhere: HashSet<String>,
}

/// One spelling for `api_key`, `Api-Key`, `apiKey` and `api_key[]`, since servers differ in which they tell apart.
fn fold(name: &str) -> String {
    let stem = name.split('[').find(|part| !part.is_empty()).unwrap_or_default();
    stem.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

#[cfg(feature = "openapi")]
impl Credentials {
    /// Adds what a security scheme names. `location` is its `in`.
    pub(super) fn declare(&mut self, location: &str, name: &str) {
        let name = fold(name);
        let is_compound = |word: &&str| name.ends_with(word) && name != *word;
        if ["key", "secret", "token"].iter().any(is_compound) {
            self.anywhere.insert(name.clone());
        }
        match &*location.to_ascii_lowercase() {
            "query" => self.query.insert(name),
            "path" => self.path.insert(name),
            _ => self.headers.insert(name),
        };
    }

    /// Whether a security scheme has this name.
    pub(super) fn is_declared(&self, name: &str) -> bool {
        self.query.contains(&fold(name)) || self.anywhere.contains(&fold(name))
    }

    pub(super) fn in_path(&self, name: &str) -> bool {
        self.path.contains(&fold(name))
    }
}

impl Credentials {
    pub(super) fn in_query(&self, name: &str) -> bool {
        WELL_KNOWN.contains(&&*fold(name)) || self.in_form(name)
    }

    /// Many servers read a form's fields and the query's parameters as one set.
    pub(super) fn in_form(&self, name: &str) -> bool {
        let folded = fold(name);
        folded == ACCESS_TOKEN || self.query.contains(&folded) || self.in_json(name)
    }

    /// For a field at the top of a body. Any other secret there is data, such as a key that is to be stored.
    pub(super) fn in_json(&self, name: &str) -> bool {
        !self.anywhere.is_empty() && self.anywhere.contains(&fold(name))
    }

    pub(super) fn in_header(&self, name: &HeaderName) -> bool {
        let folded = fold(name.as_str());
        let has = |stems: &[&str]| stems.iter().any(|stem| folded.contains(stem));
        let mut words = name.as_str().split(['-', '_', '.']);
        let has_key = words
            .clone()
            .any(|word| word.ends_with("key") || word.ends_with("token"));
        has(&SECRET_STEMS)
            || words.any(|word| word.ends_with("auth"))
            || (has_key && !has(&HARMLESS_STEMS))
            || self.headers.contains(&folded)
            || self.in_query(name.as_str())
    }

    /// `text` with `***` for each credential in the query of a URL, whether or not the request had it.
    pub(super) fn redact_urls(&self, text: &str) -> String {
        const DELIMITERS: [char; 6] = ['?', '&', '#', '>', '"', ' '];
        let redact = |piece: &str| {
            let pair = piece.trim_end_matches(DELIMITERS);
            match pair.split_once('=') {
                Some((name, _)) if decode(pair).any(|(name, _)| self.in_query(&name)) => {
                    format!("{name}=***{}", &piece[pair.len()..])
                }
                _ => piece.into(),
            }
        };
        text.split_inclusive(DELIMITERS).map(redact).collect()
    }

    /// The credentials that a request carries.
    pub(super) fn carried_by(&self, request: &Parts) -> Secrets {
        let mut secrets = Vec::new();
        for (name, value) in &request.headers {
            if (value.is_sensitive() || self.in_header(name))
                && let Ok(text) = value.to_str()
            {
                // Without the scheme of an `Authorization`, and with each cookie alone.
                let words = text.split([' ', ';']).filter(|word| !word.is_empty());
                secrets.extend(words.map(str::to_owned));
            }
        }
        let query = decode(request.uri.query().unwrap_or_default());
        for (_, value) in query.filter(|(name, _)| self.in_query(name)) {
            secrets.extend([encode(&value), value.into_owned()]);
        }
        secrets.retain(|secret| secret.len() >= MIN_SECRET);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Secrets(secrets)
    }
}

/// The values of a request's credentials, the longest first.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn redact(&self, text: &str) -> String {
        let redact = |text: String, secret: &String| text.replace(secret, "***");
        self.0.iter().fold(text.into(), redact)
    }
}
