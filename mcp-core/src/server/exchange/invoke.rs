//! Answers a request that names an item, by running it.

use std::sync::Arc;
use std::time::Duration;

use super::state::{Answered, Exchange};
use super::{asking, tasks};
use crate::handler::context::Origin;
use crate::handler::error::{CallError, Error, OutcomeKind};
use crate::handler::item::ItemKind;
use crate::handler::output::Output;
use crate::items::registry::Entry;
use crate::protocol::Envelope;
use crate::run::encode;
use crate::run::{Target, Turn};
use crate::support::json;

pub(super) async fn invoke(exchange: &Arc<Exchange>, envelope: &Envelope, target: &Target) -> Result<Answered, Error> {
    let mut place = exchange.take_permit(&exchange.settings().calls)?;
    let origin = exchange.origin();
    let run = target.permit(&origin).await?;
    tasks::check_client(exchange, run.entry)?;
    let admitted = run.admit().await?;
    check_mirrored_headers(exchange, run.entry, &admitted.arguments)?;
    let is_retry = exchange.is_modern() && envelope.is_retry() && run.entry.item.kind != ItemKind::Method;
    let mut claim = None;
    if is_retry {
        let recorded = || exchange.conversation.with_journal(|journal| journal.len());
        claim = asking::resume(exchange, envelope, run.entry, &admitted.arguments)?.map(|claim| (claim, recorded()));
    }
    let answered = async {
        run.before(&admitted).await?;
        loop {
            match run.attempt(&admitted).await? {
                Turn::Finished(output) => return Ok(finished(exchange, envelope, run.entry, &output)),
                Turn::Paused(_) => return Box::pin(tasks::start(exchange, run.entry, &admitted.arguments)).await,
                Turn::Asked if exchange.is_modern() => {
                    let reply = asking::input_required(exchange, &admitted.arguments)?;
                    return Ok(Answered {
                        reply: Some(reply),
                        kind: OutcomeKind::InputRequired,
                    });
                }
                Turn::Asked => {
                    Box::pin(place.while_idle(asking::ask_in_session(exchange))).await??;
                    exchange.control.allow(target.timeout());
                }
            }
        }
    };
    let answered: Result<Answered, Error> = answered.await;
    if let Some((claim, recorded)) = claim {
        // A client may correct an answer, or send it again, as long as nothing has come of it.
        let only_asked = match &answered {
            Ok(answered) => answered.kind == OutcomeKind::InputRequired,
            Err(error) => matches!(error.inner(), CallError::InvalidAnswer(_)) || !target.has_started(),
        };
        if only_asked && exchange.conversation.with_journal(|journal| journal.len()) == recorded {
            claim.release();
        }
    }
    answered
}

fn check_mirrored_headers(exchange: &Exchange, entry: &Entry, arguments: &str) -> Result<(), Error> {
    if let Some(headers) = exchange.request.routing_headers()
        && !entry.mirrored.is_empty()
        // A client mirrors only the arguments of the tool that it names.
        && !exchange.is_redirected()
    {
        let arguments = json::parse(arguments)?;
        for mirrored in &entry.mirrored {
            mirrored.check(headers, &arguments, exchange.revision())?;
        }
    }
    Ok(())
}

fn finished(exchange: &Exchange, envelope: &Envelope, entry: &Entry, output: &Output) -> Answered {
    let uri = envelope.target.as_deref().unwrap_or_default();
    // Contents that depend on answers are not worth keeping.
    let ttl = if envelope.is_retry() { Duration::ZERO } else { entry.ttl };
    Answered {
        reply: Some(encode::output(exchange.recipient(), entry, output, uri, ttl)),
        kind: output.outcome(),
    }
}
