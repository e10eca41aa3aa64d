//! The objects that most tests need.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Cluster;
use crate::support::{Output, eventually_ok, repo};

/// The smallest valid pod. A name that ends in `-` is a `generateName`.
pub fn pod(name: &str) -> Value {
    let field = if name.ends_with('-') { "generateName" } else { "name" };
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {field: name},
        "spec": {"containers": [{"name": "app", "image": "registry.example.com/app:1"}]},
    })
}

/// A Deployment of one pod, which it selects by these labels.
pub fn deployment(name: &str, labels: Value) -> Value {
    let template = json!({"metadata": {"labels": labels}, "spec": pod(name)["spec"]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    })
}

impl Cluster {
    /// `kubectl apply` of YAML or JSON, which must succeed.
    #[track_caller]
    pub fn apply(&self, manifests: &str) -> Output {
        self.kubectl(&["apply", "-f", "-"]).stdin(manifests).ok()
    }

    /// Makes a namespace in which pods can be created at once.
    #[track_caller]
    pub fn add_namespace(&self, name: &str, labels: Value) {
        self.api.post("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}})).ok();
        if self.has_controllers {
            self.wait_for(&format!("/api/v1/namespaces/{name}/serviceaccounts/default"));
        }
    }

    /// Registers a ready node with these labels, beside the usual two, and exactly these taints.
    #[track_caller]
    pub fn add_node(&self, name: &str, mut labels: Value, taints: Value) {
        labels["kubernetes.io/hostname"] = json!(name);
        labels.as_object_mut().unwrap().entry("kubernetes.io/os").or_insert(json!("linux"));
        let room = json!({"cpu": "64", "memory": "256Gi", "pods": "1000"});
        let status =
            json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
        self.api.post("/api/v1/nodes", &json!({"metadata": {"name": name, "labels": labels}, "status": status})).ok();
        // Every new node is tainted as not ready, and the controller that would lift that is off.
        self.api.patch(&format!("/api/v1/nodes/{name}"), &json!({"spec": {"taints": taints}})).ok();
    }

    /// Waits until the pod is bound, and gives the node's name.
    #[track_caller]
    pub fn node_of(&self, namespace: &str, pod: &str) -> String {
        eventually_ok(&format!("pod {pod} to be bound"), || {
            let pod = self.api.get(&format!("/api/v1/namespaces/{namespace}/pods/{pod}")).json();
            pod["spec"]["nodeName"].as_str().map(str::to_owned).ok_or_else(|| pod["status"].to_string())
        })
    }

    /// A kubeconfig that acts as this existing service account.
    #[track_caller]
    pub fn kubeconfig_of_account(&self, namespace: &str, name: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let request = self.api.post(&path, &json!({"spec": {"expirationSeconds": 7200}})).ok();
        self.kubeconfig_with_token(request["status"]["token"].as_str().unwrap())
    }

    /// A namespaced kind `example.com/Widget` in `v1` and `v2`, with `scale` and `status`. No convention can guess its
    /// plural, `widgetry`.
    pub fn install_widgets(&self) {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let subresources = json!({"status": {}, "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}});
        let version = |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema, "subresources": subresources});
        let names = json!({"kind": "Widget", "plural": "widgetry"});
        let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version("v1"), version("v2")]});
        let definition = json!({"metadata": {"name": "widgetry.example.com"}, "spec": spec});
        self.api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).ok();
        for path in ["v1/widgetry", "v2/widgetry", "v1", "v2"] {
            self.wait_for(&format!("/apis/example.com/{path}"));
        }
    }

    /// Installs files of `tests/data/crds`, named like `k6/testruns`, and waits until their kinds are served.
    /// A file of the same name under `USHER_TEST_CRDS`, where the projects' real ones are, is used instead.
    #[track_caller]
    pub fn install_crds(&self, names: &[&str]) {
        let mut apply = self.kubectl(&["apply", "--server-side", "--force-conflicts", "-o", "name"]);
        for name in names {
            apply = apply.arg("-f").arg(crd_file(name));
        }
        self.wait_for_crds(&apply.ok());
    }

    /// Installs or updates a CRD, and waits until its kind is served.
    #[track_caller]
    pub fn install_crd(&self, crd: &Value) {
        let apply = self.kubectl(&["apply", "--server-side", "--force-conflicts", "-o", "name", "-f", "-"]);
        self.wait_for_crds(&apply.stdin(crd.to_string()).ok());
    }

    #[track_caller]
    fn wait_for_crds(&self, applied: &Output) {
        for installed in applied.stdout.lines() {
            let name = installed.rsplit('/').next().unwrap();
            let crd = self.api.get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")).ok();
            let (plural, group) = name.split_once('.').unwrap();
            let version = format!("/apis/{group}/{}", crd["spec"]["versions"][0]["name"].as_str().unwrap());
            self.wait_for(&format!("{version}/{plural}"));
            eventually_ok(&format!("{name} in discovery"), || {
                let reply = self.api.get(&version);
                if reply.body.contains(&format!("\"{plural}\"")) { Ok(()) } else { Err(reply) }
            });
        }
    }
}

fn crd_file(name: &str) -> PathBuf {
    let file = format!("{name}.yaml");
    let own = repo("tests/data/crds").join(&file);
    assert!(own.is_file(), "there is no {}", own.display());
    let real = std::env::var_os("USHER_TEST_CRDS").map(|folder| {
        assert!(Path::new(&folder).is_dir(), "USHER_TEST_CRDS is {folder:?}, which is not a folder");
        Path::new(&folder).join(&file)
    });
    real.filter(|real| real.is_file()).unwrap_or(own)
}
