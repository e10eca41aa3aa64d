use super::*;

const PODS: &str = "kinds: [{apiGroups: [''], kinds: [Pod]}]";
const TO_PODS: &str = "templateSource: spec.template, generatedGVK: {group: '', version: v1, kind: Pod}";
const TO_JOBS: &str = "templateSource: spec.jobTemplate, generatedGVK: {group: batch, version: v1, kind: Job}";

fn expansion(name: &str, group: &str, kinds: &str, rest: &str) -> String {
    let spec = format!("{{applyTo: [{{groups: [{group}], versions: [v1], kinds: [{kinds}]}}], {rest}}}");
    format!(
        "---\napiVersion: expansion.gatekeeper.sh/v1alpha1\nkind: ExpansionTemplate\nmetadata: {{name: {name}}}\nspec: {spec}\n"
    )
}

fn workload(kind: &str) -> Value {
    let spec = json!({"template": {"metadata": {"labels": {"app": "web"}}, "spec": pod(json!({}))["spec"]}});
    let (version, spec) = match kind {
        "CronJob" => ("batch/v1", json!({"jobTemplate": {"spec": spec}})),
        "Job" => ("batch/v1", spec),
        _ => ("apps/v1", spec),
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web", "namespace": "shop"}, "spec": spec})
}

/// `refused` for the workload itself, or else the words with which its warning starts.
fn verdict(dir: &Scratch, kind: &str) -> String {
    let result = evaluate(dir, &workload(kind), &[]);
    if messages(&result) == ["its pods: add the label team"] {
        return "refused".into();
    }
    result["warnings"][0].as_str().unwrap_or_default().split(':').next().unwrap().into()
}

#[test]
fn the_actions_and_the_source_decide_whether_a_workload_is_refused() {
    let audit_only =
        "scoped, scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: audit.gatekeeper.sh}]}]";
    for (source, own_action, action, expected) in [
        ("All", "deny", "", "refused"),
        ("All", "deny", "warn", "its pods will be refused"),
        ("All", "warn", "", "its pods"),
        ("All", "dryrun", "deny", "refused"),
        ("All", audit_only, "deny", ""),
        ("Original", "deny", "", "its pods will be refused"),
        ("Generated", "deny", "", "refused"),
        ("Generated", "deny", "warn", "its pods"),
    ] {
        let dir = with_constraint(&format!("{{match: {{{PODS}, source: {source}}}, enforcementAction: {own_action}}}"));
        // Gatekeeper's own example has listed kinds under a group that does not have them.
        let rest = format!("{TO_PODS}, enforcementAction: '{action}'");
        dir.write("policies/expand.yaml", expansion("workloads", "apps", "Deployment, Job", &rest));
        dir.usher(&["check", "--strict"]).ok();
        assert_eq!(verdict(&dir, "Deployment"), expected, "{source}, {own_action}, {action}");
        for kind in ["StatefulSet", "Job"] {
            assert_ne!(verdict(&dir, kind), "refused");
        }
        let is_pod_refused = evaluate(&dir, &pod(json!({"name": "web"})), &[])["allowed"] == false;
        assert_eq!(is_pod_refused, source != "Generated" && own_action == "deny");
    }
}

#[test]
fn a_cron_job_is_expanded_directly_or_through_its_job() {
    let dir = with_constraint(&format!("{{match: {{{PODS}}}}}"));
    let (to_jobs, to_pods) = (expansion("a", "batch", "CronJob", TO_JOBS), expansion("b", "batch", "Job", TO_PODS));
    let direct = expansion("c", "batch", "CronJob", &TO_PODS.replace("spec.", "spec.jobTemplate.spec."));
    for (templates, is_refused) in [(to_jobs.clone(), false), (to_jobs + &to_pods, true), (direct, true)] {
        dir.write("policies/expand.yaml", &templates);
        assert_eq!(verdict(&dir, "CronJob") == "refused", is_refused, "{templates}");
    }
}

#[test]
fn a_mutator_for_generated_pods_stands_in_for_another_webhook() {
    let dir = with_constraint(&format!("{{match: {{{PODS}}}}}"));
    let spec = "{match: {source: Generated}, location: metadata.labels.team, parameters: {assign: {value: a}}}";
    let mutator = format!(
        "{{apiVersion: mutations.gatekeeper.sh/v1, kind: AssignMetadata, metadata: {{name: team}}, spec: {spec}}}"
    );
    dir.write("policies/team.yaml", mutator);
    dir.usher(&["check"]).ok().says("this matches nothing");
    dir.write("policies/expand.yaml", expansion("workloads", "apps", "Deployment", TO_PODS));
    dir.usher(&["check", "--strict"]).ok();
    let result = evaluate(&dir, &workload("Deployment"), &[]);
    assert_eq!((&result["allowed"], &result["patch"]), (&json!(true), &json!([])));
    assert_eq!(messages(&evaluate(&dir, &pod(json!({"name": "web"})), &[])), ["add the label team"]);
}

#[test]
fn a_constraint_for_generated_pods_registers_only_the_expanded_workloads() {
    let dir = with_constraint(&format!("{{match: {{{PODS}, source: Generated}}}}"));
    dir.write("policies/expand.yaml", expansion("workloads", "apps", "Deployment", TO_PODS));
    let configurations = yaml_documents(&dir.usher(&["manifests", "--only", "webhooks"]).ok().stdout);
    let [webhook] = &configurations[1]["webhooks"].as_array().unwrap()[..] else { panic!("{configurations:?}") };
    let resources = Value::from_iter(webhook["rules"].as_array().unwrap().iter().map(|rule| rule["resources"].clone()));
    assert_eq!((resources, &webhook["failurePolicy"]), (json!([["deployments"]]), &json!("Ignore")));
}

#[test]
fn what_usher_cannot_expand_is_an_error() {
    for (template, reason) in [
        (expansion("a", "argoproj.io", "Rollout", TO_PODS), "argoproj.io/v1/Rollout is not a built-in workload"),
        (expansion("a", "apps", "Deploymnet", TO_PODS), "Deploymnet is not a built-in workload"),
        (expansion("a", "batch", "CronJob", TO_PODS), "not where a CronJob describes its Pod"),
        (expansion("a", "apps", "Deployment", TO_JOBS), "a Deployment makes no Job"),
        (expansion("a", "apps", "'*'", TO_PODS), "without `*`"),
        (expansion("a", "apps", "Deployment", &format!("{TO_PODS}, enforcementAction: block")), "unknown action"),
    ] {
        let dir = with_constraint("{}");
        dir.write("policies/expand.yaml", template);
        dir.usher(&["check"]).run().exits(1).says(reason);
    }
}

#[test]
fn a_gator_suite_expands_its_objects() {
    let dir = with_constraint(&format!("{{match: {{{PODS}, name: web-job-pod, source: Generated}}}}"));
    let templates = expansion("jobs", "batch", "CronJob", TO_JOBS) + &expansion("pods", "batch", "Job", TO_PODS);
    dir.write("suite/expand.yaml", templates);
    dir.write("suite/web.json", workload("CronJob").to_string());
    let test = |expansion: &str, assertion: &str| {
        format!(
            "{{name: a, template: ../policies/labels.yaml, constraint: ../policies/owners.yaml, {expansion} \
             cases: [{{name: web, object: web.json, assertions: [{assertion}]}}]}}"
        )
    };
    let implied = "{violations: 1, message: '^.Implied by pods. add the label team$'}";
    let tests = [test("expansion: expand.yaml,", implied), test("", "{violations: no}")].join(", ");
    dir.write(
        "suite/suite.yaml",
        format!("{{apiVersion: test.gatekeeper.sh/v1alpha1, kind: Suite, tests: [{tests}]}}"),
    );
    dir.usher(&["test", "suite/suite.yaml"]).ok().says("2 passed, 0 failed");
}

#[test]
fn an_audit_finds_what_a_trial_for_generated_pods_would_refuse_and_says_what_it_cannot_judge() {
    let audit = |spec: &str| {
        let dir = with_constraint(spec);
        dir.write("policies/expand.yaml", expansion("workloads", "apps", "Deployment", TO_PODS));
        dir.write("stored.json", workload("Deployment").to_string());
        dir.usher(&["audit", "--resources", "stored.json"]).run()
    };
    audit(&format!("{{match: {{{PODS}, source: Generated}}, enforcementAction: dryrun}}"))
        .exits(1)
        .says("Deployment/web   violation (shadow)");
    audit(&format!("{{match: {{{PODS}, namespaceSelector: {{matchLabels: {{a: b}}}}}}}}"))
        .exits(2)
        .says("the audit is incomplete: Deployment shop/web");
}
