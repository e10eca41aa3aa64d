//! A pack's files, cut into the parts by which an edit of a setting is told from any other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::diagnostic::{Diagnostic, Diagnostics, SourceFile};
use crate::json::Json;
use crate::policy::settings::REPLACED_FIELDS;
use crate::yaml::{self, Node, Value};

pub struct Part {
    pub file: PathBuf,
    pub role: Role,
    pub value: Json,
}

pub enum Role {
    /// All of the named policy that is no setting.
    Policy(String),
    /// The policy's name, and then the setting's path.
    Setting(Vec<String>),
    /// One of another kind, in a file of policies.
    Document,
    /// A comment in a file of policies, or any other file.
    Text,
}

/// By a name that stays the same from release to release.
pub type Parts = BTreeMap<String, Part>;

impl Part {
    pub fn digest(&self) -> String {
        short_digest(&self.value.to_string())
    }
}

pub fn short_digest(text: &str) -> String {
    crate::text::short_digest(text, 8)
}

/// Each part's digest and name, on a line.
pub fn listing(parts: &Parts) -> String {
    parts.iter().map(|(name, part)| format!("{} {name}\n", part.digest())).collect()
}

pub fn documents(path: &Path, text: &str) -> Result<Vec<Node>, Diagnostics> {
    let mut problems = Vec::new();
    let documents = yaml::parse(&SourceFile::new(&path.to_string_lossy(), text.into()), &mut problems);
    if problems.iter().any(Diagnostic::is_error) { Err(Diagnostics(problems)) } else { Ok(documents) }
}

/// The paths start with the pack's name, and lie in `folder`.
pub fn parts(files: &BTreeMap<PathBuf, String>, folder: &Path) -> Result<Parts, Diagnostics> {
    let mut parts = Parts::new();
    for (file, text) in files {
        let path = file.to_string_lossy().replace('\\', "/");
        let mut add = |name: String, role, value| drop(parts.insert(name, Part { file: file.clone(), role, value }));
        let Some((pack, _)) = path.split_once('/').filter(|(_, rest)| rest.ends_with(".yaml") && !rest.contains('/'))
        else {
            add(path, Role::Text, text.as_str().into());
            continue;
        };
        for line in text.lines() {
            if let Some((_, comment)) = format!(" {line}").split_once(" #") {
                add(format!("{pack} #{}", short_digest(comment.trim())), Role::Text, Json::NULL);
            }
        }
        for document in documents(&folder.join(file), text)? {
            let name = document.get("metadata").map_or("", |metadata| metadata.str_of("name"));
            let mut rest = document.to_json();
            if document.str_of("kind") != "Policy" {
                add(format!("{path} {}/{name}", document.str_of("kind")), Role::Document, rest);
                continue;
            }
            for (setting, value) in settings_in(&document) {
                rest.remove_at(&[&["spec"], &*setting].concat());
                let role = Role::Setting([name].iter().chain(&setting).map(|key| (*key).into()).collect());
                add(format!("{pack} {name} {}", setting.join(" ")), role, value);
            }
            for key in ["match", "params"] {
                if rest.at(&["spec", key]).is_unset() {
                    rest.remove_at(&["spec", key]);
                }
            }
            add(format!("{pack} {name}"), Role::Policy(name.into()), rest);
        }
    }
    Ok(parts)
}

/// What Settings can give too, by its path in `spec`.
fn settings_in(policy: &Node) -> Vec<(Vec<&str>, Json)> {
    let mut settings = Vec::new();
    for (key, value) in policy.get("spec").map(Node::entries).unwrap_or_default() {
        let inner = value.entries().iter().map(|(inner, value)| (vec![&*key.text, &*inner.text], value));
        match &*key.text {
            "params" => settings.extend(inner.map(|(path, value)| (path, value.to_json()))),
            "match" => settings.extend(
                inner.filter(|(path, _)| path != &["match", "when"]).map(|(path, value)| (path, as_written(value))),
            ),
            key if REPLACED_FIELDS.contains(&key) => settings.push((vec![key], value.to_json())),
            _ => {}
        }
    }
    settings
}

/// A match reads `no` and `1.10` as text.
fn as_written(node: &Node) -> Json {
    match &node.value {
        Value::Scalar { .. } => node.text().cloned().map_or(Json::NULL, Into::into),
        Value::List(items) => items.iter().map(as_written).collect(),
        Value::Map(entries) => Json::object(entries.iter().map(|(key, value)| (key.text.clone(), as_written(value)))),
    }
}
