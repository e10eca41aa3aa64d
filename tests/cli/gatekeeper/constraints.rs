use super::*;

fn web() -> Value {
    pod(json!({"name": "web", "namespace": "shop", "labels": {"app": "web"}}))
}

#[test]
fn each_violation_is_a_denial_by_the_constraint() {
    let result = evaluate(&with_constraint("{parameters: {keys: [app, team, tier]}}"), &web(), &[]);
    let denial = |key| json!({"policy": "owners", "message": format!("add the label {key}")});
    assert_eq!(result["denials"], json!([denial("team"), denial("tier")]));
    assert_eq!(messages(&evaluate(&with_constraint("{}"), &web(), &[])), ["add the label team"]);
}

#[test]
fn every_match_field_selects_as_in_gatekeeper() {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "web"}});
    let objects = [web(), pod(json!({"generateName": "web-", "namespace": "lab"})), namespace("shop", json!({})), node];
    for (condition, expected) in [
        ("kinds: [{apiGroups: [''], kinds: [Pod]}]", [true, true, false, false]),
        ("kinds: [{apiGroups: [apps], kinds: ['*']}, {kinds: [Node]}]", [false, false, false, true]),
        ("scope: Cluster", [false, false, true, true]),
        ("scope: Namespaced", [true, true, false, false]),
        ("namespaces: ['sh*']", [true, false, true, true]),
        ("excludedNamespaces: ['*op']", [false, true, false, true]),
        ("labelSelector: {matchLabels: {app: web}}", [true, false, false, false]),
        ("namespaceSelector: {matchExpressions: [{key: tier, operator: Exists}]}", [false, true, false, true]),
        ("name: web", [true, false, false, true]),
        ("name: 'web-*'", [false, true, false, false]),
        ("source: Generated", [false; 4]),
    ] {
        let dir = with_constraint(&format!("{{match: {{{condition}}}}}"));
        dir.write("cluster/shop.json", namespace("shop", json!({})).to_string());
        dir.write("cluster/lab.json", namespace("lab", json!({"tier": "test"})).to_string());
        let is_refused =
            |object| messages(&evaluate(&dir, object, &["--resources", "cluster"])) == ["add the label team"];
        assert_eq!(objects.each_ref().map(is_refused), expected, "{condition}");
    }
}

#[test]
fn a_missing_namespace_is_an_error() {
    let dir = with_constraint("{match: {namespaceSelector: {matchLabels: {tier: live}}}}");
    dir.usher(&["eval", "-"]).stdin(web().to_string()).run().exits(2).says("Namespace shop was not given");
}

#[test]
fn actions_deny_warn_or_only_record() {
    let scoped = |point| {
        format!(
            "scoped, scopedEnforcementActions: [{{action: deny, enforcementPoints: [{{name: {point}.gatekeeper.sh}}]}}]"
        )
    };
    for (action, is_allowed, warnings) in [
        ("deny".into(), false, 0),
        ("warn".into(), true, 1),
        ("dryrun".into(), true, 0),
        (scoped("validation"), false, 0),
        (scoped("audit"), true, 0),
    ] {
        let dir = with_constraint(&format!("{{enforcementAction: {action}}}"));
        let answer = Server::start(dir.usher(&["serve"])).validate(&admission_review(&web()));
        let seen = (answer["allowed"].as_bool(), answer["warnings"].as_array().map_or(0, Vec::len));
        assert_eq!(seen, (Some(is_allowed), warnings), "{action}");
        assert_eq!(evaluate(&dir, &web(), &["--enforce"])["allowed"], false, "{action}");
    }
}

#[test]
fn exceptions_and_a_config_take_requests_out() {
    for document in [
        "apiVersion: usher.dev/v1\nkind: Exception\nmetadata: {name: old}\n\
         spec: {policies: [owners], match: {namespaces: [shop]}, reason: moving}",
        "apiVersion: config.gatekeeper.sh/v1alpha1\nkind: Config\nmetadata: {name: config}\n\
         spec: {match: [{excludedNamespaces: ['sh*'], processes: [webhook]}]}",
    ] {
        let dir = with_constraint("{}");
        dir.write("policies/out.yaml", document);
        assert_eq!(evaluate(&dir, &web(), &[])["allowed"], true);
        assert_eq!(evaluate(&dir, &pod(json!({"name": "web"})), &[])["allowed"], false);
    }
}

