//! The format as JSON Schema, for editors. The loader has the last word.

use serde_json::{Map, Value, json};

use super::API_VERSION;
use crate::scheduling::Operator;

type Field<'a> = (&'a str, &'a str, Value);

/// Takes each field's name, hover text and schema. A name that ends in `!` is required.
fn object<const N: usize>(fields: [Field<'_>; N]) -> Value {
    let required: Vec<&str> = fields.iter().filter_map(|(name, ..)| name.strip_suffix('!')).collect();
    let properties: Map<String, Value> = (fields.iter())
        .map(|(name, description, schema)| {
            let mut schema = schema.as_object().cloned().unwrap_or_default();
            schema.insert("description".into(), json!(description));
            (name.trim_end_matches('!').into(), schema.into())
        })
        .collect();
    let mut schema = json!({"type": "object", "additionalProperties": false, "properties": properties});
    if let Some(schema) = schema.as_object_mut().filter(|_| !required.is_empty()) {
        schema.insert("required".into(), required.into());
    }
    schema
}

fn any() -> Value {
    json!({})
}

fn of_type(name: &str) -> Value {
    json!({"type": name})
}

/// Any scalar: where a string belongs, usher reads it as written.
fn text() -> Value {
    json!({"type": ["string", "number", "boolean"]})
}

fn words(words: &[&str]) -> Value {
    json!({"enum": words})
}

fn list(entry: Value) -> Value {
    json!({"type": "array", "items": entry})
}

fn map(value: Value) -> Value {
    json!({"type": "object", "additionalProperties": value})
}

/// The schema, with `{$rego: …}` allowed for the value and for every part of it.
fn computable(mut schema: Value) -> Value {
    let description = schema.as_object_mut().and_then(|schema| schema.remove("description"));
    for (key, part) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), part) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| *field = computable(field.take()))
            }
            ("items" | "additionalProperties", part @ Value::Object(_)) => *part = computable(part.take()),
            _ => {}
        }
    }
    let expression = object([("$rego!", "A Rego expression that gives this value. Undefined is an error.", text())]);
    let either = [("anyOf".into(), json!([schema, expression]))];
    either.into_iter().chain(description.map(|text| ("description".into(), text))).collect::<Map<_, _>>().into()
}

fn requirement(operators: &[Operator]) -> Value {
    object([
        ("key!", "The label's key.", text()),
        (
            "operator!",
            "How the label is compared.",
            words(&operators.iter().map(|operator| operator.name()).collect::<Vec<_>>()),
        ),
        ("values", "The values to compare with.", list(text())),
    ])
}

fn selector() -> Value {
    object([
        ("matchLabels", "Labels that must all be present.", map(text())),
        ("matchExpressions", "Requirements that must all hold.", list(requirement(Operator::FOR_LABELS))),
    ])
}

fn tolerations() -> Value {
    list(object([
        ("key", "The taint's key. Empty, with `Exists`, for every taint.", text()),
        ("operator", "`Equal` by default.", words(&["Equal", "Exists", ""])),
        ("value", "The taint's value.", text()),
        ("effect", "Empty for every effect.", words(&["NoSchedule", "PreferNoSchedule", "NoExecute", ""])),
        (
            "tolerationSeconds",
            "How long the pod stays after a NoExecute taint appears. For ever if absent.",
            of_type("integer"),
        ),
    ]))
}

fn conditions(kinds: &str) -> Value {
    let owner = object([("kind!", "`Kind`, `group/Kind` or `group/*`.", text()), ("name", "A glob.", text())]);
    object([
        (kinds, "`Pod` for built-in kinds; `group/Kind` or `group/version/Kind` for any.", list(text())),
        ("operations", "CREATE and UPDATE by default.", list(words(&["CREATE", "UPDATE", "DELETE", "CONNECT"]))),
        (
            "subresources",
            "Such as `status` or `exec`; \"\" is the resource itself and the default, `*` every subresource.",
            list(text()),
        ),
        ("namespaces", "Globs for the namespace's name.", list(text())),
        ("names", "Globs for the object's name, or its generateName.", list(text())),
        ("namespaceSelector", "A selector for the namespace's labels.", selector()),
        ("objectSelector", "A selector for the object's labels, old or new.", selector()),
        ("owners", "The object has one of these in its ownerReferences.", list(owner)),
        ("users", "Globs for the requesting user.", list(text())),
        ("groups", "Globs for the requesting user's groups.", list(text())),
        ("when", "A Rego condition.", text()),
    ])
}

