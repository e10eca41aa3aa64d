//! The embedded profiles put each verb where the operator's CRD keeps it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::samples::collection;
use crate::harness::Cluster;
use crate::support::*;

/// Each verb, its step, and what that writes.
const VERBS: [(&str, &str, &str); 4] = [
    ("tolerations", "tolerations: [{key: placed, operator: Exists}]", "tolerations"),
    ("nodeSelector", "nodeSelector: {placed: a}", "nodeSelector"),
    ("nodeAffinity", "nodeAffinity: {required: [{key: placed, operator: Exists}]}", "nodeAffinity"),
    ("labels", "labels: {placed: a}, at: pod", "labels"),
];

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().map(|text| text.as_str().unwrap())
}

/// The maps that have to get this verb's field.
fn places(sample: &Value, verb: &str) -> BTreeSet<String> {
    let in_spec = if verb == "nodeAffinity" { "/affinity" } else { "" };
    let of_pods = texts(&sample["pods"]).filter(|_| verb != "labels").map(|spec| format!("/{spec}{in_spec}"));
    let of_templates = texts(&sample["templates"]).map(|template| {
        if verb == "labels" { format!("/{template}/metadata") } else { format!("/{template}/spec{in_spec}") }
    });
    of_pods.chain(of_templates).chain(texts(&sample[verb]).map(|place| format!("/{place}"))).collect()
}

fn find(value: &Value, field: &str, pointer: &str, found: &mut BTreeSet<String>) {
    found.extend(value[field].to_string().contains("placed").then(|| pointer.to_owned()));
    for (key, part) in value.as_object().into_iter().flatten() {
        find(part, field, &format!("{pointer}/{key}"), found);
    }
    for (index, part) in value.as_array().into_iter().flatten().enumerate() {
        find(part, field, &format!("{pointer}/{index}"), found);
    }
}

#[test]
fn each_verb_arrives_where_the_operator_reads_it() {
    let cluster = Cluster::start();
    cluster.install_crds(&["k6/testruns", "k6/privateloadzones"]);
    let real = std::env::var_os("USHER_TEST_CRDS").map(|folder| Path::new(&folder).join("operators"));
    for file in real.and_then(|folder| std::fs::read_dir(folder).ok()).into_iter().flatten() {
        cluster.kubectl(&["apply", "--server-side", "-f"]).arg(file.unwrap().path()).ok();
    }
    let installed = cluster.api.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
    let (observer, mut proved) = (cluster.observer(), BTreeSet::new());
    for sample in yaml(&std::fs::read_to_string(repo("tests/data/operators/samples.yaml")).unwrap()).as_array().unwrap()
    {
        for name in texts(&sample["kinds"]) {
            let (version, kind) = name.rsplit_once('/').unwrap();
            let group = version.split_once('/').unwrap().0;
            let mut object =
                json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}, "spec": sample["spec"]});
            if kind == "Cluster" || !kind.starts_with("Cluster") {
                object["metadata"]["namespace"] = json!("default");
            }
            if !installed.iter().any(|crd| crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == kind) {
                cluster.install_crd(&crd_for(&object, OPEN_SCHEMA));
            }
            let verbs = Vec::from_iter(VERBS.into_iter().filter(|(verb, ..)| !places(sample, verb).is_empty()));
            let steps = Vec::from_iter(verbs.iter().map(|(_, step, _)| format!("{{{step}}}"))).join(", ");
            let spec = format!("match: {{kinds: [{group}/{kind}]}}, mutate: [{steps}]");
            let dir = Scratch::with(&[("policies/a.yaml", &policy("a", &spec))]);
            cluster.wait_for(&collection(&object));
            dir.usher(&["check", "--live"]).env("KUBECONFIG", &cluster.kubeconfig).ok();
            let result = dir.usher(&["eval", "-o", "json", "-"]).stdin(object.to_string()).ok().json()[0].take();
            // The API server prunes before it calls webhooks, and validates only afterwards.
            let kept = observer.create(&collection(&object), &result["object"]).mutating;
            for (verb, _, field) in verbs {
                let mut found = BTreeSet::new();
                find(&kept, field, "", &mut found);
                assert_eq!(found, places(sample, verb), "{verb} of {name}: {result}");
            }
            proved.insert(format!("{group}/{kind}"));
        }
    }
    let profiles = yaml_documents(&std::fs::read_to_string(repo("src/catalog/data/operators.yaml")).unwrap());
    let with_pods = profiles.iter().map(|profile| &profile["spec"]).filter(|spec| spec["pods"].is_array());
    assert_eq!(proved, with_pods.flat_map(|spec| texts(&spec["kinds"]).map(String::from)).collect());
}
