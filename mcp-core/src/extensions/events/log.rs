//! The logs of emitted events: one for each type and audience, in a segment for each day.
//!
//! A segment is a job whose parts are its events, so an append is one write and gives a total order. The same write makes
//! the job due, and the worker that takes it tells the subscribers. So an emit costs the same however many there are.
//!
//! Format 1 of a part is the byte 1, the event's time in 8 bytes with the highest first, and then the JSON of a [`Logged`],
//! sealed and bound to its place and its time. The job's note is the JSON of a [`Note`].

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::audience::{Audience, Digests};
use super::limits::Limits;
use super::readers::Readers;
use super::store::{MAX_CONFLICTS, Store, Stored, too_busy};
use crate::backend::owner::owner;
use crate::backend::queue::WriteId;
use crate::backend::{Job, Status};
use crate::handler::error::{CallError, Error};
use crate::handler::questions::random;
use crate::support::limits::Turns;
use crate::support::time::{millis, now_millis};

const FORMAT: u8 = 1;

/// How many milliseconds of events go into one segment.
pub(super) const PERIOD: u64 = 24 * 3600 * 1000;

/// For how long after its period a segment may still grow, from a slow write or a slow clock.
pub(super) const SETTLING: u64 = 60_000;

/// What the id of a segment begins with, and its tool, which no subscription's can.
pub(super) const PREFIX: &str = "log.";
const TOOL_PREFIX: char = '+';

/// The subscribers of a busy log are told no more often than this.
const QUIET: u64 = 200;

/// How many events are read at once, to learn what dropping them frees.
const TRIM_BATCH: u32 = 64;

/// How many of one tenant's logs grow at once, so that no other's write queues behind more at the backend.
const APPENDS_PER_TENANT: usize = 8;

/// For how many logs the last head is remembered.
const MAX_REMEMBERED: usize = 4096;

/// About how many bytes of one segment are read at once.
pub(super) const READ_BYTES: u64 = 1 << 20;

/// How many of its latest stops a segment remembers.
const MAX_STOPS: usize = 64;

#[derive(Deserialize, Serialize)]
struct Note {
    #[serde(flatten)]
    audience: Digests,
    /// The numbers of events that lie about [`READ_BYTES`] apart. No read goes past one, however unequal the events are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stops: Vec<u32>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Logged {
    pub(super) id: String,
    pub(super) data: Box<RawValue>,
}

pub(super) struct Log {
    pub(super) store: Arc<Store>,
    pub(super) age: u64,
    /// Tells a log in this process's memory from any other. It is 0 in a backend.
    pub(super) epoch: u64,
    pub(super) readers: Readers,
    appends: Turns,
    max_size: u64,
    /// A process's appends to one log take turns, and each begins with the head that the last one left.
    heads: Cache<String, Arc<Mutex<Option<Job>>>>,
}

pub(super) fn segment_id(topic: &str, period: u64) -> String {
    format!("{PREFIX}{topic}.{period}")
}

/// The type and the audience of a segment's events.
pub(super) fn subject_of(segment: &Job) -> Option<(&str, Audience)> {
    let audience = Audience(serde_json::from_str(&segment.note).ok()?);
    Some((segment.tool.strip_prefix(TOOL_PREFIX)?, audience))
}

/// The number before which a read that begins at `first` ends.
pub(super) fn next_stop(segment: &Job, first: u32) -> u32 {
    let stops = serde_json::from_str(&segment.note).map_or_else(|_| Vec::new(), |note: Note| note.stops);
    let stop = stops.into_iter().find(|stop| *stop > first);
    stop.unwrap_or(segment.parts.end)
}

fn add_stop(segment: &mut Job) -> Result<(), Error> {
    let mut note: Note = serde_json::from_str(&segment.note)?;
    note.stops.push(segment.parts.end);
    note.stops.drain(..note.stops.len().saturating_sub(MAX_STOPS));
    segment.note = serde_json::to_string(&note)?;
    Ok(())
}

fn binding(job: &Job, number: u32, time: u64) -> String {
    format!("event v1 {} {} {number} {time}", job.queue, job.id)
}

impl Log {
    pub(super) fn new(store: Arc<Store>, limits: &Limits, epoch: u64) -> Self {
        Self {
            store,
            age: millis(limits.log_age),
            epoch,
            readers: Readers::new(),
            appends: Turns::default(),
            max_size: limits.max_log_size,
            heads: Cache::new(MAX_REMEMBERED),
        }
    }

