//! Carries a round of questions to the client and its answers back: as sealed state for a modern client, and as
//! requests in the session of a legacy one.

use futures_util::future::try_join_all;
use serde_json::{Map, json};

use super::claim::Claim;
use super::probe::Probe;
use super::shared::Exchange;
use crate::extensions::Host;
use crate::handler::caller::Caller;
use crate::handler::error::{AnswerError, CallError, Error};
use crate::handler::origin::Post;
use crate::handler::questions::{Journal, Question, StateFormat, Transcript, digest, random};
use crate::items::registry::Entry;
use crate::protocol::{Capability, Envelope, Message, RpcError};
use crate::support::json;
use crate::support::time::{millis, now_millis};

/// Allows for a retry's envelope and short answers.
const RETRY_OVERHEAD: usize = 256;

/// What state is sealed to, so that it opens only for the same caller making the same call.
fn binding(exchange: &Exchange, format: StateFormat, arguments: &str) -> Result<String, Error> {
    let caller = match Caller::or_anonymous(exchange.caller()).who() {
        (None, subject) => json!(subject),
        (Some(tenant), subject) => json!([tenant, subject]),
    };
    let name = exchange.target().and_then(|target| target.name.as_deref());
    Ok(digest(json!([
        format.prefix(),
        caller,
        exchange.origin.method(),
        name,
        json::parse(arguments)?
    ])))
}

/// The reply that sends a round to a modern client.
#[cold]
pub(super) fn input_required(exchange: &Exchange, arguments: &str) -> Result<Message, Error> {
    let (settings, conversation) = (exchange.settings(), &exchange.origin.conversation);
    if exchange.host == Host::Serverless && settings.keys.is_per_process() {
        let mistake = "this call asks a question, and its answer may reach another instance, so the server needs a state \
                       key; set `MCP_STATE_KEY` or `Builder::state_keys`";
        tracing::error!(target: "mcp_tower::request", "{mistake}");
        return Err(RpcError::internal(mistake).into());
    }
    let round = conversation.begin_round(settings.max_rounds)?;
    let requests: Map<_, _> = round
        .into_iter()
        .map(|(key, question)| (key, question.to_request()))
        .collect();

    let mut transcript = conversation.transcript();
    transcript.check_answers()?;
    transcript.expires = now_millis().saturating_add(millis(settings.answer_timeout));
    transcript.steps = conversation.with_journal(|journal| journal.records().clone());
    let format = if transcript.steps.is_empty() {
        StateFormat::Answers
    } else {
        StateFormat::WithJournal
    };
    let binding = binding(exchange, format, arguments)?;
    let state = settings
        .keys
        .seal_state(format, &serde_json::to_vec(&transcript)?, &binding)?;
    let (size, limit) = (state.len(), exchange.max_size);
    if size + arguments.len() + RETRY_OVERHEAD > limit {
        return Err(match format {
            StateFormat::Answers => CallError::InvalidAnswer(AnswerError::TooLarge { size, limit }).into(),
            StateFormat::WithJournal => Error::tool(format_args!(
                "the results of this call's steps and nested calls are too large to carry to its next run: they take \
                 {size} bytes as state, so with the arguments the next round would be over the limit of {limit} bytes for \
                 a request"
            )),
        });
    }

    let mut reply = exchange.reply(512);
    reply
        .key("inputRequests")
        .value(&requests)
        .key("requestState")
        .value(&state);
    Ok(reply.finish_with("input_required", ""))
}

/// Takes in the state and the answers of a modern client's retry. The state is claimed if using it twice could do harm.
pub(super) async fn resume<'a>(
    exchange: &'a Exchange,
    envelope: &Envelope,
    entry: &Entry,
    arguments: &str,
) -> Result<Option<Claim<'a>>, Error> {
    let answers = envelope.input_responses()?.unwrap_or_default();
    let Some(state) = envelope.request_state()? else {
        exchange.origin.conversation.offer(answers);
        return Ok(None);
    };
    let keys = &exchange.settings().keys;
    let refuse = |why| RpcError::invalid_params(format!("`requestState` {why}; make the call again without it"));
    let foreign = || refuse("is altered, or belongs to another caller, call or server key");
    let format = StateFormat::of(&state).ok_or_else(foreign)?;
    let opened = keys
        .open_state(format, &state, &binding(exchange, format, arguments)?)
        .ok_or_else(foreign)?;
    if !exchange.origin.memory.add(&opened) {
        return Err(CallError::NoMemory { has_run: false }.into());
    }
    let mut transcript: Transcript = serde_json::from_slice(&opened).map_err(|_| foreign())?;
    for (key, answer) in answers {
        transcript.answer(&key, answer);
    }
    let has_expired = now_millis() > transcript.expires;
    let expires = transcript.expires;
    let is_single_use = !entry.is_repeatable() || transcript.has_confirmation();
    let journal = Journal::of_request(std::mem::take(&mut transcript.steps));
    // Even if the state is refused, the error says what its earlier rounds did.
    exchange.origin.conversation.resume(transcript, journal);
    if has_expired {
        return Err(refuse("has expired").into());
    }
    if !is_single_use {
        return Ok(None);
    }
    let used = "`requestState` has been used already, so this call has run or is running; do not repeat it";
    let claim = Claim::take(exchange, &state, expires).await?;
    Ok(Some(claim.ok_or(RpcError::invalid_params(used))?))
}

/// Sends a round to a legacy client as requests, and waits for every answer.
pub(super) async fn ask_in_session(exchange: &Exchange) -> Result<(), Error> {
    let (settings, origin) = (exchange.settings(), &exchange.origin);
    let session = exchange
        .session
        .as_ref()
        .ok_or("a legacy client was asked outside a session")?;
    if origin.mailbox.is_closed() || session.is_closed() {
        return Err(Error::tool("the client left before it could be asked"));
    }
    let round = origin.conversation.begin_round(settings.max_rounds)?;
    let keys: Vec<_> = round.keys().cloned().collect();
    let mut ids = Vec::new();
    origin.control.allow(settings.answer_timeout);
    for (key, Question { capability, mut params }) in round {
        let id = session.expect_answer(origin, &key, settings.answer_timeout).await?;
        ids.push(id);
        if let Some(probe) = Probe::of(exchange) {
            probe.note_question(id, &key);
        }
        if capability == Capability::Url {
            params["elicitationId"] = format!("{:032x}", u128::from_le_bytes(random()?)).into();
        }
        origin.post(
            Post::Essential,
            Message::outgoing(Some(id), capability.method(), &params),
        );
    }
    // Both an answer and the session's end wake the call.
    let is_answered = || keys.iter().all(|key| origin.conversation.is_answered(key));
    let answering = origin.control.until(|| is_answered() || session.is_closed());
    tokio::select! {
        biased;
        () = answering => {}
        Err(error) = try_join_all(ids.into_iter().map(|id| session.fetch_answer(id))) => return Err(error),
    }
    is_answered()
        .then_some(())
        .ok_or_else(|| Error::tool("the session ended before the question was answered"))
}
