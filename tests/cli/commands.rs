//! `eval`, `explain`, `check`, `init`, `schema`, and what all commands share.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::docs::commands;
use crate::support::{Cmd, Scratch, admission_review, policy, repo, tool, usher};

const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: a}]}}\n";

fn with_policy(spec: &str) -> Scratch {
    Scratch::with(&[("policies/a.yaml", &policy("a", spec)), ("pod.yaml", POD)])
}

fn eval(dir: &Scratch, args: &[&str]) -> Cmd {
    dir.usher(&["eval", "-o", "json"]).args(args)
}

#[test]
fn eval_shows_only_the_policies_changes() {
    let dir = with_policy(
        "match: {kinds: [Pod]}, mutate: [tolerations: [{key: pool}]], validate: [require: 'count(input.object.spec.tolerations) == 3']",
    );
    let result = &eval(&dir, &["pod.yaml"]).ok().json()[0];
    assert_eq!(result["patch"], json!([{"op": "add", "path": "/spec/tolerations", "value": [{"key": "pool"}]}]));
    assert_eq!((&result["allowed"], &result["warnings"], &result["denials"]), (&json!(true), &json!([]), &json!([])));
    assert_eq!(result["object"]["metadata"], json!({"name": "web"}));

    let yaml = dir.usher(&["eval", "-o", "yaml", "-"]).stdin(POD).ok().stdout;
    assert!(yaml.ends_with("  tolerations:\n  - key: pool\n"), "{yaml}");
    dir.usher(&["eval", "-"]).stdin(yaml).ok().says("Pod default/web: unchanged");
}

#[test]
fn eval_tells_a_denial_from_not_being_able_to_decide() {
    let dir = with_policy(
        "match: {kinds: [Pod], namespaceSelector: {matchLabels: {strict: 'yes'}}}, validate: [{deny: 'true', message: never}]",
    );
    dir.write("namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {strict: 'yes'}}}");
    dir.usher(&["eval", "pod.yaml"]).run().exits(2).says("Namespace default was not given");
    for given in [&["--resources", "namespace.yaml"][..], &["namespace.yaml"]] {
        let results = eval(&dir, &["pod.yaml", "-n", "shop"]).args(given).run().exits(1).json();
        assert_eq!(results[0]["denials"], json!([{"policy": "a", "message": "never"}]));
    }
    dir.usher(&["eval", "absent.yaml"]).run().exits(2).says("absent.yaml");
    dir.usher(&["eval", "-"]).stdin("# nothing\n").run().exits(2).says("no manifest was found");
}

#[test]
fn eval_gives_a_workload_its_pods_denials() {
    let dir = with_policy("match: {kinds: [Pod]}, validate: [{deny: 'true', message: never}]");
    let result = &eval(&dir, &[]).arg(repo("examples/deployment.yaml")).run().exits(1).json()[0];
    assert_eq!(
        (&result["allowed"], &result["denials"][0]["message"], &result["patch"]),
        (&json!(false), &json!("never"), &json!([]))
    );
}

#[test]
fn eval_takes_reviews_whole_or_sparse() {
    let dir = with_policy("match: {kinds: [Pod], namespaces: [shop]}, mutate: [labels: {a: b}]");
    let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}});
    let sparse =
        json!({"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview", "request": {"object": object}});
    for review in [admission_review(&object), sparse] {
        let result = &eval(&dir, &["-"]).stdin(review.to_string()).ok().json()[0];
        assert_eq!(result["patch"], json!([{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]));
    }
}

#[test]
fn eval_passes_on_what_is_too_deep_to_read() {
    let dir = with_policy("match: {kinds: [Pod]}, mutate: [labels: {a: b}]");
    let deep = "[".repeat(9_990) + &"]".repeat(9_990);
    dir.write("deep.json", format!(r#"{{"apiVersion":"v1","kind":"Pod","spec":{{"deep":{deep}}},"metadata":{{}}}}"#));
    for format in ["json", "yaml"] {
        let output = dir.usher(&["eval", "deep.json", "-o", format]).ok().says("labels");
        assert!(output.stdout.contains(&"[".repeat(9_000)), "{format}");
    }
    dir.usher(&["eval", "deep.json"]).ok().says("set metadata.labels.a to b");
    dir.write("policies/b.yaml", policy("b", "match: {kinds: [Pod]}, validate: [require: input.object.spec.deep]"));
    dir.usher(&["eval", "deep.json"]).run().exits(1).says("nested");
}

#[test]
fn eval_prints_every_character_of_a_value() {
    let dir = with_policy("match: {kinds: [Pod]}, mutate: [labels: {a: b}]");
    let note = "a\u{7f}\u{1b}[31m\u{9b}é";
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"annotations": {"note": note}}});
    let yaml = dir.usher(&["eval", "-o", "yaml", "-"]).stdin(pod.to_string()).ok().stdout;
    assert_eq!(eval(&dir, &["-"]).stdin(yaml).ok().json()[0]["object"]["metadata"]["annotations"]["note"], note);
}

