//! Editing policies in Git, from the first commit to the audit.

#[allow(dead_code, reason = "the faults that it can play are tested without a cluster")]
#[path = "../cli/git/host.rs"]
mod host;
#[path = "../cli/git/repository.rs"]
mod repository;

use host::Host;
use repository::Repository;
use serde_json::{Value, json};

use crate::harness::{Cluster, pod};
use crate::support::*;

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: 'registry.example.com/app:1'}]}
";

fn policy(name: &str, kind: &str, body: &str) -> String {
    block_policy(name, &format!("kinds: [{kind}], namespaces: [shop]"), body)
}

fn placed_in(pool: &str) -> String {
    let steps = format!("[{{nodeSelector: {{pool: {pool}}}}}, {{tolerations: [{{key: pool, value: {pool}}}]}}]");
    policy("shop-pool", "Pod", &format!("mutate: {steps}\n  priority: 10"))
}

fn column(entries: &Value, pointer: &str) -> Vec<String> {
    let cell = |entry: &Value| entry.pointer(pointer).unwrap().as_str().unwrap().to_owned();
    let mut cells: Vec<_> = entries.as_array().unwrap().iter().map(cell).collect();
    cells.sort();
    cells.dedup();
    cells
}

#[test]
fn the_whole_day() {
    let cluster = Cluster::with().scheduler().controllers().start();
    cluster.add_namespace("shop", json!({}));
    for pool in ["blue", "green"] {
        cluster.add_node(pool, json!({"pool": pool}), json!([{"key": "pool", "value": pool, "effect": "NoSchedule"}]));
    }
    cluster.api.create_pod("shop", &pod("before-usher")).ok();

    let (host, repository) = (Host::start(), Repository::new());
    let usher = |args: &[&str]| repository.dir.usher(args).env("KUBECONFIG", &cluster.kubeconfig);
    usher(&["init"]).ok();
    let first = repository.commit(&[("policies/shop.yaml", &placed_in("blue"))]);
    usher(&["check"]).ok();
    usher(&["test"]).ok();
    host.push(&repository, "main");
    let server = cluster.serve(host.serve());
    assert_eq!(server.status()["revision"], first);

    let dry_run = cluster.kubectl(&["apply", "--dry-run=server", "-f", "-"]).stdin(DEPLOYMENT).ok();
    dry_run.says("shop-pool (policies/shop.yaml:7)").says(&format!("{first:.12}"));
    cluster.apply(DEPLOYMENT);
    cluster.api.create_pod("shop", &pod("morning")).ok();
    assert_eq!(cluster.node_of("shop", "morning"), "blue");
    let web = eventually_some("web's pod", || cluster.api.list("/api/v1/namespaces/shop/pods?labelSelector=app").pop());
    let web = web["metadata"]["name"].as_str().unwrap();
    assert_eq!(cluster.node_of("shop", web), "blue");
    let audited = || column(&usher(&["audit", "-o", "json"]).run().exits(1).json()["findings"], "/object/name");
    assert_eq!(audited(), ["before-usher"]);

    // The plan catches a slip before it is pushed.
    repository.dir.write("policies/shop.yaml", placed_in("gren"));
    let plan = usher(&["plan", "--from", "HEAD", "--live"]).ok().says("workloads: left without a node, changed");
    plan.says("    Deployment shop/web\n").says("    Pod shop/morning\n").says("0/2 nodes are available");
    repository.dir.write("policies/shop.yaml", placed_in("green"));
    let plan = usher(&["plan", "--from", "HEAD", "--live", "-o", "json", "--exit-code"]).run().exits(1).json();
    assert_eq!(column(&plan["workloads"], "/name"), ["before-usher", "morning", "web"]);
    assert_eq!(column(&plan["workloads"], "/effects/0"), ["changed"]);

    let second = repository.commit(&[]);
    host.push(&repository, "main");
    eventually("the second commit", || server.status()["revision"] == second);
    cluster.api.create_pod("shop", &pod("noon")).ok();
    assert_eq!(cluster.node_of("shop", "noon"), "green");

    repository.commit(&[("policies/shop.yaml", &placed_in("blue").replace("nodeSelector", "nodeSelecter"))]);
    host.push(&repository, "main");
    eventually("the error", || server.status()["lastError"].to_string().contains("nodeSelecter"));
    assert_eq!(server.status()["revision"], second);
    cluster.api.create_pod("shop", &pod("evening")).ok();
    assert_eq!(cluster.node_of("shop", "evening"), "green");

    repository.git(&["checkout", &second]);
    assert_eq!(audited(), ["before-usher", "morning", web]);
    usher(&["audit", "-n", "shop"]).run().exits(1).says("Pod/morning").says("3 with findings");
}

