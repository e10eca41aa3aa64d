//! Manifests from files, folders and standard input, read as kubectl reads them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::catalog::Kind;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::json::Json;
use crate::source::{Wanted, walk};
use crate::yaml::{self, Node, Value};

pub struct Manifest {
    pub object: Json,
    pub path: Arc<str>,
    pub line: usize,
}

/// Reads what it can of files, folders and `-`, with Lists taken apart, and reports the rest.
pub fn read(paths: &[PathBuf], problems: &mut Vec<Diagnostic>) -> Vec<Manifest> {
    let mut manifests = Vec::new();
    for group in paths.chunk_by(|left, right| !is_stdin(left) && !is_stdin(right)) {
        let files = if group.iter().any(|path| is_stdin(path)) {
            vec![read_stdin()]
        } else {
            walk(group, Wanted::Manifests, problems).iter().map(|found| found.read(u64::MAX)).collect()
        };
        for file in files {
            match file {
                Ok(file) => manifests.extend(parse(&file, problems)),
                Err(problem) => problems.push(problem),
            }
        }
    }
    manifests
}

/// The manifests in one decoded file.
pub fn parse(file: &Arc<SourceFile>, problems: &mut Vec<Diagnostic>) -> Vec<Manifest> {
    let (runs, syntax) = yaml::collect_manifests(file, |run: &mut Collector, document| run.add(file, &document, None));
    let mut manifests = Vec::new();
    for run in runs {
        manifests.extend(run.manifests);
        problems.extend(run.problems);
    }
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

#[derive(Default)]
struct Collector {
    problems: Vec<Diagnostic>,
    manifests: Vec<Manifest>,
    /// Where the last manifest started. Counting on from there stays linear for a List on one long line.
    offset: usize,
    lines_before: usize,
}

impl Collector {
    fn add(&mut self, file: &Arc<SourceFile>, node: &Node, list: Option<&Node>) {
        if let Some(items) = list_items(node) {
            return items.iter().for_each(|item| self.add(file, item, Some(node)));
        }
        let mut object = node.to_json();
        // The API server leaves the type out of the items of a PodList and its like.
        if let Some(list) = list.filter(|_| object.get("kind").is_none() && object.get("apiVersion").is_none()) {
            object.set_at(&["apiVersion"], list.str_of("apiVersion").into());
            object.set_at(&["kind"], list.str_of("kind").strip_suffix("List").unwrap_or_default().into());
        }
        if let Some((message, help)) = fault(&object) {
            return self.problems.push(Diagnostic::error(file, node.span.clone(), message).with_help(help));
        }
        if let Some(between) = file.text.get(self.offset..node.span.start) {
            self.lines_before += between.bytes().filter(|byte| *byte == b'\n').count();
            self.offset = node.span.start;
        }
        self.manifests.push(Manifest { object, path: file.path.clone(), line: self.lines_before + 1 });
    }
}

fn list_items(node: &Node) -> Option<&[Node]> {
    let kind = Some(node.str_of("kind")).filter(|kind| !kind.eq_ignore_ascii_case("list")).unwrap_or("List");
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
    let kind = Kind::from_object(object);
    let meant = kind.meant();
    if meant.as_ref().is_some_and(|meant| meant.name == kind.name) {
        let message = format!("there is no kind {} in {}", object.field("kind"), object.field("apiVersion"));
        return Some((message, "`kubectl api-resources` shows each kind's `apiVersion`"));
    }
    if meant.is_some() || !kind.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_taken_apart_and_each_item_knows_its_line() {
        let text = "kind: List\nitems: []\n---\napiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}\n\n\
                    - {apiVersion: v1, kind: Node}\n---\n{apiVersion: a.b/v1, kind: AllowList}\n\
                    ---\n{apiVersion: a.b/v1, kind: AllowListList, items: [{}]}\n";
        let mut problems = Vec::new();
        let manifests = parse(&SourceFile::new("a.yaml", text.into()), &mut problems);
        let found: Vec<_> = manifests.iter().map(|each| (each.object.str_at(&["kind"]), each.line)).collect();
        assert_eq!(found, [("Pod", 7), ("Node", 9), ("AllowList", 11), ("AllowList", 13)], "{problems:?}");
    }

    #[test]
    fn a_list_in_other_capitals_hides_no_items() {
        let text = "{apiVersion: v1, kind: LIST, items: [{apiVersion: v1, kind: Node}]}";
        let manifests = parse(&SourceFile::new("a.yaml", text.into()), &mut Vec::new());
        assert_eq!(Vec::from_iter(manifests.iter().map(|each| each.object.str_at(&["kind"]))), ["Node"]);
    }

    #[test]
    fn a_kind_that_no_api_server_has_is_refused() {
        for (api_version, kind, reason) in [
            ("storage.k8s.io/v1", "Storageclass", r#"there is no kind "Storageclass" (a kind is one word"#),
            ("v1", "pod", r#"there is no kind "pod""#),
            ("v1", "Deployment", r#"there is no kind "Deployment" in "v1""#),
        ] {
            let (text, mut problems) = (format!("{{apiVersion: {api_version}, kind: {kind}}}"), Vec::new());
            parse(&SourceFile::new("a.yaml", text), &mut problems);
            assert!(format!("{problems:?}").contains(reason), "{problems:?}");
        }
    }

    #[test]
    fn a_large_file_gives_what_its_documents_give_one_by_one() {
        let document = |number: usize| match number % 100 {
            17 => "kind: [\n".into(),
            42 => "kind: Pod\n".into(),
            _ => format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: a{number}}}\n# {}\n", "-".repeat(1_000)),
        };
        let file = SourceFile::new("a.yaml", (0..700).map(document).collect::<Vec<String>>().join("---\n"));
        let (mut expected, mut problems) = (Collector::default(), Vec::new());
        let syntax = yaml::for_each_manifest(&file, |document| expected.add(&file, &document, None));
        let manifests = parse(&file, &mut problems);

        let contents = |all: &[Manifest]| all.iter().map(|each| (each.line, each.object.clone())).collect::<Vec<_>>();
        assert_eq!((manifests.len(), contents(&manifests)), (686, contents(&expected.manifests)));
        let said = |all: &[Diagnostic]| all.iter().map(ToString::to_string).collect::<Vec<_>>();
        assert_eq!((problems.len(), said(&problems)), (14, [said(&expected.problems), said(&syntax)].concat()));
    }
}
