//! The same pods through the two in-tree plugins and through the pack.

use serde_json::{Map, Value, json};

use super::{edit, merged, store, taint};
use crate::harness::{Cluster, pod};
use crate::support::{Scratch, repo};

const ADMISSION_CONFIGURATION: &str = "
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodTolerationRestriction
    configuration:
      apiVersion: podtolerationrestriction.admission.k8s.io/v1alpha1
      kind: Configuration
      default: [{key: shared, operator: Exists}]
  - name: PodNodeSelector
    configuration:
      podNodeSelectorPluginConfig:
        clusterDefaultNodeSelector: pool=shared
        listed-label: pool=shared,disk=ssd
        unlisted-value: pool=shared,disk=ssd
        unlisted-label: pool=shared,disk=ssd
";

const SAME_SETTINGS: [(&str, &str); 4] = [
    ("[namespace-defaults-example]", r#"["*"]"#),
    ("defaultTolerations: []", "defaultTolerations: [{key: shared, operator: Exists}]"),
    ("nodeSelector: {}", "nodeSelector: {pool: shared}"),
    (
        "allowedNodeSelectors: {}",
        "allowedNodeSelectors: {listed-label: &list {disk: [ssd]}, unlisted-value: *list, unlisted-label: *list}",
    ),
];

#[derive(Clone, Copy)]
enum Expected {
    BothAdmit,
    /// With this reason from the plugins, and this from the pack.
    BothRefuse(&'static str, &'static str),
    /// The rest are the differences in the pack's README.
    OnlyThePackAdmits,
    /// The keys of the tolerations that only the plugins store, and of those that only the pack does.
    Tolerations(&'static [&'static str], &'static [&'static str]),
}

/// The namespace's name, its annotations without their prefix, the pod's spec, and the outcome.
type Case = (&'static str, Value, Value, Expected);

fn cases() -> Vec<Case> {
    use Expected::{BothAdmit, BothRefuse, OnlyThePackAdmits, Tolerations};
    const NOT_READY: &str = "node.kubernetes.io/not-ready";
    let any = |key: &str| json!({"key": key, "operator": "Exists"});
    let equal = |value: &str| json!({"key": "team", "operator": "Equal", "value": value, "effect": "NoSchedule"});
    let timed =
        |key: &str, seconds: u32| merged(&any(key), json!({"effect": "NoExecute", "tolerationSeconds": seconds}));
    let defaults = |list: Value| json!({"defaultTolerations": list.to_string()});
    let only = |list: Value| json!({"defaultTolerations": "", "tolerationsWhitelist": list.to_string()});
    let allowing = |entry: Value| only(json!([entry, any(NOT_READY), any("node.kubernetes.io/unreachable")]));
    let selector = |text: &str| json!({"node-selector": text});
    let tolerating = |toleration: Value| json!({"tolerations": [toleration]});
    let selecting = |labels: Value| json!({"nodeSelector": labels});
    let none = || json!({});
    let unlisted = BothRefuse("conflict with its namespace whitelist", "toleration");
    let unselectable = BothRefuse("conflict with its namespace whitelist", "disk");
    let burstable = json!({"containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": "1"}}}]});
    vec![
        ("cluster-defaults", none(), none(), BothAdmit),
        ("own-defaults", defaults(json!([equal("a"), any("spot")])), none(), BothAdmit),
        ("empty-annotations", json!({"defaultTolerations": "", "node-selector": ""}), none(), BothAdmit),
        ("empty-list", defaults(json!([])), none(), BothAdmit),
        ("beside-own", defaults(json!([equal("a")])), tolerating(equal("b")), BothAdmit),
        ("same-as-own", defaults(json!([equal("a")])), tolerating(equal("a")), BothAdmit),
        ("covered-by-own", defaults(json!([equal("a")])), tolerating(any("team")), BothAdmit),
        ("covered-by-wildcard", defaults(json!([equal("a")])), tolerating(json!({"operator": "Exists"})), BothAdmit),
        ("longer-not-ready", defaults(json!([timed(NOT_READY, 900)])), none(), BothAdmit),
        ("bad-defaults", json!({"defaultTolerations": "key: a"}), none(), BothRefuse("invalid character", "JSON list")),
        ("bad-list", json!({"tolerationsWhitelist": "{}"}), none(), BothRefuse("cannot unmarshal", "JSON list")),
        ("listed", allowing(equal("a")), tolerating(equal("a")), BothAdmit),
        ("listed-by-key", allowing(any("team")), tolerating(equal("a")), BothAdmit),
        ("listed-by-wildcard", only(json!([{"operator": "Exists"}])), tolerating(equal("a")), BothAdmit),
        ("nothing-listed", only(json!([])), tolerating(equal("a")), BothAdmit),
        ("other-value", allowing(equal("a")), tolerating(equal("b")), unlisted),
        ("other-key", allowing(equal("a")), tolerating(any("spot")), unlisted),
        ("wider-operator", allowing(equal("a")), tolerating(any("team")), unlisted),
        ("wider-effect", allowing(equal("a")), tolerating(merged(&equal("a"), json!({"effect": null}))), unlisted),
        ("wildcard", allowing(any("team")), tolerating(json!({"operator": "Exists"})), unlisted),
        ("fewer-seconds", allowing(timed("team", 60)), tolerating(timed("team", 30)), BothAdmit),
        ("more-seconds", allowing(timed("team", 60)), tolerating(timed("team", 90)), unlisted),
        ("selector", selector("team=a, disk = ssd"), selecting(json!({"zone": "west"})), BothAdmit),
        ("repeated-key", selector("team=a,team=b,empty="), none(), BothAdmit),
        ("same-selector", selector("team=a"), selecting(json!({"team": "a"})), BothAdmit),
        ("rival-selector", selector("team=a"), selecting(json!({"team": "b"})), BothRefuse("conflicts", "must agree")),
        ("rival-default", none(), selecting(json!({"pool": "own"})), BothRefuse("conflicts", "must agree")),
        ("bad-selector", selector("team in (a)"), none(), BothRefuse("invalid selector", "key=value")),
        ("trailing-comma", selector("team=a,"), none(), BothRefuse("invalid selector", "key=value")),
        ("listed-label", none(), selecting(json!({"disk": "ssd"})), BothAdmit),
        ("unlisted-value", none(), selecting(json!({"disk": "hdd"})), unselectable),
        ("unlisted-label", none(), selecting(json!({"disk-size": "large"})), unselectable),
        ("unlisted-system", only(json!([equal("a")])), none(), OnlyThePackAdmits),
        ("unlisted-default", merged(&allowing(any("spot")), defaults(json!([equal("a")]))), none(), OnlyThePackAdmits),
        ("omitted-operator", allowing(equal("a")), tolerating(taint("team", "a")), OnlyThePackAdmits),
        ("burstable", none(), burstable, Tolerations(&["node.kubernetes.io/memory-pressure"], &[])),
        ("redundant-own", defaults(json!([any("team")])), tolerating(equal("a")), Tolerations(&[], &["team"])),
        (
            "own-seconds",
            defaults(json!([timed("team", 90)])),
            tolerating(timed("team", 9)),
            Tolerations(&["team"], &["team"]),
        ),
        ("shorter-not-ready", defaults(json!([timed(NOT_READY, 9)])), none(), Tolerations(&[NOT_READY], &[NOT_READY])),
    ]
}

