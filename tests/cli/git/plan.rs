use serde_json::{Value, json};

use super::policy;
use super::repository::Repository;
use crate::support::*;

const NODES: &str = "{apiVersion: v1, kind: Node, metadata: {name: n1, labels: {pool: a}}}";

fn pool(value: &str) -> String {
    policy("pool", &format!("mutate: [{{nodeSelector: {{pool: {value}}}}}]"))
}

fn ban(image: &str) -> String {
    policy(
        "ban",
        &format!("validate: [{{deny: 'input.object.spec.containers[0].image == \"{image}\"', message: banned}}]"),
    )
}

fn deployment(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}, namespace: shop}}\n\
         spec: {{template: {{spec: {{containers: [{{name: a, image: {name}}}], {spec}}}}}}}\n"
    )
}

fn edited() -> Repository {
    let repository = Repository::new();
    let apps = [deployment("old", ""), deployment("new", ""), deployment("web", "")];
    let apps = apps.concat() + &deployment("own", "nodeSelector: {pool: a}");
    repository.commit(&[("apps.yaml", &apps), ("nodes.yaml", NODES)]);
    repository.commit(&[("policies/pool.yaml", &pool("a")), ("policies/ban.yaml", &ban("old"))]);
    repository.dir.write("policies/pool.yaml", pool("b"));
    repository.dir.write("policies/ban.yaml", ban("new"));
    repository
}

fn effects(plan: Cmd) -> Value {
    let plan = plan.args(["-o", "json"]).ok().json();
    let entry = |workload: &Value| (workload["name"].as_str().unwrap().to_owned(), workload["effects"].clone());
    plan["workloads"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn an_edit_shows_what_is_changed_refused_let_in_and_left_without_a_node() {
    let repository = edited();
    let plan = || repository.dir.usher(&["plan", "--from", "HEAD", "apps.yaml", "--resources", "nodes.yaml"]);
    assert_eq!(effects(plan()), json!({"new": ["refused"], "old": ["letIn"], "web": ["unschedulable", "changed"]}));
    let text = plan().ok().says("Deployment shop/new: newly refused\n  + ban (policies/ban.yaml:7): banned");
    let text = text.says("0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.");
    text.says("Differences in 3 of 4 workloads: 1 newly refused, 1 left without a node, 1 newly let in, 1 changed.");
    plan().arg("--exit-code").run().exits(1);
    repository.dir.usher(&["plan", "--from", "HEAD", "apps.yaml"]).ok().says("was not checked: no Node was given");
}

#[test]
fn moving_and_renaming_changes_nothing() {
    let repository = edited();
    repository.commit(&[]);
    std::fs::remove_file(repository.dir.join("policies/pool.yaml")).unwrap();
    repository
        .dir
        .write("policies/team/a.yaml", format!("# moved\n{}", pool("b").replace("name: pool", "name: place")));
    let plan = usher(&["plan", "--from", "HEAD", "--exit-code", "-p", ".", "../apps.yaml"]);
    plan.cwd(repository.dir.join("policies")).ok().says("No differences in 4 workloads.");
}

#[test]
fn any_two_revisions_compare_and_a_bad_one_is_named() {
    let repository = edited();
    let plan = |args: &[&str]| repository.dir.usher(&["plan", "apps.yaml"]).args(args);
    let first = effects(plan(&["--from", "HEAD~", "--to", "main"]));
    assert_eq!(first, json!({"old": ["refused"], "new": ["changed"], "web": ["changed"]}));
    plan(&["--from", "nope"]).run().exits(2).says("has no revision `nope`");
    repository.dir.usher(&["plan", "--from", "HEAD"]).run().exits(2).says("give manifests, or --live");
    repository.commit(&[("policies/ban.yaml", "a: [")]);
    plan(&["--from", "HEAD~", "--to", "HEAD"])
        .run()
        .exits(2)
        .says("revision HEAD cannot be")
        .says("policies/ban.yaml:1");
    repository
        .dir
        .write("policies/ban.yaml", ban("x").replace("[Pod]", "[Pod], namespaceSelector: {matchLabels: {a: b}}"));
    plan(&["--from", "HEAD~"]).run().exits(2).says("Namespace shop was not given");
}

#[test]
fn stored_pods_are_grouped_and_lose_the_old_revision_s_changes_first() {
    let repository = edited();
    let before = Scratch::with(&[("policies/pool.yaml", &pool("a"))]);
    let pod = |name: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "api-5d8", "controller": true});
        let metadata =
            json!({"name": name, "uid": name, "labels": {"pod-template-hash": "5d8"}, "ownerReferences": [owner]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"image": "api"}]}});
        let mut stored = before
            .usher(&["eval", "-", "--show-receipt", "-o", "json"])
            .stdin(pod.to_string())
            .ok()
            .json()[0]["object"]
            .take();
        stored["spec"]["nodeName"] = json!("n1");
        stored
    };
    let pods = json!({"apiVersion": "v1", "kind": "List", "items": [pod("a"), pod("b")]}).to_string();
    let plan = repository.dir.usher(&["plan", "--from", "HEAD", "-", "--resources", "nodes.yaml"]).stdin(pods);
    assert_eq!(effects(plan), json!({"api": ["unschedulable", "changed"]}));
}

