//! Policies as text. Each starts with `---`, so that several make a file.

/// `spec` is the inside of a map on one line.
pub fn policy(name: &str, spec: &str) -> String {
    format!("---\n{{apiVersion: usher.dev/v1, kind: Policy, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n")
}

/// In block style, as people write it: `conditions` is the inside of `match`, and `rest` stands on line 7.
pub fn block_policy(name: &str, conditions: &str, rest: &str) -> String {
    format!(
        "---\napiVersion: usher.dev/v1\nkind: Policy\nmetadata: {{name: {name}}}\nspec:\n  match: {{{conditions}}}\n  {rest}\n"
    )
}

#[track_caller]
pub fn yaml(text: &str) -> serde_json::Value {
    yaml_documents(text).remove(0)
}

#[track_caller]
pub fn yaml_documents(text: &str) -> Vec<serde_json::Value> {
    serde_saphyr::from_multiple(text).unwrap_or_else(|error| panic!("{error} in {text}"))
}

/// A CRD of one version for objects like this one, with a namespace if that has one. `schema` is YAML.
pub fn crd_for(object: &serde_json::Value, schema: &str) -> serde_json::Value {
    let ((group, version), kind) = (object["apiVersion"].as_str().unwrap().split_once('/').unwrap(), &object["kind"]);
    let singular = kind.as_str().unwrap().to_lowercase();
    let plural = format!("{singular}{}", if singular.ends_with('s') { "es" } else { "s" });
    let scope = if object["metadata"]["namespace"].is_string() { "Namespaced" } else { "Cluster" };
    let version = serde_json::json!({"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": yaml(schema)}});
    serde_json::json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
}

/// The schema of a kind that keeps whatever fields it is given.
pub const OPEN_SCHEMA: &str = "{type: object, x-kubernetes-preserve-unknown-fields: true}";
