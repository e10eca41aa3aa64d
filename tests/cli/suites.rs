//! `usher test`, and the packs' own suites.

use serde_json::json;

use crate::support::{Output, Scratch, repo, usher};

const POLICY: &str = r#"
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: spot}
spec:
  params: {key: spot}
  match: {kinds: [Pod], objectSelector: {matchLabels: {spot: "yes"}}}
  mutate:
    - tolerations: [{key: {$rego: input.params.key}, operator: Exists}]
  validate:
    - when: input.object.spec.priorityClassName
      deny: "true"
      message: no priority on spot nodes
    - warn: input.object.spec.hostNetwork
      message: the host's network is shared
"#;

const BASE: &str =
    r#"{apiVersion: v1, kind: Pod, metadata: {name: app, labels: {spot: "yes"}}, spec: {containers: [{name: app}]}}"#;
const CHANGES: &str = "changes: {spec: {tolerations: [{key: spot, operator: Exists}]}}";
const PACKS: [&str; 8] =
    ["k6", "deckhouse", "lvm", "xrootd", "oslc", "node-name", "namespace-defaults", "dedicated-nodes"];

/// `settings` is further fields of `spec`, on one line each; each case is the inside of a map, without its name.
fn suite(settings: &[&str], cases: &[&str]) -> String {
    let settings: String = settings.iter().map(|line| format!("  {line}\n")).collect();
    let cases: String =
        cases.iter().enumerate().map(|(at, case)| format!("    - {{name: case {at}, {case}}}\n")).collect();
    format!(
        "apiVersion: usher.dev/v1\nkind: TestSuite\nmetadata: {{name: mine}}\nspec:\n  base: {BASE}\n{settings}  cases:\n{cases}"
    )
}

fn project(settings: &[&str], cases: &[&str]) -> Scratch {
    Scratch::with(&[("policies/spot/spot.yaml", POLICY), ("policies/spot/tests/suite.yaml", &suite(settings, cases))])
}

fn run(cases: &[&str]) -> Output {
    project(&[], cases).usher(&["test"]).run()
}

#[test]
fn right_expectations_pass() {
    let result = r#"{apiVersion: v1, kind: Pod, metadata: {name: app, labels: {spot: "yes"}},
        spec: {containers: [{name: app}], tolerations: [{operator: Exists, key: spot}]}}"#;
    run(&[
        "expect: allowed",
        &format!("expect: {{{CHANGES}}}"),
        &format!("expect: {{result: {result}}}"),
        "object: {metadata: {labels: null}}, expect: unchanged",
        "object: {spec: {priorityClassName: high}}, expect: {denied: 'spot: no priority'}",
        "object: {spec: {hostNetwork: true}}, expect: {warnings: [network is shared]}",
        "oldObject: {}, expect: unchanged",
        "operation: DELETE, expect: unchanged",
    ])
    .exits(0)
    .says("8 passed, 0 failed\n");
}

#[test]
fn wrong_expectations_fail_and_say_how() {
    let refused = "object: {spec: {priorityClassName: high}}";
    let cases = [
        ("expect: unchanged", "+   - key: spot"),
        ("expect: {changes: {spec: {tolerations: [{key: spit, operator: Exists}]}}}", "-   - key: spit"),
        ("expect: {denied: no priority}", "expected a denial with: no priority"),
        ("expect: {warnings: shared}", "expected a warning with: shared"),
        ("expect: {pod: allowed}", "no policy looks at a pod made from this object"),
        (
            "object: {spec: {hostNetwork: true}}, expect: allowed",
            "unexpected warning: spot (policies/spot/spot.yaml:14)",
        ),
        (&format!("{refused}, expect: allowed"), "unexpected denial: spot (policies/spot/spot.yaml:12): no priority"),
        (&format!("{refused}, expect: {{denied: another reason}}"), "expected a denial with: another reason"),
    ];
    for (case, reason) in cases {
        run(&[case])
            .exits(1)
            .says("FAIL case 0 (policies/spot/tests/suite.yaml:7)")
            .says(reason)
            .says("0 passed, 1 failed");
    }
}

