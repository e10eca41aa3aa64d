//! Polling with a deadline.

use std::fmt::Display;
use std::time::{Duration, Instant};

/// Long enough for a heavily loaded machine. Only a failing test waits for it.
pub const DEADLINE: Duration = Duration::from_secs(180);

/// Polls until `attempt` succeeds. Past the deadline, fails with its last error.
#[track_caller]
pub fn eventually_ok<T, E: Display>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) => assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}: {error}"),
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

#[track_caller]
pub fn eventually_some<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    eventually_ok(what, || attempt().ok_or("it never came"))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}
