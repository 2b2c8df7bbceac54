//! The questions that a handler can ask.

use jsonschema::PatternCache;
use schemars::{JsonSchema, SchemaGenerator};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{CallInfo, Context};
use crate::handler::error::{AnswerError, CallError, Error};
use crate::handler::guard;
use crate::handler::questions::{Answer, Question, Root, Sampled, Sampling};
use crate::protocol::Capability;
use crate::schema::{self, Contract};

/// # Questions
///
/// Each round of questions stops the handler, and it then runs again from the start with the answers known. Put what it
/// does before a question in a [`step`](Self::step), and that happens once.
///
/// `key` names a question within its call. Questions that are awaited together, as by `join!`, go out in one round.
/// A question fails if the client cannot be asked, or if its answer is not valid.
///
/// An answer belongs to the exact question that was shown, so one that differs on the next run, by a time or a nonce,
/// is asked again. Ask from the handler itself: a task that it spawned is not stopped, and would wait for ever.
impl<S> Context<S> {
    /// Asks the user to fill in a form. `T` is a struct of strings, numbers, booleans, unit enums and lists of unit
    /// enums. Never ask for a secret this way: use [`elicit_url`](Self::elicit_url).
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # use mcp_tower::{Context, Error, NoArgs};
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Name {
    ///     name: String,
    /// }
    ///
    /// async fn greet(_: NoArgs, cx: Context) -> Result<String, Error> {
    ///     match cx.elicit::<Name>("name", "What should I call you?").await?.accepted() {
    ///         Some(Name { name }) => Ok(format!("Hello, {name}!")),
    ///         None => Ok("Hello, stranger!".into()),
    ///     }
    /// }
    /// ```
    pub async fn elicit<T>(&self, key: &str, message: impl Into<String>) -> Result<Answer<T>, Error>
    where
        T: DeserializeOwned + JsonSchema,
    {
        match self.fill_in(key, self.outgoing(message.into())?).await? {
            Answer::Accepted(Ok(value)) => Ok(Answer::Accepted(value)),
            Answer::Accepted(Err(error)) => Err(error),
            Answer::Declined => Ok(Answer::Declined),
            Answer::Cancelled => Ok(Answer::Cancelled),
        }
    }

    /// Like [`elicit`](Self::elicit), but the message has been reviewed, and content that does not fit `T` is an answer,
    /// with its error.
    pub(crate) async fn fill_in<T>(&self, key: &str, message: String) -> Result<Answer<Result<T, Error>>, Error>
    where
        T: DeserializeOwned + JsonSchema,
    {
        let (mut published, enforced) = schema::form::schemas(SchemaGenerator::subschema_for::<T>)?;
        if !self.origin.revision.has_url_questions() && self.can_ask(Capability::Form) {
            respell_for_first_forms(&mut published)?;
        }
        let params = json!({ "message": message, "requestedSchema": published });
        let result = ask(&self.call, key, Capability::Form, params).await?;
        answer(key, &result, || {
            let contract = Contract::new(enforced, &PatternCache::new()).map_err(|error| format!("a form {error}"))?;
            let content = result
                .get("content")
                .filter(|content| !content.is_null())
                .map_or("{}".into(), Value::to_string);
            let admitted = contract.admit(&content.into(), false, schema::decode);
            if let Ok((_, Some(repaired))) = &admitted {
                guard::scan_answer(&self.subject.guards.input, repaired)?;
            }
            Ok(admitted
                .map(|(value, _)| value)
                .map_err(|cause| invalid(AnswerError::BadContent { key: key.into(), cause })))
        })
    }

    /// Asks the user to open a page, for a sign-in, a payment or a secret. Accepting means only that they agreed to
    /// go there: check on your side that they finished, and that it was this caller who did.
    pub async fn elicit_url(
        &self,
        key: &str,
        message: impl Into<String>,
        url: impl Into<String>,
    ) -> Result<Answer<()>, Error> {
        let (message, url) = (self.outgoing(message.into())?, self.outgoing(url.into())?);
        let params = json!({ "mode": "url", "message": message, "url": url });
        answer(key, &ask(&self.call, key, Capability::Url, params).await?, || Ok(()))
    }

    /// Asks the client's model for text. The protocol deprecates sampling from 2026-07-28, in favour of calling a
    /// model yourself.
    pub async fn sample(&self, key: &str, request: Sampling) -> Result<Sampled, Error> {
        let mut params = request.0;
        for text in ["/messages/0/content/text", "/systemPrompt"] {
            if let Some(text) = params.pointer_mut(text) {
                guard::review_tree(&self.subject.guards.output, text)?;
            }
        }
        let result = ask(&self.call, key, Capability::Sampling, params).await?;
        Sampled::read(&result).ok_or_else(|| invalid(AnswerError::BadSample { key: key.into() }))
    }

    /// Asks which directories the client is working in. The protocol deprecates roots from 2026-07-28, in favour of
    /// taking paths as arguments.
    pub async fn roots(&self, key: &str) -> Result<Vec<Root>, Error> {
        let result = ask(&self.call, key, Capability::Roots, json!({})).await?;
        Root::read_all(&result).ok_or_else(|| invalid(AnswerError::BadRoots { key: key.into() }))
    }

    fn outgoing(&self, mut text: String) -> Result<String, Error> {
        guard::review_all(&self.subject.guards.output, &mut text)?;
        Ok(text)
    }
}

/// The answer if it is known. Otherwise this never returns: the handler is dropped and run again.
async fn ask(call: &CallInfo, key: &str, capability: Capability, params: Value) -> Result<Value, Error> {
    let origin = &call.origin;
    if !origin.takes_answers || !call.is_in_handler() {
        return Err("only the handler of a tool, resource or prompt can ask a question".into());
    }
    let question = Question { capability, params };
    match origin
        .conversation
        .ask(&call.full_key(key), question, origin.obstacle_to(capability))?
    {
        Some(answer) if answer.is_object() => {
            guard::scan_answer(&call.subject.guards.input, &answer.to_string())?;
            Ok(answer)
        }
        Some(_) => Err(invalid(AnswerError::NotAnObject { key: key.into() })),
        None => origin.control.stop().await,
    }
}

/// The first revision with forms gives the titles of choices in `enumNames`, and has no multiple choice.
fn respell_for_first_forms(form: &mut Value) -> Result<(), Error> {
    for (name, field) in form["properties"].as_object_mut().into_iter().flatten() {
        if field["type"] == "array" {
            return Err(Error::tool(format_args!(
                "this client is too old to ask for the multiple choice `{name}`"
            )));
        }
        if let Some(Value::Array(choices)) = field.as_object_mut().and_then(|field| field.remove("oneOf")) {
            field["enum"] = choices.iter().map(|choice| choice["const"].clone()).collect();
            field["enumNames"] = choices.iter().map(|choice| choice["title"].clone()).collect();
        }
    }
    Ok(())
}

fn invalid(error: AnswerError) -> Error {
    CallError::InvalidAnswer(error).into()
}

fn answer<T>(key: &str, result: &Value, content: impl FnOnce() -> Result<T, Error>) -> Result<Answer<T>, Error> {
    match result["action"].as_str() {
        Some("accept") => content().map(Answer::Accepted),
        Some("decline") => Ok(Answer::Declined),
        Some("cancel") => Ok(Answer::Cancelled),
        _ => Err(invalid(AnswerError::BadAction { key: key.into() })),
    }
}