#[test]
fn faults_in_a_suite_are_all_reported_with_their_place() {
    let faults = [
        ("expcet: allowed", "did you mean `expect`?"),
        ("user: bob", "a case needs `expect`"),
        ("expect: {}", "this case expects nothing"),
        ("expect: unchagned", "did you mean `unchanged`?"),
        ("expect: denied", "a denial needs its message"),
        ("expect: {denied: true}", "expected a part of the message"),
        ("expect: {denied: []}", "this list is empty"),
        ("expect: {denied: a, changes: {}}", "cannot expect both `changes` and `denied`"),
        ("expect: allowed, operation: create", "did you mean `CREATE`?"),
        ("expect: allowed, operation: CREATE, oldObject: {}", "only UPDATE and DELETE have an old object"),
        ("expect: allowed, now: tomorrow", "`tomorrow` is not a time"),
        ("expect: allowed, object: gone.yaml", "there is no file policies/spot/tests/gone.yaml"),
        ("expect: allowed, object: {kind: null}", "the object has no `kind`"),
        ("expect: allowed, cluster: [{apiVersion: v1, kind: Node, metadata: {labels: {a: 1}}}]", "must be a string"),
    ];
    let output = run(&faults.map(|(case, _)| case)).exits(2).says("policies/spot/tests/suite.yaml:7:22").says("^^^^^^");
    faults.iter().fold(output, |output, (_, reason)| output.says(reason));

    let dir = project(&[], &["expect: allowed"]);
    dir.write("policies/spot/tests/more.yaml", suite(&[], &["expect: allowed"]).replace("TestSuite", "TestSuit"));
    dir.usher(&["test"]).run().exits(2).says("did you mean `TestSuite`?");
    dir.write("policies/spot/tests/more.yaml", suite(&[], &["expect: allowed"; 2]).replace("case 1", "case 0"));
    dir.usher(&["test"]).run().exits(2).says("another case named `case 0`");
}

#[test]
fn a_suite_can_replace_settings() {
    let case = format!("expect: {{{}}}", CHANGES.replace("spot", "cheap"));
    project(&["params: {spot: {key: cheap}}"], &[&case]).usher(&["test"]).ok().says("1 passed");
    project(&["params: {spit: {key: cheap}}"], &[&case]).usher(&["test"]).run().exits(2).says("did you mean `spot`?");
}

#[test]
fn time_user_mode_and_cluster_reach_the_engine() {
    let policies = r#"
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: guard}
spec:
  mode: warn
  match: {kinds: [Pod], users: [bob], groups: [guests]}
  lookups: [ConfigMap]
  validate:
    - deny: cluster.get("ConfigMap", "default", "lock").data.reason
---
apiVersion: usher.dev/v1
kind: Exception
metadata: {name: grace}
spec: {policies: [guard], match: {kinds: [Pod]}, reason: moving, expires: 2030-01-31}
"#;
    let lock =
        |reason| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: lock}}, data: {{reason: {reason}}}}}");
    let bob = "user: bob, groups: [guests]";
    let cases = [
        "expect: unchanged".into(),
        format!("{bob}, expect: {{denied: frozen}}"),
        format!("{bob}, now: '2030-01-31T23:59:59Z', expect: unchanged"),
        format!("{bob}, enforce: false, expect: {{warnings: 'would refuse: frozen'}}"),
        format!("{bob}, cluster: [{}], expect: {{denied: thawing}}", lock("thawing")),
    ];
    let suite =
        suite(&["now: 2030-02-01", "enforce: true", "cluster: [lock.yaml]"], &cases.each_ref().map(String::as_str));
    let files = [
        ("policies/a.yaml", policies),
        ("policies/tests/a.yaml", &suite),
        ("policies/tests/lock.yaml", &lock("frozen")),
    ];
    Scratch::with(&files).usher(&["test"]).ok().says("5 passed");
}

