//! Spreads work over the machine's cores, on threads that end with it.

use std::panic::resume_unwind;
use std::sync::Mutex;
use std::{iter, thread};

use super::util::lock;

/// Beyond this, starting threads costs more than it saves.
const MAX_THREADS: usize = 4;

/// As much as a main thread has, so that work which fits there fits here.
const STACK_SIZE: usize = 8 << 20;

/// Maps the items on up to this many threads, this one included. The results are in the items' order.
pub(crate) fn map<T: Send, R: Send>(items: Vec<T>, threads: usize, map: impl Fn(T) -> R + Sync) -> Vec<R> {
    if threads < 2 {
        return items.into_iter().map(map).collect();
    }
    let threads = thread::available_parallelism().map_or(1, |cores| threads.min(cores.get()).min(MAX_THREADS));
    let queue = Mutex::new(items.into_iter().enumerate());
    let work = || -> Vec<_> {
        let taken = iter::from_fn(|| lock(&queue).next());
        taken.map(|(index, item)| (index, map(item))).collect()
    };
    let mut results = thread::scope(|scope| {
        // If one cannot be started, the others do its part.
        let start = |_| {
            thread::Builder::new()
                .stack_size(STACK_SIZE)
                .spawn_scoped(scope, work)
                .ok()
        };
        let others: Vec<_> = (1..threads).filter_map(start).collect();
        let mut results = work();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_by_cached_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
