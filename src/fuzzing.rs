//! What the targets in `tests/fuzz` run. Each takes any bytes, and panics where usher breaks a promise.
#![allow(clippy::expect_used, clippy::indexing_slicing)]

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use base64::Engine;
use bytes::Bytes;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::catalog::{Catalog, Kind};
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::engine::{Context, Decision, Finding, GivenObjects, Phase, PolicySet, RequestBuilder};
use crate::field_path::{Path, Segment};
use crate::glob::Glob;
use crate::json::{Json, Pointer, View};
use crate::receipt::{ANNOTATION, Digest, Receipt};
use crate::rego::{Code, Library, Session};
use crate::review::Review;
use crate::source::{self, Snapshot, git};
use crate::text::printable;
use crate::{manifest, yaml};

/// For Rego that the fuzzer wrote, which may never end.
const TIME_LIMIT: Duration = Duration::from_millis(200);

static POLICIES: LazyLock<Arc<PolicySet>> = LazyLock::new(|| {
    let file = SourceFile::new("policies.yaml", include_str!("../tests/fuzz/policies.yaml").into());
    source::compile(&Snapshot::from_files(vec![file])).expect("the fixed policies are valid").policies
});

static CONTEXT: LazyLock<Context> = LazyLock::new(|| {
    let mut cluster = GivenObjects::whole_cluster();
    for text in [include_str!("../examples/cluster.yaml"), include_str!("../policies/deckhouse/tests/cluster.yaml")] {
        objects_in(text.as_bytes())
            .into_iter()
            .for_each(|object| cluster.insert(object, "default", Catalog::embedded()));
    }
    Context::new(Arc::new(cluster), Arc::default(), jiff::Timestamp::UNIX_EPOCH)
});

static REVIEWS: LazyLock<[Review; 3]> = LazyLock::new(|| {
    [
        include_str!("../tests/fuzz/reviews/pod.json"),
        include_str!("../tests/fuzz/reviews/deployment-update.json"),
        include_str!("../tests/fuzz/reviews/storage-class.json"),
    ]
    .map(|body| Review::parse(body.into()).expect("the fixed reviews are valid"))
});

/// The body of a webhook call, or else manifests, under fixed policies.
pub fn review(data: &[u8]) {
    if let Ok(text) = str::from_utf8(data) {
        check_json(text);
    }
    if !data.starts_with(b"{") {
        for review in objects_in(data)
            .iter()
            .filter_map(|object| RequestBuilder::default().review(object, &POLICIES, &CONTEXT).ok())
        {
            check_decision(&POLICIES, &review, &CONTEXT);
        }
    } else if let Ok(review) = Review::parse(Bytes::copy_from_slice(data)) {
        check_decision(&POLICIES, &review, &CONTEXT);
    }
}

/// A receipt's lines, which are given a valid first line too, on the objects of each fixed review.
pub fn receipt(data: &[u8]) {
    let lines = as_text(data);
    drop(Receipt::parse(&lines));
    let text = format!("v1 {}\n{lines}", Digest::of_bytes(lines.as_bytes()));
    let Some(receipt) = Receipt::parse(&text) else { return };
    if let Some(written) = receipt.to_text() {
        assert_eq!(Receipt::parse(&written), Some(receipt), "the receipt reads back otherwise");
    }
    let marked = |object: &Json| {
        let mut object = object.clone();
        for holder in [&[][..], &["spec", "template"]] {
            if object.at(holder).is_object() {
                object.set_at(&[holder, &["metadata", "annotations", ANNOTATION]].concat(), text.as_str().into());
            }
        }
        object
    };
    for review in REVIEWS.iter() {
        let (sent, stored) =
            (&review.object, if review.old_object.is_null() { &review.object } else { &review.old_object });
        let updates = [(marked(sent), marked(stored)), (marked(sent), stored.clone()), (sent.clone(), marked(stored))];
        let creation = review.as_creation_of(marked(sent));
        drop((POLICIES.drift(&creation, &CONTEXT), POLICIES.given(&creation, &CONTEXT)));
        let verdict = |review: &Review| POLICIES.admit(review, &CONTEXT).is_allowed();
        assert_eq!(verdict(&creation), verdict(&review.as_creation_of(sent.clone())), "a receipt changes the verdict");
        for review in updates.map(|(sent, stored)| review.as_update(sent, stored)).iter().chain([&creation]) {
            check_response(review, &POLICIES.decide(review, Phase::Mutate, &CONTEXT));
        }
    }
}

