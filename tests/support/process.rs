//! Child processes that never outlive their test, and ports for them.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use super::{Output, Scratch, eventually_some};

/// A running program, with its output captured. Killed on drop.
pub struct Process {
    command: String,
    child: Mutex<Child>,
    /// Kills the child when its input closes, which also happens if the test process dies without unwinding.
    watchdog: Mutex<Child>,
    output: Scratch,
}

impl Process {
    pub(super) fn spawn(mut command: Command) -> Self {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let description = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let output = Scratch::new();
        let child = command
            .stdout(File::create(output.join("stdout")).unwrap())
            .stderr(File::create(output.join("stderr")).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start `{description}`: {error}"));
        let watchdog = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; kill -KILL "$0""#, &child.id().to_string()])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { command: description, child: Mutex::new(child), watchdog: Mutex::new(watchdog), output }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// Sends a signal by its name: `TERM`, `KILL`, `STOP`, `CONT`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        self.assert_running();
        let sent = Command::new("/bin/sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.pid().to_string()]).status();
        assert!(sent.unwrap().success(), "cannot send {name} to `{}`", self.command);
    }

    /// Both streams so far.
    pub fn log(&self) -> String {
        self.stream("stdout") + &self.stream("stderr")
    }

    /// How the program ended, if it has.
    pub fn exited(&self) -> Option<Output> {
        let status = self.child.lock().unwrap().try_wait().unwrap()?;
        // From here on the id may be another program's.
        end(&self.watchdog);
        Some(Output {
            command: self.command.clone(),
            status: status.code().or(status.signal().map(|signal| 128 + signal)).unwrap(),
            stdout: self.stream("stdout"),
            stderr: self.stream("stderr"),
        })
    }

    #[track_caller]
    pub fn wait(&self) -> Output {
        eventually_some(&format!("the end of `{}`", self.command), || self.exited())
    }

    #[track_caller]
    pub fn assert_running(&self) {
        if let Some(output) = self.exited() {
            panic!("unexpected exit of {output}");
        }
    }

    /// Prints the end of the log. The test runner shows it if the test fails.
    pub fn print_log_tail(&self, lines: usize) {
        let log = self.log();
        let all: Vec<_> = log.lines().collect();
        eprintln!("--- end of the log of `{}`:\n{}", self.command, all[all.len().saturating_sub(lines)..].join("\n"));
    }

    fn stream(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.join(name)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        end(&self.watchdog);
        end(&self.child);
    }
}

fn end(child: &Mutex<Child>) {
    if let Ok(mut child) = child.lock() {
        // Both fail only if it has already ended.
        let _ = child.kill();
        let _ = child.wait();
    }
}

/// A free loopback port that no other test gets, also while nothing listens on it.
pub fn reserve_port() -> u16 {
    static HELD: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let locks = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("ports");
    fs::create_dir_all(&locks).unwrap();
    // Below the range from which the system picks for port 0 and for outgoing connections.
    for port in 21000..30000 {
        let lock = File::create(locks.join(port.to_string())).unwrap();
        if lock.try_lock().is_ok() && TcpListener::bind(("127.0.0.1", port)).is_ok() {
            HELD.lock().unwrap().push(lock);
            return port;
        }
    }
    panic!("no free port");
}
