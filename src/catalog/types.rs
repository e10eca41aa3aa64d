//! Kubernetes' types: the generated schemas, with the overlay of `data/types.yaml`, which explains its fields.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::built_in;
use super::condition::Condition;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::field_path::Path;
use crate::json::{Json, Text};
use crate::reader::Reader;
use crate::yaml::{self, Node};

/// Schemas by the name of their type.
pub type TypeSchemas = HashMap<Text, Json>;

pub struct Type {
    pub schema: Json,
    pub overlay: Option<Box<Overlay>>,
}

#[derive(Default)]
pub struct Overlay {
    pub defaults: Vec<DefaultRule>,
    pub on_create: Vec<DefaultRule>,
    pub keys: Vec<Text>,
    pub exclusive: Vec<Text>,
    pub at_most: Option<(Text, Text)>,
    pub empty_is_a_value: bool,
    /// Each with its reason.
    pub refused: Vec<(Condition, Text)>,
}

pub struct DefaultRule {
    pub each: Path,
    pub when: Condition,
    pub writes: Vec<(Path, DefaultValue)>,
    pub replaces: bool,
    pub is_otherwise_invalid: bool,
}

pub enum DefaultValue {
    Fixed(Json),
    Copy(Path),
    CopyKeys(Path),
    /// What a pod's containers ask for of this resource.
    TotalRequest(Text),
}

pub fn named(name: &str) -> Option<&'static Type> {
    static TYPES: LazyLock<HashMap<&str, Type>> = LazyLock::new(|| read(&mut Vec::new()));
    TYPES.get(name)
}

/// `#/components/schemas/io.k8s.api.core.v1.Pod` becomes `core.v1.Pod`.
pub fn short_name(reference: &str) -> &str {
    reference.rmatch_indices('.').nth(2).and_then(|(dot, _)| reference.get(dot + 1..)).unwrap_or(reference)
}

fn read(problems: &mut Vec<Diagnostic>) -> HashMap<&'static str, Type> {
    let generated =
        built_in::types().iter().map(|(name, schema)| (&**name, Type { schema: schema.clone(), overlay: None }));
    let mut types: HashMap<&str, Type> = generated.collect();
    let file = SourceFile::new("types.yaml", include_str!("data/types.yaml").into());
    for document in yaml::parse(&file, problems) {
        let mut reader = Reader::new(&file, problems);
        for (name, node) in reader.entries(&document).unwrap_or_default() {
            match types.get_mut(&*name.text) {
                Some(known) => known.overlay = overlay(&mut reader, node, &mut known.schema).map(Box::new),
                None => reader.error(&name.span, "there is no such type"),
            }
        }
    }
    types
}

/// What a schema can say is written into `schema`.
fn overlay(reader: &mut Reader<'_>, node: &Node, schema: &mut Json) -> Option<Overlay> {
    let known = [
        "defaults",
        "onCreate",
        "omitempty",
        "required",
        "keys",
        "exclusive",
        "atMost",
        "refused",
        "emptyIsAValue",
        "alsoAllows",
    ];
    let fields = reader.fields(node, "a type", &known)?;
    let mut names = |key| fields.get(key).map(|list| reader.list(list, Reader::text)).unwrap_or_default();
    let mut extend =
        |keys: &[&str], more: Vec<Json>| schema.set_at(keys, [schema.at(keys).items(), &more].concat().into());
    let facts = node.to_json();
    extend(&["required"], facts.field("required").items().into());
    for (name, words) in facts.field("alsoAllows").fields() {
        extend(&["properties", name, "enum"], words.items().into());
    }
    for name in names("omitempty") {
        schema.remove_at(&["properties", &name, "zero"]);
        schema.set_at(&["properties", &name, "omitempty"], true.into());
    }
    let at_most = facts.field("atMost").fields().first();
    Some(Overlay {
        keys: names("keys"),
        exclusive: names("exclusive"),
        at_most: at_most.and_then(|(lower, upper)| Some((lower.clone(), upper.as_text()?.clone()))),
        refused: fields.get("refused").map(|list| reader.list(list, refusal)).unwrap_or_default(),
        empty_is_a_value: fields.get("emptyIsAValue").is_some(),
        on_create: fields.get("onCreate").map(|list| reader.list(list, default_rule)).unwrap_or_default(),
        defaults: fields.get("defaults").map(|list| reader.list(list, default_rule)).unwrap_or_default(),
    })
}

fn refusal(reader: &mut Reader<'_>, node: &Node) -> Option<(Condition, Text)> {
    let fields = reader.fields(node, "a refusal", &["when", "because"])?;
    let (when, because) = (reader.required(&fields, "when")?, reader.required(&fields, "because")?);
    Some((reader.condition(when), reader.text(because)?))
}

fn default_rule(reader: &mut Reader<'_>, node: &Node) -> Option<DefaultRule> {
    let fields = reader.fields(
        node,
        "a default",
        &["set", "copy", "copyKeys", "totalRequest", "each", "when", "replaces", "otherwiseInvalid"],
    )?;
    let writes = fields.entries.iter().flat_map(|(key, map)| match key.text.as_str() {
        "set" => reader.by_path(map, |_, value| Some(DefaultValue::Fixed(value.to_json()))),
        "copy" => reader.by_path(map, |reader, source| reader.path(source).map(DefaultValue::Copy)),
        "copyKeys" => reader.by_path(map, |reader, source| reader.path(source).map(DefaultValue::CopyKeys)),
        "totalRequest" => reader.by_path(map, |reader, name| reader.text(name).map(DefaultValue::TotalRequest)),
        _ => Vec::new(),
    });
    Some(DefaultRule {
        writes: writes.collect(),
        each: fields.get("each").and_then(|path| reader.path(path)).unwrap_or_default(),
        when: fields.get("when").map(|when| reader.condition(when)).unwrap_or_default(),
        replaces: fields.get("replaces").is_some(),
        is_otherwise_invalid: fields.get("otherwiseInvalid").is_some(),
    })
}

#[test]
fn the_overlay_loads_whole() {
    let mut problems = Vec::new();
    assert!(read(&mut problems)["core.v1.Probe"].overlay.is_some());
    assert!(problems.is_empty(), "{problems:?}");
}
