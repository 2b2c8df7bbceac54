//! Lets a chain of builder calls skip the settings that are absent.

use std::time::Duration;

use super::values::Period;

pub(super) trait Fluent: Sized {
    /// Calls `method` with each value: once or never for an `Option`.
    fn with<T>(self, values: impl IntoIterator<Item = T>, method: impl FnMut(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, method)
    }

    fn with_period(self, period: Option<Period>, method: impl FnMut(Self, Duration) -> Self) -> Self {
        self.with(period.map(|period| period.0), method)
    }

    #[cfg(feature = "oauth")]
    fn try_with<T, E>(self, value: Option<T>, method: impl FnMut(Self, T) -> Result<Self, E>) -> Result<Self, E> {
        value.into_iter().try_fold(self, method)
    }

    fn when(self, flag: Option<bool>, method: impl FnOnce(Self) -> Self) -> Self {
        if flag == Some(true) { method(self) } else { self }
    }
}

impl<T> Fluent for T {}
