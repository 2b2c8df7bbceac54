//! A backend with its type erased.

use std::convert::Infallible;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;

use super::counts::{Allowance, RateStore, Usage};
use super::earlier::DynTaskStore;
use super::interface::{Backend, Due, Listing, Signals, Write, Written};
use super::job::{Job, Status};
use crate::handler::error::BoxError;
use crate::support::util::BoxFuture;

type Answer<'a, T> = BoxFuture<'a, Result<T, BoxError>>;

#[derive(Clone)]
pub(crate) struct SharedBackend(Arc<dyn DynBackend>);

impl SharedBackend {
    pub(crate) fn new(backend: impl Backend) -> Self {
        Self(Arc::new(backend))
    }

    /// Counts that no other server on this backend shares.
    pub(crate) fn counts_of(&self, server: &str) -> impl RateStore + use<> {
        ServerCounts {
            backend: self.clone(),
            prefix: format!("server:{}:{server}:", server.len()),
        }
    }
}

impl Deref for SharedBackend {
    type Target = dyn DynBackend;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

struct ServerCounts {
    backend: SharedBackend,
    prefix: String,
}

impl RateStore for ServerCounts {
    async fn count(&self, allowance: Allowance<'_>) -> Result<Usage, BoxError> {
        let key = [&self.prefix, allowance.key()].concat();
        let allowance = Allowance::new(&key, allowance.requests(), allowance.window());
        self.backend.count(allowance).await
    }
}

pub(crate) trait DynBackend: Send + Sync {
    fn count<'a>(&'a self, allowance: Allowance<'a>) -> Answer<'a, Usage>;
    fn write<'a>(&'a self, write: Write<'a>) -> Answer<'a, Written>;
    fn head<'a>(&'a self, queue: &'a str, id: &'a str) -> Answer<'a, Option<Bytes>>;
    fn parts<'a>(&'a self, job: &'a Job, numbers: Range<u32>) -> Answer<'a, Vec<Bytes>>;
    fn due<'a>(&'a self, due: Due<'a>) -> Answer<'a, Vec<Bytes>>;
    fn list<'a>(&'a self, listing: Listing<'a>) -> Answer<'a, Vec<Bytes>>;
    #[cfg_attr(not(feature = "metrics"), expect(dead_code))]
    fn total<'a>(&'a self, queue: &'a str, status: Status, now: u64) -> Answer<'a, u64>;
    fn stored_bytes<'a>(&'a self, job: &'a Job, now: u64) -> Answer<'a, [u64; 3]>;
    fn publish<'a>(&'a self, message: &'a str) -> Answer<'a, ()>;
    fn subscribe(&self, signals: Signals) -> Answer<'_, Infallible>;
    fn capacity(&self) -> u64;
    fn max_part_size(&self) -> usize;
    fn earlier_tasks(&self) -> Option<Box<dyn DynTaskStore>>;
}

impl<T: Backend> DynBackend for T {
    fn count<'a>(&'a self, allowance: Allowance<'a>) -> Answer<'a, Usage> {
        Box::pin(RateStore::count(self, allowance))
    }

    fn write<'a>(&'a self, write: Write<'a>) -> Answer<'a, Written> {
        Box::pin(Backend::write(self, write))
    }

    fn head<'a>(&'a self, queue: &'a str, id: &'a str) -> Answer<'a, Option<Bytes>> {
        Box::pin(Backend::head(self, queue, id))
    }

    fn parts<'a>(&'a self, job: &'a Job, numbers: Range<u32>) -> Answer<'a, Vec<Bytes>> {
        Box::pin(Backend::parts(self, job, numbers))
    }

    fn due<'a>(&'a self, due: Due<'a>) -> Answer<'a, Vec<Bytes>> {
        Box::pin(Backend::due(self, due))
    }

    fn list<'a>(&'a self, listing: Listing<'a>) -> Answer<'a, Vec<Bytes>> {
        Box::pin(Backend::list(self, listing))
    }

    fn total<'a>(&'a self, queue: &'a str, status: Status, now: u64) -> Answer<'a, u64> {
        Box::pin(Backend::total(self, queue, status, now))
    }

    fn stored_bytes<'a>(&'a self, job: &'a Job, now: u64) -> Answer<'a, [u64; 3]> {
        Box::pin(Backend::stored_bytes(self, job, now))
    }

    fn publish<'a>(&'a self, message: &'a str) -> Answer<'a, ()> {
        Box::pin(Backend::publish(self, message))
    }

    fn subscribe(&self, signals: Signals) -> Answer<'_, Infallible> {
        Box::pin(Backend::subscribe(self, signals))
    }

    fn capacity(&self) -> u64 {
        Backend::capacity(self)
    }

    fn max_part_size(&self) -> usize {
        Backend::max_part_size(self)
    }

    fn earlier_tasks(&self) -> Option<Box<dyn DynTaskStore>> {
        Some(Box::new(Backend::earlier_tasks(self)?))
    }
}
