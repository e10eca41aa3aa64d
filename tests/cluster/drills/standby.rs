//! The chart with standby, through outages, the 3 a.m. commands and an uninstall.

use std::time::Duration;

use serde_json::{Value, json};

use super::install::{Install, helm, policy, start_cluster, with_policy};
use super::traffic::create_pod;
use crate::harness::deployment;
use crate::standby::{wait_until_armed, with_mutating_policies};
use crate::support::{eventually, eventually_ok, repo};

const WEB: &str = "/apis/apps/v1/namespaces/batch/deployments";

fn values(pool: &str) -> Value {
    let rule = "- allowedTolerations: [{key: pool, operator: Exists}]\n  failurePolicy: Standby";
    let mut values = with_policy(&policy(pool).replace("- require: not input.object.spec.hostPID", rule));
    values["standby"] = true.into();
    values
}

fn wait_until_all_are_armed(install: &Install) {
    wait_until_armed(&install.cluster, &install.replicas[install.leader()].server);
    for replica in &install.replicas {
        replica.server.wait_for_status("standby", |status| status["standby"]["armed"] == true);
    }
}

#[test]
fn a_deployment_scales_to_200_while_usher_is_killed_hangs_comes_back_and_is_edited() {
    let mut install = Install::on(start_cluster(with_mutating_policies().controllers()), values("old"));
    wait_until_all_are_armed(&install);
    let api = install.cluster.api.clone();
    let mut web = deployment("web", json!({"app": "web"}));
    web["spec"]["replicas"] = 0.into();
    api.post(WEB, &web).ok();
    let pods = || api.list("/api/v1/namespaces/batch/pods");
    let scale = |replicas: usize| drop(api.patch(&format!("{WEB}/web"), &json!({"spec": {"replicas": replicas}})).ok());
    let reach = |count: usize| eventually(&format!("{count} pods"), || pods().len() >= count);

    scale(60);
    reach(10);
    install.kill_all();
    reach(60);
    scale(100);
    install.add_replicas(2);
    reach(100);
    wait_until_all_are_armed(&install);

    install.replicas.iter().for_each(|replica| replica.server.process.signal("STOP"));
    scale(130);
    reach(101);
    std::thread::sleep(Duration::from_secs(2));
    install.replicas.iter().for_each(|replica| replica.server.process.signal("CONT"));
    reach(130);

    let revision = install.replicas[0].server.status()["revision"].take();
    install.upgrade(&values("new"));
    install.sync_volumes();
    for replicas in (135..=170).step_by(5) {
        scale(replicas);
        std::thread::sleep(Duration::from_millis(600));
    }
    for replica in &install.replicas {
        replica.server.wait_for_status("the edit", |status| status["revision"] != revision);
    }
    wait_until_all_are_armed(&install);
    reach(170);
    install.kill_all();
    scale(200);
    reach(200);

    let pods = pods();
    let pool_of = |pod: &Value| {
        let of_pool = pod["spec"]["tolerations"].as_array().unwrap().iter().filter(|each| each["key"] == "pool");
        let values = Vec::from_iter(of_pool.map(|each| each["value"].as_str().unwrap().to_owned()));
        assert!(!values.is_empty() && !pod["metadata"].to_string().contains("usher.dev/review"), "{pod}");
        (values[0].clone(), pod["metadata"]["annotations"]["usher.dev/changes"].is_string())
    };
    let count = |pool: &str, by_usher| pods.iter().filter(|pod| pool_of(pod) == (pool.into(), by_usher)).count();
    assert!(count("old", true) > 0 && count("old", false) > 0 && count("new", true) > 0 && count("new", false) >= 30);
    assert_eq!(api.list("/api/v1/namespaces/batch/events?fieldSelector=reason%3DFailedCreate"), [Value::Null; 0]);
}

/// The commands of a section of the manual.
fn run_documented(install: &Install, start: &str) {
    let manual = std::fs::read_to_string(repo("docs/operations.md")).unwrap().replace("\\\n", " ");
    let commands = Vec::from_iter(manual.lines().filter(|line| line.starts_with(start)));
    assert_eq!(commands.len(), 2, "one for the webhooks and one for standby");
    for command in commands {
        let words = command.split_whitespace().skip(1).map(|word| word.trim_matches('\''));
        install.cluster.kubectl(&[]).args(words).ok();
    }
}

#[test]
fn the_documented_commands_take_standby_out_and_put_it_back_and_an_uninstall_leaves_nothing() {
    let mut install = Install::on(start_cluster(with_mutating_policies()), values("batch"));
    wait_until_all_are_armed(&install);
    // Helm owns none of the fields that usher writes, and usher changes none of Helm's.
    let manifests = helm(&install.cluster, &["get", "manifest", "usher"]).ok().stdout;
    install.cluster.kubectl(&["diff", "--server-side", "-f", "-"]).stdin(manifests).ok();

    let api = install.cluster.api.clone();
    let pods_get = |pool: Option<&str>| {
        let wanted = Ok(pool.map(str::to_owned));
        eventually_ok("the pods' toleration", || {
            Some(create_pod(&api, "batch")).filter(|own| *own == wanted).ok_or("other")
        })
    };
    install.kill_all();
    _ = pods_get(Some("batch"));
    run_documented(&install, "kubectl patch");
    _ = pods_get(None);

    install.add_replicas(1);
    let server = &install.replicas[0].server;
    server.wait_for_status("the pause", |status| {
        status["registration"]["state"] == "paused" && status["standby"]["armed"] == false
    });
    assert_eq!(create_pod(&api, "batch"), Ok(None));
    assert_eq!(install.configurations()[0]["metadata"]["annotations"]["usher.dev/standby"], "usher is paused");
    run_documented(&install, "kubectl annotate");
    server.wait_for_status("standby", |status| status["standby"]["armed"] == true);
    _ = pods_get(Some("batch"));

    helm(&install.cluster, &["uninstall", "usher"]).ok();
    _ = pods_get(None);
    std::thread::sleep(Duration::from_secs(5));
    let kinds =
        ["mutating", "validating"].map(|phase| format!("{phase}admissionpolicies,{phase}admissionpolicybindings"));
    assert_eq!(install.cluster.kubectl(&["get", &kinds.join(","), "-o", "name"]).ok().stdout, "");
}
