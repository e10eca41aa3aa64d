//! Steps that meet defaults, canonical forms and list keys do in the cluster what `eval` says.

use serde_json::{Value, json};

use super::samples::{collection, path_of, valid};
use super::views::comparable;
use crate::harness::Cluster;
use crate::support::*;

/// `object` is merged into the smallest valid one. `expected` has values of the result by pointer.
const CASES: &str = r#"
- {kind: PersistentVolumeClaim, steps: [set: {path: spec.storageClassName, value: team}], expected: {/spec/storageClassName: team}}
- kind: PersistentVolumeClaim
  steps: [set: {path: spec.storageClassName, value: team}]
  object: {spec: {storageClassName: standard}}
  expected: {/spec/storageClassName: standard}
- kind: PersistentVolumeClaim
  steps: [set: {path: spec.storageClassName, value: team}]
  object: {spec: {storageClassName: ""}}
  expected: {/spec/storageClassName: ""}
- {steps: [set: {path: spec.priorityClassName, value: high}], expected: {/spec/priorityClassName: high, /spec/priority: 9}}
- steps: [set: {path: spec.priorityClassName, value: high}]
  object: {spec: {priorityClassName: low}}
  expected: {/spec/priorityClassName: low, /spec/priority: 1}
- steps: [set: {path: spec.serviceAccountName, value: team}]
  expected: {/spec/serviceAccount: team, /spec/imagePullSecrets: [name: of-team], /spec/volumes: null}
- steps: [set: {path: spec.serviceAccountName, value: team}]
  object: {spec: {serviceAccountName: default}}
  expected: {/spec/serviceAccountName: default}
- steps: [set: {path: spec.automountServiceAccountToken, value: false}]
  expected: {/spec/volumes: null, /spec/containers/0/volumeMounts: null}
- {steps: [{set: {path: spec.enableServiceLinks, value: false}, onConflict: overwriteDefault}], expected: {/spec/enableServiceLinks: false}}
- {kind: Deployment, steps: [&history {set: {path: spec.revisionHistoryLimit, value: 2}, onConflict: overwriteDefault}], expected: {/spec/revisionHistoryLimit: 2}}
- {kind: Deployment, steps: [*history], object: {spec: {revisionHistoryLimit: 5}}, expected: {/spec/revisionHistoryLimit: 5}}
- {kind: Job, steps: [{set: {path: spec.backoffLimit, value: 1}, onConflict: overwriteDefault}], expected: {/spec/backoffLimit: 1}}
- {kind: Job, steps: [{set: {path: spec.suspend, value: true}, onConflict: overwriteDefault}], expected: {/spec/suspend: true}}
- kind: Service
  steps: [{set: {path: spec.externalTrafficPolicy, value: Local}, onConflict: overwriteDefault}]
  object: {spec: {type: NodePort}}
  expected: {/spec/externalTrafficPolicy: Local}
- steps: &amounts
    - {forEach: containers, onConflict: deny, set: {path: resources.limits.cpu, value: 0.5}}
    - {forEach: containers, onConflict: deny, set: {path: resources.limits.memory, value: 1024Mi}}
    - {forEach: containers, onConflict: deny, set: {path: resources.limits.ephemeral-storage, value: 1}}
  object: {spec: {containers: [{name: app, image: app, resources: {limits: {cpu: 0.5, memory: 1024Mi, ephemeral-storage: 1}}}]}}
  expected: {/spec/containers/0/resources/limits: {cpu: 500m, memory: 1Gi, ephemeral-storage: "1"}}
- {steps: *amounts, verify: true, expected: {/spec/containers/0/resources/requests/cpu: 500m}}
- {steps: [set: {path: spec.hostNetwork, value: false}], verify: true, expected: {/spec/hostNetwork: null}}
- steps: [add: {path: spec.topologySpreadConstraints, value: {topologyKey: zone, whenUnsatisfiable: DoNotSchedule, maxSkew: 1}}]
  object: {spec: {topologySpreadConstraints: [{topologyKey: zone, whenUnsatisfiable: DoNotSchedule, maxSkew: 2}]}}
  expected: {/spec/topologySpreadConstraints/0/maxSkew: 2, /spec/topologySpreadConstraints/1: null}
- kind: Node
  steps: [add: {path: spec.taints, value: {key: a, value: new, effect: NoSchedule}}, add: {path: spec.taints, value: {key: a, effect: NoExecute}}]
  object: {spec: {taints: [{key: a, value: own, effect: NoSchedule}]}}
  expected: {/spec/taints/0/effect: NoExecute, /spec/taints/1/value: own}