#[test]
fn agrees_with_the_in_tree_plugins() {
    let dir = Scratch::new();
    let configuration = dir.write("admission.yaml", ADMISSION_CONFIGURATION);
    let by_plugins = outcomes(
        &Cluster::with()
            .apiserver_flag("--enable-admission-plugins=PodTolerationRestriction,PodNodeSelector")
            .apiserver_flag(format!("--admission-control-config-file={}", configuration.display()))
            .start(),
    );

    dir.copy(repo("policies/namespace-defaults"), "policies/namespace-defaults");
    for (from, to) in SAME_SETTINGS {
        edit(&dir, "namespace-defaults", from, to);
    }
    let cluster = Cluster::start();
    let _server = cluster.serve(dir.usher(&["serve"]));
    let by_pack = outcomes(&cluster);

    let mut surprises = Vec::new();
    for ((name, _, _, expected), (plugins, pack)) in cases().into_iter().zip(by_plugins.iter().zip(&by_pack)) {
        let holds = match (expected, plugins, pack) {
            (Expected::BothAdmit, Ok(plugins), Ok(pack)) => differ_in(plugins, pack, [&[], &[]]),
            (Expected::Tolerations(theirs, ours), Ok(plugins), Ok(pack)) => differ_in(plugins, pack, [theirs, ours]),
            (Expected::BothRefuse(theirs, ours), Err(plugins), Err(pack)) => {
                plugins.contains(theirs) && pack.contains(ours)
            }
            (Expected::OnlyThePackAdmits, Err(plugins), Ok(_)) => plugins.contains("whitelist"),
            _ => false,
        };
        if !holds {
            surprises.push(format!("{name}\n  plugins: {plugins:?}\n  pack: {pack:?}"));
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

/// For each case, the stored pod's selector and tolerations, or why it was refused.
fn outcomes(cluster: &Cluster) -> Vec<Result<Value, String>> {
    let outcome = |(name, annotations, spec, _): Case| {
        let prefixed =
            |(key, value): (&String, &Value)| (format!("scheduler.alpha.kubernetes.io/{key}"), value.clone());
        let annotations: Map<_, _> = annotations.as_object().unwrap().iter().map(prefixed).collect();
        let metadata = json!({"name": name, "annotations": annotations});
        store(cluster, &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        let reply = cluster.api.create_pod(name, &merged(&pod("app"), json!({"spec": spec})));
        let answer = reply.json();
        match answer["message"].as_str() {
            Some(reason) => Err(reason.into()),
            None => {
                Ok(json!({"selector": answer["spec"]["nodeSelector"], "tolerations": answer["spec"]["tolerations"]}))
            }
        }
    };
    cases().into_iter().map(outcome).collect()
}

/// Whether the two pods are placed alike, but for tolerations with these keys on each side. Order does not count.
fn differ_in(left: &Value, right: &Value, keys: [&[&str]; 2]) -> bool {
    let keys_only_in = |one: &Value, other: &Value| -> Vec<Value> {
        let others = other["tolerations"].as_array().unwrap();
        let own = one["tolerations"].as_array().unwrap().iter();
        own.filter(|toleration| !others.contains(toleration)).map(|toleration| toleration["key"].clone()).collect()
    };
    left["selector"] == right["selector"]
        && keys_only_in(left, right) == keys[0]
        && keys_only_in(right, left) == keys[1]
}
