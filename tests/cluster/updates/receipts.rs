//! Objects without a receipt, receipts that usher did not write, and what stays registered for them.

use serde_json::{Value, json};

use super::{Governed, MIRROR, RECEIPT, merged, steps, template, template_pointer, with_pods};
use crate::catalog::samples::{collection, valid};
use crate::harness::{Cluster, WEBHOOK_CONFIGURATIONS};
use crate::support::*;

const OWN: &str = "tolerations: [{key: own}], nodeSelector: {own: a}";

/// The dry run's result.
fn tried(governed: &Governed, manifest: &Value) -> Reply {
    governed.cluster.api.post(&format!("{}?dryRun=All", collection(manifest)), manifest)
}

fn with_receipt(object: &Value, text: Option<&str>) -> Value {
    let mut object = object.clone();
    let holder = object.pointer_mut(template_pointer(object.clone()["kind"].as_str().unwrap())).unwrap();
    json_patch::merge(holder, &json!({"metadata": {"annotations": {RECEIPT: text}}}));
    object
}

#[test]
fn what_was_patched_before_there_were_receipts_is_applied_again_and_starts_no_rollout() {
    let policies = steps(
        "pool",
        "Pod, Job, Deployment",
        &format!("tolerations: [{{key: pool}}], pinTo: [a, b], labels: {{a: b}}, {MIRROR}"),
    ) + &steps("class", "StorageClass", "storageParameters: {vg: a}");
    let governed = Governed::start(&policies);
    let manifests =
        [["Pod", "Job", "Deployment"].map(|kind| with_pods(kind, "web", OWN)).to_vec(), vec![valid("StorageClass")]]
            .concat();
    for manifest in &manifests {
        // With its changes in place, a create adds nothing, and so no receipt.
        let mut patched =
            merged(&tried(&governed, manifest).ok(), "metadata: {annotations: null, managedFields: null, uid: null}");
        if template(&patched).is_object() {
            patched = with_receipt(&patched, None);
        }
        assert!(!governed.create(&patched).to_string().contains(RECEIPT));
        let spec = governed.patch(manifest, "metadata: {labels: {other: a}}").ok()["spec"].take();
        governed.reapplies(manifest);
        assert_eq!(governed.stored(manifest)["spec"], spec);
    }

    // What admission wrote has no manager, which tells an earlier revision's value from the author's own.
    let class = |name: &str, rest: &str| merged(&valid("StorageClass"), &format!("metadata: {{name: {name}}}, {rest}"));
    governed.create(&class("own", "parameters: {vg: own}"));
    let receiptless = "metadata: {annotations: null}";
    governed.create(&class("older", ""));
    governed.server.stop();
    WEBHOOK_CONFIGURATIONS
        .iter()
        .for_each(|collection| drop(governed.cluster.api.delete(&format!("{collection}/usher")).ok()));
    governed.cluster.sync_webhooks();
    assert!(!governed.patch(&class("older", ""), receiptless).ok().to_string().contains(RECEIPT));
    let governed = Governed::in_cluster(governed.cluster, &policies.replace("vg: a", "vg: b"));
    governed.reapplies(&class("older", ""));
    governed.send("replace", &class("own", "")).run().fails_with("updates to parameters are forbidden");
}

#[test]
fn a_forged_cut_oversized_or_foreign_receipt_passes_no_rule_and_breaks_nothing() {
    let governed = Governed::start(&steps("pool", "Deployment, StatefulSet", "tolerations: [{key: gpu}]"));
    let receipt_of = |kind: &str| {
        let stored = tried(&governed, &with_pods(kind, "model", "")).ok();
        template(&stored)["metadata"]["annotations"][RECEIPT].as_str().unwrap().to_owned()
    };
    let (forged, foreign) = (receipt_of("Deployment"), receipt_of("StatefulSet"));
    let (cut, oversized) = (forged.split_once("[key").unwrap().0.to_owned(), forged.repeat(200_000 / forged.len()));
    governed.set_policies(&policy(
        "pool",
        "match: {kinds: [Deployment]}, mutate: [nodeSelector: {a: b}], validate: [allowedTolerations: [{key: own}]]",
    ));
    for (text, n) in [forged, foreign, cut, oversized, "\0\n".into()].iter().zip(0..) {
        let deployment = |spec: &str| with_receipt(&with_pods("Deployment", &format!("web-{n}"), spec), Some(text));
        tried(&governed, &deployment("tolerations: [{key: gpu}]")).fails_with("toleration {key: gpu} is not allowed");
        governed.create(&deployment(OWN));
        let reply = governed.send("replace", &deployment("tolerations: [{key: gpu}], hostname: a")).run();
        if n == 0 {
            // It is believed, and so the toleration is taken off.
            reply.exits(0);
            assert_eq!(template(&governed.stored(&deployment("")))["spec"]["tolerations"], Value::Null);
        } else {
            reply.fails_with("toleration {key: gpu} is not allowed");
        }
        governed.send("replace", &deployment(&format!("{OWN}, hostname: b"))).ok();
        let spec = template(&governed.stored(&deployment("")))["spec"].clone();
        assert_eq!(
            (&spec["tolerations"], &spec["nodeSelector"]),
            (&json!([{"key": "own"}]), &json!({"a": "b", "own": "a"}))
        );
    }
}

