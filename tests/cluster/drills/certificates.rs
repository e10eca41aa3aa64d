//! Certificates change under traffic.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::install::{Install, NAMESPACE, policy, start_cluster, with_policy};
use super::traffic::Traffic;
use crate::harness::{Cluster, Pair, WEBHOOK_CONFIGURATIONS};
use crate::support::{Http, Scratch, eventually};

/// Shakes hands with each replica as the API server would now. Its own connections are kept, and would hide a fault.
pub fn assert_trusted(install: &Install) {
    for replica in &install.replicas {
        let connect = || Http::trusting(&install.trusted_cas().concat()).get(&replica.server.webhook);
        // The bundle may change between reading it and connecting.
        if let Err(error) = connect().or_else(|_| connect()) {
            panic!("a replica is not trusted: {error}");
        }
    }
}

#[test]
fn the_ca_and_the_certificate_rotate_without_a_failed_create() {
    let mut values = with_policy(&policy("batch"));
    values["extraArgs"] = json!(["--ca-lifetime=90s", "--cert-lifetime=45s"]);
    let mut install = Install::start(values);
    let first_ca = install.trusted_cas().remove(0);
    let traffic = Traffic::start(&install.cluster.api);

    let (mut certificates, mut saw_both_cas) = (BTreeSet::new(), false);
    eventually("the first CA to leave the bundle", || {
        assert_trusted(&install);
        let secret = install.cluster.api.get(&format!("/api/v1/namespaces/{NAMESPACE}/secrets/usher-tls")).ok();
        certificates.insert(secret["data"]["tls.crt"].to_string());
        let cas = install.trusted_cas();
        saw_both_cas |= cas.len() == 2 && cas.contains(&first_ca);
        !cas.contains(&first_ca)
    });
    assert!(saw_both_cas);
    assert!(certificates.len() >= 3, "the first, a renewed one and one of the new CA, not {}", certificates.len());

    install.roll();
    assert_trusted(&install);
    traffic.finish_without_a_gap(&["batch"]);
}

/// Stores a new CA and pair as cert-manager would, and gives the CA.
fn issue(cluster: &Cluster) -> String {
    let dir = Scratch::new();
    dir.usher(&["certs", "--out", ".", "--namespace", NAMESPACE]).ok();
    let data = json!({"ca.crt": dir.read("ca.crt"), "tls.crt": dir.read("tls.crt"), "tls.key": dir.read("tls.key")});
    let metadata = json!({"name": "issued", "namespace": NAMESPACE});
    cluster.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}).to_string());
    dir.read("ca.crt")
}

#[test]
fn a_given_secret_moves_to_another_ca_without_a_failed_create() {
    let cluster = start_cluster(Cluster::with());
    let first_ca = issue(&cluster);
    let mut values = with_policy(&policy("batch"));
    values["tls"] = json!({"secret": "issued"});
    let install = Install::on(cluster, values);
    assert_eq!(install.trusted_cas(), [first_ca]);
    assert!(!install.cluster.api.has(&format!("/api/v1/namespaces/{NAMESPACE}/secrets/usher-tls")));

    let traffic = Traffic::start(&install.cluster.api);
    let next_ca = issue(&install.cluster);
    // Each kubelet updates its volumes in its own time. The worst order is the leader last.
    let leader = install.leader();
    for index in [1 - leader, leader] {
        install.replicas[index].sync_volumes(&install.cluster);
        traffic.go_on();
        assert_trusted(&install);
    }
    eventually("both replicas to serve the new certificate", || {
        assert_trusted(&install);
        install.replicas.iter().all(|replica| Http::trusting(&next_ca).get(&replica.server.webhook).is_ok())
    });
    traffic.finish_without_a_gap(&["batch"]);
}

const UNTIL: &str = "usher.dev/other-cas-until";

fn annotate(install: &Install, annotations: &Value) {
    for collection in WEBHOOK_CONFIGURATIONS {
        install
            .cluster
            .api
            .patch(&format!("{collection}/usher"), &json!({"metadata": {"annotations": annotations}}))
            .ok();
    }
}