- steps: [set: {path: "spec.containers[name=proxy].workingDir", value: /a}]
  expected: {/spec/containers/1: null}
- steps: [set: {path: "spec.containers[name=proxy].workingDir", value: /a}, set: {path: "spec.containers[name=proxy].image", value: proxy}]
  expected: {/spec/containers/1/workingDir: /a}
- steps: [&limit {forEach: containers, set: {path: resources.limits.memory, value: 512Mi}}]
  object: {spec: {containers: [{name: a, image: a, resources: {requests: {memory: 1Gi}}}, {name: b, image: b}]}}
  expected: {/spec/containers/0/resources/limits: null, /spec/containers/1/resources/limits/memory: 512Mi}
- steps: [*limit]
  object: {metadata: {namespace: limited}, spec: {containers: [{name: a, image: a, resources: {requests: {memory: 1Mi}}}]}}
  expected: {/spec/containers/0/resources/limits: {cpu: "1", memory: 512Mi}}
- kind: CronJob
  steps: [{at: pod, set: {path: hostname, value: a}}, {at: pod, add: {path: initContainers, position: first, value: {name: first, image: a}}}]
  object: {spec: {jobTemplate: {spec: {template: {spec: {initContainers: [{name: own, image: a}]}}}}}}
  expected: {/spec/jobTemplate/spec/template/spec/hostname: a, /spec/jobTemplate/spec/template/spec/initContainers/0/name: first}
- steps: [{forEach: spec.volumes, when: input.item.hostPath, remove: .}]
  object:
    spec:
      containers: [{name: a, image: a, volumeMounts: [{name: a, mountPath: /a}, {name: c, mountPath: /c}]}]
      volumes: [{name: a, hostPath: {path: /a}}, {name: b, hostPath: {path: /b}}, {name: c, emptyDir: {}}]
  expected: {/spec/volumes/0/name: c, /spec/containers/0/volumeMounts/0/name: c}
- steps:
    - {add: {path: spec.containers, value: {name: sidecar, image: a}}, onConflict: overwrite}
    - set: {path: "spec.containers[*].resources.limits.memory", value: 1Gi}
  verify: true
  expected: {/spec/containers/1/resources/limits/memory: 1Gi}
- {steps: [remove: spec.dnsPolicy], verify: true, expected: {/spec/dnsPolicy: ClusterFirst}}
- steps: [{remove: spec.tolerations, onConflict: deny}, {remove: spec.volumes, onConflict: deny}]
  expected: {/spec/volumes/0/name: kube-api-access}
- steps: [set: {path: "spec.containers[*].volumeMounts[name=w].readOnly", value: true}]
  expected: {/spec/containers/0/volumeMounts/1: null}
- steps: [set: {path: "spec.containers[*].securityContext.allowPrivilegeEscalation", value: false}]
  object: {spec: {containers: [{name: a, image: a, securityContext: {capabilities: {add: [KILL, CAP_SYS_ADMIN]}}}, {name: b, image: b}]}}
  expected: {/spec/containers/0/securityContext/allowPrivilegeEscalation: null, /spec/containers/1/securityContext/allowPrivilegeEscalation: false}
- steps: [set: {path: "spec.volumes[name=v].emptyDir.sizeLimit", value: 1Gi}]
  object: {spec: {volumes: [{name: v, configMap: {name: a}}]}}
  expected: {/spec/volumes/0/emptyDir: null}
- steps: [{set: {path: "spec.containers[*].readinessProbe.timeoutSeconds", value: 5}, onConflict: overwriteDefault}]
  object: {spec: {containers: [{name: a, image: a}, {name: b, image: b, readinessProbe: {tcpSocket: {port: 80}}}]}}
  expected: {/spec/containers/0/readinessProbe: null, /spec/containers/1/readinessProbe/timeoutSeconds: 5}
- kind: Deployment
  steps: [{set: {path: spec.strategy, value: {type: Recreate}}, onConflict: overwriteDefault}]
  expected: {/spec/strategy: {type: Recreate}}
- steps: [{add: {path: "spec.containers[*].env", value: {name: A, value: x}}, onConflict: overwrite}]
  object: {spec: {containers: [{name: a, image: a, env: [{name: A, value: "1"}, {name: A, value: "2"}]}]}}
  expected: {/spec/containers/0/env/1/value: x}
