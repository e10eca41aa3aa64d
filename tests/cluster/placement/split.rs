//! `split`, with the real controllers and scheduler. The tests stand in for the kubelet.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Cluster, deployment, pod};
use crate::support::*;

const PODS: &str = "/api/v1/namespaces/shop/pods";
const PART: &str = "usher.dev/part";
const SERVE: [&str; 3] = ["serve", "--namespace", "usher"];

fn splitting(share: usize) -> String {
    let parts = format!(
        "{{name: firm, share: {share}, atLeast: 1, nodeSelector: {{capacity: firm}}}}, \
         {{name: spot, nodeSelector: {{capacity: spot}}, tolerations: [{{key: spot, operator: Exists}}]}}"
    );
    policy("split", &format!("match: {{kinds: [Pod], namespaces: [shop]}}, mutate: [split: [{parts}]]"))
}

fn allow_lists() -> String {
    policy(
        "guard",
        "match: {kinds: [Pod], namespaces: [shop, other]}, validate: [allowedTolerations: [], allowedNodeSelector: {}]",
    )
}

fn start() -> Cluster {
    let cluster = Cluster::with().scheduler().controllers().start();
    ["shop", "other", "usher"].iter().for_each(|name| cluster.add_namespace(name, json!({})));
    cluster.add_node("firm", json!({"capacity": "firm"}), json!([]));
    cluster.add_node("spot", json!({"capacity": "spot"}), json!([{"key": "spot", "effect": "NoSchedule"}]));
    cluster
}

/// With no more rights than `usher manifests` prints.
fn serve(cluster: &Cluster, dir: &Scratch) -> Server {
    cluster.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: usher, namespace: usher}}");
    cluster.apply(&dir.usher(&["manifests", "--register-url", "https://127.0.0.1:1"]).ok().stdout);
    cluster.serve(dir.usher(&SERVE).arg("--kubeconfig").arg(cluster.kubeconfig_of_account("usher", "usher")))
}

struct Workload<'a> {
    cluster: &'a Cluster,
    name: &'static str,
    path: String,
    replicas: usize,
    image: usize,
}

impl<'a> Workload<'a> {
    fn create(cluster: &'a Cluster, kind: &str, name: &'static str) -> Self {
        let mut object = deployment(name, json!({"app": name}));
        (object["kind"], object["spec"]["replicas"]) = (json!(kind), json!(0));
        object["spec"]["template"]["spec"]["containers"][0]["image"] = json!("app:0");
        object["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(0);
        let collection = format!("/apis/apps/v1/namespaces/shop/{}s", kind.to_lowercase());
        if kind == "StatefulSet" {
            object["spec"]["podManagementPolicy"] = json!("Parallel");
        }
        cluster.api.post(&collection, &object).ok();
        Self { cluster, name, path: format!("{collection}/{name}"), replicas: 0, image: 0 }
    }

    fn scale(&mut self, replicas: usize) {
        self.replicas = replicas;
        self.cluster.api.patch(&self.path, &json!({"spec": {"replicas": replicas}})).ok();
    }

    fn roll_out(&mut self) {
        self.image += 1;
        let containers = json!([{"name": "app", "image": format!("app:{}", self.image)}]);
        self.cluster.api.patch(&self.path, &json!({"spec": {"template": {"spec": {"containers": containers}}}})).ok();
    }

    fn pods(&self) -> Vec<Value> {
        self.cluster.api.list(&format!("{PODS}?labelSelector=app%3D{}", self.name))
    }

    /// Makes each bound pod ready, until the controller has seen all to be so. Gives the number on each node.
    #[track_caller]
    fn settled(&self) -> BTreeMap<String, usize> {
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        eventually_ok(&format!("{} to settle", self.name), || {
            let (owner, pods) = (self.cluster.api.get(&self.path).ok(), self.pods());
            let unready = Vec::from_iter(pods.iter().filter(|pod| pod["status"]["phase"] != "Running"));
            for pod in unready.iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
                self.cluster.api.patch(&format!("{PODS}/{}/status", pod["metadata"]["name"].as_str().unwrap()), &ready);
            }
            let is_current = |pod: &Value| {
                pod["spec"]["containers"][0]["image"] == format!("app:{}", self.image)
                    && pod["metadata"]["deletionTimestamp"].is_null()
            };
            let is_seen = owner["status"]["readyReplicas"].as_u64().unwrap_or(0) == self.replicas as u64
                && owner["status"]["observedGeneration"] == owner["metadata"]["generation"];
            if !is_seen || !unready.is_empty() || pods.len() != self.replicas || !pods.iter().all(is_current) {
                return Err(format!("{} pods; {}; {:?}", pods.len(), owner["status"], unready.first()));
            }
            let mut counts = BTreeMap::new();
            pods.iter()
                .for_each(|pod| *counts.entry(pod["spec"]["nodeName"].as_str().unwrap().to_owned()).or_default() += 1);
            Ok(counts)
        })
    }

