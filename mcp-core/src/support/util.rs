//! Small helpers with no protocol in them.

use std::borrow::Cow;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use futures_util::future::BoxFuture;

/// Keeps a step that a plain call skips out of that call's future and out of its code, which cost it cache misses.
#[cold]
pub(crate) fn out_of_line<'a, T>(step: impl Future<Output = T> + Send + 'a) -> BoxFuture<'a, T> {
    Box::pin(step)
}

/// Locks a mutex. Ours guard plain data that is whole between any two statements, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first `max` characters of text that a client chose, for use in a message.
pub(crate) fn cut(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Whether `text` can be the scheme of a URI (RFC 3986, section 3.1).
pub(crate) fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

/// Implements `Debug` as the type's name alone, for types that hold closures or a client's data.
macro_rules! opaque_debug {
    ($name:ident $(<$generic:tt>)?) => {
        impl$(<$generic>)? std::fmt::Debug for $name$(<$generic>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use opaque_debug;
