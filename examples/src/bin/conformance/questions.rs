//! Questions to the client. Each handler serves both eras as it is.

use mcp_tower::{Answer, Capability, Context, Error, Group, NoArgs, Prompt, Root, Sampling, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Name {
    pub(crate) name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Color {
    color: String,
}

#[derive(Deserialize, JsonSchema)]
struct Consent {
    ok: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Background {
    context: String,
}

#[derive(Deserialize, JsonSchema)]
struct Relay {
    /// What to ask the client's model.
    prompt: String,
}

pub(crate) fn definitions() -> Group {
    let tool = |name, description| Tool::new(format!("test_input_required_result_{name}"), description);
    Group::new()
        .tool(tool("elicitation", "Ask the user's name."), greet)
        .tool(tool("sampling", "Ask the client's model."), capital)
        .tool(tool("list_roots", "Ask for the client's roots."), roots)
        .tool(tool("request_state", "Ask for consent."), consent)
        .tool(tool("tampered_state", "Ask for consent."), consent)
        .tool(tool("multiple_inputs", "Ask three things in one round."), together)
        .tool(tool("multi_round", "Ask two things, one after the other."), in_turn)
        .tool(tool("capabilities", "Ask whoever the client offers."), adapt)
        .tool(Tool::new("test_streaming_elicitation", "Ask the user's name."), greet)
        .tool(Tool::new("test_missing_capability", "Ask the client's model."), capital)
        .tool(
            Tool::new("test_confirmation", "Greet someone, if the user agrees.").confirm("Send this greeting?"),
            |Name { name }, _| async move { Ok(format!("Hello, {name}!")) },
        )
        .tool(
            Tool::new("test_sampling", "Pass a prompt to the client's model."),
            |Relay { prompt }, cx| async move {
                Ok(format!(
                    "LLM response: {}",
                    cx.sample("reply", Sampling::new(prompt, 100)).await?.text()
                ))
            },
        )
        .prompt(
            Prompt::new("test_input_required_result_prompt", "Ask for context."),
            |_: NoArgs, cx| async move {
                let answer = cx.elicit("user_context", "What context should the prompt use?").await?;
                Ok(answer
                    .accepted()
                    .map_or("There is no context.".into(), |Background { context }| context))
            },
        )
}

pub(crate) async fn name(cx: &Context, key: &str, message: &str) -> Result<String, Error> {
    Ok(cx
        .elicit(key, message)
        .await?
        .accepted()
        .map_or("stranger".into(), |Name { name }| name))
}

async fn greet(_: NoArgs, cx: Context) -> Result<String, Error> {
    Ok(format!(
        "Hello, {}!",
        name(&cx, "user_name", "What is your name?").await?
    ))
}

async fn capital(_: NoArgs, cx: Context) -> Result<String, Error> {
    Ok(cx
        .sample("capital_question", Sampling::new("What is the capital of France?", 100))
        .await?
        .text()
        .into())
}

async fn roots(_: NoArgs, cx: Context) -> Result<String, Error> {
    let roots = cx.roots("client_roots").await?;
    Ok(format!(
        "Roots: {}",
        roots.iter().map(Root::uri).collect::<Vec<_>>().join(", ")
    ))
}

/// State that does not open never reaches a handler, so having an answer at all shows that it did.
async fn consent(_: NoArgs, cx: Context) -> Result<String, Error> {
    let agreed = matches!(
        cx.elicit("confirm", "Please confirm").await?,
        Answer::Accepted(Consent { ok: true })
    );
    Ok(format!("state-ok, confirmed: {agreed}"))
}

async fn together(_: NoArgs, cx: Context) -> Result<String, Error> {
    let (name, greeting, roots) = tokio::try_join!(
        name(&cx, "user_name", "What is your name?"),
        cx.sample("greeting", Sampling::new("Generate a greeting", 50)),
        cx.roots("client_roots"),
    )?;
    Ok(format!("{} {name}, you have {} root(s).", greeting.text(), roots.len()))
}

async fn in_turn(_: NoArgs, cx: Context) -> Result<String, Error> {
    let name = name(&cx, "step1", "Step 1: What is your name?").await?;
    match cx.elicit("step2", "Step 2: What is your favorite color?").await? {
        Answer::Accepted(Color { color }) => Ok(format!("{name} likes {color}.")),
        _ => Ok(format!("{name} would rather not say.")),
    }
}

async fn adapt(args: NoArgs, cx: Context) -> Result<String, Error> {
    if cx.can_ask(Capability::Form) {
        greet(args, cx).await
    } else if cx.can_ask(Capability::Sampling) {
        capital(args, cx).await
    } else {
        Ok("There is nobody to ask.".into())
    }
}
