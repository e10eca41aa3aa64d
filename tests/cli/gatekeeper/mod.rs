//! Gatekeeper's documents through the commands, and Rego against OPA.

mod constraints;
mod expansion;
mod generated;
mod mutators;
mod parity;

use serde_json::{Value, json};

use crate::support::*;

/// A folder whose policies are these files of `tests/data/gatekeeper`.
fn with_templates(names: &[&str]) -> Scratch {
    let dir = Scratch::new();
    for name in names {
        dir.write(format!("policies/{name}"), std::fs::read(repo("tests/data/gatekeeper").join(name)).unwrap());
    }
    dir
}

fn constraint(spec: &str) -> String {
    format!(
        "apiVersion: constraints.gatekeeper.sh/v1beta1\nkind: NeedsLabels\nmetadata: {{name: owners}}\nspec: {spec}\n"
    )
}

fn with_constraint(spec: &str) -> Scratch {
    let dir = with_templates(&["labels.yaml"]);
    dir.write("policies/owners.yaml", constraint(spec));
    dir
}

fn pod(metadata: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata,
        "spec": {"containers": [{"name": "app", "image": "team/app:1"}, {"name": "proxy", "image": "a.io:5000/proxy@sha256:ab"}]}})
}

fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// The entry of `usher eval -o json` for one object.
fn evaluate(dir: &Scratch, object: &Value, flags: &[&str]) -> Value {
    let output = dir.usher(&["eval", "-o", "json", "-"]).args(flags).stdin(object.to_string()).run();
    assert!(output.stdout.starts_with('['), "{}", output.stderr);
    output.json()[0].take()
}

fn messages(result: &Value) -> Vec<&str> {
    result["denials"].as_array().unwrap().iter().map(|denial| denial["message"].as_str().unwrap()).collect()
}
