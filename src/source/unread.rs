//! Files among the policies that give none, although their author probably means them to.

use std::path::PathBuf;

use super::walk::{Wanted, walk};
use super::{MAX_FILE_BYTES, Snapshot};
use crate::diagnostic::Diagnostic;

const EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "rego"];
/// The endings of documents, of backups, and of files that are switched off on purpose.
const MEANT_TO_BE_SKIPPED: [&str; 14] = [
    "~",
    ".adoc",
    ".bak",
    ".disabled",
    ".example",
    ".md",
    ".off",
    ".old",
    ".orig",
    ".rej",
    ".rst",
    ".sample",
    ".save",
    ".swp",
];

/// A warning for each file in `paths` that is empty, or is skipped for its name and looks like a policy.
pub fn unread_files(paths: &[PathBuf], snapshot: &Snapshot) -> Vec<Diagnostic> {
    let blank = snapshot
        .blank_files()
        .map(|path| Diagnostic::about_path(path, "the file is empty").with_help("delete it, or write a comment in it"));
    let folders: Vec<PathBuf> = paths.iter().filter(|path| path.is_dir()).cloned().collect();
    let skipped = walk(&folders, Wanted::NotPolicies, &mut Vec::new()).into_iter().filter_map(|found| {
        let name = found.path.file_name()?.to_string_lossy().to_ascii_lowercase();
        if paths.contains(&found.path) || MEANT_TO_BE_SKIPPED.iter().any(|ending| name.trim_end().ends_with(ending)) {
            return None;
        }
        let file = found.read(MAX_FILE_BYTES).ok()?;
        let warning = Diagnostic::about_path(&file.path, "this looks like a policy, but is not loaded for its name")
            .with_help("let the name end in .yaml, .yml, .json or .rego; or in .disabled, if it is not to be loaded");
        (has_slip(&name) || file.text.lines().any(starts_a_policy)).then_some(warning)
    });
    blank.chain(skipped).map(Diagnostic::into_warning).collect()
}

/// `b.yaml.txt`, `d.yalm` or `e.yaml `.
fn has_slip(name: &str) -> bool {
    let is_near =
        |part: &str| EXTENSIONS.iter().any(|known| strsim::osa_distance(part.trim(), known) <= known.len() / 4);
    name.split('.').skip(1).any(is_near)
}

fn starts_a_policy(line: &str) -> bool {
    line.starts_with("apiVersion:") && (line.contains("usher.dev/") || line.contains(".gatekeeper.sh/"))
}
