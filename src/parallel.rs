//! Work on a long list, on several threads.

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

pub const MOST_THREADS: usize = 4;

/// Cuts the items into about so many runs, works on those at the same time, and gives the results in order.
pub fn in_runs<T: Sync, R: Send>(items: &[T], runs: usize, work: impl Fn(&[T]) -> R + Sync) -> Vec<R> {
    let length = items.len().div_ceil(runs.clamp(1, MOST_THREADS)).max(1);
    // The global pool would keep a thread for each core in the server.
    let pool =
        (length < items.len()).then(|| ThreadPoolBuilder::new().num_threads(items.len().div_ceil(length)).build());
    match pool {
        Some(Ok(pool)) => pool.install(|| items.par_chunks(length).map(&work).collect()),
        _ => items.chunks(length).map(work).collect(),
    }
}

#[test]
fn every_item_is_worked_on_once_and_in_order() {
    for (length, runs) in [(0, 0), (1, 4), (5, 0), (5, 2), (9, 4), (100, 99)] {
        let items: Vec<usize> = (0..length).collect();
        assert_eq!(in_runs(&items, runs, <[usize]>::to_vec).concat(), items);
    }
}