#[test]
fn gatekeepers_mutators_have_receipts_too() {
    let mutator = |name: &str, value: &str| {
        let apply_to = "applyTo: [{groups: [apps, batch], versions: [v1], kinds: [Deployment, Job]}]";
        let spec = format!(
            "{apply_to}, location: spec.template.spec.nodeSelector.{name}, parameters: {{assign: {{value: {value}}}}}"
        );
        format!(
            "---\n{{apiVersion: mutations.gatekeeper.sh/v1, kind: Assign, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n"
        )
    };
    let governed = Governed::start(&(mutator("pool", "a") + &mutator("own", "b")));
    let [web, job] = ["Deployment", "Job"].map(|kind| with_pods(kind, "web", OWN));
    let receipt = template(&governed.apply(&web))["metadata"]["annotations"][RECEIPT].to_string();
    assert!(
        receipt.contains("own replaced spec.nodeSelector.own") && receipt.contains("pool added spec.nodeSelector.pool"),
        "{receipt}"
    );
    governed.apply(&job);
    governed.set_policies(&mutator("disk", "ssd"));
    [&web, &job].into_iter().for_each(|manifest| governed.reapplies(manifest));
    let edited = governed.apply(&with_pods("Deployment", "web", &format!("{OWN}, hostname: a")));
    assert_eq!(template(&edited)["spec"]["nodeSelector"], json!({"own": "a", "disk": "ssd"}));
}

#[test]
fn only_updates_of_objects_with_a_receipt_stay_registered_and_they_fail_open() {
    let cluster = Cluster::start();
    let gadget =
        yaml("{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a, namespace: default}, spec: {a: a}}");
    let schema = "{type: object, properties: {spec: {type: object, additionalProperties: {type: string}, \
        x-kubernetes-validations: [rule: self == oldSelf]}}}";
    cluster.install_crd(&crd_for(&gadget, schema));
    let governed = Governed::in_cluster(
        cluster,
        &(steps("a", "example.com/Gadget", "set: {path: spec.b, value: b}") + &steps("b", "Job", "labels: {a: b}")),
    );
    eventually("usher to have the CRD", || tried(&governed, &gadget).body.contains("immutable)"));
    let [marked, plain] = ["marked", "plain"].map(|name| with_pods("Job", name, ""));
    [&gadget, &marked].into_iter().for_each(|manifest| drop(governed.apply(manifest)));
    governed.set_policies("");
    governed.create(&plain);

    // Another replica knows the custom kind only from the stored configuration.
    governed.server.stop();
    let governed = Governed::in_cluster(governed.cluster, "");
    governed.reapplies(&gadget);
    let reviews = || {
        governed
            .server
            .events()
            .iter()
            .filter(|event| event["kind"] == "Job")
            .map(|event| event["name"].clone())
            .collect::<Vec<_>>()
    };
    [&plain, &marked].into_iter().for_each(|job| drop(governed.patch(job, "metadata: {labels: {c: d}}").ok()));
    eventually("the review", || reviews() == ["marked"]);

    let configuration = governed.cluster.api.get(&format!("{}/usher", WEBHOOK_CONFIGURATIONS[0])).ok();
    for webhook in configuration["webhooks"].as_array().unwrap() {
        assert_eq!(webhook["failurePolicy"], "Ignore");
        for rule in webhook["rules"].as_array().unwrap() {
            assert_eq!(rule["operations"], json!(["UPDATE"]));
            assert!(!format!("{}{}", rule["apiGroups"], rule["resources"]).contains('*'), "{rule}");
        }
    }
    governed.server.stop();
    governed.patch(&gadget, "metadata: {labels: {c: d}}").ok();
}

