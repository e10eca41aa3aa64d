//! The same Rego through usher and through the real `opa`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

/// A folder with these modules, and the object that both sides evaluate them on.
fn with_modules(names: &[&str]) -> Scratch {
    let dir = Scratch::new();
    for name in names {
        dir.write(format!("policies/{name}"), data(name));
    }
    dir.write("object.json", data("object.json"));
    dir.write("input.json", format!(r#"{{"object": {}}}"#, data("object.json")));
    dir
}

fn data(name: &str) -> String {
    std::fs::read_to_string(repo("tests/data/rego").join(name)).unwrap()
}

fn assert_agree(dir: &Scratch, query: &str, opa_flags: &[&str]) {
    let by_opa = tool("opa", &["eval", "--data", "policies", "--input", "input.json", query]).args(opa_flags);
    let expected = by_opa.cwd(dir.path()).ok().json()["result"][0]["expressions"][0]["value"].take();
    let policy = json!({"apiVersion": "usher.dev/v1", "kind": "Policy", "metadata": {"name": "probe"}, "spec": {
        "match": {"kinds": ["example.com/Probe"]}, "mutate": [{"set": {"path": "result", "value": {"$rego": query}}}]}});
    dir.write("policies/probe.json", policy.to_string());
    let found = dir.usher(&["eval", "-o", "json", "object.json"]).ok().json()[0]["object"]["result"].take();

    let names: BTreeSet<&String> =
        [&expected, &found].iter().flat_map(|each| each.as_object().unwrap().keys()).collect();
    assert!(names.len() > 10, "{expected}");
    let shown = |result: &Value, name: &str| result.get(name).map_or("undefined".into(), Value::to_string);
    let differing = names.into_iter().filter(|name| !is_same(expected.get(name), found.get(name)));
    let differences: Vec<_> = differing
        .map(|name| format!("{name}: OPA {}, usher {}", shown(&expected, name), shown(&found, name)))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// Equal, but for `1e3` against `1000`.
fn is_same(left: Option<&Value>, right: Option<&Value>) -> bool {
    match (left, right) {
        (Some(Value::Number(left)), Some(Value::Number(right))) if left.is_f64() || right.is_f64() => {
            left.as_f64() == right.as_f64()
        }
        (Some(Value::Array(left)), Some(Value::Array(right))) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| is_same(Some(left), Some(right)))
        }
        _ => left == right,
    }
}

#[test]
fn the_language_agrees_with_opa() {
    assert_agree(&with_modules(&["language.rego", "helpers.rego"]), "data.language", &[]);
}

#[test]
fn the_older_language_agrees_with_opa() {
    assert_agree(&with_modules(&["v0.rego"]), "data.v0", &["--v0-compatible"]);
}

#[test]
fn builtins_agree_with_opa() {
    // Arguments pass through a function that hides their types, or OPA would refuse the wrong ones at once.
    let mut module = String::from("package calls\nopaque(x) := object.get({\"x\": x}, \"x\", null)\n");
    for call in data("calls.txt").lines().filter(|line| !line.starts_with('#')) {
        let (name, rest) = call.split_once('(').unwrap();
        let (arguments, after) = rest.rsplit_once(')').unwrap();
        let hidden: Vec<_> = (0..count_arguments(arguments)).map(|index| format!("given[{index}]")).collect();
        let (key, hidden) = (Value::from(call), hidden.join(", "));
        module += &format!("results[{key}] := ({name}({hidden}){after}) if given := opaque([{arguments}])\n");
    }
    let dir = with_modules(&[]);
    dir.write("policies/calls.rego", module);
    assert_agree(&dir, "data.calls.results", &[]);
}

fn count_arguments(list: &str) -> usize {
    let (mut count, mut depth, mut quote, mut characters) = (1, 0, None, list.chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some('"'), '\\') => drop(characters.next()),
            (Some(open), _) => quote = (open != character).then_some(open),
            (None, '"' | '`') => quote = Some(character),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, ',') if depth == 0 => count += 1,
            _ => {}
        }
    }
    count
}
