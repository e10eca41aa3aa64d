//! The log and the metrics.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use super::*;
use crate::support::{Http, eventually, eventually_some, tool};

const FORGERY: &str = "x\"\n{\"level\":\"error\",\"message\":\"forged\"}\r\n\u{1b}[2J\u{9b}\u{202e} result=allowed\t\\";

fn echoing(name: &str, mode: &str) -> String {
    policy(name, &format!("mode: {mode}\n  validate: [{{deny: input.object.metadata.annotations.note}}]"))
}

fn forged_review(case: &str) -> Value {
    let mut pod = pod(case);
    pod["metadata"]["name"] = json!(FORGERY);
    pod["metadata"]["annotations"] = json!({"note": FORGERY});
    let mut review = admission_review(&pod);
    review["request"]["uid"] = json!(FORGERY);
    review["request"]["userInfo"]["username"] = json!(FORGERY);
    review
}

fn is_unprintable(character: char) -> bool {
    character.is_control() || character == '\u{202e}'
}

#[test]
fn each_review_is_one_event_without_the_object() {
    let of_secrets = "---\napiVersion: usher.dev/v1\nkind: Policy\nmetadata: {name: leaky}\nspec:\n  \
                      match: {kinds: [Secret]}\n  validate: [{deny: input.object.data.password}]\n";
    let dir = folder(&[of_secrets.into()]);
    let server = Server::start(serve(&dir, &["--log-level", "debug"]));
    let mut request = review("batch");
    request["request"]["object"]["spec"]["containers"][0]["env"] = json!([{"name": "TOKEN", "value": "hunter2"}]);
    for _ in 0..50 {
        server.mutate(&request);
    }
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"password": "hunter2"}});
    assert_eq!(server.validate(&admission_review(&secret))["allowed"], false);
    server.post("/mutate", r#"{"request": "hunter2"#).fails_with("not an AdmissionReview");

    // The last lines are written on the way out.
    assert!(!server.stop().exits(0).stderr.contains("hunter2"));
    let events: Vec<Value> = server.events().into_iter().filter(|event| event["message"] == "review").collect();
    assert_eq!(events.len(), 51);
    let expected = json!({
        "level": "info", "result": "changed", "phase": "mutate", "operation": "CREATE", "kind": "Pod",
        "namespace": "shop", "name": "web", "user": "tester", "uid": request["request"]["uid"],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&events[0][field], value, "{field}");
    }
    assert!(events[0]["findings"].as_str().unwrap().starts_with("batch ("), "{}", events[0]);
    assert!(events[50]["findings"].as_str().unwrap().starts_with("leaky ("), "{}", events[50]);
}

#[test]
fn a_request_cannot_forge_a_json_line_a_warning_or_a_refusal() {
    let dir = folder(&[echoing("warned", "warn"), echoing("refused", "enforce")]);
    let server = Server::start(serve(&dir, &[]));
    let warning = server.validate(&forged_review("warned"))["warnings"][0].take();
    let refusal = server.validate(&forged_review("refused"))["status"]["message"].take();
    for text in [warning.as_str().unwrap(), refusal.as_str().unwrap()] {
        assert!(text.contains("forged") && !text.contains(is_unprintable), "{text:?}");
    }
    let mut long = review("batch");
    long["request"]["userInfo"]["username"] = json!("é".repeat(200_000));
    server.mutate(&long);

    let log = server.stop().stderr;
    for line in log.lines() {
        assert!(line.len() < 10_000 && !line.contains(is_unprintable), "{line:?}");
        assert_ne!(serde_json::from_str::<Value>(line).unwrap()["message"], "forged");
    }
    assert_eq!(server.events().iter().filter(|event| event["name"] == FORGERY).count(), 2);
}

/// The first URL with this scheme in a log line.
fn url_in(line: &str, scheme: &str) -> String {
    let start = line.find(scheme).unwrap();
    line.split_at(start).1.split([' ', '"']).next().unwrap().to_owned()
}

