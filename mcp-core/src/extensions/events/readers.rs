//! Has the reads of logs take turns. One event can wake all of a tenant's streams and webhooks at once, and everyone
//! else would queue behind them, at the backend and for the runtime's threads.

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::handler::error::Error;
use crate::support::limits::{FREE, Owner, Turns};

const READS: usize = 64;
const READS_PER_TENANT: usize = 16;

pub(super) struct Readers {
    all: Semaphore,
    by_tenant: Turns,
    /// A large page keeps a thread busy, so a tenant opens one at a time.
    large: Turns,
}

pub(super) struct Turn<'a> {
    readers: &'a Readers,
    owner: &'a Owner,
    large: OnceCell<OwnedSemaphorePermit>,
    _permits: (OwnedSemaphorePermit, SemaphorePermit<'a>),
}

impl Readers {
    pub(super) fn new() -> Self {
        Self {
            all: Semaphore::new(READS),
            by_tenant: Turns::default(),
            large: Turns::default(),
        }
    }

    pub(super) async fn turn<'a>(&'a self, owner: &'a Owner) -> Result<Turn<'a>, Error> {
        let own = self.by_tenant.of(owner, READS_PER_TENANT).acquire_owned().await?;
        let permits = (own, self.all.acquire().await?);
        Ok(Turn {
            readers: self,
            owner,
            large: OnceCell::new(),
            _permits: permits,
        })
    }
}

impl Turn<'_> {
    /// Waits until this many bytes of events may be opened.
    pub(super) async fn before_opening(&self, bytes: usize) -> Result<(), Error> {
        if bytes > FREE {
            let acquire = || self.readers.large.of(self.owner, 1).acquire_owned();
            self.large.get_or_try_init(acquire).await?;
        }
        Ok(())
    }

    /// A backend in memory never waits, so without this no read would ever find the turns taken.
    pub(super) async fn end(self) {
        tokio::task::yield_now().await;
    }
}
