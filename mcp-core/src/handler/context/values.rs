//! The values that interceptors lend to the rest of a call.

use std::any::Any;
use std::iter::successors;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use crate::support::util::lock;

/// The values in scope, and the runs that would be using them. Both are innermost first.
#[derive(Clone, Default)]
pub(crate) struct Values {
    loan: Option<Arc<Loan>>,
    borrower: Option<Arc<Borrower>>,
}

/// It is weak, so that a context which outlives its call keeps no hook from taking its value back.
pub(crate) type Lent = Weak<dyn Any + Send + Sync>;

struct Loan {
    value: Lent,
    uses: AtomicUsize,
    /// The first tool that took the value to write with, and did not finish.
    failed_write: OnceLock<String>,
    outer: Option<Arc<Loan>>,
}

/// A run of a handler, or a nested call.
struct Borrower {
    taken: Mutex<Vec<Arc<Loan>>>,
    outer: Option<Arc<Borrower>>,
}

impl Values {
    pub(crate) fn with(self, value: Lent) -> Self {
        let loan = Loan {
            value,
            uses: AtomicUsize::new(0),
            failed_write: OnceLock::new(),
            outer: self.loan,
        };
        Self {
            loan: Some(Arc::new(loan)),
            ..self
        }
    }

    /// The same values, for a run whose use of them must be told from that of the runs beside it.
    pub(crate) fn for_run(&self) -> Self {
        let borrower = || Borrower {
            taken: Mutex::default(),
            outer: self.borrower.clone(),
        };
        Self {
            loan: self.loan.clone(),
            borrower: self.loan.is_some().then(borrower).map(Arc::new),
        }
    }

    /// Notes that the run which these are [for](Self::for_run) may write.
    pub(crate) fn begin_write<'a>(&self, tool: &'a str) -> Write<'a> {
        Write {
            tool,
            borrower: self.borrower.clone(),
        }
    }

    fn loans(&self) -> impl Iterator<Item = &Arc<Loan>> {
        successors(self.loan.as_ref(), |loan| loan.outer.as_ref())
    }

    fn find<T: Send + Sync + 'static>(&self) -> Option<(&Arc<Loan>, Arc<T>)> {
        self.loans()
            .find_map(|loan| Some((loan, loan.value.upgrade()?.downcast().ok()?)))
    }

    pub(super) fn peek<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        Some(self.find()?.1)
    }

    pub(super) fn take<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let (loan, value) = self.find()?;
        loan.uses.fetch_add(1, Relaxed);
        for borrower in successors(self.borrower.as_ref(), |borrower| borrower.outer.as_ref()) {
            let mut taken = lock(&borrower.taken);
            if !taken.iter().any(|other| Arc::ptr_eq(other, loan)) {
                taken.push(loan.clone());
            }
        }
        Some(value)
    }

    /// How often any of them has been taken.
    pub(crate) fn uses(&self) -> usize {
        self.loans().map(|loan| loan.uses.load(Relaxed)).sum()
    }

    /// A tool that may have left half of its writes in one of them.
    pub(crate) fn failed_write(&self) -> Option<&String> {
        self.loans().find_map(|loan| loan.failed_write.get())
    }
}

/// A run that may write. Unless it finishes, the values that it took are marked as having a failed write.
pub(crate) struct Write<'a> {
    tool: &'a str,
    borrower: Option<Arc<Borrower>>,
}

impl Write<'_> {
    pub(crate) fn finish(mut self) {
        self.borrower = None;
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let Some(borrower) = &self.borrower else { return };
        for loan in lock(&borrower.taken).iter() {
            loan.failed_write.get_or_init(|| self.tool.to_owned());
        }
    }
}
