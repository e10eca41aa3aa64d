//! Folders and Git, to a checked [`PolicySet`](crate::engine::PolicySet).
#![allow(unused_variables)]

mod compile;
pub mod git;

use std::path::PathBuf;
use std::sync::Arc;

pub use compile::{Compiled, compile};

use crate::diagnostic::{Diagnostics, SourceFile};

/// The policy files of a source at one moment, without its tests.
#[derive(Clone)]
pub struct Snapshot {
    /// The commit, or else a hash of paths and contents, in hex.
    pub revision: String,
    /// Sorted by path.
    pub files: Vec<Arc<SourceFile>>,
}

/// Reads the policy files in these files and folders.
pub fn read_folders(paths: &[PathBuf]) -> Result<Snapshot, Diagnostics> {
    Ok(Snapshot { revision: String::new(), files: Vec::new() })
}
