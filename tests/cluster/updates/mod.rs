//! Updates of objects that usher has changed, while its policies change too.

mod cases;
mod commands;
mod helm;
mod random_objects;
mod random_policies;
mod receipts;
mod twin;

use serde_json::{Value, json};

use crate::catalog::samples::{collection, path_of};
use crate::harness::Cluster;
use crate::support::*;

const RECEIPT: &str = "usher.dev/changes";

/// A cluster with usher in front of it, which leaves out the namespace `without`.
struct Governed {
    cluster: Cluster,
    dir: Scratch,
    server: Server,
}

/// A source cannot be empty. This policy is about a kind that no test uses.
fn with_filler(policies: &str) -> String {
    let name = format!("filler-{}", fastrand::u64(..));
    policy(&name, "match: {kinds: [LimitRange]}, validate: [require: 'true']") + policies
}

impl Governed {
    fn start(policies: &str) -> Self {
        Self::in_cluster(Cluster::start(), policies)
    }

    fn in_cluster(cluster: Cluster, policies: &str) -> Self {
        let dir = Scratch::with(&[("policies/all.yaml", &with_filler(policies))]);
        let server = cluster.serve(dir.usher(&["serve", "--exclude-namespace", "without"]));
        Self { cluster, dir, server }
    }

    /// Waits until the API server acts on them.
    #[track_caller]
    fn set_policies(&self, policies: &str) {
        let before = self.server.status()["revision"].take();
        let written = self.dir.write("next.yaml", with_filler(policies));
        std::fs::rename(written, self.dir.join("policies/all.yaml")).unwrap();
        self.server.wait_for_status("the new policies", |status| {
            status["revision"] != before && status["registration"]["revision"] == status["revision"]
        });
        self.cluster.sync_webhooks();
    }

    fn kubectl(&self, args: &str) -> Cmd {
        self.cluster.kubectl(&args.split(' ').collect::<Vec<_>>())
    }

    /// A kubectl command that reads the manifest.
    fn send(&self, verb: &str, manifest: &Value) -> Cmd {
        self.kubectl(&format!("{verb} -f -")).stdin(manifest.to_string())
    }

    #[track_caller]
    fn apply(&self, manifest: &Value) -> Value {
        self.send("apply", manifest).ok();
        self.stored(manifest)
    }

    #[track_caller]
    fn create(&self, manifest: &Value) -> Value {
        self.cluster.api.post(&collection(manifest), manifest).ok()
    }

    #[track_caller]
    fn stored(&self, manifest: &Value) -> Value {
        self.cluster.api.get(&path_of(manifest)).ok()
    }

    /// A merge patch, as the inside of a YAML map.
    fn patch(&self, manifest: &Value, patch: &str) -> Reply {
        self.cluster.api.patch(&path_of(manifest), &yaml(&format!("{{{patch}}}")))
    }

    /// Applies it in each way that a client can, and checks that nothing but `metadata` changes.
    #[track_caller]
    fn reapplies(&self, manifest: &Value) {
        let content = || merged(&self.stored(manifest), "metadata: null");
        let before = content();
        for verb in ["apply", "replace", "apply --server-side --force-conflicts"] {
            self.send(verb, manifest).ok();
            assert_eq!(content(), before, "after {verb}");
        }
    }

    fn usher(&self, args: &str) -> Cmd {
        self.dir.usher(&args.split(' ').collect::<Vec<_>>()).arg("--kubeconfig").arg(&self.cluster.kubeconfig)
    }
}

/// The object with a merge patch, which is the inside of a YAML map.
fn merged(object: &Value, patch: &str) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &yaml(&format!("{{{patch}}}")));
    object
}

/// A valid object with these fields in its pod spec. A Job has its own selector, without which it cannot be replaced.
fn with_pods(kind: &str, name: &str, pod_spec: &str) -> Value {
    let mut object = crate::catalog::samples::valid(kind);
    object["metadata"]["name"] = json!(name);
    if kind == "Job" {
        let selector = "manualSelector: true, selector: {matchLabels: {app: a}}";
        object = merged(&object, &format!("spec: {{{selector}, template: {{metadata: {{labels: {{app: a}}}}}}}}"));
    }
    let spec = object.pointer_mut(&format!("{}/spec", template_pointer(kind))).unwrap();
    *spec = merged(spec, pod_spec);
    object
}

fn template_pointer(kind: &str) -> &'static str {
    match kind {
        "Pod" => "",
        "PodTemplate" => "/template",
        "CronJob" => "/spec/jobTemplate/spec/template",
        _ => "/spec/template",
    }
}

fn template(object: &Value) -> &Value {
    object.pointer(template_pointer(object["kind"].as_str().unwrap())).unwrap_or(&Value::Null)
}

/// A policy named `name` with these steps.
fn steps(name: &str, kinds: &str, steps: &str) -> String {
    policy(name, &format!("match: {{kinds: [{kinds}]}}, mutate: [{steps}]"))
}

fn steps_on_create(name: &str, kinds: &str, steps: &str) -> String {
    policy(name, &format!("match: {{kinds: [{kinds}], operations: [CREATE]}}, mutate: [{steps}]"))
}

const MIRROR: &str = "{forEach: containers, when: 'not startswith(input.item.image, \"usher-mirror/\")', \
    set: {path: image, value: {$rego: 'concat(\"\", [\"usher-mirror/\", input.item.image])'}}, onConflict: overwrite}";
