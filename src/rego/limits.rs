//! The evaluation that is running on this thread: its limits, and why it has to stop.
//!
//! Builtins return `None` both for "undefined" and after [`stop`]; their wrapper tells the two apart. Memory is what
//! this thread has allocated since the evaluation began, so neither the cache nor other reviews count against it.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use regorus::Value;
use regorus_mimalloc::current_thread_live_bytes;

use super::session::{Allowance, thread_time};
use super::{Cause, Error, Session, secret_data, value};
use crate::json::MAX_DEPTH;
use crate::message::Message;

const CALLS_BETWEEN_CLOCK_READS: u32 = 64;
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
    allowance: Allowance,
    began: Instant,
    /// The processor time that went into reading the cluster, which is the cache's work.
    reading: Duration,
    /// When it can have used up its work, at the earliest.
    next_check: Instant,
    calls: u32,
    withholds_secret_data: Option<&'static str>,
    has_read_secret: bool,
    baseline_bytes: i64,
    /// Its part of [`BORROWED`]: the most that it has needed.
    borrowed_bytes: usize,
    failure: Option<Error>,
}

impl Evaluation {
    /// By how much it has overrun its allowance of work, if it has. The thread's clock takes a system call to read.
    fn overrun(&mut self, now: Instant) -> Option<Duration> {
        if now < self.next_check {
            return None;
        }
        let used = thread_time().saturating_sub(self.allowance.started + self.reading);
        self.next_check = now + self.allowance.work.saturating_sub(used);
        used.checked_sub(self.allowance.work)
    }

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
}

fn running<T>(visit: impl FnOnce(&mut Evaluation) -> T) -> Option<T> {
    RUNNING.with_borrow_mut(|evaluation| evaluation.as_mut().map(visit))
}

/// Runs an evaluation. Too much work, and then the reason given to [`stop`], outrank whatever it returns.
pub fn run<T>(
    session: &Session,
    allowance: Allowance,
    evaluate: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let began = Instant::now();
    RUNNING.set(Some(Evaluation {
        allowance,
        began,
        reading: Duration::ZERO,
        next_check: began + allowance.work,
        calls: 0,
        withholds_secret_data: session.withholds_secret_data,
        has_read_secret: false,
        baseline_bytes: current_thread_live_bytes(),
        borrowed_bytes: 0,
        failure: None,
    }));
    let result = evaluate();
    let Some(mut evaluation) = RUNNING.take() else { return result };
    if evaluation.has_read_secret {
        session.note_secret();
    }
    let overrun = evaluation.overrun(Instant::now());
    // However late it was stopped, the policies after it have the same work left.
    session.forgive(evaluation.reading + overrun.unwrap_or_default());
    overrun.map(|_| Error::out_of_time()).or(evaluation.failure.take()).map_or(result, Err)
}

pub fn stop<T>(error: Error) -> Option<T> {
    running(|evaluation| {
        evaluation.failure.get_or_insert(error);
    });
    None
}

/// For a builtin's own loops.
pub fn check_time() -> Option<()> {
    let now = Instant::now();
    match running(|evaluation| (evaluation.overrun(now), now - evaluation.began >= evaluation.allowance.time))? {
        (Some(_), _) => stop(Error::out_of_time()),
        (None, true) => stop(Error::overloaded()),
        (None, false) => Some(()),
    }
}

/// For the end of every builtin, since regorus's timer cannot count processor time.
pub fn count_call() -> Option<()> {
    let count = |evaluation: &mut Evaluation| {
        evaluation.calls = evaluation.calls.wrapping_add(1);
        evaluation.calls
    };
    if running(count)?.is_multiple_of(CALLS_BETWEEN_CLOCK_READS) {
        check_time()?;
    }
    reserve(0)
}

/// `None` if the evaluation has stopped, or has to because it has no room for so many more bytes.
pub fn reserve(bytes: usize) -> Option<()> {
    let baseline = running(|evaluation| evaluation.failure.is_none().then_some(evaluation.baseline_bytes))??;
    let used = usize::try_from(current_thread_live_bytes() - baseline).unwrap_or(0);
    match used.saturating_add(bytes) {
        ..=OWN_MEMORY => Some(()),
        needed if needed > MEMORY => out_of_memory(),
        needed if running(|evaluation| evaluation.borrow(needed))? => Some(()),
        _ => stop(Error {
            message: "Rego needs more memory than other reviews have left it".into(),
            cause: Cause::Overloaded,
        }),
    }
}

/// Whether the evaluation is far from any limit on its memory.
pub fn is_small() -> bool {
    let used = running(|evaluation| current_thread_live_bytes() - evaluation.baseline_bytes);
    used.is_some_and(|used| used < (OWN_MEMORY / 4) as i64)
}

fn out_of_memory<T>() -> Option<T> {
    stop(Error::too_large(Message::new("Rego needs more than {} MiB of memory", &[&MEMORY_MIB])))
}

/// Adds to the reason for an evaluation that has stopped at its limit on time or memory.
pub fn advise<T>(advice: &'static str) -> Option<T> {
    running(|evaluation| {
        if let Some(Error { message, cause: Cause::Size | Cause::Time }) = &mut evaluation.failure {
            *message = Message::new("{}: {}", &[message, &Message::from(advice)]);
        }
    });
    None
}

/// For work whose time and memory belong to a cache. Its error ends the evaluation.
pub fn uncounted<T>(work: impl FnOnce() -> Result<T, Error>) -> Option<T> {
    let (before, started) = (current_thread_live_bytes(), thread_time());
    let result = work();
    running(|evaluation| {
        evaluation.baseline_bytes += current_thread_live_bytes() - before;
        evaluation.reading += thread_time().saturating_sub(started);
    });
    result.map_or_else(stop, Some)
}

/// Whether the evaluation may see a looked-up Secret's data. If so, it counts as having seen them.
pub fn may_read_secret() -> bool {
    let note = |evaluation: &mut Evaluation| {
        evaluation.has_read_secret = evaluation.withholds_secret_data.is_none();
        evaluation.has_read_secret
    };
    running(note) == Some(true)
}

/// Ends the evaluation, which has touched the stand-in for a Secret's data.
pub fn stop_for_secret_data<T>() -> Option<T> {
    stop(Error::policy(running(|evaluation| evaluation.withholds_secret_data)??))
}

/// The bytes of a value written out. Values share their parts, so this can be far more than they occupy. Stops the
/// evaluation for one that is too large or too deep to walk.
pub fn size(value: &Value) -> Option<usize> {
    let mut total = 0;
    add_size(value, MAX_DEPTH + 1, &mut total).map(|()| total)
}

fn add_size(value: &Value, levels: u16, total: &mut usize) -> Option<()> {
    *total += ENTRY_BYTES + if let Value::String(text) = value { text.len() } else { 0 };
    if secret_data::is_withheld(value) {
        return stop_for_secret_data();
    }
    if *total > MEMORY {
        return out_of_memory();
    }
    let mut add = |part| match levels.checked_sub(1) {
        Some(levels) => add_size(part, levels, total),
        None => stop(Error::policy(Message::new(
            "Rego built a value that is nested over {} levels deep",
            &[&usize::from(MAX_DEPTH)],
        ))),
    };
    match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, field)| [key, field]).try_for_each(&mut add),
        _ => value::entries(value).into_iter().flatten().try_for_each(&mut add),
    }
}
