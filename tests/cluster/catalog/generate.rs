//! Makes the embedded data on built-in kinds from a real API server. `scripts/generate-catalog` saves it.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::samples::{collection, holding_in};
use crate::harness::{Api, Cluster, Observer};
use crate::support::repo;

const FILE: &str = "src/catalog/data/built-in.json";

type Types = BTreeMap<String, Value>;

#[test]
fn the_embedded_data_is_what_the_api_server_says() {
    let cluster = Cluster::with()
        .apiserver_flag("--feature-gates=MutatingAdmissionPolicy=true")
        .apiserver_flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true")
        .apiserver_flag("--disable-admission-plugins=Priority,RuntimeClass,DefaultTolerationSeconds")
        .start();
    let (kinds, mut types) = kinds_and_types(&cluster.api);
    let observer = cluster.observer();
    mark_omitted_zeros(&observer, &kinds, &mut types);
    mark_unmarked_zeros(&observer, &kinds, &mut types);

    let version = &cluster.api.get("/version").ok();
    let version = json!(format!("{}.{}", version["major"].as_str().unwrap(), version["minor"].as_str().unwrap()));
    let kinds = Vec::from_iter(kinds.iter().map(Value::to_string)).join(",\n");
    let types = Vec::from_iter(types.iter().map(|(name, schema)| format!("\"{name}\":{schema}"))).join(",\n");
    let text = format!("{{\"kubernetes\":{version},\n\"kinds\":[\n{kinds}\n],\n\"types\":{{\n{types}\n}}}}\n");
    if std::env::var_os("USHER_TEST_SAVE").is_some() {
        std::fs::write(repo(FILE), &text).unwrap();
    }
    let saved = std::fs::read_to_string(repo(FILE)).unwrap();
    let difference = text.lines().zip(saved.lines()).find(|(made, saved)| made != saved);
    assert_eq!(difference, None, "run scripts/generate-catalog");
}

