//! The evaluation that is running on this thread: its limits, its cluster, and why it has to stop.
//!
//! Builtins return `None` both for "undefined" and after [`stop`]; their wrapper tells the two apart. Memory is what
//! this thread has allocated since the evaluation began, so neither the cache nor other reviews count against it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use regorus::Value;
use regorus_mimalloc::current_thread_live_bytes;

use super::{Cluster, Error, value};
use crate::json::MAX_DEPTH;

pub const LONGEST_EVALUATION: Duration = Duration::from_secs(2);
const MEMORY_MIB: usize = 64;
const MEMORY: usize = MEMORY_MIB << 20;
/// What an evaluation can always have, so that small ones never fail because of others.
const OWN_MEMORY: usize = 4 << 20;
/// What all evaluations together can have beyond that.
const SHARED_MEMORY: usize = 128 << 20;
/// What one entry of a collection takes, roughly.
pub const ENTRY_BYTES: usize = 32;

static BORROWED: AtomicUsize = AtomicUsize::new(0);

struct Evaluation {
    deadline: Instant,
    baseline_bytes: i64,
    /// Its part of [`BORROWED`]: the most that it has needed.
    borrowed_bytes: usize,
    cluster: Option<Arc<dyn Cluster>>,
    failure: Option<Error>,
}

impl Evaluation {
    /// Whether the shared memory has room for it to hold so many bytes.
    fn borrow(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(OWN_MEMORY + self.borrowed_bytes);
        let add = |total: usize| Some(total + more).filter(|total| *total <= SHARED_MEMORY);
        let has_room = more == 0 || BORROWED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        self.borrowed_bytes += if has_room { more } else { 0 };
        has_room
    }
}

impl Drop for Evaluation {
    fn drop(&mut self) {
        if self.borrowed_bytes > 0 {
            BORROWED.fetch_sub(self.borrowed_bytes, Ordering::Relaxed);
        }
    }
}

thread_local! {
    static RUNNING: RefCell<Option<Evaluation>> = const { RefCell::new(None) };
    static WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// How long this thread's latest evaluation has spent on reads from the cluster.
pub fn time_waited() -> Duration {
    WAITED.get()
}

fn running<T>(visit: impl FnOnce(&mut Evaluation) -> T) -> Option<T> {
    RUNNING.with_borrow_mut(|evaluation| evaluation.as_mut().map(visit))
}

/// Runs an evaluation. The reason given to [`stop`] outranks whatever it returns.
pub fn run<T>(
    time: Duration,
    cluster: Option<Arc<dyn Cluster>>,
    evaluate: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let (deadline, baseline_bytes) = (Instant::now() + time, current_thread_live_bytes());
    RUNNING.set(Some(Evaluation { deadline, baseline_bytes, borrowed_bytes: 0, cluster, failure: None }));
    WAITED.set(Duration::ZERO);
    let result = evaluate();
    RUNNING.take().and_then(|mut evaluation| evaluation.failure.take()).map_or(result, Err)
}

pub fn stop<T>(error: Error) -> Option<T> {
    running(|evaluation| {
        evaluation.failure.get_or_insert(error);
    });
    None
}

pub fn out_of_time() -> Error {
    Error::limit("Rego ran out of time")
}

/// For a builtin's own loops.
pub fn check_time() -> Option<()> {
    if running(|evaluation| Instant::now() < evaluation.deadline)? { Some(()) } else { stop(out_of_time()) }
}

/// `None` if the evaluation has stopped, or has to because it has no room for so many more bytes.
pub fn reserve(bytes: usize) -> Option<()> {
    let baseline = running(|evaluation| evaluation.failure.is_none().then_some(evaluation.baseline_bytes))??;
    let used = usize::try_from(current_thread_live_bytes() - baseline).unwrap_or(0);
    match used.saturating_add(bytes) {
        ..=OWN_MEMORY => Some(()),
        needed if needed > MEMORY => out_of_memory(),
        needed if running(|evaluation| evaluation.borrow(needed))? => Some(()),
        _ => stop(Error::limit("Rego needs more memory than other reviews have left it")),
    }
}

/// Whether the evaluation is far from any limit on its memory.
pub fn is_small() -> bool {
    let used = running(|evaluation| current_thread_live_bytes() - evaluation.baseline_bytes);
    used.is_some_and(|used| used < (OWN_MEMORY / 4) as i64)
}

fn out_of_memory<T>() -> Option<T> {
    stop(Error::limit(format!("Rego needs more than {MEMORY_MIB} MiB of memory")))
}

/// Reads from the cluster. What that allocates belongs to the cache, and is not counted.
pub fn read_cluster<T>(read: impl FnOnce(&dyn Cluster) -> Result<T, Error>) -> Option<T> {
    let Some(cluster) = running(|evaluation| evaluation.cluster.clone())? else {
        return stop(Error::policy("Rego reads the cluster, but no kind is declared under `lookups`"));
    };
    let (before, started) = (current_thread_live_bytes(), Instant::now());
    let result = read(&*cluster);
    running(|evaluation| evaluation.baseline_bytes += current_thread_live_bytes() - before);
    WAITED.set(WAITED.get() + started.elapsed());
    result.map_or_else(stop, Some)
}

/// The bytes of a value written out. Values share their parts, so this can be far more than they occupy. Stops the
/// evaluation for one that is too large or too deep to walk.
pub fn size(value: &Value) -> Option<usize> {
    let mut total = 0;
    add_size(value, MAX_DEPTH + 1, &mut total).map(|()| total)
}

fn add_size(value: &Value, levels: u16, total: &mut usize) -> Option<()> {
    *total += ENTRY_BYTES + if let Value::String(text) = value { text.len() } else { 0 };
    if *total > MEMORY {
        return out_of_memory();
    }
    let mut add = |part| match levels.checked_sub(1) {
        Some(levels) => add_size(part, levels, total),
        None => stop(Error::policy(format!("Rego built a value that is nested over {MAX_DEPTH} levels deep"))),
    };
    match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, field)| [key, field]).try_for_each(&mut add),
        _ => value::entries(value).into_iter().flatten().try_for_each(&mut add),
    }
}