#[test]
fn eval_flags_shape_the_request() {
    let seen = "'sprintf(\"%s by %s\", [input.request.operation, input.request.userInfo.username])'";
    let dir = with_policy(&format!(
        "mode: warn, match: {{kinds: [Pod], operations: [CREATE, UPDATE, DELETE]}}, validate: [deny: {seen}]"
    ));
    dir.write("old.yaml", POD.replace("image: a", "image: old"));
    dir.write("policies/e.yaml", "{apiVersion: usher.dev/v1, kind: Exception, metadata: {name: e}, spec: {policies: [a], match: {groups: [ops]}, reason: r, expires: 2030-01-01}}");
    let run = |args: &[&str]| dir.usher(&["eval", "pod.yaml", "--as", "ann"]).args(args).run();
    run(&[]).exits(0).says("would refuse: CREATE by ann");
    run(&["--enforce", "--old", "old.yaml"]).exits(1).says("UPDATE by ann");
    run(&["--operation", "update"]).exits(2).says("give it with --old");
    run(&["--enforce", "--operation", "delete"]).exits(1).says("DELETE by ann");
    run(&["--enforce", "--as-group", "ops", "--now", "2030-01-01T23:59:59Z"]).exits(0);
    run(&["--enforce", "--as-group", "ops", "--now", "2030-01-02"]).exits(1).says("CREATE by ann");
}

#[test]
fn explain_names_the_changes_and_the_nodes() {
    let output = usher(&[
        "explain",
        "examples/pod.yaml",
        "--policies",
        "policies/starter",
        "--resources",
        "examples/cluster.yaml",
    ])
    .ok();
    let words = output.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "change line 9: added toleration",
        "batch-1 no fits (before: node(s) had untolerated taint(s) {pool: batch})",
        "general-1 fits no node(s) didn't match Pod's node affinity/selector",
    ] {
        assert!(words.contains(expected), "{expected:?} is not in {}", output.stdout);
    }
    usher(&["explain", "pod/web"]).run().exits(2).says("add --live");
}

#[test]
fn check_tells_errors_conflicts_and_warnings_apart() {
    let dir = with_policy("match: {kinds: [Pod]}, mutate: [labels: {a: b}]");
    dir.usher(&["check"]).ok().says("ok: 1 policy, 1 warning").says("pods in all namespaces");
    dir.usher(&["check", "--strict"]).run().exits(1).says("pods in all namespaces");
    dir.write("policies/b.yaml", policy("b", "match: {kinds: [Pod]}, mutate: [labels: {a: c}]"));
    dir.usher(&["check"]).run().exits(1).says("conflict over metadata.labels.a");
    dir.usher(&["check", "--policies", "absent"]).run().exits(2).says("absent does not exist");
    usher(&["check", "--strict"]).ok();
}

#[test]
fn check_writes_for_machines_and_a_file_cannot_forge_a_line() {
    let dir = Scratch::with(&[(
        "policies/a, b.yaml",
        &policy("a", "match: {kinds: [Pod]}, mutate: [labels: {a: \"%\\n::error::forged\"}]"),
    )]);
    let check = |format| dir.usher(&["check", "-o", format]).run().exits(1);
    let annotations = check("github").stdout;
    assert!(
        annotations.starts_with("::error file=policies/a%2C b.yaml,line=2,col=114::`%25\\n::error::forged` is not"),
        "{annotations}"
    );
    assert_eq!(annotations.lines().count(), 2);
    let result = &check("sarif").json()["runs"][0]["results"][0];
    let location =
        json!({"artifactLocation": {"uri": "policies/a%2C%20b.yaml"}, "region": {"startLine": 2, "startColumn": 114}});
    assert_eq!((&result["level"], &result["locations"][0]["physicalLocation"]), (&json!("error"), &location));
    assert_eq!(check("json").json()[0]["line"], 2);
}

