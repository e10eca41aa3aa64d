//! Work on a long list, on several threads.

use std::panic::resume_unwind;
use std::thread;

pub const MOST_THREADS: usize = 4;

/// Cuts the items into about so many runs, works on those at the same time, and gives the results in order.
pub fn in_runs<T: Sync, R: Send>(items: &[T], runs: usize, work: impl Fn(&[T]) -> R + Sync) -> Vec<R> {
    let mut runs = items.chunks(items.len().div_ceil(runs.clamp(1, MOST_THREADS)).max(1));
    thread::scope(|scope| {
        let first = runs.next();
        let others: Vec<_> = runs.map(|run| (run, thread::Builder::new().spawn_scoped(scope, || work(run)))).collect();
        let others = others.into_iter().map(|(run, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            Err(_) => work(run),
        });
        first.map(&work).into_iter().chain(others).collect()
    })
}

#[test]
fn every_item_is_worked_on_once_and_in_order() {
    for (length, runs) in [(0, 0), (1, 4), (5, 0), (5, 2), (9, 4), (100, 99)] {
        let items: Vec<usize> = (0..length).collect();
        assert_eq!(in_runs(&items, runs, <[usize]>::to_vec).concat(), items);
    }
}