#[test]
fn a_workload_answers_for_its_pod() {
    let job = |spec| {
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"},
            "spec": {"template": {"metadata": {"labels": {"spot": "yes"}}, "spec": spec}}})
    };
    let cases = [
        &format!("object: job.json, expect: {{changes: {{}}, pod: {{{CHANGES}}}}}"),
        "object: urgent.json, expect: {pod: {denied: no priority}}",
        "object: urgent.json, expect: allowed",
    ];
    let dir = project(&[], &cases);
    dir.write("policies/spot/tests/job.json", job(json!({"containers": []})).to_string());
    dir.write("policies/spot/tests/urgent.json", job(json!({"priorityClassName": "high"})).to_string());
    dir.usher(&["test"]).run().exits(1).says("its pod (`expect.pod`): unexpected denial").says("2 passed, 1 failed");

    let cases = ["object: urgent.json, expect: {denied: 'its pods: no priority'}", cases[2]];
    let settings =
        "{apiVersion: usher.dev/v1, kind: Settings, metadata: {name: a}, spec: {policies: {spot: {workloads: deny}}}}";
    dir.write("policies/settings.yaml", settings);
    dir.write("policies/spot/tests/suite.yaml", suite(&[], &cases));
    dir.usher(&["test"]).run().exits(1).says("unexpected denial").says("1 passed, 1 failed");
}

#[test]
fn a_result_that_a_second_review_would_change_fails() {
    let dir = project(&[], &["expect: allowed"]);
    let policy = r#"
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: echo}
spec:
  match: {kinds: [Pod]}
  mutate:
    - annotations: {seen: {$rego: 'concat("", [object.get(input.request.object.metadata, ["annotations", "seen"], ""), "x"])'}}
      onConflict: overwrite
"#;
    dir.write("policies/echo.yaml", policy);
    dir.usher(&["test"]).run().exits(1).says("not a fixed point").says("seen: xx");
}

#[test]
fn what_no_case_reaches_is_listed() {
    let dir = project(&[], &["expect: allowed"]);
    dir.write("policies/other/other.yaml", POLICY.replace("name: spot", "name: other").replace("yes", "never"));
    let rule = "spot (policies/spot/spot.yaml:12): this step or rule";
    dir.usher(&["test"]).ok().says(rule).says("other (policies/other/other.yaml:").says("2 not reached");
    dir.usher(&["test", "policies/spot"]).ok().says(rule).says("1 not reached");
    dir.usher(&["test", "--fail-unreached"]).run().exits(1).says("1 passed, 0 failed, 2 not reached");
}

#[test]
fn a_path_finds_its_policies() {
    let text = suite(&[], &[&format!("expect: {{{CHANGES}}}")]);
    let dir = Scratch::with(&[
        ("a/policies/spot/spot.yaml", POLICY),
        ("a/policies/spot/tests/deep/suite.yaml", &text),
        ("a/tests/suite.yaml", &text),
        ("a/loose/suite.yaml", &text),
        ("a/manifest.yaml", BASE),
        ("b/spot.yaml", POLICY),
        ("b/suite.yaml", &text),
    ]);
    let runs: [(&str, &[&str]); 10] = [
        ("a", &[]),
        ("a", &["policies/spot"]),
        ("a", &["./policies/spot/tests/deep/suite.yaml"]),
        ("a", &["tests"]),
        ("a", &["loose"]),
        ("a", &["../b/suite.yaml"]),
        ("a/policies/spot/tests/deep", &["suite.yaml"]),
        ("b", &["."]),
        (".", &["a/policies/spot/tests"]),
        (".", &["a/loose", "--policies", "b"]),
    ];
    for (folder, args) in runs {
        usher(&["test"]).args(args).cwd(dir.join(folder)).ok().says("1 passed, 0 failed");
    }
    dir.usher(&["test", "a", "b"]).ok().says("4 passed, 0 failed");
    dir.write("a/policies/spot/spot.yaml", POLICY.replace("[Pod]", "[Pod"));
    dir.usher(&["test", "a/policies/spot/tests"]).run().exits(2).says("a/policies/spot/spot.yaml:7");
}

