//! `usher check` finds what the kinds' schemas show cannot work, and nothing else.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::*;

const CLUSTER_SCHEMA: &str = "{type: object, properties: {spec: {type: object, properties: {instances: {type: integer}, \
    extra: {type: object, x-kubernetes-preserve-unknown-fields: true}, affinity: {type: object, properties: {tolerations: {type: array}}}}}}}";

/// A policy for these kinds, beside a CRD and this Rego in the package `lib`.
fn source(kinds: &str, spec: &str, rego: &str) -> Scratch {
    let cluster = json!({"apiVersion": "example.com/v1", "kind": "Cluster", "metadata": {"namespace": "a"}});
    Scratch::with(&[
        ("policies/a.yaml", &policy("a", &format!("failurePolicy: Ignore, match: {{kinds: {kinds}}}, {spec}"))),
        ("policies/crd.json", &crd_for(&cluster, CLUSTER_SCHEMA).to_string()),
        ("policies/lib.rego", &format!("package lib\n\n{rego}\n")),
    ])
}

/// Only `check` fails for it: the policy still loads.
#[track_caller]
fn assert_found(dir: &Scratch, parts: &[&str]) {
    let problems = dir.usher(&["check", "-o", "json"]).run().exits(1).json();
    let text =
        format!("{} {}", problems[0]["message"].as_str().unwrap(), problems[0]["help"].as_str().unwrap_or_default());
    assert!(problems[1].is_null() && parts.iter().all(|part| text.contains(part)), "{parts:?}: {problems:#}");
    dir.usher(&["manifests"]).ok();
}

fn rule(code: &str) -> String {
    let for_each = if code.contains("input.item") { "forEach: containers, " } else { "" };
    format!("params: {{banned: [a], most: 3, least: false}}, validate: [{{{for_each}deny: {}}}]", json!(code))
}