#[test]
fn init_writes_a_repository_that_passes_at_once() {
    let packs =
        std::fs::read_dir(repo("policies")).unwrap().map(|entry| entry.unwrap()).filter(|entry| entry.path().is_dir());
    for pack in packs.map(|entry| entry.file_name().into_string().unwrap()).chain(["all".into()]) {
        let dir = Scratch::new();
        dir.usher(&["init", "--pack", &pack]).ok();
        for args in [&["check", "--strict"][..], &["test"], &["eval", "examples/pod.yaml"]] {
            dir.usher(args).ok();
        }
    }
}

#[test]
fn the_workflow_from_init_installs_only_what_the_user_names() {
    let dir = Scratch::new();
    dir.usher(&["init"]).ok();
    let path = dir.join(".github/workflows/policies.yaml");
    let steps = tool("opa", &["eval", "--format=raw", "input.jobs.check.steps", "--input"]).arg(path).ok().json();
    let install = steps.as_array().unwrap().iter().find(|step| step["name"] == "Install usher").unwrap();
    let script = install["run"].as_str().unwrap();
    assert!(!script.contains("cargo"), "{script}");
    let run = |url: &str| {
        let shell = Cmd::new("bash").args(["-e", "-c", script]).env("RUNNER_TEMP", dir.path());
        shell.env("GITHUB_PATH", dir.join("path")).env("USHER_URL", url).run()
    };
    run("").fails_with("Set the repository variable USHER_IMAGE");
    dir.write("release/usher", "the binary");
    tool("tar", &["-czf", "release.tar.gz", "-C", "release", "usher"]).cwd(dir.path()).ok();
    run(&format!("file://{}", dir.join("release.tar.gz").display())).exits(0);
    assert_eq!(dir.read(format!("{}/usher", dir.read("path").trim())), "the binary");
}

#[test]
fn init_loses_nobodys_edits() {
    let dir = Scratch::with(&[("repo/README.md", "mine")]);
    dir.usher(&["init", "repo"]).ok().says("kept  repo/README.md");
    dir.write("repo/policies/starter/batch-pool.yaml", "edited");
    dir.usher(&["init", "repo", "--pack", "starter,k6"]).run().exits(2).says("batch-pool.yaml exists and differs");
    assert!(!dir.join("repo/policies/k6").exists());
    dir.usher(&["init", "repo", "--force"]).ok();
    assert_eq!(dir.read("repo/README.md"), "mine");
    dir.usher(&["init", "--pack", "k7"]).run().exits(2).says("k6");
}

#[test]
fn the_schema_accepts_the_packs_and_refuses_a_misspelling() {
    let dir = Scratch::with(&[("schema.json", &usher(&["schema"]).ok().stdout)]);
    let errors = |text: &str| -> Value {
        let query = "[e.desc | some text in input; some e in json.match_schema(yaml.unmarshal(text), data)[1]]";
        let documents = json!(text.split("\n---\n").collect::<Vec<_>>());
        tool("opa", &["eval", "-f", "raw", "-I", "-d", "schema.json", query])
            .cwd(dir.path())
            .stdin(documents.to_string())
            .ok()
            .json()
    };
    let entries =
        |folder: std::path::PathBuf| std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let files = entries(repo("policies")).flat_map(|pack| entries(pack.join("tests")).chain(entries(pack)));
    let texts: Vec<String> = files
        .filter(|file| file.extension() == Some("yaml".as_ref()))
        .map(|file| std::fs::read_to_string(file).unwrap())
        .collect();
    assert!(texts.len() > 10);
    assert_eq!(errors(&texts.join("\n---\n")), json!([]));
    assert!(
        errors(&policy("a", "match: {kinds: [Pod]}, mutate: [nodeSelecter: {}]")).to_string().contains("nodeSelecter")
    );
}

#[test]
fn every_command_has_an_example_and_every_flag_a_variable() {
    for command in commands() {
        let help = usher(&[&command, "-h"]).ok().says("Example").stdout;
        let flags =
            help.lines().map(str::trim_start).filter(|line| line.starts_with('-') && !line.contains("--help")).count();
        assert_eq!(help.matches("[env: USHER_").count(), flags, "{help}");
    }
    usher(&["completions", "bash"]).ok().says("--register-url");
}

#[test]
fn it_is_a_kubectl_plugin() {
    let dir = Scratch::new();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_usher"), dir.join("kubectl-usher")).unwrap();
    let kubectl = |args| tool("kubectl", args).env("PATH", dir.path()).cwd(repo("")).ok();
    kubectl(&["usher", "eval", "examples/pod.yaml"]).says("added toleration");
    kubectl(&["usher", "eval", "--help"]).says("Usage: kubectl usher eval");
}

