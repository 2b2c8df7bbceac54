//! Path templates, such as `/orders/{id}`.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::EndpointError;

/// All but the characters that mean nothing anywhere in a URI (RFC 3986, section 2.3).
pub(super) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What `allowReserved` still encodes in a query, since it is illegal there or would end the value.
const RESERVED_IN_QUERY: &AsciiSet = &RESERVED_IN_PATH.remove(b'/').remove(b'?').remove(b';');

/// The same for a path, where some servers end a segment at `;`.
const RESERVED_IN_PATH: &AsciiSet = &RESERVED
    .remove(b':')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',');

/// Which characters of a value are percent-encoded.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "openapi"), expect(dead_code))]
pub(super) enum Escape {
    All,
    /// OpenAPI's `allowReserved`: reserved characters and percent-encoded triples pass (RFC 6570, section 3.2.3).
    AllowReserved,
}

impl Escape {
    pub(super) fn in_query(self, text: &str) -> String {
        self.encode(text, RESERVED_IN_QUERY)
    }

    /// The result stays within its segment.
    pub(super) fn in_path(self, text: &str) -> String {
        self.encode(text, RESERVED_IN_PATH)
    }

    fn encode(self, text: &str, still_encoded: &'static AsciiSet) -> String {
        if self == Self::All {
            return utf8_percent_encode(text, RESERVED).to_string();
        }
        let mut encoded = String::new();
        for (index, piece) in text.split('%').enumerate() {
            let digits = piece.bytes().take(2).filter(u8::is_ascii_hexdigit).count();
            if index > 0 {
                encoded.push_str(if digits == 2 { "%" } else { "%25" });
            }
            encoded.extend(utf8_percent_encode(piece, still_encoded));
        }
        encoded
    }
}

/// What a path cannot hold as it is.
pub(super) const ILLEGAL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

#[derive(Debug)]
pub(super) struct Template {
    /// The text before, between and after the placeholders, encoded.
    literals: Vec<String>,
    names: Vec<String>,
}

impl Template {
    pub(super) fn parse(text: &str) -> Result<Self, EndpointError> {
        if !text.starts_with('/') || text.contains(['?', '#']) {
            return Err(EndpointError::BadPath(text.into()));
        }
        let mut literals = Vec::new();
        let mut names = Vec::new();
        let mut rest = text;
        while let Some((literal, (name, after))) = rest
            .split_once('{')
            .and_then(|(literal, after)| Some((literal, after.split_once('}')?)))
        {
            if name.is_empty() || name.contains(['{', '/', '*']) {
                return Err(EndpointError::BadPlaceholder(text.into()));
            }
            literals.push(literal);
            names.push(name.to_owned());
            rest = after;
        }
        literals.push(rest);
        if literals.iter().any(|literal| literal.contains(['{', '}'])) {
            return Err(EndpointError::UnmatchedBrace(text.into()));
        }
        let literals = literals
            .into_iter()
            .map(|literal| utf8_percent_encode(literal, ILLEGAL).to_string())
            .collect();
        Ok(Self { literals, names })
    }

    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    /// The path with each placeholder replaced by its value, which is [encoded](Escape::in_path) already.
    pub(super) fn expand<E>(&self, mut value: impl FnMut(&str) -> Result<String, E>) -> Result<String, E> {
        let mut path = String::new();
        for (index, literal) in self.literals.iter().enumerate() {
            path.push_str(literal);
            if let Some(name) = self.names.get(index) {
                path.push_str(&value(name)?);
            }
        }
        Ok(path)
    }
}
