use super::*;

#[track_caller]
fn problems(files: &[(&str, &str)]) -> Vec<String> {
    let problems = match compile(files) {
        Ok(Compiled { policies, warnings }) => {
            [warnings, policies.lint("2030-06-15T12:00:00Z".parse().unwrap()), policies.check(&Default::default())]
                .concat()
        }
        Err(Diagnostics(problems)) => problems,
    };
    problems.iter().map(|problem| format!("{:?} {problem}", problem.severity)).collect()
}

/// Fails open, so that `Fail` on all pods is not among the findings.
#[track_caller]
fn problems_of(specs: &[&str]) -> Vec<String> {
    let documents = specs
        .iter()
        .zip('a'..)
        .map(|(spec, name)| document(&name.to_string(), &format!("failurePolicy: Ignore, {spec}")));
    problems(&[("a.yaml", &documents.collect::<Vec<_>>().join("---\n"))])
}

#[test]
fn all_errors_come_in_one_go_each_with_its_line_and_a_fix() {
    let text = "\
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: a}
spec:
  mode: Warn
  match: {kinds: [Pods]}
  mutate:
    - nodeSelecter: {disk: ssd}
    - tolerations: [{key: a, effect: NoSchedul}]
";
    assert_texts(
        &problems(&[("a.yaml", text), ("b.yaml", &document("a", "mutate: [labels: {a: b}]"))]),
        &[
            "a.yaml:5:9: unknown mode `Warn` (did you mean `warn`?)",
            "a.yaml:6:19: unknown kind `Pods` (did you mean `Pod`?)",
            "a.yaml:8:7: unknown field `nodeSelecter` in a step (did you mean `nodeSelector`?)",
            "a.yaml:9:38: unknown effect `NoSchedul` (did you mean `NoSchedule`?)",
            "b.yaml:1:59: duplicate policy name `a` (it is first used at a.yaml:3",
        ],
    );
    let rendered = compile(&[("a.yaml", text)]).err().unwrap().0[2].render();
    let rendered = anstream::adapter::strip_str(&rendered).to_string();
    assert!(rendered.contains("8 |     - nodeSelecter: {disk: ssd}\n  |       ^^^^^^^^^^^^\n"), "{rendered}");
}

#[test]
fn a_step_that_would_make_an_invalid_object_does_not_load() {
    for (step, reason) in [
        ("tolerations: {key: a}", "expected a list, found a map"),
        ("tolerations: [{value: a}]", "without a key needs `operator: Exists`"),
        ("tolerations: [{key: a, operator: Exists, value: b}]", "cannot have a value"),
        ("tolerations: [{key: a, tolerationSeconds: 5}]", "needs `effect: NoExecute`"),
        ("tolerations: [{key: a, operator: Gt, value: '0950'}]", "whole number"),
        ("tolerations: [{key: 'a b'}]", "not a valid toleration key"),
        ("tolerations: [{key: {$rego: input.params.k}, effect: Never}]", "unknown effect `Never`"),
        ("nodeSelector: {Example.com/a: b}", "lower-case DNS name"),
        ("labels: {a: -b}", "start and end with a letter or digit"),
        ("labels: {a: }", "found no value"),
        ("annotations: {a/b/c: d}", "not a valid annotation key"),
        ("nodeName: n_1", "not a valid node name"),
        ("pinTo: []", "this list is empty"),
        ("nodeAffinity: {required: [{key: a, operator: In}]}", "takes at least one value"),
        ("nodeAffinity: {required: [{key: a, operator: Gt, values: [x]}]}", "exactly one whole number"),
        ("nodeAffinity: {preferred: [{weight: 0, preference: {}}]}", "from 1 to 100"),
        ("set: {path: spec.tolerations, value: {key: a}}", "expected a list, found a map"),
        ("jsonPatch: [{op: add, path: /spec/tolerations, value: {key: a}}]", "expected a list, found a map"),
        ("add: {path: spec.tolerations, value: {key: a, effect: x}}", "unknown effect `x`"),
        (
            "{add: {path: env, value: {name: PORT, value: 80}}, forEach: containers}",
            "a string, not a number (put it in quotes)",
        ),
        ("set: {path: spec.hostNetwork, value: maybe}", "does not fit the field"),
        ("set: {path: metadata.labels.example.com, value: a}", "quote a key that has dots"),
        ("set: {path: metadata.namespace, value: a}", "API server refuses"),
        ("jsonPatch: [{op: replace, path: /metadata/namespace, value: a}]", "API server refuses"),
        ("jsonPatch: [{op: move, from: /metadata/uid, path: /spec/hostname}]", "API server refuses"),
        ("jsonPatch: [{op: add, path: /metadata/labels/a.b/c, value: a}]", "as `~1`"),
        ("remove: 'spec.containers[0]'", "removing by position"),
        ("jsonPatch: [{op: add, path: spec, value: 1}]", "must start with `/`"),
        ("{labels: {a: b}, nodeName: n1}", "has both `labels` and `nodeName`"),
        ("when: 'true'", "a step needs one of: tolerations,"),
        ("storageParameters: {a: b}", "a Pod cannot carry `storageParameters`"),
        ("labels: {a: {$rego: 'rand.intn(\"a\", 9)'}}", "a step cannot use `rand.intn`"),
        ("labels: {a: {$rego: data.nothing.here}}", "nothing"),
        ("labels: {a: {$rego: 'cluster.get(\"Node\", \"\", \"n\")'}}", "add `lookups: [Node]`"),
    ] {
        let problems = problems_of(&[&format!("mutate: [{step}]")]);
        assert!(
            matches!(&problems[..], [only] if only.starts_with("Error") && only.contains(reason)),
            "{step}: {problems:#?}"
        );
    }
}

