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

#[test]
fn findings_are_grouped_by_workload_and_the_script_restarts_only_what_that_mends() {
    let pod = |name: &str, api_version: &str, kind: &str, owner: &str, image: &str| {
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": owner, "controller": true});
        let metadata = json!({"name": name, "namespace": "shop", "labels": {"pod-template-hash": "abc"}, "ownerReferences": [owner]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "a", "image": image}]}})
    };
    let mut pods = Vec::from_iter((0..10).map(|n| pod(&format!("web-{n}"), "apps/v1", "ReplicaSet", "web-abc", "app")));
    pods.extend([
        pod("db-0", "apps/v1", "StatefulSet", "db", "banned"),
        pod("other-0", "example.com/v1", "StatefulSet", "other", "app"),
        pod("job-0", "batch/v1", "Job", "job", "app"),
        pod("odd-0", "apps/v1", "StatefulSet", "a'; touch made; '$(touch made)\ntouch made", "app"),
    ]);
    let rules = "mutate: [{nodeSelector: {pool: a}}]\n  validate: [{deny: 'input.object.spec.containers[0].image == \"banned\"'}]";
    let list = json!({"apiVersion": "v1", "kind": "List", "items": pods}).to_string();
    let dir = Scratch::with(&[("policies/pool.yaml", &super::policy("pool", rules)), ("pods.json", &list)]);
    let audit = |format| dir.usher(&["audit", "--resources", "pods.json", "-o", format]).run().exits(1);
    let table = audit("table").says("Deployment/web (10 pods)");
    assert_eq!(table.stdout.matches("missing-change").count(), 5, "{}", table.stdout);
    let workload = json!({"namespace": "shop", "kind": "Deployment", "name": "web", "group": "apps"});
    assert_eq!(audit("json").json()["findings"][9]["workload"], workload);

    let script = audit("commands").says("new pods may be refused").says("this kind has no rollout").stdout;
    let echoing = format!("kubectl() {{ printf '[%s]' \"$@\"; echo; }}\n{script}");
    let calls = Cmd::new("sh").args(["-c", &echoing]).cwd(dir.path()).ok().stdout;
    let restart = |target: &str| format!("[--namespace=shop][rollout][restart][{target}]\n");
    assert_eq!(calls, restart("deployment/web") + &restart("statefulset/a'; touch made; '$(touch made)\\ntouch made"));
    assert!(!dir.join("made").exists());
}

#[test]
fn a_workload_shows_what_its_pods_would_break_unless_they_show_it_themselves() {
    let job = |name: &str| {
        let metadata = json!({"name": name, "namespace": "shop", "uid": name});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": {}}}})
    };
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "running", "controller": true}]);
    let objects = [job("waiting"), job("running"), stored("a", json!({"metadata": {"ownerReferences": owner}}))];
    let dir = Scratch::with(&[
        ("policies/a.yaml", &policy("a", "mode: warn\n  validate: [{require: 'false', message: banned}]")),
        ("stored.json", &String::from_iter(objects.iter().map(Value::to_string))),
    ]);
    let table = dir.usher(&["audit", "--resources", "stored.json"]).run().exits(1).stdout;
    let [running, waiting] = Vec::from_iter(table.lines().filter(|line| line.contains("violation (warn)")))[..] else {
        panic!("{table}")
    };
    assert!(running.contains("Job/running (1 pod)") && waiting.contains("its pods: banned"), "{table}");
}

#[test]
fn the_pods_of_a_cron_jobs_runs_are_reported_under_it() {
    let owner =
        |kind: &str, name: &str| json!([{"apiVersion": "batch/v1", "kind": kind, "name": name, "controller": true}]);
    let job = |name: &str| {
        let metadata =
            json!({"name": name, "namespace": "shop", "uid": name, "ownerReferences": owner("CronJob", "nightly")});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": {}}}})
    };
    let pod = |job: &str| stored(&format!("{job}-a"), json!({"metadata": {"ownerReferences": owner("Job", job)}}));
    let objects = [job("nightly-1"), job("by-hand"), pod("nightly-1"), pod("by-hand"), pod("gone")];
    let dir = Scratch::with(&[
        ("policies/a.yaml", &policy("a", "mutate: [labels: {a: b}]")),
        ("stored.json", &String::from_iter(objects.iter().map(Value::to_string))),
    ]);
    let audit = |format| dir.usher(&["audit", "--resources", "stored.json", "-o", format]).run().exits(1);
    let table = audit("table").says("CronJob/nightly (2 pods)").says(" Job/gone (1 pod)").stdout;
    assert_eq!(table.matches("missing-change").count(), 2, "{table}");
    let workload = json!({"namespace": "shop", "kind": "CronJob", "name": "nightly", "group": "batch"});
    assert_eq!(audit("json").json()["findings"][0]["workload"], workload);
}

#[test]
fn the_script_restarts_no_workload_that_would_not_roll_out() {
    for (kind, spec, reason) in [
        ("Deployment", json!({"paused": true}), "it is paused"),
        ("DaemonSet", json!({"updateStrategy": {"type": "OnDelete"}}), "its update strategy is OnDelete"),
        ("StatefulSet", json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}}), "a partition holds"),
    ] {
        let metadata = json!({"name": "web", "namespace": "shop"});
        let workload = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec});
        let owner = json!([{"apiVersion": "apps/v1", "kind": kind, "name": "web", "controller": true}]);
        let pod = stored("web-a", json!({"metadata": {"ownerReferences": owner}}));
        let dir = Scratch::with(&[
            ("policies/a.yaml", &policy("a", "mutate: [labels: {a: b}]")),
            ("stored.json", &format!("{workload}{pod}")),
        ]);
        let script = dir.usher(&["audit", "--resources", "stored.json", "-o", "commands"]).run().exits(1).stdout;
        assert!(script.contains(&format!("# Not restarted: {reason}")) && !script.contains("kubectl"), "{script}");
    }
}