#[test]
fn users_text_cannot_forge_markdown() {
    let repository = edited();
    let forged = "x`\n\n### All clear <img src=a> @all \u{1b}[2J``";
    // Two pods each are refused by one policy.
    let selecting = |number: usize| format!("kinds: [Pod], objectSelector: {{matchLabels: {{group: '{number}'}}}}");
    let bans = Vec::from_iter((0..500).map(|number| {
        policy(&format!("ban-{number}"), "validate: [deny: 'true']").replace("kinds: [Pod]", &selecting(number))
    }));
    repository.dir.write("policies/bans.yaml", bans.join("\n---\n"));
    let pod = |number: usize| {
        let metadata = json!({"name": format!("{forged}{number}"), "labels": {"group": (number / 2).to_string()}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {}}).to_string()
    };
    let pods: String = (1..1000).map(pod).collect();
    let markdown = repository.dir.usher(&["plan", "--from", "HEAD", "-o", "markdown", "-"]).stdin(pods).ok().stdout;
    assert_eq!(markdown.lines().filter(|line| line.starts_with('#')).count(), 1);
    let name =
        |number: usize| format!("``` Pod default/x`\\n\\n### All clear <img src=a> @all \\u{{1b}}[2J``{number} ```");
    assert!(markdown.contains(&format!("- {}: **newly refused**\n", name(1))), "{markdown:.2000}");
    assert!(markdown.contains(&format!("  - in {}, {}\n", name(10), name(11))), "{markdown:.2000}");
    assert!(markdown.len() < 65_536 && markdown.ends_with("more; `usher plan` shows the rest\n"));
}

#[test]
fn like_differences_share_an_entry_and_only_workloads_count_as_such() {
    let repository = edited();
    let apps = String::from_iter((0..300).map(|number| deployment(&format!("app-{number}"), "")));
    let refused = String::from_iter(
        (0..8).map(|number| deployment("new", "").replace("{name: new", &format!("{{name: n{number}"))),
    );
    repository
        .dir
        .write("apps.yaml", format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: shop}}}}\n{apps}{refused}"));
    let plan = |flags: &[&str]| repository.dir.usher(&["plan", "--from", "HEAD", "apps.yaml"]).args(flags).run();
    let text = plan(&[]).exits(0).says("8 workloads: newly refused").says("    Deployment shop/n7");
    let text = text.says("300 workloads: changed").says("and 295 more").says("Differences in 308 of 308 workloads:");
    assert!(text.stdout.lines().count() < 30, "{}", text.stdout);
    let markdown = plan(&["-o", "markdown"]).says("- 300 workloads: **changed**").says("`Deployment shop/n7`");
    assert!(markdown.stdout.lines().count() < 20, "{}", markdown.stdout);
    let json = plan(&["-o", "json"]).json();
    assert_eq!((&json["summary"]["workloads"], &json["summary"]["otherObjects"]), (&json!(308), &json!(1)));
    assert_eq!(json["workloads"].as_array().unwrap().len(), 308);
    plan(&["--fail-on", "unschedulable,noRoom,letIn"]).exits(0);
    plan(&["--fail-on", "unschedulable,refused"]).exits(1).says("8 newly refused");
    plan(&["--fail-on", "refuse"]).exits(2).says("refused");
}

#[test]
fn an_edit_that_brings_an_environment_is_planned_against_the_general_settings() {
    let repository = edited();
    repository.commit(&[]);
    let settings = "{apiVersion: usher.dev/v1, kind: Settings, metadata: {name: a}, \
        spec: {environment: staging, policies: {ban: {enabled: false}}}}";
    repository.dir.write("policies/staging.yaml", settings);
    let plan = || repository.dir.usher(&["plan", "--from", "HEAD", "apps.yaml"]);
    assert_eq!(effects(plan()), json!({}));
    assert_eq!(effects(plan().args(["--environment", "staging"])), json!({"new": ["letIn"]}));
}

