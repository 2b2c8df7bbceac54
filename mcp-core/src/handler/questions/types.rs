//! What can be asked, and what comes back.

use serde_json::{Value, json};

/// What the user did with a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer<T> {
    /// They agreed, and filled in this.
    Accepted(T),
    /// They said no.
    Declined,
    /// They dismissed it without choosing.
    Cancelled,
}

impl<T> Answer<T> {
    /// What they filled in, if they agreed.
    pub fn accepted(self) -> Option<T> {
        if let Self::Accepted(value) = self {
            Some(value)
        } else {
            None
        }
    }
}

/// A request for text from the client's model.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sampling(pub(crate) Value);

impl Sampling {
    /// One message from the user, to be answered in at most `max_tokens`.
    pub fn new(prompt: impl Into<String>, max_tokens: u32) -> Self {
        let message = json!({ "role": "user", "content": { "type": "text", "text": prompt.into() } });
        Self(json!({ "messages": [message], "maxTokens": max_tokens }))
    }

    /// Suggests a system prompt.
    pub fn system_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.0["systemPrompt"] = prompt.into().into();
        self
    }
}

/// What the client's model wrote.
#[derive(Clone, Debug)]
pub struct Sampled {
    text: String,
    model: String,
}

impl Sampled {
    pub(crate) fn read(result: &Value) -> Option<Self> {
        let content = result.get("content")?;
        let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        let text = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        Some(Self {
            text,
            model: result["model"].as_str()?.to_owned(),
        })
    }

    /// The text blocks of its message, joined.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The model's name.
    pub fn model(&self) -> &str {
        &self.model
    }
}

/// A directory or file that the client is working in. It is a hint, not a boundary.
#[derive(Clone, Debug)]
pub struct Root {
    uri: String,
    name: Option<String>,
}

impl Root {
    pub(crate) fn read_all(result: &Value) -> Option<Vec<Self>> {
        let read = |root: &Value| {
            Some(Self {
                uri: root["uri"].as_str()?.into(),
                name: root["name"].as_str().map(Into::into),
            })
        };
        result["roots"].as_array()?.iter().map(read).collect()
    }

    /// Its `file:` URI.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Its name for people.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}
