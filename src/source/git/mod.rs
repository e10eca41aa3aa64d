//! Policies from Git, without a `git` binary and without writing to disk.

mod address;
mod http;
mod local;
mod pack;
mod protocol;
mod tree;

use std::fmt;
use std::path::PathBuf;

use address::Address;
use anyhow::{Context, anyhow, ensure};
use gix::ObjectId;
pub use local::read_revision;
use tree::Objects;

use super::Snapshot;
use crate::diagnostic::Diagnostics;

/// Has no `Debug`, since `url` may hold a password.
#[derive(Default)]
pub struct Settings {
    /// `https://`, `file://` or a local path.
    pub url: String,
    /// A branch, a tag or a whole commit hash. Without one, the remote's default branch.
    pub reference: Option<String>,
    /// The folder of the policies. Without one, `policies` if the repository has it, else its root.
    pub path: Option<String>,
    pub token_file: Option<PathBuf>,
    pub username: Option<String>,
    pub ca_file: Option<PathBuf>,
}

/// A branch or tag of a repository. Its `Display` is fit for a log.
pub struct Remote {
    address: Address,
    settings: Settings,
    /// The commit last read. One that was refused is kept too, so that it is not downloaded at every poll.
    last: Option<(ObjectId, Result<Snapshot, Diagnostics>)>,
}

impl Remote {
    /// Checks the settings. Does no I/O.
    pub fn new(settings: Settings) -> anyhow::Result<Self> {
        let address = Address::parse(&settings.url)?;
        for name in candidates(settings.reference.as_deref()) {
            let is_valid = gix::validate::reference::name(name.as_str().into()).is_ok();
            ensure!(is_valid, "--git-ref is not the name of a branch or tag");
        }
        let leaves = settings.path.iter().flat_map(|path| path.split('/')).any(|name| name == "..");
        ensure!(!leaves, "--git-path is a folder inside the repository, and cannot contain `..`");
        Ok(Self { address, settings, last: None })
    }

    /// The policy files at the tip. Blocks; downloads nothing while the tip stays where it was.
    pub fn fetch(&mut self) -> anyhow::Result<Snapshot> {
        let (commit, outcome) = self.read_tip().with_context(|| format!("cannot fetch {self}"))?;
        self.last = Some((commit, outcome.clone()));
        outcome.with_context(|| format!("commit {}", commit.to_hex_with_len(12)))
    }

    fn read_tip(&self) -> anyhow::Result<(ObjectId, Result<Snapshot, Diagnostics>)> {
        let reference = self.settings.reference.as_deref();
        let pinned = reference.and_then(|text| ObjectId::from_hex(text.as_bytes()).ok());
        let names = candidates(reference);
        let missing = || match reference {
            Some(name) => anyhow!("the repository has no branch or tag `{name}`"),
            None => anyhow!("the repository is empty or has no default branch; name one with --git-ref"),
        };
        let known = |commit| self.last.clone().filter(|(last, _)| *last == commit);
        let read = |objects: &dyn Objects, commit| {
            Ok((commit, tree::read_source(objects, commit, self.settings.path.as_deref())))
        };
        match &self.address {
            Address::Local(path) => {
                let repository = local::open(path)?;
                let commit = pinned.or(local::tip(&repository, &names)?).ok_or_else(missing)?;
                // Objects that were missing may have been fetched into it since.
                known(commit).filter(|(_, outcome)| outcome.is_ok()).map_or_else(|| read(&repository, commit), Ok)
            }
            Address::Http(url) => {
                let mut session = protocol::Session::open(http::Client::new(url, &self.settings)?, url)?;
                let commit = pinned.or(session.tip(&names)?).ok_or_else(missing)?;
                known(commit).map_or_else(|| read(&pack::Pack::index(session.download(commit)?)?, commit), Ok)
            }
        }
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(formatter)
    }
}

/// The full names that a reference may stand for. Unlike in Git, a branch comes first: whoever may push a tag
/// `main` must not take the place of a protected branch by that.
fn candidates(reference: Option<&str>) -> Vec<String> {
    match reference {
        None | Some("HEAD") => vec!["HEAD".into()],
        Some(name) if name.starts_with("refs/") => vec![name.into()],
        Some(name) => vec![format!("refs/heads/{name}"), format!("refs/tags/{name}")],
    }
}

/// gix's error with its causes, on one line.
fn explain(error: impl std::error::Error) -> anyhow::Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let mut parts: Vec<String> = causes.map(ToString::to_string).collect();
    parts.dedup();
    anyhow!(parts.join(": "))
}