#[test]
fn a_policy_that_cannot_work_does_not_load() {
    for (spec, reason) in [
        ("priority: 1", "this policy does nothing"),
        ("match: {}, mutate: [labels: {a: b}]", "a match needs `kinds`"),
        ("match: {kinds: [Pod], namespaces: []}, mutate: [labels: {a: b}]", "this list is empty"),
        ("match: {kinds: [Pod], objectSelector: {app: web}}, mutate: [labels: {a: b}]", "under `matchLabels`"),
        ("match: {kinds: [Pod], operations: [DELETE]}, mutate: [labels: {a: b}]", "can never run"),
        ("match: {kinds: [k6.io/PrivateLoadZone]}, mutate: [pinTo: [n1]]", "cannot carry `pinTo`"),
        ("match: {kinds: [k6.io/TestRun]}, mutate: [nodeName: n1]", "use `pinTo`"),
        ("match: {kinds: [example.com/App]}, mutate: [nodeName: n1]", "at: [spec.worker]"),
        ("match: {kinds: [Pod, Service]}, validate: [schedulable: true]", "does not apply to a Service"),
        ("exclude: [{}], mutate: [labels: {a: b}]", "would take out every request"),
        ("exclude: [{objectSelector: {}}], mutate: [labels: {a: b}]", "would take out every request"),
        ("exclude: [{namespaceSelector: {matchLabels: {}}}], mutate: [labels: {a: b}]", "would take out every request"),
        ("verify: true, exclude: [{names: [web]}], mutate: [labels: {a: b}]", "may fit `names` in only one phase"),
        ("paramsFrom: a, mutate: [labels: {a: b}]", "the policy's own name"),
        (
            "verify: true, match: {kinds: [Pod], names: [web-b*]}, mutate: [labels: {a: b}]",
            "may fit `names` in only one phase",
        ),
        ("verify: true, mutate: [labels: {a: {$rego: input.object.metadata.name}}]", "depend on the object's name"),
        ("verify: true, match: {kinds: [StorageClass]}, mutate: [volumeGroups: {pool: p}]", "depend on lookups"),
        ("paramsFrom: b, mutate: [labels: {a: b}]", "no policy is named `b`"),
    ] {
        let problems = problems_of(&[spec]);
        assert!(
            matches!(&problems[..], [only] if only.starts_with("Error") && only.contains(reason)),
            "{spec}: {problems:#?}"
        );
    }
}

#[test]
fn verify_takes_names_that_both_phases_agree_on() {
    let names = "match: {kinds: [Pod], names: [db, web-*]}, exclude: [{names: [web-test-*], users: [ann]}]";
    assert_texts(&problems_of(&[&format!("verify: true, {names}, mutate: [labels: {{a: b}}]")]), &[]);
}

#[test]
fn other_documents_are_errors_and_so_is_a_source_without_policies() {
    assert_texts(
        &problems(&[("a.yaml", "{apiVersion: v1, kind: ConfigMap}")]),
        &["a ConfigMap of v1 is not a document that usher knows"],
    );
    assert_texts(
        &problems(&[("a.yaml", "{apiVersion: usher.dev/v1alpha1, kind: Policy}")]),
        &["did you mean `usher.dev/v1`?"],
    );
    assert_texts(&problems(&[("a.yaml", "replicas: 1")]), &["has no `apiVersion` and `kind`"]);
    assert_texts(&problems(&[("a.yaml", "{apiVersion: usher.dev/v1, Kind: Policy}")]), &["has no `kind`"]);
    assert_texts(&problems(&[("a.yaml", "{apiVersion: usher.dev/v1, kind: TestSuite}")]), &["no policy was found"]);
}

#[test]
fn doubtful_values_draw_warnings() {
    assert_texts(&problems_of(&["mutate: [labels: {path: fast, a: {$rego: input.params.a}}], params: {a: b}"]), &[]);
    assert_texts(&problems_of(&["params: {version: 1.10}, mutate: [labels: {a: b}]"]), &["`1.10` is read as 1.1"]);
    assert_texts(&problems_of(&["mutate: [{set: {path: resources.limits.cpu, value: 1}, forEach: containers}]"]), &[]);
}

