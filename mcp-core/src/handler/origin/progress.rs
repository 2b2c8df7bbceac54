//! A report of how far a call has come.

use crate::support::util::cut;

const MAX_STATUS_CHARS: usize = 500;

/// One report of how far a call has come, for [`Context::progress`](crate::Context::progress).
///
/// ```
/// # use mcp_core as mcp_tower;
/// # let (done, orders) = (3, [(); 10]);
/// let progress = mcp_tower::Progress::new(done).total(orders.len()).message("Indexing orders");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Progress {
    pub(crate) done: f64,
    pub(crate) total: Option<f64>,
    pub(crate) message: Option<String>,
}

impl Progress {
    /// How much is done, in any unit and any primitive number type.
    pub fn new(done: impl Number) -> Self {
        Self {
            done: done.to_f64(),
            total: None,
            message: None,
        }
    }

    /// How much there is in all.
    pub fn total(mut self, total: impl Number) -> Self {
        self.total = Some(total.to_f64()).filter(|total| total.is_finite());
        self
    }

    /// What is happening.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// The report as a task's status message, such as `Exporting (3 of 12)`.
    pub(crate) fn describe(&self) -> String {
        let count = match self.total {
            Some(total) => format!("{} of {total}", self.done),
            None => self.done.to_string(),
        };
        match &self.message {
            Some(message) => format!("{} ({count})", cut(message, MAX_STATUS_CHARS)),
            None => count,
        }
    }
}

/// Sealed, by having no public path. `Into<f64>` would leave out `usize` and `u64`, which counts most often are.
#[diagnostic::on_unimplemented(message = "progress is a number, not `{Self}`")]
pub trait Number {
    fn to_f64(self) -> f64;
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl Number for $type {
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);
