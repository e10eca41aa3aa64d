//! Checks free values against the types of Pod and StorageClass. The API server answers a patch of the wrong type
//! with a 500, whatever the failure policy, and drops an unknown field without a word.

use k8s_openapi::api::{core::v1::Pod, storage::v1::StorageClass};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::path::Path;
use super::places::template_of;
use super::reader::Reader;
use super::step::ForEach;
use super::values::ENTRY;
use super::verb::Verb;
use crate::diagnostic::Span;
use crate::kind::Kind;

pub fn check_types(reader: &mut Reader<'_>, span: &Span, verb: &Verb, for_each: Option<&ForEach>, kinds: &[Kind]) {
    report(reader, span, verb, kinds.iter().find_map(|kind| problems(verb, for_each, kind).next()));
}

/// For a value that is not known yet.
pub fn check_path(reader: &mut Reader<'_>, span: &Span, path: Path, for_each: Option<&ForEach>, kinds: &[Kind]) {
    let verb = Verb::Set { path, value: "".into() };
    let mut found = kinds.iter().flat_map(|kind| problems(&verb, for_each, kind));
    report(reader, span, &verb, found.find(|problem| !matches!(problem, Problem::Type(_))));
}

/// Why a value that was computed for an object of this kind does not fit its field.
pub fn misfit(verb: &Verb, for_each: Option<&ForEach>, kind: &Kind) -> Option<String> {
    problems(verb, for_each, kind)
        .find_map(|problem| if let Problem::Type(reason) = problem { Some(reason) } else { None })
}

fn problems(verb: &Verb, for_each: Option<&ForEach>, kind: &Kind) -> impl Iterator<Item = Problem> {
    let writes: Vec<(Path, Value)> = match verb {
        Verb::Set { path, value } => vec![(path.clone(), json!(value))],
        Verb::Add { path, value, .. } => vec![(path.clone(), json!([value]))],
        Verb::JsonPatch(operations) => operations.iter().filter_map(patch_write).collect(),
        _ => Vec::new(),
    };
    writes.into_iter().filter_map(move |(path, value)| {
        let template = template_of(kind).unwrap_or_default();
        let base = match for_each {
            None => Vec::new(),
            Some(ForEach::Containers) => [template, &["spec", "containers", ENTRY]].concat(),
            Some(ForEach::List(list)) => [&list.keys()[..], &[ENTRY]].concat(),
        };
        let keys = [base, path.keys()].concat();
        let Some(in_pod) = keys.strip_prefix(template) else {
            // A Job has this field as well as its pods.
            let is_pod_field = matches!(keys[..], ["spec", field, ..] if field != "activeDeadlineSeconds")
                && problem::<Pod>(&sample(&keys, &value)).is_none();
            return is_pod_field.then(|| Problem::OutsideTemplate(template.join(".")));
        };
        let sample = sample(in_pod, &value);
        if kind.matches(&Kind::POD) || !template.is_empty() {
            problem::<Pod>(&sample)
        } else {
            kind.matches(&Kind::STORAGE_CLASS).then(|| problem::<StorageClass>(&sample))?
        }
    })
}

fn report(reader: &mut Reader<'_>, span: &Span, verb: &Verb, problem: Option<Problem>) {
    match problem {
        Some(Problem::Type(reason)) => {
            let help = if matches!(verb, Verb::Add { value, .. } if value.is_array()) {
                "`add` takes one entry; write a step for each"
            } else if reason.ends_with("expected a string") {
                "put it in quotes"
            } else {
                "see `kubectl explain` for its type"
            };
            reader.error_with_help(span, format!("this value does not fit the field: {reason}"), help);
        }
        Some(Problem::UnknownField(name)) => reader.warning(
            span,
            format!("usher knows no field `{name}` here, and the API server drops fields that it does not know"),
            "check the spelling; a field that is new in Kubernetes is fine",
        ),
        Some(Problem::OutsideTemplate(template)) => reader.warning(
            span,
            "this is a field of a pod, and the API server drops it from a workload",
            format!("start the path with `{template}.`, or match `Pod`"),
        ),
        None => {}
    }
}

/// A `forEach` over a list that the kind does not have would never run.
pub fn check_list(reader: &mut Reader<'_>, span: &Span, list: &Path, kinds: &[Kind]) {
    check_types(reader, span, &Verb::Set { path: list.clone(), value: Vec::new().into() }, None, kinds);
}

fn patch_write(operation: &json_patch::PatchOperation) -> Option<(Path, Value)> {
    let value = match operation {
        json_patch::PatchOperation::Add(add) => &add.value,
        json_patch::PatchOperation::Replace(replace) => &replace.value,
        _ => return None,
    };
    Some((Path::from_rfc6901(operation.path().as_str()), value.clone()))
}

/// An object that has only this field.
fn sample(keys: &[&str], value: &Value) -> Value {
    let nested = keys
        .iter()
        .rev()
        .fold(value.clone(), |inner, &key| if key == ENTRY { json!([inner]) } else { json!({key: inner}) });
    with_quantities_as_text(nested, false)
}

/// The API server takes a number for a quantity; the typed model does not.
fn with_quantities_as_text(value: Value, is_quantity: bool) -> Value {
    let holds_quantities =
        |key: &str| is_quantity || ["limits", "requests", "overhead", "sizeLimit", "divisor"].contains(&key);
    match value {
        Value::Number(number) if is_quantity => number.to_string().into(),
        Value::Array(items) => items.into_iter().map(|item| with_quantities_as_text(item, false)).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key.clone(), with_quantities_as_text(value, holds_quantities(&key))))
            .collect(),
        other => other,
    }
}

enum Problem {
    Type(String),
    UnknownField(String),
    OutsideTemplate(String),
}

fn problem<T: DeserializeOwned + Serialize>(sample: &Value) -> Option<Problem> {
    match T::deserialize(sample) {
        Err(error) => Some(Problem::Type(error.to_string().replace("a sequence", "a list"))),
        Ok(typed) => dropped_field(sample, &serde_json::to_value(typed).ok()?).map(Problem::UnknownField),
    }
}

fn dropped_field(written: &Value, kept: &Value) -> Option<String> {
    match (written, kept) {
        (Value::Array(written), Value::Array(kept)) => {
            written.iter().zip(kept).find_map(|(written, kept)| dropped_field(written, kept))
        }
        (Value::Object(written), Value::Object(kept)) => written.iter().find_map(|(key, value)| match kept.get(key) {
            Some(kept) => dropped_field(value, kept),
            None => (!value.is_null()).then(|| key.clone()),
        }),
        _ => None,
    }
}
