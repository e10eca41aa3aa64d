//! Where what the API server does decides whether a policy leaks, loses data, is bypassed or causes an outage.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Cluster, deployment, pod};
use crate::support::*;

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const PODS: &str = "/api/v1/namespaces/default/pods";

fn serve(cluster: &Cluster, documents: &[String]) -> (Server, Scratch) {
    let dir = Scratch::with(&[("policies/all.yaml", &documents.concat())]);
    (cluster.serve(dir.usher(&["serve"])), dir)
}

#[test]
fn no_secret_or_variable_reaches_the_audit_log() {
    const VALUE: &str = "hunter222";
    let dir = Scratch::with(&[("audit.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]")]);
    let flag = |name: &str, file: &str| format!("--audit-{name}={}", dir.join(file).display());
    let cluster = Cluster::with()
        .apiserver_flag(flag("policy-file", "audit.yaml"))
        .apiserver_flag(flag("log-path", "log"))
        .start();
    let removing = "mutate: [{remove: data.password, onConflict: deny}]";
    let (server, _dir) = serve(
        &cluster,
        &[
            policy("warned", &format!("match: {{kinds: [Secret], names: [a]}}, mode: warn, {removing}")),
            policy("refused", &format!("match: {{kinds: [Secret], names: [b]}}, {removing}")),
            policy("env", "match: {kinds: [Pod]}, mutate: [{remove: 'spec.containers[*].env[name=DB_PASSWORD]'}]"),
        ],
    );
    let secret = |name| json!({"metadata": {"name": name}, "stringData": {"password": VALUE}});
    assert!(cluster.api.post(SECRETS, &secret("a")).warnings().concat().contains("data.password"));
    cluster.api.post(SECRETS, &secret("b")).fails_with("data.password");
    let mut web = pod("web");
    web["spec"]["containers"][0]["env"] = json!([{"name": "DB_PASSWORD", "value": VALUE}]);
    assert_eq!(cluster.api.post(PODS, &web).ok()["spec"]["containers"][0]["env"], Value::Null);

    eventually("the audit log", || {
        ["warned", "refused", "env"].iter().all(|name| dir.read("log").contains(&format!("{name} (policies/")))
    });
    let told = dir.read("log") + &server.stop().stderr;
    assert_eq!(told.lines().find(|line| line.contains(VALUE) || line.contains(&BASE64_STANDARD.encode(VALUE))), None);
}

#[test]
fn a_step_on_string_data_acts_on_data_and_keeps_what_the_secret_has() {
    let cluster = Cluster::start();
    let step = |name: &str, step: &str| {
        policy(name, &format!("match: {{kinds: [Secret], names: [{name}*]}}, mutate: [{step}]"))
    };
    let _served = serve(
        &cluster,
        &[
            step("keep", "{set: {path: stringData.username, value: x}}"),
            step("whole", "{set: {path: stringData, value: {username: x}}}"),
            step("overwrite", "{set: {path: stringData.username, value: x}, onConflict: overwrite}"),
            step("deny", "{set: {path: stringData.username, value: x}, onConflict: deny}"),
        ],
    );
    let create = |name: &str, fields: Value| {
        cluster.api.post(SECRETS, &json!({"metadata": {"name": name}, "stringData": fields}))
    };
    let username = |secret: Value| {
        String::from_utf8(BASE64_STANDARD.decode(secret["data"]["username"].as_str().unwrap()).unwrap()).unwrap()
    };
    for (name, expected) in [("keep", "own"), ("whole", "own"), ("overwrite", "x")] {
        assert_eq!(username(create(name, json!({"username": "own"})).ok()), expected, "{name}");
        let labelled = cluster.api.patch(&format!("{SECRETS}/{name}"), &json!({"metadata": {"labels": {"a": "b"}}}));
        assert_eq!(username(labelled.ok()), expected, "{name}");
        assert_eq!(username(create(&format!("{name}-empty"), json!({})).ok()), "x", "{name}");
    }
    create("deny", json!({"username": "own"})).fails_with("username");
    create("deny", json!({"username": "x"})).ok();
}

