//! Objects of the built-in kinds: small valid ones, and parts that are made from the schemas.

use std::collections::{BTreeSet, VecDeque};
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use crate::support::{Random, repo, yaml};

static DATA: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_slice(&std::fs::read(repo("src/catalog/data/built-in.json")).unwrap()).unwrap());

/// By default these are behind feature gates, and dropped after mutation. usher cannot know a cluster's gates.
const GATED: [(&str, &str); 10] = [
    ("containers", "hostnameOverride"),
    ("tty", "restartPolicy"),
    ("tty", "restartPolicyRules"),
    ("preStop", "stopSignal"),
    ("secretKeyRef", "fileKeyRef"),
    ("emptyDir", "image"),
    ("serviceAccountToken", "podCertificate"),
    ("serviceAccountToken", "clusterTrustBundle"),
    ("partition", "maxUnavailable"),
    ("apiGroup", "namespace"),
];

/// Each entry of [`GATED`] names its type by another of that type's fields.
fn is_gated(schema: &Value, key: &str) -> bool {
    GATED.iter().any(|(neighbour, gated)| *gated == key && schema["properties"].get(neighbour).is_some())
}

pub fn schema_of(name: &str) -> &'static Value {
    &DATA["types"][name]
}

fn resolved(schema: &'static Value) -> &'static Value {
    schema["$ref"].as_str().map_or(schema, schema_of)
}

fn row(object: &Value) -> Option<&'static Value> {
    let group = object["apiVersion"].as_str().unwrap().split_once('/').map_or("", |(group, _)| group);
    DATA["kinds"].as_array().unwrap().iter().find(|row| row["kind"] == object["kind"] && row["group"] == group)
}

/// Where such an object is created. A custom kind has a namespace only if the object names one.
pub fn collection(object: &Value) -> String {
    let (version, namespace) = (object["apiVersion"].as_str().unwrap(), object["metadata"]["namespace"].as_str());
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    let (plural, namespace) = match row(object) {
        Some(row) => (
            row["plural"].as_str().unwrap().into(),
            namespace.or(Some("default")).filter(|_| row["namespaced"] == true),
        ),
        None => (format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }), namespace),
    };
    let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    format!("/{}/{version}{scope}/{plural}", if version == "v1" { "api" } else { "apis" })
}

pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection(object), object["metadata"]["name"].as_str().unwrap())
}

/// The smallest valid object of a kind, named `sample`.
pub fn valid(kind: &str) -> Value {
    let spec = "{containers: [{name: app, image: app}]}";
    let template = format!("template: {{metadata: {{labels: {{app: a}}}}, spec: {spec}}}");
    let job = "template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}";
    let role = "roleRef: {kind: ClusterRole, name: view}";
    let rest = match kind {
        "Pod" => format!("spec: {spec}"),
        "PodTemplate" => template,
        "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet" => {
            format!("spec: {{selector: {{matchLabels: {{app: a}}}}, {template}}}")
        }
        "ReplicationController" => format!("spec: {{{template}}}"),
        "Job" => format!("spec: {{{job}}}"),
        "CronJob" => format!("spec: {{schedule: '@daily', jobTemplate: {{spec: {{{job}}}}}}}"),
        "Service" => "spec: {ports: [{name: web, port: 80}]}".into(),
        "PersistentVolumeClaim" => "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}".into(),
        "PersistentVolume" => {
            "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}".into()
        }
        "StorageClass" => "provisioner: example.com/a".into(),
        "RoleBinding" | "ClusterRoleBinding" => role.into(),
        "Ingress" => "spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}".into(),
        "EndpointSlice" => "addressType: IPv4".into(),
        "PriorityClass" => "value: 1".into(),
        "RuntimeClass" => "handler: a".into(),
        "VolumeAttributesClass" => "driverName: example.com, parameters: {a: a}".into(),
        _ => String::new(),
    };
    let row = DATA["kinds"].as_array().unwrap().iter().find(|row| row["kind"] == kind).unwrap();
    let mut object = empty(row, row["versions"].as_object().unwrap().keys().next_back().unwrap());
    json_patch::merge(&mut object, &yaml(&format!("{{{rest}}}")));
    object
}

fn empty(row: &Value, version: &str) -> Value {
    let api_version = format!("{}/{version}", row["group"].as_str().unwrap());
    json!({"apiVersion": api_version.trim_start_matches('/'), "kind": row["kind"], "metadata": {"name": "sample"}})
}

/// An otherwise empty object that has `{}` of this type, and the pointer to that.
pub fn holding(type_name: &str) -> (Value, String) {
    holding_in(&DATA, type_name).unwrap_or_else(|| panic!("no kind has {type_name}"))
}

pub fn holding_in(data: &Value, type_name: &str) -> Option<(Value, String)> {
    let rows = data["kinds"].as_array().unwrap().iter();
    let roots = rows.flat_map(|row| {
        let versions = row["versions"].as_object().unwrap().iter();
        versions.map(|(version, name)| (empty(row, version), String::new(), json!({"$ref": name})))
    });
    let (mut pending, mut seen) = (VecDeque::from_iter(roots), BTreeSet::new());
    loop {
        let (mut object, pointer, schema) = pending.pop_front()?;
        match schema["$ref"].as_str() {
            Some(name) if name == type_name => {
                if !pointer.is_empty() {
                    put(&mut object, &pointer, json!({}));
                }
                return Some((object, pointer));
            }
            Some(name) if seen.insert(name.to_owned()) => {
                let fields = data["types"][name]["properties"].as_object().into_iter().flatten();
                pending.extend(fields.map(|(key, field)| (object.clone(), format!("{pointer}/{key}"), field.clone())));
            }
            _ => pending.extend(schema.get("items").map(|entry| (object, format!("{pointer}/0"), entry.clone()))),
        }
    }
}

