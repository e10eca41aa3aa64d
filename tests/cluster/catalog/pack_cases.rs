//! Every case of the packs' suites gets the same verdict and changes from `eval` and from the cluster.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::samples::{collection, path_of, valid};
use super::views::comparable;
use crate::harness::{Cluster, Pair, WEBHOOK_CONFIGURATIONS};
use crate::support::*;

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

fn documents(file: &Path) -> Vec<Value> {
    yaml_documents(&std::fs::read_to_string(file).unwrap())
}

#[test]
fn every_pack_case_fares_alike_in_eval_and_in_the_cluster() {
    let (cluster, mut count) = (Cluster::start(), 0);
    for pack in files_in(&repo("policies")).into_iter().filter(|path| path.is_dir()) {
        let suites = files_in(&pack.join("tests")).into_iter().flat_map(|file| documents(&file));
        for suite in suites.filter(|document| document["kind"] == "TestSuite") {
            let (suite, dir) = (&suite["spec"], with_settings(&pack, &suite["spec"]["params"]));
            let (special, plain): (Vec<_>, Vec<_>) = (suite["cases"].as_array().unwrap().iter())
                .partition(|case| !case["cluster"].is_null() || !case["oldObject"].is_null());
            for cases in special.chunks(1).chain([&plain[..]]).filter(|cases| !cases.is_empty()) {
                let given = [&suite["cluster"], &cases[0]["cluster"]].into_iter().filter_map(Value::as_array).flatten();
                let read = |entry: &Value| match entry.as_str() {
                    Some(file) => documents(&pack.join("tests").join(file))[0]["items"].as_array().unwrap().clone(),
                    None => vec![entry.clone()],
                };
                compare(&cluster, &dir, &suite["base"], Vec::from_iter(given.flat_map(read)), cases);
                count += cases.len();
            }
        }
    }
    assert!(count > 100, "only {count} cases were found");
}

/// A folder with the pack, in which the suite's `params` stand in the policies, in place of the pack's Settings.
fn with_settings(pack: &Path, params: &Value) -> Scratch {
    let dir = Scratch::new();
    for file in files_in(pack).into_iter().filter(|file| !file.to_string_lossy().ends_with("-settings.yaml")) {
        let copy = Path::new("policies").join(file.file_name().unwrap());
        match file.extension().and_then(|extension| extension.to_str()) {
            Some("rego") => dir.copy(&file, copy),
            Some("yaml") => {
                let edited = documents(&file).into_iter().map(|mut policy| {
                    for (key, value) in
                        params[policy["metadata"]["name"].as_str().unwrap()].as_object().into_iter().flatten()
                    {
                        policy["spec"]["params"][key] = value.clone();
                    }
                    format!("---\n{policy}\n")
                });
                dir.write(copy, edited.collect::<String>());
            }
            _ => {}
        }
    }
    dir
}