/// The notations of one line: a policy's path, a JSON pointer, a mutator's location, a kind and a Git URL.
pub fn paths(data: &[u8]) {
    let text = &*as_text(data);
    let pod = &REVIEWS[0];
    let is_path = Path::parse(text).is_ok_and(|path| {
        if let Some(quoted) = quoted(&path) {
            assert_eq!(Path::parse(&quoted).as_ref(), Ok(&path), "the path reads otherwise in quotes");
        }
        for found in path.locate(&pod.object, &Pointer::default()) {
            assert!(path.fixed_start().contains(&found), "the path leads outside its start");
        }
        true
    });
    let steps = [
        is_path.then(|| json!({"set": {"path": text, "value": "x"}, "onConflict": "overwrite"})),
        is_path.then(|| json!({"add": {"path": text, "value": {"name": "x"}}})),
        is_path.then(|| json!({"remove": text})),
        text.starts_with('/').then(|| json!({"jsonPatch": [{"op": "add", "path": text, "value": "x"}]})),
    ];
    let policies = steps.into_iter().flatten().map(|step| {
        json!({"apiVersion": "usher.dev/v1", "kind": "Policy", "metadata": {"name": "path"},
            "spec": {"match": {"kinds": ["Pod"]}, "mutate": [step]}})
    });
    let mutator = json!({"apiVersion": "mutations.gatekeeper.sh/v1", "kind": "Assign", "metadata": {"name": "path"},
        "spec": {"applyTo": [{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}],
            "location": text, "parameters": {"assign": {"value": "x"}}}});
    for document in policies.chain([mutator]) {
        if let Ok(compiled) =
            source::compile(&Snapshot::from_files(vec![SourceFile::new("a.json", document.to_string())]))
        {
            check_decision(&compiled.policies, pod, &CONTEXT);
        }
    }
    if let Ok(kind) = Kind::parse(text) {
        assert!(Kind::parse(&kind.to_string()).is_ok_and(|again| again.matches(&kind)), "the kind is shown wrongly");
    }
    // This only checks the settings; nothing is fetched.
    drop(git::Remote::new(git::Settings { url: text.into(), ..Default::default() }).map(|remote| remote.to_string()));
}

/// Three lines: two patterns and a name.
pub fn globs(data: &[u8]) {
    let text = as_text(data);
    let [first, second, name] = text.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    let globs = [first, second].map(Glob::new);
    for glob in &globs {
        let is_match = glob.matches(name);
        assert_eq!(is_match, model_matches(glob.as_str(), name), "the glob disagrees with its model");
        assert!(!is_match || name.starts_with(glob.fixed_start()), "a match lacks the fixed start");
        assert!(glob.literal().is_none_or(|literal| is_match == (literal == name)), "a literal matches another name");
    }
    let may_overlap = globs[0].may_overlap(&globs[1]);
    assert_eq!(may_overlap, globs[1].may_overlap(&globs[0]), "overlap depends on the order");
    assert!(may_overlap || !globs.iter().all(|glob| glob.matches(name)), "an overlap was missed");
}

/// A file of policies or manifests. From a line that starts with `package`, the rest is a Rego file beside it.
pub fn policy(data: &[u8]) {
    let file = match yaml::decode("a.yaml", data.to_vec()) {
        Ok(file) => file,
        Err(problem) => return check_diagnostics(&[problem]),
    };
    let (documents, module) = file.text.split_at(file.text.find("\npackage ").unwrap_or(file.text.len()));
    let file = SourceFile::new("a.yaml", documents.into());
    let module = (!module.is_empty()).then(|| SourceFile::new("a.rego", module.into()));
    match source::compile(&Snapshot::from_files(module.into_iter().chain([file.clone()]).collect())) {
        Ok(compiled) => {
            let policies = &compiled.policies;
            check_diagnostics(&[compiled.warnings, policies.lint(CONTEXT.now)].concat());
            drop((policies.scopes(), policies.lookups()));
            let context = Context { work_limit: TIME_LIMIT, ..CONTEXT.clone() };
            REVIEWS.iter().for_each(|review| check_decision(policies, review, &context));
        }
        Err(problems) => check_diagnostics(&problems.0),
    }
    let mut problems = Vec::new();
    manifest::parse(&file, &mut problems);
    check_diagnostics(&problems);
    for document in documents_in(&file).into_iter().filter(Json::is_object) {
        let written = yaml::to_string(&document);
        let read = yaml::decode("b.yaml", written.clone().into()).map(|file| documents_in(&file));
        assert_eq!(read.ok(), Some(vec![document]), "YAML reads back otherwise:\n{written}");
    }
}

