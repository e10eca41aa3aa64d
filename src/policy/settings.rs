//! `Settings` documents: what is set for a policy outside its own file, everywhere or in one environment.

use std::sync::Arc;

use super::document::Heading;
use super::format;
use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::glob::Glob;
use crate::json::{Json, Pointer, Text};
use crate::reader::Reader;
use crate::rego::Library;
use crate::scheduling::syntax;
use crate::text::closest;
use crate::yaml::{Key, Node, Value};

pub const KIND: &str = "Settings";

/// The Settings documents of one policy source, and which of them hold.
#[derive(Default)]
pub struct Settings {
    pub(super) headings: Vec<Heading>,
    entries: Vec<Entry>,
    pub environment: Option<Text>,
    /// The policies for which none hold.
    pub ignored: Vec<Glob>,
}

/// What one document sets for one policy.
pub(super) struct Entry {
    pub file: Arc<SourceFile>,
    environment: Option<Text>,
    policy: Key,
    pub node: Node,
}

impl Settings {
    pub fn read(&mut self, reader: &mut Reader<'_>, document: &Node, library: &Library) {
        let Some((heading, spec)) = reader.heading(document, &format::SETTINGS) else { return };
        self.headings.push(heading);
        let environment = spec
            .get("environment")
            .map(|name| reader.checked_text(name, "environment", syntax::subdomain).unwrap_or_default());
        for (policy, node) in spec.get("policies").and_then(|node| reader.entries(node)).unwrap_or_default() {
            let known_problems = reader.problems.len();
            let has_failed =
                |reader: &Reader<'_>| reader.problems.iter().skip(known_problems).any(Diagnostic::is_error);
            reader.policy_settings(node, library);
            if !has_failed(reader) {
                reader.blank_values(node);
            }
            // A wrong value would be reported a second time, as if it stood in the policy.
            if !has_failed(reader) {
                let (file, environment) = (reader.file.clone(), environment.clone());
                self.entries.push(Entry { file, environment, policy: policy.clone(), node: node.clone() });
            }
        }
    }

    /// The general ones first, so that the environment's lie over them.
    pub(super) fn of<'a>(&'a self, policy: &'a str) -> impl DoubleEndedIterator<Item = &'a Entry> {
        let is_ignored = self.ignored.iter().any(|glob| glob.matches(policy));
        let own = self.entries.iter().filter(move |entry| !is_ignored && entry.policy.text == policy);
        let of_environment = |entry: &&Entry| entry.environment.is_some() && entry.environment == self.environment;
        own.clone().filter(|entry| entry.environment.is_none()).chain(own.filter(of_environment))
    }

    /// The merge patches for a policy's `params`, in order, each with its file.
    pub(super) fn params_of<'a>(
        &'a self,
        policy: &'a str,
    ) -> impl DoubleEndedIterator<Item = (&'a Arc<SourceFile>, &'a Node)> {
        self.of(policy).filter_map(|entry| Some((&entry.file, entry.node.get("params")?)))
    }

    pub fn is_enabled(&self, policy: &str) -> bool {
        self.of(policy).rev().find_map(|entry| entry.node.get("enabled")?.to_json().as_bool()).unwrap_or(true)
    }

    /// A policy's document as if all settings but `params` were written in it. They stand where its name does.
    pub(super) fn applied_to(&self, mut document: Node) -> Node {
        let Some(Node { span, value: Value::Scalar { text: name, .. } }) =
            document.get("metadata").and_then(|metadata| metadata.get("name")).cloned()
        else {
            return document;
        };
        for entry in self.of(&name) {
            for key in REPLACED_FIELDS {
                entry.node.get(key).into_iter().for_each(|value| put(&mut document, &["spec", key], value, &span));
            }
            for (key, value) in entry.node.get("match").map(Node::entries).unwrap_or_default() {
                put(&mut document, &["spec", "match", &key.text], value, &span);
            }
        }
        document
    }

    /// Checks every environment's: each must name a policy, and no two may disagree.
    pub(super) fn check(&self, policies: &[&str], problems: &mut Vec<Diagnostic>) {
        let mut entries = Vec::from_iter(&self.entries);
        entries.sort_by_key(|entry| (&entry.policy.text, &entry.environment));
        for Entry { file, policy, .. } in entries.iter().filter(|entry| !policies.contains(&&*entry.policy.text)) {
            let help = closest(&policy.text, policies.iter().copied()).map(|meant| format!("did you mean `{meant}`?"));
            let problem =
                Diagnostic::error(file, policy.span.clone(), format!("no usher Policy is named `{}`", policy.text));
            problems.push(problem.with_help(help.unwrap_or("remove its settings, or load it too".into())));
        }
        let is_alike = |left: &&Entry, right: &&Entry| {
            left.policy.text == right.policy.text && left.environment == right.environment
        };
        for alike in entries.chunk_by(is_alike) {
            for (position, later) in alike.iter().enumerate() {
                problems.extend(alike.iter().take(position).find_map(|earlier| later.disagreement_with(earlier)));
            }
        }
    }
}

