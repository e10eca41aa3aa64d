//! Which requests reach usher, how often, and what happens to them when it is down.

use serde_json::{Value, json};

use super::{labelling, policy, try_pod};
use crate::harness::Cluster;
use crate::support::*;

const UNREACHABLE: &str = "failed calling webhook";

fn with_label(key: &str, value: &str) -> Value {
    json!({"objectSelector": {"matchLabels": {key: value}}})
}

/// Each case is a namespace, a pod's labels, and the failure policy under which it reaches usher, if it does.
fn check(cluster: &Cluster, server: Server, cases: &[(&str, Value, Option<&str>)]) {
    let calls = || server.metric("usher_reviews_total", &["phase=\"mutate\""]);
    for (namespace, labels, reaches) in cases {
        let before = calls();
        let pod = try_pod(cluster, namespace, labels.clone()).ok();
        let is_changed =
            pod["metadata"]["labels"].as_object().map_or(0, |all| all.len()) > labels.as_object().unwrap().len();
        let expected = (reaches.is_some(), f64::from(u8::from(reaches.is_some())));
        assert_eq!((is_changed, calls() - before), expected, "{namespace} {labels}");
    }
    server.stop();
    for (namespace, labels, reaches) in cases {
        let reply = try_pod(cluster, namespace, labels.clone());
        assert_eq!(reply.body.contains(UNREACHABLE), *reaches == Some("Fail"), "{namespace} {labels}: {reply}");
    }
}

#[test]
fn a_pod_makes_one_call_and_an_outage_refuses_only_what_a_fail_policy_may_match() {
    let cluster = Cluster::start();
    for name in ["batch", "spared"] {
        cluster.add_namespace(name, json!({"pool": "batch"}));
    }
    for name in ["shop", "team-a", "teams", "lab"] {
        cluster.add_namespace(name, json!({}));
    }
    let mut policies = vec![
        labelling("pool", json!({"namespaceSelector": {"matchLabels": {"pool": "batch"}}}), "Fail"),
        labelling("teams", json!({"namespaces": ["team-*"]}), "Fail"),
        labelling("lab", json!({"namespaces": ["lab", "batch", "team-a"]}), "Ignore"),
        labelling("web", with_label("app", "web"), "Ignore"),
    ];
    policies.extend((0..20).map(|number| labelling(&format!("gpu-{number}"), with_label("gpu", "yes"), "Fail")));
    let dir = Scratch::with(&[("policies/all.yaml", &policies.concat())]);
    let server = cluster.serve(dir.usher(&["serve", "--exclude-namespace", "spared"]));

    for webhook in cluster.webhooks().unwrap() {
        let fields = ["sideEffects", "matchPolicy", "timeoutSeconds"].map(|field| webhook[field].clone());
        assert_eq!(fields, [json!("None"), json!("Equivalent"), json!(5)]);
        let is_mutating = webhook["name"].as_str().unwrap().starts_with("mutate");
        assert_eq!(webhook["reinvocationPolicy"] == "IfNeeded", is_mutating);
    }
    let both = json!({"app": "web", "gpu": "yes"});
    check(
        &cluster,
        server,
        &[
            ("shop", json!({}), None),
            ("shop", json!({"app": "web"}), Some("Ignore")),
            ("shop", both.clone(), Some("Fail")),
            ("batch", json!({}), Some("Fail")),
            ("batch", both.clone(), Some("Fail")),
            ("team-a", json!({}), Some("Fail")),
            ("team-a", both.clone(), Some("Fail")),
            ("teams", json!({"app": "db"}), None),
            ("lab", json!({"app": "web"}), Some("Ignore")),
            ("spared", both.clone(), None),
            ("kube-system", both.clone(), None),
            ("kube-node-lease", both, None),
        ],
    );
    cluster.kubectl(&["create", "configmap", "other-kinds-pass", "-n", "batch"]).ok();
}