#[test]
fn only_templates_that_ask_for_it_see_a_deletion() {
    let dir = with_templates(&["labels.yaml", "protected.yaml"]);
    dir.write("policies/owners.yaml", constraint("{}"));
    dir.write("shop.json", namespace("shop", json!({"tier": "live"})).to_string());
    let flags = ["--operation", "DELETE", "--resources", "shop.json"];
    assert_eq!(evaluate(&dir, &web(), &flags)["allowed"], true);
    let protected = pod(json!({"name": "db", "namespace": "shop", "labels": {"protected": "yes"}}));
    let review = json!({"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview",
        "request": {"operation": "DELETE", "oldObject": protected}});
    assert_eq!(messages(&evaluate(&dir, &protected, &flags)), ["Pod db is protected in live"]);
    assert_eq!(messages(&evaluate(&dir, &review, &flags[2..])), ["Pod db is protected in live"]);
}

fn host(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "shop"}, "data": {"host": "a"}})
}

#[test]
fn the_inventory_is_what_was_given_and_libraries_stay_apart() {
    let dir = with_templates(&["labels.yaml", "hosts.yaml"]);
    dir.write("policies/owners.yaml", constraint("{parameters: {verb: set}}"));
    dir.write("first.json", host("first").to_string());
    assert_eq!(messages(&evaluate(&dir, &host("second"), &[])), ["set the label team"]);
    let result = evaluate(&dir, &host("second"), &["--resources", "first.json"]);
    assert_eq!(messages(&result), ["the host is taken by shop/first", "set the label team"]);
}

#[test]
fn explain_names_the_condition_that_failed() {
    let dir = with_constraint("{match: {excludedNamespaces: [shop]}}");
    dir.usher(&["explain", "-"]).stdin(web().to_string()).ok().says("excludedNamespaces: shop is excluded");
}

