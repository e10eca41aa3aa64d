//! A new CA is used only once the API server trusts it, and the shared Secret survives mishaps.

#[path = "../cli/server/pki.rs"]
mod pki;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use pki::{Ca, DAY, MOUNTED, mount, seconds_from_now};
use serde_json::{Value, json};

use crate::harness::{Cluster, WEBHOOK_CONFIGURATIONS, pod};
use crate::support::{Scratch, Server, eventually, eventually_some};

const POLICY: &str = "apiVersion: usher.dev/v1\nkind: Policy\nmetadata: {name: mark}\nspec:\n  \
                      match: {kinds: [Pod]}\n  mutate: [{labels: {marked: yes}}]\n";
const SECRET: &str = "/api/v1/namespaces/usher/secrets/usher-tls";

fn pause(cluster: &Cluster, server: &Server, is_paused: bool) {
    let annotations = json!({"metadata": {"annotations": {"usher.dev/paused": is_paused.then_some("true")}}});
    for collection in WEBHOOK_CONFIGURATIONS {
        cluster.api.patch(&format!("{collection}/usher"), &annotations).ok();
    }
    eventually("usher to see the annotation", || (server.status()["registration"]["state"] == "paused") == is_paused);
}

#[track_caller]
fn assert_pods_are_changed(cluster: &Cluster) {
    let pod = cluster.api.post("/api/v1/namespaces/default/pods?dryRun=All", &pod("web")).ok();
    assert_eq!(pod["metadata"]["labels"]["marked"], "yes");
}

fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap()
}

#[test]
fn given_files_of_a_new_ca_wait_until_it_is_registered() {
    let (cluster, dir) = (Cluster::start(), Scratch::with(&[("policies/mark.yaml", POLICY)]));
    let (old, new) = (Ca::root(seconds_from_now(3600)), Ca::root(seconds_from_now(DAY)));
    mount(&dir, &old.issue(seconds_from_now(DAY)), &old);
    let server = cluster.serve(dir.usher(&["serve"]).args(MOUNTED));

    pause(&cluster, &server, true);
    let intermediate = new.intermediate(seconds_from_now(DAY));
    let mut pair = intermediate.issue(seconds_from_now(DAY));
    pair.certificate += &intermediate.pem();
    mount(&dir, &pair, &new);
    server.wait_for_log("waits for the API server");
    assert!(server.is_trusted_by(&old.pem()));
    assert_pods_are_changed(&cluster);

    pause(&cluster, &server, false);
    eventually("the new pair", || {
        assert_pods_are_changed(&cluster);
        server.is_trusted_by(&new.pem())
    });
    let has_both = |webhook: &Value| decoded(&webhook["clientConfig"]["caBundle"]) == new.pem() + &old.pem();
    cluster.wait_for_webhooks(|webhooks| !webhooks.is_empty() && webhooks.iter().all(has_both));
}

#[test]
fn the_secret_is_put_back_and_its_next_ca_waits_until_it_is_registered() {
    let (cluster, dir) = (Cluster::start(), Scratch::with(&[("policies/mark.yaml", POLICY)]));
    let serve = |flags: &[&str]| dir.usher(&["serve", "--namespace", "usher", "--shutdown-delay", "0"]).args(flags);
    let join = |flags: &[&str]| serve(flags).arg("--register").arg("--kubeconfig").arg(&cluster.kubeconfig);

    let early = Server::listening(join(&[]));
    eventually("the reason", || early.get("/readyz").body.contains(r#"usher-tls: namespaces "usher" not found"#));
    early.stop().exits(0);

    cluster.add_namespace("usher", json!({}));
    let server = cluster.serve(serve(&["--ca-lifetime", "10m", "--cert-lifetime", "9m"]));
    let data = || Some(cluster.api.get(SECRET).json()["data"].take()).filter(Value::is_object);
    let first = data().unwrap();
    cluster.api.delete(SECRET).ok();
    assert_eq!(eventually_some("the Secret", data), first);
    assert!(!dir.join("certs").exists());

    // To a replica that wants longer-lived CAs, this one is due.
    pause(&cluster, &server, true);
    let other = Server::start(join(&["--ca-lifetime", "31m"]));
    other.wait_for_log("waits for the API server");
    other.stop().exits(0);
    server.wait_for_log("waits for the API server");
    assert_eq!(decoded(&data().unwrap()["ca.crt"]).matches("BEGIN").count(), 2);
    assert_eq!(data().unwrap()["ca.key"], first["ca.key"]);

    pause(&cluster, &server, false);
    eventually("a certificate of the next CA", || {
        assert_pods_are_changed(&cluster);
        !server.is_trusted_by(&decoded(&first["ca.crt"]))
    });
    let bundle = decoded(&cluster.webhooks().unwrap()[0]["clientConfig"]["caBundle"]);
    assert!(server.is_trusted_by(&bundle));
}