"#;

/// What the API server respells, on a workload, whose template the steps see again at each update.
const RESPELT: &str = "
    {at: pod, add: {path: 'containers[*].env', value: {name: A, value: ''}}},
    {at: pod, add: {path: 'containers[*].ports', value: {containerPort: 80, hostPort: 0}}},
    {at: pod, add: {path: 'containers[*].envFrom', value: {prefix: '', configMapRef: {name: a}}}},
    {at: pod, add: {path: 'volumes[name=tokens].projected.sources', value: {serviceAccountToken: {path: a}}}}";

const CLUSTER: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team}, imagePullSecrets: [{name: of-team}], automountServiceAccountToken: false}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: a, namespace: limited},
 spec: {limits: [{type: Container, default: {cpu: 1, memory: 1Gi}, defaultRequest: {memory: 1Mi}}]}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 1, globalDefault: true}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/a,
 metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}}
";

#[test]
fn steps_do_in_the_cluster_what_eval_says() {
    let cluster = Cluster::with().controllers().start();
    cluster.add_namespace("limited", json!({}));
    cluster.apply(CLUSTER);
    cluster
        .api
        .patch(
            "/api/v1/namespaces/default/serviceaccounts/default",
            &json!({"imagePullSecrets": [{"name": "of-default"}]}),
        )
        .ok();
    let (cases, dir) = (yaml(CASES), Scratch::new());
    let prepare = |(number, case): (usize, &Value)| {
        let (kind, name) = (case["kind"].as_str().unwrap_or("Pod"), format!("case-{number}"));
        let spec = format!(
            "match: {{kinds: [{kind}], names: [{name}]}}, verify: {}, mutate: {}",
            case["verify"] == true,
            case["steps"]
        );
        dir.write(format!("policies/{name}.yaml"), policy(&name, &spec));
        let mut object = valid(kind);
        json_patch::merge(&mut object, case.get("object").unwrap_or(&json!({})));
        object["metadata"]["name"] = json!(name);
        object
    };
    let objects = Vec::from_iter(cases.as_array().unwrap().iter().enumerate().map(prepare));
    dir.write(
        "policies/respelt.yaml",
        policy("respelt", &format!("match: {{kinds: [Deployment], names: [sample]}}, mutate: [{RESPELT}]")),
    );
    dir.write(
        "policies/requests.yaml",
        policy(
            "requests",
            "match: {kinds: [Pod], names: [limits-*]}, \
        validate: [{forEach: containers, require: input.item.resources.requests.cpu}]",
        ),
    );
    dir.usher(&["check"]).ok();
    let send = |object: &Value| cluster.api.post(&format!("{}?dryRun=All", collection(object)), object);
    let eval =
        dir.usher(&["eval", "--live", "--show-receipt", "-o", "json", "-"]).env("KUBECONFIG", &cluster.kubeconfig);
    let results = eval.stdin(json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).ok().json();
    let foreseen = Vec::from_iter(results.as_array().unwrap().iter().map(|result| send(&result["object"]).ok()));

    let _server = cluster.serve(dir.usher(&["serve"]));
    for ((case, object), foreseen) in cases.as_array().unwrap().iter().zip(&objects).zip(foreseen) {
        let admitted = comparable(&send(object).ok());
        for (pointer, expected) in case["expected"].as_object().unwrap() {
            assert_eq!(admitted.pointer(pointer).unwrap_or(&Value::Null), expected, "{pointer} in {case}");
        }
        assert_eq!(admitted, comparable(&foreseen), "{case}");
    }

    let mut workload = valid("Deployment");
    workload["spec"]["replicas"] = json!(0);
    let created = cluster.api.post(&collection(&workload), &workload).ok();
    let updated = cluster
        .api
        .patch(&path_of(&workload), &json!({"spec": {"template": {"metadata": {"labels": {"b": "b"}}}}}))
        .ok();
    assert_eq!(updated["spec"]["template"]["spec"], created["spec"]["template"]["spec"]);
    assert_eq!(created["spec"]["template"]["spec"]["volumes"][0]["projected"]["sources"].as_array().unwrap().len(), 1);

    workload["metadata"]["name"] = json!("limits");
    assert!(send(&workload).warnings().concat().contains("will be refused"));
    workload["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": 1}});
    assert_eq!(send(&workload).warnings(), Vec::<String>::new());
}
