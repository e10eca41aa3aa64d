//! Policies from Git.
#![allow(unused_variables)]

use std::path::PathBuf;

use super::Snapshot;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `https://`, `file://` or a local path.
    pub url: String,
    /// A branch or tag. Without one, the remote's default branch.
    pub reference: Option<String>,
    /// The folder of the policies in the repository.
    pub path: Option<String>,
    pub token_file: Option<PathBuf>,
    pub username: Option<String>,
    pub ca_file: Option<PathBuf>,
}

/// A branch or tag of a repository. Its `Display` is fit for a log.
pub struct Remote {
    settings: Settings,
}

impl Remote {
    /// Checks the settings. Does no I/O.
    pub fn new(settings: Settings) -> anyhow::Result<Self> {
        Ok(Self { settings })
    }

    /// The policy files at the tip. Blocks; costs one request while the tip stays where it was.
    pub fn fetch(&mut self) -> anyhow::Result<Snapshot> {
        anyhow::bail!("not built yet")
    }
}