#[test]
fn a_policy_gets_the_version_that_it_names_and_a_mutator_only_what_was_sent_in_its_own() {
    let cluster = Cluster::start();
    cluster.install_widgets();
    let assign = "---\n{apiVersion: mutations.gatekeeper.sh/v1, kind: Assign, metadata: {name: assign}, spec: \
        {applyTo: [{groups: [example.com], versions: [v2], kinds: [Widget]}], location: spec.size, parameters: {assign: {value: 1}}}}\n";
    let served = serve(
        &cluster,
        &[
            policy(
                "named",
                "match: {kinds: [autoscaling/v2/HorizontalPodAutoscaler]}, validate: [{deny: 'input.object.spec.metrics[_].resource.target.averageUtilization > 90'}]",
            ),
            policy(
                "any",
                "match: {kinds: [HorizontalPodAutoscaler]}, validate: [{deny: 'input.object.spec.maxReplicas > 9'}]",
            ),
            assign.into(),
        ],
    );
    let create = |share: u32| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"});
        let spec = json!({"maxReplicas": 2, "targetCPUUtilizationPercentage": share, "scaleTargetRef": target});
        cluster.api.post(
            "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers?dryRun=All",
            &json!({"metadata": {"name": "a"}, "spec": spec}),
        )
    };
    create(95).fails_with("named (policies/all.yaml");
    create(80).ok();
    audit_judges_each_version_once(&cluster, &served.1);
    for (version, size) in [("v1", Value::Null), ("v2", json!(1))] {
        let widget =
            json!({"apiVersion": format!("example.com/{version}"), "kind": "Widget", "metadata": {"name": version}});
        assert_eq!(
            cluster.api.post(&format!("/apis/example.com/{version}/namespaces/default/widgetry"), &widget).ok()["spec"]
                ["size"],
            size
        );
    }
}

fn audit_judges_each_version_once(cluster: &Cluster, dir: &Scratch) {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"});
    let stored = json!({"metadata": {"name": "a"}, "spec": {"maxReplicas": 2, "targetCPUUtilizationPercentage": 80, "scaleTargetRef": target}});
    cluster.api.post("/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers", &stored).ok();
    let rules = [
        ("any", "", "maxReplicas"),
        ("new", "autoscaling/v2/", "metrics"),
        ("old", "autoscaling/v1/", "targetCPUUtilizationPercentage"),
    ];
    let documents = rules.map(|(name, version, field)| {
        policy(name, &format!("match: {{kinds: [{version}HorizontalPodAutoscaler]}}, validate: [{{require: not input.object.spec.{field}}}]"))
    });
    let audit = dir.usher(&["audit", "-o", "json", "-p"]).arg(dir.write("audited.yaml", documents.concat()));
    let report = audit.env("KUBECONFIG", &cluster.kubeconfig).run().exits(1).json();
    let policies = Vec::from_iter(report["findings"].as_array().unwrap().iter().map(|finding| &finding["policy"]));
    assert_eq!(policies, ["any", "new", "old"]);
}

#[test]
fn a_rule_on_scale_fires_by_its_parents_kind_labels_and_owners() {
    let cluster = Cluster::start();
    cluster.install_widgets();
    let widgets = "/apis/example.com/v1/namespaces/default/widgetry";
    let deployments = "/apis/apps/v1/namespaces/default/deployments";
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "spec": {"replicas": 1}});
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Shop", "name": "a", "uid": "1"});
    for (collection, mut object) in [(widgets, widget), (deployments, deployment("a", json!({"app": "a"})))] {
        for metadata in [
            json!({"name": "plain"}),
            json!({"name": "marked", "labels": {"tier": "live"}, "ownerReferences": [owner]}),
        ] {
            object["metadata"] = metadata;
            cluster.api.post(collection, &object).ok();
        }
    }
    for condition in ["names: [marked]", "objectSelector: {matchLabels: {tier: live}}", "owners: [{kind: Shop}]"] {
        let conditions = format!("kinds: [example.com/Widget, Deployment], subresources: [scale], {condition}");
        let _served = serve(
            &cluster,
            &[policy(
                "few",
                &format!("match: {{{conditions}}}, validate: [{{deny: 'input.object.spec.replicas > 3'}}]"),
            )],
        );
        for collection in [widgets, deployments] {
            let scale = |name: &str| {
                cluster.api.patch(&format!("{collection}/{name}/scale?dryRun=All"), &json!({"spec": {"replicas": 9}}))
            };
            scale("marked").fails_with("few (policies/all.yaml");
            scale("plain").ok();
        }
    }
}

