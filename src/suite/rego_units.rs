//! Which Rego files a Rego test can see.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::{Diagnostics, SourceFile};
use crate::form::API_VERSION;
use crate::rego::{self, TestOutcome};
use crate::source::{Snapshot, is_rego};

/// Runs the tests with all of the source's Rego, as it will be served. A tree of Gatekeeper templates' sources is
/// no policy source: each folder is a program of its own, and they reuse package names.
pub fn run_rego_tests(snapshot: &Snapshot, tests: &[Arc<SourceFile>]) -> Result<Vec<TestOutcome>, Diagnostics> {
    let library: Vec<_> = snapshot.files.iter().filter(|file| is_rego(file)).cloned().collect();
    if snapshot.files.iter().any(|file| file.text.contains(API_VERSION)) || !reuses_a_package(&library) {
        return rego::run_tests(&library, tests);
    }
    let mut outcomes = Vec::new();
    for folder in tests.iter().map(|file| folder_of(file)).collect::<BTreeSet<_>>() {
        let within = |files: &[Arc<SourceFile>]| -> Vec<_> {
            files.iter().filter(|file| folder_of(file) == folder).cloned().collect()
        };
        outcomes.extend(rego::run_tests(&within(&library), &within(tests))?);
    }
    Ok(outcomes)
}

fn reuses_a_package(library: &[Arc<SourceFile>]) -> bool {
    let mut folders = HashMap::new();
    library.iter().any(|file| {
        let package = file.text.lines().find_map(|line| line.strip_prefix("package ")).map(str::trim);
        *folders.entry(package).or_insert_with(|| folder_of(file)) != folder_of(file)
    })
}

/// Its real path, since tests and library may have been reached by different ones.
fn folder_of(file: &SourceFile) -> Option<PathBuf> {
    Path::new(".").join(&*file.path).parent()?.canonicalize().ok()
}