/// Only the types that some kind reaches.
fn kinds_and_types(api: &Api) -> (Vec<Value>, Types) {
    let index = api.get("/openapi/v3").ok();
    let is_version = |path: &&String| *path == "api/v1" || path.starts_with("apis/") && path.matches('/').count() == 2;
    let paths: Vec<&String> = index["paths"].as_object().unwrap().keys().filter(is_version).collect();
    let (mut all, mut names) = (Types::new(), BTreeMap::new());
    for path in &paths {
        for (name, schema) in api.get(&format!("/openapi/v3/{path}")).ok()["components"]["schemas"].as_object().unwrap()
        {
            for kind in schema["x-kubernetes-group-version-kind"].as_array().into_iter().flatten() {
                names.insert(["group", "version", "kind"].map(|key| kind[key].to_string()), short(name));
            }
            all.insert(short(name), compact(schema));
        }
    }
    let type_of = |parts: [&Value; 3]| json!(names.get(&parts.map(Value::to_string)));
    let mut kinds = BTreeMap::<(String, String), Value>::new();
    for path in paths {
        let parts: Vec<&str> = path.split('/').collect();
        let (group, version) = (if parts.len() == 3 { parts[1] } else { "" }, parts[parts.len() - 1]);
        let resources = api.get(&format!("/{path}")).ok()["resources"].as_array().unwrap().clone();
        let own_type = |resource: &Value| {
            let [group, version] = [("group", group), ("version", version)]
                .map(|(key, own)| resource.get(key).map_or(json!(own), Value::clone));
            type_of([&group, &version, &resource["kind"]])
        };
        for resource in &resources {
            let (plural, kind) = (resource["name"].as_str().unwrap(), resource["kind"].as_str().unwrap());
            // An eviction is only ever a subresource, but policies name it as a kind.
            let (group, plural) = if kind == "Eviction" { ("policy", "evictions") } else { (group, plural) };
            if plural.contains('/') {
                continue;
            }
            let new = json!({"group": group, "kind": kind, "plural": plural, "namespaced": resource["namespaced"]});
            let entry = kinds.entry((group.into(), kind.into())).or_insert(new);
            entry["versions"][version] = own_type(resource);
            if let Some(names) = resource.get("shortNames") {
                entry["shortNames"] = names.clone();
            }
            for other in &resources {
                if let Some(name) = other["name"].as_str().unwrap().strip_prefix(&format!("{plural}/")) {
                    entry["subresources"][name] = own_type(other);
                }
            }
        }
    }
    let kinds: Vec<Value> = kinds.into_values().collect();
    let roots = kinds.iter().flat_map(|kind| [&kind["versions"], &kind["subresources"]]).filter_map(Value::as_object);
    let mut pending: Vec<String> = roots.flat_map(Map::values).filter_map(Value::as_str).map(String::from).collect();
    let (mut types, reference) = (Types::new(), regex::Regex::new(r#""\$ref":"([^"]+)""#).unwrap());
    while let Some(name) = pending.pop() {
        if let Some(schema) = all.remove(&name) {
            pending.extend(reference.captures_iter(&schema.to_string()).map(|found| found[1].to_owned()));
            types.insert(name, schema);
        }
    }
    (kinds, types)
}

/// `io.k8s.api.core.v1.Pod` becomes `core.v1.Pod`.
fn short(name: &str) -> String {
    let parts: Vec<&str> = name.split('.').collect();
    parts[parts.len() - 3..].join(".")
}

/// A `default` that is Go's zero only says that the field is always sent, so it is renamed `zero`. The real defaults
/// stand in the overlay, with all those that OpenAPI lacks.
fn compact(schema: &Value) -> Value {
    let mut kept = Map::new();
    for (key, value) in schema.as_object().unwrap() {
        match key.as_str() {
            "type" | "required" | "enum" | "x-kubernetes-list-map-keys" => kept.insert(key.clone(), value.clone()),
            "format" if !value.as_str().unwrap().starts_with("int") || value == "int-or-string" => {
                kept.insert(key.clone(), value.clone())
            }
            "default" if [json!(""), json!(0), json!(false), json!({})].contains(value) => {
                kept.insert("zero".into(), value.clone())
            }
            "items" | "additionalProperties" => {
                let mut entry = compact(value);
                entry.as_object_mut().unwrap().remove("zero");
                kept.insert(key.clone(), entry)
            }
            "properties" => kept.insert(
                key.clone(),
                value.as_object().unwrap().iter().map(|(name, field)| (name, compact(field))).collect(),
            ),
            "$ref" => kept.insert(key.clone(), short(value.as_str().unwrap()).into()),
            "allOf" => kept.insert("$ref".into(), compact(&value[0])["$ref"].take()),
            _ => None,
        };
    }
    kept.into()
}

/// OpenAPI does not say whether `false`, `0` or `""` survives in a field. So each kind is sent with every field at zero,
/// and those that a webhook does not see so get `omitempty`.
fn mark_omitted_zeros(observer: &Observer, kinds: &[Value], types: &mut Types) {
    for kind in kinds.iter().filter(|kind| kind["kind"] != "Eviction") {
        for (version, name) in kind["versions"].as_object().unwrap() {
            let root = json!({"$ref": name});
            let mut object = zeroed(&root, types, &mut Vec::new());
            let api_version =
                format!("{}/{version}", kind["group"].as_str().unwrap()).trim_start_matches('/').to_owned();
            (object["apiVersion"], object["kind"]) = (json!(api_version), kind["kind"].clone());
            object["metadata"] = json!({"name": "probe"});
            let root_path = if kind["group"] == "" { "api" } else { "apis" };
            let namespace = if kind["namespaced"] == true { "/namespaces/default" } else { "" };
            let collection = format!("/{root_path}/{api_version}{namespace}/{}", kind["plural"].as_str().unwrap());
            let observed = observer.create(&collection, &object);
            if observed.mutating.is_null() {
                let is_never_admitted =
                    kind["group"] == "admissionregistration.k8s.io" || kind["kind"] == "ComponentStatus";
                assert!(
                    is_never_admitted || kind["group"].as_str().unwrap().starts_with("auth"),
                    "{collection}: {}",
                    observed.reply
                );
            }
            compare(&root, &object, &observed.mutating, types);
        }
    }
}

/// Nor does it say which fields are sent as null when nobody has set them, or that a required port is then 0.
fn mark_unmarked_zeros(observer: &Observer, kinds: &[Value], types: &mut Types) {
    let data = json!({"kinds": kinds, "types": types});
    for (name, schema) in types.iter_mut().filter(|(_, schema)| schema["properties"].is_object()) {
        let Some((object, pointer)) = holding_in(&data, name) else { continue };
        let seen = observer.create(&collection(&object), &object).mutating;
        for (key, value) in seen.pointer(&pointer).and_then(Value::as_object).into_iter().flatten() {
            let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(key)));
            if value.is_null() || (*value == 0 && is_required && schema["properties"][key].get("$ref").is_some()) {
                schema["properties"][key]["zero"] = value.clone();
            }
        }
    }
}

/// With every field, and one entry in each list. Null where zero is not a plain value.
fn zeroed(schema: &Value, types: &Types, ancestors: &mut Vec<String>) -> Value {
    if let Some(name) = schema["$ref"].as_str() {
        if ancestors.iter().any(|ancestor| ancestor == name) {
            return Value::Null;
        }
        ancestors.push(name.into());
        let value = zeroed(&types[name], types, ancestors);
        ancestors.pop();
        return value;
    }
    match schema["type"].as_str() {
        Some("string") if schema.get("format").is_none() => json!(""),
        Some("integer" | "number") => json!(0),
        Some("boolean") => json!(false),
        Some("array") => [zeroed(&schema["items"], types, ancestors)].into_iter().filter(Value::is_object).collect(),
        _ => schema["properties"].as_object().map_or(Value::Null, |fields| {
            let fields = fields.iter().map(|(name, field)| (name, zeroed(field, types, ancestors)));
            fields.filter(|(_, value)| !value.is_null()).collect()
        }),
    }
}

fn compare(schema: &Value, sent: &Value, seen: &Value, types: &mut Types) {
    if let Some(items) = schema.get("items") {
        return compare(items, &sent[0], &seen[0], types);
    }
    let (Some(name), Some(sent), true) = (schema["$ref"].as_str(), sent.as_object(), seen.is_object()) else { return };
    for (key, value) in sent {
        let field = &mut types.get_mut(name).unwrap()["properties"][key];
        if value.is_object() || value.is_array() {
            compare(&field.clone(), value, &seen[key], types);
        } else if seen[key] != *value && [json!(""), json!(0), json!(false)].contains(value) {
            field.as_object_mut().unwrap().remove("zero");
            field["omitempty"] = true.into();
        }
    }
}