#[test]
fn plan_shows_what_a_new_constraint_would_refuse() {
    let dir = with_constraint("{match: {namespaces: [other]}}");
    for args in [
        &["init", "-q"][..],
        &["add", "."],
        &["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "Start"],
    ] {
        tool("git", args).cwd(dir.path()).ok();
    }
    dir.write("policies/owners.yaml", constraint("{match: {namespaces: [shop]}}"));
    dir.usher(&["plan", "--from", "HEAD", "--exit-code", "-"])
        .stdin(web().to_string())
        .run()
        .exits(1)
        .says("Pod shop/web")
        .says("refused")
        .says("owners");
}

#[test]
fn what_cannot_run_is_refused_at_load() {
    let template = |target: &str| {
        format!(
            "apiVersion: templates.gatekeeper.sh/v1\nkind: ConstraintTemplate\nmetadata: {{name: t}}\nspec:\n  \
             crd: {{spec: {{names: {{kind: T}}}}}}\n  targets:\n    - target: admission.k8s.gatekeeper.sh\n      {target}"
        )
    };
    let rego =
        |body| template(&format!("rego: |\n        package t\n        violation[{{\"msg\": \"no\"}}] {{ {body} }}"));
    for (document, reason) in [
        (template("code: [{engine: K8sNativeValidation, source: {}}]"), "only CEL is not supported"),
        (template("rego: package t"), "no rule `violation`"),
        (rego("external_data({})"), "external data"),
        (rego("cuont([]) > 0"), "bad.yaml:10:36"),
        (rego("data.lib.words.advice(1)"), "only its own `libs`"),
        (constraint("{parameters: {keys: team}}"), "wants a list"),
        (constraint("{parameters: {verb: drop}}"), r#"one of ["add","set"]"#),
        (constraint("{parameters: {kyes: []}}"), "did you mean `keys`?"),
        (constraint("{match: {namespace: [a]}}"), "did you mean `namespaces`?"),
        (constraint("{enforcementAction: block}"), "unknown action `block`"),
        (constraint("{}").replace("NeedsLabels", "NeedLabels"), "did you mean `NeedsLabels`?"),
        (format!("{0}---\n{0}", constraint("{}")), "another NeedsLabels has this name"),
        ("apiVersion: expansion.gatekeeper.sh/v1alpha1\nkind: ExpansionTemplate".into(), "`spec` is missing"),
    ] {
        let dir = with_templates(&["labels.yaml"]);
        dir.write("policies/bad.yaml", document);
        dir.usher(&["check"]).run().exits(1).says(reason);
    }
}

#[test]
fn gator_suites_pass_and_fail_by_their_assertions() {
    let dir = with_constraint("{parameters: {keys: [team, tier]}}");
    let hosts = std::fs::read(repo("tests/data/gatekeeper/hosts.yaml")).unwrap();
    dir.write("policies/hosts.yaml", hosts);
    dir.write("suite/web.json", web().to_string());
    dir.write("suite/first.json", host("first").to_string());
    dir.write("suite/second.json", host("second").to_string());
    dir.write("suite/invalid.yaml", constraint("{parameters: {keys: 1}}"));
    let suite = "apiVersion: test.gatekeeper.sh/v1alpha1\nkind: Suite\ntests:
      - name: labels
        template: ../policies/labels.yaml
        constraint: ../policies/owners.yaml
        cases:
          - {name: bare, object: web.json, assertions: [{violations: 2}, {violations: 1, message: 'team$'}]}
          - {name: later, object: absent.json, skip: true}
      - {name: invalid, template: ../policies/labels.yaml, constraint: invalid.yaml, invalid: true}
      - name: hosts
        template: ../policies/hosts.yaml
        constraint: ../policies/hosts.yaml
        cases:
          - {name: alone, object: second.json, assertions: [{violations: no}]}
          - {name: taken, object: second.json, inventory: [first.json], assertions: [{violations: yes}]}\n";
    dir.write("suite/suite.yaml", suite);
    dir.usher(&["test", "suite/suite.yaml"]).ok().says("4 passed");
    dir.write("suite/suite.yaml", suite.replace("violations: yes", "violations: no"));
    dir.usher(&["test", "suite/suite.yaml"]).run().exits(1).says("expected 0 violations, found 1: the host is taken");
}

#[test]
fn a_namespace_that_is_excluded_from_sync_is_not_in_the_inventory() {
    let dir = with_templates(&["hosts.yaml"]);
    let template = dir.read("policies/hosts.yaml");
    let of_namespaces = "other := data.inventory.cluster.v1.Namespace[name]; namespace := name";
    let template = template.replace("other := data.inventory.namespace[namespace].v1.ConfigMap[name]", of_namespaces);
    dir.write(
        "policies/namespaces.yaml",
        template.replace("niquehost", "niquename").replace("UniqueHost", "UniqueName").replace("one-host", "one-name"),
    );
    let mut shop = namespace("shop", json!({}));
    shop["data"] = json!({"host": "a"});
    dir.write("cluster.json", format!("{}{shop}", host("first")));
    let result = || evaluate(&dir, &host("second"), &["--resources", "cluster.json"]);
    assert_eq!(messages(&result()), ["the host is taken by shop/first", "the host is taken by shop/shop"]);
    let spec = json!({"match": [{"processes": ["sync"], "excludedNamespaces": ["sh*"]}]});
    let config = json!({"apiVersion": "config.gatekeeper.sh/v1alpha1", "kind": "Config", "metadata": {"name": "config"}, "spec": spec});
    dir.write("policies/config.json", config.to_string());
    assert_eq!(result()["allowed"], true);
}

#[test]
fn a_templates_source_may_lie_beside_it() {
    let dir = with_templates(&["hosts.yaml"]);
    dir.write("policies/src.rego", "package uniquehost\nviolation[name] { data.inventory.cluster.v1.Node[name] }\n");
    dir.usher(&["check"]).ok().says("ok: 1 policy");
}
