//! Manifests from files, folders and standard input, read as kubectl reads them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::{Diagnostic, Diagnostics, SourceFile};
use crate::json::Json;
use crate::kind::Kind;
use crate::source::{Wanted, walk};
use crate::yaml::{self, Node, Value};

pub struct Manifest {
    pub object: Json,
    pub path: Arc<str>,
    pub line: usize,
}

/// Reads files, folders and `-`, with Lists taken apart.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>, Diagnostics> {
    let (mut manifests, mut problems) = (Vec::new(), Vec::new());
    for group in paths.chunk_by(|left, right| !is_stdin(left) && !is_stdin(right)) {
        let files = if group.iter().any(|path| is_stdin(path)) {
            vec![read_stdin()]
        } else {
            walk(group, Wanted::Manifests, &mut problems).iter().map(|found| found.read(u64::MAX)).collect()
        };
        for file in files {
            match file {
                Ok(file) => manifests.extend(parse(&file, &mut problems)),
                Err(problem) => problems.push(problem),
            }
        }
    }
    if problems.is_empty() { Ok(manifests) } else { Err(Diagnostics(problems)) }
}

/// The manifests in one decoded file.
pub fn parse(file: &Arc<SourceFile>, problems: &mut Vec<Diagnostic>) -> Vec<Manifest> {
    let mut manifests = Vec::new();
    let syntax = yaml::for_each_manifest(file, |document| collect(file, &document, None, &mut manifests, problems));
    problems.extend(syntax);
    manifests
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn read_stdin() -> Result<Arc<SourceFile>, Diagnostic> {
    const NAME: &str = "<stdin>";
    let mut bytes = Vec::new();
    match std::io::stdin().read_to_end(&mut bytes) {
        Ok(_) => yaml::decode(NAME, bytes),
        Err(error) => Err(Diagnostic::about_path(NAME, format!("cannot read it: {error}"))),
    }
}

fn collect(
    file: &Arc<SourceFile>,
    node: &Node,
    list: Option<&Node>,
    manifests: &mut Vec<Manifest>,
    problems: &mut Vec<Diagnostic>,
) {
    if let Some(items) = list_items(node) {
        return items.iter().for_each(|item| collect(file, item, Some(node), manifests, problems));
    }
    let mut object = node.to_json();
    // The API server leaves the type out of the items of a PodList and its like.
    if let Some(list) = list.filter(|_| object.get("kind").is_none() && object.get("apiVersion").is_none()) {
        object.set_at(&["apiVersion"], field(list, "apiVersion").into());
        object.set_at(&["kind"], field(list, "kind").trim_end_matches("List").into());
    }
    match fault(&object) {
        None => manifests.push(Manifest { object, path: file.path.clone(), line: file.position(node.span.start).0 }),
        Some((message, help)) => problems.push(Diagnostic::error(file, node.span.clone(), message).with_help(help)),
    }
}

fn field<'a>(node: &'a Node, name: &str) -> &'a str {
    node.get(name).and_then(Node::text).map_or("", |text| text)
}

fn list_items(node: &Node) -> Option<&[Node]> {
    let kind = field(node, "kind");
    match node.get("items").map(|items| &items.value) {
        Some(Value::List(items)) if kind.ends_with("List") => Some(items),
        Some(Value::Scalar { json, .. }) if kind.ends_with("List") && json.is_null() => Some(&[]),
        None if kind == "List" => Some(&[]),
        _ => None,
    }
}

/// Why this cannot be sent to an API server, and a likely fix.
fn fault(object: &Json) -> Option<(String, &'static str)> {
    if !object.is_object() {
        let help = "separate objects with `---`, or put them under `items` of a `kind: List`";
        return Some((format!("a manifest is a map, and this is {}", object.type_name()), help));
    }
    // The type of a review follows from its content.
    if object.field("request").is_object() && object.get("kind").is_none() {
        return None;
    }
    if let Some(missing) = ["kind", "apiVersion"].into_iter().find(|name| object.str_at(&[name]).is_empty()) {
        return Some((format!("the object has no `{missing}`"), "every manifest needs `apiVersion` and `kind`"));
    }
    // No policy would match it, and the manifest would pass for one that they have nothing against.
    if is_misspelt(&Kind::of(object)) {
        let message = format!("there is no kind {}", object.field("kind"));
        return Some((message, "a kind is one word with exact capitals, as in `Pod` or `StorageClass`"));
    }
    let metadata = object.field("metadata");
    let names = ["name", "namespace", "generateName"].map(|name| ("", name, metadata.field(name)));
    let entries = [("labels.", "labels"), ("annotations.", "annotations")].into_iter().flat_map(|(prefix, map)| {
        metadata.field(map).fields().iter().map(move |(key, value)| (prefix, key.as_str(), value))
    });
    let (prefix, key, value) =
        names.into_iter().chain(entries).find(|(_, _, value)| value.as_str().is_none() && !value.is_null())?;
    let message = format!("`metadata.{prefix}{key}` must be a string, but YAML reads it as {}", value.type_name());
    Some((message, "put the value in quotes"))
}

fn is_misspelt(kind: &Kind) -> bool {
    let suggests_itself = |hint: String| hint.to_lowercase().contains(&format!("`{}`", kind.name.to_lowercase()));
    !kind.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        || !kind.group.contains('.') && Kind::parse(&kind.name).is_err_and(suggests_itself)
}
