//! The compiled policies do what usher does. `USHER_TEST_PODS` sets how many pods are tried.

use serde_json::{Value, json};

use super::random::{NAMESPACES, USERS, document, random_pod};
use super::{wait_until_armed, with_mutating_policies};
use crate::harness::Cluster;
use crate::support::*;

const PODS_OF_EACH_USER: usize = 25;

/// The pod's labels, annotations and spec, or the reason for its refusal.
fn outcome(cluster: &Cluster, user: &str, namespace: &str, pod: &Value) -> Result<Value, String> {
    let mut pod = pod.clone();
    pod["metadata"]["namespace"] = namespace.into();
    let reply = cluster.api.as_user(user).post(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &pod);
    let pod = reply.json();
    if !reply.is_success() {
        let message = pod["message"].as_str().unwrap();
        let reasons = ["is not allowed", "must be", "cannot pin"];
        assert!(message.contains("denied") && reasons.iter().any(|reason| message.contains(reason)), "{message}");
        return Err(message.into());
    }
    let mut annotations = pod["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.remove("usher.dev/changes");
    let token = pod["spec"]["volumes"][0]["name"].as_str().unwrap_or("no token");
    let spec: Value = serde_json::from_str(&pod["spec"].to_string().replace(token, "token")).unwrap();
    Ok(json!({"labels": pod["metadata"]["labels"], "annotations": annotations, "spec": spec}))
}

/// `eval` leaves the two default tolerations to the API server, which then puts them last.
fn in_any_order(mut pod: Value) -> Value {
    pod["spec"]["tolerations"].as_array_mut().into_iter().for_each(|all| all.sort_by_key(Value::to_string));
    pod
}

#[test]
fn a_pod_fares_alike_with_usher_up_with_usher_killed_and_in_eval() {
    let (cluster, mut random) = (with_mutating_policies().controllers().start(), Random::new());
    for (name, labels) in NAMESPACES.into_iter().zip([json!({"pool": "a"}), json!({"pool": "b"}), json!({})]) {
        cluster.add_namespace(name, labels);
    }
    let defaults = json!({
        "scheduler.alpha.kubernetes.io/defaultTolerations":
            r#"[{"Key": "gpu", "value" : "a"}, {"key":"pool","operator":"Exists","effect":"NoExecute","tolerationSeconds":30}]"#,
        "scheduler.alpha.kubernetes.io/node-selector": "pool = b, disk=b",
    });
    cluster.api.patch("/api/v1/namespaces/team-b", &json!({"metadata": {"annotations": defaults}})).ok();
    cluster.wait_for("/api/v1/namespaces/kube-system/serviceaccounts/default");

    let wanted = std::env::var("USHER_TEST_PODS").map_or(500, |count| count.parse().unwrap());
    let (dir, mut counts) = (Scratch::new(), [0; 3]);
    while counts.iter().sum::<usize>() < wanted {
        let mut policies = String::new();
        for number in 0..3 + random.up_to(6) {
            let with_it = format!("{policies}---\n{}\n", document(&mut random, number));
            dir.write("policies/all.yaml", &with_it);
            if dir.usher(&["manifests", "--only", "standby"]).run().status == 0 {
                policies = with_it;
            }
        }
        if policies.is_empty() {
            continue;
        }
        dir.write("policies/all.yaml", &policies);
        let pods =
            USERS.map(|user| (user, Vec::from_iter((0..PODS_OF_EACH_USER).map(|_| random_pod(&mut random, user)))));
        let all = || pods.iter().flat_map(|(user, pods)| pods.iter().map(move |pod| (*user, pod)));
        let send =
            |(user, pod): (&str, &Value)| outcome(&cluster, user, pod["metadata"]["namespace"].as_str().unwrap(), pod);

        let server = cluster.serve(dir.usher(&["serve"]));
        wait_until_armed(&cluster, &server);
        let up = Vec::from_iter(all().map(send));
        server.process.signal("KILL");
        server.process.wait();
        let foreseen = pods.iter().flat_map(|(user, pods)| {
            let eval = dir.usher(&["eval", "-", "--live", "-o", "json", "--as", user, "--as-group", "system:masters"]);
            let manifests: String = pods.iter().map(Value::to_string).collect();
            eval.env("KUBECONFIG", &cluster.kubeconfig).stdin(manifests).run().json().as_array().unwrap().clone()
        });
        for (((user, pod), up), foreseen) in all().zip(up).zip(foreseen) {
            let (down, story) = (send((user, pod)), format!("{user} sends {pod} under\n{policies}"));
            assert_eq!(down.as_ref().ok(), up.as_ref().ok(), "{down:?}\n{up:?}\n{story}");
            assert_eq!(foreseen["allowed"], up.is_ok(), "{up:?}\n{foreseen}\n{story}");
            if let Ok(up) = &up {
                let without_usher = outcome(&cluster, user, "kube-system", &foreseen["object"]).unwrap();
                assert_eq!(in_any_order(without_usher), in_any_order(up.clone()), "{story}");
            }
            counts[if up.is_err() { 0 } else { 1 + usize::from(foreseen["patch"] == json!([])) }] += 1;
        }
    }
    println!("refused, changed, unchanged: {counts:?}");
    assert!(counts[0] * 20 > wanted && counts[1] * 4 > wanted, "{counts:?}");
}
