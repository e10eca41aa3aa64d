//! A running server follows its folder, and keeps the last good revision.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::*;

fn policy(name: &str, label: &str) -> String {
    crate::support::block_policy(name, "kinds: [Pod]", &format!("mutate: [labels: {{{label}}}]"))
}

fn pod() -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, "spec": {}})
}

fn labels(server: &Server) -> Value {
    patched(&pod(), &server.mutate(&admission_review(&pod())))["metadata"]["labels"].take()
}

fn wait_for_labels(server: &Server, wanted: Value) {
    eventually(&format!("pods to get {wanted}"), || labels(server) == wanted);
}

#[test]
fn edits_renames_additions_and_removals_go_live() {
    let dir = Scratch::with(&[("policies/a.yaml", &policy("a", "a: one"))]);
    let server = Server::start(dir.usher(&["serve"]));
    let first = server.status()["revision"].take();

    dir.write("policies/a.yaml", policy("a", "a: two"));
    wait_for_labels(&server, json!({"a": "two"}));
    assert_ne!(server.status()["revision"], first);

    let draft = dir.write("policies/.a.yaml.swp", policy("a", "a: six"));
    std::fs::rename(draft, dir.join("policies/a.yaml")).unwrap();
    dir.write("policies/more/b.yaml", policy("b", "b: one"));
    wait_for_labels(&server, json!({"a": "six", "b": "one"}));

    std::fs::remove_file(dir.join("policies/a.yaml")).unwrap();
    wait_for_labels(&server, json!({"b": "one"}));
    assert_eq!(server.status()["policies"], json!(["b"]));
}

#[test]
fn a_config_maps_symlink_swap_goes_live_whole() {
    let dir = Scratch::new();
    for version in ["one", "two"] {
        for name in ["a", "b"] {
            dir.write(format!("policies/..{version}/{name}.yaml"), policy(name, &format!("{name}: {version}")));
        }
    }
    symlink("..one", dir.join("policies/..data")).unwrap();
    symlink("..data/a.yaml", dir.join("policies/a.yaml")).unwrap();
    symlink("..data/b.yaml", dir.join("policies/b.yaml")).unwrap();
    let server = Server::start(dir.usher(&["serve"]));

    symlink("..two", dir.join("policies/..data_tmp")).unwrap();
    std::fs::rename(dir.join("policies/..data_tmp"), dir.join("policies/..data")).unwrap();
    std::fs::remove_dir_all(dir.join("policies/..one")).unwrap();
    let changed =
        eventually_some("a change", || Some(labels(&server)).filter(|now| *now != json!({"a": "one", "b": "one"})));
    assert_eq!(changed, json!({"a": "two", "b": "two"}));
}

#[test]
fn a_broken_emptied_or_missing_source_leaves_the_last_good_revision_serving() {
    let good = policy("a", "a: one");
    let dir = Scratch::with(&[("policies/a.yaml", &good)]);
    let server = Server::start(dir.usher(&["serve"]));
    let revision = server.status()["revision"].take();
    let still_serves = |reason: &str, failures: f64| {
        server.wait_for_error(reason);
        server.wait_for_log(reason);
        assert!(server.metric("usher_reload_failures_total", &[]) >= failures);
        assert!(server.is_ready());
        assert_eq!((labels(&server), &server.status()["revision"]), (json!({"a": "one"}), &revision));
    };

    dir.write("policies/a.yaml", good.replace("labels", "lables"));
    still_serves("policies/a.yaml:7", 1.0);
    dir.write("policies/a.yaml", "# none\n");
    still_serves("no polic", 2.0);
    std::fs::remove_dir_all(dir.join("policies")).unwrap();
    still_serves("no such file or folder", 3.0);

    dir.write("policies/a.yaml", &good);
    eventually("the error to clear", || server.status()["lastError"].is_null());
    assert_eq!(server.status()["revision"], revision);
}

#[test]
fn without_a_revision_the_server_is_unready_and_decides_nothing() {
    let dir = Scratch::with(&[("policies/a.yaml", "kind: [")]);
    let server = Server::listening(dir.usher(&["serve"]));
    server.wait_for_error("policies/a.yaml:1");
    assert!(!server.is_ready());
    server.post("/mutate", admission_review(&pod()).to_string()).fails_with("no revision");

    dir.write("policies/a.yaml", policy("a", "a: one"));
    server.wait_until_ready();
    assert_eq!(labels(&server), json!({"a": "one"}));
}

#[test]
fn a_restart_with_a_broken_source_serves_the_saved_revision() {
    let dir = Scratch::with(&[("policies/a.yaml", &policy("a", "a: one"))]);
    let serve = || dir.usher(&["serve", "--state-dir", "state"]);
    let server = Server::start(serve());
    dir.write("policies/a.yaml", policy("a", "a: two"));
    wait_for_labels(&server, json!({"a": "two"}));
    let revision = server.status()["revision"].take();
    drop(server);

    dir.write("policies/a.yaml", "kind: [");
    let server = Server::start(serve());
    assert_eq!((labels(&server), &server.status()["revision"]), (json!({"a": "two"}), &revision));
    server.wait_for_error("policies/a.yaml:1");
    drop(server);

    dir.write("state/last-good.json.gz", "not an archive");
    let server = Server::listening(serve());
    assert!(server.wait_for_log("it is damaged").contains("state/last-good.json.gz"));
    assert!(!server.is_ready());

    dir.write("policies/a.yaml", policy("a", "a: six"));
    server.wait_until_ready();
    assert_eq!(labels(&server), json!({"a": "six"}));
}

#[test]
fn a_state_folder_that_cannot_be_written_does_not_stop_a_revision() {
    let dir = Scratch::with(&[("policies/a.yaml", &policy("a", "a: one")), ("state", "a file")]);
    let server = Server::start(dir.usher(&["serve", "--state-dir", "state"]));
    assert!(server.wait_for_log("will not survive a restart").contains("cannot write to state"));
    let error = server.status()["stateError"].take();
    assert!(error.as_str().is_some_and(|error| error.contains("cannot write to state")), "{error}");
    std::fs::remove_file(dir.join("state")).unwrap();
    server.wait_for_status("the revision to be saved", |status| status["stateError"].is_null());
    assert!(dir.join("state/last-good.json.gz").is_file());
}

#[test]
fn a_file_that_is_left_empty_takes_no_policy_away_even_across_a_restart() {
    let dir =
        Scratch::with(&[("policies/a.yaml", &policy("a", "a: one")), ("policies/b.yaml", &policy("b", "b: one"))]);
    let serve = || Server::start(dir.usher(&["serve", "--state-dir", "state"]));
    let holds = |server: &Server| {
        let is_settled = |status: &Value| status["lastError"].is_string() || status["policies"] == json!(["a"]);
        let status = server.wait_for_status("the edit to be read", is_settled);
        assert!(status["lastError"].to_string().contains("policies/b.yaml: the file is empty"), "{status}");
        assert_eq!(labels(server), json!({"a": "one", "b": "one"}));
    };
    let server = serve();
    dir.write("policies/b.yaml", "");
    holds(&server);
    drop(server);
    dir.write("policies/b.yaml", "null\n");
    let server = serve();
    holds(&server);

    dir.write("policies/c.yaml", policy("c", "c: one"));
    std::fs::remove_file(dir.join("policies/b.yaml")).unwrap();
    let event: Value = serde_json::from_str(&server.wait_for_log("\"removed\"")).unwrap();
    assert_eq!((&event["added"], &event["removed"]), (&json!("c"), &json!("b")));
}
