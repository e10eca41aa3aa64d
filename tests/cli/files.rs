//! Files as people save them, and the limits on a source.

use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::*;

fn policy(name: &str, value: &str) -> String {
    format!(
        "apiVersion: usher.dev/v1\nkind: Policy\nmetadata:\n  name: {name}\nspec:\n  match: {{kinds: [Pod]}}\n  \
         mutate:\n    - annotations:\n        {name}: {value}\n"
    )
}

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers: [{name: a, image: b}]\n";

fn objects(dir: &Scratch, args: &[&str]) -> Vec<Value> {
    let results = dir.usher(&["eval", "-o", "json"]).args(args).ok().json();
    results.as_array().unwrap().iter().map(|result| result["object"].clone()).collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// The objects that kubectl would send.
fn read_by_kubectl(dir: &Scratch, file: &str) -> Vec<Value> {
    let unchanged = ["patch", "--local", "--type=merge", "-p", "{}", "-o", "json", "-f", file];
    let printed = tool("kubectl", &unchanged).cwd(dir.path()).ok().stdout;
    serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect()
}

fn widget(spec: &str) -> String {
    format!("apiVersion: example.com/v1\nkind: Widget\nmetadata: {{name: w, namespace: ns}}\nspec:\n{spec}")
}

#[test]
fn manifests_are_read_as_kubectl_reads_them() {
    let scalars = "0644 0o17 0x1F -0x1f 0b101 -0b11 010 08 09.5 1_000 1__0 _1 +1 -0 1.0 1.10 1. .5 +.5 -.5e1 1e3 1E3 1e-7 \
        1e21 1.5e300 1e999 0x 1e e3 . + 1.2.3 1:30 190:20:30 y Y n yes No ON off tRUE true null Null ~ nULL inf nan -inf \
        2024-01-02 2024-01-02T03:04:05Z 9007199254740993 -9223372036854775808 9223372036854775808 '010' \"no\" \
        99999999999999999999 100m = \"\\u00e9\\x41\\e\" 'it''s'";
    let tagged = ["!!str 010", "!!int \"7\"", "!!float 3", "!!binary aGk=", "!custom 12", "!!null ''", ""];
    let list = scalars.split_whitespace().chain(tagged).map(|scalar| format!("  - {scalar}\n")).collect::<String>();
    let keys = "y n on 'y' 1.0 1.10 010 0x10 1e3 1e6 0.00001 123456789.5 2024-01-02 .inf 1_0";
    let keys = keys.split(' ').map(|key| format!("  - {key}: v\n")).collect::<String>();
    let merges =
        "  a: &a {p: 1, q: 1}\n  b: &b {q: 2, r: 2}\n  c: {<<: [*a, *b], p: 3}\n  d: {p: 4, <<: *a}\n  e: *b\n";
    let blocks =
        "  a: |\n    x\n\n  b: >-\n    x\n    y\n  c: |+\n    x\n\n  d: [1,\n  2]\n  e: a\n    b\n  f: |\n    end";
    let object = |name: &str| {
        let spec = r#"{"big": 9007199254740993, "one": 1.0, "text": "\ud83d\ude00\/", "y": "no"}"#;
        format!(
            "{{\n\t\"apiVersion\": \"example.com/v1\",\n\t\"kind\":\"Widget\",\n\t\"metadata\": {{\"name\": \"{name}\", \"namespace\": \"ns\"}},\n\t\"spec\": {spec}\n}}"
        )
    };
    let simple = widget("  text: |\n    é\n    😀\n");
    let helm = format!("---\n# Source: a\n---\n\n--- # b\n{simple}---\n{}...\n---\n", widget("  second: 1\n"));
    let files: [(&str, Vec<u8>); 17] = [
        ("many.yaml", widget(&format!("  a: [{}]\n", "-, '-,#', ".repeat(5_000))).into()),
        ("twice.yaml", widget("  a: {b: 1}\n  y: 1\n  a: {c: 2}\n  on: 2\n").into()),
        ("dashes.yaml", widget("  a: [kubectl, apply, -f, -]\n  b: [-, é, -, x-]\n  c: {d: -}\n  e: '[-]'\n").into()),
        (
            "comments.yaml",
            widget("  a: \"x\"# é\n  b: 'y'#\n  c: [1]# c\n  d: |# d\n    \"z\"# e\n  f: x\"# f\n").into(),
        ),
        ("scalars.yaml", widget(&list).into()),
        ("keys.yaml", widget(&keys).into()),
        ("merges.yaml", widget(merges).into()),
        ("blocks.yaml", widget(blocks).into()),
        ("helm.yaml", helm.into()),
        ("bom-crlf.yaml", format!("\u{feff}{}", simple.replace('\n', "\r\n")).into()),
        ("powershell.yaml", utf16(&format!("\u{feff}{}", simple.replace('\n', "\r\n")), u16::to_le_bytes)),
        ("big-endian.yaml", utf16(&format!("\u{feff}{simple}"), u16::to_be_bytes)),
        ("tabs.json", object("a").into()),
        ("concatenated.json", format!("{}{}\n{}\n", object("a"), object("b"), object("c")).into()),
        ("mixed.yaml", format!("{}\n---\n{simple}", object("a")).into()),
        ("flow.yaml", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: ns}}".into()),
        (
            "list.json",
            format!(r#"{{"apiVersion":"v1","kind":"List","items":[{},{}]}}"#, object("a"), object("b")).into(),
        ),
    ];
    let dir = Scratch::with(&[("policies/a.yaml", &policy("a", "x"))]);
    for (name, content) in files {
        dir.write(name, content);
        let expected = read_by_kubectl(&dir, name);
        assert!(!expected.is_empty(), "{name}");
        assert_eq!(objects(&dir, &[name]), expected, "{name}");
        dir.write("written.yaml", dir.usher(&["eval", "-o", "yaml", name]).ok().stdout);
        assert_eq!(read_by_kubectl(&dir, "written.yaml"), expected, "{name}, written and read back");
    }
}

#[test]
fn what_kubectl_would_refuse_is_refused_with_its_place() {
    let dir = Scratch::with(&[("policies/a.yaml", &policy("a", "x"))]);
    for (text, reason) in [
        (POD.replace("  name: web", "  labels: {version: 1.10}"), "`metadata.labels.version` must be a string"),
        (POD.replace("kind: Pod\n", ""), "the object has no `kind`"),
        (POD.replace("kind: Pod", "kind: pod"), "there is no kind \"pod\""),
        (POD.replace("kind: Pod", "kind: Pod."), "there is no kind \"Pod.\""),
        ("- a\n".into(), "a manifest is a map, and this is a list"),
        (widget("  a: .inf\n"), "a number that JSON cannot hold"),
    ] {
        dir.write("pod.yaml", text);
        dir.usher(&["eval", "pod.yaml"]).run().exits(2).says(reason).says("pod.yaml:");
    }
}

#[test]
fn a_duplicate_key_draws_a_warning_and_a_bad_file_stops_no_other() {
    let dir = Scratch::with(&[("policies/a.yaml", &policy("a", "x")), ("m/twice.yaml", &format!("{POD}{POD}"))]);
    dir.usher(&["eval", "m"]).ok().says("warning: duplicate key `apiVersion`, on line 1 and line 7");
    dir.write("m/bad.yaml", "kind: [");
    for command in [&["eval", "m"][..], &["explain", "m"], &["audit", "--resources", "m"]] {
        let output = dir.usher(command).run().exits(2).says("m/bad.yaml:").says("the result is incomplete");
        assert!(output.stdout.contains("web"), "{output}");
    }
    // A decision that rests on half of the cluster could be wrong.
    let output = dir.usher(&["eval", "m/twice.yaml", "--resources", "m"]).run().exits(2).says("m/bad.yaml:");
    assert_eq!(output.stdout, "");
}

#[test]
fn check_names_the_files_that_give_no_policy() {
    let quiet = policy("a", "x").replace("[Pod]", "[ConfigMap]");
    let dir = Scratch::with(&[("policies/a.yaml", &quiet), ("policies/README.md", &quiet)]);
    dir.usher(&["check", "--strict"]).ok();
    for (name, text, reason) in [
        ("b.yaml.txt", policy("b", "x"), "is not loaded for its name"),
        ("d.yalm", policy("d", "x"), "is not loaded for its name"),
        ("no-ending", policy("e", "x"), "is not loaded for its name"),
        ("empty.yaml", String::new(), "the file is empty"),
        ("Chart.yaml", "apiVersion: v2\nname: a\n".into(), "move other files out of the policy folder"),
        ("values.yaml", "replicas: 2\n".into(), "move other files out of the policy folder"),
    ] {
        let path = dir.write(format!("policies/{name}"), text);
        dir.usher(&["check", "--strict"]).run().exits(1).says(name).says(reason);
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn a_folder_is_walked_once_without_what_is_not_policy() {
    let broken = "{{ not yaml";
    let dir = Scratch::with(&[
        ("policies/A.YAML", &policy("a", "1.10")),
        ("policies/team/b.yml", &policy("b", "no")),
        ("shared/c.yaml", &policy("c", "010")),
        ("policies/.git/x.yaml", broken),
        ("policies/.a.yaml", broken),
        ("policies/a.yaml~", broken),
        ("policies/team/tests/x.yaml", broken),
        ("policies/lib_test.rego", broken),
        ("policies/kustomization.yaml", broken),
        ("pod.yaml", POD),
    ]);
    for (target, link) in [("../shared", "policies/shared"), ("team", "policies/again"), ("A.YAML", "policies/z.yaml")]
    {
        symlink(target, dir.join(link)).unwrap();
    }
    symlink("nowhere", dir.join("policies/NOTES.md")).unwrap();
    let pods = objects(&dir, &["-p", "policies", "-p", "./policies/team", "-p", "shared/c.yaml", "pod.yaml"]);
    assert_eq!(pods[0]["metadata"]["annotations"], json!({"a": "1.10", "b": "no", "c": "010"}));
}

#[test]
fn a_source_past_a_limit_is_refused_with_each_file_name() {
    let dir = Scratch::with(&[("policies/a.yaml", &policy("a", "x"))]);
    let padded = |bytes: usize| format!("{}\n", "#".repeat(bytes - 1));
    dir.write("policies/large.yaml", padded(4 << 20));
    dir.usher(&["check"]).ok();
    dir.write("policies/large.yaml", padded((4 << 20) + 1));
    for (target, link) in [(".", "policies/loop"), ("self.yaml", "policies/self.yaml"), ("gone", "policies/team")] {
        symlink(target, dir.join(link)).unwrap();
    }
    let output = dir.usher(&["check"]).run().fails_with("larger than the limit of 4 MiB").says("policies/large.yaml");
    let output = output.says("a loop of symbolic links").says("policies/loop").says("policies/self.yaml");
    output.says("cannot follow the symbolic link to gone").says("policies/team");

    let level = |level: usize| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(","));
    dir.write("other/laughs.yaml", format!("a0: &a0 ha\n{}", (1..30).map(level).collect::<String>()));
    dir.write("other/deep.json", "[".repeat(100_000) + &"]".repeat(100_000));
    let output = dir.usher(&["check", "-p", "other"]).run().fails_with("aliases expand").says("other/laughs.yaml:");
    output.says("nested more than 128 levels").says("other/deep.json:1:");
}

/// Updates a volume in the kubelet's steps. Each revision has a file that the others lack.
fn update_volume(dir: &Scratch, revision: usize) {
    let names = |revision: usize| ["a".to_owned(), "b".to_owned(), format!("only-{revision}")];
    for name in names(revision) {
        dir.write(format!("policies/..{revision}/{name}.yaml"), policy(&name, &revision.to_string()));
    }
    symlink(format!("..{revision}"), dir.join("policies/..data_tmp")).unwrap();
    std::fs::rename(dir.join("policies/..data_tmp"), dir.join("policies/..data")).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(5));
    for name in names(revision).iter().skip(if revision == 0 { 0 } else { 2 }) {
        symlink(format!("..data/{name}.yaml"), dir.join(format!("policies/{name}.yaml"))).unwrap();
    }
    if let Some(old) = revision.checked_sub(1) {
        std::fs::remove_file(dir.join(format!("policies/only-{old}.yaml"))).unwrap();
        std::fs::remove_dir_all(dir.join(format!("policies/..{old}"))).unwrap();
    }
}

#[test]
fn a_config_map_swap_never_mixes_revisions() {
    let dir = Scratch::with(&[("pod.yaml", POD)]);
    update_volume(&dir, 0);
    let is_done = AtomicBool::new(false);
    let outputs: Vec<Output> = std::thread::scope(|scope| {
        scope.spawn(|| (1..).take_while(|_| !is_done.load(Ordering::Relaxed)).for_each(|n| update_volume(&dir, n)));
        let outputs = (0..40).map(|_| dir.usher(&["eval", "-o", "json", "pod.yaml"]).run()).collect();
        is_done.store(true, Ordering::Relaxed);
        outputs
    });
    let whole: Vec<_> = outputs.into_iter().filter(|output| !output.stderr.contains("keep changing")).collect();
    assert!(!whole.is_empty());
    for output in whole {
        let annotations = output.exits(0).json()[0]["object"]["metadata"]["annotations"].take();
        let revision = annotations["a"].as_str().unwrap();
        assert_eq!(annotations, json!({"a": revision, "b": revision, format!("only-{revision}"): revision}));
    }
}
