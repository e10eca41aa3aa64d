//! A custom kind as its CRD or a cluster's OpenAPI document describes it.

use std::sync::LazyLock;

use regex::Regex;

use super::kind::Kind;
use super::schema::Schema;
use super::types::short_name;
use crate::field_path::Path;
use crate::json::{Json, Text, View};

/// Argo's Workflow, the largest known, has about 12,000.
const MOST_SCHEMA_NODES: usize = 200_000;
const DEEPEST_SCHEMA: usize = 50;

#[derive(Clone)]
pub struct CustomKind {
    pub plural: Text,
    pub is_namespaced: bool,
    /// Those that are served.
    pub versions: Vec<Version>,
    /// Whether all versions are known to have the same fields, so that converting changes only `apiVersion`.
    pub converts_by_renaming: bool,
}

#[derive(Clone)]
pub struct Version {
    pub name: Text,
    pub schema: Json,
    /// The fields that a rule compares with `oldSelf`.
    pub immutable: Vec<Path>,
}

impl CustomKind {
    /// The error says what is wrong with the CRD.
    pub fn from_crd(crd: &Json) -> Result<(Kind, Self), String> {
        if Kind::from_object(crd).version != "v1" {
            return Err("only `apiextensions.k8s.io/v1` is read".into());
        }
        let spec = crd.field("spec");
        let text = |keys: &[&str]| {
            spec.at(keys)
                .as_text()
                .filter(|text| !text.is_empty())
                .cloned()
                .ok_or_else(|| format!("it has no `spec.{}`", keys.join(".")))
        };
        let kind = Kind { group: text(&["group"])?, version: Text::new(), name: text(&["names", "kind"])? };
        if kind.is_built_in() || !kind.group.contains('.') {
            return Err("its group belongs to Kubernetes itself".into());
        }
        let is_namespaced = match &*text(&["scope"])? {
            "Namespaced" => true,
            "Cluster" => false,
            _ => return Err("its `scope` is neither Namespaced nor Cluster".into()),
        };
        let served =
            spec.field("versions").items().iter().filter(|version| version.field("served").as_bool() != Some(false));
        let versions = served
            .map(|version| Version::new(version.str_at(&["name"]), version.at(&["schema", "openAPIV3Schema"]), false));
        let versions: Vec<Version> = versions.collect::<Result<_, _>>()?;
        if versions.is_empty() {
            return Err("it serves no version".into());
        }
        let converts_by_renaming = spec.str_at(&["conversion", "strategy"]) != "Webhook";
        Ok((kind, Self { plural: text(&["names", "plural"])?, is_namespaced, versions, converts_by_renaming }))
    }
}

impl Version {
    /// Only a cluster's document may refer to other types.
    pub fn new(name: &str, schema: &Json, may_refer: bool) -> Result<Self, String> {
        if name.is_empty() || !schema.is_object() {
            return Err("a version lacks its `name` or its `schema.openAPIV3Schema`".into());
        }
        let mut schema = Compactor { nodes: 0, may_refer }.compact(schema, 0)?;
        // The API server deals with these itself, whatever the CRD says.
        for key in ["apiVersion", "kind"] {
            schema.set_at(&["properties", key], Json::object([("type", "string".into())]));
        }
        schema.set_at(&["properties", "metadata"], Json::object([("$ref", "meta.v1.ObjectMeta".into())]));
        let mut immutable = Vec::new();
        find_immutable(&schema, &Path::default(), &mut immutable);
        // As text, the parts that no policy touches take little memory.
        let schema = Json::parse(schema.to_string()).map_err(|error| error.to_string())?;
        Ok(Self { name: name.into(), schema, immutable })
    }
}

/// A stored CRD with only what usher reads: no descriptions, no status, and not the address of a conversion webhook.
pub fn essential_crd(crd: &Json) -> Result<Json, String> {
    let spec = crd.field("spec");
    let pick = |from: &Json, keys: &[&'static str]| {
        Json::object(keys.iter().filter_map(|key| Some((*key, from.get(key)?.clone()))))
    };
    let version = |version: &Json| {
        let mut kept = pick(version, &["name", "served", "storage", "subresources"]);
        let schema = Compactor { nodes: 0, may_refer: false }.compact(version.at(&["schema", "openAPIV3Schema"]), 0)?;
        kept.set_at(&["schema", "openAPIV3Schema"], schema);
        Ok(kept)
    };
    let mut kept = pick(crd, &["apiVersion", "kind"]);
    kept.set_at(&["metadata"], pick(crd.field("metadata"), &["name"]));
    kept.set_at(&["spec"], pick(spec, &["group", "names", "scope"]));
    kept.set_at(&["spec", "conversion"], pick(spec.field("conversion"), &["strategy"]));
    kept.set_at(
        &["spec", "versions"],
        spec.field("versions").items().iter().map(version).collect::<Result<_, String>>()?,
    );
    Ok(kept)
}