/// Requires that nothing is written in a whole round of the leader, which lies between two renewals of its Lease.
fn assert_at_rest(install: &Install) {
    let lease =
        || install.cluster.api.get(&format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/usher")).ok();
    let wait_for_a_round = || {
        for _ in 0..2 {
            let before = lease();
            eventually("a renewal", || lease() != before);
        }
    };
    wait_for_a_round();
    let before = install.configurations();
    wait_for_a_round();
    assert_eq!(install.configurations(), before);
}

#[test]
fn the_source_of_the_certificate_changes_and_changes_back_without_a_failed_create() {
    let mut install = Install::start(with_policy(&policy("batch")));
    let (made_ca, given_ca) = (install.trusted_cas().remove(0), issue(&install.cluster));
    let traffic = Traffic::start(&install.cluster.api);
    let in_minutes = |minutes| Timestamp::now() + SignedDuration::from_mins(minutes);

    install.upgrade(&json!({"tls": {"secret": "issued"}}));
    install.add_replicas(1);
    assert_eq!(install.trusted_cas(), [made_ca.clone(), given_ca.clone()]);
    assert_trusted(&install);

    // The rollout stalls for most of an hour.
    annotate(&install, &json!({UNTIL: in_minutes(10).to_string()}));
    eventually("the new replica to ask for more time", || {
        let until = |stored: &Value| stored["metadata"]["annotations"][UNTIL].as_str()?.parse::<Timestamp>().ok();
        install.configurations().iter().all(|stored| until(stored) > Some(in_minutes(30)))
    });

    // A new replica leads, and keeps the CA that it finds. One with the old source joins it.
    install.terminate(1 - install.leader());
    install.terminate(0);
    install.upgrade(&json!({"tls": {"secret": ""}}));
    eventually("the new leader's CA to come first", || install.trusted_cas() == [given_ca.clone(), made_ca.clone()]);
    install.add_replicas(1);
    assert_at_rest(&install);
    assert_trusted(&install);

    // The hour passes after the last replica with usher's own CA has gone.
    install.terminate(1);
    annotate(&install, &json!({UNTIL: in_minutes(-1).to_string()}));
    eventually("the old CA to leave", || {
        let is_clean = |stored: &Value| stored["metadata"]["annotations"][UNTIL].is_null();
        install.configurations().iter().all(is_clean) && install.trusted_cas() == [given_ca.clone()]
    });

    // A pause does not halt the way back.
    annotate(&install, &json!({"usher.dev/paused": "true"}));
    install.roll();
    assert_trusted(&install);
    traffic.go_on();
    annotate(&install, &json!({"usher.dev/paused": null}));
    eventually("both CAs", || install.trusted_cas() == [made_ca.clone(), given_ca.clone()]);
    traffic.finish_without_a_gap(&["batch"]);
}

#[test]
fn with_a_client_ca_only_the_api_server_is_answered() {
    let Pair { ca, certificate, key } = Pair::issue();
    let dir = Scratch::with(&[("client.crt", &certificate), ("client.key", &key)]);
    let user = json!({"client-certificate": dir.join("client.crt"), "client-key": dir.join("client.key")});
    let users = json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
    let (version, users) = ("apiserver.config.k8s.io/v1", dir.write("users.json", users.to_string()));
    let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"].map(|name| {
        let configuration =
            json!({"apiVersion": version, "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": users});
        json!({"name": name, "configuration": configuration})
    });
    let admission = json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins});
    let flag =
        format!("--admission-control-config-file={}", dir.write("admission.json", admission.to_string()).display());

    let cluster = start_cluster(Cluster::with().apiserver_flag(flag));
    let clients = json!({"metadata": {"name": "clients"}, "data": {"ca.crt": ca}});
    cluster.api.post(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps"), &clients).ok();
    let mut values = with_policy(&policy("batch"));
    values["tls"] = json!({"clientCAConfigMap": "clients"});
    let install = Install::on(cluster, values);

    Traffic::start(&install.cluster.api).finish_without_a_gap(&["batch"]);
    let server = &install.replicas[0].server;
    assert!(Http::trusting_all().get(&server.webhook).is_err());
    eventually("the refusal to be counted", || server.metric("usher_tls_handshake_failures_total", &[]) >= 1.0);
}
