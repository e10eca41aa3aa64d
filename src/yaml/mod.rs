//! YAML and JSON files, read as kubectl reads them but with positions and source text kept.

mod build;
mod decode;
mod lenient;
mod read;
mod scalar;
mod write;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use build::{Builder, MAX_PROBLEMS};
pub use decode::decode;
pub use write::to_string;

use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::json::{Json, Pointer, Text, Token};
use crate::parallel::in_runs;

/// A value with its place. Aliases and merge keys are already expanded.
#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// `text` is the content as written (`1.10`, `no`), and `json` what kubectl makes of it (1.1, false).
    Scalar {
        text: Text,
        json: Json,
    },
    List(Vec<Node>),
    /// Keys are unique.
    Map(Vec<(Key, Node)>),
}

#[derive(Clone, Debug)]
pub struct Key {
    pub span: Span,
    /// As written.
    pub text: Text,
}

impl Node {
    /// The part at this field with its key, or else the innermost part on the way there.
    pub fn closest_to(&self, field: &Pointer) -> (Option<&Key>, &Node) {
        let mut found = (None, self);
        for token in field.tokens() {
            let next = match (token, &found.1.value) {
                (Token::Index(index), Value::List(items)) => items.get(*index).map(|item| (None, item)),
                (Token::Key(name), Value::Map(entries)) => {
                    entries.iter().find(|(key, _)| key.text == *name).map(|(key, value)| (Some(key), value))
                }
                _ => None,
            };
            let Some(next) = next else { break };
            found = next;
        }
        found
    }

    /// A field of a map.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let Value::Map(fields) = &self.value else { return None };
        fields.iter().find(|(name, _)| name.text == key).map(|(_, value)| value)
    }

    /// Empty unless it is a map.
    pub fn entries(&self) -> &[(Key, Node)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// The text of a scalar that is not null, as written.
    pub fn text(&self) -> Option<&Text> {
        match &self.value {
            Value::Scalar { text, json } if !json.is_null() => Some(text),
            _ => None,
        }
    }

    /// The text of a field, or the empty string.
    pub fn str_of(&self, key: &str) -> &str {
        self.get(key).and_then(Node::text).map_or("", |text| text)
    }

    /// With scalars as kubectl reads them and keys as written.
    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Scalar { json, .. } => json.clone(),
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::Map(fields) => Json::object(fields.iter().map(|(key, value)| (key.text.clone(), value.to_json()))),
        }
    }
}

/// Where kubectl's reading would surprise the author of a policy, the two kinds of file differ.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    /// Keys stay as written, and what tools disagree about is an error.
    Policy,
    /// As in kubectl, the key `y` is `true`, and a merge overrides the keys above it.
    Manifest,
}

/// Whether this text is a string even without quotes, rather than a number, a boolean or null.
pub fn is_read_as_string(text: &str) -> bool {
    scalar::Plain::parse(text) == scalar::Plain::String
}

/// The documents of a file, without the empty ones. Reads what it can, and reports the rest.
pub fn parse(file: &Arc<SourceFile>, problems: &mut Vec<Diagnostic>) -> Vec<Node> {
    let mut documents = Vec::new();
    problems.extend(read_whole(file, Dialect::Policy, &mut |document| documents.push(document)));
    documents
}

/// Like [`parse`], but keys too are what kubectl makes of them, and one document is in memory at a time.
pub fn for_each_manifest(file: &Arc<SourceFile>, mut visit: impl FnMut(Node)) -> Vec<Diagnostic> {
    read_whole(file, Dialect::Manifest, &mut visit)
}

fn read_whole(file: &Arc<SourceFile>, dialect: Dialect, emit: &mut dyn FnMut(Node)) -> Vec<Diagnostic> {
    read::documents(Builder::new(file, dialect, &AtomicUsize::new(0), emit), read::parts(&file.text))
}

/// Like [`for_each_manifest`], but a large file is cut into runs of documents that are read at the same time, each
/// into a `T` of its own. Those come back in the order of the file.
pub fn collect_manifests<T: Default + Send>(
    file: &Arc<SourceFile>,
    add: impl Fn(&mut T, Node) + Sync,
) -> (Vec<T>, Vec<Diagnostic>) {
    const BYTES_WORTH_A_THREAD: usize = 128 << 10;
    let (parts, alias_bytes): (Vec<_>, _) = (read::parts(&file.text).collect(), AtomicUsize::new(0));
    let read_run = |run: &[(usize, &str)]| {
        let mut collected = T::default();
        let emit = &mut |document| add(&mut collected, document);
        let problems = read::documents(Builder::new(file, Dialect::Manifest, &alias_bytes, emit), run.iter().copied());
        (collected, problems)
    };
    let (collected, problems): (Vec<T>, Vec<_>) =
        in_runs(&parts, file.text.len() / BYTES_WORTH_A_THREAD, read_run).into_iter().unzip();
    let (errors, warnings): (Vec<_>, Vec<_>) = problems.into_iter().flatten().partition(Diagnostic::is_error);
    (collected, warnings.into_iter().take(MAX_PROBLEMS).chain(errors.into_iter().take(MAX_PROBLEMS)).collect())
}

#[cfg(test)]
mod tests;
