//! Large, deep and runaway reviews, and too many of them. Each server runs under a cap on memory and CPU time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;

use super::wire::Wire;
use super::*;
use crate::support::{eventually, eventually_ok};

const MIB: usize = 1 << 20;
const PATIENT: &str = "/mutate?timeout=30s";

/// The memory cap counts reserved address space, so it only keeps a fault from taking the machine down.
fn start_capped(dir: &Scratch) -> Server {
    let memory = if cfg!(target_os = "linux") { "ulimit -d 6000000" } else { "true" };
    Server::start(serve_under(dir, &format!("{memory} && ulimit -t 120")))
}

fn mebibytes(server: &Server, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.pid())).unwrap();
    status.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap() / 1024
}

#[track_caller]
fn assert_peak_memory_below(server: &Server, most: usize) {
    if cfg!(target_os = "linux") {
        let peak = mebibytes(server, "VmHWM:");
        assert!(peak < most, "the server took {peak} MiB");
    }
}

/// A review whose `metadata.annotations.note`, or whatever is `"HOLE"` in it, is this JSON text.
fn review_with(case: &str, text: &str) -> String {
    let mut review = review(case);
    review["request"]["object"]["metadata"]["annotations"] = json!({"note": "HOLE"});
    review.to_string().replace("\"HOLE\"", text)
}

fn review_of_size(bytes: usize) -> String {
    let body = review_with("batch", &format!("\"{}\"", "a".repeat(bytes - 1_000)));
    let padding = " ".repeat(bytes - body.len());
    body + &padding
}

#[track_caller]
fn assert_patched(reply: &crate::support::Reply) {
    assert_eq!(reply.ok()["response"]["patchType"], "JSONPatch", "{reply}");
}

#[test]
fn the_largest_reviews_get_their_normal_answer() {
    let dir = folder(&[]);
    let server = start_capped(&dir);
    // The API server writes each `<` as six bytes.
    assert_patched(&server.post(PATIENT, review_with("batch", &format!("\"{}\"", "\\u003c".repeat(28_000_000 / 6)))));
    assert_patched(&server.post(PATIENT, review_of_size(32 * MIB)));
    let mut wire = Wire::to(&server, &dir);
    for bytes in [2_000, 200_000, 3 * MIB] {
        wire.post_in_chunks(PATIENT, &review_of_size(bytes)).unwrap();
        assert_patched(&wire.reply());
    }
    assert_peak_memory_below(&server, 200);
}

#[test]
fn a_larger_one_gets_413() {
    let dir = folder(&[]);
    let server = start_capped(&dir);
    let (mut unsent, mut chunked) = (Wire::to(&server, &dir), Wire::to(&server, &dir));
    unsent.announce(PATIENT, 32 * MIB + 1);
    chunked.post_in_chunks(PATIENT, &review_of_size(32 * MIB + 1)).unwrap();
    // This client reads only when it has sent everything.
    let sent = server.post(PATIENT, review_of_size(33 * MIB));
    for reply in [unsent.reply(), chunked.reply(), sent] {
        assert_eq!(reply.status, 413);
        reply.fails_with("limit of 32 MiB");
    }
    assert_eq!(failures(&server, "too_large"), 3.0);
    assert_changes_a_pod(&server);
}

#[test]
fn many_large_reviews_together_stay_within_the_budget() {
    let dir = folder(&[]);
    let server = start_capped(&dir);
    let body = review_of_size(20 * MIB);
    let post = || {
        let mut wire = Wire::to(&server, &dir);
        wire.announce(PATIENT, body.len());
        // On a slow machine the last ones run out of time, and may be cut off in their upload.
        wire.send(&body).is_ok() && wire.reply().is_success()
    };
    let answered = std::thread::scope(|scope| [(); 16].map(|()| scope.spawn(post)).map(|post| post.join().unwrap()));
    assert!(answered.contains(&true));
    assert_peak_memory_below(&server, 250);
    eventually("the budget to be free", || server.metric("usher_bytes_in_flight", &[]) == 0.0);
}

