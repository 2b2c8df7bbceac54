//! Answers a request that names an item, by running it.

use super::asking;
use super::claim::Claim;
use super::shared::{Answered, Exchange};
use crate::handler::error::{CallError, Error, OutcomeKind};
use crate::handler::item::ItemKind;
use crate::items::registry::Entry;
use crate::protocol::{Envelope, Message};
use crate::run::{Starter, Target, Turn, encode};
use crate::support::json;
use crate::support::limits::Permit;
use crate::support::util::out_of_line;

struct RequestStarter<'a> {
    exchange: &'a Exchange,
    envelope: &'a Envelope,
    permit: Permit<'a>,
    claim: Option<Box<Claimed<'a>>>,
}

/// The claim on the request's state, and how many records its journal came with.
type Claimed<'a> = (Claim<'a>, usize);

pub(super) async fn invoke(exchange: &Exchange, envelope: &Envelope, target: &Target) -> Result<Answered, Error> {
    let origin = &exchange.origin;
    let permit = origin.take_permit(&exchange.settings().calls)?;
    let mut starter = RequestStarter {
        exchange,
        envelope,
        permit,
        claim: None,
    };
    let turn = target.run(origin, &mut starter).await;
    if let Some(claimed) = starter.claim.take() {
        out_of_line(settle(*claimed, exchange, target, &turn)).await;
    }
    let turn = turn?;
    let entry = target.entry.as_ref().ok_or("an unknown item was run")?;
    let (reply, kind) = match turn {
        Turn::Finished(output) => {
            let uri = envelope.target.as_deref().unwrap_or_default();
            let reply = encode::output(exchange.recipient(), entry, &output, uri, envelope.is_retry());
            (reply, output.outcome())
        }
        Turn::Asked(arguments) => (
            asking::input_required(exchange, &arguments)?,
            OutcomeKind::InputRequired,
        ),
        Turn::Paused(_, arguments) => {
            let reply = out_of_line(hand_over(exchange, envelope, entry, &arguments)).await?;
            (reply, OutcomeKind::Task)
        }
    };
    Ok(Answered {
        reply: Some(reply),
        kind,
    })
}

/// A client may correct an answer, or send it again, as long as nothing has come of it.
async fn settle((claim, records): Claimed<'_>, exchange: &Exchange, target: &Target, turn: &Result<Turn, Error>) {
    let only_asked = match turn {
        Ok(turn) => matches!(turn, Turn::Asked(_)),
        Err(error) => matches!(error.inner(), CallError::InvalidAnswer(_)) || !target.has_started(),
    };
    if only_asked && recorded(exchange) == records {
        claim.release().await;
    }
}

fn recorded(exchange: &Exchange) -> usize {
    exchange.origin.conversation.with_journal(|journal| journal.len())
}

async fn hand_over(exchange: &Exchange, envelope: &Envelope, entry: &Entry, arguments: &str) -> Result<Message, Error> {
    let mut extensions = exchange.server.extensions.iter();
    let reply =
        extensions.find_map(|extension| extension.take_over(exchange.for_extension(envelope), entry, arguments));
    reply.ok_or("the server has no tasks")?.await
}

impl Starter for RequestStarter<'_> {
    fn permitted(&mut self, entry: &Entry) -> Result<(), Error> {
        let mut extensions = self.exchange.server.extensions.iter();
        extensions.try_for_each(|extension| extension.permit(self.exchange.for_extension(self.envelope), entry))
    }

    async fn admitted(&mut self, entry: &Entry, arguments: &str) -> Result<(), Error> {
        let exchange = self.exchange;
        // A client mirrors only the arguments of the tool that it names.
        if let Some(headers) = exchange.routing_headers().filter(|_| !exchange.is_redirected())
            && let Some(tool) = entry.tool().filter(|tool| !tool.mirrored.is_empty())
        {
            let arguments = json::parse(arguments)?;
            for mirrored in &tool.mirrored {
                mirrored.check(headers, &arguments, exchange.origin.revision)?;
            }
        }
        if exchange.is_modern() && self.envelope.is_retry() && entry.item.kind != ItemKind::Method {
            let claim = out_of_line(asking::resume(exchange, self.envelope, entry, arguments)).await?;
            self.claim = claim.map(|claim| Box::new((claim, recorded(exchange))));
        }
        Ok(())
    }

    async fn ask(&mut self) -> Result<bool, Error> {
        if self.exchange.is_modern() {
            return Ok(false);
        }
        self.permit.while_idle(asking::ask_in_session(self.exchange)).await??;
        Ok(true)
    }
}
