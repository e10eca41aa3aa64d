//! The same Rego through usher and through the real `opa`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

/// A folder with these modules, and the object that both sides evaluate them on.
pub fn with_modules(names: &[&str]) -> Scratch {
    let dir = Scratch::new();
    for name in names {
        dir.write(format!("policies/{name}"), data(name));
    }
    dir.write("objects.json", data("object.json"));
    dir
}

fn data(name: &str) -> String {
    std::fs::read_to_string(repo("tests/data/rego").join(name)).unwrap()
}

/// Compares the rules of `package` on the object, or on each of the List, in `objects.json`.
pub fn assert_agree(dir: &Scratch, package: &str, opa_flags: &[&str]) {
    let query = format!(
        r#"[v | objects := object.get(input, "items", [input]); o := objects[_]; v := {package} with input.object as o]"#
    );
    let by_opa = tool("opa", &["eval", "--data", "policies", "--input", "objects.json", &query]).args(opa_flags);
    let expected = by_opa.cwd(dir.path()).ok().json()["result"][0]["expressions"][0]["value"].take();

    let step = json!({"set": {"path": "result", "value": {"$rego": package}}});
    let policy = json!({"apiVersion": "usher.dev/v1", "kind": "Policy", "metadata": {"name": "probe"},
        "spec": {"match": {"kinds": ["example.com/Probe"]}, "mutate": [step]}});
    dir.write("policies/probe.json", policy.to_string());
    dir.write("namespace.json", super::namespace("default", json!({})).to_string());
    let found = dir.usher(&["eval", "-o", "json", "--resources", "namespace.json", "objects.json"]).run().json();

    let mut differences = Vec::new();
    for (index, entry) in found.as_array().unwrap().iter().enumerate() {
        assert_eq!(entry["denials"], json!([]), "object {index}");
        let (expected, found) = (expected[index].as_object().unwrap(), entry["object"]["result"].as_object().unwrap());
        assert!(!expected.is_empty());
        for name in expected.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
            if !is_same(expected.get(name), found.get(name)) {
                let [by_opa, by_usher] = [expected, found].map(|values| values.get(name).map(Value::to_string));
                differences.push(format!("{name} on object {index}: OPA {by_opa:?}, usher {by_usher:?}"));
            }
        }
    }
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
        (Some(Value::Object(left)), Some(Value::Object(right))) => {
            left.len() == right.len() && left.iter().all(|(key, field)| is_same(Some(field), right.get(key)))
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
fn deep_calls_and_conflicts_that_are_never_reached_agree_with_opa() {
    let link = |n: usize| format!("f{n}(xs) := [y | some x in xs; y := f{}([x + 1])[0]]\n", n - 1);
    let chain: String = (1..=15).map(link).collect();
    let helpers = "f0(xs) := xs\nboth(_, _) := true\nconflict := x if some x in input.object.spec.numbers";
    let probes = "deep := h.f15([0, 1])\nargument if h.both(input.object.missing, h.conflict)\n\
        operand := input.object.missing + h.conflict\nsides if input.object.missing == h.conflict\n\
        later_call if h.both(h.conflict, count(input.object.spec.limit))";
    let dir = with_modules(&[]);
    dir.write("policies/h.rego", format!("package h\n{helpers}\n{chain}"));
    dir.write("policies/probes.rego", format!("package probes\nimport data.h\n{probes}\n"));
    assert_agree(&dir, "data.probes", &[]);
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

/// What stands in for `cluster.*`, which OPA does not have.
const CLUSTER: &str = r#"package given
list(kind, namespace) := [found |
	some found in input.object.given.cluster
	endswith(concat("", ["/", kind]), concat("", ["/", found.kind]))
	namespace in {"", object.get(found.metadata, "namespace", "default")}
]
get(kind, namespace, name) := [found | some found in list(kind, namespace); found.metadata.name == name][0]
"#;

/// Code that reads its input and the cluster from the field `given` of the object.
fn with_given(code: &str) -> String {
    let code = code.replace("input.", "input.object.given.");
    code.replace("cluster.get(", "data.given.get(").replace("cluster.list(", "data.given.list(")
}

/// Every rule and expression of every pack, on the object of every case in its suites.
#[test]
fn the_packs_agree_with_opa() {
    let mut compared = 0;
    for pack in files(&repo("policies"), "").into_iter().filter(|pack| pack.is_dir() && !files(pack, "rego").is_empty())
    {
        let (dir, mut probes) = (Scratch::new(), String::from("package probes\n"));
        let (policies, mut terms) = (documents(&pack), Vec::new());
        for file in files(&pack, "rego") {
            let text = std::fs::read_to_string(&file).unwrap();
            terms
                .extend(text.lines().find_map(|line| line.strip_prefix("package ")).map(|name| format!("data.{name}")));
            dir.write(Path::new("policies").join(file.file_name().unwrap()), with_given(&text));
        }
        policies.iter().for_each(|policy| add_expressions(policy, &mut terms));
        for (index, term) in terms.iter().enumerate() {
            let is_query =
                term.contains([';', '\n']) || ["not ", "some ", "every "].iter().any(|word| term.starts_with(word));
            probes += &with_given(&if is_query {
                format!("p{index} if {{\n{term}\n}}\n")
            } else {
                format!("p{index} := [v | v := ({term})]\n")
            });
        }
        let inputs: Vec<Value> =
            documents(&pack.join("tests")).iter().flat_map(|suite| inputs(suite, &policies)).collect();
        compared += inputs.len();
        let probe = |given| json!({"apiVersion": "example.com/v1", "kind": "Probe", "metadata": {"name": "probe"}, "given": given});
        let items: Vec<Value> = inputs.iter().map(probe).collect();
        dir.write("objects.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
        dir.write("policies/given.rego", CLUSTER);
        dir.write("policies/probes.rego", probes);
        assert_agree(&dir, "data.probes", &[]);
    }
    assert!(compared > 50, "only {compared} cases were found");
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().unwrap_or_default() == extension).collect()
}

/// The YAML documents in a folder, as OPA reads them.
fn documents(folder: &Path) -> Vec<Value> {
    let texts: Vec<String> = files(folder, "yaml").iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    let query = r#"[yaml.unmarshal(text) | some text in split(input[_], "\n---\n")]"#;
    let read = tool("opa", &["eval", "--stdin-input", "--format", "raw", query]).stdin(json!(texts).to_string());
    serde_json::from_value(read.ok().json()).unwrap()
}

fn add_expressions(value: &Value, expressions: &mut Vec<String>) {
    value.as_array().into_iter().flatten().for_each(|item| add_expressions(item, expressions));
    for (key, field) in value.as_object().into_iter().flatten() {
        match field.as_str() {
            Some(text) if ["when", "require", "deny", "warn", "$rego"].contains(&key.as_str()) => {
                expressions.push(text.trim().into())
            }
            _ => add_expressions(field, expressions),
        }
    }
}

/// An `input` for each case of a TestSuite, with the parameters of all the pack's policies.
fn inputs(suite: &Value, policies: &[Value]) -> Vec<Value> {
    let merged = |layers: Vec<&Value>| {
        let mut result = json!({});
        layers.into_iter().filter(|layer| layer.is_object()).for_each(|layer| json_patch::merge(&mut result, layer));
        result
    };
    let spec = &suite["spec"];
    let input = |case: &Value| {
        let object = merged(vec![&spec["base"], &case["object"]]);
        let cluster: Vec<&Value> =
            [case, spec].iter().filter_map(|layer| layer["cluster"].as_array()).flatten().collect();
        let overrides =
            [spec, case].into_iter().filter_map(|layer| layer["params"].as_object()).flat_map(|all| all.values());
        let params = merged(policies.iter().map(|policy| &policy["spec"]["params"]).chain(overrides).collect());
        let namespace = cluster.iter().find(|object| object["kind"] == "Namespace");
        let request =
            json!({"operation": "CREATE", "namespace": object["metadata"]["namespace"].as_str().unwrap_or("default")});
        json!({"object": object, "request": request, "params": params, "namespace": namespace, "cluster": cluster})
    };
    spec["cases"].as_array().into_iter().flatten().map(input).collect()
}