#[test]
fn rego_that_cannot_work_is_found() {
    for (kinds, code, reason, advice) in [
        ("[Pod]", "not input.object.spec.hostNetwrok", "a Pod has no field `hostNetwrok`", "`hostNetwork`"),
        ("[Pod]", "input.item.securityContext.priviledged", "no field `priviledged`", "`privileged`"),
        ("[Pod]", "count(input.params.baned) > 0", "`params` has no field `baned`", "`banned`"),
        ("[Pod]", r#"input.object.spec.hostNetwork == "true""#, "can never hold", "without quotes"),
        ("[Deployment]", "input.object.spec.hostNetwork", "a Deployment has no field", "`template.spec.hostNetwork`"),
        ("[Pod]", r#"startswith(input.item.image, ["a/", "b/"])"#, "takes a string", "any_prefix_match"),
        ("[Pod, Job]", "input.oldObject.spec.paused", "neither a Job nor a Pod", ""),
        ("[Pod]", "input.namespace.metadata.lables.a", "a Namespace has no field", "`labels`"),
        ("[Pod]", r#"input.namespace == "prod""#, "compares an object with a string", ""),
        ("[Pod]", r#"input.request.kind == "Pod""#, "compares an object with a string", ""),
        ("[Pod]", "input.request.userinfo.username", "no field `userinfo`", "`userInfo`"),
        ("[Pod]", r#"input.request.operation == "Create""#, "is never", "`CREATE`"),
        ("[Pod]", r#"input.item.imagePullPolicy != "always""#, "always holds", "`Always`"),
        ("[Pod]", "input.item.resources.limits.cpu > 2", "compares types", "units.parse"),
        ("[Pod]", "input.object.spec.containers.image", "no field `image`", "this is a list"),
        ("[Pod]", r#"object.get(input.object, ["spec", "hostPid"], false)"#, "no field `hostPid`", "`hostPID`"),
        ("[Pod]", "[c | some c in input.object.spec.containers; c.imag] != []", "no field `imag`", "`image`"),
        ("[example.com/Cluster]", "input.object.spec.instance > 3", "a Cluster has no field", "`instances`"),
    ] {
        assert_found(&source(kinds, &rule(code), ""), &[reason, advice]);
    }
    assert_found(&source("[Pod]", "validate: [deny: input.item.tty]", ""), &["undefined without `forEach`"]);
    assert_found(
        &source("[Pod]", "validate: [{deny: input.item.tty, forEach: spec.contaners}]", ""),
        &["`containers`"],
    );
}

#[test]
fn a_path_is_followed_through_variables_rules_and_functions() {
    let rego = "all := array.concat(input.object.spec.containers, object.get(input.object.spec, \"initContainers\", []))\n\n\
        is_root(context) if context.runAsUsr == 0\n\nbad if {\n\tsome each in all\n\town := each.securityContext\n\tis_root(own)\n}";
    let output = source("[Pod]", &rule("data.lib.bad"), rego).usher(&["check"]).run().exits(1);
    output.says("lib.rego:5:29").says("^^^^^^^^\n").says("did you mean `runAsUser`?");
}

#[test]
fn steps_that_cannot_work_are_found() {
    for (kinds, step, reason) in [
        ("[CronJob]", "set: {path: spec.template.spec.hostname, value: a}", "`at: pod`"),
        ("[Deployment]", "set: {path: spec.hostname, value: a}", "`template.spec.hostname`"),
        ("[Pod]", "set: {path: spec.priorityClasName, value: {$rego: input.request.name}}", "`priorityClassName`"),
        ("[Pod]", "set: {path: spec.securityContext, value: {runAsUsr: 1}}, onConflict: overwrite", "`runAsUser`"),
        ("[Pod]", "jsonPatch: [{op: add, path: /spec/hostnme, value: a}]", "`hostname`"),
        ("[Pod]", "remove: spec.hostPid", "`hostPID`"),
        ("[example.com/Cluster]", "set: {path: spec.instance, value: 1}", "`instances`"),
        ("[example.com/Cluster]", "at: [spec], tolerations: [{operator: Exists}]", "has no field for this in `spec`"),
        ("[Deployment]", "set: {path: spec.minReadySeconds, value: '10'}", "without quotes"),
        ("[postgres.cnpg.io/Cluster]", "labels: {a: b}", "did you mean `postgresql.cnpg.io/Cluster`?"),
        ("[example.com/v2/Cluster]", "labels: {a: b}", "not served in the version `v2`"),
        ("[Pod]", "annotations: {a: '{{request.namespace}}'}", "no `{{ }}` variables"),
        ("[Pod]", "remove: 'spec.nodeSelector[*]'", "`.*` for every key"),
        ("[Pod]", "remove: 'spec.volumes[hostPath=*]'", "`remove: .`"),
        ("[Pod]", "set: {path: spec.enableServiceLinks, value: false}", "overwriteDefault"),
        ("[Pod]", "forEach: containers, set: {path: imagePullPolicy, value: Always}", "overwriteDefault"),
        ("[Deployment]", "set: {path: spec.revisionHistoryLimit, value: 2}", "overwriteDefault"),
        (
            "[Job]",
            "set: {path: spec.backoffLimit, value: 2}}, {set: {path: spec.ttlSecondsAfterFinished, value: 9}",
            "overwriteDefault",
        ),
        ("[Pod]", "forEach: containers, set: {path: livenessProbe.periodSeconds, value: 5}", "overwriteDefault"),
        ("[Job]", "set: {path: spec.suspend, value: true}", "overwriteDefault"),
        ("[Service]", "set: {path: spec.externalTrafficPolicy, value: Local}", "overwriteDefault"),
        ("[Pod], operations: [UPDATE]", "labels: {a: b}", "a stored pod gets nothing new"),
        ("[Pod]", "set: {path: status.message, value: a}", "does not change a pod's status"),
        ("[Pod], subresources: [status]", "set: {path: status.message, value: a}", "does not change a pod's status"),
        ("[Node], operations: [CREATE]", "labels: {a: b}", "does not see a node join"),
        ("[Node], groups: ['system:nodes']", "labels: {a: b}", "never sees a Node"),
        ("[MutatingWebhookConfiguration]", "labels: {a: b}", "its own admission configuration"),
        ("[Pod], namespaces: [kube-system]", "labels: {a: b}", "never runs"),
    ] {
        assert_found(&source(kinds, &format!("mutate: [{{{step}}}]"), ""), &[reason]);
    }
}

#[test]
fn what_cannot_be_known_or_is_right_for_some_kind_is_not_reported() {
    let library = "spec := input.object.spec if input.object.kind == \"Pod\"\n\n\
        spec := input.object.spec.template.spec if input.object.kind == \"Deployment\"\n\n\
        spec := input.object.spec.jobTemplate.spec.template.spec if input.object.kind == \"CronJob\"\n\n\
        size(value) := value if is_number(value)\n\nsize(value) := count(value) if is_string(value)\n\n\
        half(value) := value / 2 if is_number(value)\n\nhalf(value) := lower(value) if not is_number(value)\n\n\
        text(value) := lower(value) if {\n\ttype_name(value) == \"string\"\n} else := format_int(value, 10)\n\n\
        is_on(value) if value == true\n\nis_on(value) if value == \"true\"\n\n\
        is_risky(context) if context.privileged\n\nis_risky(context) if context.fsGroup == 0";
    for (kinds, code) in [
        ("[Pod, Deployment]", "input.object.spec.hostNetwork"),
        ("[Pod]", "data.lib.spec.hostNetwork"),
        ("[Pod]", "data.lib.size(input.item.image) > data.lib.half(input.params.most)"),
        ("[Pod]", "input.object.metadata.labels.anything == input.item.resources.limits.gpu"),
        ("[Pod]", "json.unmarshal(input.object.metadata.annotations.a).anything"),
        ("[Pod]", r#"object.get(input.params, "optional", false)"#),
        ("[Pod]", r#"input.item.ports[_].containerPort in {80, "http"}"#),
        ("[Pod]", "input.item.targetContainerName"),
        ("[Pod]", "data.lib.text(input.item.securityContext.runAsUser)"),
        ("[Pod]", "data.lib.is_on(input.object.spec.hostPID)"),
        ("[Pod]", "data.lib.is_risky(input.item.securityContext)"),
        ("[Pod]", "not input.params.disabled; input.object.spec.hostPID"),
        ("[Pod]", r#"input.params.banned == "*""#),
        ("[Pod]", "input.params.least != false; input.object.spec.priority < input.params.least"),
        (
            "[Deployment]",
            r#"object.get(input.object.spec, "containers", input.object.spec.template.spec.containers)[0].tty"#,
        ),
        ("[Pod]", "input.object.spec.affinity != null"),
        ("[Service]", r#"input.object.spec.ports[_].targetPort == "web""#),
        ("[Pod], subresources: [exec], operations: [CONNECT]", "input.object.command[0] == \"sh\""),
        ("[Deployment], subresources: [scale]", "input.object.spec.replicas > 3"),
        ("[example.com/Cluster]", "input.object.spec.extra.anything"),
        ("[example.com/Unknown]", "input.object.spec.anything"),
    ] {
        source(kinds, &rule(code), library).usher(&["check", "--strict"]).ok();
    }
    for (kinds, step) in [
        ("[Pod]", "set: {path: spec.priorityClassName, value: a}"),
        ("[Pod]", "annotations: {summary: '{{ $labels.instance }}'}"),
        ("[Deployment]", "at: pod, set: {path: enableServiceLinks, value: false}"),
        ("[Pod, CronJob]", "at: pod, remove: hostPID"),
        ("[ConfigMap]", "set: {path: data.page, value: '{{request.path}}'}"),
        ("[StatefulSet]", "set: {path: spec.updateStrategy.rollingUpdate.partition, value: 1}"),
        ("[HorizontalPodAutoscaler]", "set: {path: spec.behavior.scaleUp.selectPolicy, value: Min}"),
        ("[Pod]", "remove: spec.dnsPolicy}, {set: {path: spec.dnsPolicy, value: Default}"),
        (
            "[Pod]",
            "forEach: containers, set: {path: livenessProbe.tcpSocket.port, value: 80}}, {forEach: containers, set: {path: livenessProbe.periodSeconds, value: 5}",
        ),
        (
            "[Service]",
            "set: {path: spec.type, value: NodePort}, onConflict: overwrite}, {set: {path: spec.externalTrafficPolicy, value: Local}",
        ),
        (
            "[Pod]",
            "jsonPatch: [{op: add, path: /spec/tmp, value: a}, {op: move, from: /spec/tmp, path: /spec/hostname}]",
        ),
        ("[Deployment]", "set: {path: spec.minReadySeconds, value: 10}"),
        ("[example.com/Cluster]", "at: [spec.affinity], tolerations: [{operator: Exists}]"),
    ] {
        source(kinds, &format!("mutate: [{{{step}}}]"), "").usher(&["check", "--strict"]).ok();
    }
}

#[test]
fn a_kind_or_version_that_may_yet_exist_draws_a_warning() {
    for (kinds, reason) in [
        ("[batch/v1beta1/CronJob]", "not served in the version `v1beta1`"),
        ("[networking.k8s.io/Ingres]", "did you mean `Ingress`?"),
    ] {
        source(kinds, "mutate: [labels: {a: b}]", "").usher(&["check"]).ok().says(reason);
    }
}

#[test]
fn in_a_gatekeeper_template_it_is_a_warning() {
    let rego = "package a\nviolation[{\"msg\": \"no\"}] { input.review.object.spec.hostNetwrok }";
    let spec = json!({"crd": {"spec": {"names": {"kind": "A"}}}, "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": rego}]});
    let template = json!({"apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate", "metadata": {"name": "a"}, "spec": spec});
    let constraint = "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: A, metadata: {name: a}, spec: {match: {kinds: [{apiGroups: [''], kinds: [Pod]}]}}}";
    let dir =
        Scratch::with(&[("policies/template.json", &template.to_string()), ("policies/constraint.yaml", constraint)]);
    dir.usher(&["check"]).ok().says("warning: a Pod has no field `hostNetwrok`");
}

fn files(folder: &Path) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn add_field_names(schema: &Value, names: &mut BTreeSet<String>) {
    names.extend(schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().cloned()));
    let parts = schema
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
        .chain(schema.as_array().into_iter().flatten());
    parts.for_each(|part| add_field_names(part, names));
}

/// The end of each name of a schema's field in a reference, a step's path or the keys of an `object.get`.
fn field_name_ends(text: &str, known: &BTreeSet<String>) -> Vec<usize> {
    let code = [
        // Comments, messages, imports, settings, calls and label keys name no fields.
        r"(?m)#.*|message: [^{].*|^(?:import|package) .*|\b(?:data|input\.params)\.[\w.]+|[\w.-]+/[\w./-]*",
        // A k6 profile is a setting, and a load zone's CRD gives its tolerations no schema.
        r"object\.get\(profile, [^,]*|\btoleration\.\w+",
        r#"object\.get\([^,()]*(?:\([^()]*\))?, (?P<keys>\[[^\]]*\]|"\w+")|[\w.]+\(|"[^"\n]*""#,
        r#"(?:path|remove|forEach): "?(?P<path>[\w.\[\]*]+)|\w*[\w\])](?P<fields>(?:\.\w+)+)"#,
    ];
    let (code, name) = (Regex::new(&code.join("|")).unwrap(), Regex::new(r"\w+").unwrap());
    let parts = code
        .captures_iter(text)
        .filter_map(|found| ["keys", "path", "fields"].into_iter().find_map(|group| found.name(group)));
    let names = parts.flat_map(|part| {
        // What follows these is a key that the author chose.
        let is_map =
            |name: &str| ["labels", "annotations", "parameters", "nodeSelector", "params", "requests"].contains(&name);
        let all = Vec::from_iter(name.find_iter(part.as_str()));
        let length = all.iter().position(|name| is_map(name.as_str())).map_or(all.len(), |position| position + 1);
        all.into_iter()
            .take(length)
            .filter(|name| known.contains(name.as_str()))
            .map(move |name| part.start() + name.end())
    });
    names.collect()
}

#[test]
fn nearly_every_misspelt_field_in_the_packs_is_found() {
    let real = std::env::var_os("USHER_TEST_CRDS").map(std::path::PathBuf::from);
    let folders = ["argo", "deckhouse", "k6", "oslc", "xrootd"].into_iter();
    let crds = folders
        .flat_map(|folder| files(&repo("tests/data/crds").join(folder)))
        .filter(|file| !file.to_string_lossy().contains("-v0."));
    let real_one = |own: &Path| {
        Some(real.as_ref()?.join(own.strip_prefix(repo("tests/data/crds")).unwrap())).filter(|file| file.is_file())
    };
    let crds = Vec::from_iter(
        crds.flat_map(|own| yaml_documents(&std::fs::read_to_string(real_one(&own).unwrap_or(own)).unwrap())),
    );
    let built_in: Value =
        serde_json::from_slice(&std::fs::read(repo("src/catalog/data/built-in.json")).unwrap()).unwrap();
    let mut known = BTreeSet::new();
    add_field_names(&json!([built_in, crds]), &mut known);

    let (mut tried, mut missed) = (0, Vec::new());
    for pack in files(&repo("policies")).filter(|path| path.is_dir()) {
        let dir = Scratch::new();
        dir.copy(&pack, "policies");
        let sources =
            Vec::from_iter(files(&dir.join("policies")).filter(|file| file.extension().is_some_and(|end| end != "md")));
        let all_text = String::from_iter(sources.iter().map(|file| dir.read(file)));
        let is_used = |crd: &&Value| all_text.contains(crd["spec"]["names"]["kind"].as_str().unwrap());
        dir.write(
            "crds.json",
            json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(crds.iter().filter(is_used))})
                .to_string(),
        );
        let check = || dir.usher(&["check", "--strict", "--resources", "crds.json"]).run();
        check().exits(0);
        for file in sources {
            let text = dir.read(&file);
            for end in field_name_ends(&text, &known) {
                dir.write(&file, format!("{}x{}", &text[..end], &text[end..]));
                tried += 1;
                if check().status != 1 {
                    let line = text[..end].lines().last().unwrap();
                    missed.push(format!(
                        "{}:{}: {line}",
                        file.file_name().unwrap().display(),
                        text[..end].lines().count()
                    ));
                }
            }
            dir.write(&file, text);
        }
    }
    println!("{} of {tried} were missed:\n{}", missed.len(), missed.join("\n"));
    assert!(tried > 200 && missed.len() * 20 <= tried);
}

/// OPA's own declarations judge: for each builtin, an argument of each type that it declares is never reported.
#[test]
fn no_argument_that_opa_takes_is_reported() {
    fn values(declared: &Value) -> Vec<&'static str> {
        match declared["type"].as_str().unwrap() {
            "any" if declared["of"].is_array() => declared["of"].as_array().unwrap().iter().flat_map(values).collect(),
            "any" => vec![r#""a""#, "1", "true", "null", "[]", "{}", "set()"],
            "string" => vec![r#""a""#],
            "number" => vec!["1"],
            "boolean" => vec!["true"],
            "null" => vec!["null"],
            "array" => vec!["[]"],
            "set" => vec!["set()"],
            _ => vec!["{}"],
        }
    }
    let source_code = std::fs::read_to_string(repo("src/typecheck/builtins.rs")).unwrap();
    let signatures = source_code.split_once("const TYPE_TESTS").unwrap().0;
    let typed = BTreeSet::from_iter(signatures.split('"').skip(1).step_by(2).flat_map(str::split_whitespace));
    let mut calls = Vec::new();
    for builtin in tool("opa", &["capabilities", "--current"]).ok().json()["builtins"].as_array().unwrap() {
        let name = builtin["name"].as_str().unwrap();
        if !typed.contains(name) || builtin["infix"].is_string() || builtin["deprecated"] == true || name == "re_match"
        {
            continue;
        }
        let arguments = Vec::from_iter(builtin["decl"]["args"].as_array().unwrap().iter().map(values));
        for (position, value) in
            arguments.iter().enumerate().flat_map(|(position, all)| all.iter().map(move |value| (position, value)))
        {
            let call = arguments.iter().enumerate().map(|(own, all)| if own == position { *value } else { all[0] });
            calls.push(json!({"deny": format!("{name}({})", Vec::from_iter(call).join(", "))}));
        }
    }
    assert!(calls.len() > 100, "{calls:?}");
    source("[Pod]", &format!("validate: {}", json!(calls)), "").usher(&["check"]).ok();
}

#[test]
fn a_step_for_what_an_update_changes_in_a_pod_passes_and_acts() {
    for (step, field) in [
        ("forEach: containers, set: {path: image, value: right}", "/spec/containers/0/image"),
        ("labels: {team: right}", "/metadata/labels/team"),
    ] {
        let dir = source("[Pod], operations: [UPDATE]", &format!("mutate: [{{{step}, onConflict: overwrite}}]"), "");
        dir.usher(&["check"]).ok();
        for name in ["old", "new"] {
            let (metadata, container) =
                (json!({"name": "a", "labels": {"team": name}}), json!({"name": "a", "image": name}));
            let pod =
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}});
            dir.write(format!("{name}.json"), pod.to_string());
        }
        let result = dir.usher(&["eval", "new.json", "--old", "old.json", "-o", "json"]).ok().json();
        assert_eq!(result[0]["object"].pointer(field).unwrap(), "right");
    }
}
