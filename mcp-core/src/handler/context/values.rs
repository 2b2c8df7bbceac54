//! The values that interceptors lend to the rest of a call.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// The values in scope, innermost first.
#[derive(Clone, Default)]
pub(crate) struct Values(Option<Arc<Loan>>);

/// It is weak, so that a context which outlives its call keeps no hook from taking its value back.
pub(crate) type Lent = Weak<dyn Any + Send + Sync>;

struct Loan {
    value: Lent,
    uses: AtomicUsize,
    outer: Values,
}

impl Values {
    pub(crate) fn with(self, value: Lent) -> Self {
        Self(Some(Arc::new(Loan {
            value,
            uses: AtomicUsize::new(0),
            outer: self,
        })))
    }

    fn loans(&self) -> impl Iterator<Item = &Loan> {
        std::iter::successors(self.0.as_deref(), |loan| loan.outer.0.as_deref())
    }

    fn find<T: Send + Sync + 'static>(&self) -> Option<(&Loan, Arc<T>)> {
        self.loans()
            .find_map(|loan| Some((loan, loan.value.upgrade()?.downcast().ok()?)))
    }

    pub(super) fn peek<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        Some(self.find()?.1)
    }

    pub(super) fn take<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let (loan, value) = self.find()?;
        loan.uses.fetch_add(1, Relaxed);
        Some(value)
    }

    /// How often any of them has been taken.
    pub(crate) fn uses(&self) -> usize {
        self.loans().map(|loan| loan.uses.load(Relaxed)).sum()
    }
}