#[test]
fn finding_nothing_is_an_error() {
    let dir = project(&[], &["expect: allowed", "expect: unchanged"]);
    dir.usher(&["test", "--filter", "CASE 0"]).ok().says("1 passed, 0 failed\n");
    dir.usher(&["test", "--filter", "case 2"]).run().exits(2).says("no test in policies has `case 2` in its name");
    dir.usher(&["test", "policies/spot/spot.yaml"]).run().exits(2).says("found no TestSuite");
    dir.usher(&["test", "gone"]).run().exits(2).says("no such file or folder");
}

#[test]
fn rego_tests_need_no_policy() {
    let tests = "package names\n\ntest_short if is_short(\"a\")\n\ntest_long if is_short(\"abc\")\n";
    let library = "package names\n\nis_short(name) if count(name) < 3\n";
    let dir = Scratch::with(&[("lib/names.rego", library), ("lib/names_test.rego", tests)]);
    dir.usher(&["test", "lib"]).run().exits(1).says("test_long (lib/names_test.rego:5)").says("1 passed, 1 failed");
}

#[test]
fn a_rego_test_fails_even_if_another_of_its_name_passes() {
    let dir = Scratch::with(&[
        ("lib/a.rego", "package a\n"),
        ("lib/a_test.rego", "package a\n\ntest_x if true\n\ntest_x if false\n"),
    ]);
    dir.usher(&["test", "lib"]).run().exits(1).says("test_x#01").says("a_test.rego:5").says("1 passed, 1 failed");
}

#[test]
fn folders_of_template_sources_may_reuse_a_package() {
    let dir = Scratch::new();
    for version in ["1", "2"] {
        dir.write(format!("src/v{version}/src.rego"), format!("package limits\n\nversion := {version}\n"));
        dir.write(
            format!("src/v{version}/src_test.rego"),
            format!("package limits\n\ntest_it if version == {version}\n"),
        );
    }
    dir.usher(&["test", "."]).ok().says("2 passed, 0 failed");
    dir.write("src/spot.yaml", POLICY);
    dir.usher(&["test", "."]).run().fails_with("several different values");
}