/// With its namespace and kind in the cluster, and with the required fields that a suite may leave out.
fn completed(cluster: &Cluster, parts: &[&Value]) -> Value {
    let mut object = json!({});
    parts.iter().filter(|part| !part.is_null()).for_each(|part| json_patch::merge(&mut object, part));
    let version = object["apiVersion"].as_str().unwrap().to_owned();
    if version.contains('.') && !version.contains("k8s.io/") {
        if !version.starts_with("storage.deckhouse.io") && object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = json!("default");
        }
        if !cluster.api.has(&collection(&object)) {
            cluster.install_crd(&crd_for(&object, OPEN_SCHEMA));
        }
    } else {
        let mut whole = valid(object["kind"].as_str().unwrap());
        json_patch::merge(&mut whole, &object);
        object = whole;
    }
    for owner in object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut).into_iter().flatten() {
        owner["uid"] = owner.get("uid").cloned().unwrap_or(json!("any"));
    }
    if let Some(name) = object["metadata"]["namespace"].as_str() {
        cluster.api.post("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    }
    object
}

fn store(cluster: &Cluster, object: &Value) {
    remove(cluster, object);
    if object["kind"] == "Namespace" && cluster.api.has(&path_of(object)) {
        return drop(cluster.api.put(&path_of(object), object).ok());
    }
    cluster.api.post(&collection(object), object).ok();
    if object["kind"] == "Node" {
        cluster.api.patch(&path_of(object), &json!({"spec": {"taints": object["spec"]["taints"]}})).ok();
    }
    if object["status"].is_object() {
        cluster.api.patch(&format!("{}/status", path_of(object)), &json!({"status": object["status"]}));
    }
}

/// No controller runs here, so a namespace could never go. It is only emptied of its labels and annotations.
fn remove(cluster: &Cluster, object: &Value) {
    let bare = json!({"metadata": {"finalizers": null, "labels": null, "annotations": null}});
    if cluster.api.patch(&path_of(object), &bare).is_success() && object["kind"] != "Namespace" {
        cluster.api.send("DELETE", &path_of(object), "application/json", &json!({"gracePeriodSeconds": 0})).ok();
    }
}

/// The cases share their cluster's objects.
fn compare(cluster: &Cluster, dir: &Scratch, base: &Value, given: Vec<Value>, cases: &[&Value]) {
    let mut stored = Vec::from_iter(given.iter().map(|object| completed(cluster, &[object])));
    let old = cases[0].get("oldObject").map(|old| completed(cluster, &[base, old]));
    stored.extend(old.clone());
    stored.iter().for_each(|object| store(cluster, object));
    let old = old.map(|old| cluster.api.get(&path_of(&old)).ok());
    let send = |case: &Value, mut object: Value| {
        let api = case["user"].as_str().map_or(cluster.api.clone(), |user| cluster.api.as_user(user));
        let Some(old) = &old else { return api.post(&format!("{}?dryRun=All", collection(&object)), &object) };
        object["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
        api.put(&format!("{}?dryRun=All", path_of(&object)), &object)
    };
    let foresee = |case: &&Value| {
        let object = completed(cluster, &[base, &case["object"]]);
        let mut eval =
            dir.usher(&["eval", "--live", "--show-receipt", "-o", "json", "-"]).env("KUBECONFIG", &cluster.kubeconfig);
        eval = eval.args(case["user"].as_str().into_iter().flat_map(|user| ["--as", user]));
        if let Some(old) = &old {
            eval = eval.arg("--old").arg(dir.write("old.json", old.to_string()));
        }
        let result = eval.stdin(object.to_string()).run().json()[0].take();
        let without_usher = send(case, result["object"].clone());
        (object, result, without_usher)
    };
    let foreseen = Vec::from_iter(cases.iter().map(foresee));

    let server = serve(cluster, dir);
    for (case, (object, result, without_usher)) in cases.iter().zip(foreseen) {
        println!("{}", case["name"]);
        let reply = send(case, object);
        let own_denials = result["denials"].as_array().unwrap().iter().filter(|_| result["pod"]["allowed"] != false);
        let denials = Vec::from_iter(own_denials.map(|denial| denial["message"].as_str().unwrap()));
        assert_eq!(denials.is_empty(), case["expect"].get("denied").is_none(), "the case is not reproduced: {result}");
        denials.iter().for_each(|denial| reply.fails_with(denial));
        if denials.is_empty() {
            assert_eq!(comparable(&reply.ok()), comparable(&without_usher.ok()));
        }
    }
    drop(server);
    for collection in WEBHOOK_CONFIGURATIONS {
        cluster.api.delete(&format!("{collection}/usher"));
    }
    cluster.sync_webhooks();
    stored.iter().for_each(|object| remove(cluster, object));
}

/// It is registered by hand, which is quicker than taking a lease, unless a `split` needs the replica that registers.
fn serve(cluster: &Cluster, dir: &Scratch) -> Server {
    if dir.usher(&["manifests", "--only", "values"]).ok().stdout.contains("split: true") {
        return cluster.serve(dir.usher(&["serve"]));
    }
    let pair = Pair::issue();
    let [certificate, key, ca] = [("tls.crt", &pair.certificate), ("tls.key", &pair.key), ("ca.crt", &pair.ca)]
        .map(|(name, text)| dir.write(name, text));
    let serve = dir.usher(&["serve", "--kubeconfig"]).arg(&cluster.kubeconfig);
    let server = Server::start(serve.arg("--tls-cert").arg(certificate).arg("--tls-key").arg(key));
    let url = format!("https://127.0.0.1:{}", server.port());
    let print = dir.usher(&["manifests", "--only", "webhooks", "--register-url", &url, "--ca-bundle"]).arg(ca);
    cluster.apply(&print.ok().stdout);
    cluster.sync_webhooks();
    server
}
