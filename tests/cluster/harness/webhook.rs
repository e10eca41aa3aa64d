//! Putting usher in front of the API server.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Cluster, pod};
use crate::support::{Cmd, Server, eventually, eventually_ok, reserve_port};

/// The mutating and the validating collection.
pub const WEBHOOK_CONFIGURATIONS: [&str; 2] = [
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
];

impl Cluster {
    /// Runs a `usher serve ...` command with `--register`, and waits until the API server calls it.
    /// It acts as the admin, unless the command has a `--kubeconfig`.
    #[track_caller]
    pub fn serve(&self, serve: Cmd) -> Server {
        let serve = serve.default_flag("--kubeconfig", "USHER_KUBECONFIG", &self.kubeconfig);
        let server = Server::start(serve.args(["--register", "--register-url", "https://127.0.0.1:{port}"]));
        let base = format!("https://127.0.0.1:{}/", server.port());
        let is_ours =
            |webhook: &Value| webhook["clientConfig"]["url"].as_str().is_some_and(|url| url.starts_with(&base));
        self.wait_for_webhooks(|webhooks| !webhooks.is_empty() && webhooks.iter().all(is_ours));
        server
    }

    /// The entries of both configurations named `usher`, the mutating ones first, without those for objects with a
    /// receipt, which are there under any policies. None unless both exist.
    pub fn webhooks(&self) -> Option<Vec<Value>> {
        let mut webhooks = Vec::new();
        for collection in WEBHOOK_CONFIGURATIONS {
            let reply = self.api.get(&format!("{collection}/usher"));
            webhooks
                .extend(reply.is_success().then(|| reply.json())?["webhooks"].as_array().cloned().unwrap_or_default());
        }
        webhooks.retain(|webhook| !webhook["name"].as_str().unwrap().starts_with("mutate-receipts"));
        Some(webhooks)
    }

    /// Waits until usher's entries are as wanted, and the API server acts on them.
    #[track_caller]
    pub fn wait_for_webhooks(&self, wanted: impl Fn(&[Value]) -> bool) {
        let registered = || match self.webhooks() {
            Some(webhooks) if wanted(&webhooks) => Ok(webhooks),
            other => Err(json!(other)),
        };
        // The two configurations are written one after the other, so the first may have been seen alone.
        eventually("the registration to settle", || {
            let before = eventually_ok("the registration", registered);
            self.sync_webhooks();
            registered() == Ok(before)
        });
    }

    /// Waits until the API server acts on every webhook configuration written or deleted so far.
    /// It learns of them in order, so that is when a configuration written now takes effect.
    pub fn sync_webhooks(&self) {
        static NOWHERE: LazyLock<String> = LazyLock::new(|| format!("https://127.0.0.1:{}", reserve_port()));
        for collection in WEBHOOK_CONFIGURATIONS {
            let name = format!("barrier-{}", fastrand::u64(..));
            let webhook = json!({
                "name": format!("{name}.example.com"),
                "clientConfig": {"url": *NOWHERE},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates"], "operations": ["CREATE"]}],
                "objectSelector": {"matchLabels": {"barrier": name}},
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            });
            self.api.post(collection, &json!({"metadata": {"name": name}, "webhooks": [webhook]})).ok();
            let template = json!({"spec": pod("probe")["spec"]});
            let probe = json!({"metadata": {"name": "probe", "labels": {"barrier": name}}, "template": template});
            eventually_ok("the API server to see its webhook configurations", || {
                let reply = self.api.post("/api/v1/namespaces/kube-system/podtemplates?dryRun=All", &probe);
                if reply.body.contains(&format!("{name}.example.com")) { Ok(()) } else { Err(reply) }
            });
            self.api.delete(&format!("{collection}/{name}")).ok();
        }
    }
}
