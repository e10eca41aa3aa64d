//! `usher init --pack` on a copy that exists.

use crate::support::{Scratch, policy, repo};

fn released() -> Scratch {
    let dir = Scratch::new();
    dir.copy(repo("tests/data/released/policies"), "policies");
    dir
}

fn edit(dir: &Scratch, file: &str, from: &str, to: &str) {
    let text = dir.read(format!("policies/{file}"));
    assert!(text.contains(from), "{file} lacks {from}");
    dir.write(format!("policies/{file}"), text.replacen(from, to, 1));
}

fn assert_is_current(dir: &Scratch, files: &[&str]) {
    for file in files.iter().map(|file| format!("policies/{file}")) {
        assert_eq!(dir.read(&file), std::fs::read_to_string(repo(&file)).unwrap(), "{file}");
    }
    dir.usher(&["check"]).ok();
    dir.usher(&["test"]).ok();
}

#[test]
fn the_first_release_s_packs_load_and_upgrade_whatever_their_line_endings() {
    let dir = released();
    dir.usher(&["check", "--strict"]).ok();
    dir.usher(&["test"]).ok().says("116 passed, 0 failed");
    dir.write("policies/lvm/lvm.rego", dir.read("policies/lvm/lvm.rego").replace('\n', "\r\n"));
    dir.usher(&["init", "--pack", "all"]).ok().says("wrote policies/k6/k6.yaml").says("+   paramsSchema:");
    assert_is_current(&dir, &["k6/k6.yaml", "k6/k6-settings.yaml", "lvm/lvm.rego"]);
    let again = dir.usher(&["init", "--pack", "all"]).ok().says("kept  policies/k6/k6-settings.yaml");
    assert!(!again.stdout.contains("wrote"), "{}", again.stdout);
}

#[test]
fn settings_that_were_written_into_a_pack_move_to_its_settings_file() {
    for force in [&[][..], &["--force"]] {
        let dir = released();
        edit(&dir, "namespace-defaults/namespace-defaults.yaml", "[namespace-defaults-example]", "[no, default]");
        edit(&dir, "namespace-defaults/namespace-defaults.yaml", "nodeSelector: {}", "nodeSelector: {pool: mine}");
        edit(&dir, "starter/batch-pool.yaml", "\nspec:\n", "\nspec:\n  mode: warn\n");
        edit(&dir, "xrootd/xrootd.yaml", "xrootd-example/storage", "physics/eos");
        edit(&dir, "oslc/oslc.yaml", "    namespaceSelector: {matchLabels: {usher.dev/oslc: enabled}}\n", "");
        std::fs::remove_file(dir.join("policies/starter/fast-volumes.yaml")).unwrap();
        let outcome = || {
            let files = [repo("examples/refused-pod.yaml"), repo("examples/storage-classes.yaml")];
            dir.write("namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: default}}");
            let objects = dir.usher(&["eval", "-o", "yaml", "--resources", "namespace.yaml"]).args(files).ok().stdout;
            (objects, dir.usher(&["manifests"]).ok().stdout)
        };
        let before = outcome();
        assert!(before.0.contains("pool: mine") && !before.0.contains("vgpattern"), "{}", before.0);
        let packs = "--pack=namespace-defaults,starter,xrootd,oslc";
        dir.usher(&["init", packs]).args(force).ok();
        assert_eq!(outcome(), before);
        let xrootd = dir.read("policies/xrootd/xrootd-settings.yaml");
        assert!(xrootd.contains("physics/eos") && !xrootd.contains("xrootd-example"), "{xrootd}");
        dir.usher(&["init", packs, "--force"]).ok();
        assert_eq!(outcome(), before);
    }
}

#[test]
fn an_edit_that_is_no_setting_takes_force_and_the_settings_survive_it() {
    let dir = Scratch::new();
    dir.usher(&["init", "--pack", "dedicated-nodes"]).ok();
    edit(&dir, "dedicated-nodes/dedicated-nodes-settings.yaml", "pools: []", "pools: [gpu] # Ours.");
    edit(
        &dir,
        "dedicated-nodes/dedicated-nodes.yaml",
        "\nspec:\n",
        "\nspec:\n  onError: allow\n  params: {pools: [old]}\n",
    );
    edit(&dir, "dedicated-nodes/dedicated-nodes.rego", "\n", "\nmine := 1\n");
    let upgrade = || dir.usher(&["init", "--pack", "dedicated-nodes"]);
    upgrade().run().exits(2).says("dedicated-nodes.rego exists and differs in more than its settings");
    assert!(dir.read("policies/dedicated-nodes/dedicated-nodes.yaml").contains("[old]"));
    upgrade().arg("--force").ok().says("- mine := 1");
    let settings = dir.read("policies/dedicated-nodes/dedicated-nodes-settings.yaml");
    assert!(
        settings.contains("[gpu] # Ours.") && settings.contains("onError: allow") && !settings.contains("old\n"),
        "{settings}"
    );
    assert_is_current(&dir, &["dedicated-nodes/dedicated-nodes.yaml", "dedicated-nodes/dedicated-nodes.rego"]);
}

