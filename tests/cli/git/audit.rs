use serde_json::{Value, json};

use super::policy;
use crate::support::*;

/// A pod as the scheduler leaves it, with these fields merged in.
fn stored(name: &str, more: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "shop", "uid": name});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "n1"}});
    json_patch::merge(&mut pod, &more);
    pod
}

fn audit(policy: &str, pods: &[Value]) -> Output {
    let pods: String = pods.iter().map(Value::to_string).collect();
    let dir = Scratch::with(&[("policies/a.yaml", policy), ("pods.json", &pods)]);
    dir.usher(&["audit", "--resources", "pods.json", "--exclude-namespace", "legacy", "-o", "json"]).run()
}

fn names(output: &Output) -> Value {
    output.json()["findings"].as_array().unwrap().iter().map(|finding| finding["object"]["name"].clone()).collect()
}

#[test]
fn what_admission_would_leave_alone_is_no_finding() {
    let owner = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": true}]);
    let pods = [
        stored("lacking", json!({})),
        stored("has-it", json!({"spec": {"nodeSelector": {"pool": "a"}}})),
        stored("agent", json!({"metadata": {"ownerReferences": owner}})),
        stored("mirror", json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})),
        stored("done", json!({"status": {"phase": "Succeeded"}})),
        stored("going", json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})),
        stored("dns", json!({"metadata": {"namespace": "kube-system"}})),
        stored("excluded", json!({"metadata": {"namespace": "legacy"}})),
    ];
    let output = audit(&policy("pool", "mutate: [{nodeSelector: {pool: a}}]"), &pods).exits(1);
    assert_eq!(names(&output), json!(["lacking"]));
    assert_eq!(output.json()["findings"][0]["type"], "missing-change");
    assert_eq!(output.json()["summary"]["objects"], 4);
}

#[test]
fn what_came_after_admission_is_no_finding() {
    let pods = [stored("a", json!({}))];
    for body in [
        "validate: [{require: not input.object.spec.nodeName}]",
        "mutate: [{nodeName: n1}]",
        "mutate: [{add: {path: spec.schedulingGates, value: {name: example.com/quota}}}]",
    ] {
        assert_eq!(names(&audit(&policy("a", body), &pods).exits(0)), json!([]), "{body}");
    }
    assert_eq!(names(&audit(&policy("a", "mutate: [{nodeName: n2}]"), &pods).exits(1)), json!(["a"]));
}

#[test]
fn a_finding_that_depends_on_the_creator_is_uncertain() {
    let policy = policy("a", "exclude: [{users: [admin]}]\n  validate: [{require: 'false'}]");
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "j", "controller": true}]);
    assert_eq!(audit(&policy, &[stored("a", json!({}))]).exits(0).json()["findings"][0]["uncertain"], true);
    audit(&policy, &[stored("a", json!({"metadata": {"ownerReferences": owner}}))]).exits(1);
}

#[test]
fn piped_manifests_are_audited() {
    let dir = Scratch::with(&[("policies/a.yaml", &policy("a", "validate: [deny: 'true']"))]);
    let piped = dir.usher(&["audit", "--resources", "-", "-o", "json"]).stdin(stored("web", json!({})).to_string());
    assert_eq!(names(&piped.run().exits(1)), json!(["web"]));
}

#[test]
fn a_workload_answers_for_pods_that_would_be_refused() {
    let template = json!({"spec": {"containers": [{"name": "app"}]}});
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": template}});
    let output =
        audit(&policy("a", "validate: [{deny: 'true', message: never}]"), std::slice::from_ref(&workload)).exits(1);
    assert_eq!(output.json()["findings"][0]["message"], "its pods: never");
    assert_eq!(names(&audit(&policy("a", "mutate: [labels: {a: b}]"), &[workload]).exits(0)), json!([]));
}