/// The fields of a policy's `spec` that a setting replaces whole.
pub const REPLACED_FIELDS: [&str; 4] = ["mode", "failurePolicy", "onError", "workloads"];

impl Entry {
    fn disagreement_with(&self, earlier: &Entry) -> Option<Diagnostic> {
        let field = first_difference(&self.node.to_json(), &earlier.node.to_json(), &Pointer::default(), false)?;
        let [own, other] = [self, earlier].map(|entry| entry.node.closest_to(&field).1.span.clone());
        let (policy, line) = (&self.policy.text, earlier.file.position(other.start).0);
        let problem = Diagnostic::error(&self.file, own, format!("`{field}` of {policy} has two values"));
        Some(problem.with_help(format!("the other is at {}:{line}; keep one", earlier.file.path)))
    }
}

/// The first setting that both give, with different values. Under `params`, each key of a map is a setting.
fn first_difference(own: &Json, other: &Json, at: &Pointer, is_in_params: bool) -> Option<Pointer> {
    if !(own.is_object() && other.is_object() && (is_in_params || at.tokens().len() < 2)) {
        return (own != other).then(|| at.clone());
    }
    own.fields().iter().find_map(|(key, value)| {
        let is_in_params = is_in_params || (at.tokens().is_empty() && key == "params");
        first_difference(value, other.get(key)?, &at.key(key.clone()), is_in_params)
    })
}

/// Null removes the field. Nothing happens where a map on the way is missing, which the policy's reader reports.
fn put(node: &mut Node, path: &[&str], value: &Node, span: &Span) {
    let (Value::Map(entries), Some((first, rest))) = (&mut node.value, path.split_first()) else { return };
    if !rest.is_empty() {
        let parts = entries.iter_mut().filter(|(key, _)| key.text == *first);
        return parts.for_each(|(_, part)| put(part, rest, value, span));
    }
    entries.retain(|(key, _)| key.text != *first);
    if !value.to_json().is_null() {
        entries.push((Key { span: span.clone(), text: (*first).into() }, moved(value, span)));
    }
}

fn moved(node: &Node, span: &Span) -> Node {
    let entry = |(key, value): &(Key, Node)| (Key { span: span.clone(), text: key.text.clone() }, moved(value, span));
    let value = match &node.value {
        Value::List(items) => Value::List(items.iter().map(|item| moved(item, span)).collect()),
        Value::Map(entries) => Value::Map(entries.iter().map(entry).collect()),
        scalar @ Value::Scalar { .. } => scalar.clone(),
    };
    Node { span: span.clone(), value }
}

impl Reader<'_> {
    fn policy_settings(&mut self, node: &Node, library: &Library) -> Option<()> {
        for (key, value) in self.form(node, &format::POLICY_SETTINGS)?.entries {
            match key.text.as_str() {
                "mode" => drop(self.choice(value, "mode", format::MODES)),
                "failurePolicy" => drop(self.choice(value, "`failurePolicy`", format::FAILURE_POLICIES)),
                "onError" => drop(self.choice(value, "`onError`", format::ON_ERROR)),
                "workloads" => drop(self.choice(value, "`workloads`", format::WORKLOADS)),
                "enabled" => drop(self.boolean(value)),
                "params" => drop(self.entries(value).map(|_| self.params(value))),
                "match" => drop(self.match_settings(value, library)),
                _ => {}
            }
        }
        Some(())
    }

    /// YAML reads one as null, so a line that was left unfinished would widen a match.
    fn blank_values(&mut self, node: &Node) {
        for (key, value) in node.entries() {
            match &value.value {
                Value::Scalar { text, json } if json.is_null() && !text.eq_ignore_ascii_case("null") => {
                    self.error_with_help(
                        &key.span,
                        format!("`{}` has no value", key.text),
                        "to remove it, write `null`",
                    );
                }
                _ => self.blank_values(value),
            }
        }
    }

    fn match_settings(&mut self, node: &Node, library: &Library) -> Option<()> {
        let known = format::MATCH_SETTINGS.names(|_| true);
        let is_removal = |(key, value): &&(Key, Node)| {
            value.to_json().is_null() && key.text != "kinds" && known.contains(&key.text.as_str())
        };
        let given = self.entries(node)?.iter().filter(|entry| !is_removal(entry)).cloned().collect();
        let given = Node { span: node.span.clone(), value: Value::Map(given) };
        self.conditions(&given, library, &format::MATCH_SETTINGS).map(drop)
    }
}
