//! Reads a caller's part of the logs, which are everyone's, its tenant's and its own, from a cursor on.

use std::collections::VecDeque;

use bytes::Bytes;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::audience::Audience;
use super::cursor;
use super::log::{Log, Logged, PERIOD, READ_BYTES, SETTLING, next_stop, segment_id};
use super::page::{Batch, Occurrence, Row};
use super::readers::Turn;
use super::store::{LOG_TARGET, too_busy};
use crate::backend::Job;
use crate::handler::caller::Caller;
use crate::handler::error::Error;
use crate::support::time::now_millis;

/// For how many milliseconds an event that cannot be read holds up its log. During a deploy, another instance can read it.
const PATIENCE: u64 = 300_000;

/// Its JSON is format 1 of a position in the logs.
#[derive(Deserialize, Serialize)]
struct Position {
    epoch: u64,
    /// How long events were kept when it was made, since a segment's expiry does not follow a later setting.
    age: u64,
    /// The first period that may have an unread event.
    period: u64,
    /// Where it is in each of the caller's logs, for that period and the next.
    next: [[Mark; 3]; 2],
}

/// The number of a segment's next event, and the millisecond of its day at which the segment was made. A backend that has
/// lost its data makes another, whose numbers begin again.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
struct Mark(u32, u32);

fn birth(segment: &Job) -> u32 {
    (segment.created % PERIOD) as u32
}

/// What a type's filter makes of a payload.
pub(super) enum Verdict {
    Wanted(Box<RawValue>),
    Unwanted,
    Unreadable,
}

/// Each has its time, and is `None` if no state key opens it.
type Events = VecDeque<(u64, Option<Logged>)>;

/// What is next in one segment.
struct Unread {
    /// Its place in [`Position::next`].
    slot: (usize, usize),
    id: String,
    /// The number at which it goes on, if events before that are gone.
    gap: Option<u32>,
    events: Events,
    birth: u32,
    /// The number after its last event.
    end: u32,
}

/// The first period whose segments may still grow.
fn open_period(now: u64) -> u64 {
    now.saturating_sub(SETTLING) / PERIOD
}

impl Position {
    fn is_kept(&self, age: u64, now: u64) -> bool {
        let end = self.period.saturating_add(1).saturating_mul(PERIOD);
        now < end.saturating_add(self.age.min(age) + SETTLING)
    }

    fn next_period(&mut self) {
        self.period += 1;
        self.next = [self.next[1], Default::default()];
    }
}

impl Log {
    /// The segments that a position has a place for, and that can exist by now.
    fn segments(topics: &[String], period: u64, now: u64) -> impl Iterator<Item = ((usize, usize), String)> {
        let periods = (period..=(now + SETTLING) / PERIOD).take(2).enumerate();
        periods.flat_map(move |(row, period)| {
            let topics = topics.iter().enumerate();
            topics.map(move |(column, topic)| ((row, column), segment_id(topic, period)))
        })
    }

    fn start_of(&self, period: u64) -> Position {
        Position {
            epoch: self.epoch,
            age: self.age,
            period,
            next: Default::default(),
        }
    }

    async fn latest(&self, topics: &[String], now: u64) -> Result<Position, Error> {
        let mut position = self.start_of(open_period(now));
        let (slots, ids): (Vec<_>, Vec<_>) = Self::segments(topics, position.period, now).unzip();
        let heads = try_join_all(ids.iter().map(|id| self.store.queue.head(id))).await?;
        for ((row, column), head) in slots.into_iter().zip(heads) {
            position.next[row][column] = head.map_or_else(Mark::default, |head| Mark(head.parts.end, birth(&head)));
        }
        Ok(position)
    }

    /// Looks at up to `limit` events after the cursor.
    pub(super) async fn read(
        &self,
        name: &str,
        caller: &Caller,
        cursor: Option<&str>,
        limit: usize,
        judge: impl FnMut(&RawValue) -> Result<Verdict, Error>,
    ) -> Result<Batch, Error> {
        let turn = self.readers.turn(Caller::owner(Some(caller))).await?;
        let now = now_millis();
        let topics: Vec<_> = Audience::all_of(caller).map(|to| to.topic(name)).collect();
        let Some(mut position) = cursor.map(cursor::decode::<Position>).transpose()? else {
            return Ok(Batch::empty(cursor::encode(&self.latest(&topics, now).await?)?));
        };
        if position.epoch != self.epoch || !position.is_kept(self.age, now) || position.period > now / PERIOD + 1 {
            let oldest = self.start_of(open_period(now.saturating_sub(self.age.min(position.age))));
            let end = cursor::encode(&oldest)?;
            return Ok(Batch {
                rows: vec![Row::gap(end.clone(), end.clone())],
                end,
                has_more: true,
            });
        }
        let segments = Self::segments(&topics, position.period, now);
        let reading = segments.map(|(slot, id)| self.unread(&turn, slot, id, position.next[slot.0][slot.1], limit));
        let mut segments = try_join_all(reading).await?;
        let (rows, is_held_up) = merge(name, &mut segments, &mut position, limit, judge)?;
        turn.end().await;

        let has_unread = |segment: &Unread| position.next[segment.slot.0][segment.slot.1].0 != segment.end;
        let mut has_more = !is_held_up && segments.iter().any(has_unread);
        let mut of_first_period = segments.iter().filter(|segment| segment.slot.0 == 0);
        if position.period < open_period(now) && !of_first_period.any(has_unread) {
            position.next_period();
            has_more |= position.period < now / PERIOD;
            if position.period == open_period(now) {
                position.age = self.age;
            }
        }
        Ok(Batch {
            rows,
            end: cursor::encode(&position)?,
            has_more,
        })
    }

