//! Runs the passes over large bodies away from the threads that serve connections.
//!
//! It is one thread and not a pool, because the allocator keeps what each thread has once used.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use tokio::sync::oneshot;

use super::sizes::BYTES;
use crate::driver::Undecided;

type Job = Box<dyn FnOnce() + Send>;

/// The budget of bytes bounds its queue.
pub struct Scanner(mpsc::Sender<Job>);

impl Scanner {
    pub fn start() -> std::io::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let work = move || jobs.into_iter().for_each(|job| drop(catch_unwind(AssertUnwindSafe(job))));
        std::thread::Builder::new().name("scanner".into()).spawn(work)?;
        Ok(Self(sender))
    }

    /// Runs a pass over so many bytes. It may outlive its caller, so it has to own the reservations.
    pub async fn run<T: Send + 'static>(
        &self,
        bytes: usize,
        pass: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Undecided> {
        if bytes <= BYTES.free {
            return Ok(pass());
        }
        let (sender, result) = oneshot::channel();
        let job = move || {
            if !sender.is_closed() {
                let _ = sender.send(pass());
            }
        };
        self.0.send(Box::new(job)).map_err(|_| Undecided::Crashed)?;
        result.await.map_err(|_| Undecided::Crashed)
    }
}