#[test]
fn the_text_log_says_what_to_try_and_cannot_be_forged() {
    let dir = folder(&[echoing("refused", "enforce")]);
    let process = Server::spawn(serve(&dir, &["--log-format", "text"]));
    let line =
        |text: &str| eventually_some(text, || process.log().lines().find(|line| line.contains(text)).map(String::from));
    let hint = line("try: curl --cacert");
    let (webhook, admin) = (url_in(&line("listening"), "https://"), url_in(&line("listening"), "http://"));
    let http = Http::trusting(&dir.read("certs/ca.crt"));
    eventually("readiness", || http.get(&format!("{admin}/readyz")).unwrap().is_success());
    let suggested = http.post(&url_in(&hint, "https://"), hint.split('\'').nth(1).unwrap()).unwrap();
    assert_eq!(suggested.ok()["response"]["allowed"], true);

    http.post(&format!("{webhook}/validate"), forged_review("refused").to_string()).unwrap().ok();
    assert!(line("result=denied").contains(r#" name="x\"\n{\"level"#));
    for line in process.log().lines() {
        assert!(line.starts_with("20") && !line.contains(is_unprintable), "{line:?}");
    }
}

#[test]
fn a_higher_level_hides_reviews_but_not_the_addresses() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &[]).env("USHER_LOG_LEVEL", "warn"));
    assert_changes_a_pod(&server);
    server.post("/mutate", "{").fails_with("not an AdmissionReview");
    server.stop();
    let messages: Vec<Value> = server.events().iter().map(|event| event["message"].clone()).collect();
    assert_eq!(messages, ["listening", "no decision"]);
}

#[test]
fn a_log_that_nobody_reads_holds_up_no_review() {
    struct Running(std::process::Child);
    impl Drop for Running {
        fn drop(&mut self) {
            let _ = (self.0.kill(), self.0.wait());
        }
    }
    let dir = folder(&[]);
    let mut command = serve(&dir, &["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]).into_command();
    let mut usher = Running(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(usher.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let listening = lines.find(|line| line.contains("listening")).unwrap();
    let (webhook, admin, http) = (url_in(&listening, "https://"), url_in(&listening, "http://"), Http::trusting_all());
    eventually("readiness", || http.get(&format!("{admin}/readyz")).unwrap().is_success());

    let mut request = review("batch");
    request["request"]["uid"] = json!("u".repeat(8_000));
    for _ in 0..400 {
        http.post(&format!("{webhook}/mutate"), request.to_string()).unwrap().ok();
    }
    let metrics = http.get(&format!("{admin}/metrics")).unwrap().body;
    assert!(
        metrics.contains("\nusher_log_lines_dropped_total ") && !metrics.contains("dropped_total 0\n"),
        "{metrics}"
    );
}

#[test]
fn metrics_count_reviews_and_policies_and_forget_removed_ones() {
    let dir = folder(&[
        policy("twice", "mutate: [{labels: {a: b}}, {annotations: {a: b}}]"),
        policy("banned", r#"validate: [{deny: "true"}]"#),
        policy("watched", "mode: shadow\n  validate: [{deny: \"true\"}]"),
        policy("broken", "mutate: [{labels: {a: {$rego: input.object.absent}}}]"),
    ]);
    let server = Server::start(serve(&dir, &[]));
    for case in ["twice", "banned", "watched", "broken"] {
        server.mutate(&review(case));
        server.validate(&review(case));
    }
    let expected: [(&str, &[&str], f64); 11] = [
        ("usher_reviews_total", &[r#"operation="CREATE""#], 8.0),
        ("usher_reviews_total", &[r#"phase="mutate""#, r#"result="changed""#], 1.0),
        ("usher_reviews_total", &[r#"result="denied""#], 2.0),
        ("usher_review_duration_seconds_count", &[r#"phase="validate""#], 4.0),
        ("usher_policy_changes_total", &[r#"policy="twice""#], 1.0),
        ("usher_policy_denials_total", &[r#"policy="banned""#, r#"mode="enforce""#], 1.0),
        ("usher_policy_denials_total", &[r#"policy="watched""#, r#"mode="shadow""#], 1.0),
        ("usher_policy_errors_total", &[r#"policy="broken""#], 1.0),
        ("usher_revision_info", &[&format!("revision={}", server.status()["revision"])], 1.0),
        ("usher_policies", &[], 5.0),
        ("usher_ready", &[], 1.0),
    ];
    for (name, labels, value) in expected {
        assert_eq!(server.metric(name, labels), value, "{name} {labels:?}");
    }
    let text = server.get("/metrics").body;
    assert!(!text.contains("shop") && !text.contains("tester"), "{text}");
    tool("promtool", &["tsdb", "create-blocks-from", "openmetrics", "scrape", "blocks"])
        .cwd(with_timestamps(&dir, &text))
        .ok();

    dir.copy(folder(&[]).join("policies"), "policies");
    eventually("the old series to end", || !server.get("/metrics").body.contains("banned"));
}

/// promtool parses OpenMetrics only when it imports samples, for which each needs a time.
fn with_timestamps<'a>(dir: &'a Scratch, text: &str) -> &'a std::path::Path {
    let stamped =
        text.lines().map(|line| format!("{line}{}\n", if line.starts_with('#') { "" } else { " 1700000000" }));
    dir.write("scrape", stamped.collect::<String>());
    dir.path()
}
