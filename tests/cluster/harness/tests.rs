//! The other tests are only as good as the control plane is like a real one.

use serde_json::json;

use super::{Cluster, pod};
use crate::support::{eventually, eventually_some};

#[test]
fn the_control_plane_schedules_and_survives_a_restart() {
    let mut cluster = Cluster::with().scheduler().controllers().start();
    cluster.add_node("tainted", json!({}), json!([{"key": "pool", "effect": "NoSchedule"}]));
    cluster.add_node("plain", json!({}), json!([]));
    cluster.add_namespace("team", json!({}));
    cluster.sync_webhooks();

    cluster.kubectl(&["create", "deployment", "web", "--image=web", "-n", "team"]).ok();
    let made = eventually_some("a pod", || cluster.api.list("/api/v1/namespaces/team/pods").pop());
    assert_eq!(cluster.node_of("team", made["metadata"]["name"].as_str().unwrap()), "plain");
    // Each controller has an account of its own, which is how usher tells a real DaemonSet pod.
    cluster.wait_for("/api/v1/namespaces/kube-system/serviceaccounts/daemon-set-controller");

    let account = cluster.kubeconfig_of_account("team", "default");
    let as_account = cluster.kubectl(&["get", "pods", "--kubeconfig"]).arg(account);
    as_account.run().fails_with(r#"User "system:serviceaccount:team:default" cannot list"#);

    cluster.restart_apiserver();
    cluster.api.create_pod("team", &pod("later")).ok();
}

#[test]
fn the_projects_own_crds_are_valid() {
    let cluster = Cluster::start();
    cluster
        .kubectl(&["create", "--dry-run=server", "--recursive", "-f", "tests/data/crds"])
        .ok()
        .says("testruns.k6.io");

    // The old and the new zone share a name, so one replaces the other.
    let zone = json!({
        "apiVersion": "k6.io/v1alpha1",
        "kind": "PrivateLoadZone",
        "metadata": {"name": "zone"},
        "spec": {
            "token": "token",
            "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
            "podTemplate": {"spec": {"tolerations": [{"operator": "Exists"}]}},
        },
    });
    let keeps_template = || {
        let stored =
            cluster.api.post("/apis/k6.io/v1alpha1/namespaces/default/privateloadzones?dryRun=All", &zone).ok();
        stored["spec"]["podTemplate"] == zone["spec"]["podTemplate"]
    };
    cluster.install_crds(&["k6/privateloadzones-v0.0.15", "argo/workflows"]);
    assert!(!keeps_template());
    cluster.install_crds(&["k6/privateloadzones"]);
    eventually("the new schema to apply", keeps_template);
}
