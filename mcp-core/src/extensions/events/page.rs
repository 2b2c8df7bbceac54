//! What a source of events is asked, and what it answers.

use std::time::SystemTime;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::support::time::{timestamp, unix_millis};

/// Asks an [event source](crate::Builder::event_source) for a [`Page`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query<C> {
    /// Give the events after this position. `None` asks for no events, but only for the position of the latest.
    pub after: Option<C>,
    /// Give this many, if there are so many. Fewer means that there are no more for now.
    pub limit: usize,
}

/// Events with the payload `P`, in the order of their positions `C`.
///
/// An event must never appear before a position that has been given out, or its subscribers miss it.
#[derive(Debug)]
#[must_use]
pub struct Page<P, C> {
    pub(super) start: C,
    pub(super) follows_gap: bool,
    pub(super) events: Vec<Pushed<P, C>>,
}

#[derive(Debug)]
pub(super) struct Pushed<P, C> {
    pub(super) position: C,
    pub(super) id: Option<String>,
    pub(super) time: u64,
    pub(super) payload: P,
}

impl<P, C> Page<P, C> {
    /// A page that begins after this position, and has no events yet.
    pub fn at(position: C) -> Self {
        Self {
            start: position,
            follows_gap: false,
            events: Vec::new(),
        }
    }

    /// Like [`at`](Self::at), where events between the query's position and this one are gone. The client is told so.
    pub fn after_gap(position: C) -> Self {
        Self {
            follows_gap: true,
            ..Self::at(position)
        }
    }

    /// Adds an event that happened at `time`. Its position is also its id.
    pub fn push(&mut self, position: C, time: SystemTime, payload: P) {
        self.events.push(Pushed {
            position,
            id: None,
            time: unix_millis(time),
            payload,
        });
    }

    /// Like [`push`](Self::push), for an event that has an id where it came from.
    pub fn push_with_id(&mut self, position: C, id: impl Into<String>, time: SystemTime, payload: P) {
        self.push(position, time, payload);
        if let Some(event) = self.events.last_mut() {
            event.id = Some(id.into());
        }
    }
}

/// A page of either kind of source, with its types erased.
pub(super) struct Batch {
    pub(super) rows: Vec<Row>,
    /// The cursor up to which the source has been read.
    pub(super) end: String,
    pub(super) has_more: bool,
}

pub(super) struct Row {
    /// Tells it from the source's other rows, however often it is read.
    pub(super) key: String,
    /// The cursor that follows it.
    pub(super) cursor: String,
    /// `None` stands for events that the client will not get.
    pub(super) event: Option<Occurrence>,
}

pub(super) struct Occurrence {
    pub(super) id: String,
    pub(super) time: u64,
    pub(super) data: Box<RawValue>,
}

/// An event on the wire.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct View<'a> {
    event_id: &'a str,
    name: &'a str,
    timestamp: String,
    data: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<&'a str>,
}

impl Row {
    pub(super) fn gap(key: String, cursor: String) -> Self {
        Self {
            key,
            cursor,
            event: None,
        }
    }

    /// The bytes of its payload.
    pub(super) fn size(&self) -> usize {
        self.event.as_ref().map_or(0, |event| event.data.get().len())
    }
}

impl Occurrence {
    pub(super) fn view<'a>(&'a self, name: &'a str, cursor: Option<&'a str>) -> View<'a> {
        View {
            event_id: &self.id,
            name,
            timestamp: timestamp(self.time),
            data: &self.data,
            cursor,
        }
    }
}

impl Batch {
    pub(super) fn empty(end: String) -> Self {
        Self {
            rows: Vec::new(),
            end,
            has_more: false,
        }
    }

    /// Leaves all but the first rows, of which there is at least one, to a later read.
    pub(super) fn truncate(&mut self, rows: usize) {
        if rows < self.rows.len() {
            self.rows.truncate(rows);
            self.end.clone_from(&self.rows[rows - 1].cursor);
            self.has_more = true;
        }
    }

    /// Makes a gap of the events before this time.
    pub(super) fn skip_before(&mut self, time: u64) {
        for row in &mut self.rows {
            row.event.take_if(|event| event.time < time);
        }
    }
}
