//! A tool's result.

use std::borrow::Cow;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Content, Json, Text, one_line, sealed, to_json};
use crate::handler::error::Error;
use crate::schema::{Generate, Wrap};

/// What a tool's handler can return inside its `Ok`.
///
/// | Type | `structuredContent` | `content` |
/// |---|---|---|
/// | [`Json<T>`], a struct or map | the object | its JSON as text |
/// | [`Json<T>`], a list | `{"items": […]}` | that JSON as text |
/// | [`Json<T>`], anything else | `{"result": …}` | that JSON as text |
/// | [`WithText<T>`] | as for `Json<T>` | the text |
/// | `String`, `&'static str` | none | the text |
/// | `()` | none | `ok` |
/// | [`Content`], `Vec<Content>` | none | the blocks |
/// | [`ToolResult`], [`Reply`](crate::Reply) | as set | as set |
///
/// `T` gives the tool its output schema, unless it is [`serde_json::Value`].
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "wrap data in `mcp_tower::Json(..)`, and derive `Serialize` and `JsonSchema` for it",
    note = "text is a `String` or `&'static str`; images and other blocks are `Content`"
)]
pub trait ToolOutput: sealed::Tool {}

/// A tool's result spelled out, for when the simpler [`ToolOutput`] types do not say enough.
#[derive(Clone, Debug)]
#[must_use]
pub struct ToolResult {
    pub(crate) content: Vec<Content>,
    /// JSON text, not yet wrapped.
    pub(crate) structured: Option<String>,
    /// How `structured` becomes an object, which the review of the result decides.
    pub(crate) wrap: Wrap,
    pub(crate) is_error: bool,
    pub(crate) meta: Map<String, Value>,
}

impl ToolResult {
    /// A result with nothing in it yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a block.
    pub fn content(mut self, block: Content) -> Self {
        self.content.push(block);
        self
    }

    /// Sets the structured result. Unless it is an object it is wrapped, as for [`Json`]. If the result has no
    /// blocks, this JSON is also sent as text.
    pub fn structured(mut self, value: Value) -> Self {
        self.structured = Some(one_line(value.to_string()));
        self
    }

    /// Marks the result as a failure that the model should read.
    pub fn error(mut self) -> Self {
        self.is_error = true;
        self
    }

    /// Sets one key of the result's `_meta`.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.meta.insert(key.into(), value.into());
        self
    }

    pub(super) fn texts(&mut self) -> impl Iterator<Item = Text<'_>> {
        let blocks = self.content.iter_mut().flat_map(Content::texts);
        blocks
            .chain(self.structured.as_mut().map(Text::Json))
            .chain([Text::Meta(&mut self.meta)])
    }
}

impl Default for ToolResult {
    fn default() -> Self {
        Self {
            content: Vec::new(),
            structured: None,
            wrap: Wrap::Object,
            is_error: false,
            meta: Map::new(),
        }
    }
}

impl Wrap {
    /// `json` as the object that is sent.
    pub(crate) fn around(self, json: &str) -> Cow<'_, str> {
        match self.key() {
            Some(key) => [r#"{""#, key, r#"":"#, json, "}"].concat().into(),
            None => json.into(),
        }
    }
}

/// A tool's data with text of its own, from [`Json::with_text`].
#[derive(Clone, Debug)]
#[must_use]
pub struct WithText<T> {
    data: T,
    text: String,
}

impl<T> Json<T> {
    /// Sends this text as a tool's `content`, in place of the data's JSON. `T` still gives the output schema.
    ///
    /// Some clients show the model only the text, so it should say what the model needs.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # let orders = vec![7, 8];
    /// let text = format!("Found {} orders.", orders.len());
    /// let result = mcp_tower::Json(orders).with_text(text);
    /// ```
    pub fn with_text(self, text: impl Into<String>) -> WithText<T> {
        WithText {
            data: self.0,
            text: text.into(),
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> ToolOutput for WithText<T> {}

impl<T: Serialize + JsonSchema> sealed::Tool for WithText<T> {
    const SCHEMA: Option<Generate> = Some(SchemaGenerator::subschema_for::<T>);

    fn into_result(self) -> Result<ToolResult, Error> {
        Ok(Json(self.data).into_result()?.content(Content::text(self.text)))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> ToolOutput for Json<T> {}

impl<T: Serialize + JsonSchema> sealed::Tool for Json<T> {
    const SCHEMA: Option<Generate> = Some(SchemaGenerator::subschema_for::<T>);

    fn into_result(self) -> Result<ToolResult, Error> {
        Ok(ToolResult {
            structured: Some(to_json(&self.0)?),
            ..ToolResult::new()
        })
    }
}

macro_rules! tool_output {
    ($($type:ty => |$value:pat_param| $result:expr,)*) => {$(
        impl ToolOutput for $type {}

        impl sealed::Tool for $type {
            fn into_result(self) -> Result<ToolResult, Error> {
                let $value = self;
                Ok($result)
            }
        }
    )*};
}

tool_output! {
    ToolResult => |result| result,
    Vec<Content> => |content| ToolResult { content, ..ToolResult::new() },
    Content => |block| ToolResult::new().content(block),
    String => |text| ToolResult::new().content(Content::text(text)),
    &'static str => |text| ToolResult::new().content(Content::text(text)),
    // Some clients refuse a result with no content.
    () => |()| ToolResult::new().content(Content::text("ok")),
}
