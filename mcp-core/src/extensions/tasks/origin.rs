//! What stands for the request where a task has none: in a worker, and at an end that no run brings about.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::attempt::Attempt;
use super::engine::Engine;
use crate::backend::{Job, Status};
use crate::handler::caller::Caller;
use crate::handler::error::{Error, Outcome, OutcomeKind};
use crate::handler::item::ItemKind;
use crate::handler::origin::Origin;
use crate::protocol::Revision;
use crate::run::Target;

impl Engine {
    fn origin(&self, task_id: &str, caller: Option<Caller>) -> Origin {
        let mut origin = Origin::unattended(caller);
        origin.note_task(task_id);
        origin.takes_answers = true;
        origin.reply_limits.result = self.max_result_size;
        origin
    }

    pub(super) fn origin_of_run(&self, attempt: &Arc<Attempt>, caller: Option<Caller>) -> Arc<Origin> {
        let (mut origin, call) = (self.origin(&attempt.job.id, caller), &attempt.call);
        // One that a later version added is written as the newest that this one knows.
        origin.revision = Revision::parse(&call.revision).unwrap_or(origin.revision);
        origin.task = Some(attempt.clone());
        origin.uri = call.path.as_ref().and_then(|path| path.parse().ok());
        origin.capabilities = Some(call.capabilities.get().into());
        origin.unreachable.take_if(|_| call.takes_questions);
        Arc::new(origin)
    }

    /// Tells the interceptors if the task has ended, which this instance has just brought about outside a run. They are
    /// given its caller's name and its tool's, since its arguments may be gone.
    pub(super) fn tell_end(&self, job: &Job) {
        let inventory = self.fixed.get().and_then(Weak::upgrade);
        let Some(inventory) = inventory.filter(|_| job.status.has_ended()) else {
            return;
        };
        let note = self.store.sealer.open_note(job).unwrap_or_default();
        let caller = (!job.caller.is_empty()).then(|| {
            let caller = note.subject.map_or_else(Caller::anonymous, Caller::new);
            note.tenant.into_iter().fold(caller, Caller::with_tenant)
        });
        let outcome = Outcome {
            kind: match job.status {
                Status::Cancelled => OutcomeKind::Cancelled,
                _ => OutcomeKind::InternalError,
            },
            duration: Duration::ZERO,
            error: job.error.map(Error::from),
            is_final: true,
        };
        let origin = Arc::new(self.origin(&job.id, caller));
        Target::named(&inventory, ItemKind::Tool, &job.tool).tell_interceptors(origin, &outcome);
    }
}
