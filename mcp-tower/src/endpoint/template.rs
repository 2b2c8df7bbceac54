//! Path templates, such as `/orders/{id}`.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::EndpointError;

/// All but the characters that mean nothing anywhere in a URI (RFC 3986, section 2.3).
pub(super) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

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

    /// The path with each placeholder replaced by its value, encoded so that it stays within its segment.
    pub(super) fn expand<E>(&self, mut value: impl FnMut(&str) -> Result<String, E>) -> Result<String, E> {
        let mut path = String::new();
        for (index, literal) in self.literals.iter().enumerate() {
            path.push_str(literal);
            if let Some(name) = self.names.get(index) {
                path.extend(utf8_percent_encode(&value(name)?, RESERVED));
            }
        }
        Ok(path)
    }
}
