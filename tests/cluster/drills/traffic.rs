//! Pods that are created all through a drill.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;

use crate::harness::{Api, pod};
use crate::support::eventually;

/// Enough for several connections to each replica.
const CLIENTS: usize = 4;
const PAUSE: Duration = Duration::from_millis(40);

/// The value of a new pod's `pool` toleration, if it has one, or why it was refused.
pub type Outcome = Result<Option<String>, String>;

pub fn create_pod(api: &Api, namespace: &str) -> Outcome {
    let reply = api.create_pod(namespace, &pod("work-"));
    if reply.is_success() { Ok(pool_of(&reply.json())) } else { Err(reply.to_string()) }
}

fn pool_of(pod: &Value) -> Option<String> {
    let toleration = pod["spec"]["tolerations"].as_array()?.iter().find(|toleration| toleration["key"] == "pool")?;
    toleration["value"].as_str().map(str::to_owned)
}

pub struct Traffic {
    outcomes: Arc<Mutex<Vec<Outcome>>>,
    is_over: Arc<AtomicBool>,
    clients: Vec<JoinHandle<()>>,
}

impl Traffic {
    /// Creates pods in the namespace `batch`. Returns once it is in full flow.
    pub fn start(api: &Api) -> Self {
        let mut traffic = Self { outcomes: Arc::default(), is_over: Arc::default(), clients: Vec::new() };
        for _ in 0..CLIENTS {
            let (api, outcomes, is_over) = (api.clone(), traffic.outcomes.clone(), traffic.is_over.clone());
            traffic.clients.push(thread::spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    let outcome = create_pod(&api, "batch");
                    outcomes.lock().unwrap().push(outcome);
                    thread::sleep(PAUSE);
                }
            }));
        }
        traffic.go_on();
        traffic
    }

    /// Waits for some more creates.
    pub fn go_on(&self) {
        let count = || self.outcomes.lock().unwrap().len();
        let wanted = count() + 10 * CLIENTS;
        eventually("more pods", || count() >= wanted);
    }

    pub fn finish(mut self) -> Vec<Outcome> {
        self.go_on();
        self.is_over.store(true, Ordering::Relaxed);
        for client in self.clients.drain(..) {
            client.join().unwrap();
        }
        self.outcomes.lock().unwrap().clone()
    }

    /// Requires that no create failed, and that every pod got one of these values.
    #[track_caller]
    pub fn finish_without_a_gap(self, pools: &[&str]) {
        let outcomes = self.finish();
        let is_right = |outcome: &Outcome| matches!(outcome, Ok(Some(pool)) if pools.contains(&pool.as_str()));
        let wrong: Vec<_> = outcomes.iter().filter(|outcome| !is_right(outcome)).collect();
        assert!(
            wrong.is_empty(),
            "{} of {} creates went wrong: {:#?}",
            wrong.len(),
            outcomes.len(),
            &wrong[..wrong.len().min(5)]
        );
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}
