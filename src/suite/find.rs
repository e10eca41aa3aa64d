//! Finds the tests under a path, and the policies that they are about.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{KIND, Suite};
use crate::diagnostic::{Diagnostic, Diagnostics, SourceFile};
use crate::form::API_VERSION;
use crate::policy::{document_kinds, resembles_api_version};
use crate::reader::Reader;
use crate::source::{MAX_FILE_BYTES, Wanted, is_rego, walk};
use crate::yaml::{self, Node};

const DEFAULT_POLICIES: &str = "policies";
const USHER_GROUP: &str = "usher.dev/";
const GATOR_GROUP: &str = "test.gatekeeper.sh/";

#[derive(Default)]
pub struct Tests {
    pub suites: Vec<Suite>,
    pub rego: Vec<Arc<SourceFile>>,
    pub gator: Vec<(PathBuf, Arc<SourceFile>, Node)>,
}

impl Tests {
    pub fn find(paths: &[PathBuf]) -> Result<Self, Diagnostics> {
        let (mut tests, mut problems) = (Self::default(), Vec::new());
        for found in walk(paths, Wanted::PoliciesAndTests, &mut problems) {
            match found.read(MAX_FILE_BYTES) {
                Ok(file) if file.path.to_ascii_lowercase().ends_with("_test.rego") => tests.rego.push(file),
                Ok(file) if !is_rego(&file) => tests.add_documents(&found.path, &file, &mut problems),
                Ok(_) => {}
                Err(problem) => problems.push(problem),
            }
        }
        if problems.iter().any(Diagnostic::is_error) { Err(Diagnostics(problems)) } else { Ok(tests) }
    }

    fn add_documents(&mut self, path: &Path, file: &Arc<SourceFile>, problems: &mut Vec<Diagnostic>) {
        // Other files may be fixtures that are broken on purpose, or templates that are not YAML yet.
        if ![KIND, "usher.dev/v", GATOR_GROUP].iter().any(|sign| file.text.contains(sign)) {
            return;
        }
        for document in yaml::parse(file, problems) {
            let mut reader = Reader::new(file, problems);
            match (document.str_of("apiVersion"), document.str_of("kind")) {
                (version, "Suite") if version.starts_with(GATOR_GROUP) => {
                    self.gator.push((path.into(), file.clone(), document))
                }
                (version, KIND) if !version.contains('/') || resembles_api_version(version) => {
                    self.suites.extend(Suite::read(&mut reader, &document, folder_of(path)));
                }
                (version, kind) if version.starts_with(USHER_GROUP) && !document_kinds().contains(&kind) => {
                    let span = &document.get("kind").unwrap_or(&document).span;
                    reader.unknown(span, format!("unknown kind `{kind}`"), kind, &document_kinds());
                }
                _ => {}
            }
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    let folder = if path.is_dir() { Some(path) } else { path.parent() };
    folder.filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The real path of the folder that the tests at `path` belong to: their own if it has policies, or else the one
/// that has their `tests` folder.
pub fn home_of(path: &Path) -> Option<PathBuf> {
    let folder = folder_of(path).canonicalize().ok()?;
    let above_tests = folder.ancestors().find(|ancestor| ancestor.ends_with("tests")).and_then(Path::parent);
    let candidates = [Some(&*folder), above_tests].into_iter().flatten();
    let candidates: Vec<_> = candidates.flat_map(|folder| [folder.join(DEFAULT_POLICIES), folder.into()]).collect();
    // Rego alone may be the helpers of a test.
    [has_policy, |file: &Arc<SourceFile>| is_rego(file)]
        .into_iter()
        .find_map(|counts| candidates.iter().find(|folder| has_file(folder, counts)).cloned())
}

/// The policy source for the tests at `path`, where the user names none. A part of `./policies` is tested with the
/// rest, as it will be served.
pub fn policies_for(path: &Path) -> PathBuf {
    let default = Path::new(DEFAULT_POLICIES);
    let is_in_default = |home: &PathBuf| default.canonicalize().is_ok_and(|default| home.starts_with(default));
    let Some(home) = home_of(path).filter(|home| !is_in_default(home)) else { return default.into() };
    match std::env::current_dir().and_then(std::fs::canonicalize).ok().and_then(|here| home.strip_prefix(here).ok()) {
        Some(relative) => Path::new(".").join(relative),
        None => home,
    }
}

fn has_file(folder: &Path, counts: fn(&Arc<SourceFile>) -> bool) -> bool {
    let found = walk(&[folder.into()], Wanted::Policies, &mut Vec::new());
    found.iter().filter_map(|found| found.read(MAX_FILE_BYTES).ok()).any(|file| counts(&file))
}

fn has_policy(file: &Arc<SourceFile>) -> bool {
    let is_policy = |document: &Node| {
        let version = document.str_of("apiVersion");
        version.starts_with(USHER_GROUP) && document.str_of("kind") == "Policy"
            || crate::gatekeeper::owns(version) && !version.starts_with(GATOR_GROUP)
    };
    // A policy that does not parse is one all the same, and its error is what the user needs to see.
    let mut faults = Vec::new();
    !is_rego(file)
        && (yaml::parse(file, &mut faults).iter().any(is_policy)
            || !faults.is_empty() && file.text.contains(API_VERSION))
}
