//! Finds the files in folder trees.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::{Diagnostic, SourceFile};
use crate::yaml;

/// The link through which the kubelet swaps all files of a ConfigMap at once.
const VOLUME_DATA: &str = "..data";
pub(super) const MAX_FOLDER_DEPTH: usize = 64;

/// Which files a walk is after. A file that is named directly is always taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    /// YAML, JSON and Rego, without `tests` folders and `*_test.rego`.
    Policies,
    /// YAML, JSON and Rego, with them.
    PoliciesAndTests,
    /// YAML and JSON.
    Manifests,
    /// The files in policy folders that have another extension.
    NotPolicies,
}

impl Wanted {
    pub(super) fn folder(self, name: &str) -> bool {
        !(name.starts_with('.') || matches!(self, Self::Policies | Self::NotPolicies) && name == "tests")
    }

    pub(super) fn file(self, name: &str) -> bool {
        match name.to_ascii_lowercase().rsplit_once('.') {
            _ if name.starts_with('.') => false,
            Some(("kustomization", "yaml" | "yml")) => false,
            _ if self == Self::NotPolicies => !Self::PoliciesAndTests.file(name),
            Some((_, "yaml" | "yml" | "json")) => true,
            Some((stem, "rego")) if stem.ends_with("_test") => self == Self::PoliciesAndTests,
            Some((_, "rego")) => self != Self::Manifests,
            _ => false,
        }
    }

    /// Whether a link that leads nowhere may have stood for something wanted.
    pub(super) fn broken_link(self, name: &str) -> bool {
        self.file(name) || self.folder(name) && !name.contains('.')
    }
}

/// Whether a walk of a policy folder takes the file at this path within it.
pub fn is_policy_file(path: &Path) -> bool {
    let mut names = path.iter().map(|name| name.to_string_lossy());
    names.next_back().is_some_and(|name| Wanted::Policies.file(&name))
        && names.all(|name| Wanted::Policies.folder(&name))
}

pub struct Found {
    /// The path by which the walk came here.
    pub path: PathBuf,
    /// The path without links.
    pub real_path: PathBuf,
    pub(super) metadata: Metadata,
}

impl Found {
    /// The decoded file, if it has at most `limit` bytes.
    pub fn read(&self, limit: u64) -> Result<Arc<SourceFile>, Diagnostic> {
        let mut bytes = Vec::with_capacity(self.metadata.len().min(super::MAX_FILE_BYTES) as usize);
        let read =
            File::open(&self.real_path).and_then(|file| file.take(limit.saturating_add(1)).read_to_end(&mut bytes));
        read.map_err(|error| unreadable(&self.path, &error))?;
        if bytes.len() as u64 > limit {
            return Err(super::too_large(&shown(&self.path), limit));
        }
        yaml::decode(&shown(&self.path), bytes)
    }
}

/// The wanted files in these files and folders, each once, in the order of the arguments and then of names.
pub fn walk(paths: &[PathBuf], wanted: Wanted, problems: &mut Vec<Diagnostic>) -> Vec<Found> {
    let mut walker = Walker { wanted, problems, found: Vec::new(), seen: HashSet::new(), ancestors: Vec::new() };
    for path in paths {
        match fs::metadata(path) {
            // A pipe such as /dev/fd/63 has no real path.
            Ok(metadata) => walker.visit(path, fs::canonicalize(path).unwrap_or_else(|_| path.clone()), metadata),
            Err(error) => walker.problems.push(unreadable(path, &error)),
        }
    }
    walker.found
}

struct Walker<'a> {
    wanted: Wanted,
    problems: &'a mut Vec<Diagnostic>,
    found: Vec<Found>,
    seen: HashSet<PathBuf>,
    ancestors: Vec<PathBuf>,
}

impl Walker<'_> {
    fn visit(&mut self, path: &Path, real_path: PathBuf, metadata: Metadata) {
        if self.ancestors.contains(&real_path) {
            return self.problems.push(link_loop(&shown(path)));
        }
        if self.ancestors.len() > MAX_FOLDER_DEPTH {
            return self.problems.push(too_deep(&shown(path)));
        }
        if !self.seen.insert(real_path.clone()) {
            return;
        }
        if !metadata.is_dir() {
            return self.found.push(Found { path: path.into(), real_path, metadata });
        }
        match entries(&real_path) {
            Ok(entries) => {
                self.ancestors.push(real_path);
                entries.into_iter().for_each(|(name, place)| self.visit_entry(&path.join(name), place));
                self.ancestors.pop();
            }
            Err(error) => self.problems.push(unreadable(path, &error)),
        }
    }

    fn visit_entry(&mut self, path: &Path, place: PathBuf) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match follow(&place) {
            Ok((real_path, metadata)) if metadata.is_dir() => {
                if self.wanted.folder(&name) {
                    self.visit(path, real_path, metadata);
                }
            }
            Ok(_) if !self.wanted.file(&name) => {}
            Ok((real_path, metadata)) if metadata.is_file() => self.visit(path, real_path, metadata),
            Ok(_) => self.problems.push(Diagnostic::about_path(&shown(path), "this is a pipe or a device, not a file")),
            Err(_) if !self.wanted.broken_link(&name) => {}
            Err(error) => self.problems.push(match fs::read_link(&place) {
                Ok(target) => {
                    let message = format!("cannot follow the symbolic link to {}: {error}", target.display());
                    Diagnostic::about_path(&shown(path), message)
                }
                Err(_) => unreadable(path, &error),
            }),
        }
    }
}

fn follow(place: &Path) -> io::Result<(PathBuf, Metadata)> {
    let metadata = fs::symlink_metadata(place)?;
    if !metadata.is_symlink() {
        return Ok((place.into(), metadata));
    }
    let real_path = fs::canonicalize(place)?;
    let metadata = fs::metadata(&real_path)?;
    Ok((real_path, metadata))
}

/// A folder's visible entries, and where each is.
fn entries(folder: &Path) -> io::Result<BTreeMap<OsString, PathBuf>> {
    let list = |folder: &Path| -> io::Result<BTreeMap<_, _>> {
        fs::read_dir(folder)?.map(|entry| entry.map(|entry| (entry.file_name(), entry.path()))).collect()
    };
    let mut entries = list(folder)?;
    // The kubelet adds and removes the visible links only after the swap, so they can be those of neither revision.
    if folder.join(VOLUME_DATA).is_symlink() {
        let is_own = |place: &Path| match fs::read_link(place) {
            Ok(target) => !target.starts_with(VOLUME_DATA),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        };
        entries.retain(|_, place| is_own(place));
        entries.extend(list(&fs::canonicalize(folder.join(VOLUME_DATA))?)?);
    }
    entries.retain(|name, _| !name.as_encoded_bytes().starts_with(b"."));
    Ok(entries)
}

fn shown(path: &Path) -> String {
    let short = path.strip_prefix(".").ok().filter(|rest| !rest.as_os_str().is_empty());
    short.unwrap_or(path).to_string_lossy().into()
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    let message = match error.kind() {
        io::ErrorKind::NotFound => "no such file or folder".into(),
        _ => format!("cannot read it: {error}"),
    };
    Diagnostic::about_path(&shown(path), message)
}

pub(super) fn link_loop(path: &str) -> Diagnostic {
    Diagnostic::about_path(path, "a loop of symbolic links: this leads back to a folder that contains it")
        .with_help("remove the link")
}

pub(super) fn too_deep(path: &str) -> Diagnostic {
    Diagnostic::about_path(path, format!("folders are nested more than {MAX_FOLDER_DEPTH} levels deep"))
}