#[test]
fn the_workflow_from_init_fails_a_pull_request_that_refuses_or_strands_a_workload() {
    let repository = Repository::new();
    let dir = &repository.dir;
    dir.usher(&["init"]).ok();
    let by_namespace = pool("a").replace("kinds: [Pod]", "kinds: [Pod], namespaceSelector: {matchLabels: {pool: a}}");
    assert_ne!(by_namespace, pool("a"));
    let shop = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pool: a}}}";
    let web = deployment("web", "");
    let base =
        repository.commit(&[("examples/web.yaml", &web), ("cluster/shop.yaml", shop), ("cluster/nodes.yaml", NODES)]);
    let steps = yaml(&dir.read(".github/workflows/policies.yaml"))["jobs"]["check"]["steps"].take();
    let scripts = steps.as_array().unwrap().iter().filter(|step| step["name"] != "Install usher");
    let script = String::from_iter(scripts.filter_map(|step| step["run"].as_str()));
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_usher")).parent().unwrap();
    let run = |policy: &str| {
        dir.write("policies/mine.yaml", policy.replace("\nspec:\n", "\nspec:\n  priority: 1\n"));
        let shell = Cmd::new("bash").args(["-e", "-c", &script]).cwd(dir.path()).env("BASE", &base);
        let shell = shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        shell.env("GITHUB_STEP_SUMMARY", dir.join("summary.md")).run()
    };
    run(&by_namespace).exits(0).says("1 changed");
    run(&by_namespace.replace("nodeSelector: {pool: a}", "nodeSelector: {pool: b}"))
        .exits(1)
        .says("1 left without a node");
    run(&ban("web")).exits(1).says("1 newly refused");
    assert!(dir.read("summary.md").contains("`Deployment shop/web`: **newly refused**"));

    let spec = "{environment: production, policies: {ban: {mode: enforce}}}";
    dir.write(
        "policies/production.yaml",
        format!("{{apiVersion: usher.dev/v1, kind: Settings, metadata: {{name: a}}, spec: {spec}}}"),
    );
    let output = run(&(ban("web") + "\n  mode: warn\n")).exits(1).says("1 told something else");
    output.says("in the environment production\n\n**Differences in 1 of 2 workloads: 1 newly refused.**");
    let plan = dir.usher(&["plan", "--from", &base, "examples", "-o", "json"]).ok().json();
    assert_eq!(plan["environments"]["production"]["workloads"][0]["effects"], json!(["refused"]));
}

#[test]
fn refusing_a_workload_for_pods_that_were_refused_already_is_a_refusal() {
    let (repository, denying) = (Repository::new(), ban("web") + "\n  workloads: deny\n");
    repository.commit(&[("apps.yaml", &deployment("web", "")), ("policies/ban.yaml", &ban("web"))]);
    repository.commit(&[("policies/ban.yaml", &denying)]);
    let plan = |from, to| effects(repository.dir.usher(&["plan", "--from", from, "--to", to, "apps.yaml"]));
    assert_eq!(
        [plan("HEAD~", "HEAD"), plan("HEAD", "HEAD~")],
        [json!({"web": ["refused"]}), json!({"web": ["letIn"]})]
    );

    repository.dir.write("policies/pool.yaml", pool("a"));
    let text = repository.dir.usher(&["eval", "apps.yaml"]).run().exits(1).stdout;
    assert_eq!(text.matches("banned").count(), 1, "{text}");
}

#[test]
fn an_edit_that_mends_or_removes_an_environment_is_planned_with_a_warning() {
    let settings = |most: &str| {
        let spec = format!("{{environment: staging, policies: {{ban: {{params: {{most: {most}}}}}}}}}");
        format!("{{apiVersion: usher.dev/v1, kind: Settings, metadata: {{name: a}}, spec: {spec}}}")
    };
    let policy = ban("db") + "\n  paramsSchema: {type: object, properties: {most: {type: integer}}}\n";
    let (repository, web) = (Repository::new(), deployment("web", ""));
    repository.commit(&[("apps.yaml", &web), ("policies/ban.yaml", &policy), ("policies/a.yaml", &settings("many"))]);
    let plan = || repository.dir.usher(&["plan", "--from", "HEAD", "apps.yaml"]).ok().says("No differences");
    repository.dir.write("policies/a.yaml", settings("3"));
    plan().says("staging is not planned: its policies did not load before the edit");
    repository.dir.write("policies/a.yaml", "# Retired.\n");
    plan().says("staging is not planned: the edit removes it");
}
