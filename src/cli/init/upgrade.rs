//! What must be written to bring a copy of a pack up to date, so that nothing that its owner wrote is lost.
//!
//! A copy has a list of the digests of its parts as they were written. A part that differs from it has been edited.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;
use include_dir::{Dir, DirEntry};
use ring::digest::{SHA256, digest};

use crate::diagnostic::Diagnostic;
use crate::form::API_VERSION;
use crate::json::Json;
use crate::policy::settings::{KIND, REPLACED_FIELDS};
use crate::text::hex;
use crate::yaml::{self, Node, Value};

const DIGESTS: &str = ".digests";
/// Of the packs of the first release, which wrote no list.
const FIRST_DIGESTS: &str = include_str!("first-digests.txt");

pub struct Upgrade {
    pub files: Vec<File>,
    /// The files with edits that no setting can say.
    pub edited: Vec<PathBuf>,
    /// The file of settings, if it stays as it is.
    pub kept: Option<PathBuf>,
}

pub struct File {
    pub path: PathBuf,
    pub before: Option<String>,
    pub text: String,
}

/// A file, or a piece of a policy: one that Settings can give, or all the rest.
struct Part {
    file: PathBuf,
    /// For a piece: the policy's name, and then the path of the setting if it is one.
    setting: Vec<String>,
    value: Json,
}

/// By a name that stays the same from release to release.
type Parts = BTreeMap<String, Part>;

/// `folder` is the one that holds the packs.
pub fn plan(pack: &Dir<'_>, folder: &Path) -> anyhow::Result<Upgrade> {
    let name = pack.path().to_string_lossy();
    let (settings_path, digests_path) = (pack.path().join(format!("{name}-settings.yaml")), pack.path().join(DIGESTS));
    let mut new_files = files_of(pack);
    let template = new_files.remove(&settings_path);
    let mut old_files = BTreeMap::new();
    for path in new_files.keys() {
        old_files.extend(read(&folder.join(path))?.map(|text| (path.clone(), text)));
    }
    let (old, new) = (parts(&old_files), parts(&new_files));
    let (digests, settings) = (read(&folder.join(&digests_path))?, read(&folder.join(&settings_path))?);
    let written: BTreeMap<&str, &str> = digests
        .as_deref()
        .unwrap_or(FIRST_DIGESTS)
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(digest, name)| (name, digest))
        .collect();
    let is_edited = |name: &str, part: &Part| {
        written.get(name) != Some(&&*digest_of(part)) && new.get(name).is_none_or(|new| new.value != part.value)
    };

    let (mut carried, mut edited, mut has_edited_settings) = (Json::empty_object(), BTreeSet::new(), false);
    for (name, part) in &old {
        let has_left_the_policy = || part.setting.get(1).is_some_and(|key| key == "params") && !new.contains_key(name);
        let is_setting = part.setting.len() > 1
            && part.setting.first().is_some_and(|policy| new.contains_key(&key(pack.path(), &[policy])));
        if is_setting && (is_edited(name, part) || has_left_the_policy()) {
            has_edited_settings |= is_edited(name, part);
            carried.set_at(&path_of(part), part.value.clone());
        } else if is_edited(name, part) {
            edited.insert(folder.join(&part.file));
        }
    }
    // Where no policy can be read, the copy is new or broken, and nothing was removed on purpose.
    let has_policies = old.values().any(|part| !part.setting.is_empty()) && !old.values().any(is_unreadable);
    for (_, part) in
        new.iter().filter(|(name, _)| has_policies && written.contains_key(&***name) && !old.contains_key(*name))
    {
        let (path, is_present) = (path_of(part), |policy| old.contains_key(&key(pack.path(), &[policy])));
        match path.as_slice() {
            [policy] => carried.set_at(&[policy, "enabled"], false.into()),
            [policy, "match" | "params", _] if is_present(policy) => carried.set_at(&path, Json::NULL),
            [policy, _] if is_present(policy) => !edited.insert(folder.join(&part.file)),
            _ => continue,
        };
        has_edited_settings = true;
    }

    let file = |path: &Path, before: Option<String>, text: String| File { path: folder.join(path), before, text };
    let text = match &settings {
        None if !has_edited_settings => template,
        None => Some(document(&name, carried, template.as_deref())),
        Some(present) => without_those_in(present, carried).map(|rest| {
            let name = format!("{name}-{:.8}", hex(digest(&SHA256, rest.to_string().as_bytes()).as_ref()));
            format!("{}\n---\n{}", present.trim_end(), document(&name, rest, None))
        }),
    };
    let kept = settings.as_ref().filter(|_| text.is_none()).map(|_| folder.join(&settings_path));
    // The settings go first, so that a failure midway loses none.
    let mut files = Vec::from_iter(text.map(|text| file(&settings_path, settings, text)));
    files.extend(new_files.into_iter().map(|(path, text)| file(&path, old_files.remove(&path), text)));
    files.push(file(&digests_path, digests, listing(&new)));
    files.retain(|file| file.before.as_ref() != Some(&file.text));
    Ok(Upgrade { files, edited: edited.into_iter().collect(), kept })
}

impl File {
    /// Whether its difference would tell a reader nothing.
    pub fn is_list_of_digests(&self) -> bool {
        self.path.ends_with(DIGESTS)
    }
}

fn files_of(folder: &Dir<'_>) -> BTreeMap<PathBuf, String> {
    let of_entry = |entry: &DirEntry<'_>| match entry {
        DirEntry::Dir(inner) => files_of(inner),
        DirEntry::File(file) => [(file.path().into(), String::from_utf8_lossy(file.contents()).into())].into(),
    };
    folder.entries().iter().flat_map(of_entry).collect()
}

