//! The main job, through the real API server and kubectl.

use serde_json::{Value, json};

use crate::harness::{Cluster, pod};
use crate::support::{Scratch, eventually, eventually_some, policy, repo};

fn labelled(label: &str, mutate: &str) -> String {
    policy(
        label,
        &format!("match: {{kinds: [Pod], objectSelector: {{matchLabels: {{use: {label}}}}}}}, mutate: [{mutate}]"),
    )
}

fn pod_using(name: &str, label: &str) -> Value {
    let mut pod = pod(name);
    pod["metadata"]["labels"] = json!({"use": label});
    pod
}

fn workload(kind: &str, name: &str, label: &str) -> Value {
    let labels = json!({"use": label, "app": name});
    let mut spec = json!({"template": {"metadata": {"labels": labels}, "spec": pod("")["spec"]}});
    if kind == "Job" {
        spec["template"]["spec"]["restartPolicy"] = json!("Never");
    } else {
        spec["selector"] = json!({"matchLabels": labels});
    }
    let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": {"use": label}}, "spec": spec})
}

fn get(cluster: &Cluster, what: &str) -> Value {
    cluster.kubectl(&["get", what, "-o", "json"]).ok().json()
}

fn pods_of(cluster: &Cluster, app: &str, count: usize) -> Vec<Value> {
    eventually_some(&format!("{count} bound pods of {app}"), || {
        let pods = cluster.api.list(&format!("/api/v1/namespaces/default/pods?labelSelector=app%3D{app}"));
        (pods.len() == count && pods.iter().all(|pod| pod["spec"]["nodeName"].is_string())).then_some(pods)
    })
}

fn toleration_keys(spec: &Value) -> Vec<&str> {
    let keys =
        spec["tolerations"].as_array().into_iter().flatten().map(|toleration| toleration["key"].as_str().unwrap());
    keys.filter(|key| !key.starts_with("node.kubernetes.io/")).collect()
}

#[test]
fn pods_land_where_the_policies_send_them() {
    let cluster = Cluster::with().scheduler().controllers().start();
    cluster.add_node("plain-1", json!({}), json!([]));
    cluster.add_node("plain-2", json!({}), json!([]));
    cluster.add_node(
        "batch-1",
        json!({"pool": "batch"}),
        json!([{"key": "pool", "value": "batch", "effect": "NoSchedule"}]),
    );
    let policies = [
        labelled("batch", "tolerations: [{key: pool, value: batch, effect: NoSchedule}], nodeSelector: {pool: batch}"),
        labelled("pin", "pinTo: [PLAIN-2, absent]"),
        labelled("name", "nodeName: plain-1"),
        labelled("urgent", "set: {path: spec.priorityClassName, value: urgent}"),
    ];
    let dir = Scratch::with(&[("policies/all.yaml", &policies.concat())]);
    let _server = cluster.serve(dir.usher(&["serve"]));

    let mut own = pod_using("own", "batch");
    own["spec"]["tolerations"] = json!([{"key": "spot", "operator": "Exists"}]);
    cluster.apply(&own.to_string());
    assert_eq!(toleration_keys(&get(&cluster, "pod/own")["spec"]), ["spot", "pool"]);
    assert_eq!(cluster.node_of("default", "own"), "batch-1");

    cluster.kubectl(&["create", "priorityclass", "urgent", "--value=7", "--preemption-policy=Never"]).ok();
    let urgent = eventually_some("the class to be known", || {
        Some(cluster.api.create_pod("default", &pod_using("urgent", "urgent")))
            .filter(|reply| !reply.body.contains("no PriorityClass"))
    });
    assert_eq!(urgent.ok()["spec"]["priority"], 7);

    for n in 0..4 {
        for (label, node) in [("pin", "plain-2"), ("name", "plain-1")] {
            cluster.api.create_pod("default", &pod_using(&format!("{label}-{n}"), label)).ok();
            assert_eq!(cluster.node_of("default", &format!("{label}-{n}")), node);
        }
    }

    for (kind, name) in [("Deployment", "deployment"), ("StatefulSet", "statefulset")] {
        cluster.apply(&workload(kind, name, "batch").to_string());
        let pods = pods_of(&cluster, name, 1);
        assert_eq!(
            (toleration_keys(&pods[0]["spec"]), &pods[0]["spec"]["nodeName"]),
            (vec!["pool"], &json!("batch-1"))
        );
        let template = &get(&cluster, &format!("{name}/{name}"))["spec"]["template"]["spec"];
        assert_eq!((&template["tolerations"], &template["nodeSelector"]), (&Value::Null, &Value::Null));
    }

    // The toleration is no use to the DaemonSet's controller, which reads the template; the selector would strand it.
    let mut daemon_set = workload("DaemonSet", "agent", "batch");
    daemon_set["spec"]["template"]["spec"]["tolerations"] = json!([{"key": "pool", "operator": "Exists"}]);
    cluster.apply(&daemon_set.to_string());
    let mut nodes: Vec<Value> =
        pods_of(&cluster, "agent", 3).iter().map(|pod| pod["spec"]["nodeName"].clone()).collect();
    nodes.sort_by_key(Value::to_string);
    assert_eq!(nodes, ["batch-1", "plain-1", "plain-2"]);
}