#[test]
fn a_thousand_policies_with_labels_of_their_own_share_entries_that_select_exactly() {
    let cluster = Cluster::start();
    for name in ["shop", "team-a", "lab"] {
        cluster.add_namespace(name, json!({}));
    }
    let own_label = |number| labelling(&format!("p{number}"), with_label(&format!("k{number}"), "yes"), "Fail");
    let not_web = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]});
    let has_db = json!({"matchExpressions": [{"key": "example.com/db", "operator": "Exists"}]});
    let policies = (0..1_000).map(own_label).collect::<String>()
        + &labelling("shop", json!({"namespaces": ["shop"], "objectSelector": has_db}), "Fail")
        + &labelling("teams", json!({"namespaces": ["team-*"]}), "Fail")
        + &labelling("lab", json!({"namespaces": ["lab"], "objectSelector": not_web}), "Fail");
    let dir = Scratch::with(&[("policies/all.yaml", &policies)]);
    let server = cluster.serve(dir.usher(&["serve"]));

    let entries = cluster.webhooks().unwrap().len();
    assert!(entries <= 8, "{entries} entries");
    check(
        &cluster,
        server,
        &[
            ("shop", json!({}), None),
            ("shop", json!({"k7": "no"}), None),
            ("shop", json!({"k7": "yes", "k999": "yes"}), Some("Fail")),
            ("team-a", json!({}), Some("Fail")),
            ("lab", json!({}), Some("Fail")),
            ("lab", json!({"app": "web"}), None),
            ("shop", json!({"example.com/db": ""}), Some("Fail")),
            ("default", json!({"example.com/db": ""}), None),
        ],
    );
}

#[test]
fn the_control_planes_own_writes_to_nodes_and_leases_never_depend_on_usher() {
    let cluster = Cluster::start();
    let rules = json!({"match": {"kinds": ["Node", "Lease"]}, "validate": [{"require": "true"}]});
    let dir = Scratch::with(&[("policies/a.yaml", &policy("guard", rules))]);
    cluster.serve(dir.usher(&["serve"])).stop();

    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "n1"}});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}});
    for object in [lease, node] {
        let create = |user: &str| {
            let args = ["create", "--dry-run=server", "-f", "-", "--as", user, "--as-group", "system:masters"];
            cluster.kubectl(&args).stdin(object.to_string()).run()
        };
        create("alice").fails_with(UNREACHABLE);
        create("system:serviceaccount:shop:robot").fails_with(UNREACHABLE);
        for user in
            ["system:node:n1", "system:kube-controller-manager", "system:serviceaccount:kube-system:node-controller"]
        {
            create(user).exits(0);
        }
    }
}

#[test]
fn a_constraint_on_every_kind_leaves_access_reviews_and_the_system_alone() {
    let cluster = Cluster::start();
    let rego = "package none\nviolation[{\"msg\": \"no\"}] { input.review.object.metadata.name == \"bad\" }";
    let target = json!({"target": "admission.k8s.gatekeeper.sh", "rego": rego});
    let template = json!({
        "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate", "metadata": {"name": "nobad"},
        "spec": {"crd": {"spec": {"names": {"kind": "NoBad"}}}, "targets": [target]},
    });
    let constraint =
        json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "NoBad", "metadata": {"name": "all"}});
    let dir = Scratch::with(&[("policies/a.yaml", &format!("{template}\n---\n{constraint}\n"))]);
    let server = cluster.serve(dir.usher(&["serve"]));
    let calls = || server.metric("usher_reviews_total", &[]);

    cluster.kubectl(&["create", "namespace", "bad"]).run().fails_with("denied the request");
    let before = calls();
    cluster.kubectl(&["create", "configmap", "bad"]).run().fails_with("denied the request");
    cluster.kubectl(&["create", "configmap", "bad", "-n", "kube-system"]).ok();
    cluster.kubectl(&["auth", "can-i", "get", "pods"]).ok();
    assert_eq!(calls() - before, 1.0);
}
