//! Where and for how long a review is evaluated. Each wait gets at most half of the time that is left, so that
//! whatever goes wrong, the answer that says so still arrives.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::time::{timeout, timeout_at};

use super::Undecided;
use super::revisions::{Data, Revision};
use super::threads::Threads;
use crate::cluster::Reading;
use crate::engine::{ClusterView, Context, Decision, Phase, PolicySet};
use crate::review::Review;

/// Up to this size, a review that the engine does not call slow is too quick to hold up other connections.
const INLINE_BYTES: usize = 32 << 10;
/// Far more than there are cores, so that some endless evaluations slow the others down without stopping them.
const THREADS: usize = 32;
const LONGEST_IDLE: Duration = Duration::from_secs(10);
const SECRET_DATA_IS_WITHHELD: &str = "it reads the data of a Secret, which usher withholds while anyone can post a review: \
    serve with --client-ca, or with --trust-callers if only the API server can reach the port";

pub struct Workers {
    permits: Arc<Semaphore>,
    threads: Threads,
    trusts_callers: bool,
    registers: bool,
}

impl Workers {
    pub fn new(trusts_callers: bool, registers: bool) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(THREADS)),
            threads: Threads::new(LONGEST_IDLE),
            trusts_callers,
            registers,
        }
    }

    /// Evaluates again for as long as the engine misses objects that can be fetched.
    pub async fn decide(
        &self,
        revision: &Revision,
        review: &Review,
        phase: Phase,
        bytes: usize,
        deadline: Instant,
    ) -> Result<Decision, Undecided> {
        let (policies, (context, reading)) = (&revision.published.policies, self.context_of_review(revision, deadline));
        let is_quick = bytes <= INLINE_BYTES && !policies.may_be_slow(review, phase);
        loop {
            // The rare paths are boxed, which keeps the future of every other review small.
            let decision = if is_quick {
                evaluate(policies, review, phase, &context)?
            } else {
                let (policies, review, context) = (policies.clone(), review.clone(), context.clone());
                Box::pin(self.run(deadline, move || evaluate(&policies, &review, phase, &context))).await?
            };
            match reading.as_ref().filter(|reading| reading.has_misses()) {
                Some(reading) => Box::pin(reading.fetch_misses(half_of_the_time(deadline))).await,
                None => return Ok(decision),
            }
        }
    }

    /// The same for other work of the engine's.
    pub async fn run_with_cluster<T: Send + 'static>(
        &self,
        revision: &Revision,
        deadline: Instant,
        work: impl Fn(&PolicySet, &Context) -> T + Clone + Send + 'static,
    ) -> Result<T, Undecided> {
        let (context, reading) = self.context_of_review(revision, deadline);
        loop {
            let (policies, context, work) = (revision.published.policies.clone(), context.clone(), work.clone());
            let result = self.run(deadline, move || Ok(work(&policies, &context))).await?;
            match reading.as_ref().filter(|reading| reading.has_misses()) {
                Some(reading) => reading.fetch_misses(half_of_the_time(deadline)).await,
                None => return Ok(result),
            }
        }
    }

    /// With the view that notes the misses, unless the objects are given.
    fn context_of_review(&self, revision: &Revision, deadline: Instant) -> (Context, Option<Arc<Reading>>) {
        let (view, reading): (Arc<dyn ClusterView>, _) = match &revision.data {
            Data::Given(objects, _) => (objects.clone(), None),
            Data::Cached(cache) => {
                let reading = Arc::new(Reading::new(cache.clone()));
                (reading.clone(), Some(reading))
            }
        };
        (Context { deadline: Some(deadline), ..self.context(revision, view) }, reading)
    }

    pub fn context(&self, revision: &Revision, view: Arc<dyn ClusterView>) -> Context {
        Context {
            lifts_gates: self.registers,
            withholds_secret_data: (!self.trusts_callers).then_some(SECRET_DATA_IS_WITHHELD),
            ..Context::new(view, revision.schemas.definitions(), jiff::Timestamp::now())
        }
    }

    async fn run<T: Send + 'static>(
        &self,
        deadline: Instant,
        work: impl FnOnce() -> Result<T, Undecided> + Send + 'static,
    ) -> Result<T, Undecided> {
        let permit = timeout(half_of_the_time(deadline), self.permits.clone().acquire_owned()).await;
        let permit = permit.ok().and_then(Result::ok).ok_or(Undecided::Overloaded)?;
        // The thread keeps the permit: it runs on even if nobody waits for it any more.
        let thread = self.threads.run(permit, work);
        timeout_at(deadline.into(), thread).await.map_err(|_| Undecided::Overloaded)?.map_err(|_| Undecided::Crashed)?
    }
}

fn evaluate(policies: &PolicySet, review: &Review, phase: Phase, context: &Context) -> Result<Decision, Undecided> {
    if context.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
        return Err(Undecided::Overloaded);
    }
    let decision = catch_unwind(AssertUnwindSafe(|| policies.decide(review, phase, context)));
    let decision = decision.map_err(|_| Undecided::Crashed)?;
    if decision.is_overloaded { Err(Undecided::Overloaded) } else { Ok(decision) }
}

fn half_of_the_time(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now()) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_finds_no_thread_in_time_never_runs() {
        let workers = Workers::new(false, false);
        let busy = workers.permits.clone().acquire_many_owned(THREADS as u32).await.unwrap();
        let (ran, runs) = std::sync::mpsc::channel();
        let refused = workers.run(Instant::now() + Duration::from_millis(20), move || Ok(ran.send(()))).await;
        assert!(matches!(refused, Err(Undecided::Overloaded)));

        drop(busy);
        assert_eq!(workers.run(Instant::now() + Duration::from_secs(60), || Ok(7)).await.unwrap(), 7);
        assert_eq!(runs.try_recv(), Err(std::sync::mpsc::TryRecvError::Disconnected));
    }
}
