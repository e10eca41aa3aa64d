//! What is refused at load. `tests/cluster/standby` holds the CEL itself to a real API server.

use crate::diagnostic::SourceFile;
use crate::source::{self, Snapshot};

fn policy(name: &str, spec: &str) -> String {
    format!("---\n{{apiVersion: usher.dev/v1, kind: Policy, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n")
}

fn standing_by(name: &str, rest: &str) -> String {
    let matches = if rest.contains("match:") { "" } else { "match: {kinds: [Pod], namespaces: [shop]}, " };
    policy(name, &format!("failurePolicy: Standby, {matches}{rest}"))
}

/// The errors, or else the warnings about overlaps.
fn problems(text: &str) -> String {
    match source::compile(&Snapshot::from_files(vec![SourceFile::new("all.yaml", text.into())])) {
        Ok(compiled) => super::overlaps(&compiled.policies).iter().map(ToString::to_string).collect(),
        Err(errors) => errors.to_string(),
    }
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    let problems = problems(text);
    assert!(
        problems.contains(words) && words.is_empty() == problems.is_empty(),
        "{words:?} is not {problems:?} for {text}"
    );
}

#[test]
fn whatever_cel_cannot_do_exactly_is_named() {
    const STEP: &str = "mutate: [labels: {a: b}]";
    let for_ever = "tolerations: [{key: a, effect: NoExecute}]";
    for (rest, what) in [
        ("mutate: [nodeName: a]", "`nodeName`"),
        ("mutate: [set: {path: spec.hostname, value: a}]", "`set`"),
        ("mutate: [split: [{name: a, share: 1}, name: b]]", "`split`"),
        ("mutate: [labels: {a: {$rego: '\"b\"'}}]", "a value with `$rego`"),
        ("mutate: [{labels: {a: b}, when: 'true'}]", "`when`"),
        ("mutate: [{labels: {a: b}, forEach: containers}]", "`forEach`"),
        ("mutate: [{labels: {a: b}, onConflict: overwrite}]", "`labels` with `onConflict: overwrite`"),
        ("mutate: [annotations: {usher.dev/review: a}]", "a step that writes `usher.dev/review`"),
        ("mutate: [pinTo: [a]], onError: allow", "`pinTo` with `onError: allow`"),
        ("mutate: [tolerations: [{key: a, effect: NoExecute, tolerationSeconds: 9007199254740993}]]", "so many"),
        (&format!("mutate: [{{{for_ever}, onConflict: overwrite}}, {for_ever}]"), "a toleration that an earlier"),
        ("validate: [require: 'true']", "`require`"),
        ("validate: [schedulable: true]", "`schedulable`"),
        ("validate: [allowedTolerations: {$rego: '[]'}]", "a value with `$rego`"),
        ("validate: [{allowedTolerations: [], message: {$rego: '\"a\"'}}]", "a `message` with `$rego`"),
        (&format!("{STEP}, verify: true"), "`verify`"),
        (&format!("{STEP}, exclude: [when: 'true']"), "`when`"),
        (&format!("{STEP}, mode: warn, match: {{kinds: [Pod], when: 'true'}}"), "`when`"),
        (&format!("{STEP}, match: {{kinds: [Deployment]}}"), "a policy that is not for new pods"),
        (
            &format!("{STEP}, exclude: [objectSelector: {{matchLabels: {{a: b}}}}]"),
            "selecting by the label `a` before p",
        ),
    ] {
        assert_says(&standing_by("p", rest), &format!("`failurePolicy: Standby` cannot cover {what}"));
    }
    assert_says(&standing_by("p", &format!("{STEP}, exclude: [{{operations: [UPDATE], when: 'true'}}]")), "");
    let reader = standing_by("p", "match: {kinds: [Pod], objectSelector: {matchLabels: {a: b}}}, mutate: [pinTo: [a]]");
    assert_says(&(reader + &standing_by("q", &format!("{STEP}, priority: 1"))), "");
}

#[test]
fn an_exception_may_neither_expire_nor_run_rego() {
    let with = |policies: &str, rest: &str| {
        let spec = format!("policies: ['{policies}'], reason: a, {rest}");
        let others = standing_by("p", "mutate: [pinTo: [a]]")
            + &policy("q", "match: {kinds: [Secret]}, mutate: [labels: {a: b}]");
        others + &policy("e", &spec).replace("kind: Policy", "kind: Exception")
    };
    assert_says(
        &with("*", "match: {names: [a]}, expires: 2030-01-01"),
        "of p cannot cover an Exception with `expires`",
    );
    assert_says(&with("p", "match: {when: 'true'}"), "of p cannot cover an Exception with `when`");
    assert_says(&with("q", "match: {names: [a]}, expires: 2030-01-01"), "");
}

#[test]
fn an_allow_list_must_know_all_that_may_be_injected() {
    let with = |namespace: &str, step: &str| {
        let other =
            format!("failurePolicy: Ignore, match: {{kinds: [Pod], namespaces: [{namespace}]}}, mutate: [{step}]");
        standing_by("guard", "validate: [allowedTolerations: [key: a]]") + &policy("other", &other)
    };
    for step in
        ["tolerations: [key: b]", "tolerations: {$rego: '[]'}", "add: {path: spec.tolerations, value: {key: b}}"]
    {
        assert_says(&with("s*", step), "this allow-list, since other (all.yaml:4) may inject what it judges");
        assert_says(&with("elsewhere", step), "");
    }
    for step in ["tolerations: [key: a]", "nodeSelector: {a: b}", "set: {path: spec.hostname, value: a}"] {
        assert_says(&with("shop", step), "");
    }
}

#[test]
fn a_set_past_the_limits_blames_the_policy_that_passes_them() {
    let (small, nodes) =
        ("mutate: [labels: {a: b}]", Vec::from_iter((0..900).map(|number| format!("n{number}"))).join(", "));
    for (step, excess) in
        [(format!("annotations: {{a: {}}}", "a".repeat(100_000)), "long"), (format!("pinTo: [{nodes}]"), "costly")]
    {
        let text = standing_by("a", small) + &standing_by("b", &format!("mutate: [{step}]")) + &standing_by("c", small);
        assert_says(&text, &format!("with b, the `Standby` policies are too {excess} for the API server's CEL"));
    }
}

#[test]
fn a_fail_policy_on_the_same_pods_draws_a_warning() {
    let with = |conditions: &str| {
        standing_by("p", "mutate: [pinTo: [a]]")
            + &policy("strict", &format!("match: {{kinds: [Pod], {conditions}}}, validate: [deny: 'false']"))
    };
    assert_says(&with("names: [a]"), "strict (all.yaml:4) has `failurePolicy: Fail`, and may match the same pods");
    assert_says(&with("namespaces: [other]"), "");
    assert_says(&with("operations: [UPDATE]"), "");
}

#[test]
fn so_does_a_policy_that_fails_open_and_decides_what_this_one_does() {
    let own = standing_by(
        "p",
        "match: {kinds: [Pod], objectSelector: {matchLabels: {tier: b}}}, mutate: [nodeSelector: {pool: a}]",
    );
    let with =
        |rest: &str| own.clone() + &policy("q", &format!("failurePolicy: Ignore, match: {{kinds: [Pod]}}, {rest}"));
    assert_says(&with("mutate: [labels: {tier: b}]"), "does not write `tier`, by which this policy selects pods");
    assert_says(
        &with("priority: 1, mutate: [nodeSelector: {pool: b}]"),
        "does not write `pool`, so that this policy's value wins",
    );
    assert_says(&with("mutate: [nodeSelector: {pool: b}, labels: {other: b}]"), "");
}