    /// Adds an event, or with none only says that there is news. Returns the segment if that has made it due.
    pub(super) async fn append(&self, name: &str, to: &Audience, event: Option<&Logged>) -> Result<Option<Job>, Error> {
        let topic = to.topic(name);
        let Ok(turn) = self
            .heads
            .get_or_insert_with(&topic, || Ok::<_, Infallible>(Arc::default()));
        let mut remembered = turn.lock().await;
        let owner = owner(&to.0.tenant, &to.0.caller, false);
        let _tenants_turn = self.appends.of(&owner, APPENDS_PER_TENANT).acquire_owned().await?;
        // A backend may make a write twice, and report the second as a conflict.
        let write_id = WriteId::new()?;
        for conflicts in 0..MAX_CONFLICTS {
            let now = now_millis();
            let id = segment_id(&topic, now / PERIOD);
            let previous = match remembered.take().filter(|job| job.id == id) {
                Some(job) => Some(job),
                None => self.store.queue.head(&id).await?,
            };
            if previous.as_ref().is_some_and(|job| write_id.has_landed(job)) {
                return Ok(previous);
            }
            let mut job = match previous.clone() {
                Some(job) => job,
                None => self.new_segment(id, name, to, now)?,
            };
            let was_due = previous.as_ref().is_some_and(|job| job.due.is_some());
            job.enter(Status::Sleeping, job.due.or(Some(now.max(job.woken + QUIET))), now);
            write_id.mark(&mut job);
            let part = match event {
                Some(event) => Some(self.add(&topic, &mut job, previous.as_ref(), event).await?),
                None => None,
            };
            if let Stored::As(job) = self.store.write(job, previous.as_ref(), part.as_slice(), None).await? {
                // Otherwise readers may have left the segment behind. They drop a repeat by its id.
                if now_millis() < (now / PERIOD + 1) * PERIOD + SETTLING / 2 {
                    return Ok(Some(remembered.insert(*job).clone()).filter(|_| !was_due));
                }
            } else if conflicts > 1 {
                sleep(Duration::from_millis(u64::from(random::<1>()?[0]) % 16)).await;
            }
        }
        Err(too_busy())
    }

    fn new_segment(&self, id: String, name: &str, to: &Audience, now: u64) -> Result<Job, Error> {
        let expires = (now / PERIOD + 1) * PERIOD + self.age + SETTLING * 2;
        let tool = format!("{TOOL_PREFIX}{name}");
        let mut job = self.store.queue.new_job(id, &tool, None, now, expires);
        let owner = [&to.0.tenant, &to.0.caller]
            .into_iter()
            .find(|digest| !digest.is_empty());
        job.tenant = owner.map_or("everyone", String::as_str).to_owned();
        job.note = serde_json::to_string(&to.0)?;
        Ok(job)
    }

    /// Makes room in the segment for an event, and returns its part.
    async fn add(&self, topic: &str, job: &mut Job, previous: Option<&Job>, event: &Logged) -> Result<Bytes, Error> {
        let time = job.updated;
        let sealed = self
            .store
            .keys
            .seal(&serde_json::to_vec(event)?, &binding(job, job.parts.end, time))?;
        let part = Bytes::from([&[FORMAT][..], &time.to_be_bytes(), &sealed].concat());
        let last = job.parts.end;
        job.parts.end = last.checked_add(1).ok_or("a log has had too many events in one day")?;
        job.size += part.len() as u64;

        let has_room = self.store.has_room(job, previous).await?;
        if !has_room && job.parts.start == last && !self.empty(&segment_id(topic, time / PERIOD - 1)).await? {
            return Err(CallError::NoStorage.into());
        }
        if !has_room || job.size > self.max_size {
            // Dropping a quarter at a time makes this rare.
            let goal = job.size.min(self.max_size) / 4 * 3;
            self.trim(job, goal, last).await?;
        }
        if job.size / READ_BYTES != previous.map_or(0, |job| job.size) / READ_BYTES {
            add_stop(job)?;
        }
        Ok(part)
    }

    /// Drops all of a segment's events, and returns whether it had any.
    async fn empty(&self, id: &str) -> Result<bool, Error> {
        let Some(segment) = self.store.queue.head(id).await? else {
            return Ok(false);
        };
        let empty = |job: &mut Job, _| {
            let had_any = !job.parts.is_empty();
            job.drop_parts();
            Ok(had_any)
        };
        Ok(self.store.update(segment, empty).await?.is_some())
    }

    /// Drops the oldest events, of those before `last`, until the segment has no more than `goal` bytes.
    async fn trim(&self, job: &mut Job, goal: u64, last: u32) -> Result<(), Error> {
        while job.size > goal && job.parts.start < last {
            let numbers = job.parts.start..last.min(job.parts.start.saturating_add(TRIM_BATCH));
            let parts = self.store.queue.parts(job, numbers).await?;
            // Another instance has dropped them, so this write will meet a conflict.
            if parts.is_empty() {
                break;
            }
            for part in parts {
                if job.size > goal {
                    job.parts.start += 1;
                    job.size = job.size.saturating_sub(part.len() as u64);
                }
            }
        }
        Ok(())
    }

    /// An event's time, and the event unless no state key opens it.
    pub(super) fn open(&self, job: &Job, number: u32, part: &[u8]) -> Result<(u64, Option<Logged>), Error> {
        let parts = part.strip_prefix(&[FORMAT]).and_then(<[u8]>::split_first_chunk);
        let (time, sealed) = parts.ok_or("an event is malformed, or has a format that this version does not know")?;
        let time = u64::from_be_bytes(*time);
        let json = self.store.keys.open(sealed, &binding(job, number, time));
        Ok((time, json.and_then(|json| serde_json::from_slice(&json).ok())))
    }
}
