//! Proves each fact of `types.yaml`.

use serde_json::{Value, json};

use super::samples::{collection, holding, pointer, put, schema_of, valid};
use super::views::{Views, without_generated};
use crate::harness::Cluster;
use crate::support::{repo, yaml};

const WITH_A_SIDECAR: &str = "
resources: {limits: {cpu: 9}}
initContainers:
  - {name: sidecar, image: a, restartPolicy: Always, resources: {requests: {cpu: 0.5, memory: 512Mi}}}
  - {name: first, image: a, resources: {requests: {cpu: 3, memory: 1Mi}}}
containers: [{name: app, image: a, resources: {limits: {cpu: 1, memory: 1Gi}}}]";

fn overlay() -> Vec<(String, Value)> {
    let overlay = yaml(&std::fs::read_to_string(repo("src/catalog/data/types.yaml")).unwrap());
    overlay.as_object().unwrap().clone().into_iter().collect()
}

/// Some value for a path that a rule reads.
fn sample(path: &str) -> Value {
    match path.rsplit('.').next().unwrap() {
        "limits" | "capacity" | "max" | "min" | "default" => json!({"cpu": "2"}),
        "labels" => json!({"app": "a"}),
        "containerPort" | "port" | "backoffLimitPerIndex" => json!(80),
        "podFailurePolicy" => json!({"rules": [{"action": "Ignore"}]}),
        "egress" => json!([{}]),
        "externalIPs" => json!(["192.0.2.1"]),
        "schedulingGates" => json!([{"name": "a"}]),
        "fsGroup" | "runAsGroup" | "runAsUser" | "tolerationSeconds" => json!(1),
        "allocateLoadBalancerNodePorts" | "allowPrivilegeEscalation" | "hostUsers" | "readOnlyRootFilesystem" => {
            json!(true)
        }
        "capabilities" => json!({"drop": ["ALL"]}),
        "seccompProfile" => json!({"type": "RuntimeDefault"}),
        "rollingUpdate" => json!({"maxSurge": 1, "partition": 1}),
        "externalTrafficPolicy" => json!("Local"),
        "cpu" | "memory" => json!("2"),
        "dataSource" | "dataSourceRef" => json!({"kind": "PersistentVolumeClaim", "name": "a"}),
        _ => json!("sample"),
    }
}

/// The objects for which a rule acts: one for each of the choices in its condition.
fn objects_for(rule: &Value, mut start: Value, root: &str) -> (Vec<Value>, String) {
    let base = format!("{root}{}", pointer(rule["each"].as_str().unwrap_or_default()));
    if start.pointer(&base).is_none() {
        put(&mut start, &base, json!({}));
    }
    for source in ["copy", "copyKeys"].into_iter().flat_map(|key| rule[key].as_object()).flat_map(|map| map.values()) {
        let (source, path) = (format!("{base}{}", pointer(source.as_str().unwrap())), source.as_str().unwrap());
        if start.pointer(&source).is_none() && path != "metadata.uid" {
            put(&mut start, &source, sample(path));
        }
    }
    let mut objects = vec![start];
    for (path, wanted) in rule["when"].as_object().into_iter().flatten() {
        let choices = match wanted {
            Value::Array(choices) => choices.clone(),
            _ if wanted.is_null() || wanted.get("onlyFields").is_some() => continue,
            _ if wanted == "*" || wanted.get("matches").is_some() => vec![sample(path)],
            _ => vec![wanted.clone()],
        };
        let with = |mut object: Value, choice: &Value| {
            let field = format!("{root}{}", pointer(path));
            if wanted != "*" || object.pointer(&field).is_none() {
                put(&mut object, &field, choice.clone());
            }
            object
        };
        objects = objects.iter().flat_map(|object| choices.iter().map(|choice| with(object.clone(), choice))).collect();
    }
    (objects, base)
}