#[test]
fn colour_is_for_terminals_and_never_under_no_color() {
    let is_coloured = |command: Cmd| command.ok().stdout.contains('\u{1b}');
    let eval = || usher(&["eval", "examples/pod.yaml"]);
    assert!(!is_coloured(eval()) && is_coloured(eval().env("CLICOLOR_FORCE", "1")));
    assert!(!is_coloured(eval().env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1")));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let commands = [
        &["eval", "examples/pod.yaml", "-o", "json"][..],
        &["explain", "examples/pod.yaml"],
        &["schema"],
        &["completions", "zsh"],
        &["manifests"],
        &["check"],
        &["test"],
    ];
    for args in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = usher(args).into_command().stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(0), ""), "{args:?}");
    }
}

#[test]
fn a_closed_pipe_does_not_hide_a_refusal() {
    let dir = with_policy("match: {kinds: [Pod]}, validate: [deny: 'true']");
    for args in [&["eval", "pod.yaml"][..], &["eval", "pod.yaml", "-o", "json"], &["audit", "--resources", "pod.yaml"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(dir.usher(args).into_command().stdout(writer).status().unwrap().code(), Some(1), "{args:?}");
    }
}

#[test]
fn a_switch_takes_the_usual_words_from_its_variable() {
    let dir = with_policy("match: {kinds: [Pod]}, mutate: [labels: {a: b}]");
    for (word, status) in [("1", 1), ("true", 1), ("yes", 1), ("0", 0), ("false", 0)] {
        dir.usher(&["check"]).env("USHER_STRICT", word).run().exits(status).says("1 warning");
    }
}

#[test]
fn every_command_takes_policies() {
    let dir = Scratch::new();
    dir.usher(&["certs", "-p", "policies"]).ok().says("Wrote ca.crt");
    dir.usher(&["completions", "bash", "--policies", "policies"]).ok().says("_usher");
    dir.usher(&["schema", "-p", "policies"]).ok().says("json-schema.org");
}

#[test]
fn what_cannot_be_decided_is_not_counted_as_refused() {
    let dir = with_policy("match: {kinds: [Pod], namespaceSelector: {matchLabels: {a: b}}}, mutate: [labels: {a: b}]");
    dir.write("job.yaml", "{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {spec: {}}}}");
    dir.usher(&["eval", "pod.yaml", "job.yaml"]).run().exits(2).says("0 changed, 0 refused, 2 undecided");
}

#[test]
fn check_warns_of_an_exception_that_names_every_policy() {
    let dir = Scratch::new();
    dir.copy(repo("policies/starter"), "policies");
    let exception = "{apiVersion: usher.dev/v1, kind: Exception, metadata: {name: a}, \
        spec: {policies: ['batch-*'], match: {namespaces: [a]}, reason: A test.}}";
    dir.write("policies/exception.yaml", exception);
    dir.usher(&["check", "--strict"]).ok();
    dir.write("policies/exception.yaml", exception.replace("batch-*", "*"));
    dir.usher(&["check", "--strict"]).run().exits(1).says("this exception names every policy");
}

#[test]
fn an_exception_for_a_kind_that_its_policies_never_see_is_a_warning() {
    for (kind, status) in [("Deployment", 1), ("Pod", 0)] {
        let dir = Scratch::new();
        dir.copy(repo("policies/starter"), "policies");
        let spec = format!("{{policies: [batch-pool], reason: a, match: {{kinds: [{kind}], namespaces: [shop]}}}}");
        dir.write(
            "policies/a.yaml",
            format!("{{apiVersion: usher.dev/v1, kind: Exception, metadata: {{name: a}}, spec: {spec}}}"),
        );
        let output = dir.usher(&["check", "--strict"]).run().exits(status);
        assert_eq!(output.stderr.contains("match none of these kinds"), status == 1, "{}", output.stderr);
    }
}

#[test]
fn wildcards_hide_no_conflict() {
    for (first, second, is_conflict) in [
        ("subresources: ['*']}", "subresources: [status]}", true),
        ("subresources: ['*']}", "subresources: ['']}", false),
        ("namespaces: ['*']}, exclude: [namespaces: ['team-?']]", "namespaces: ['team-*']}", true),
        ("namespaces: ['*']}, exclude: [namespaces: ['team-*']]", "namespaces: ['team-?']}", false),
    ] {
        let spec = |rest, value| format!("match: {{kinds: [Deployment], {rest}, mutate: [labels: {{a: {value}}}]");
        let dir = with_policy(&spec(first, "b"));
        dir.write("policies/b.yaml", policy("b", &spec(second, "c")));
        let output = dir.usher(&["check"]).run().exits(is_conflict.into());
        output.says(if is_conflict { "conflict over metadata.labels.a" } else { "ok: 2 policies" });
    }
}

#[test]
fn a_switch_that_its_variable_turns_off_is_as_one_not_given() {
    let dir = with_policy("match: {kinds: [Pod]}, mutate: [labels: {a: b}]");
    for word in ["false", "0", "no", ""] {
        dir.usher(&["eval", "pod.yaml", "--resources", "pod.yaml"]).env("USHER_LIVE", word).ok().says("1 changed");
        dir.usher(&["plan", "pod.yaml"]).env("USHER_SERVED", word).run().fails_with("--from <REV>");
    }
}

#[test]
fn init_writes_no_repository_whose_examples_would_be_read_as_policies() {
    let dir = Scratch::with(&[]);
    dir.usher(&["init", "-p", "."]).run().fails_with("nothing was written").says("examples/pod.yaml");
    assert!(!dir.join("README.md").exists());
}

#[test]
fn an_exemption_for_the_pods_of_a_deployment_is_told_their_real_owner() {
    let (rule, pods) = ("validate: [deny: 'true']", "match: {kinds: [Pod], namespaces: [shop]}");
    let owned = "{namespaces: [shop], owners: [{kind: Deployment, name: web}]}";
    let with_exception = with_policy(&format!("{pods}, {rule}"));
    let spec = format!("{{policies: [a], reason: old, match: {owned}}}");
    with_exception.write(
        "policies/b.yaml",
        format!("{{apiVersion: usher.dev/v1, kind: Exception, metadata: {{name: b}}, spec: {spec}}}"),
    );
    for dir in [with_exception, with_policy(&format!("{pods}, exclude: [{owned}], {rule}"))] {
        dir.usher(&["check", "--strict"]).run().exits(1).says("no pod is owned by a").says("ReplicaSet");
    }
}

#[test]
fn a_value_from_params_that_does_not_fit_its_step_fails_the_check_and_is_named_in_the_refusal() {
    let spec = |when: &str| {
        let toleration = "{key: {$rego: input.params.key}, value: {$rego: input.object.metadata.name}}";
        let step = format!("{{{when} tolerations: [{toleration}], message: no such pool}}");
        format!(
            "match: {{kinds: [Pod], namespaces: [default]}}, params: {{key: bad key, used: false}}, mutate: [{step}]"
        )
    };
    for when in ["", "when: not input.params.used,", "when: input.object.metadata.name,"] {
        let dir = with_policy(&spec(when));
        dir.usher(&["check"]).run().exits(1).says("with the `params` in force, `bad key` is not");
        dir.usher(&["eval", "pod.yaml"])
            .run()
            .exits(1)
            .says("no such pool: the computed value is not valid: `bad key`");
    }
    for when in ["when: input.params.used,", "when: input.params.key == input.object.metadata.name,"] {
        with_policy(&spec(when)).usher(&["check", "--strict"]).ok();
    }
    with_policy(&(spec("") + ", exclude: [when: not input.params.used]")).usher(&["check", "--strict"]).ok();
}

#[test]
fn a_namespace_among_the_manifests_keeps_the_labels_that_others_gave_it() {
    let dir = with_policy(
        "match: {kinds: [Pod], namespaceSelector: {matchLabels: {team: a}}}, validate: [{deny: 'true', message: never}]",
    );
    let namespace =
        |metadata: Value| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string();
    let bare = namespace(json!({"name": "default"}));
    let labelled = namespace(json!({"name": "default", "labels": {"team": "a"}}));
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": labelled});
    let applied = namespace(json!({"name": "default", "labels": {"team": "a"}, "annotations": annotations}));
    let relabelled = namespace(json!({"name": "default", "labels": {"team": "b"}}));
    for (stored, given, is_refused) in
        [(&labelled, &bare, true), (&applied, &bare, false), (&labelled, &relabelled, false)]
    {
        dir.write("stored.json", stored);
        dir.write("given.json", given);
        let output = dir.usher(&["eval", "given.json", "pod.yaml", "--resources", "stored.json"]).run();
        output.exits(is_refused.into()).says(if is_refused { "never" } else { "0 refused" });
    }
    dir.write("stored.json", namespace(json!({"name": "other"})));
    let output = dir.usher(&["eval", "pod.yaml", "--resources", "stored.json"]).run();
    output.exits(2).says("Namespace default was not found: add it to the files of --resources");
}
