//! The objects in a suite, each written out or named by its file.

use std::path::Path;

use crate::diagnostic::{Diagnostic, SourceFile};
use crate::json::Json;
use crate::json::merged;
use crate::manifest;
use crate::reader::Reader;
use crate::yaml::Node;

pub(super) fn map(reader: &mut Reader<'_>, node: &Node) -> Option<Json> {
    reader.entries(node).map(|_| node.to_json())
}

/// A map, merged into `base`, or the one manifest in the file that the node names.
pub(super) fn map_or_file(reader: &mut Reader<'_>, node: &Node, folder: &Path, base: &Json) -> Option<Json> {
    match node.text() {
        Some(path) => files(reader, node, &folder.join(path.as_str())).and_then(|all| only_one(reader, node, all)),
        None if base.is_null() => map(reader, node),
        None => map(reader, node).map(|patch| merged(base, &patch)),
    }
}

pub(super) fn single(reader: &mut Reader<'_>, node: &Node, object: &Json) -> Option<Json> {
    manifests(reader, node, object).and_then(|all| only_one(reader, node, all))
}

fn only_one(reader: &mut Reader<'_>, node: &Node, mut objects: Vec<Json>) -> Option<Json> {
    if objects.len() != 1 {
        reader.error(&node.span, format!("expected one object, found {}", objects.len()));
        return None;
    }
    objects.pop()
}

pub(super) fn files(reader: &mut Reader<'_>, node: &Node, path: &Path) -> Option<Vec<Json>> {
    if !path.exists() {
        let message = format!("there is no file {}", path.display());
        reader.error_with_help(&node.span, message, "text here is a path, relative to the suite's folder");
        return None;
    }
    let mut problems = Vec::new();
    let manifests = manifest::read(&[path.into()], &mut problems);
    if problems.iter().any(Diagnostic::is_error) {
        reader.problems.extend(problems);
        return None;
    }
    Some(manifests.into_iter().map(|manifest| manifest.object).collect())
}

/// Holds an object from the suite to the rules for a manifest file, and reports faults at `node`.
pub(super) fn manifests(reader: &mut Reader<'_>, node: &Node, object: &Json) -> Option<Vec<Json>> {
    let mut faults = Vec::new();
    let manifests = manifest::parse(&SourceFile::new(&reader.file.path, object.to_string()), &mut faults);
    for fault in &faults {
        match &fault.help {
            Some(help) => reader.error_with_help(&node.span, &fault.message, help),
            None => reader.error(&node.span, &fault.message),
        }
    }
    faults.is_empty().then(|| manifests.into_iter().map(|manifest| manifest.object).collect())
}
