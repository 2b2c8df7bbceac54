//! Lets each tenant do only so much of something at once. The rest of its work waits, and no other tenant's does.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::Semaphore;

use super::Owner;
use crate::support::util::lock;

#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<Owner, Weak<Semaphore>>>);

impl Turns {
    /// Those of the owner's tenant, which has this many.
    pub(crate) fn of(&self, owner: &Owner, at_once: usize) -> Arc<Semaphore> {
        let (tenant, mut tenants) = (owner.whole_tenant(), lock(&self.0));
        if let Some(turns) = tenants.get(&tenant).and_then(Weak::upgrade) {
            return turns;
        }
        if tenants.len() == tenants.capacity() {
            tenants.retain(|_, turns| turns.strong_count() > 0);
        }
        let turns = Arc::new(Semaphore::new(at_once));
        tenants.insert(tenant, Arc::downgrade(&turns));
        turns
    }
}
