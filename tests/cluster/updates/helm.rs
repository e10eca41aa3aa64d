//! A chart through a policy's arrival, edit and removal.

use serde_json::{Value, json};

use super::{Governed, MIRROR, steps, template, with_pods};
use crate::support::*;

#[test]
fn helm_installs_upgrades_and_rolls_back_and_leaves_no_diff() {
    let governed = Governed::start("");
    let own = |image: &str| format!("tolerations: [{{key: own}}], containers: [{{name: app, image: '{image}'}}]");
    let workloads = ["Deployment", "StatefulSet"].map(|kind| with_pods(kind, "RELEASE", &own("app:{{ .Values.tag }}")));
    let mut job = crate::catalog::samples::valid("Job");
    job["metadata"]["name"] = json!("RELEASE");
    job["spec"]["template"]["spec"] = with_pods("Job", "", &own("app"))["spec"]["template"]["spec"].take();
    let documents = workloads
        .iter()
        .chain([&job])
        .map(|object| format!("---\n{object}\n").replace("RELEASE", "{{ .Release.Name }}"));
    let chart = Scratch::with(&[
        ("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"),
        ("templates/all.yaml", &documents.collect::<String>()),
    ]);

    let helm = |args: String| {
        let release = args.split(' ').nth(1).unwrap();
        governed.cluster.client("helm", &args.split(' ').collect::<Vec<_>>()).cwd(chart.path()).ok();
        let manifest = governed.cluster.client("helm", &["get", "manifest", release]).ok().stdout;
        let diff = governed.kubectl("diff -f -").stdin(manifest).run();
        assert_eq!(diff.stdout, "", "after helm {args}");
        diff.exits(0);
        ["deployment", "statefulset", "job"].map(|kind| {
            let spec =
                template(&governed.kubectl(&format!("get {kind}/{release} -o json")).ok().json())["spec"].clone();
            let keys =
                spec["tolerations"].as_array().unwrap().iter().map(|toleration| toleration["key"].as_str().unwrap());
            format!("{} {}", Vec::from_iter(keys).join("+"), Value::as_str(&spec["containers"][0]["image"]).unwrap())
        })
    };
    let pool = |name: &str| {
        steps("pool", "Deployment, StatefulSet, Job", &format!("tolerations: [{{key: {name}}}], {MIRROR}"))
    };
    let expect = |args: &str, workloads: &str, job: &str| {
        assert_eq!(helm(args.into()), [workloads, workloads, job], "helm {args}")
    };

    expect("install old . --set tag=1", "own app:1", "own app");
    governed.set_policies(&pool("a"));
    expect("upgrade old . --set tag=1", "own app:1", "own app");
    expect("upgrade old . --set tag=2", "own+a usher-mirror/app:2", "own app");
    expect("install new . --set tag=1", "own+a usher-mirror/app:1", "own+a usher-mirror/app");

    governed.set_policies(&pool("b"));
    expect("upgrade new . --set tag=1", "own+a usher-mirror/app:1", "own+a usher-mirror/app");
    expect("upgrade new . --set tag=2", "own+b usher-mirror/app:2", "own+a usher-mirror/app");
    expect("rollback old 1", "own+b usher-mirror/app:1", "own app");

    governed.set_policies("");
    expect("rollback new 1", "own app:1", "own+a usher-mirror/app");
    expect("upgrade new . --set tag=3", "own app:3", "own+a usher-mirror/app");
    expect("upgrade old . --set tag=3", "own app:3", "own app");
}
