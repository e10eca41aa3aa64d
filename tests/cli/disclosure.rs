//! Which values usher lets out, and to whom.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::git::repository::Repository;
use crate::support::*;

const CANARY: &str = "canary7q";
const OF_SECRET: &str = r#"cluster.get("Secret", "shop", "source")"#;

/// For each kind, the fields that may get the canary, and its lists.
const KINDS: [(&str, &str, &str); 4] = [
    ("Secret", "data.password data.user stringData.password metadata.annotations.note", "metadata.finalizers"),
    ("ConfigMap", "data.password data.user metadata.annotations.note", "metadata.finalizers"),
    (
        "Pod",
        "spec.containers[0].env[name=PASSWORD].value spec.containers[*].image spec.containers[0].args[0] \
         spec.hostname metadata.annotations.note",
        "spec.containers[0].env spec.containers[0].args spec.containers",
    ),
    (
        "Deployment",
        "spec.template.spec.containers[0].env[name=PASSWORD].value spec.template.spec.containers[*].image",
        "spec.template.spec.containers[0].env spec.template.spec.containers",
    ),
];

fn object(random: &mut Random, kind: &str, name: &str) -> Value {
    let mut text = || if random.one_in(4) { "plain" } else { CANARY };
    let env = json!([{"name": "PASSWORD", "value": text()}, {"name": text(), "value": "1"}]);
    let pod =
        json!({"hostname": text(), "containers": [{"name": "app", "image": text(), "args": [text()], "env": env}]});
    let metadata = json!({"name": name, "namespace": "shop", "annotations": {"note": text()}, "finalizers": [text()]});
    let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
    match kind {
        "Secret" => {
            object["data"] = json!({"password": BASE64_STANDARD.encode(text()), "user": BASE64_STANDARD.encode(text())})
        }
        "ConfigMap" => object["data"] = json!({"password": text(), "user": text()}),
        "Pod" => object["spec"] = pod,
        _ => (object["apiVersion"], object["spec"]) = ("apps/v1".into(), json!({"template": {"spec": pod}})),
    }
    object
}

fn random_policy(random: &mut Random, name: &str) -> String {
    let (kind, fields, lists) = random.pick(&KINDS);
    let (field, list, reads_secret) = (random.word(fields), random.word(lists), random.one_in(3));
    let secret = format!("base64.decode({OF_SECRET}.data.password)");
    let others = [
        r#"cluster.get("ConfigMap", "shop", "source").data.password"#,
        r#"cluster.get("ConfigMap", "shop", input.object.metadata.annotations.note).data.user"#,
        "input.object.metadata.annotations.note",
        "input.object.metadata.annotations",
        "input.object.metadata.annotations.note == 1; [input.object]",
        "{input.object.metadata.annotations.note: x | some x in [1, 2]}",
    ];
    let code = if reads_secret { &secret } else { random.pick(&others) };
    let (computed, entry) = (json!({"$rego": code}), json!({"name": "PASSWORD", "value": {"$rego": code}}));
    let value = random.pick(&[json!("fixed"), computed.clone(), computed.clone()]);
    let pointer = format!(
        "/{}",
        field.replace("[name=PASSWORD]", ".0").replace("[*]", ".0").replace("[0]", ".0").replace('.', "/")
    );
    let mut steps = vec![
        json!({"set": {"path": field, "value": value}}),
        json!({"remove": field}),
        json!({"remove": list}),
        json!({"add": {"path": list, "value": computed}}),
        json!({"add": {"path": list, "key": "name", "value": entry}}),
        json!({"annotations": {"note": value}}),
        json!({"annotations": computed}),
        json!({"jsonPatch": [{"op": random.word("add replace"), "path": pointer, "value": value}]}),
        json!({"jsonPatch": [{"op": "copy", "from": pointer, "path": "/metadata/annotations/copy"}]}),
        json!({"forEach": list, "set": {"path": "workingDir", "value": {"$rego": "json.marshal(input.item)"}}}),
    ];
    let mut rules = vec![
        json!({"require": format!("{code}; false")}),
        json!({"forEach": list, "deny": "input.item != 0"}),
        json!({"deny": "[input.object]"}),
    ];
    // Elsewhere, labels, placement and an author's own words are for anyone to read.
    if reads_secret || kind == "Secret" {
        steps.push(json!({"labels": {"copy": computed}}));
        steps.push(json!({"set": {"path": field, "value": {"$rego": "input.object.missing"}}, "message": computed}));
        rules.push(json!({random.word("deny warn"): format!("json.marshal([input.object, {}])", if reads_secret { code } else { "0" })}));
        rules.push(json!({"require": "false", "message": computed}));
    }
    if reads_secret && kind == "Pod" {
        steps.extend([json!({"nodeSelector": {"pool": computed}}), json!({"tolerations": [{"key": computed}]})]);
    }
    let mut step = random.pick(&steps);
    step["onConflict"] =
        random.word(if step.get("remove").is_some() { "overwrite deny" } else { "keep overwrite deny" }).into();
    let mut spec = json!({
        "match": {"kinds": [kind]},
        "lookups": [if reads_secret { "Secret" } else { "ConfigMap" }],
        "mode": random.word("enforce enforce warn shadow"),
        "onError": random.word("deny allow allow"),
        "priority": random.up_to(1),
        "verify": false,
    });
    if random.one_in(4) {
        spec["validate"] = json!([random.pick(&rules)])
    } else {
        spec["mutate"] = json!([step])
    }
    format!(
        "---\n{}\n",
        json!({"apiVersion": "usher.dev/v1", "kind": "Policy", "metadata": {"name": name}, "spec": spec})
    )
}