/// A module, which is also tried as a template, or else an expression. What compiles is run.
pub fn rego(data: &[u8]) {
    static INPUT: LazyLock<Json> = LazyLock::new(|| {
        let object = Json::parse(include_str!("../tests/data/rego/object.json")).expect("the fixed object is JSON");
        Json::object([("object", object)])
    });
    let Ok(file) = yaml::decode("a.rego", data.to_vec()) else { return };
    let compiled = if file.text.contains("package") {
        let mut problems = Vec::new();
        let library = Library::compile(std::slice::from_ref(&file), &mut problems);
        let package = file.text.lines().find_map(|line| line.strip_prefix("package ")).unwrap_or_default();
        let all_rules = if problems.is_empty() {
            library.expression(&format!("data.{package}"), &file, 0..0)
        } else {
            Err(problems)
        };
        let template = file
            .text
            .contains("violation")
            .then(|| Library::template(vec![Code::in_yaml(&file.text, &file, 0..file.text.len())]));
        template.into_iter().chain([all_rules]).collect()
    } else {
        vec![Library::default().expression(&file.text, &file, 0..file.text.len())]
    };
    for expression in compiled {
        match expression {
            Ok(expression) => match expression.both_ways(&INPUT, TIME_LIMIT) {
                Some((_, [Some(tuned), Some(plain)])) => {
                    assert!(tuned == plain || expression.unrepeatable_builtin().is_some(), "tuning changes the result");
                    let reached = expression.solutions(&INPUT, None, &Session::new(TIME_LIMIT)).ok();
                    let is_same = reached.is_none_or(|reached| reached == plain);
                    assert!(is_same || expression.unrepeatable_builtin().is_some(), "code reads past its reach");
                }
                _ => drop(expression.evaluate(&INPUT, None, &Session::new(TIME_LIMIT))),
            },
            Err(problems) => check_diagnostics(&problems),
        }
    }
}

/// However many levels are read at once, the text is JSON only if serde_json says so, and has the same value.
fn check_json(text: &str) {
    let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
    let expected = serde_json::from_str::<Value>(text).ok();
    for levels in [1, 4] {
        let json = Json::parse_levels(Bytes::copy_from_slice(text.as_bytes()), levels);
        assert!(json.is_err() || is_json, "broken JSON is accepted");
        if let Some(expected) = &expected {
            let json = json.expect("valid JSON is read");
            assert!(has_repeated_key(&json) || json!(json) == *expected, "serde_json reads another value");
        }
    }
}

fn check_decision(policies: &PolicySet, review: &Review, context: &Context) {
    let decision = policies.decide(review, Phase::Mutate, context);
    check_response(review, &decision);
    let changed = review.with_object(decision.object.clone());
    check_response(&changed, &policies.decide(&changed, Phase::Validate, context));

    // An error may be a time limit, which need not strike twice.
    let has_error = |decision: &Decision| decision.findings.iter().any(Finding::is_error);
    if has_error(&decision) || plain(&review.request).is_none() {
        return;
    }
    let traced = policies.decide(review, Phase::Mutate, &Context { explain: true, ..context.clone() });
    assert!(has_error(&traced) || traced.object == decision.object, "the index hides a policy");
    if !decision.patch.is_empty() {
        let patch = policies.decide(&changed, Phase::Mutate, context).patch;
        assert!(patch.is_empty(), "the result is patched again: {}", json!(patch));
    }
}

/// Reads the answer as the API server would, with nothing of usher's own.
fn check_response(review: &Review, decision: &Decision) {
    let body = decision.response(review, "revision").to_body().expect("the response can be written");
    let response = &serde_json::from_slice::<Value>(&body).expect("the response is JSON")["response"];
    assert_eq!(response["uid"], *review.uid);
    for warning in response["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        assert_eq!(printable(warning), warning, "a warning has a control character");
    }
    let (Some(mut object), Some(expected)) = (plain(&review.object), plain(&decision.object)) else { return };
    if let Some(patch) = response["patch"].as_str() {
        let patch = base64::engine::general_purpose::STANDARD.decode(patch).expect("the patch is Base64");
        let patch: json_patch::Patch = serde_json::from_slice(&patch).expect("the patch is a JSON Patch");
        json_patch::patch(&mut object, &patch).expect("the patch applies");
    }
    // As `Json`, in which 1 and 1.0 are equal.
    assert_eq!(Json::from(object), Json::from(expected), "the patch gives another object");
}