#[test]
fn a_week_with_two_environments_a_pack_upgrade_and_an_audit_that_mends() {
    let (host, repository) = (Host::start(), Repository::new());
    let dir = &repository.dir;
    dir.copy(repo("tests/data/released/policies/dedicated-nodes"), "policies/dedicated-nodes");
    let pack = "policies/dedicated-nodes/dedicated-nodes.yaml";
    let settings = |name: &str, policies: &str| {
        let spec = format!("{{environment: {name}, policies: {{{policies}}}}}");
        format!("{{apiVersion: usher.dev/v1, kind: Settings, metadata: {{name: {name}}}, spec: {spec}}}")
    };
    repository.commit(&[
        (pack, &dir.read(pack).replace("pools: []", "pools: [batch]")),
        ("policies/staging.yaml", &settings("staging", "")),
        ("policies/production.yaml", &settings("production", "dedicated-nodes: {mode: warn}")),
    ]);
    host.push(&repository, "main");
    let [staging, production] = ["staging", "production"].map(|environment| {
        let cluster = Cluster::with().controllers().start();
        cluster.add_namespace("usher", json!({}));
        cluster.add_namespace("shop", json!({"usher.dev/dedicated": "batch"}));
        let server = cluster.serve(host.serve().args(["--namespace", "usher", "--environment", environment]));
        (cluster, server)
    });
    let pools = |cluster: &Cluster| {
        let pods = cluster.api.list("/api/v1/namespaces/shop/pods");
        let pool = |pod: &Value| {
            let tolerations = pod["spec"]["tolerations"].as_array()?;
            Some(tolerations.iter().find(|each| each["key"] == "dedicated")?["value"].clone())
        };
        Value::from_iter(pods.iter().map(pool))
    };
    // Without a kubelet no pod gets ready, so a rollout must not wait for that.
    let deployment =
        DEPLOYMENT.replace("spec:\n  selector", "spec:\n  replicas: 3\n  strategy: {type: Recreate}\n  selector");
    for (cluster, wanted) in [(&staging.0, json!("batch")), (&production.0, Value::Null)] {
        cluster.apply(&deployment);
        eventually("the pods", || pools(cluster) == json!([wanted, wanted, wanted]));
    }

    // Whoever runs these has no checkout.
    let (cluster, elsewhere) = (&production.0, Scratch::new());
    let usher = |args: &[&str]| elsewhere.usher(args).env("KUBECONFIG", &cluster.kubeconfig);
    let wait_for = |text: &str| eventually(text, || usher(&["status"]).run().stdout.contains(text));
    let script = || usher(&["audit", "--served", "-o", "commands"]).run().exits(1);
    wait_for("in the environment production: 3 policies.\nok");
    assert!(!script().says("do not enforce yet").stdout.contains("rollout restart"));

    dir.usher(&["init", "--pack", "dedicated-nodes"]).ok();
    dir.write("policies/production.yaml", settings("production", ""));
    let plan = dir.usher(&["plan", "--served", "--live"]).env("KUBECONFIG", &cluster.kubeconfig);
    plan.ok().says("Deployment shop/web: changed");
    let enforced = repository.commit(&[]);
    host.push(&repository, "main");
    wait_for(&enforced);
    eventually("the saved revision", || script().stdout.contains("rollout restart"));
    usher(&["audit", "--served"]).run().exits(1).says("Deployment/web (3 pods)");
    cluster.sync_webhooks();
    let kubectl = format!("kubectl() {{ '{}' \"$@\"; }}\n", tool_path("kubectl").display());
    Cmd::new("sh")
        .args(["-c", &(kubectl + &script().stdout)])
        .env("KUBECONFIG", &cluster.kubeconfig)
        .env("HOME", elsewhere.path())
        .ok();
    eventually("the new pods", || pools(cluster) == json!(["batch", "batch", "batch"]));
    usher(&["audit", "--served"]).ok().says("no findings");
    usher(&["test", "--served"]).arg(dir.join("policies/dedicated-nodes/tests")).ok().says(" 0 failed");
    let case = "{name: a, object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {tolerations: [{key: dedicated, value: batch}]}}, \
        expect: allowed}";
    elsewhere.write(
        "suite.yaml",
        format!("{{apiVersion: usher.dev/v1, kind: TestSuite, metadata: {{name: a}}, spec: {{cases: [{case}]}}}}"),
    );
    usher(&["test", "--served", "suite.yaml"]).run().exits(1).says("unexpected denial: dedicated-nodes-guard");
    usher(&["check", "--served"]).ok().says("3 policies");
    usher(&["explain", "--served", "--live", "-n", "shop", "deploy/web"]).ok().says("dedicated-nodes");

    // A workload that has no pods, and whose pods would be refused.
    let intruder = DEPLOYMENT
        .replace("shop", "default")
        .replace("spec: {containers", "spec: {tolerations: [{key: dedicated, value: batch}], containers");
    cluster.apply(&intruder);
    usher(&["audit", "--served"]).run().exits(1).says("default     Deployment/web").says("its pods: ");

    repository.commit(&[("policies/production.yaml", &settings("production", "dedicated-node: {mode: warn}"))]);
    host.push(&repository, "main");
    wait_for("no usher Policy is named `dedicated-node`");
    assert_eq!(usher(&["status", "-o", "json"]).run().exits(1).json()["revision"], enforced);
    production.1.stop();
    usher(&["status"]).run().exits(1).says("usher may be down");
    usher(&["status", "--usher-namespace", "shop"])
        .run()
        .exits(2)
        .says("no usher has registered from the namespace shop");
    usher(&["audit", "--served", "--usher-namespace", "shop"]).run().exits(2).says("no usher has saved one there");
}

