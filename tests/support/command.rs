//! Running usher and other programs to their end.

use std::ffi::OsStr;
use std::fmt;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{Process, tool_path};

/// The real binary. It runs in the repository's root unless given another folder.
pub fn usher(args: &[&str]) -> Cmd {
    Cmd::new(env!("CARGO_BIN_EXE_usher")).args(args)
}

/// kubectl, helm, opa, git and the like.
#[track_caller]
pub fn tool(name: &str, args: &[&str]) -> Cmd {
    Cmd::new(tool_path(name)).args(args)
}

/// Settings of the developer's shell that would change what a program does, or where it connects.
const OUTSIDE_SETTINGS: [&str; 13] = [
    "USHER_",
    "KUBE",
    "HELM_",
    "GIT_",
    "GITHUB_",
    "RUST_LOG",
    "NO_COLOR",
    "CLICOLOR",
    "FORCE_COLOR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];

#[must_use]
pub struct Cmd {
    command: Command,
    stdin: Vec<u8>,
}

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if OUTSIDE_SETTINGS.iter().any(|prefix| upper.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        // Unset, it would stand for the developer's own cluster in ~/.kube/config.
        command.env("KUBECONFIG", "/nonexistent/kubeconfig");
        Self { command, stdin: Vec::new() }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn cwd(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.stdin = input.as_ref().to_vec();
        self
    }

    /// Adds the flag, unless it or its variable is already given.
    pub fn default_flag(self, flag: &str, variable: &str, value: impl AsRef<OsStr>) -> Self {
        let given = self.command.get_args().any(|arg| arg.to_string_lossy().split('=').next() == Some(flag))
            || self.command.get_envs().any(|(name, value)| name == variable && value.is_some());
        if given { self } else { self.arg(flag).arg(value) }
    }

    /// For what this type does not offer, such as a pipe that closes early.
    pub fn into_command(self) -> Command {
        self.command
    }

    pub fn spawn(mut self) -> Process {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(&self.stdin).unwrap();
        input.rewind().unwrap();
        self.command.stdin(Stdio::from(input));
        Process::spawn(self.command)
    }

    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    /// Runs, and requires exit status 0.
    #[track_caller]
    pub fn ok(self) -> Output {
        self.run().exits(0)
    }
}

#[derive(Debug, Clone)]
pub struct Output {
    pub command: String,
    /// As a shell reports it: 128 plus the signal, if one ended the program.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert!(self.status == status, "expected exit status {status} from {self}");
        self
    }

    /// Requires the text on either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected {text:?} from {self}");
        self
    }

    /// Requires a failure, and this reason for it.
    #[track_caller]
    pub fn fails_with(self, reason: &str) -> Self {
        assert!(self.status != 0, "expected a failure from {self}");
        self.says(reason)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("expected JSON ({error}) from {self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(f, "`{command}`\n--- status: {status}\n--- stdout:\n{stdout}\n--- stderr:\n{stderr}")
    }
}