    async fn unread(
        &self,
        turn: &Turn<'_>,
        slot: (usize, usize),
        id: String,
        Mark(next, born): Mark,
        limit: usize,
    ) -> Result<Unread, Error> {
        // Parts are missing if they were dropped after the head was read.
        for _ in 0..3 {
            let head = self.store.queue.head(&id).await?;
            let kept = head.as_ref().map_or(0..0, |head| head.parts.clone());
            let birth = head.as_ref().map_or(0, birth);
            let gap = (next < kept.start || next > kept.end || (next > 0 && born != birth)).then_some(kept.start);
            let first = gap.unwrap_or(next);
            let events = match &head {
                Some(head) if first < kept.end => self.events(turn, head, first, limit).await?,
                _ => Some(VecDeque::new()),
            };
            if let Some(events) = events {
                let end = kept.end;
                return Ok(Unread {
                    slot,
                    id,
                    gap,
                    events,
                    birth,
                    end,
                });
            }
        }
        Err(too_busy())
    }

    async fn events(&self, turn: &Turn<'_>, head: &Job, first: u32, limit: usize) -> Result<Option<Events>, Error> {
        let affordable = READ_BYTES * head.parts.len() as u64 / head.size.max(1);
        let count = affordable.clamp(1, limit as u64) as u32;
        let numbers = first..next_stop(head, first).min(first.saturating_add(count));
        let parts = self.store.queue.parts(head, numbers.clone()).await?;
        turn.before_opening(parts.iter().map(Bytes::len).sum()).await?;
        let is_whole = parts.len() == numbers.len();
        let open = |(number, part): (u32, Bytes)| self.open(head, number, &part);
        is_whole.then(|| numbers.zip(parts).map(open).collect()).transpose()
    }
}

/// Takes the segments' events in order of time, and moves the position past them. Also returns whether it stopped at one
/// that cannot be read yet.
fn merge(
    name: &str,
    segments: &mut [Unread],
    position: &mut Position,
    limit: usize,
    mut judge: impl FnMut(&RawValue) -> Result<Verdict, Error>,
) -> Result<(Vec<Row>, bool), Error> {
    let mut rows = Vec::new();
    for segment in &*segments {
        if let Some(first) = segment.gap {
            position.next[segment.slot.0][segment.slot.1] = Mark(first, segment.birth);
            rows.push(Row::gap(format!("{}<{first}", segment.id), cursor::encode(position)?));
        }
    }
    let time_of = |segment: &&mut Unread| segment.events[0].0;
    for _ in 0..limit {
        let waiting = segments.iter_mut().filter(|segment| !segment.events.is_empty());
        let Some(segment) = waiting.min_by_key(time_of) else {
            break;
        };
        let (time, logged) = segment.events.pop_front().unwrap_or_default();
        let verdict = logged
            .as_ref()
            .map_or(Ok(Verdict::Unreadable), |event| judge(&event.data))?;
        if matches!(verdict, Verdict::Unreadable) {
            if time + PATIENCE > now_millis() {
                return Ok((rows, true));
            }
            tracing::error!(target: LOG_TARGET, event = name, "a logged event is skipped, as it can no longer be read");
        }
        let Mark(next, born) = &mut position.next[segment.slot.0][segment.slot.1];
        let key = format!("{}.{}.{next}", segment.id, segment.birth);
        (*next, *born) = (*next + 1, segment.birth);
        // Its later events may be older than those of the other segments.
        let must_read_on = segment.events.is_empty() && *next < segment.end;
        let event = match (verdict, logged) {
            (Verdict::Unwanted, _) => None,
            (Verdict::Wanted(data), Some(Logged { id, .. })) => Some(Some(Occurrence { id, time, data })),
            _ => Some(None),
        };
        if let Some(event) = event {
            let cursor = cursor::encode(position)?;
            rows.push(Row { key, cursor, event });
        }
        if must_read_on {
            break;
        }
    }
    Ok((rows, false))
}
