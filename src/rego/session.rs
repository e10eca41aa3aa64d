//! What the evaluations for one phase of one review share.
//!
//! The limit on their work counts this thread's processor time, so it is the same on a busy machine and an idle one,
//! in the server and in the commands. A deadline is another matter: missing it is no fault of a policy.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Cache, Cause, Error, value};

/// For all policies of one phase together. It leaves time to answer within the webhook's timeout of five seconds.
pub const WORK_LIMIT: Duration = Duration::from_secs(4);

pub struct Session {
    work_limit: Duration,
    deadline: Option<Instant>,
    pub(super) withholds_secret_data: Option<&'static str>,
    /// The processor time from which work counts. Most reviews run no Rego, and never read that clock.
    started: Cell<Option<Duration>>,
    is_overloaded: Cell<bool>,
    has_read_secret: Rc<Cell<bool>>,
    pub(super) converted: value::Memo,
    pub(super) cache: Option<Arc<Cache>>,
    remembered_results: Cell<u32>,
}

/// What one evaluation may take.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    /// The processor time at its start.
    pub started: Duration,
    pub work: Duration,
    /// By the clock on the wall, which is all that regorus's own timer knows.
    pub time: Duration,
}

/// The processor time that this thread has used.
pub(super) fn thread_time() -> Duration {
    cpu_time::ThreadTime::try_now().map(|time| time.as_duration()).unwrap_or_default()
}

impl Session {
    pub fn new(work_limit: Duration) -> Self {
        Self {
            work_limit,
            deadline: None,
            withholds_secret_data: None,
            started: Cell::default(),
            is_overloaded: Cell::default(),
            has_read_secret: Rc::default(),
            converted: value::Memo::default(),
            cache: None,
            remembered_results: Cell::default(),
        }
    }

    pub fn with_cache(self, cache: &Arc<Cache>) -> Self {
        Self { cache: Some(cache.clone()), ..self }
    }

    pub fn with_deadline(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    /// With a message, reading the `data` of a looked-up Secret fails with it.
    pub fn withholding_secret_data(self, withholds_secret_data: Option<&'static str>) -> Self {
        Self { withholds_secret_data, ..self }
    }

    /// For policies that do not enforce. They get a share, so that they cannot cost the enforcing ones their answer.
    pub fn for_unenforced(&self) -> Self {
        const SHARE: u32 = 4;
        Self {
            deadline: self.time_left().map(|left| Instant::now() + left / SHARE),
            withholds_secret_data: self.withholds_secret_data,
            has_read_secret: self.has_read_secret.clone(),
            cache: self.cache.clone(),
            ..Self::new(self.work_limit / SHARE)
        }
    }

    /// Whether other reviews have kept an evaluation from its end. The decision is then void.
    pub fn is_overloaded(&self) -> bool {
        self.is_overloaded.get()
    }

    /// Whether Rego has been given the data of a looked-up Secret.
    pub fn has_read_secret(&self) -> bool {
        self.has_read_secret.get()
    }

    /// For work outside Rego that a huge object can drag out.
    pub fn check_time(&self) -> Result<(), Error> {
        if self.work_left(thread_time()).is_zero() {
            let message = "the review's time is used up: the object is too large for this policy";
            return Err(Error { message: message.into(), cause: Cause::Time });
        }
        if self.time_left().is_some_and(|left| left.is_zero()) { Err(self.noted(Error::overloaded())) } else { Ok(()) }
    }

    /// Looking a result up is quick, but an object can ask for any number of them.
    pub(super) fn count_remembered(&self) -> Result<(), Error> {
        const RESULTS_PER_CHECK: u32 = 64;
        self.remembered_results.update(|count| count.wrapping_add(1));
        if self.remembered_results.get().is_multiple_of(RESULTS_PER_CHECK) { self.check_time() } else { Ok(()) }
    }

    /// Half of the work that is left, so that an endless policy leaves some for the others.
    pub(super) fn allowance(&self) -> Allowance {
        let started = thread_time();
        let work = self.work_left(started) / 2;
        // Code that loops without calling a builtin is stopped only by this, so some time must be left after it.
        Allowance { started, work, time: self.time_left().map_or(work * 2, |left| left * 4 / 5) }
    }

    pub(super) fn has_deadline(&self) -> bool {
        self.deadline.is_some()
    }

    /// Does not count so much processor time as work.
    pub(super) fn forgive(&self, time: Duration) {
        self.started.set(self.started.get().map(|started| started + time));
    }

    pub(super) fn note_secret(&self) {
        self.has_read_secret.set(true);
    }

    pub(super) fn noted(&self, error: Error) -> Error {
        self.is_overloaded.set(self.is_overloaded.get() || error.cause == Cause::Overloaded);
        error
    }

    fn work_left(&self, now: Duration) -> Duration {
        let started = self.started.get().unwrap_or(now);
        self.started.set(Some(started));
        self.work_limit.saturating_sub(now.saturating_sub(started))
    }

    fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }
}
