//! The steps and nested calls that have finished, so that the next run of their handler does not repeat them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use crate::handler::error::{Effects, Error};

/// How many bytes of results a request keeps. A task has its own limit.
const MAX_BYTES: usize = 4 << 20;

/// The keys of a call's records end in one of these, and then the tool's name or the number of the try. The `1` is the
/// format of the record.
const WROTE: &str = "mcp.1.wrote:";
const READ: &str = "mcp.1.read:";
const FAILED: &str = "mcp.1.failed:";

/// A task has a step of this name once something has finished whose result it could not store.
pub(crate) const INCOMPLETE: &str = "mcp.incomplete";

const PROVISIONAL: &str = "a step or a nested call has written with a value that an interceptor lent, which may undo that, so \
                           the handler cannot run again; ask, sleep or delegate before using the value";

pub(crate) type Records = BTreeMap<String, Box<RawValue>>;

pub(crate) struct Journal {
    records: Records,
    /// The keys of what finished with a result that there was no room for.
    unkept: BTreeSet<String>,
    /// The keys of what finished, but may be undone with a value that an interceptor lent.
    provisional: BTreeSet<String>,
    bytes: usize,
    max_bytes: usize,
    max_records: usize,
    /// How often each nested call has failed in this run, by its key prefix.
    failures: BTreeMap<String, usize>,
}

impl Default for Journal {
    fn default() -> Self {
        Self::of_request(Records::new())
    }
}

impl Journal {
    pub(crate) fn new(records: Records, max_bytes: usize, max_records: usize) -> Self {
        Self {
            bytes: records.iter().map(|(key, json)| key.len() + json.get().len()).sum(),
            records,
            unkept: BTreeSet::new(),
            provisional: BTreeSet::new(),
            max_bytes,
            max_records,
            failures: BTreeMap::new(),
        }
    }

    pub(crate) fn of_request(records: Records) -> Self {
        Self::new(records, MAX_BYTES, usize::MAX)
    }

    pub(crate) fn records(&self) -> &Records {
        &self.records
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<String>, Error> {
        if self.unkept.contains(key) {
            return Err(self.too_large());
        }
        if self.provisional.contains(key) {
            return Err(PROVISIONAL.into());
        }
        Ok(self.records.get(key).map(|json| json.get().to_owned()))
    }

    pub(crate) fn has_room(&self, key: &str, json: &RawValue) -> bool {
        self.unkept.is_empty()
            && self.records.len() < self.max_records
            && self.bytes + key.len() + json.get().len() <= self.max_bytes
    }

    pub(crate) fn insert(&mut self, key: &str, json: Box<RawValue>) {
        self.bytes += key.len() + json.get().len();
        self.records.insert(key.to_owned(), json);
    }

    /// Notes that something has finished whose result is not kept. The handler may go on, but cannot run again.
    pub(crate) fn insert_unkept(&mut self, key: &str) {
        self.unkept.insert(key.to_owned());
    }

    /// Like [`insert_unkept`](Self::insert_unkept), for something that may yet be undone.
    pub(crate) fn insert_provisional(&mut self, key: &str) {
        self.provisional.insert(key.to_owned());
    }

    /// Forgets what was provisional within the call that has this key prefix, whose own record now stands for it.
    pub(crate) fn settle(&mut self, call: &str) {
        self.provisional.retain(|key| !key.starts_with(call));
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.unkept.is_empty() && self.provisional.is_empty()
    }

    /// Fails if another run of the handler would have to repeat something.
    pub(crate) fn check_complete(&self) -> Result<(), Error> {
        if self.is_complete() {
            Ok(())
        } else if self.unkept.is_empty() {
            Err(PROVISIONAL.into())
        } else {
            Err(self.too_large())
        }
    }

    fn too_large(&self) -> Error {
        Error::tool(format_args!(
            "the results of this call's steps and nested calls are too large to carry to its next run (the limit is {} \
             bytes), so it cannot go on",
            self.max_bytes
        ))
    }

    pub(crate) fn failures(&self, call: &str) -> usize {
        self.failures.get(call).copied().unwrap_or(0)
    }

    pub(crate) fn count_failure(&mut self, call: &str) {
        *self.failures.entry(call.to_owned()).or_default() += 1;
    }

    pub(super) fn begin_run(&mut self) {
        self.failures.clear();
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len() + self.unkept.len() + self.provisional.len()
    }

    /// What has finished that may have changed something.
    pub(crate) fn effects(&self) -> Option<Effects> {
        let mut tools = BTreeMap::new();
        let mut steps = 0;
        for key in self.records.keys().chain(&self.unkept) {
            match key.rsplit_once(WROTE) {
                Some((_, tool)) => *tools.entry(tool.to_owned()).or_default() += 1,
                None => steps += usize::from(!is_call_key(key) && key != INCOMPLETE),
            }
        }
        let part = (steps > 0 || !tools.is_empty()).then_some(Effects::Part { tools, steps });
        part.or((!self.provisional.is_empty()).then_some(Effects::Unknown))
    }
}

/// The key of a finished call. `call` is its key prefix.
pub(crate) fn call_key(call: &str, tool: &str, is_write: bool) -> String {
    [call, if is_write { WROTE } else { READ }, tool].concat()
}

/// The key of a try that failed, after so many others had.
pub(crate) fn failure_key(call: &str, earlier_failures: usize) -> String {
    format!("{call}{FAILED}{earlier_failures}")
}

pub(crate) fn is_failure_key(key: &str) -> bool {
    key.contains(FAILED)
}

pub(crate) fn is_call_key(key: &str) -> bool {
    [WROTE, READ, FAILED].iter().any(|mark| key.contains(mark))
}