#[test]
fn the_api_server_fills_in_each_default_of_the_overlay() {
    let cluster = Cluster::with().controllers().start();
    cluster.wait_for("/api/v1/namespaces/default/serviceaccounts/default");
    cluster.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: sample}}");
    let (mut views, mut faults) = (Views::new(&cluster), Vec::new());
    for (name, facts) in overlay() {
        let rules = |key: &'static str| facts[key].as_array().into_iter().flatten().map(move |rule| (key, rule));
        for (phase, rule) in rules("defaults").chain(rules("onCreate")) {
            let (mut start, root) = holding(&name);
            if phase == "onCreate" {
                start = valid(start["kind"].as_str().unwrap());
                // Only such a Service may have this field.
                if rule["when"].get("spec.allocateLoadBalancerNodePorts").is_some() {
                    start["spec"]["type"] = json!("LoadBalancer");
                }
            }
            let (objects, base) = objects_for(rule, start, &root);
            for object in objects {
                let seen = views.send(&object);
                let view = if phase == "defaults" { &seen.mutating } else { &seen.validating };
                assert!(!view.is_null(), "{name}: {object} got {}", seen.reply);
                let view = without_generated(view);
                let at = |path: &str| view.pointer(&format!("{base}{}", pointer(path))).cloned().unwrap_or_default();
                for verb in ["set", "copy", "copyKeys"] {
                    for (path, value) in rule[verb].as_object().into_iter().flatten() {
                        let wanted = if verb == "set" {
                            without_generated(&json!({"metadata": {}, "value": value}))["value"].take()
                        } else {
                            at(value.as_str().unwrap())
                        };
                        if !includes(&at(path), &wanted) || (verb != "set" && wanted.is_null()) {
                            faults.push(format!("{name}: {path} is {}, not {wanted}, for {object}", at(path)));
                        }
                    }
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    let mut pod = valid("Pod");
    pod["spec"] = yaml(WITH_A_SIDECAR);
    assert_eq!(views.send(&pod).mutating["spec"]["resources"]["requests"], json!({"cpu": "3500m", "memory": "1536Mi"}));
    views.assert_eval_agrees();
}

/// Later rules may add to a map.
fn includes(whole: &Value, part: &Value) -> bool {
    whole == part
        || (whole.is_object()
            && part.as_object().is_some_and(|part| part.iter().all(|(key, value)| whole[key] == *value)))
}

#[test]
fn the_api_server_refuses_what_the_overlay_says_it_does() {
    let cluster = Cluster::start();
    let container = "/spec/containers/0";
    let twice = |entry: Value| json!([entry, entry]);
    let cases = [
        ("core.v1.Container required", "Pod", container.into(), json!({"name": "a"}), "image: Required"),
        (
            "core.v1.EnvVar exclusive",
            "Pod",
            format!("{container}/env"),
            yaml("[{name: A, value: a, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"),
            "may not be specified when",
        ),
        (
            "core.v1.ResourceRequirements atMost",
            "Pod",
            format!("{container}/resources"),
            yaml("{requests: {cpu: 2}, limits: {cpu: 1}}"),
            "less than or equal to",
        ),
        (
            "core.v1.Sysctl keys",
            "Pod",
            "/spec/securityContext/sysctls".into(),
            twice(json!({"name": "a", "value": "1"})),
            "Duplicate value",
        ),
        (
            "core.v1.Taint keys",
            "Node",
            "/spec/taints".into(),
            yaml("[{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoSchedule}]"),
            "unique by key and effect",
        ),
    ];
    for (_, kind, pointer, value, reason) in &cases {
        let mut object = valid(kind);
        put(&mut object, pointer, value.clone());
        cluster.api.post(&format!("{}?dryRun=All", collection(&object)), &object).fails_with(reason);
    }
    let mut views = Views::new(&cluster);
    for (name, facts) in overlay() {
        for fact in ["required", "exclusive", "atMost", "keys"].into_iter().filter(|fact| !facts[fact].is_null()) {
            assert!(cases.iter().any(|(proved, ..)| *proved == format!("{name} {fact}")), "{name} {fact} has no case");
        }
        for field in facts["omitempty"].as_array().into_iter().flatten().map(|field| field.as_str().unwrap()) {
            let (mut object, root) = holding(&name);
            let zero = if schema_of(&name)["properties"][field]["type"] == "string" { json!("") } else { json!(0) };
            put(&mut object, &format!("{root}/port"), json!(80));
            object
                .pointer_mut(&root)
                .unwrap()
                .as_object_mut()
                .unwrap()
                .retain(|key, _| !schema_of(&name)["properties"][key].is_null());
            put(&mut object, &format!("{root}/{field}"), zero.clone());
            assert_ne!(views.send(&object).mutating.pointer(&format!("{root}/{field}")), Some(&zero));
        }
    }
    views.assert_eval_agrees();
}

#[test]
fn the_api_server_refuses_each_combination_of_the_overlay() {
    let cluster = Cluster::with().apiserver_flag("--allow-privileged").start();
    let send = |object: &Value| cluster.api.post(&format!("{}?dryRun=All", collection(object)), object);
    for (name, facts) in overlay().into_iter().filter(|(_, facts)| facts["refused"].is_array()) {
        let (kind, root, start) = match name.rsplit('.').next().unwrap() {
            "Toleration" => ("Pod", "/spec/tolerations/0", json!({"operator": "Exists"})),
            "SecurityContext" => ("Pod", "/spec/containers/0/securityContext", json!({})),
            "Probe" => ("Pod", "/spec/containers/0/readinessProbe", json!({"exec": {"command": ["a"]}})),
            "Volume" => ("Pod", "/spec/volumes/0", json!({"name": "a", "emptyDir": {}})),
            "DeploymentStrategy" => ("Deployment", "/spec/strategy", json!({})),
            "StatefulSetUpdateStrategy" => ("StatefulSet", "/spec/updateStrategy", json!({})),
            "PodSpec" => ("Pod", "/spec", valid("Pod")["spec"].take()),
            "ServiceSpec" => ("Service", "/spec", valid("Service")["spec"].take()),
            _ => panic!("{name} has no case"),
        };
        let mut object = valid(kind);
        put(&mut object, root, start);
        send(&object).ok();
        for rule in facts["refused"].as_array().unwrap() {
            let (objects, reason) = match rule["when"]["."].as_object().and_then(|test| test.keys().next()) {
                Some(test) => {
                    let (patch, reason) = match test.as_str() {
                        "noneOf" => (json!({"exec": null}), "must specify a handler"),
                        "severalOf" => (json!({"tcpSocket": {"port": 80}}), "more than 1 handler"),
                        _ => (json!({"configMap": {"name": "a"}}), "more than 1 volume type"),
                    };
                    let mut object = object.clone();
                    json_patch::merge(object.pointer_mut(root).unwrap(), &patch);
                    (vec![object], reason.to_owned())
                }
                None => {
                    let fields = rule["when"].as_object().unwrap().keys().map(|path| path.rsplit('.').next().unwrap());
                    let fields = fields.filter(|field| !["name", "type", "add[*]"].contains(field));
                    (objects_for(rule, object.clone(), root).0, Vec::from_iter(fields).join("|"))
                }
            };
            for reply in objects.iter().map(send) {
                let is_for_it = regex::Regex::new(&reason).unwrap().is_match(&reply.body);
                assert!(!reply.is_success() && is_for_it, "{rule}: {reply}");
            }
        }
    }
}
