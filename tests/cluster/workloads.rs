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

#[test]
fn a_workload_is_refused_just_when_its_pods_would_be() {
    let cluster = Cluster::with().controllers().start();
    let pods =
        |app: &str| cluster.api.list(&format!("/api/v1/namespaces/default/pods?labelSelector=app%3D{app}")).len();
    cluster.api.post(DEPLOYMENTS, &named("old")).ok();
    eventually("the old pod", || pods("old") == 1);
    let policy =
        block_policy("a", "kinds: [Pod], operations: [CREATE]", &format!("workloads: deny\n  validate:{RULES}"));
    let dir = Scratch::with(&[("policies/a.yaml", &policy)]);
    let _server = cluster.serve(dir.usher(&["serve"]));

    let mut web = named("web");
    web["spec"]["template"]["spec"]["runtimeClassName"] = json!("sandbox");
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