#[test]
fn a_slip_in_any_pack_s_settings_fails_the_check() {
    for (pack, from, to) in [
        ("deckhouse", "thinPool", "thinpool"),
        ("dedicated-nodes", "pools: []", "pools: batch"),
        ("dedicated-nodes", "pools: []", "pools: [a b]"),
        ("lvm", "[vg0]", "[vg0 vg1]"),
        ("xrootd", "store-0, store-1", "store-0 store-1"),
        ("k6", "tolerateNodeSelector: true", "tolerateNodeSelectors: true"),
        ("lvm", "[vg0]", "vg0"),
        ("namespace-defaults", "defaultTolerations: []", "defaultTolerations: [{operator: exists}]"),
        ("oslc", "effect:", "efect:"),
        ("resilience", "provider: karpenter", "provider: aws"),
        ("xrootd", "[store-0, store-1, store-2]", "[]"),
    ] {
        let dir = Scratch::new();
        dir.usher(&["init", "--pack", pack]).ok();
        edit(&dir, &format!("{pack}/{pack}-settings.yaml"), from, to);
        dir.usher(&["check"]).run().exits(1).says(&format!("{pack}-settings.yaml:")).says("`params.");
    }
}

#[test]
fn an_upgrade_that_would_lose_something_or_not_load_writes_nothing() {
    let renamed = |dir: &Scratch, from: &str, to: &str| {
        std::fs::rename(dir.join(format!("policies/{from}")), dir.join(format!("policies/{to}"))).unwrap();
    };
    type Change<'a> = &'a dyn Fn(&Scratch);
    let cases: [(Change, &str); 5] = [
        (&|dir| renamed(dir, "starter/batch-pool.yaml", "mine.yaml"), "duplicate policy name `batch-pool`"),
        (&|dir| renamed(dir, "lvm/lvm.yaml", "lvm/main.yaml"), "duplicate policy name `lvm-defaults`"),
        (&|dir| edit(dir, "lvm/lvm.yaml", "  params:\n", "  params:\n    note: a\n"), "`params.note` is not a known"),
        (&|dir| edit(dir, "lvm/lvm.yaml", "  mutate:", "  # Ours.\n  mutate:"), "differs in more than its settings"),
        (&|dir| edit(dir, "lvm/lvm.yaml", "[vg0]", "[vg9"), "policies/lvm/lvm.yaml:"),
    ];
    for (change, reason) in cases {
        let dir = released();
        change(&dir);
        dir.usher(&["init", "--pack", "starter,lvm"]).run().exits(2).says(reason);
        assert!(
            !dir.join("policies/lvm/lvm-settings.yaml").exists() && !dir.join("policies/starter/.digests").exists()
        );
    }
}

#[test]
fn a_written_value_that_has_become_a_setting_moves_too() {
    for (file, from, to, groups) in [
        ("starter/fast-volumes.yaml", "vg-nvme-b", "vg-mine", "vg-nvme-a|vg-mine"),
        ("starter/batch-pool.yaml", "\nspec:\n", "\nspec:\n  mode: warn\n", "vg-nvme-a|vg-nvme-b"),
    ] {
        let dir = released();
        edit(&dir, file, from, to);
        dir.usher(&["init", "--pack", "starter"]).ok();
        assert_is_current(&dir, &[file]);
        let result = dir.usher(&["eval", "-o", "yaml"]).arg(repo("examples/storage-classes.yaml")).ok().stdout;
        assert!(groups.split('|').all(|group| result.contains(group)), "{result}");
    }
    let dir = released();
    edit(&dir, "starter/fast-volumes.yaml", "vg-nvme-b]}", "vg-mine], thinPool: thin}");
    dir.usher(&["init", "--pack", "starter"]).run().exits(2).says("differs in more than its settings");
    dir.usher(&["init", "--pack", "starter", "--force"]).ok();
    assert!(dir.read("policies/starter/starter-settings.yaml").contains("vg-mine"));
}

