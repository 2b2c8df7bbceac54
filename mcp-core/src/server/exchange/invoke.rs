//! Answers a request that names an item, by running it.

use super::asking;
use super::claim::Claim;
use super::shared::{Answered, Exchange};
use crate::handler::error::{CallError, Error, OutcomeKind};
use crate::handler::item::ItemKind;
use crate::items::registry::Entry;
use crate::protocol::Envelope;
use crate::run::{Starter, Target, Turn, encode};
use crate::support::json;
use crate::support::limits::Permit;

struct RequestStarter<'a> {
    exchange: &'a Exchange,
    envelope: &'a Envelope,
    permit: Permit<'a>,
    /// The claim on the request's state, and how many records its journal came with.
    claim: Option<Box<(Claim<'a>, usize)>>,
}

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
        // A client may correct an answer, or send it again, as long as nothing has come of it.
        let only_asked = match &turn {
            Ok(turn) => matches!(turn, Turn::Asked(_)),
            Err(error) => matches!(error.inner(), CallError::InvalidAnswer(_)) || !target.has_started(),
        };
        if only_asked && origin.conversation.with_journal(|journal| journal.len()) == claimed.1 {
            Box::pin(claimed.0.release()).await;
        }
    }
    let turn = turn?;
    let entry = target.entry.as_ref().ok_or("an unknown item was run")?;
    let (reply, kind) = match turn {
        Turn::Finished(output) => {
            let uri = envelope.target.as_deref().unwrap_or_default();
            (
                encode::output(exchange.recipient(), entry, &output, uri, envelope.is_retry()),
                output.outcome(),
            )
        }
        Turn::Asked(arguments) => (
            asking::input_required(exchange, &arguments)?,
            OutcomeKind::InputRequired,
        ),
        Turn::Paused(_, arguments) => {
            let mut extensions = exchange.server.extensions.iter();
            let reply = extensions
                .find_map(|extension| extension.take_over(exchange.for_extension(envelope), entry, &arguments));
            (reply.ok_or("the server has no tasks")?.await?, OutcomeKind::Task)
        }
    };
    Ok(Answered {
        reply: Some(reply),
        kind,
    })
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
            let recorded = || exchange.origin.conversation.with_journal(|journal| journal.len());
            let claim = Box::pin(asking::resume(exchange, self.envelope, entry, arguments)).await?;
            self.claim = claim.map(|claim| Box::new((claim, recorded())));
        }
        Ok(())
    }

    async fn ask(&mut self) -> Result<bool, Error> {
        if self.exchange.is_modern() {
            return Ok(false);
        }
        Box::pin(self.permit.while_idle(asking::ask_in_session(self.exchange))).await??;
        Ok(true)
    }
}
