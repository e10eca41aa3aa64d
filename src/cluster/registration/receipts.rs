//! Objects with a receipt stay registered for their updates after their policy has gone. Without that, the API server
//! would refuse a manifest that lacks what usher put in an immutable part, and a template would keep it for ever.

use std::collections::BTreeSet;

use super::target::Target;
use crate::catalog::{Catalog, Kind};
use crate::field_path::Path;
use crate::json::{Json, Text};
use crate::receipt::ANNOTATION;
use crate::review::Operation;

/// A group and a plural.
pub type CustomResource = (Text, Text);

/// The custom resources that a stored configuration names, for the objects themselves and without a wildcard.
pub fn custom_resources_in(configuration: &Json) -> BTreeSet<CustomResource> {
    let rules = configuration.field("webhooks").items().iter().flat_map(|webhook| webhook.field("rules").items());
    let texts =
        |rule: &Json, key: &str| Vec::from_iter(rule.field(key).items().iter().filter_map(Json::as_text).cloned());
    let pairs = rules.flat_map(|rule| {
        texts(rule, "apiGroups")
            .into_iter()
            .flat_map(move |group| texts(rule, "resources").into_iter().map(move |plural| (group.clone(), plural)))
    });
    pairs.filter(is_custom).collect()
}

pub fn is_custom((group, plural): &CustomResource) -> bool {
    !group.contains('*') && !plural.contains(['*', '/']) && !Kind::is_built_in_group(group)
}

/// Each with the condition that the stored object has a receipt.
pub fn targets(custom: &BTreeSet<CustomResource>, catalog: Catalog<'_>) -> Vec<(Target, String)> {
    let of_built_in = Catalog::kinds_that_keep_changes().map(|kind| {
        let facts = catalog.facts(kind);
        let scope = if facts.is_namespaced() == Some(false) { "Cluster" } else { "Namespaced" };
        let condition = if kind.matches(&Kind::POD) { pod_condition() } else { has_receipt(&BUILT_IN_TEMPLATES) };
        (target(&kind.group, &facts.plural(), scope), condition)
    });
    let of_custom = custom.iter().map(|(group, plural)| {
        let kind = catalog.kind_of_resource(group, plural);
        let paths = kind.map(|kind| catalog.facts(&kind).template_paths()).unwrap_or_default();
        // CEL cannot follow a path through lists and maps at a bounded cost, so such a kind's updates are all sent.
        let paths: Option<Vec<String>> = paths.iter().map(|path| in_cel(path)).collect();
        let paths = paths.as_ref().map(|paths| paths.iter().map(String::as_str).collect::<Vec<_>>());
        (target(group, plural, "*"), paths.map_or("true".into(), |paths| has_receipt(&paths)))
    });
    of_built_in.chain(of_custom).collect()
}

/// `None` unless each step of the path is a key that CEL can name. Nothing else of a profile reaches an expression.
fn in_cel(path: &Path) -> Option<String> {
    let is_name = |key: &&str| {
        key.starts_with(|first: char| first.is_ascii_alphabetic())
            && key.chars().all(|each| each.is_ascii_alphanumeric())
            && !["false", "in", "null", "true"].contains(key)
    };
    path.keys().iter().all(is_name).then(|| path.keys().join("."))
}

/// With one condition for all of them, the built-in kinds share a webhook.
const BUILT_IN_TEMPLATES: [&str; 3] = ["template", "spec.template", "spec.jobTemplate.spec.template"];

/// An undo sends a template with a receipt, though the stored one may have none.
fn has_receipt(templates: &[&str]) -> String {
    let at = |holder: String| format!("{holder}metadata.annotations[?{}].hasValue()", Json::from(ANNOTATION));
    let in_templates = templates.iter().flat_map(|path| ["oldObject", "object"].map(|side| format!("{side}.?{path}.")));
    ["oldObject.?".into()].into_iter().chain(in_templates).map(at).collect::<Vec<_>>().join(" || ")
}

/// Controllers update pods' labels and finalizers all day, and only a spec has anything to put back.
fn pod_condition() -> String {
    format!("{} && object.spec != oldObject.spec", has_receipt(&[]))
}

fn target(group: &str, plural: &str, scope: &'static str) -> Target {
    Target {
        group: group.into(),
        version: "*".into(),
        is_converted: false,
        plural: plural.into(),
        only_kind: None,
        subresource: Text::new(),
        scope,
        operation: Operation::Update,
    }
}
