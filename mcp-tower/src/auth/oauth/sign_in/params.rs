//! The parameters in a query or a form.

use std::collections::HashMap;

use super::error::{Code, FlowError};

pub(super) struct Params(HashMap<String, Vec<String>>);

impl Params {
    /// One with no value counts as absent (RFC 6749, section 3.1).
    pub(super) fn parse(text: &[u8]) -> Self {
        let mut params = HashMap::<_, Vec<_>>::new();
        for (name, value) in form_urlencoded::parse(text)
            .into_owned()
            .filter(|(_, value)| !value.is_empty())
        {
            params.entry(name).or_default().push(value);
        }
        Self(params)
    }

    pub(super) fn all(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub(super) fn optional(&self, name: &str) -> Result<Option<&str>, FlowError> {
        match self.all(name) {
            [] => Ok(None),
            [value] => Ok(Some(value)),
            _ => Err(Code::InvalidRequest.because(format!("The request has `{name}` more than once."))),
        }
    }

    pub(super) fn required(&self, name: &str) -> Result<&str, FlowError> {
        let missing = || Code::InvalidRequest.because(format!("The request has no `{name}`."));
        self.optional(name)?.ok_or_else(missing)
    }
}

pub(super) fn encode<'a>(params: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(params)
        .finish()
}

/// Adds parameters to a URL, which may have a query already.
pub(super) fn with_query<'a>(url: &str, params: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let separator = if url.contains('?') { '&' } else { '?' };
    format!("{url}{separator}{}", encode(params))
}
