//! Polls the folders and Git, each on a thread of its own.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::Git;
use crate::source::{Snapshot, Watcher};

const FOLDER_INTERVAL: Duration = Duration::from_millis(200);
/// How long files must stay as they are before they count. Half a file can be a valid policy, and a harmful one.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// `None` until the first poll has ended.
type Polled = Option<Result<Snapshot, String>>;

/// The latest of each part of the source: Git first, then the folders.
pub struct Parts(Vec<Polled>);

impl Parts {
    /// The first error, or else all the files once every part has answered.
    pub fn whole(&self) -> Polled {
        if let Some(error) = self.0.iter().flatten().find_map(|part| part.as_ref().err()) {
            return Some(Err(error.clone()));
        }
        let snapshots: Vec<&Snapshot> =
            self.0.iter().map(|part| part.as_ref()?.as_ref().ok()).collect::<Option<_>>()?;
        let mut files: Vec<_> = snapshots.iter().flat_map(|snapshot| snapshot.files.clone()).collect();
        files.sort_by(|left, right| left.path.cmp(&right.path));
        let revisions: Vec<&str> = snapshots.iter().map(|snapshot| snapshot.revision.as_str()).collect();
        Some(Ok(Snapshot { revision: revisions.join("+"), files, environment: None }))
    }
}

pub fn follow(folders: Vec<PathBuf>, git: Option<Git>) -> watch::Receiver<Parts> {
    let (sender, receiver) = watch::channel(Parts(Vec::new()));
    if let Some(Git { mut fetch, interval }) = git {
        poll(&sender, interval, move || Some(fetch().map_err(|error| format!("{error:#}"))));
    }
    if !folders.is_empty() {
        let (mut watcher, mut settling) = (Watcher::new(folders), Debouncer::default());
        poll(&sender, FOLDER_INTERVAL, move || {
            settling.offer(watcher.poll(), Instant::now()).map(|outcome| outcome.map_err(|error| error.to_string()))
        });
    }
    receiver
}

/// Adds a part, and passes on what `look` finds whenever that is something else.
fn poll(sender: &watch::Sender<Parts>, interval: Duration, mut look: impl FnMut() -> Polled + Send + 'static) {
    let position = sender.borrow().0.len();
    sender.send_modify(|parts| parts.0.push(None));
    let sender = sender.clone();
    std::thread::spawn(move || {
        while !sender.is_closed() {
            if let Some(found) = look() {
                sender.send_if_modified(|parts| {
                    let differs = |part: &&mut Polled| part.as_ref().map(identity) != Some(identity(&found));
                    parts.0.get_mut(position).filter(differs).map(|part| *part = Some(found.clone())).is_some()
                });
            }
            std::thread::sleep(interval);
        }
    });
}

fn identity(outcome: &Result<Snapshot, String>) -> Result<&str, &String> {
    outcome.as_ref().map(|snapshot| snapshot.revision.as_str())
}

/// Holds each change back until no other has followed it for a while. The state at the start passes at once.
struct Debouncer<T> {
    has_started: bool,
    held: Option<(T, Instant)>,
}

impl<T> Default for Debouncer<T> {
    fn default() -> Self {
        Self { has_started: false, held: None }
    }
}

impl<T> Debouncer<T> {
    fn offer(&mut self, change: Option<T>, now: Instant) -> Option<T> {
        if !std::mem::replace(&mut self.has_started, true) {
            return change;
        }
        if let Some(change) = change {
            self.held = Some((change, now));
        }
        self.held.take_if(|(_, since)| now - *since >= SETTLING_TIME).map(|(change, _)| change)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::SourceFile;

    #[test]
    fn git_and_folders_make_one_revision_only_when_both_have_loaded() {
        let part = |name: &str| {
            Some(Ok(Snapshot {
                revision: name.into(),
                ..Snapshot::from_files(vec![SourceFile::new(name, String::new())])
            }))
        };
        let whole = Parts(vec![part("commit"), part("a")]).whole().unwrap().unwrap();
        assert_eq!((&*whole.revision, &*whole.files[0].path, &*whole.files[1].path), ("commit+a", "a", "commit"));
        assert!(Parts(vec![None, part("a")]).whole().is_none());
        assert_eq!(Parts(vec![None, Some(Err("broken".into()))]).whole().unwrap().err().unwrap(), "broken");
    }

    #[test]
    fn only_a_state_that_lasts_is_passed_on() {
        let (mut settling, start) = (Debouncer::default(), Instant::now());
        let polls = [(0, Some("first")), (200, Some("half")), (1_000, None), (1_100, Some("whole")), (2_000, None)];
        let polls = polls.into_iter().chain([(2_100, None), (9_000, None)]);
        let passed =
            polls.filter_map(|(at, change)| Some((at, settling.offer(change, start + Duration::from_millis(at))?)));
        assert_eq!(passed.collect::<Vec<_>>(), [(0, "first"), (2_100, "whole")]);
    }
}