/// Drops descriptions, writes references as the embedded types do, and bounds the size.
pub(super) struct Compactor {
    pub nodes: usize,
    pub may_refer: bool,
}

impl Compactor {
    pub fn compact(&mut self, schema: &Json, depth: usize) -> Result<Json, String> {
        self.nodes += 1;
        if self.nodes > MOST_SCHEMA_NODES || depth > DEEPEST_SCHEMA {
            return Err(format!(
                "its schema has over {MOST_SCHEMA_NODES} fields, or nests them over {DEEPEST_SCHEMA} deep"
            ));
        }
        let fields = match schema.view() {
            View::Object(fields) => fields,
            View::Bool(_) => return Ok(schema.clone()),
            _ => return Err(format!("its schema has {} in place of a field's schema", schema.type_name())),
        };
        let reference =
            schema.get("$ref").or(schema.field("allOf").items().first().and_then(|first| first.get("$ref")));
        if let Some(reference) = reference {
            let name = short_name(reference.as_str().unwrap_or_default());
            return self
                .may_refer
                .then(|| Json::object([("$ref", name.into())]))
                .ok_or_else(|| "its schema has a `$ref`, which Kubernetes refuses".into());
        }
        if !self.may_refer {
            check_keywords(schema)?;
        }
        let mut kept = Vec::new();
        for (key, value) in fields {
            let mut part = |schema| self.compact(schema, depth + 1);
            let value = match key.as_str() {
                "description" | "example" | "externalDocs" | "title" | "x-kubernetes-group-version-kind" => continue,
                "additionalProperties" | "items" | "not" => part(value)?,
                "allOf" | "anyOf" | "oneOf" => value.items().iter().map(part).collect::<Result<_, _>>()?,
                "properties" => {
                    let properties = value.fields().iter().map(|(name, schema)| Ok((name.clone(), part(schema)?)));
                    Json::object(properties.collect::<Result<Vec<_>, String>>()?)
                }
                _ => value.clone(),
            };
            kept.push((key.clone(), value));
        }
        Ok(Json::object(kept))
    }
}

/// A slip in a file would pass for a kind without fields. A cluster has checked its own schemas.
fn check_keywords(schema: &Json) -> Result<(), String> {
    let known = Schema::any().named("apiextensions.v1.JSONSchemaProps");
    let is_type = |name: &Json| {
        ["array", "boolean", "integer", "number", "object", "string"].contains(&name.as_str().unwrap_or_default())
    };
    match schema.fields().iter().find(|(key, _)| !key.starts_with("x-") && known.field(key).is_none()) {
        Some((key, _)) => Err(format!("its schema has the unknown keyword {}", Json::from(key.clone()).brief())),
        None if schema.get("type").is_some_and(|name| !is_type(name)) => {
            Err(format!("its schema has the unknown type {}", schema.field("type").brief()))
        }
        None if schema.get("properties").is_some_and(|fields| !fields.is_object() && !fields.is_null()) => {
            Err("its schema has `properties` that are no map".into())
        }
        None => Ok(()),
    }
}

/// A field counts if a rule compares it with its old value, or asks whether it was there, under whatever guard.
/// Lists are left out, since their entries cannot be paired by position.
fn find_immutable(schema: &Json, path: &Path, found: &mut Vec<Path>) {
    static COMPARISON: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let forms = [
            r"\bself([.\w]*)\s*==\s*oldSelf([.\w]*)",
            r"\boldSelf([.\w]*)\s*==\s*self([.\w]*)",
            r"has\(oldSelf(\.[.\w]+)\)()",
        ];
        Regex::new(&forms.map(|form| format!(r"{form}(?:$|[^.\w(])")).join("|")).ok()
    });
    let rules = schema.field("x-kubernetes-validations").items().iter().map(|rule| rule.str_at(&["rule"]));
    for rule in rules.filter(|rule| rule.contains("oldSelf")) {
        for comparison in COMPARISON.iter().flat_map(|pattern| pattern.captures_iter(rule)) {
            let (_, [left, right]) = comparison.extract();
            let field = left.split('.').skip(1).fold(path.clone(), |path, key| path.key(key));
            let is_outside_status = field.keys().first().is_some_and(|first| *first != "status");
            if (left == right || comparison[0].starts_with("has")) && is_outside_status && !found.contains(&field) {
                found.push(field);
            }
        }
    }
    for (name, property) in schema.field("properties").fields() {
        find_immutable(property, &path.key(name), found);
    }
}