const READER: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: auditor, namespace: shop}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: auditor}
rules: [{apiGroups: [''], resources: [pods, nodes], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: auditor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: auditor}
subjects: [{kind: ServiceAccount, name: auditor, namespace: shop}]
";

const REPORT_DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: policyreports.wgpolicyk8s.io}
spec:
  group: wgpolicyk8s.io
  scope: Namespaced
  names: {kind: PolicyReport, plural: policyreports}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

#[test]
fn audit_only_reads_and_tells_the_author_s_node_from_the_scheduler_s() {
    let cluster = Cluster::with().scheduler().start();
    cluster.add_namespace("shop", json!({}));
    cluster.apply(READER);
    cluster.apply(REPORT_DEFINITION);
    cluster.add_node("n1", json!({}), json!([]));
    let mut placed = pod("by-author");
    placed["spec"]["nodeName"] = json!("n1");
    for pod in [placed, pod("by-scheduler")] {
        cluster.api.create_pod("shop", &pod).ok();
    }
    cluster.node_of("shop", "by-scheduler");
    let dir = Scratch::with(&[
        ("name.yaml", &policy("name", "Pod", "validate: [{require: not input.object.spec.nodeName}]")),
        ("binding.yaml", &policy("binding", "Binding", "validate: [{allowedNodes: {names: [n2]}}]")),
        ("secret.yaml", &policy("secret", "Secret", "validate: [{require: 'false'}]")),
    ]);
    let kubeconfig = cluster.kubeconfig_of_account("shop", "auditor");
    let audit =
        |file: &str, format: &str| dir.usher(&["audit", "-p", file, "-o", format, "--kubeconfig"]).arg(&kubeconfig);
    let audited = |file: &str| column(&audit(file, "json").run().exits(1).json()["findings"], "/object/name");
    eventually("the role to apply", || audit("name.yaml", "json").run().status != 2);
    assert_eq!(audited("name.yaml"), ["by-author"]);
    assert_eq!(audited("binding.yaml"), ["by-scheduler"]);
    audit("secret.yaml", "table").run().exits(2).says("forbidden");

    let reports = audit("name.yaml", "policyreport").run().exits(1).stdout;
    eventually("the reports to apply", || cluster.kubectl(&["apply", "-f", "-"]).stdin(&reports).run().status == 0);
    let stored = json!(cluster.api.list("/apis/wgpolicyk8s.io/v1alpha2/namespaces/shop/policyreports"));
    assert_eq!(column(&stored, "/metadata/ownerReferences/0/name"), ["by-author"]);
    assert_eq!(column(&stored, "/results/0/result"), ["fail"]);
}