fn leak(text: &str) -> Option<&str> {
    let once = BASE64_STANDARD.encode(CANARY);
    let forms = [BASE64_STANDARD.encode(&once), once, CANARY.into()];
    text.lines().find(|line| forms.iter().any(|form| line.contains(form.trim_end_matches('='))))
}

#[test]
fn no_value_reaches_a_log_an_audit_annotation_a_receipt_a_metric_the_status_a_report_or_a_plan() {
    let (mut random, repository, mut told_the_requester) = (Random::new(), Repository::new(), 0);
    let (dir, mut receipts) = (&repository.dir, 0);
    repository.commit(&[]);
    for _ in 0..25 {
        // Some combinations are refused at load.
        let policies: String = (0..14)
            .map(|number| random_policy(&mut random, &format!("p{number}")))
            .filter(|policy| {
                !dir.usher(&["eval", "-p"])
                    .arg(dir.write("one.yaml", policy))
                    .arg("none")
                    .run()
                    .stderr
                    .contains("one.yaml")
            })
            .collect();
        dir.write("policies/all.yaml", &policies);
        let kinds = KINDS.iter().flat_map(|(kind, ..)| [(kind, "source"), (kind, "other")]);
        let objects: Vec<Value> = kinds.map(|(kind, name)| object(&mut random, kind, name)).collect();
        dir.write("cluster.json", objects.iter().map(Value::to_string).collect::<String>());
        dir.write(
            "broken.yaml",
            format!("{{apiVersion: v1, kind: Secret, stringData: {{a: x, a: {CANARY}}}}}\n---\nb: [{CANARY}"),
        );

        let server = Server::start(
            dir.usher(&["serve", "--resources", "cluster.json", "--log-level", "debug"])
                .env("USHER_TRUST_CALLERS", "true"),
        );
        let (mut outputs, mut stored_objects) = (Vec::new(), String::new());
        for created in &objects {
            let mut review = admission_review(created);
            review["request"]["dryRun"] = random.one_in(2).into();
            if random.one_in(3) {
                review["request"]["operation"] = "UPDATE".into();
                review["request"]["oldObject"] = object(&mut random, created["kind"].as_str().unwrap(), "old");
            }
            // The result is sent again with an edit, so that its receipt is read too.
            let first = server.mutate(&review);
            let (stored, mut update) = (
                if first["allowed"] == true { patched(created, &first) } else { created.clone() },
                admission_review(created),
            );
            let mut edited = stored.clone();
            edited.pointer_mut("/spec/template/spec").into_iter().for_each(|spec| spec["subdomain"] = json!("a"));
            update["request"]["object"] = edited;
            json_patch::merge(&mut update, &json!({"request": {"operation": "UPDATE", "oldObject": stored}}));
            for holder in [&stored, &stored["spec"]["template"]] {
                let receipt = holder["metadata"]["annotations"]["usher.dev/changes"].as_str().unwrap_or_default();
                receipts += usize::from(!receipt.is_empty());
                // An entry that the object holds is known by its name.
                let is_held = stored.to_string().contains(&format!("\"name\":\"{CANARY}\""));
                outputs.push(if is_held { receipt.replace(&format!("[name={CANARY}]"), "") } else { receipt.into() });
            }
            stored_objects += &stored.to_string();
            for response in [first, server.validate(&review), server.mutate(&update)] {
                outputs.push(response["auditAnnotations"].to_string());
                told_the_requester += usize::from(leak(&response.to_string()).is_some());
            }
        }
        outputs.extend([server.get("/metrics").body, server.get("/status").body, server.stop().stderr]);
        dir.write("stored.json", stored_objects);
        outputs
            .push(dir.usher(&["audit", "--resources", "stored.json", "-p"]).arg(repo("policies/starter")).run().stdout);
        for command in [
            "audit -o table",
            "audit -o json",
            "audit -o policyreport",
            "plan -o text",
            "plan -o json",
            "plan -o markdown",
        ] {
            let more: &[&str] = if command.starts_with("plan") { &["--from", "HEAD"] } else { &[] };
            let output = dir
                .usher(&[])
                .args(command.split(' '))
                .args(more)
                .args(["--resources", "cluster.json", "--resources", "broken.yaml"])
                .run();
            assert!(output.stdout.contains("all.yaml"), "{output}");
            outputs.extend([output.stdout, output.stderr]);
        }
        assert_eq!(outputs.iter().find_map(|output| leak(output)), None, "under {policies}");
        repository.commit(&[]);
    }
    assert!(receipts > 20, "only {receipts} receipts were written");
    assert!(told_the_requester > 20, "the canary was quoted to the requester only {told_the_requester} times");
}

