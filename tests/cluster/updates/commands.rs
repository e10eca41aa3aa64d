//! What `explain`, `audit` and `plan` make of receipts.

use serde_json::{Value, json};

use super::{Governed, merged, steps, steps_on_create, template, with_pods};
use crate::support::*;

fn pool(name: &str, kinds: &str) -> String {
    steps("pool", kinds, &format!("nodeSelector: {{pool: {name}}}, pinTo: [{name}1]"))
}

#[test]
fn explain_says_what_a_pod_was_given_and_what_it_would_get_now() {
    let governed = Governed::start("");
    governed.create(&with_pods("Pod", "before", ""));
    governed.set_policies(&pool("a", "Pod"));
    governed.create(&with_pods("Pod", "after", ""));
    governed.set_policies(&pool("b", "Pod"));
    let now = "set spec.nodeSelector.pool to b";
    governed.usher("explain --live pod/before").ok().says("Pod default/before has no receipt").says(now);
    let after = governed.usher("explain --live pod/after").ok();
    after
        .says("Pod default/after was given:")
        .says("pool: added spec.nodeSelector.pool: a")
        .says(now)
        .says("pinned to [b1]");

    governed.usher("explain --live pod/after --exclude-namespace default").ok().says("Pod default/after: unchanged");
    governed.usher("explain --live pod/after --operation delete").run().fails_with("as if it were created now");
    governed.set_policies(&policy("a", "match: {kinds: [Pod], users: [alice]}, mutate: [labels: {by: alice}]"));
    governed.usher("explain --live pod/after").ok().says("does not match");
    governed.usher("explain --live pod/after --as alice").ok().says("set metadata.labels.by to alice");
}

#[test]
fn audit_reports_the_changes_that_no_policy_gives_any_more() {
    let governed = Governed::start(&(pool("a", "Deployment") + &steps("gone", "Pod", "labels: {a: b}")));
    let web = with_pods("Deployment", "web", "");
    [&web, &with_pods("Pod", "bare", "")].into_iter().for_each(|manifest| drop(governed.create(manifest)));
    governed.usher("audit").ok().says("no findings");

    // A policy's name does not count.
    governed.set_policies(
        &(pool("a", "Deployment").replace("name: pool", "name: renamed") + &steps("gone", "Pod", "labels: {a: b}")),
    );
    governed.usher("audit").ok().says("no findings");

    governed.set_policies(&pool("b", "Deployment"));
    let audit = governed.usher("audit -o json").run().exits(1).json();
    let messages = |name: &str, kind: &str| {
        let all = audit["findings"].as_array().unwrap().iter();
        let own = all.filter(|finding| finding["object"]["name"] == name && finding["type"] == kind);
        Vec::from_iter(own.map(|finding| finding["message"].as_str().unwrap()))
    };
    assert_eq!(messages("bare", "stale-change"), ["gone added metadata.labels.a, which no policy does any more"]);
    assert!(
        messages("web", "stale-change")[1].starts_with("pool added spec.template.spec.nodeSelector.pool,"),
        "{audit}"
    );
    assert_eq!(messages("web", "missing-change")[0], "would have set spec.template.spec.nodeSelector.pool to b");
    assert_eq!(
        [&audit["summary"]["staleChanges"], &audit["summary"]["missingChanges"], &audit["summary"]["errors"]],
        [3, 2, 0]
    );

    governed.kubectl("rollout restart deployment/web").ok();
    governed.kubectl("delete pod/bare").ok();
    governed.usher("audit").ok().says("no findings");
}

#[test]
fn plan_foresees_what_the_next_rollout_gives() {
    let once = |value: &str| steps_on_create("once", "Deployment", &format!("nodeSelector: {{born: {value}}}"));
    let governed = Governed::start(&(pool("a", "Deployment") + &once("a")));
    let web = with_pods("Deployment", "web", "");
    governed.create(&web);
    governed.create(&merged(
        &with_pods("Deployment", "own", "nodeSelector: {pool: own}, nodeName: ''"),
        "metadata: {labels: {a: b}}",
    ));
    ["a", "b"]
        .into_iter()
        .for_each(|pool| governed.cluster.add_node(&format!("{pool}1"), json!({"pool": pool, "born": "a"}), json!([])));
    let git = |args: &str| {
        Cmd::new("git")
            .args(["-c", "user.name=a", "-c", "user.email=a@example.com"])
            .args(args.split(' '))
            .cwd(governed.dir.path())
            .ok()
    };
    ["init -q", "add .", "commit -qm first"].into_iter().for_each(|args| drop(git(args)));

    governed.set_policies(&(pool("b", "Deployment") + &once("b")));
    let plan = governed.usher("plan --live --from HEAD").ok();
    let (_, of_web) = plan.stdout.split_once("Deployment default/web").unwrap_or_else(|| panic!("{}", plan.stdout));
    for expected in ["nodeSelector.pool to a", "nodeSelector.pool to b", "pinned to [a1]", "pinned to [b1]"] {
        assert!(of_web.contains(expected), "{}", plan.stdout);
    }
    assert!(
        !plan.stdout.contains("born") && !plan.stdout.contains("refuse") && !plan.stdout.contains("receipt"),
        "{}",
        plan.stdout
    );
    governed
        .usher("plan --live --from HEAD --show-receipt")
        .ok()
        .says("receipt: Deployment: pool added spec.nodeSelector.pool");

    governed.kubectl("rollout restart deployment/web").ok();
    let selector: Value = template(&governed.stored(&web))["spec"]["nodeSelector"].clone();
    assert_eq!(selector, json!({"born": "a", "pool": "b"}));
}