const WHEN: &str = "A Rego condition under which it runs.";
const FOR_EACH: &str = "`containers`, or the path to a list. It runs for each entry, with `input.item` set.";

fn step() -> Value {
    let preference = object([
        ("matchExpressions", "Requirements on the node's labels.", list(requirement(Operator::FOR_NODES))),
        ("matchFields", "Requirements on `metadata.name`.", list(requirement(&[Operator::In, Operator::NotIn]))),
    ]);
    let preferred = object([
        ("weight!", "From 1 to 100.", of_type("integer")),
        ("preference!", "The nodes to prefer.", preference),
    ]);
    let affinity = object([
        ("required", "Requirements that go into every term.", list(requirement(Operator::FOR_NODES))),
        ("preferred", "Preferences to add.", list(preferred)),
    ]);
    let volume_groups = object([
        ("names", "The volume groups.", list(text())),
        ("selector", "Picks LVMVolumeGroup objects by their labels.", selector()),
        ("pool", "A ReplicatedStoragePool whose groups to take.", text()),
        ("thinPool", "The thin pool in each group.", text()),
        (
            "format",
            "Writes the keys of Deckhouse's common scheduler, for any provisioner.",
            words(&["common-scheduler"]),
        ),
    ]);
    let path =
        || ("path!", "Such as `spec.a.b`, `metadata.labels.\"a.b/c\"` or `spec.containers[name=app].x`.", text());
    let patch = object([
        ("op!", "The operation.", words(&["add", "remove", "replace", "move", "copy", "test"])),
        ("path!", "A JSON pointer.", text()),
        ("value", "For `add`, `replace` and `test`.", any()),
        ("from", "For `move` and `copy`.", text()),
    ]);
    let add = object([
        path(),
        ("value!", "The entry.", any()),
        ("key", "The field by which entries are told apart.", text()),
    ]);
    object([
        ("tolerations", "Appends each one that no existing toleration covers.", computable(tolerations())),
        ("nodeSelector", "Adds keys to the node selector.", computable(map(text()))),
        ("nodeAffinity", "Narrows the node affinity; never widens it.", computable(affinity)),
        ("pinTo", "Restricts the pod to these nodes, through the scheduler.", computable(list(text()))),
        ("nodeName", "Sets `spec.nodeName`, which bypasses the scheduler. Prefer `pinTo`.", computable(text())),
        ("storageParameters", "Adds StorageClass parameters.", computable(map(text()))),
        ("volumeGroups", "Writes LVM volume groups in the form that the driver reads.", computable(volume_groups)),
        ("labels", "Adds labels.", computable(map(text()))),
        ("annotations", "Adds annotations.", computable(map(text()))),
        (
            "set",
            "Sets any field, and creates its parents.",
            computable(object([path(), ("value!", "The value.", any())])),
        ),
        ("remove", "Removes the field or list entry at this path.", computable(text())),
        ("add", "Appends to a list, unless an equal entry is there.", computable(add)),
        ("jsonPatch", "RFC 6902, for what nothing else can say.", computable(list(patch))),
        ("when", WHEN, text()),
        (
            "onConflict",
            "Where the request has another value. `keep` by default.",
            words(&["keep", "overwrite", "deny"]),
        ),
        ("message", "Shown if the step fails.", computable(text())),
        ("at", "Where a custom kind has its pod fields. End a path in `?` for \"only if it exists\".", list(text())),
        ("forEach", FOR_EACH, text()),
    ])
}

