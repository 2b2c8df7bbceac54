//! Shares out the bytes that a backend stores.

use super::job::Job;
use super::owner::owner_of;
use crate::support::limits::Shares;

/// A task's share is checked when it is created, and then each time that it has grown by this much.
const CHECK_EVERY: u64 = 64 << 10;

/// Finished tasks cannot give way, so a few callers could leave a newcomer next to nothing. Up to one part in
/// `RESERVE` beyond the capacity, any tenant may hold one part in `LEAST_SHARE` of it.
const RESERVE: u64 = 8;
const LEAST_SHARE: u64 = 256;

pub(crate) fn needs_check(job: &Job, previous: Option<&Job>) -> bool {
    previous.is_none_or(|previous| job.size / CHECK_EVERY > previous.size / CHECK_EVERY)
}

/// Whether the job's owner may store what it has grown by, given what its [accounts](Job::accounts) hold.
pub(super) fn has_room(job: &Job, previous: Option<&Job>, [all, tenant, caller]: [u64; 3], capacity: u64) -> bool {
    // A job with no caller, such as a log, is nobody's within its tenant.
    let caller = if job.caller.is_empty() { tenant } else { caller };
    let growth = job.charge().saturating_sub(previous.map_or(0, Job::charge));
    let size = |bytes| usize::try_from(bytes).unwrap_or(usize::MAX);
    let (owner, mut shares) = (owner_of(job), Shares::default());
    shares.add(&owner, size(caller));
    shares.add(&owner.whole_tenant(), size(tenant.saturating_sub(caller)));
    size(growth) <= shares.room(&owner, size(capacity.saturating_sub(all)))
        || (tenant + growth <= capacity / LEAST_SHARE && all + growth <= capacity.saturating_add(capacity / RESERVE))
}