#[test]
fn an_update_cannot_drop_its_exemption_and_use_it_too() {
    let cluster = Cluster::start();
    let rule = "validate: [{require: not input.object.spec.template.spec.hostNetwork}]";
    let exempt = "objectSelector: {matchLabels: {exempt: 'yes'}}";
    let exception = format!(
        "---\n{{apiVersion: usher.dev/v1, kind: Exception, metadata: {{name: e}}, spec: {{policies: [excepted], match: {{{exempt}}}, reason: r}}}}\n"
    );
    let _served = serve(
        &cluster,
        &[
            policy(
                "excluded",
                &format!("match: {{kinds: [Deployment], names: [excluded]}}, exclude: [{{{exempt}}}], {rule}"),
            ),
            policy("excepted", &format!("match: {{kinds: [Deployment], names: [excepted]}}, {rule}")),
            exception,
        ],
    );
    for name in ["excluded", "excepted"] {
        let mut object = deployment(name, json!({"app": name}));
        object["metadata"]["labels"] = json!({"exempt": "yes"});
        cluster.api.post("/apis/apps/v1/namespaces/default/deployments", &object).ok();
        let update = |label: Value| {
            let patch = json!({"metadata": {"labels": {"exempt": label}}, "spec": {"template": {"spec": {"hostNetwork": true}}}});
            cluster.api.patch(&format!("/apis/apps/v1/namespaces/default/deployments/{name}?dryRun=All"), &patch)
        };
        update(Value::Null).fails_with(&format!("{name} (policies/all.yaml"));
        update("yes".into()).ok();
    }
}

#[test]
fn no_step_takes_a_pod_or_a_template_out_of_its_owners_selector() {
    let cluster = Cluster::with().controllers().start();
    let deployments = "/apis/apps/v1/namespaces/default/deployments";
    cluster.api.post(deployments, &deployment("old", json!({"app": "old", "team": "a"}))).ok();
    let _served = serve(
        &cluster,
        &[
            policy("pods", "match: {kinds: [Pod]}, mutate: [{labels: {team: b, tier: b}, onConflict: overwrite}]"),
            policy(
                "templates",
                "match: {kinds: [Deployment], names: [old]}, mutate: [{set: {path: spec.template.metadata.labels.team, value: b}, onConflict: overwrite}]",
            ),
        ],
    );
    let mut new = deployment("new", json!({"app": "new", "team": "a"}));
    new["spec"]["template"]["metadata"]["labels"]["tier"] = "a".into();
    let warnings = cluster.api.post(deployments, &new).warnings().concat();
    assert!(warnings.contains("left metadata.labels.team alone"), "{warnings}");
    let pods = || cluster.api.list(&format!("{PODS}?labelSelector=app=new"));
    let labels = eventually_some("a pod", || pods().pop())["metadata"]["labels"].take();
    assert_eq!((&labels["team"], &labels["tier"]), (&json!("a"), &json!("b")));
    eventually("the Deployment to have its pod", || {
        cluster.api.get(&format!("{deployments}/new")).ok()["status"]["replicas"] == 1
    });
    assert_eq!(pods().len(), 1);
    cluster
        .kubectl(&["set", "image", "deployment/old", "app=app:2"])
        .ok()
        .says("the Deployment selects its pods by it");
}

#[test]
fn a_step_that_replaces_all_labels_leaves_a_daemon_set_its_pod_and_its_revision() {
    let cluster = Cluster::with().controllers().start();
    cluster.add_node("n1", json!({}), json!([]));
    let replacing = "mutate: [{jsonPatch: [{op: add, path: /metadata/labels, value: {cost: a}}]}]";
    let _served =
        serve(&cluster, &[policy("all", &format!("match: {{kinds: [Pod, ControllerRevision]}}, {replacing}"))]);
    let sets = "/apis/apps/v1/namespaces/default/daemonsets";
    cluster
        .api
        .post(sets, &json!({"metadata": {"name": "a"}, "spec": deployment("a", json!({"app": "a"}))["spec"]}))
        .ok();
    for collection in [PODS, "/apis/apps/v1/namespaces/default/controllerrevisions"] {
        let labels = eventually_some(collection, || cluster.api.list(collection).pop())["metadata"]["labels"].take();
        assert!(
            labels["cost"] == "a" && labels["app"] == "a" && labels["controller-revision-hash"].is_string(),
            "{labels}"
        );
    }
    eventually("the pod to count as current", || {
        cluster.api.get(&format!("{sets}/a")).ok()["status"]["updatedNumberScheduled"] == 1
    });
}

