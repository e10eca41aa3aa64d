//! `workloads: deny`, where the pods that the real controller makes are the oracle.

use serde_json::{Value, json};

use crate::harness::{Cluster, deployment};
use crate::support::*;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

/// Each rule asks for something that an admission plugin can give the pod, and that its template lacks.
const RULES: &str = "
    - {require: 'input.object.spec.containers[0].resources.limits.memory', message: no limit}
    - {require: 'input.object.spec.imagePullSecrets[0]', message: no pull secret}
    - {require: 'input.object.spec.priority > 0', message: no priority}
    - {require: 'input.object.spec.nodeSelector.sandbox', message: no sandbox}";

const DEFAULTS: &str = "
{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: registry}]}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 10, globalDefault: true}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: sandbox
scheduling: {nodeSelector: {sandbox: 'true'}}
";

fn named(name: &str) -> Value {
    deployment(name, json!({"app": name}))
}

fn with_rules(fields: &str) -> Scratch {
    let policy = block_policy("a", "kinds: [Pod], operations: [CREATE]", &format!("{fields}\n  validate:{RULES}"));
    Scratch::with(&[("policies/a.yaml", &policy)])
}

fn sandboxed() -> Value {
    let mut web = named("web");
    web["spec"]["template"]["spec"]["runtimeClassName"] = json!("sandbox");
    web
}

#[test]
fn the_servers_audit_keeps_its_counts_in_an_outage_and_gives_a_workloads_pod_its_defaults() {
    let mut cluster = Cluster::start();
    cluster.api.post(DEPLOYMENTS, &sandboxed()).ok();
    let dir = with_rules("workloads: warn");
    let server = cluster.serve(dir.usher(&["serve", "--audit-interval=1s"]));
    server.wait_for_status("the finding", |status| status["audit"]["findings"] == 1);
    cluster.stop_apiserver();
    let audit = server.wait_for_status("the outage", |status| status["audit"]["error"].is_string())["audit"].take();
    assert!(audit["findings"] == 1 && !audit["error"].to_string().contains("rights"), "{audit}");
    cluster.start_apiserver();
    cluster.apply(DEFAULTS);
    server
        .wait_for_status("no finding", |status| status["audit"]["findings"] == 0 && status["audit"]["error"].is_null());
}

#[test]
fn no_workload_is_refused_while_the_defaults_cannot_be_read() {
    let cluster = Cluster::start();
    cluster.apply(DEFAULTS);
    cluster.kubectl(&["create", "serviceaccount", "powerless"]).ok();
    let (dir, kubeconfig) = (with_rules("workloads: deny"), cluster.kubeconfig_of_account("default", "powerless"));
    let server = Server::start(dir.usher(&["serve", "--kubeconfig"]).arg(kubeconfig));
    let mut web = sandboxed();
    web["metadata"]["namespace"] = json!("default");
    let response = server.validate(&admission_review(&web));
    assert_eq!(response["allowed"], true, "{response}");
}

#[test]
fn a_workload_is_refused_just_when_its_pods_would_be() {
    let cluster = Cluster::with().controllers().start();
    let pods =
        |app: &str| cluster.api.list(&format!("/api/v1/namespaces/default/pods?labelSelector=app%3D{app}")).len();
    cluster.api.post(DEPLOYMENTS, &named("old")).ok();
    eventually("the old pod", || pods("old") == 1);
    let dir = with_rules("workloads: deny");
    let _server = cluster.serve(dir.usher(&["serve"]));

    let web = sandboxed();
    for path in [DEPLOYMENTS.into(), format!("{DEPLOYMENTS}?dryRun=All")] {
        let reply = cluster.api.post(&path, &web);
        for reason in ["no limit", "no pull secret", "no priority", "no sandbox"] {
            reply.fails_with(&format!("its pods: {reason}"));
        }
    }

    cluster.kubectl(&["rollout", "restart", "deploy/old"]).run().fails_with("its pods: no limit");
    cluster.kubectl(&["label", "deploy/old", "team=a"]).ok();
    cluster.api.patch(&format!("{DEPLOYMENTS}/old"), &json!({"spec": {"replicas": 0}})).ok();
    eventually("the old pod to go", || pods("old") == 0);
    cluster.kubectl(&["delete", "deploy/old", "--cascade=orphan"]).ok();

    cluster.apply(DEFAULTS);
    eventually("the defaults to count", || cluster.api.post(DEPLOYMENTS, &web).is_success());
    eventually("the pod", || pods("web") == 1);
}