/// With Unix line endings, whichever Git or an editor has given it.
fn read(path: &Path) -> anyhow::Result<Option<String>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let file = yaml::decode(&path.to_string_lossy(), bytes).map_err(crate::diagnostic::Diagnostics::from)?;
    Ok(Some(file.text.replace("\r\n", "\n")))
}

fn documents(text: &str) -> Option<Vec<Node>> {
    let mut problems = Vec::new();
    let documents = yaml::parse(&crate::diagnostic::SourceFile::new("", text.into()), &mut problems);
    (!problems.iter().any(Diagnostic::is_error)).then_some(documents)
}

fn holds_policies(path: &Path) -> bool {
    path.components().count() == 2 && path.extension().is_some_and(|extension| extension == "yaml")
}

fn is_unreadable(part: &Part) -> bool {
    part.setting.is_empty() && holds_policies(&part.file)
}

fn key(place: &Path, setting: &[&str]) -> String {
    Vec::from_iter([&*place.to_string_lossy().replace('\\', "/")].iter().chain(setting).copied()).join(" ")
}

fn path_of(part: &Part) -> Vec<&str> {
    part.setting.iter().map(String::as_str).collect()
}

fn parts(files: &BTreeMap<PathBuf, String>) -> Parts {
    let mut parts = Parts::new();
    for (file, text) in files {
        let mut add = |place: &Path, setting: &[&str], value: Json| {
            let part = Part { file: file.clone(), setting: setting.iter().map(|key| (*key).into()).collect(), value };
            parts.insert(key(place, setting), part);
        };
        let is_policy = |document: &Node| document.str_of("kind") == "Policy";
        let policies = holds_policies(file).then(|| documents(text)).flatten().filter(|all| all.iter().all(is_policy));
        let (Some(policies), Some(pack)) = (policies, file.parent()) else {
            add(file, &[], text.as_str().into());
            continue;
        };
        for policy in policies {
            let (name, mut rest) =
                (policy.get("metadata").map_or("", |metadata| metadata.str_of("name")), policy.to_json());
            for (key, value) in policy.get("spec").map(Node::entries).unwrap_or_default() {
                let key = key.text.as_str();
                if REPLACED_FIELDS.contains(&key) {
                    add(pack, &[name, key], value.to_json());
                    rest.remove_at(&["spec", key]);
                } else if matches!(key, "match" | "params") && matches!(value.value, Value::Map(_)) {
                    for (inner, value) in
                        value.entries().iter().filter(|(inner, _)| (key, &*inner.text) != ("match", "when"))
                    {
                        add(
                            pack,
                            &[name, key, &inner.text],
                            if key == "match" { as_written(value) } else { value.to_json() },
                        );
                        rest.remove_at(&["spec", key, &inner.text]);
                    }
                    if rest.at(&["spec", key]).is_unset() {
                        rest.remove_at(&["spec", key]);
                    }
                }
            }
            add(pack, &[name], rest);
        }
    }
    parts
}

/// A match reads `no` and `1.10` as text.
fn as_written(node: &Node) -> Json {
    match &node.value {
        Value::Scalar { .. } => node.text().cloned().map_or(Json::NULL, Into::into),
        Value::List(items) => items.iter().map(as_written).collect(),
        Value::Map(entries) => Json::object(entries.iter().map(|(key, value)| (key.text.clone(), as_written(value)))),
    }
}

fn digest_of(part: &Part) -> String {
    hex(digest(&SHA256, part.value.to_string().as_bytes()).as_ref().iter().take(8))
}

fn listing(parts: &Parts) -> String {
    parts.iter().map(|(name, part)| format!("{} {name}\n", digest_of(part))).collect()
}

/// With the template's opening comment.
fn document(name: &str, policies: Json, template: Option<&str>) -> String {
    let mut document = Json::object([("apiVersion", API_VERSION.into()), ("kind", KIND.into())]);
    document.set_at(&["metadata", "name"], name.into());
    document.set_at(&["spec", "policies"], policies);
    let comment = template.unwrap_or_default().split_inclusive('\n').take_while(|line| line.starts_with('#'));
    String::from_iter(comment) + &yaml::to_string(&document)
}

/// What the file sets already was in force, and stays so. `None` if nothing is left.
fn without_those_in(file: &str, carried: Json) -> Option<Json> {
    let documents = documents(file).unwrap_or_default();
    let general =
        documents.iter().map(Node::to_json).filter(|document| document.at(&["spec", "environment"]).is_null());
    general
        .into_iter()
        .try_fold(carried, |rest, document| without(&rest, document.at(&["spec", "policies"]), &[]))
        .filter(|rest| !rest.is_unset())
}

fn without(carried: &Json, present: &Json, path: &[&str]) -> Option<Json> {
    let merges = path.len() < 3 || path.get(1) == Some(&"params");
    if !(merges && carried.is_object() && present.is_object()) {
        return path.is_empty().then(|| carried.clone());
    }
    let rest = carried.fields().iter().filter_map(|(key, value)| match present.get(key) {
        Some(present) => Some((key.clone(), without(value, present, &[path, &[key]].concat())?)),
        None => Some((key.clone(), value.clone())),
    });
    Some(Json::object(rest)).filter(|rest| !rest.is_unset())
}

#[test]
fn the_first_digests_are_those_of_the_first_release() {
    let released = include_dir::include_dir!("$CARGO_MANIFEST_DIR/tests/data/released/policies");
    let expected = listing(&parts(&files_of(&released)));
    assert!(FIRST_DIGESTS == expected, "first-digests.txt should be:\n{expected}");
}
