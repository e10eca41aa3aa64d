//! Snapshots of folders that others may be writing to.

use std::fs::Metadata;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::walk::{Found, Wanted, walk};
use super::{MAX_FILE_BYTES, Snapshot, check_total_size};
use crate::diagnostic::{Diagnostic, Diagnostics};

/// How often to start again when files change during a read.
const ATTEMPTS: usize = 8;
/// Within this time, a second write may leave a file with the same timestamp.
const CLOCK_GRAIN: Duration = Duration::from_secs(2);

/// Reads the policy files in these files and folders.
pub fn read_folders(paths: &[PathBuf]) -> Result<Snapshot, Diagnostics> {
    let mut listing = Listing::walk(paths);
    for _ in 0..ATTEMPTS {
        let outcome = listing.read();
        let after = Listing::walk(paths);
        // A pipe cannot be read twice.
        if after.stamp() == listing.stamp() || listing.files.iter().any(|file| !file.metadata.is_file()) {
            return outcome;
        }
        listing = after;
    }
    let path = paths.first().map(|path| path.to_string_lossy()).unwrap_or_default();
    Err(Diagnostic::about_path(&path, "the files keep changing while they are read").into())
}

/// Follows folders by polling. While nothing changes, a poll opens no file.
pub struct Watcher {
    paths: Vec<PathBuf>,
    /// Of the last read, if any later change is sure to alter it.
    stamp: Option<FileMetadata>,
    /// The revision or the error that was last handed out.
    reported: Option<Result<String, String>>,
}

impl Watcher {
    pub fn new(paths: Vec<PathBuf>) -> Self {
        Self { paths, stamp: None, reported: None }
    }

    /// What the folders hold, the first time and whenever that differs from the last answer.
    pub fn poll(&mut self) -> Option<Result<Snapshot, Diagnostics>> {
        let listing = Listing::walk(&self.paths);
        let stamp = Some(listing.stamp());
        if stamp == self.stamp {
            return None;
        }
        let age = listing.age();
        let outcome = read_folders(&self.paths);
        self.stamp = stamp.filter(|_| age > CLOCK_GRAIN && outcome.is_ok());
        let summary = Some(outcome.as_ref().map(|snapshot| snapshot.revision.clone()).map_err(ToString::to_string));
        (std::mem::replace(&mut self.reported, summary.clone()) != summary).then_some(outcome)
    }
}

struct Listing {
    files: Vec<Found>,
    problems: Vec<Diagnostic>,
}

/// Differs between two listings if a file was added, removed, replaced or written to.
#[derive(PartialEq)]
struct FileMetadata {
    files: Vec<([PathBuf; 2], u64, Option<SystemTime>)>,
    problems: Vec<String>,
}

impl Listing {
    fn walk(paths: &[PathBuf]) -> Self {
        let mut problems = Vec::new();
        Self { files: walk(paths, Wanted::Policies, &mut problems), problems }
    }

    fn stamp(&self) -> FileMetadata {
        let of_file =
            |file: &Found| ([file.path.clone(), file.real_path.clone()], file.metadata.len(), changed(&file.metadata));
        FileMetadata {
            files: self.files.iter().map(of_file).collect(),
            problems: self.problems.iter().map(Diagnostic::to_string).collect(),
        }
    }

    /// The time since the last change to a file.
    fn age(&self) -> Duration {
        let newest = self.files.iter().filter_map(|file| changed(&file.metadata)).max();
        newest.map_or(Duration::MAX, |time| time.elapsed().unwrap_or_else(|ahead| ahead.duration()))
    }

    fn read(&self) -> Result<Snapshot, Diagnostics> {
        let (mut files, mut problems, mut total) = (Vec::new(), self.problems.clone(), 0);
        for found in &self.files {
            match found.read(MAX_FILE_BYTES) {
                Ok(file) => {
                    total += file.text.len();
                    check_total_size(&file.path, total)?;
                    files.push(file);
                }
                Err(problem) => problems.push(problem),
            }
        }
        if problems.is_empty() { Ok(Snapshot::from_files(files)) } else { Err(Diagnostics(problems)) }
    }
}

/// Unlike the time of modification, this is one that `cp -p` and `tar` cannot set back.
#[cfg(unix)]
fn changed(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let since_epoch = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}

#[cfg(not(unix))]
fn changed(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok()
}
