//! Random objects look the same to a policy in `eval` and behind the API server.

use serde_json::json;

use super::samples::{change_at_random, valid};
use super::views::Views;
use crate::harness::Cluster;
use crate::support::Random;

const KINDS: [&str; 13] = [
    "Pod",
    "Pod",
    "Pod",
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "CronJob",
    "Service",
    "PersistentVolumeClaim",
    "StorageClass",
];
const CHANGES: usize = 80;

/// What the admission plugins read. Random names often are `a` or `b`.
const FOR_PLUGINS: &str = "
{apiVersion: v1, kind: LimitRange, metadata: {name: a, namespace: limited},
 spec: {limits: [{type: Container, default: {memory: 4096Ti}, defaultRequest: {cpu: 0.001}}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: limited}, imagePullSecrets: [{name: registry}]}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: b, namespace: limited}, automountServiceAccountToken: false}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: a}, value: 80, globalDefault: true}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: b}, value: 1, preemptionPolicy: Never}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: a}, handler: a, overhead: {podFixed: {cpu: 0.25}},
 scheduling: {nodeSelector: {sandbox: a}, tolerations: [{key: sandbox, operator: Exists}]}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/a,
 metadata: {name: a, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}}
";

/// Each object grows by one random field at a time, and keeps those that leave it valid. Mutating webhooks see the
/// invalid ones too.
#[test]
fn random_objects_look_the_same_in_eval_and_behind_the_api_server() {
    let cluster = Cluster::with().controllers().start();
    for name in ["plain", "limited"] {
        cluster.add_namespace(name, json!({}));
    }
    cluster.apply(FOR_PLUGINS);
    let (mut views, mut random) = (Views::new(&cluster), Random::new());
    for kind in KINDS {
        let mut object = valid(kind);
        for _ in 0..CHANGES {
            let mut changed = object.clone();
            changed["metadata"]["namespace"] = json!(random.word("plain limited"));
            change_at_random(&mut changed, &mut random);
            if views.send(&changed).reply.is_success() {
                object = changed;
            }
        }
    }
    let [mutating, validating] = views.assert_eval_agrees();
    let all = KINDS.len() * CHANGES;
    assert!(mutating > all * 4 / 5 && validating > all / 4, "{mutating} and {validating} of {all} were seen");
}