#[test]
fn a_receipt_in_an_edited_export_does_not_claim_the_authors_values() {
    let name = "{$rego: 'concat(\"=\", [\"--name\", input.object.metadata.name])'}";
    let computed = format!(
        "{{forEach: containers, add: {{path: args, value: {name}}}}}, {{forEach: containers, add: {{path: env, value: {{name: A, value: a}}}}}}"
    );
    let governed = Governed::start(
        &(steps("secret", "Secret", "set: {path: data.a, value: YQ==}") + &steps("name", "Deployment", &computed)),
    );
    let export = |manifest: &Value| {
        merged(
            &governed.create(manifest),
            "metadata: {resourceVersion: null, uid: null, managedFields: null, creationTimestamp: null}",
        )
    };
    let copy = merged(&export(&valid("Secret")), "metadata: {name: copy}, data: {a: Yg==}");
    governed.create(&copy);
    assert_eq!(governed.patch(&copy, "metadata: {labels: {a: b}}").ok()["data"]["a"], "Yg==");

    let mut file = export(&with_pods("Deployment", "web", ""));
    for image in ["app", "other", "third"] {
        let container = json!({"name": "app", "image": image, "args": ["--own", "--name=web"], "env": [{"name": "A", "value": "own"}]});
        file["spec"]["template"]["spec"]["containers"] = json!([container]);
        let stored = template(&governed.apply(&file))["spec"]["containers"][0].clone();
        assert_eq!([&stored["args"], &stored["env"]], [&container["args"], &container["env"]], "{image}");
    }
}

#[test]
fn a_job_with_a_repeated_variable_is_applied_again() {
    let governed =
        Governed::start(&steps("a", "Job", "{forEach: containers, add: {path: env, value: {name: X, value: x}}}"));
    let variables = "[{name: A, value: a}, {name: B, value: b}, {name: A, value: c}]";
    let job = with_pods("Job", "a", &format!("containers: [{{name: app, image: app, env: {variables}}}]"));
    assert_eq!(governed.apply(&job)["spec"], governed.apply(&job)["spec"]);
}

#[test]
fn a_server_side_apply_that_drops_its_last_annotation_keeps_the_receipt() {
    let variable = "{forEach: containers, add: {path: env, value: {name: POOL, value: a}}}";
    let governed = Governed::start(&steps("pool", "Pod, Deployment", &format!("pinTo: [a, b], {variable}")));
    let apply = |manifest: &Value| {
        governed.send("apply --server-side --field-manager=ci", manifest).ok();
        governed.stored(manifest)
    };
    let [pod, deployment] = ["Pod", "Deployment"].map(|kind| with_pods(kind, "web", OWN));
    let stored = apply(&merged(&pod, "metadata: {annotations: {note: a}}"));
    apply(&merged(&deployment, "spec: {template: {metadata: {annotations: {note: a}}}}"));

    governed.set_policies(&steps("pool", "Pod, Deployment", "nodeSelector: {pool: b}"));
    let applied = apply(&pod);
    assert_eq!(applied["spec"], stored["spec"]);
    assert_eq!(applied["metadata"]["annotations"], json!({RECEIPT: stored["metadata"]["annotations"][RECEIPT]}));
    let spec = template(&apply(&deployment))["spec"].clone();
    assert_eq!((&spec["containers"][0]["env"], &spec["affinity"]), (&Value::Null, &Value::Null));
    assert_eq!(spec["nodeSelector"], json!({"own": "a", "pool": "b"}));
}

#[test]
fn a_custom_kinds_replaced_value_is_known_again_after_its_policy_has_gone() {
    let cluster = Cluster::start();
    super::random_objects::custom_kinds().iter().for_each(|crd| cluster.install_crd(crd));
    let step = "{set: {path: spec.fixed.zone, value: b}, onConflict: overwrite}";
    let governed = Governed::in_cluster(cluster, &steps("zone", "example.com/Gadget", step));
    let manifest = yaml(
        "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a, namespace: default}, spec: {fixed: {zone: a}}}",
    );
    eventually_ok("the API server to publish the schema", || {
        let reply = tried(&governed, &manifest);
        if reply.body.contains("immutable") { Ok(()) } else { Err(reply) }
    });
    assert_eq!(governed.create(&manifest)["spec"]["fixed"]["zone"], "b");
    governed.set_policies("");
    governed.patch(&manifest, "spec: {loose: a}").ok();
    governed.send("replace", &manifest).ok();
    assert_eq!(governed.stored(&manifest)["spec"], json!({"fixed": {"zone": "b"}}));
    let refused = governed.send("replace", &merged(&manifest, "spec: {fixed: {zone: c}}")).run();
    assert!(refused.stderr.contains("self == oldSelf"), "{}", refused.stderr);
}