#[test]
fn reviews_of_many_tiny_values_take_turns_and_have_a_limit_of_their_own() {
    let dir = folder(&[]);
    let server = start_capped(&dir);
    let with_values = |count: usize| {
        let mut review = review("batch");
        review["request"]["object"]["status"] = json!("HOLE");
        review.to_string().replace("\"HOLE\"", &format!("[{}0]", "0,".repeat(count)))
    };
    let refused = server.post(PATIENT, with_values(1_000_000));
    assert_eq!(refused.status, 413);
    refused.fails_with("1000000 JSON values");

    let dense = with_values(510_000);
    let post = || server.post(PATIENT, &dense).is_success();
    let answered = std::thread::scope(|scope| [(); 12].map(|()| scope.spawn(post)).map(|post| post.join().unwrap()));
    assert!(answered.contains(&true));
    assert_peak_memory_below(&server, 300);
}

#[test]
fn stalled_uploads_cannot_starve_smaller_reviews() {
    let dir = folder(&[]);
    let server = start_capped(&dir);
    let is_done = AtomicBool::new(false);
    // Holds as much of the budget as it can get, for as long as it can, again and again.
    let stall = |length: usize| {
        while !is_done.load(Ordering::Relaxed) {
            let mut wire = Wire::to(&server, &dir);
            wire.announce(PATIENT, length);
            let mut part = " ".repeat(70_000);
            while wire.send(&part).is_ok() && !is_done.load(Ordering::Relaxed) {
                part.truncate(1);
                std::thread::sleep(Duration::from_millis(200));
            }
        }
    };
    let wait_for_reserved = |mebibytes: usize| {
        eventually("the uploads", || server.metric("usher_bytes_in_flight", &[]) >= (mebibytes * MIB) as f64);
    };
    std::thread::scope(|scope| {
        let _done = SetOnDrop(&is_done);
        (0..4).for_each(|_| drop(scope.spawn(|| stall(32 * MIB))));
        wait_for_reserved(64);
        assert_patched(&server.post(PATIENT, review_of_size(MIB)));
        let refused = server.post("/mutate?timeout=3s", review_of_size(2 * MIB));
        assert_eq!(refused.status, 503);
        refused.fails_with("overloaded");

        (0..20).for_each(|_| drop(scope.spawn(|| stall(MIB))));
        wait_for_reserved(80);
        assert_patched(&server.post(PATIENT, review_of_size(60_000)));
    });
    assert_patched(&server.post(PATIENT, review_of_size(2 * MIB)));
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn deep_nesting_overflows_no_stack() {
    let dir = folder(&[
        policy("read", r#"validate: [{deny: 'count(json.marshal(input.object)) < 5'}]"#),
        policy("copy", "mutate: [{set: {path: spec.copy, value: {$rego: input.object.metadata.annotations.note}}}]"),
    ]);
    let server = start_capped(&dir);
    for deep in [
        format!("{}{}", "[".repeat(9_990), "]".repeat(9_990)),
        format!("{}1{}", r#"{"a":"#.repeat(9_990), "}".repeat(9_990)),
    ] {
        let respond = |path: &str, case: &str| server.post(path, review_with(case, &deep)).ok()["response"].take();
        for path in [PATIENT, "/validate?timeout=30s"] {
            assert_eq!(respond(path, "unmatched")["allowed"], true);
        }
        assert_eq!(respond(PATIENT, "batch")["patchType"], "JSONPatch");
        for (path, case) in [("/validate?timeout=30s", "read"), (PATIENT, "copy")] {
            let message = respond(path, case)["status"]["message"].to_string();
            assert!(message.contains(&format!("{case} (")) && message.contains("deep"), "{message}");
        }
    }
}

const RUNAWAYS: &str = r#"package runaway

thousand := numbers.range(1, 1000)

endless if {
	some a in thousand
	some b in thousand
	some c in thousand
	some d in thousand
	a + b + c + d < 0
}

times_16(s) := d if {
	a := concat("", [s, s])
	b := concat("", [a, a])
	c := concat("", [b, b])
	d := concat("", [c, c])
}

times_65536(s) := times_16(times_16(times_16(times_16(s))))

doubling if count(times_65536(times_65536(times_65536(input.object.metadata.name)))) < 0

units_bomb if units.parse_bytes("1e999999999") < 0

range_bomb if count(numbers.range(1, 5000000000)) < 0
"#;

fn runaway_folder() -> Scratch {
    let denying = |rule: &str| policy(&rule.replace('_', "-"), &format!("validate: [{{deny: data.runaway.{rule}}}]"));
    let dir = folder(&["endless", "doubling", "units_bomb", "range_bomb"].map(denying));
    dir.write("policies/runaway.rego", RUNAWAYS);
    dir
}

#[test]
fn runaway_rego_ends_as_its_policy_s_error_while_others_are_answered() {
    let dir = runaway_folder();
    let server = start_capped(&dir);
    for (case, reason) in
        [("endless", "time"), ("doubling", "memory"), ("units-bomb", "units."), ("range-bomb", "memory")]
    {
        // On a busy machine, time can run out before memory does.
        eventually_ok(case, || {
            let mut wire = Wire::to(&server, &dir);
            wire.post("/validate?timeout=10s", &review(case).to_string());
            assert_changes_a_pod(&server);
            assert!(server.is_ready());
            let message = wire.reply().ok()["response"]["status"]["message"].to_string();
            assert!(message.contains(&format!("{case} (")), "{message}");
            if message.contains(reason) { Ok(()) } else { Err(message) }
        });
        assert!(server.metric("usher_policy_errors_total", &[&format!("policy=\"{case}\"")]) >= 1.0);
    }
    assert_peak_memory_below(&server, 250);
}

#[test]
fn many_evaluations_that_eat_memory_share_one_limit() {
    let dir = runaway_folder();
    let server = start_capped(&dir);
    let mut wires: Vec<Wire> = (0..64).map(|_| Wire::to(&server, &dir)).collect();
    wires.iter_mut().for_each(|wire| wire.post("/validate?timeout=30s", &review("doubling").to_string()));
    for wire in &mut wires {
        let reply = wire.reply();
        assert!(reply.body.contains(if reply.is_success() { "MiB of memory" } else { "overloaded" }), "{reply}");
    }
    // The chart's limit.
    assert_peak_memory_below(&server, 512);
    if cfg!(target_os = "linux") {
        eventually("the memory to be given back", || mebibytes(&server, "VmRSS:") < 150);
    }
}

#[test]
fn a_busy_server_refuses_nothing_that_an_idle_one_allows() {
    let costly = "r := numbers.range(1, 150); count([1 | some a in r; some b in r; a + b == 0]) > 0";
    let dir = folder(&[policy("costly", &format!("failurePolicy: Ignore\n  validate: [{{deny: '{costly}'}}]"))]);
    let server = start_capped(&dir);
    let mut wires: Vec<Wire> = (0..32).map(|_| Wire::to(&server, &dir)).collect();
    wires.iter_mut().for_each(|wire| wire.post("/validate?timeout=1s", &review("costly").to_string()));
    for wire in &mut wires {
        let reply = wire.reply();
        assert!(reply.status == 503 || reply.ok()["response"]["allowed"] == true, "{reply}");
    }
    assert!(failures(&server, "overloaded") > 0.0, "the server was never busy");
    assert_eq!(server.post("/validate?timeout=30s", review("costly").to_string()).ok()["response"]["allowed"], true);
}

#[test]
fn the_timeout_parameter_bounds_the_evaluation() {
    let dir = runaway_folder();
    let server = start_capped(&dir);
    // Rego may work for two seconds, so the caller's second ends first. That is no fault of the policy.
    let reply = server.post("/validate?timeout=1s", review("endless").to_string());
    assert!(reply.status == 503 && reply.body.contains("no time was left to decide"), "{reply}");
    assert_eq!(failures(&server, "overloaded"), 1.0);
    server.post("/mutate?timeout=1ns", review("batch").to_string()).fails_with("time");
}

#[test]
fn callers_that_gave_up_are_dropped_and_leave_no_queue() {
    const CALLERS: usize = 200;
    let dir = runaway_folder();
    let server = start_capped(&dir);
    let call = |_| {
        let mut wire = Wire::to(&server, &dir);
        wire.post("/validate?timeout=10s", &review("endless").to_string());
        wire
    };
    let callers: Vec<Wire> = (0..CALLERS).map(call).collect();
    assert_changes_a_pod(&server);
    assert!(server.is_ready());
    drop(callers);

    eventually("the callers to be forgotten", || server.metric("usher_connections", &[]) <= 1.0);
    assert!(failures(&server, "abandoned") > 0.0);
    // Behind a queue of their evaluations, this one would wait for minutes.
    let reply = server.post("/validate?timeout=30s", review("range-bomb").to_string());
    assert!(reply.ok()["response"]["status"]["message"].to_string().contains("range-bomb ("), "{reply}");
}