#[test]
fn what_kubernetes_adds_to_a_pod_is_not_held_against_it() {
    let cluster = Cluster::with()
        .apiserver_flag("--enable-admission-plugins=PodTolerationRestriction,ExtendedResourceToleration")
        .apiserver_flag("--default-not-ready-toleration-seconds=600")
        .apiserver_flag("--default-unreachable-toleration-seconds=600")
        .start();
    let defaults =
        json!({"scheduler.alpha.kubernetes.io/defaultTolerations": r#"[{"key": "team", "operator": "Exists"}]"#});
    cluster.api.post("/api/v1/namespaces", &json!({"metadata": {"name": "team", "annotations": defaults}})).ok();
    let scheduling = json!({"tolerations": [{"key": "sandbox", "operator": "Exists"}]});
    let class = json!({"metadata": {"name": "sandbox"}, "handler": "sandbox", "scheduling": scheduling});
    cluster.api.post("/apis/node.k8s.io/v1/runtimeclasses", &class).ok();
    let unreachable = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30});
    let _served = serve(
        &cluster,
        &[
            policy(
                "allowed",
                "match: {kinds: [Pod]}, validate: [{allowedTolerations: [{key: spot, operator: Exists}]}]",
            ),
            policy(
                "seconds",
                &format!("match: {{kinds: [Pod], names: [quick]}}, mutate: [{{tolerations: [{unreachable}]}}]"),
            ),
        ],
    );
    let create = |namespace: &str, name: &str, spec: Value| {
        let mut object = pod(name);
        json_patch::merge(&mut object["spec"], &spec);
        cluster.api.post(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &object)
    };
    let asking = |limits: Value| json!({"containers": [{"name": "a", "image": "a", "resources": {"limits": limits}}]});
    for (namespace, spec, added) in [
        ("default", json!({}), "600"),
        ("team", json!({}), "team"),
        ("default", asking(json!({"example.com/gpu": 1})), "example.com/gpu"),
        ("default", asking(json!({"cpu": 1})), "memory-pressure"),
        ("default", json!({"runtimeClassName": "sandbox"}), "sandbox"),
    ] {
        let mut with_own = spec.clone();
        with_own["tolerations"] = json!([{"key": "spot", "operator": "Exists"}]);
        for spec in [spec, with_own.clone()] {
            assert!(create(namespace, "web", spec).ok()["spec"]["tolerations"].to_string().contains(added), "{added}");
        }
        with_own["tolerations"][0]["key"] = "reserved".into();
        create(namespace, "web", with_own).fails_with("reserved");
    }
    create("default", "web", json!({"tolerations": [{"key": "sandbox", "operator": "Exists"}]})).fails_with("sandbox");
    let tolerations = create("default", "quick", json!({})).ok()["spec"]["tolerations"].take();
    assert!(tolerations.as_array().unwrap().contains(&unreachable), "{tolerations}");
}

#[test]
fn an_audit_goes_on_after_its_continue_token_has_expired() {
    let cluster =
        Cluster::with().apiserver_flag("--etcd-compaction-interval=1s").apiserver_flag("--watch-cache=false").start();
    let maps = "/api/v1/namespaces/default/configmaps";
    (0..300).for_each(|number| drop(cluster.api.post(maps, &json!({"metadata": {"name": format!("m{number}")}})).ok()));
    // The first page's findings fill the pipe, so that the audit waits until they are read.
    let rule = format!("match: {{kinds: [ConfigMap]}}, validate: [{{deny: 'true', message: {}}}]", "x".repeat(900));
    let dir = Scratch::with(&[("policies/a.yaml", &policy("a", &rule))]);
    let mut audit =
        dir.usher(&["audit", "-o", "json", "-n", "default"]).env("KUBECONFIG", &cluster.kubeconfig).into_command();
    let mut audit = audit.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut first = [0];
    std::io::Read::read_exact(audit.stdout.as_mut().unwrap(), &mut first).unwrap();
    let token = cluster.api.get(&format!("{maps}?limit=1")).ok()["metadata"]["continue"].take();
    eventually("a later token to expire", || {
        cluster.api.get(&format!("{maps}?limit=1&continue={}", token.as_str().unwrap())).status == 410
    });
    let output = audit.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let report: Value = serde_json::from_slice(&[&first, &output.stdout[..]].concat()).unwrap();
    assert_eq!(report["findings"].as_array().unwrap().len(), 300);
}
