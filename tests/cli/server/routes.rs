//! Starting, readiness, and the answers of both listeners.

use serde_json::json;

use super::*;
use crate::support::{Http, eventually, patched};

#[test]
fn answers_both_phases_with_the_uid() {
    let dir = folder(&[policy("banned", r#"validate: [{deny: "true", message: not here}]"#)]);
    let server = Server::start(serve(&dir, &[]));

    let request = review("batch");
    let reply = server.post("/mutate?timeout=10s", request.to_string());
    assert_eq!(reply.headers["content-type"], "application/json");
    let answer = reply.ok();
    assert_eq!((&answer["apiVersion"], &answer["kind"]), (&request["apiVersion"], &request["kind"]));
    assert_eq!(answer["response"]["uid"], request["request"]["uid"]);
    assert_eq!(patched(&pod("batch"), &answer["response"])["spec"]["tolerations"][0]["key"], "pool");
    assert_eq!(server.validate(&request), json!({"uid": request["request"]["uid"], "allowed": true}));

    let refused = server.validate(&review("banned"));
    assert_eq!((&refused["allowed"], &refused["status"]["code"]), (&json!(false), &json!(403)));
    assert!(refused["status"]["message"].as_str().unwrap().contains("not here"), "{refused}");

    let status = server.status();
    assert_eq!(status["policies"].as_array().unwrap().len(), 2);
    assert!(status["revision"].is_string() && status["lastError"].is_null() && status["ready"] == true, "{status}");
}

#[test]
fn what_is_no_review_gets_a_4xx_that_says_why() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &[]));
    let deep = "[".repeat(100_000);
    let bodies: [&[u8]; 8] =
        [b"", b"{", b"[]", b"null", b"\xff\xfe", br#"{"request":{}}"#, br#"{"request":{"uid":7}}"#, deep.as_bytes()];
    for body in bodies {
        let reply = server.post("/mutate", body);
        assert_eq!(reply.status, 400, "{reply}");
        reply.fails_with("not an AdmissionReview");
    }
    assert_eq!(failures(&server, "malformed"), 8.0);

    server.post("/", "{}").fails_with("/mutate or /validate");
    server.get("/mutate").fails_with("/healthz");
    assert_eq!(Http::trusting_all().get(&format!("{}/mutate", server.webhook)).unwrap().status, 405);
    assert_changes_a_pod(&server);
}

#[test]
fn a_review_that_cannot_be_decided_is_refused_with_its_uid() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &[]));
    for (field, value, reason) in [("operation", "EAT", "not an operation"), ("object", "text", "not an object")] {
        let mut request = review("batch");
        request["request"][field] = json!(value);
        let response = server.mutate(&request);
        assert_eq!((&response["uid"], &response["allowed"]), (&request["request"]["uid"], &json!(false)));
        assert!(response["status"]["message"].as_str().unwrap().contains(reason), "{response}");
    }
}

#[test]
fn without_a_revision_it_is_alive_but_unready_and_says_why() {
    let dir = Scratch::with(&[("policies/all.yaml", &policy("batch", "mutate: [{tolerashuns: []}]"))]);
    let server = Server::listening(serve(&dir, &[]));
    eventually("the reason", || server.get("/readyz").body.contains("tolerashuns"));
    assert_eq!((server.get("/readyz").status, server.get("/healthz").status), (503, 200));
    assert_eq!((server.metric("usher_ready", &[]), server.metric("usher_source_failing", &[])), (0.0, 1.0));

    // Not 200, so that `failurePolicy: Ignore` applies.
    let request = review("batch");
    let reply = server.post("/mutate", request.to_string());
    assert_eq!((reply.status, &reply.json()["response"]["uid"]), (503, &request["request"]["uid"]));
    assert_eq!(reply.json()["response"]["status"]["reason"], "ServiceUnavailable");
    assert_eq!(failures(&server, "no_revision"), 1.0);

    dir.copy(folder(&[]).join("policies"), "policies");
    server.wait_until_ready();
    assert_changes_a_pod(&server);
}

#[test]
fn an_api_server_that_never_answers_does_not_hold_up_the_start_or_the_end() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", mute.local_addr().unwrap())}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "users": [{"name": "c", "user": {}}],
        "current-context": "c",
    });
    let dir = folder(&[]);
    dir.write("kubeconfig", kubeconfig.to_string());
    let flags = ["--kubeconfig", "kubeconfig", "--register", "--namespace", "usher", "--shutdown-delay", "0"];
    let server = Server::listening(serve(&dir, &flags));
    assert_eq!((server.get("/readyz").status, server.get("/healthz").status), (503, 200));
    server.stop().exits(0);
}

#[test]
fn namespaces_come_from_resources() {
    let selecting = "apiVersion: usher.dev/v1\nkind: Policy\nmetadata: {name: pool}\nspec:\n  \
                     match: {kinds: [Pod], namespaceSelector: {matchLabels: {pool: a}}}\n  mutate: [{labels: {pool: a}}]\n";
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pool: a}}}";
    let dir = Scratch::with(&[("policies/pool.yaml", selecting), ("cluster.yaml", namespace)]);
    let server = Server::start(serve(&dir, &["--resources", "cluster.yaml"]));
    assert_eq!(patched(&pod("any"), &server.mutate(&review("any")))["metadata"]["labels"]["pool"], "a");
}

#[test]
fn settings_that_cannot_work_end_it_with_the_reason() {
    let dir = folder(&[]);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let cases: [(&[&str], &str); 9] = [
        (&["--listen", &taken], &format!("cannot listen on {taken}")),
        (&["--listen", "8443"], "expected HOST:PORT"),
        (&["--register"], "`--register` needs a cluster"),
        (&["--register", "--register-url", "http://localhost"], "expected https://"),
        (&["--tls-cert", "a.crt"], "--tls-key"),
        (&["--tls-cert", "a.crt", "--tls-key", "a.key"], "cannot read a.crt"),
        (&["--client-ca", "policies/all.yaml"], "it holds no PEM certificate"),
        (&["--cert-lifetime", "soon"], "expected a time such as"),
        (&["--resources", "absent.yaml"], "absent.yaml"),
    ];
    for (flags, reason) in cases {
        Server::spawn(serve(&dir, flags)).wait().exits(2).says(reason);
    }
}