#[test]
fn junit_holds_any_name() {
    let dir = project(&[], &["expect: allowed", "expect: unchanged"]);
    let path = "policies/spot/tests/suite.yaml";
    dir.write(path, dir.read(path).replace("case 1", r#""<a & \"b\">\e[0m\n""#));
    dir.usher(&["test", "--junit", "report.xml"]).run().exits(1).says(r#"FAIL <a & "b">\u{1b}[0m\n ("#);
    let report = dir.read("report.xml");
    for part in [
        r#"<testsuite name="mine" tests="2" failures="1" errors="0" skipped="0" file="policies/spot/tests/suite.yaml">"#,
        // Jenkins's xUnit schema requires `errors`, and allows no further attributes on these two.
        r#"<testsuites name="usher" tests="2" failures="1" errors="0">"#,
        r#"<testcase name="case 0" classname="mine"></testcase>"#,
        ">policies/spot/tests/suite.yaml:8\n",
        r#"<testcase name="&lt;a &amp; &quot;b&quot;&gt;\u{1b}[0m\n""#,
        "\n+   - key: spot\n",
    ] {
        assert!(report.contains(part), "{part} is not in {report}");
    }
    assert!(!report.contains('\u{1b}'));
}

#[test]
fn each_pack_loads_alone_and_its_suite_reaches_all_of_it() {
    for pack in PACKS {
        let folder = format!("policies/{pack}");
        usher(&["test", "--policies", &folder, "--fail-unreached"]).ok().says(" passed, 0 failed\n");
    }
}

#[test]
fn the_packs_together_pass_their_suites_and_leave_an_ordinary_pod_alone() {
    let dir = Scratch::new();
    dir.copy(repo("policies"), "policies");
    for suite in PACKS.iter().flat_map(|pack| std::fs::read_dir(dir.join(format!("policies/{pack}/tests"))).unwrap()) {
        let path = suite.unwrap().path();
        dir.write(&path, dir.read(&path).replace("  onlyPolicies: *pack\n", ""));
    }
    dir.usher(&["test"]).ok().says(" passed, 0 failed");
    assert_eq!(usher(&["check"]).ok().stderr, "");
    let answer = usher(&["eval", "-", "-o", "json"]).stdin(BASE).ok().json();
    assert_eq!([&answer[0]["patch"], &answer[0]["warnings"], &answer[0]["denials"]], [&json!([]); 3]);
}

#[test]
fn the_ways_to_turn_a_pack_on_everywhere_work() {
    let dir = Scratch::with(&[("cluster.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: default}}")]);
    dir.copy(repo("policies"), "policies");
    let settings = "{apiVersion: usher.dev/v1, kind: Settings, metadata: {name: everywhere}, spec: {policies: {\
        node-name: &all {match: {namespaceSelector: null}}, oslc-workflows: *all, oslc-resources: *all, \
        lvm-defaults: {match: {objectSelector: null}}}}}";
    dir.write("policies/everywhere.yaml", settings);
    let eval = |manifest: &str| dir.usher(&["eval", "-", "--resources", "cluster.yaml"]).stdin(manifest).run();
    eval(&BASE.replace("spec: {", "spec: {nodeName: gone, ")).exits(1).says("node gone does not exist");
    let flow =
        "{apiVersion: openstacklcm.airshipit.org/v1alpha1, kind: Oslc, metadata: {name: a}, spec: {flowKind: a}}";
    eval(flow).exits(1).says("flowKind a is not one of");
    eval("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: a}, provisioner: topolvm.io}")
        .says("device-class: ssd");
    dir.usher(&["test"]).ok();
}

#[test]
fn a_suite_with_a_mistyped_group_is_not_passed_over() {
    let dir = project(&[], &[&format!("expect: {{{CHANGES}}}")]);
    dir.write(
        "policies/spot/tests/other.yaml",
        dir.read("policies/spot/tests/suite.yaml").replace("usher.dev", "ushr.dev"),
    );
    dir.usher(&["test"]).run().exits(2).says("other.yaml:1").says("usher.dev/v1");
}

#[test]
fn rego_beside_a_suite_is_not_taken_for_its_policies() {
    let text = suite(&[], &[&format!("expect: {{{CHANGES}}}")]);
    let dir =
        Scratch::with(&[("team/a.yaml", POLICY), ("team/tests/s.yaml", &text), ("team/tests/h.rego", "package h")]);
    dir.usher(&["test", "team/tests/s.yaml"]).ok().says("1 passed");
}

#[test]
fn a_suite_cannot_set_a_constraints_parameters() {
    let dir = project(&["params: {owners: {keys: []}}"], &[&format!("expect: {{{CHANGES}}}")]);
    dir.copy(repo("tests/data/gatekeeper/labels.yaml"), "policies/labels.yaml");
    dir.write(
        "policies/c.yaml",
        "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: NeedsLabels, metadata: {name: owners}}",
    );
    dir.usher(&["test"]).run().exits(2).says("there is no usher Policy `owners`");
}

#[test]
fn a_source_may_hold_every_kind_of_document_beside_its_suites() {
    let dir = Scratch::new();
    dir.copy(repo("policies/starter"), "policies");
    let template = "{apiVersion: usher.dev/v1, kind: NodeTemplate, metadata: {name: a}, spec: {labels: {a: b}}}";
    let profile = "{apiVersion: usher.dev/v1, kind: KindProfile, metadata: {name: a}, spec: {kinds: [example.com/A]}}";
    dir.write("policies/others.yaml", format!("{template}\n---\n{profile}"));
    dir.usher(&["test"]).ok().says("0 failed");
}