#[test]
fn no_patch_wedges_an_object() {
    let cluster = Cluster::with().controllers().start();
    let policies = |value: &str| {
        let placement = format!(
            "tolerations: [{{key: {value}}}], {{nodeSelector: {{disk: {value}}}, onConflict: overwrite}}, pinTo: [{value}], \
             tolerations: [{{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: {}}}]",
            value.len()
        );
        let parameters = format!(
            "storageParameters: {{added: {value}}}, {{storageParameters: {{own: {value}}}, onConflict: overwrite}}"
        );
        [
            policy(
                "pods",
                &format!(
                    "match: {{kinds: [Pod, Job], objectSelector: {{matchLabels: {{use: it}}}}}}, mutate: [{placement}]"
                ),
            ),
            policy(
                "rule",
                "match: {kinds: [Pod, Job], names: ['old-*']}, validate: [{deny: 'true', message: too old}]",
            ),
            policy(
                "classes",
                &format!("match: {{kinds: [StorageClass], operations: [CREATE]}}, mutate: [{parameters}]"),
            ),
            policy(
                "templates",
                &format!("match: {{kinds: [Deployment, ReplicaSet]}}, mutate: [nodeSelector: {{disk: {value}}}]"),
            ),
        ]
        .concat()
    };
    let mut old_pod = pod_using("old-pod", "it");
    old_pod["metadata"]["finalizers"] = json!(["example.com/hold"]);
    cluster.apply(&old_pod.to_string());
    cluster.apply(&workload("Job", "old-job", "it").to_string());
    cluster.apply(&workload("Deployment", "old-deployment", "other").to_string());
    eventually("the old Job's pod", || {
        !cluster.api.list("/api/v1/namespaces/default/pods?labelSelector=app%3Dold-job").is_empty()
    });
    let dir = Scratch::with(&[("policies/all.yaml", &policies("one"))]);
    let server = cluster.serve(dir.usher(&["serve"]));

    let manifests = |suffix: &str, round: usize| {
        let own = |spec: &mut Value| {
            spec["tolerations"] = json!([{"key": "own"}]);
            spec["nodeSelector"] = json!({"disk": "own"});
            let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]});
            spec["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
        };
        let (mut pod, mut job) =
            (pod_using(&format!("pod-{suffix}"), "it"), workload("Job", &format!("job-{suffix}"), "it"));
        // Without these, the API server refuses to replace a pod or a Job, with usher or without.
        json_patch::merge(
            &mut pod["spec"],
            &json!({"serviceAccountName": "default", "automountServiceAccountToken": false}),
        );
        job["spec"]["selector"] = json!({"matchLabels": job["spec"]["template"]["metadata"]["labels"]});
        job["spec"]["manualSelector"] = json!(true);
        own(&mut pod["spec"]);
        own(&mut job["spec"]["template"]["spec"]);
        let metadata = json!({"name": format!("class-{suffix}")});
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "example.com/lvm", "parameters": {"own": "own"}});
        let mut items = [pod, job, class];
        items.iter_mut().for_each(|item| item["metadata"]["labels"]["round"] = json!(round.to_string()));
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
    };
    let ways: [(&str, &[&str], &[&str]); 3] = [
        ("client", &["apply"], &["diff"]),
        ("server", &["apply", "--server-side"], &["diff", "--server-side"]),
        ("replace", &["replace"], &["diff"]),
    ];
    let kubectl =
        |args: &[&str], suffix: &str, round| cluster.kubectl(args).args(["-f", "-"]).stdin(manifests(suffix, round));
    for (suffix, update, _) in ways {
        kubectl(if suffix == "replace" { &["create"] } else { update }, suffix, 0).ok();
    }
    let stored_parts = |suffix: &str| {
        let [pod, job, class] =
            ["pod/pod", "job/job", "storageclass/class"].map(|what| get(&cluster, &format!("{what}-{suffix}")));
        json!([pod["spec"], job["spec"]["template"], class["parameters"]])
    };
    let as_created = ways.map(|(suffix, ..)| stored_parts(suffix));
    assert_eq!(as_created[0][2], json!({"added": "one", "own": "one"}));
    assert_eq!(toleration_keys(&as_created[0][1]["spec"]), ["own", "one"]);

    for round in [1, 2] {
        if round == 2 {
            let revision = server.status()["revision"].clone();
            dir.write("policies/all.yaml", policies("second"));
            eventually("the new revision", || server.status()["revision"] != revision);
        }
        for ((suffix, update, diff), created) in ways.iter().zip(&as_created) {
            // Status 1 says that there are differences; a failure is above that.
            kubectl(diff, suffix, round).run().exits(1).says(&format!("round: \"{round}\""));
            // The Job's controller writes its status meanwhile, which `replace` takes for a conflict.
            let output = eventually_some("no conflict", || {
                Some(kubectl(update, suffix, round).run()).filter(|output| !output.stderr.contains("has been modified"))
            });
            output.exits(0).says("kept the stored");
            assert_eq!(&stored_parts(suffix), created, "{suffix}, round {round}");
        }
    }

    cluster.kubectl(&["label", "deployment/old-deployment", "edited=yes"]).ok();
    assert_eq!(get(&cluster, "deployment/old-deployment")["metadata"]["generation"], 1);

    cluster.kubectl(&["delete", "job/old-job", "--cascade=foreground", "--timeout=150s"]).ok();
    cluster.kubectl(&["delete", "pod/old-pod", "--cascade=foreground", "--wait=false"]).ok();
    cluster
        .kubectl(&[
            "patch",
            "pod/old-pod",
            "-p",
            r#"{"metadata":{"$deleteFromPrimitiveList/finalizers":["example.com/hold"]}}"#,
        ])
        .ok();
    eventually("the old pod to go", || !cluster.api.has("/api/v1/namespaces/default/pods/old-pod"));
    cluster.api.create_pod("default", &pod("old-but-new")).fails_with("too old");
}