#[test]
fn only_a_policy_that_was_deleted_is_switched_off() {
    let dir = released();
    std::fs::remove_file(dir.join("policies/node-name/node-name.yaml")).unwrap();
    edit(&dir, "starter/batch-pool.yaml", "{name: batch-pool}", "{name: renamed}");
    edit(&dir, "dedicated-nodes/dedicated-nodes.yaml", "  failurePolicy: Ignore\n", "");
    let own = "{apiVersion: usher.dev/v1, kind: Settings, metadata: {name: a}, spec: {policies: {lvm-defaults: {mode: warn}}}}";
    dir.write("policies/lvm/lvm.yaml", dir.read("policies/lvm/lvm.yaml").replace("vg0", "vg9") + "---\n" + own);
    dir.usher(&["init", "--pack", "node-name,starter,lvm,dedicated-nodes", "--force"]).ok().says("enabled: false");
    let settings = |pack: &str| dir.read(format!("policies/{pack}/{pack}-settings.yaml"));
    assert!(settings("node-name").contains("enabled: false") && !settings("starter").contains("enabled"));
    assert!(settings("lvm").contains("vg9") && settings("lvm").contains("mode: warn"), "{}", settings("lvm"));
    assert!(settings("dedicated-nodes").contains("failurePolicy: Fail"));
    dir.usher(&["check"]).ok();
}

fn write_settings(dir: &Scratch, policies: &str) {
    let spec = format!("{{policies: {policies}}}");
    dir.write(
        "policies/a.yaml",
        format!("{{apiVersion: usher.dev/v1, kind: Settings, metadata: {{name: a}}, spec: {spec}}}"),
    );
}

#[test]
fn a_key_that_was_taken_out_of_a_pack_s_params_stays_out() {
    let template = "{metadata: {labels: {usher.dev/spot: enabled}}, spec: {containers: [{name: a, image: a}]}}";
    let web = format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{replicas: 3, template: {template}}}}}"
    );
    let own = "{nodeSelector: {example.com/capacity: spot}}";
    for (in_policy, in_settings) in [(own, "{}"), ("{tolerations: [{key: spot, operator: Exists}]}", own)] {
        let dir = Scratch::new();
        dir.usher(&["init", "--pack", "resilience"]).ok();
        edit(&dir, "resilience/resilience.yaml", "{nodeSelector: {karpenter.sh/capacity-type: spot}}", in_policy);
        write_settings(
            &dir,
            &format!("{{resilience-spread: {{params: {{providers: {{karpenter: {{spot: {in_settings}}}}}}}}}}}"),
        );
        let outcome = || dir.usher(&["eval", "-", "--resources", "cluster"]).stdin(&web).ok().stdout;
        let before = outcome();
        assert!(before.contains("example.com/capacity=spot") && !before.contains("capacity-type=spot"), "{before}");
        dir.usher(&["init", "--pack", "resilience"]).ok();
        assert_is_current(&dir, &["resilience/resilience.yaml"]);
        assert_eq!(outcome(), before);
    }
}

#[test]
fn a_pack_s_first_settings_file_leaves_out_what_other_settings_give() {
    let dir = released();
    write_settings(&dir, "{dedicated-nodes: {params: {pools: [mine]}}}");
    dir.usher(&["init", "--pack", "all"]).ok();
    assert_is_current(&dir, &["dedicated-nodes/dedicated-nodes.yaml"]);
    let settings = dir.read("policies/dedicated-nodes/dedicated-nodes-settings.yaml");
    assert!(settings.contains("key: dedicated") && !settings.contains("pools:"), "{settings}");
}

#[test]
fn an_edit_that_general_settings_elsewhere_override_does_not_move() {
    for dir in [Scratch::new(), released()] {
        if !dir.join("policies").exists() {
            dir.usher(&["init"]).ok();
        }
        edit(&dir, "starter/batch-pool.yaml", "\nspec:\n", "\nspec:\n  mode: warn\n");
        write_settings(&dir, "{batch-pool: {mode: shadow}}");
        dir.usher(&["init"]).ok();
        assert_is_current(&dir, &["starter/batch-pool.yaml"]);
        assert!(!dir.read("policies/starter/starter-settings.yaml").contains("mode: warn"));
    }
}

#[test]
fn samples_join_no_manifests_of_the_owner() {
    let dir = Scratch::with(&[("cluster/all.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: default}}")]);
    dir.write("examples/.gitkeep", "");
    dir.usher(&["init"]).ok();
    assert!(dir.join("examples/pod.yaml").exists() && !dir.join("cluster/namespaces.yaml").exists());
}

#[test]
fn a_policy_for_all_pods_breaks_no_pack_s_suite() {
    let dir = Scratch::new();
    dir.usher(&["init", "--pack", "all"]).ok();
    dir.write("policies/mine.yaml", policy("mine", "match: {kinds: [Pod, StorageClass]}, mutate: [labels: {a: b}]"));
    dir.usher(&["test"]).ok().says(" 0 failed");
    write_settings(&dir, "{mine: {enabled: false}}");
    edit(&dir, "lvm/tests/lvm.yaml", "onlyPolicies: *pack", "onlyPolicies: [lvm-defaults, mine]");
    dir.usher(&["test"]).ok();
    edit(&dir, "starter/tests/starter.yaml", "onlyPolicies: *pack", "onlyPolicies: [batch-pol]");
    dir.usher(&["test"]).run().fails_with("there is no usher Policy `batch-pol`");
}