#[test]
fn a_storage_parameter_is_quoted_unless_it_may_be_a_credential() {
    let step = "mutate: [{storageParameters: {restUserKey: x, pool: x}, onConflict: deny}]";
    let parameters = json!({"restUserKey": CANARY, "pool": "fast"});
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "a"}, "parameters": parameters});
    let policy = policy("a", &format!("match: {{kinds: [StorageClass]}}, {step}"));
    let dir = Scratch::with(&[("policies/a.yaml", &policy), ("class.json", &class.to_string())]);
    let audit =
        dir.usher(&["audit", "--resources", "class.json"]).run().says("parameters.pool is fast").says("restUserKey");
    assert_eq!(leak(&audit.stdout), None);
}

#[test]
fn a_looked_up_secrets_data_is_read_only_where_callers_are_trusted() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"password": BASE64_STANDARD.encode(CANARY)}});
    let mut stored = secret.clone();
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": secret.to_string()});
    stored["metadata"] =
        json!({"name": "source", "namespace": "shop", "labels": {"team": "a"}, "annotations": applied});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, "spec": {}});
    let copied = |code: &str, flags: &[&str]| {
        let step = json!({"annotations": {"copy": {"$rego": code.replace('$', OF_SECRET)}}});
        let policy = policy("copy", &format!("match: {{kinds: [Pod]}}, lookups: [Secret], mutate: [{step}]"));
        let dir = Scratch::with(&[("policies/a.yaml", &policy), ("secret.json", &stored.to_string())]);
        let server = Server::start(dir.usher(&["serve", "--resources", "secret.json"]).args(flags));
        let response = server.mutate(&admission_review(&pod));
        match response["status"]["message"].as_str() {
            Some(refusal) => refusal.to_owned(),
            None => patched(&pod, &response)["metadata"]["annotations"]["copy"].to_string(),
        }
    };
    for code in [
        "$.data.password",
        "json.marshal($)",
        r#"object.get($, ["data", "password"], "none")"#,
        r#"concat("", [value | walk($, [_, value]); is_string(value)])"#,
        r#"concat("", [field.password | some field in $])"#,
        r#"cluster.list("Secret", "")[0][concat("", ["da", "ta"])].password"#,
    ] {
        assert!(copied(code, &[]).contains("serve with --client-ca, or with --trust-callers"), "{code}");
        assert!(leak(&copied(code, &["--trust-callers"])).is_some(), "{code}");
    }
    assert_eq!(copied("$.metadata.labels.team", &[]), r#""a""#);
    assert_eq!(leak(&copied("json.marshal($.metadata)", &[])), None);
}
