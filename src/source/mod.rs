//! Folders and Git, to a checked [`PolicySet`](crate::engine::PolicySet).

mod compile;
mod folders;
pub mod git;
mod unread;
mod walk;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use compile::{Compiled, Overrides, compile, compile_with, documents_of_kind, environments, policy_names};
pub use folders::{Watcher, read_folders};
use ring::digest::{Context, SHA256};
pub use unread::unread_files;
pub use walk::{Wanted, is_policy_file, walk};

use crate::diagnostic::{Diagnostic, SourceFile};
use crate::text::hex;

/// The limit on one policy file.
pub const MAX_FILE_BYTES: u64 = 4 << 20;
/// The limit on all policy files together.
const MAX_SOURCE_BYTES: usize = 64 << 20;

/// The policy files of a source at one moment, without its tests.
#[derive(Clone)]
pub struct Snapshot {
    /// The commit, or else `files-` and a hash of paths and contents.
    pub revision: String,
    /// Sorted by path.
    pub files: Vec<Arc<SourceFile>>,
    /// Whose Settings lie over the general ones.
    pub environment: Option<String>,
}

impl Snapshot {
    /// These files, under a hash of them.
    pub fn from_files(mut files: Vec<Arc<SourceFile>>) -> Self {
        files.sort_by(|left, right| left.path.cmp(&right.path));
        let unnamed = Self { revision: String::new(), files, environment: None };
        Self { revision: format!("files-{}", unnamed.hash()), ..unnamed }
    }

    pub fn in_environment(self, environment: Option<&str>) -> Self {
        Self { environment: environment.map(Into::into), ..self }
    }

    /// The files that hold nothing, not even a comment. `null` is what jq and yq print when they find nothing.
    pub fn blank_files(&self) -> impl Iterator<Item = &Arc<str>> {
        self.files.iter().filter(|file| written_lines(file).next().is_none()).map(|file| &file.path)
    }

    /// The files that hold more than comments.
    pub fn filled_files(&self) -> BTreeSet<Arc<str>> {
        let filled = self.files.iter().filter(|file| written_lines(file).any(|line| !line.starts_with('#')));
        filled.map(|file| file.path.clone()).collect()
    }

    /// Of the paths and contents.
    pub fn hash(&self) -> String {
        let mut hash = Context::new(&SHA256);
        for part in self.files.iter().flat_map(|file| [file.path.as_bytes(), b"\0", file.text.as_bytes(), b"\0"]) {
            hash.update(part);
        }
        hex(hash.finish().as_ref().iter().take(20))
    }
}

fn written_lines(file: &SourceFile) -> impl Iterator<Item = &str> {
    file.text.lines().map(str::trim).filter(|line| !["", "---", "null"].contains(line))
}

pub fn is_rego(file: &SourceFile) -> bool {
    file.path.to_ascii_lowercase().ends_with(".rego")
}

fn too_large(path: &str, limit: u64) -> Diagnostic {
    Diagnostic::about_path(path, format!("the file is larger than the limit of {} MiB", limit >> 20))
        .with_help("split it, or move it out of the policy folder")
}

fn check_total_size(last_path: &str, bytes: usize) -> Result<(), Diagnostic> {
    if bytes > MAX_SOURCE_BYTES {
        let message = format!("with this file, the policies exceed the limit of {} MiB", MAX_SOURCE_BYTES >> 20);
        return Err(Diagnostic::about_path(last_path, message));
    }
    Ok(())
}
