//! Updates that other engines' users have reported as broken.

use serde_json::{Value, json};

use super::{Governed, MIRROR, merged, steps, steps_on_create, template, with_pods};
use crate::catalog::samples::{collection, path_of, valid};
use crate::harness::Cluster;
use crate::support::*;

const TERMS: &str = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

fn affinity(keys: &[&str]) -> String {
    let requirements = json!(Vec::from_iter(keys.iter().map(|key| json!({"key": key, "operator": "Exists"}))));
    let required = format!("{{nodeSelectorTerms: [{{matchExpressions: {requirements}}}]}}");
    format!("affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {required}}}}}")
}

fn keys(list: &Value) -> Vec<&str> {
    let keys = list.as_array().into_iter().flatten().filter_map(|entry| entry["key"].as_str());
    keys.filter(|key| !key.starts_with("node.kubernetes.io/")).collect()
}

#[test]
fn a_workload_moves_to_its_policys_new_pool_with_its_next_rollout() {
    let pool = |name: &str| {
        let placement = format!(
            "tolerations: [{{key: {name}}}], nodeSelector: {{pool: {name}}}, pinTo: [{name}1, {name}2], \
             nodeAffinity: {{required: [{{key: {name}, operator: Exists}}]}}"
        );
        policy(
            "pool",
            &format!(
                "match: {{kinds: [Deployment]}}, mutate: [{placement}], validate: [allowedTolerations: [{{key: own}}]]"
            ),
        )
    };
    let cluster = Cluster::with().controllers().start();
    let governed = Governed::in_cluster(cluster, &pool("a"));
    let manifest = with_pods("Deployment", "web", &format!("tolerations: [{{key: own}}], {}", affinity(&["own"])));
    let on_a = governed.apply(&manifest);
    let revisions = |count: usize| {
        eventually("the controller", || {
            governed.stored(&manifest)["metadata"]["annotations"]["deployment.kubernetes.io/revision"]
                == count.to_string().as_str()
        });
    };
    revisions(1);

    governed.set_policies(&pool("b"));
    governed.kubectl("label deployment/web team=shop").ok();
    assert_eq!(template(&governed.apply(&manifest)), template(&on_a));
    governed.kubectl("set image deployment/web app=other").ok();
    let fresh = |image: &str| {
        let mut manifest = merged(&manifest, "metadata: {name: fresh}");
        manifest["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image);
        template(&governed.cluster.api.post(&format!("{}?dryRun=All", collection(&manifest)), &manifest).ok()).clone()
    };
    let on_b = governed.stored(&manifest);
    assert_eq!(template(&on_b), &fresh("other"));
    let spec = &template(&on_b)["spec"];
    assert_eq!((keys(&spec["tolerations"]), &spec["nodeSelector"]), (vec!["own", "b"], &json!({"pool": "b"})));
    assert_eq!(keys(&spec.pointer(TERMS).unwrap()[1]["matchExpressions"]), ["own", "b"]);

    revisions(2);
    governed.kubectl("rollout undo deployment/web").ok();
    assert_eq!(template(&governed.stored(&manifest)), &fresh("app"));
}

#[test]
fn an_edit_of_an_immutable_part_is_refused_so_that_force_recreates_the_object() {
    let governed = Governed::start(
        &(steps("a", "Job", "tolerations: [{key: a}]") + &steps("b", "StorageClass", "storageParameters: {vg: a}")),
    );
    let job =
        |args: &str| with_pods("Job", "migrate", &format!("containers: [{{name: app, image: app, args: [{args}]}}]"));
    let class = |parameters: &str| merged(&valid("StorageClass"), &format!("parameters: {{{parameters}}}"));
    for (first, second, field, expected, reason) in [
        (
            job("run, --pretend"),
            job("run"),
            "/spec/template/spec/containers/0/args",
            json!(["run"]),
            "field is immutable",
        ),
        (
            class("a: a, b: b"),
            class("a: a"),
            "/parameters",
            json!({"a": "a", "vg": "a"}),
            "updates to parameters are forbidden",
        ),
    ] {
        governed.apply(&first);
        for verb in ["apply", "replace"] {
            governed.send(verb, &second).run().fails_with(reason);
        }
        governed.send("apply --force", &second).ok();
        assert_eq!(governed.stored(&second).pointer(field), Some(&expected));
    }
}

#[test]
fn a_scheduling_gate_can_be_lifted() {
    let gate = "at: pod, add: {path: schedulingGates, value: {name: example.com/wait}}";
    let governed = Governed::start("");
    for (name, policies) in [("once", steps_on_create as fn(&str, &str, &str) -> String), ("always", steps)] {
        governed.set_policies(&policies("gate", "Pod, Job", &format!("{{{gate}}}")));
        for manifest in [with_pods("Pod", name, ""), merged(&with_pods("Job", name, ""), "spec: {suspend: true}")] {
            assert_eq!(template(&governed.create(&manifest))["spec"]["schedulingGates"][0]["name"], "example.com/wait");
            let path = format!("{}/spec/schedulingGates", super::template_pointer(manifest["kind"].as_str().unwrap()));
            governed.cluster.api.patch(&path_of(&manifest), &json!([{"op": "remove", "path": path}])).ok();
            assert_eq!(template(&governed.apply(&manifest))["spec"]["schedulingGates"], Value::Null);
        }
    }
}

#[test]
fn an_object_that_is_older_than_a_step_can_be_labelled_and_one_that_is_newer_replaced() {
    let cluster = Cluster::start();
    cluster.install_crds(&["deckhouse/replicatedstoragepools"]);
    let gadget = yaml("{apiVersion: example.com/v1, kind: Gadget, metadata: {namespace: default}, spec: {a: a}}");
    let schema = "{type: object, properties: {spec: {type: object, additionalProperties: {type: string}, \
        x-kubernetes-validations: [rule: self == oldSelf]}}}";
    cluster.install_crd(&crd_for(&gadget, schema));
    let iscsi = "spec: {hostPath: null, iscsi: {targetPortal: a, iqn: 'iqn.2000-01.com.example:a', lun: 0}}";
    let pool = "{apiVersion: storage.deckhouse.io/v1alpha1, kind: ReplicatedStoragePool, spec: {type: LVM, lvmVolumeGroups: [{name: a}]}}";
    let cases = [
        ("Service", merged(&valid("Service"), "spec: {type: LoadBalancer}"), "spec.loadBalancerClass", "example.com/a"),
        ("Job", with_pods("Job", "", ""), "spec.completions", "3"),
        ("PersistentVolumeClaim", valid("PersistentVolumeClaim"), "spec.resources.requests.storage", "5Gi"),
        ("PersistentVolumeClaim", valid("PersistentVolumeClaim"), "spec.volumeAttributesClassName", "fast"),
        ("PersistentVolume", merged(&valid("PersistentVolume"), iscsi), "spec.iscsi.fsType", "xfs"),
        ("ResourceQuota", valid("ResourceQuota"), "spec.scopes", "[BestEffort]"),
        ("storage.deckhouse.io/ReplicatedStoragePool", yaml(pool), "spec.zones", "[a]"),
        ("example.com/Gadget", gadget, "spec.b", "b"),
    ];
    let named = |object: &Value, name: String| merged(object, &format!("metadata: {{name: {name}}}"));
    let governed = Governed::in_cluster(cluster, "");
    let old = Vec::from_iter(
        cases.iter().zip(0..).map(|((_, object, ..), n)| governed.create(&named(object, format!("old-{n}")))),
    );
    for (age, policies) in [("always", steps as fn(&str, &str, &str) -> String), ("once", steps_on_create)] {
        let all = cases.iter().zip(0..).map(|((kind, _, path, value), n)| {
            policies(
                &format!("p{n}"),
                kind,
                &format!("{{set: {{path: {path}, value: {value}}}, onConflict: overwrite}}"),
            )
        });
        governed.set_policies(&all.collect::<String>());
        for (((_, object, path, value), old), n) in cases.iter().zip(&old).zip(0..) {
            assert_eq!(
                governed.patch(old, &format!("metadata: {{labels: {{a: {age}}}}}")).ok()["spec"],
                old["spec"],
                "{path}"
            );
            let (new, pointer) = (named(object, format!("{age}-{n}")), format!("/{}", path.replace('.', "/")));
            assert_eq!(governed.apply(&new).pointer(&pointer), Some(&yaml(value)));
            governed.reapplies(&new);
        }
    }
}

#[test]
fn a_pod_or_a_job_is_applied_again_whatever_has_become_of_its_policy() {
    let changes = format!("tolerations: [{{key: pool}}], {{forEach: containers, remove: 'env[name=DEBUG]'}}, {MIRROR}");
    let enforcing = steps("pool", "Pod, Job", &changes);
    let governed = Governed::start(&enforcing);
    let spec = |image: &str| {
        format!(
            "tolerations: [{{key: own}}], containers: [{{name: app, image: {image}, env: [{{name: DEBUG, value: a}}]}}]"
        )
    };
    let [pod, job] = ["Pod", "Job"].map(|kind| with_pods(kind, "web", &spec("app")));
    for manifest in [&pod, &job] {
        let container = template(&governed.apply(manifest))["spec"]["containers"][0].clone();
        assert_eq!((&container["image"], &container["env"]), (&json!("usher-mirror/app"), &Value::Null));
        governed.reapplies(manifest);
    }
    let edited = governed.apply(&with_pods("Pod", "web", &spec("other")));
    assert_eq!(edited["spec"]["containers"][0]["image"], "usher-mirror/other");
    let other_value = with_pods("Job", "web", &spec("app").replace("value: a", "value: b"));

    for policies in [enforcing.replace("mutate:", "mode: warn, mutate:"), String::new()] {
        governed.set_policies(&policies);
        governed.reapplies(&job);
        governed.send("apply", &other_value).run().fails_with("field is immutable");
        // An image may change, so the manifest's has its way.
        assert_eq!(governed.apply(&pod)["spec"]["containers"][0]["image"], "app");
        governed.reapplies(&pod);
        assert_eq!(keys(&governed.stored(&pod)["spec"]["tolerations"]), ["own", "pool"]);
    }
}

#[test]
fn a_suspended_job_can_be_edited_and_steps_act_on_the_edit() {
    let governed = Governed::start(&steps(
        "pool",
        "Job",
        "tolerations: [{key: pool}], {nodeSelector: {pool: a}, onConflict: deny}",
    ));
    let job = |spec: &str| merged(&with_pods("Job", "queued", spec), "spec: {suspend: true}");
    governed.apply(&merged(&job("tolerations: [{key: a}]"), "spec: {template: {metadata: {labels: {queue: a}}}}"));
    let unlabelled = governed.patch(&job(""), "spec: {template: {metadata: {labels: {queue: null}}}}").ok();
    assert_eq!(template(&unlabelled)["metadata"]["labels"], json!({"app": "a"}));
    let moved = governed.apply(&job("tolerations: [{key: b}], nodeSelector: {flavor: spot}"));
    assert_eq!(keys(&template(&moved)["spec"]["tolerations"]), ["b", "pool"]);
    assert_eq!(template(&moved)["spec"]["nodeSelector"], json!({"flavor": "spot", "pool": "a"}));
    governed
        .patch(&job(""), "spec: {template: {spec: {nodeSelector: {pool: b}}}}")
        .fails_with("pool is b, but must be a");
    let started = governed.patch(&job(""), "spec: {suspend: false}").ok();
    assert_eq!(template(&started), template(&moved));
}

#[test]
fn a_workload_that_is_replaced_by_one_of_another_pool_gets_that_pool() {
    let pool = |name: &str| {
        let matches = format!("kinds: [Deployment], objectSelector: {{matchLabels: {{pool: {name}}}}}");
        policy(name, &format!("match: {{{matches}}}, mutate: [nodeSelector: {{pool: {name}}}]"))
    };
    let governed = Governed::start(&(pool("a") + &pool("b")));
    let labelled =
        |name: &str| merged(&with_pods("Deployment", "web", ""), &format!("metadata: {{labels: {{pool: {name}}}}}"));
    governed.create(&labelled("a"));
    governed.send("replace", &labelled("b")).ok();
    assert_eq!(template(&governed.stored(&labelled("b")))["spec"]["nodeSelector"], json!({"pool": "b"}));
}

#[test]
fn an_old_violator_can_be_wound_down_labelled_and_deleted() {
    let governed = Governed::in_cluster(Cluster::with().controllers().start(), "");
    let [web, cron, labelled] = [("Deployment", "web"), ("CronJob", "cron"), ("Deployment", "other")]
        .map(|(kind, name)| with_pods(kind, name, "hostNetwork: true"));
    let web = merged(&web, "spec: {strategy: {type: Recreate}}");
    let leaving =
        merged(&with_pods("StatefulSet", "leaving", "hostNetwork: true"), "metadata: {finalizers: [example.com/a]}");
    let labelled =
        merged(&labelled, "spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}}}");
    [&web, &cron, &labelled, &leaving].into_iter().for_each(|manifest| drop(governed.create(manifest)));
    let replicas = || {
        let sets = governed.cluster.api.list("/apis/apps/v1/namespaces/default/replicasets?labelSelector=app%3Da");
        let on_the_host = sets.iter().filter(|set| set["spec"]["template"]["spec"]["hostNetwork"] == true);
        Vec::from_iter(on_the_host.map(|set| set["spec"]["replicas"].clone()))
    };
    eventually("the first ReplicaSet", || replicas() == [1]);

    let rule = |kinds: &str, spec: &str| {
        format!(
            "match: {{kinds: [{kinds}]}}, validate: [{{deny: input.object.{spec}.hostNetwork, message: no host network}}]"
        )
    };
    governed.set_policies(
        &[
            policy("workloads", &rule("Deployment, ReplicaSet, StatefulSet", "spec.template.spec")),
            policy("cron", &rule("CronJob", "spec.jobTemplate.spec.template.spec")),
            steps("unrelated", "Deployment", "set: {path: spec.minReadySeconds, value: 5}"),
        ]
        .concat(),
    );
    governed.patch(&web, "spec: {replicas: 2}").fails_with("no host network");
    governed.patch(&web, "spec: {template: {spec: {hostNetwork: null}}}").ok();
    eventually("the old ReplicaSet to be scaled down", || replicas() == [0]);
    governed.patch(&cron, "spec: {suspend: true}").ok();
    governed.patch(&cron, "spec: {suspend: false}").fails_with("no host network");
    assert_eq!(governed.patch(&labelled, "metadata: {labels: {a: b}}").ok()["spec"]["minReadySeconds"], 5);
    governed.patch(&leaving, "spec: {minReadySeconds: 1}").fails_with("no host network");
    governed.cluster.api.delete(&path_of(&leaving)).ok();
    governed.patch(&leaving, "metadata: {finalizers: null}, spec: {minReadySeconds: 1}").ok();
}

#[test]
fn steps_act_on_what_an_update_changes_in_a_pod() {
    let placement = "nodeAffinity: {required: [{key: pool, operator: Exists}]}, pinTo: [a, b]";
    let limits = "{forEach: containers, set: {path: resources.limits.cpu, value: 1}, onConflict: deny}";
    let governed = Governed::start(&steps(
        "all",
        "Pod",
        &format!("{{labels: {{team: a}}, onConflict: deny}}, {MIRROR}, {placement}, {limits}"),
    ));
    let pod = |keys: &[&str]| with_pods("Pod", "web", &format!("schedulingGates: [{{name: a}}], {}", affinity(keys)));
    governed.apply(&pod(&["own"]));

    governed.send("replace", &pod(&["own"])).ok();
    assert_eq!(governed.stored(&pod(&[]))["metadata"]["labels"], json!({"team": "a"}));
    governed.kubectl("label --overwrite pod/web team=b").run().fails_with("team is b, but must be a");

    let narrowed = governed.apply(&pod(&["own", "narrower"]));
    for term in narrowed["spec"].pointer(TERMS).unwrap().as_array().unwrap() {
        assert_eq!(keys(&term["matchExpressions"]), ["own", "pool", "narrower"]);
    }
    governed.kubectl("set image pod/web app=other").ok();
    governed.kubectl("debug pod/web --image=tools --profile=general").ok();
    let spec = governed.stored(&pod(&[]))["spec"].take();
    assert_eq!(
        [&spec["containers"][0]["image"], &spec["ephemeralContainers"][0]["image"]],
        ["usher-mirror/other", "usher-mirror/tools"]
    );
    let resize = json!([{"op": "replace", "path": "/spec/containers/0/resources/limits/cpu", "value": "2"}]);
    governed
        .cluster
        .api
        .patch(&format!("{}/resize", path_of(&pod(&[]))), &resize)
        .fails_with("cpu is 2, but must be 1");
}

#[test]
fn annotating_a_rollout_starts_no_canary() {
    let cluster = Cluster::start();
    let rollout = merged(
        &with_pods("Deployment", "web", ""),
        "apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {namespace: default}",
    );
    let unknown = merged(&rollout, "apiVersion: example.com/v1");
    [&rollout, &unknown].into_iter().for_each(|object| cluster.install_crd(&crd_for(object, OPEN_SCHEMA)));
    let governed = Governed::in_cluster(cluster, "");
    [&rollout, &unknown].into_iter().for_each(|object| drop(governed.create(object)));
    governed.set_policies(&steps(
        "pool",
        "argoproj.io/Rollout, example.com/Rollout",
        "{tolerations: [{key: pool}], at: [spec.template.spec]}",
    ));
    for object in [&rollout, &unknown] {
        assert_eq!(governed.patch(object, "metadata: {annotations: {a: b}}").ok()["spec"], object["spec"]);
    }
    let edited = governed.patch(&rollout, "spec: {template: {spec: {hostname: a}}}").ok();
    assert_eq!(keys(&template(&edited)["spec"]["tolerations"]), ["pool"]);
}

#[test]
fn a_volume_group_that_joins_a_tier_reaches_only_the_classes_that_can_take_it() {
    let cluster = Cluster::start();
    cluster.install_crds(&[
        "deckhouse/lvmvolumegroups",
        "deckhouse/localstorageclasses",
        "deckhouse/replicatedstorageclasses",
    ]);
    let deckhouse = |kind: &str, name: &str, spec: &str| {
        yaml(&format!(
            "{{apiVersion: storage.deckhouse.io/v1alpha1, kind: {kind}, metadata: {{name: {name}, labels: {{tier: fast}}}}, spec: {{{spec}}}}}"
        ))
    };
    let group = |name: &str| {
        let spec = format!(
            "type: Local, local: {{nodeName: {name}}}, actualVGNameOnTheNode: vg, blockDeviceSelector: {{matchLabels: {{a: b}}}}"
        );
        deckhouse("LVMVolumeGroup", name, &spec)
    };
    cluster.apply(&group("a").to_string());
    let kinds = "storage.deckhouse.io/LocalStorageClass, storage.deckhouse.io/ReplicatedStorageClass";
    let governed =
        Governed::in_cluster(cluster, &steps("tier", kinds, "volumeGroups: {selector: {matchLabels: {tier: fast}}}"));
    let local =
        deckhouse("LocalStorageClass", "local", "reclaimPolicy: Delete, volumeBindingMode: WaitForFirstConsumer");
    let replicated = deckhouse("ReplicatedStorageClass", "replicated", "reclaimPolicy: Delete, topology: Ignored");
    [&local, &replicated].into_iter().for_each(|class| drop(governed.apply(class)));

    governed.create(&group("b"));
    let audit = governed.usher("audit -o json").run().exits(1).json();
    let findings = Vec::from_iter(
        audit["findings"].as_array().unwrap().iter().map(|finding| (&finding["object"]["name"], &finding["type"])),
    );
    assert_eq!(json!(findings), json!([["local", "missing-change"], ["replicated", "missing-change"]]), "{audit}");
    eventually("the class to have both", || {
        let applied = governed.send("apply --server-side", &local).ok();
        applied.stdout.contains("applied")
            && governed.stored(&local)["spec"]["lvm"]["lvmVolumeGroups"] == json!([{"name": "a"}, {"name": "b"}])
    });
    governed.reapplies(&replicated);
    assert_eq!(governed.stored(&replicated)["spec"]["storage"]["lvmVolumeGroups"], json!([{"name": "a"}]));
}