fn rule() -> Value {
    let nodes = object([
        ("names", "Globs for the node's name.", list(text())),
        ("selector", "Nodes that it selects are allowed too.", selector()),
    ]);
    object([
        ("require", "A Rego condition that must hold.", text()),
        ("deny", "Rego that gives `true` or messages for a violation.", text()),
        ("warn", "Like `deny`, but only warns.", text()),
        (
            "allowedTolerations",
            "The only tolerations allowed, besides injected ones and Kubernetes' own.",
            computable(tolerations()),
        ),
        (
            "allowedNodeSelector",
            "The only node selector values allowed, besides injected ones.",
            computable(map(list(text()))),
        ),
        ("allowedNodes", "The only nodes that `nodeName` or a Binding may name.", computable(nodes)),
        (
            "schedulable",
            "Some present node must pass the name, selector, affinity, cordon and taint filters.",
            computable(of_type("boolean")),
        ),
        ("when", WHEN, text()),
        ("message", "Shown for a violation.", computable(text())),
        ("forEach", FOR_EACH, text()),
    ])
}

fn document(kind: &str, spec: Value) -> Value {
    let metadata = object([
        ("name!", "Unique in the source; shown with every change and denial.", text()),
        ("labels", "Free; usher does not read them.", map(text())),
        ("annotations", "Free; usher does not read them.", map(text())),
    ]);
    object([
        ("apiVersion!", "The format's version.", words(&[API_VERSION])),
        ("kind!", "What this document is.", words(&[kind])),
        ("metadata!", "The document's name.", metadata),
        ("spec!", "What it says.", spec),
    ])
}

pub fn policy() -> Value {
    let lookup =
        object([("kind!", "The kind to read.", text()), ("selector", "Only objects with these labels.", selector())]);
    let spec = object([
        ("match!", "Which requests. All conditions must hold; within a list, any entry.", conditions("kinds!")),
        ("exclude", "Matches of which any one takes the request out.", list(conditions("kinds"))),
        ("mutate", "Steps, each with one verb.", list(step())),
        ("validate", "Rules. They see the object after all mutation.", list(rule())),
        (
            "mode",
            "`warn` only tells the client what would happen, and `shadow` only the logs.",
            words(&["enforce", "warn", "shadow"]),
        ),
        ("onError", "When this policy cannot be evaluated. `deny` by default.", words(&["deny", "allow"])),
        (
            "failurePolicy",
            "When usher cannot be reached. `Fail` by default under `enforce`.",
            words(&["Fail", "Ignore"]),
        ),
        ("priority", "Higher runs first and wins. Ties run in name order.", of_type("integer")),
        ("params", "Free data for expressions, as `input.params`.", any()),
        ("paramsFrom", "A policy whose `params` lie under this one's.", text()),
        ("lookups", "The kinds that expressions read from the cluster.", list(json!({"anyOf": [text(), lookup]}))),
        ("narrowDaemonSets", "Verbs that narrow the node also apply to DaemonSet pods.", of_type("boolean")),
        ("verify", "Refuses a new object that a step would still patch after all webhooks.", of_type("boolean")),
    ]);
    document("Policy", spec)
}

pub fn exception() -> Value {
    let spec = object([
        ("policies!", "The policies to skip: names or globs.", list(text())),
        ("match!", "The requests that skip them.", conditions("kinds")),
        ("reason!", "Why.", text()),
        ("expires", "The last day on which it holds, in UTC, as in 2030-12-31.", text()),
    ]);
    document("Exception", spec)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::policy::{document, matcher, rule, step, verb};

    #[test]
    fn it_has_the_fields_that_the_loader_knows() {
        let fields = |schema: &Value| -> BTreeSet<String> {
            schema["properties"].as_object().unwrap().keys().cloned().collect()
        };
        let known = |lists: &[&[&str]]| -> BTreeSet<String> { lists.concat().into_iter().map(String::from).collect() };
        let verbs: Vec<&str> = verb::VERBS.iter().map(|(name, ..)| *name).collect();
        assert_eq!(fields(&policy()["properties"]["spec"]), known(&[document::POLICY_FIELDS]));
        assert_eq!(fields(&exception()["properties"]["spec"]), known(&[document::EXCEPTION_FIELDS]));
        assert_eq!(fields(&conditions("kinds")), known(&[matcher::CONDITIONS]));
        assert_eq!(fields(&step()), known(&[&verbs, step::STEP_OPTIONS]));
        assert_eq!(fields(&rule()), known(&[rule::RULES, rule::RULE_OPTIONS]));
    }
}
