//! Threads for evaluations. Tokio's blocking pool takes its threads in turn and adds more under steady load, and each
//! keeps about a MiB. Here the one that finished last goes next, so that those not needed stay idle, and end.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, ThreadId};
use std::time::Duration;

use tokio::sync::oneshot;

use super::STACK_BYTES;
use crate::lock::locked;

/// Calls its argument when its work is done.
type Job = Box<dyn FnOnce(&dyn Fn()) + Send>;
type Idle = (ThreadId, Sender<Job>);

#[derive(Clone)]
pub struct Threads {
    idle: Arc<Mutex<Vec<Idle>>>,
    longest_idle: Duration,
}

impl Threads {
    pub fn new(longest_idle: Duration) -> Self {
        Self { idle: Arc::default(), longest_idle }
    }

    /// Starts the work at once, and holds `permit` until its thread is free again. The receiver fails if the work
    /// panics or no thread can be started.
    pub fn run<T: Send + 'static>(
        &self,
        permit: impl Send + 'static,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (answer, receiver) = oneshot::channel();
        let job: Job = Box::new(move |become_idle| {
            let result = work();
            become_idle();
            drop(permit);
            let _ = answer.send(result);
        });
        let idle = self.idle().pop();
        let _ = idle.map_or_else(|| self.start(), |(_, jobs)| jobs).send(job);
        receiver
    }

    fn start(&self) -> Sender<Job> {
        let (sender, jobs) = mpsc::channel();
        let (threads, own) = (self.clone(), sender.clone());
        let builder = thread::Builder::new().name("evaluation".into()).stack_size(STACK_BYTES);
        let _ = builder.spawn(move || threads.serve(&own, &jobs));
        sender
    }

    fn serve(&self, own: &Sender<Job>, jobs: &Receiver<Job>) {
        let id = thread::current().id();
        loop {
            if let Ok(job) = jobs.recv_timeout(self.longest_idle) {
                job(&|| self.idle().push((id, own.clone())));
            } else if self.idle().extract_if(.., |(idle, _)| *idle == id).next().is_some() {
                // Had it not been on the list, a job would be on its way.
                return;
            }
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Idle>> {
        locked(&self.idle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_does_not_overlap_shares_one_thread() {
        let threads = Threads::new(Duration::from_secs(600));
        let run = || threads.run((), || thread::current().id()).blocking_recv().unwrap();
        let first = run();
        assert!((0..200).all(|_| run() == first));
    }

    #[test]
    fn work_that_waits_holds_up_no_other() {
        let (threads, (sender, receiver)) = (Threads::new(Duration::from_secs(600)), mpsc::channel());
        let waiting = threads.run((), move || receiver.recv());
        drop(threads.run((), move || sender.send(7)));
        assert_eq!(waiting.blocking_recv().unwrap(), Ok(7));
    }

    #[test]
    fn no_work_is_lost_to_a_thread_that_ends() {
        let threads = Threads::new(Duration::from_micros(20));
        assert!(threads.run((), || panic!("a bug")).blocking_recv().is_err());
        for number in 0..500 {
            assert_eq!(threads.run((), move || number).blocking_recv(), Ok(number));
        }
    }
}