/// Makes the parents too.
pub fn put(object: &mut Value, pointer: &str, value: Value) {
    let mut part = object;
    for token in pointer.split('/').skip(1) {
        part = match token.parse::<usize>() {
            Ok(index) => {
                let mut entries = part.as_array().cloned().unwrap_or_default();
                entries.resize(entries.len().max(index + 1), json!({}));
                *part = entries.into();
                &mut part[index]
            }
            Err(_) => &mut part[token.replace("~1", "/")],
        };
    }
    *part = value;
}

/// The pointer for a path of the catalog's files, through the first entry of each list.
pub fn pointer(path: &str) -> String {
    let token = regex::Regex::new(r#""([^"]+)"|([\w-]+)|\*"#).unwrap();
    let tokens = token.captures_iter(path).map(|found| found.get(1).or(found.get(2)).map_or("0", |name| name.as_str()));
    tokens.map(|token| format!("/{}", token.replace('/', "~1"))).collect()
}

/// Gives one field, somewhere in the object or beside what it has, a random value of its type.
pub fn change_at_random(object: &mut Value, random: &mut Random) {
    let version = object["apiVersion"].as_str().unwrap().rsplit('/').next().unwrap();
    let (mut schema, mut part) = (schema_of(row(object).unwrap()["versions"][version].as_str().unwrap()), object);
    let is_free = |key: &&String| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str());
    loop {
        if let Some(length) = part.as_array().map(Vec::len).filter(|length| *length > 0) {
            (schema, part) = (resolved(&schema["items"]), &mut part[random.up_to(length - 1)]);
        }
        let all = Vec::from_iter(
            schema["properties"].as_object().unwrap().keys().filter(is_free).filter(|key| !is_gated(schema, key)),
        );
        let has_fields = |key: &&String| {
            let (field, value) = (resolved(&schema["properties"][*key]), &part[*key]);
            (value.is_object() && field["properties"].as_object().is_some_and(|fields| !fields.is_empty()))
                || (value[0].is_object() && resolved(&field["items"])["properties"].is_object())
        };
        let inner = Vec::from_iter(all.iter().copied().filter(has_fields));
        if inner.is_empty() || (all.len() > 1 && random.one_in(if all.len() > 30 { 2 } else { 4 })) {
            let Some(key) = (!all.is_empty()).then(|| random.pick(&all)) else { return };
            part[key] = random_value(&schema["properties"][key], random);
            return;
        }
        let key = random.pick(&inner);
        (schema, part) = (resolved(&schema["properties"][key]), &mut part[key]);
    }
}

fn random_value(field: &'static Value, random: &mut Random) -> Value {
    let schema = resolved(field);
    match (field["$ref"].as_str().unwrap_or_default(), schema["type"].as_str().unwrap_or_default()) {
        ("api.resource.Quantity", _) => random_quantity(random),
        ("meta.v1.ObjectMeta", _) => {
            random.pick(&[json!({}), json!({"name": "a", "labels": {"app": "a"}, "annotations": {}})])
        }
        _ if schema["format"] == "int-or-string" => random.pick(&[json!(0), json!(1), json!("web"), json!("50%")]),
        _ if schema["format"] == "date-time" => json!("2030-01-01T00:00:00Z"),
        _ if schema["enum"].is_array() => random.pick(schema["enum"].as_array().unwrap()),
        (_, "string") => json!(random.pick(&["", "a", "a", "b", "/a", "None", "app:1", "host:5000/app", "app:latest"])),
        (_, "integer") => json!(random.pick(&[0, 1, 1, 80, 3600])),
        (_, "boolean") => json!(random.one_in(2)),
        (_, "array") => (0..random.pick(&[0, 1, 1, 2])).map(|_| random_value(&schema["items"], random)).collect(),
        _ if schema["additionalProperties"].is_object() => {
            let keys = ["cpu", "memory", "storage"].into_iter().filter(|_| random.one_in(2)).collect::<Vec<_>>();
            keys.into_iter().map(|key| (key, random_value(&schema["additionalProperties"], random))).collect()
        }
        _ => {
            let (mut fields, all) = (Map::new(), schema["properties"].as_object().cloned().unwrap_or_default());
            for key in all.keys().filter(|key| !is_gated(schema, key)) {
                let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(key)));
                if is_required || key == "image" || random.one_in(2 + all.len() / 2) {
                    let is_null = !is_required && random.one_in(20);
                    fields.insert(
                        key.clone(),
                        if is_null { Value::Null } else { random_value(&schema["properties"][key], random) },
                    );
                }
            }
            fields.into()
        }
    }
}

fn random_quantity(random: &mut Random) -> Value {
    let number = random.word("0 1 2 0.5 1.5 1.0 01 +1 .25 100 1000 1024 1500 2048 0.0001 1048576 123456789");
    match random.pick(&["number", "", "", "m", "u", "k", "M", "G", "Ki", "Mi", "Gi", "Ti", "e3", "E2", "e-2"]) {
        "number" => random.pick(&[json!(0), json!(1), json!(0.5), json!(1000), json!(1_073_741_824)]),
        suffix => json!(format!("{number}{suffix}")),
    }
}
