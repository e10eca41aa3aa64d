//! What users have stored under a released version keeps loading.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::json;

use crate::support::{Scratch, Server, admission_review, patched, repo, usher};

#[test]
fn version_1_policies_and_suites_load_and_mean_the_same() {
    usher(&["test", "--policies", "tests/data/formats/v1"]).ok().says("5 passed, 0 failed");
}

#[test]
fn a_version_1_saved_revision_is_served() {
    let mut archive = GzEncoder::new(Vec::new(), flate2::Compression::default());
    archive.write_all(&std::fs::read(repo("tests/data/formats/v1-last-good.json")).unwrap()).unwrap();
    let dir = Scratch::new();
    dir.write("state/last-good.json.gz", archive.finish().unwrap());
    let server = Server::start(dir.usher(&["serve", "--state-dir", "state"]));
    let status = server.status();
    assert_eq!(status["revision"], json!("0123456789abcdef"));
    assert!(status["policies"].to_string().contains("saved"), "{status}");
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, "spec": {}});
    assert_eq!(patched(&pod, &server.mutate(&admission_review(&pod)))["metadata"]["labels"], json!({"a": "b"}));
}