#[test]
fn the_examples_fare_alike_in_eval_and_in_the_cluster() {
    let cluster = Cluster::with().controllers().start();
    cluster.install_crds(&["k6/privateloadzones"]);
    let dir = Scratch::new();
    dir.copy(repo("policies"), "policies");
    let example = |name: &str| repo("examples").join(name);
    let dry_run = |file: &std::path::Path| {
        cluster.kubectl(&["apply", "--server-side", "--dry-run=server", "-o", "json", "-f"]).arg(file).run()
    };
    let objects = |list: Value| list.get("items").map_or(vec![list.clone()], |items| items.as_array().unwrap().clone());
    let files: Vec<_> = std::fs::read_dir(repo("examples")).unwrap().map(|entry| entry.unwrap().path()).collect();
    let without_usher: Vec<_> = files.iter().map(|file| objects(dry_run(file).exits(0).json())).collect();
    let _server = cluster.serve(dir.usher(&["serve"]));

    for (file, plain) in files.iter().zip(without_usher) {
        let results = dir.usher(&["eval", "--show-receipt", "-o", "json"]).arg(file).run().json();
        let output = dry_run(file);
        if let Some(denial) = results[0]["denials"].get(0) {
            output.fails_with(denial["message"].as_str().unwrap()).says(denial["policy"].as_str().unwrap());
            continue;
        }
        let manifests = cluster.kubectl(&["create", "--dry-run=client", "-o", "json", "-f"]).arg(file).ok().stdout;
        let manifests: Vec<Value> =
            serde_json::Deserializer::from_str(&manifests).into_iter().map(Result::unwrap).collect();
        let admitted = objects(output.exits(0).json());
        assert_eq!([manifests.len(), admitted.len()], [results.as_array().unwrap().len(); 2]);
        for (((result, manifest), plain), admitted) in
            results.as_array().unwrap().iter().zip(manifests).zip(plain).zip(admitted)
        {
            assert_eq!(additions(&manifest, &result["object"]), additions(&plain, &admitted), "{}", file.display());
        }
    }

    cluster.kubectl(&["apply", "--dry-run=server", "-o", "yaml", "-f"]).arg(example("pod.yaml")).ok()
        .says("Warning: batch-pool (policies/starter/batch-pool.yaml:9): added toleration {key: pool, value: batch, effect: NoSchedule}")
        .says("pool: batch");
    assert!(!cluster.api.has("/api/v1/namespaces/default/pods/report"));

    cluster
        .kubectl(&["apply", "--dry-run=server", "-f"])
        .arg(example("deployment.yaml"))
        .ok()
        .says("Warning: its pods will be changed: batch-pool");
    let refused = std::fs::read_to_string(example("deployment.yaml"))
        .unwrap()
        .replace("      containers:", "      hostNetwork: true\n      containers:");
    cluster.apply(&refused).says("Warning: its pods will be refused: batch-pool").says("indexer created");
    cluster.apply(&std::fs::read_to_string(example("deployment.yaml")).unwrap());
    let template_pod =
        eventually_some("the Deployment's pod", || cluster.api.list("/api/v1/namespaces/default/pods").pop());
    let preview = &dir.usher(&["eval", "-o", "json"]).arg(example("deployment.yaml")).ok().json()[0]["pod"]["object"];
    for field in ["tolerations", "nodeSelector"] {
        assert_eq!(template_pod["spec"][field], preview["spec"][field]);
    }
    dir.usher(&["explain", "--live", "--kubeconfig"])
        .arg(&cluster.kubeconfig)
        .arg(format!("pod/{}", template_pod["metadata"]["name"].as_str().unwrap()))
        .ok()
        .says("line 9: added toleration")
        .says("no nodes available");

    for name in ["storage-classes.yaml", "load-zone.yaml"] {
        cluster.kubectl(&["apply", "-f"]).arg(example(name)).ok();
    }
    assert_eq!(
        get(&cluster, "storageclass/fast-openebs")["parameters"],
        json!({"storage": "lvm", "vgpattern": "^(vg-nvme-a|vg-nvme-b)$"})
    );
    let parameters = &get(&cluster, "storageclass/fast-deckhouse")["parameters"];
    assert_eq!(
        parameters["local.csi.storage.deckhouse.io/lvm-volume-groups"],
        "- name: vg-nvme-a\n- name: vg-nvme-b\n"
    );
    let tolerations = &get(&cluster, "privateloadzone/europe")["spec"]["podTemplate"]["spec"]["tolerations"];
    assert_eq!(*tolerations, json!([{"key": "pool", "value": "k6", "effect": "NoSchedule"}]));
}

/// What `after` has that `before` lacks, without what the API server makes anew for each request.
fn additions(before: &Value, after: &Value) -> Value {
    const PER_REQUEST: [&str; 6] =
        ["uid", "creationTimestamp", "managedFields", "resourceVersion", "volumes", "volumeMounts"];
    match (before, after) {
        (Value::Object(_), Value::Object(fields)) => {
            let fields = fields.iter().filter(|(key, _)| !PER_REQUEST.contains(&key.as_str()));
            let changed = fields.map(|(key, value)| (key.clone(), additions(&before[key], value)));
            Some(changed.filter(|(_, value)| !value.is_null()).collect())
                .filter(|all| *all != json!({}))
                .unwrap_or_default()
        }
        (Value::Array(own), Value::Array(all)) => {
            let added = all.iter().filter(|entry| own.iter().all(|old| !additions(old, entry).is_null()));
            Some(added.cloned().collect()).filter(|all| *all != json!([])).unwrap_or_default()
        }
        _ => Some(after.clone()).filter(|after| after != before).unwrap_or_default(),
    }
}