fn check_diagnostics(problems: &[Diagnostic]) {
    // Rendering is slow, and one slip can cause hundreds.
    for problem in problems.iter().take(4) {
        let line = problem.to_string();
        assert_eq!(printable(&line), line, "a diagnostic has a control character");
        drop(problem.render());
    }
}

/// The value for serde_json, unless it is too deep for that or has a key twice, which no API server sends.
fn plain(json: &Json) -> Option<Value> {
    serde_json::to_value(json).ok().filter(|_| !has_repeated_key(json))
}

fn has_repeated_key(json: &Json) -> bool {
    let mut keys = HashSet::new();
    match json.view() {
        View::Object(fields) => fields.iter().any(|(key, value)| !keys.insert(key) || has_repeated_key(value)),
        _ => json.items().iter().any(has_repeated_key),
    }
}

fn as_text(data: &[u8]) -> String {
    String::from_utf8_lossy(data).into()
}

fn objects_in(data: &[u8]) -> Vec<Json> {
    let files = yaml::decode("a.yaml", data.to_vec()).into_iter();
    files.flat_map(|file| manifest::parse(&file, &mut Vec::new())).map(|manifest| manifest.object).collect()
}

/// None, if the file has a fault.
fn documents_in(file: &Arc<SourceFile>) -> Vec<Json> {
    let mut documents = Vec::new();
    let problems = yaml::for_each_manifest(file, |document| documents.push(document.to_json()));
    if problems.is_empty() { documents } else { Vec::new() }
}

/// The path with every name in quotes, unless one has a quote of its own.
fn quoted(path: &Path) -> Option<String> {
    let quote = |name: &str| (!name.contains('"')).then(|| format!("\"{name}\""));
    let parts = path.0.iter().map(|segment| match segment {
        Segment::Key(key) => Some(format!(".{}", quote(key)?)),
        Segment::EveryKey => Some(".*".into()),
        Segment::Every => Some("[*]".into()),
        Segment::Index(index) => Some(format!("[{index}]")),
        Segment::Keyed { key, value } => Some(format!("[{}={}]", quote(key)?, quote(value)?)),
    });
    Some(parts.collect::<Option<String>>()?.strip_prefix('.')?.into())
}

/// Keeps, for each start of the name, whether the pattern so far matches it.
fn model_matches(pattern: &str, name: &str) -> bool {
    let name: Vec<char> = name.chars().collect();
    let mut matched: Vec<bool> = (0..=name.len()).map(|length| length == 0).collect();
    for wanted in pattern.chars() {
        let step = |length: usize| match wanted {
            '*' => matched[..=length].contains(&true),
            _ => length > 0 && matched[length - 1] && (wanted == '?' || wanted == name[length - 1]),
        };
        matched = (0..=name.len()).map(step).collect();
    }
    matched[name.len()]
}

#[test]
fn each_target_keeps_its_promises_on_a_seed() {
    review(include_bytes!("../tests/fuzz/reviews/pod.json"));
    receipt(b"Deployment: a added spec.containers[0]\nPod: b removed spec.tolerations[0] (was 00000000)");
    paths(b"spec.containers[name=app].env[0]");
    globs("a*b?\n*é\naxbé".as_bytes());
    policy(include_bytes!("../tests/fuzz/policies.yaml"));
    rego(include_bytes!("../tests/fuzz/tuned.rego"));
}

#[test]
fn receipts_of_random_lines_break_nothing() {
    let mut random = fastrand::Rng::with_seed(13);
    let segments = [
        ".spec",
        ".template",
        ".metadata",
        ".labels",
        ".containers",
        ".tolerations",
        ".env",
        ".image",
        ".name",
        ".parameters",
        "[0]",
        "[1]",
        "[18446744073709551615]",
        "[name=app]",
        "[key=pool]",
        ".\"a b\"",
    ];
    let notes = [
        "",
        "",
        " (00000000)",
        " (was default)",
        " (was 00000000)",
        " (was 00000000/00000000)",
        " (under spec, immutable)",
    ];
    for _ in 0..150 {
        let mut line = || {
            let path: String = (0..random.usize(..5)).map(|_| segments[random.usize(..segments.len())]).collect();
            let [kind, action, start] = [
                ["Pod", "Deployment", "StorageClass"],
                ["added", "replaced", "removed"],
                ["spec", "spec.containers", "metadata"],
            ]
            .map(|words| words[random.usize(..words.len())]);
            format!("{kind}: a {action} {start}{path}{}", notes[random.usize(..notes.len())])
        };
        receipt([line(), line(), line()].join("\n").as_bytes());
    }
}
