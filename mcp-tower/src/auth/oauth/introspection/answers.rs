//! What the issuer has said of each token, within a bound on memory. A token is known only by its digest.

use std::sync::Arc;
use std::time::Duration;

use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use tokio::time::Instant;

/// How many bytes each of the two caches holds.
const CACHE_SIZE: u64 = 8 * 1024 * 1024;

/// About what an entry takes besides its JSON.
const ENTRY_SIZE: u64 = 200;

/// How long a failure to ask stands, so that an issuer that is down is not asked at every request.
const PAUSE: Duration = Duration::from_secs(1);

/// The SHA-256 of a token.
pub(super) type Digest = [u8; 32];

#[derive(Clone)]
pub(super) enum Answer {
    /// The JSON is kept as text, so that its size is known.
    Active(Arc<str>),
    Inactive,
    /// The issuer was not asked, or did not say.
    Unknown,
}

/// What is remembered of a token.
pub(super) enum Cached {
    Fresh(Answer),
    /// It was active when the issuer last said, and it is time to ask again.
    Stale,
    Missing,
}

/// Anyone can invent a token, so those that were active are kept apart, where the others cannot push them out.
pub(super) struct Answers {
    once_active: Cache<Digest, Entry, BySize>,
    others: Cache<Digest, Entry, BySize>,
}

impl Default for Answers {
    fn default() -> Self {
        let cache = || Cache::with_weighter((CACHE_SIZE / ENTRY_SIZE) as usize, CACHE_SIZE, BySize);
        Self {
            once_active: cache(),
            others: cache(),
        }
    }
}

impl Answers {
    pub(super) fn get(&self, digest: &Digest, max_age: Duration) -> Cached {
        match (self.once_active.get(digest), self.others.get(digest)) {
            (Some(entry), _) | (None, Some(entry)) if entry.is_fresh(max_age) => Cached::Fresh(entry.answer.clone()),
            (Some(_), _) => Cached::Stale,
            (None, _) => Cached::Missing,
        }
    }

    /// `asked` is when the question left, since the token may have been revoked while the answer was on its way.
    pub(super) fn record(&mut self, digest: Digest, answer: Answer, asked: Instant) {
        let (is_active, since) = match answer {
            Answer::Active(_) => (true, asked),
            Answer::Inactive => (false, asked),
            Answer::Unknown => (self.once_active.contains_key(&digest), Instant::now()),
        };
        let (into, from) = if is_active {
            (&mut self.once_active, &mut self.others)
        } else {
            (&mut self.others, &mut self.once_active)
        };
        from.remove(&digest);
        into.insert(digest, Entry { answer, since });
    }
}

struct Entry {
    answer: Answer,
    since: Instant,
}

impl Entry {
    fn is_fresh(&self, max_age: Duration) -> bool {
        match self.answer {
            Answer::Active(_) | Answer::Inactive => self.since.elapsed() < max_age,
            Answer::Unknown => self.since.elapsed() < PAUSE,
        }
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<Digest, Entry> for BySize {
    fn weight(&self, _: &Digest, entry: &Entry) -> u64 {
        match &entry.answer {
            Answer::Active(json) => ENTRY_SIZE + json.len() as u64,
            Answer::Inactive | Answer::Unknown => ENTRY_SIZE,
        }
    }
}
