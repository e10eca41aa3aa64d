//! The chart, installed by Helm, with its replicas running behind its Service.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::kubelet::Replica;
use super::service::Service;
use crate::harness::{Builder, Cluster, WEBHOOK_CONFIGURATIONS};
use crate::support::{Cmd, eventually, eventually_some, reserve_port};

pub const NAMESPACE: &str = "usher";
pub const CHART: &str = "deploy/helm/usher";

/// Fails closed in namespaces labelled `pool: batch`, in both phases, and gives pods a toleration of this value.
pub fn policy(pool: &str) -> String {
    format!(
        "\
apiVersion: usher.dev/v1
kind: Policy
metadata: {{name: pool}}
spec:
  match:
    kinds: [Pod]
    namespaceSelector: {{matchLabels: {{pool: batch}}}}
  mutate:
    - tolerations: [{{key: pool, value: {pool}, effect: NoSchedule}}]
  validate:
    - require: not input.object.spec.hostPID
"
    )
}

pub fn with_policy(text: &str) -> Value {
    json!({"policies": {"files": {"pool.yaml": text}}})
}

pub fn helm(cluster: &Cluster, args: &[&str]) -> Cmd {
    cluster.client("helm", args).args(["--namespace", NAMESPACE])
}

/// Its Services have loopback addresses, so that a test can listen where the API server dials.
pub fn start_cluster(builder: Builder) -> Cluster {
    let cluster = builder.apiserver_flag("--service-cluster-ip-range=127.96.0.0/16").start();
    cluster.add_namespace("batch", json!({"pool": "batch"}));
    // It has the policy's label too, so that only its exclusion keeps it out.
    cluster.add_namespace(NAMESPACE, json!({"pool": "batch", "pod-security.kubernetes.io/enforce": "restricted"}));
    cluster
}

pub struct Install {
    pub replicas: Vec<Replica>,
    pub service: Service,
    pub cluster: Cluster,
}

impl Install {
    pub fn start(values: Value) -> Self {
        Self::on(start_cluster(Cluster::with()), values)
    }

    pub fn on(cluster: Cluster, mut values: Value) -> Self {
        // Listening on 443 would need root.
        let port = reserve_port();
        values["service"] = json!({"port": port});
        helm(&cluster, &["install", "usher", CHART, "--values", "-"]).stdin(values.to_string()).ok();
        let service = cluster.api.get(&format!("/api/v1/namespaces/{NAMESPACE}/services/usher")).ok();
        let service = Service::listen(
            (service["spec"]["clusterIP"].as_str().unwrap().parse::<std::net::IpAddr>().unwrap(), port).into(),
        );
        let mut install = Self { replicas: Vec::new(), service, cluster };
        install.add_replicas(2);
        install.wait_until_registered();
        install
    }

    pub fn upgrade(&self, values: &Value) {
        let upgrade = helm(&self.cluster, &["upgrade", "usher", CHART, "--reset-then-reuse-values", "--values", "-"]);
        upgrade.stdin(values.to_string()).ok();
    }

    pub fn add_replicas(&mut self, count: usize) {
        for replica in Replica::start(&self.cluster, count) {
            self.service.add_endpoint(replica.server.port());
            self.replicas.push(replica);
        }
    }

    /// The signal comes first: a Service always learns of it a little later.
    pub fn terminate(&mut self, index: usize) {
        let replica = self.replicas.remove(index);
        replica.server.process.signal("TERM");
        eventually("the replica to turn unready", || !replica.server.is_ready());
        self.service.remove_endpoint(replica.server.port());
        replica.server.process.wait().exits(0);
    }

    /// Gives the number of connections that it had.
    pub fn kill(&mut self, index: usize) -> usize {
        let replica = self.replicas.remove(index);
        self.service.remove_endpoint(replica.server.port());
        let connections = self.service.connections_to(replica.server.port());
        replica.server.process.signal("KILL");
        replica.server.process.wait();
        connections
    }

    pub fn kill_all(&mut self) {
        while !self.replicas.is_empty() {
            self.kill(0);
        }
    }

    /// As the Deployment does it: one more, then one fewer.
    pub fn roll(&mut self) {
        for _ in 0..self.replicas.len() {
            self.add_replicas(1);
            self.terminate(0);
        }
    }

    pub fn leader(&self) -> usize {
        eventually_some("a leader", || self.replicas.iter().position(Replica::is_leader))
    }

    pub fn wait_until_registered(&self) {
        self.leader();
        self.cluster.wait_for_webhooks(|webhooks| !webhooks.is_empty());
    }

    /// The mutating and the validating one.
    pub fn configurations(&self) -> [Value; 2] {
        WEBHOOK_CONFIGURATIONS.map(|collection| self.cluster.api.get(&format!("{collection}/usher")).ok())
    }

    /// The certificates that the API server trusts, each as PEM.
    pub fn trusted_cas(&self) -> Vec<String> {
        let [mutating, _] = self.configurations();
        let bundle = BASE64_STANDARD.decode(mutating["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap());
        let bundle = String::from_utf8(bundle.unwrap()).unwrap();
        bundle.trim_end().split_inclusive("-----END CERTIFICATE-----").map(|pem| format!("{}\n", pem.trim())).collect()
    }

    pub fn sync_volumes(&self) {
        self.replicas.iter().for_each(|replica| replica.sync_volumes(&self.cluster));
    }
}