#[test]
fn a_policy_that_does_not_do_what_it_seems_to_draws_a_warning() {
    for (spec, reason) in [
        (
            "match: {kinds: [Pod], operations: [DELETE]}, validate: [deny: input.object.metadata.labels.keep]",
            "read `input.oldObject`",
        ),
        ("match: {kinds: [Pod], owners: [{kind: Deployment}]}, mutate: [labels: {a: b}]", "owner is a ReplicaSet"),
        ("mutate: [jsonPatch: [{op: remove, path: /spec/containers/1}]]", "another entry on every pass"),
    ] {
        let problems = problems_of(&[spec]);
        assert!(
            matches!(&problems[..], [only] if only.starts_with("Warning") && only.contains(reason)),
            "{spec}: {problems:#?}"
        );
    }
}

#[test]
fn rivals_are_reported_where_their_matches_overlap() {
    let rivals = |first: &str, second: &str| {
        let spec = |rest: &str, value: &str| format!("{rest}, mutate: [nodeSelector: {{disk: {value}}}]");
        problems_of(&[&spec(first, "ssd"), &spec(second, "hdd")])
    };
    let only = |conditions: &str| format!("match: {{kinds: [Pod], {conditions}}}");
    let conflict = ["conflict over spec.nodeSelector.disk: b wants hdd, and a (a.yaml:1) wants ssd"];
    assert_texts(&rivals(&only("namespaces: ['team-*']"), &only("namespaces: [team-a]")), &conflict);
    assert_texts(
        &rivals(&only("objectSelector: {matchLabels: {a: b}}"), &only("objectSelector: {matchLabels: {c: d}}")),
        &conflict,
    );
    for (first, second) in [
        (only("namespaces: ['team-*']"), only("namespaces: ['shop-*']")),
        (only("objectSelector: {matchLabels: {a: b}}"), only("objectSelector: {matchLabels: {a: c}}")),
        (
            only("objectSelector: {matchLabels: {a: b}}"),
            only("objectSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}"),
        ),
        ("exclude: [{namespaces: ['team-*']}]".into(), only("namespaces: [team-a]")),
        (only(""), "match: {kinds: [Job]}".into()),
        (only(""), "priority: 1".into()),
        ("match: {kinds: [Pod, Job]}".into(), "match: {kinds: [Pod, Deployment]}, exclude: [{kinds: [Pod]}]".into()),
    ] {
        assert_texts(&rivals(&first, &second), &[]);
    }
    assert_texts(
        &problems_of(&["mutate: [labels: {a: b}]", "mutate: [set: {path: metadata.labels.a, value: c}]"]),
        &["conflict over metadata.labels.a"],
    );
    assert_texts(&problems_of(&["priority: 1, mutate: [pinTo: [n1]]", "mutate: [pinTo: [n2]]"]), &["pins intersect"]);
}

#[test]
fn risks_draw_warnings() {
    let exception = |rest: &str| {
        format!(
            "{{apiVersion: usher.dev/v1, kind: Exception, metadata: {{name: e}}, spec: {{policies: [a], reason: r, {rest}}}}}"
        )
    };
    let risks = |spec: &str, other: &str| {
        problems(&[("a.yaml", &document("a", &format!("{spec}, mutate: [labels: {{a: b}}]"))), ("e.yaml", other)])
    };
    let narrow = "match: {kinds: [Pod], namespaces: [shop]}";
    assert_texts(&risks("priority: 0", ""), &["Warning a.yaml:1:59: this `Fail` policy covers pods in all namespaces"]);
    assert_texts(
        &risks(&format!("{narrow}, exclude: [{{objectSelector: {{matchLabels: {{skip: me}}}}}}]"), ""),
        &["any tenant can claim this exclusion"],
    );
    assert_texts(&risks(&format!("{narrow}, exclude: [{{names: [x], users: [ann]}}]"), ""), &[]);
    assert_texts(&risks(narrow, &exception("match: {names: [x]}")), &["any tenant can claim this exception"]);
    assert_texts(
        &risks(narrow, &exception("match: {users: [ann]}, expires: 2030-06-14")),
        &["expired after 2030-06-14"],
    );
}

#[test]
fn a_problem_on_a_huge_line_is_shown_by_its_place_alone() {
    let text = document("a", &format!("params: {{a: {}}}, mutate: [lables: {{}}]", "x".repeat(5_000)));
    let rendered = compile(&[("a.yaml", &text)]).err().unwrap().0[0].render();
    let rendered = anstream::adapter::strip_str(&rendered).to_string();
    let place = format!("a.yaml:1:{}", text.find("lables").unwrap() + 1);
    assert!(
        rendered.contains(&place) && rendered.contains("did you mean `labels`") && !rendered.contains("xx"),
        "{rendered}"
    );
}