    #[track_caller]
    fn has_its_share(&self, share: usize, story: &str) {
        let firm = (self.replicas * share).div_ceil(100).max(1).min(self.replicas);
        let expected = [("firm".to_owned(), firm), ("spot".to_owned(), self.replicas - firm)];
        assert_eq!(self.settled(), expected.into_iter().filter(|(_, count)| *count > 0).collect(), "{story}");
        assert!(self.pods().iter().all(|pod| pod["metadata"]["labels"][PART] == pod["spec"]["nodeName"]), "{story}");
    }
}

fn name_of(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

#[test]
fn every_settled_state_has_exactly_the_counts() {
    let (cluster, dir) = (start(), Scratch::with(&[("policies/all.yaml", &(splitting(30) + &allow_lists()))]));
    let server = serve(&cluster, &dir);
    let mut workloads =
        [Workload::create(&cluster, "Deployment", "web"), Workload::create(&cluster, "StatefulSet", "db")];
    let (mut random, mut story) = (Random::new(), String::new());
    for round in 0..12 {
        for workload in &mut workloads {
            match random.up_to(5) {
                _ if round == 0 => workload.scale(10 + random.up_to(10)),
                0 => workload.roll_out(),
                1 | 2 => {
                    let doomed = workload.pods().into_iter().filter(|_| random.one_in(3));
                    doomed.for_each(|pod| drop(cluster.api.delete(&format!("{PODS}/{}", name_of(&pod))).ok()));
                }
                _ => workload.scale(random.up_to(20)),
            }
            if round == 6 {
                workload.settled();
                workload.roll_out();
            }
            story += &format!("{}: {} of app:{}\n", workload.name, workload.replicas, workload.image);
        }
        workloads.iter().for_each(|workload| workload.has_its_share(30, &story));
        // Without a pause, the controller's rate limit spaces its creates out and hides a race.
        std::thread::sleep(Duration::from_millis(1_500));
    }
    assert!(server.metric("usher_split_pods_total", &["result=\"assigned\""]) >= 10.0);
    assert_eq!(server.metric("usher_split_pods_total", &["result=\"refused\""]), 0.0);

    let [web, db] = &mut workloads;
    [&mut *web, db].into_iter().for_each(|workload| {
        workload.scale(10);
        workload.settled();
    });
    let usher = |args: &[&str]| dir.usher(args).arg("--kubeconfig").arg(&cluster.kubeconfig).run();
    let audit = usher(&["audit", "-n", "shop"]);
    assert!(audit.stdout.contains("no findings"), "{}", audit.stdout);
    let explained = usher(&["explain", "--live", "-n", "shop", &format!("pod/{}", name_of(&web.pods()[0]))]).stdout;
    assert!(explained.contains("split: added spec.nodeSelector.capacity"), "{explained}");

    dir.write("policies/all.yaml", splitting(50) + &allow_lists());
    let audit = usher(&["audit", "-n", "shop"]).stdout;
    let drift = "of 10 pods, it has 3 in firm and not 5, 7 in spot and not 5";
    let drifted = Vec::from_iter(audit.lines().filter(|line| line.contains("split-drift") && line.contains(drift)));
    assert!(drifted.len() == 2 && audit.contains("ReplicaSet/web-") && audit.contains("StatefulSet/db"), "{audit}");
}

#[test]
fn the_counts_hold_when_the_writer_is_killed_midway() {
    let (cluster, dir) = (start(), Scratch::with(&[("policies/all.yaml", &splitting(30))]));
    let writer = serve(&cluster, &dir);
    let mut web = Workload::create(&cluster, "Deployment", "web");
    web.scale(60);
    eventually("some pods to have their part", || {
        writer.metric("usher_split_pods_total", &["result=\"assigned\""]) >= 8.0
    });
    writer.process.signal("KILL");
    assert!(web.pods().iter().filter(|pod| pod["spec"]["schedulingGates"].is_null()).count() < 60);

    let successor = cluster.serve(dir.usher(&SERVE));
    // The controller backs off after its failed creates, and an edit wakes it.
    web.scale(61);
    web.has_its_share(30, "after a kill");

    // Only one replica writes.
    let register = ["--register", "--register-url", &format!("https://127.0.0.1:{}", successor.port())];
    let follower = Server::start(dir.usher(&SERVE).args(register).arg("--kubeconfig").arg(&cluster.kubeconfig));
    follower.wait_for_status("it to follow", |status| status["registration"]["state"] == "following");
    web.scale(80);
    web.has_its_share(30, "with a follower");
    assert_eq!(follower.metric("usher_split_pods_total", &["result=\"assigned\""]), 0.0);
}

/// A pod of a ReplicaSet that does not exist, in a cluster without controllers.
fn replica(name: &str, is_gated: bool) -> Value {
    let mut pod = pod(name);
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "u", "controller": true}]);
    if is_gated {
        (pod["metadata"]["labels"], pod["spec"]["schedulingGates"]) =
            (json!({PART: ""}), json!([{"name": "own"}, {"name": "usher.dev/split"}]));
    }
    pod
}

#[track_caller]
fn once_let_go(cluster: &Cluster, namespace: &str, name: &str) -> Value {
    eventually_ok(&format!("the gate of {name} to be lifted"), || {
        let pod = cluster.api.get(&format!("/api/v1/namespaces/{namespace}/pods/{name}")).ok();
        if pod["spec"]["schedulingGates"].to_string().contains("usher.dev/split") { Err(pod) } else { Ok(pod) }
    })
}

#[test]
fn no_pod_stays_gated_and_none_gets_a_part_that_no_policy_has_for_it() {
    let cluster = Cluster::start();
    ["shop", "other", "usher"].iter().for_each(|name| cluster.add_namespace(name, json!({})));
    let dir = Scratch::with(&[("policies/all.yaml", &(splitting(0) + &allow_lists()))]);
    // It was gated before there was a writer.
    cluster.api.create_pod("shop", &replica("early", true)).ok();
    let server = serve(&cluster, &dir);
    let early = once_let_go(&cluster, "shop", "early");
    assert_eq!(
        (&early["spec"]["nodeSelector"], &early["spec"]["schedulingGates"]),
        (&json!({"capacity": "firm"}), &json!([{"name": "own"}]))
    );

    let has_no_part = |pod: Value| {
        assert!(!pod["spec"].to_string().contains("spot") && pod["spec"]["nodeSelector"].is_null(), "{pod}")
    };
    for namespace in ["other", "usher", "kube-system"] {
        cluster.api.create_pod(namespace, &replica("forged", true)).ok();
        has_no_part(once_let_go(&cluster, namespace, "forged"));
    }
    let claim = json!({"metadata": {"labels": {PART: "spot"}}, "spec": {"nodeSelector": {"capacity": "spot"}}});
    cluster
        .api
        .patch("/api/v1/namespaces/other/pods/forged", &claim)
        .fails_with("node selector {capacity: spot} is not allowed");

    let set_policies = |policies: String| {
        let before = server.status()["revision"].take();
        dir.write("policies/all.yaml", policies);
        server.wait_for_status("the new policies", |status| {
            status["revision"] != before && status["registration"]["revision"] == status["revision"]
        });
        cluster.sync_webhooks();
    };
    let no_spot = "match: {kinds: [Pod]}, validate: [deny: input.object.spec.nodeSelector.capacity == \"spot\"]";
    set_policies(splitting(0) + &policy("no-spot", no_spot));
    cluster.api.create_pod("shop", &replica("refused", false)).ok();
    has_no_part(once_let_go(&cluster, "shop", "refused"));
    server.wait_for_log("a pod goes without its part");

    // Another replica may still have the old revision.
    set_policies(allow_lists());
    cluster.api.create_pod("shop", &replica("late", true)).ok();
    has_no_part(once_let_go(&cluster, "shop", "late"));
}

#[test]
fn a_revision_with_a_split_waits_for_the_rights_to_lift_its_gates() {
    let cluster = Cluster::start();
    ["shop", "other", "usher"].iter().for_each(|name| cluster.add_namespace(name, json!({})));
    let dir = Scratch::with(&[("policies/all.yaml", &allow_lists())]);
    assert!(!dir.usher(&["manifests", "--only", "rbac"]).ok().stdout.contains("patch"));
    let server = serve(&cluster, &dir);
    dir.write("policies/all.yaml", splitting(30));
    server.wait_for_error("`split` needs the right to list pods");
    assert!(cluster.api.create_pod("shop", &replica("before", false)).ok()["spec"]["schedulingGates"].is_null());

    cluster.apply(&dir.usher(&["manifests", "--only", "rbac"]).ok().stdout);
    server.wait_for_status("the split", |status| {
        status["policies"] == json!(["split"]) && status["registration"]["revision"] == status["revision"]
    });
    cluster.sync_webhooks();
    cluster.api.create_pod("shop", &replica("after", false)).ok();
    assert_eq!(once_let_go(&cluster, "shop", "after")["metadata"]["labels"][PART], "firm");
}
