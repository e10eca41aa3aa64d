//! Random policies that can stand by, and random pods for them.

use serde_json::{Value, json};

use crate::harness::pod;
use crate::support::Random;

pub const NAMESPACES: [&str; 3] = ["team-a", "team-b", "shop"];
pub const USERS: [&str; 4] =
    ["ann", "bob.o'neil", "system:serviceaccount:kube-system:daemon-set-controller", "system:node:n1"];

fn some<T>(random: &mut Random, least: usize, most: usize, make: impl Fn(&mut Random) -> T) -> Vec<T> {
    (0..least + random.up_to(most - least)).map(|_| make(random)).collect()
}

fn map(random: &mut Random, least: usize, keys: &str) -> Value {
    some(random, least, 2, |random| (random.word(keys).to_owned(), random.pick(&["a", "a", "b", ""])))
        .into_iter()
        .collect()
}

fn toleration(random: &mut Random) -> Value {
    let mut toleration = match random.up_to(9) {
        0 if random.one_in(3) => json!({"operator": "Exists"}),
        0..=2 => {
            let key = random.word("node.kubernetes.io/not-ready node.kubernetes.io/unreachable");
            json!({"key": key, "operator": "Exists", "effect": "NoExecute"})
        }
        3 => {
            json!({"key": random.word("pool gpu example.com/gpu node.kubernetes.io/memory-pressure"), "operator": "Exists"})
        }
        4 => json!({"key": "pool", "operator": "Equal", "value": "a"}),
        _ => json!({"key": random.word("pool gpu"), "value": random.word("a b")}),
    };
    if toleration["effect"].is_null() && !random.one_in(4) {
        toleration["effect"] = random.word("NoSchedule NoSchedule NoExecute").into();
    }
    if toleration["effect"] == "NoExecute" && !random.one_in(4) {
        toleration["tolerationSeconds"] = random.pick(&[0, 30, 300, 600, 3_600_000]).into();
    }
    toleration
}

fn requirement(random: &mut Random, keys: &str) -> Value {
    match random.word("In In NotIn Exists DoesNotExist") {
        operator @ ("In" | "NotIn") => {
            let values = random.pick(&[json!(["a"]), json!(["a", "b"]), json!(["b", "a"]), json!([""])]);
            json!({"key": random.word(keys), "operator": operator, "values": values})
        }
        operator => json!({"key": random.word(keys), "operator": operator}),
    }
}

fn preference(random: &mut Random) -> Value {
    let requirement = json!({"key": "zone", "operator": "In", "values": [random.word("a b")]});
    json!({"weight": random.pick(&[1, 50]), "preference": {"matchExpressions": [requirement]}})
}

fn step(random: &mut Random) -> Value {
    let mut step = match random.up_to(9) {
        0..=2 => json!({"tolerations": some(random, 1, 3, toleration)}),
        3 | 4 => json!({"nodeSelector": map(random, 1, "pool disk example.com/tier")}),
        5 => {
            let required = some(random, 0, 2, |random| requirement(random, "zone disk"));
            json!({"nodeAffinity": {"required": required, "preferred": some(random, 0, 2, preference)}})
        }
        6 => json!({"pinTo": some(random, 2, 4, |random| random.word("n1 n2 n3"))}),
        7 => {
            let over = some(random, 1, 2, |random| random.word("zone node example.com/rack"));
            return json!({"spread": {"over": over, "maxSkew": random.pick(&[1, 2]), "required": random.one_in(2)}});
        }
        8 => json!({"labels": map(random, 1, "tier example.com/owner version")}),
        _ => {
            let text = random.text("a ␣ \" ' \\ \n é 😀 variables.pod ${x} ) + ~/", 6);
            json!({"annotations": {random.word("note example.com/a_b"): text}})
        }
    };
    step["onConflict"] = random.word("keep keep keep overwrite overwrite deny").into();
    step
}

fn rule(random: &mut Random) -> Value {
    match random.one_in(2) {
        true => json!({"allowedTolerations": some(random, 0, 5, toleration)}),
        false => json!({"allowedNodeSelector": {"pool": ["a", ""], random.word("disk example.com/tier"): ["a", "b"]}}),
    }
}

fn conditions(random: &mut Random, least: usize) -> Value {
    let condition = |random: &mut Random| match random.up_to(7) {
        0 => ("namespaces", json!([random.word("team-* shop team-? *a"), "team-b"])),
        1 => (
            "namespaceSelector",
            json!({"matchExpressions": [requirement(random, "pool kubernetes.io/metadata.name")]}),
        ),
        2 | 3 => ("objectSelector", json!({"matchExpressions": [requirement(random, "app app tier")]})),
        4 => ("names", json!([random.word("web-* web db-? *")])),
        5 => ("users", json!([random.word("ann bob.o'* system:* bob?o'neil a.n")])),
        6 => ("groups", json!([random.word("system:masters system:* ops")])),
        _ => (
            "owners",
            json!([random.pick(&[
                json!({"kind": "apps/*"}),
                json!({"kind": "ReplicaSet", "name": "w*"}),
                json!({"kind": "batch/Job"})
            ])]),
        ),
    };
    some(random, least, 2 - usize::from(least == 0), condition).into_iter().collect()
}

/// Some combinations are refused at load.
pub fn document(random: &mut Random, number: usize) -> Value {
    let (kind, spec) = if number > 0 && random.one_in(6) {
        (
            "Exception",
            json!({"policies": [random.word("p0 p1 p*")], "match": conditions(random, 1), "reason": "a test"}),
        )
    } else {
        let mut spec = json!({"failurePolicy": "Standby", "match": conditions(random, 0), "priority": random.up_to(2)});
        (spec["match"]["kinds"], spec["narrowDaemonSets"]) = (json!(["Pod"]), random.one_in(4).into());
        if random.one_in(4) {
            spec["exclude"] = json!([conditions(random, 1)]);
        }
        let has_rule = random.one_in(5);
        if has_rule {
            spec["validate"] = json!([rule(random)]);
        }
        if !has_rule || random.one_in(2) {
            spec["mutate"] = some(random, 1, 3, step).into();
        }
        ("Policy", spec)
    };
    json!({"apiVersion": "usher.dev/v1", "kind": kind, "metadata": {"name": format!("p{number}")}, "spec": spec})
}

fn term(random: &mut Random) -> Value {
    let name = |random: &mut Random| json!({"key": "metadata.name", "operator": random.word("In NotIn"), "values": [random.word("n1 n2")]});
    let fields = if random.one_in(3) { some(random, 1, 2, name) } else { Vec::new() };
    let lists =
        [("matchExpressions", some(random, 0, 2, |random| requirement(random, "zone disk"))), ("matchFields", fields)];
    lists.into_iter().filter(|(_, list)| !list.is_empty()).collect()
}

pub fn random_pod(random: &mut Random, user: &str) -> Value {
    let mut pod = pod(random.word("web web- db-0 a"));
    pod["metadata"]["namespace"] = random.pick(&NAMESPACES).into();
    pod["metadata"]["labels"] =
        map(random, 0, "app app tier version pod-template-hash statefulset.kubernetes.io/pod-name");
    pod["metadata"]["annotations"] = map(random, 0, "note other");
    let kind = if user.ends_with("controller") {
        "DaemonSet"
    } else {
        random.word("ReplicaSet ReplicaSet StatefulSet Job DaemonSet none")
    };
    if kind != "none" {
        let version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
        let owner = json!({"apiVersion": version, "kind": kind, "name": random.word("web db"), "uid": "u", "controller": !random.one_in(6)});
        pod["metadata"]["ownerReferences"] = json!([owner]);
    }
    let is_mirror = user.starts_with("system:node:") && random.one_in(2);
    if is_mirror {
        pod["metadata"]["annotations"]["kubernetes.io/config.mirror"] = "a".into();
    }
    let spec = &mut pod["spec"];
    if is_mirror || random.one_in(10) {
        spec["nodeName"] = random.word("n1 n2").into();
    }
    if random.one_in(2) {
        spec["tolerations"] = some(random, 1, 3, toleration).into();
    }
    if random.one_in(3) {
        spec["nodeSelector"] = map(random, 1, "pool disk");
    }
    if random.one_in(3) {
        spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
            json!({"nodeSelectorTerms": some(random, 1, 3, term)});
    }
    if random.one_in(4) {
        spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
            some(random, 1, 2, preference).into();
    }
    if random.one_in(8) {
        let term = json!({"topologyKey": "zone", "labelSelector": {}});
        spec["affinity"]["podAntiAffinity"] = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
    }
    if random.one_in(6) {
        let constraint =
            json!({"topologyKey": "kubernetes.io/hostname", "maxSkew": 3, "whenUnsatisfiable": "DoNotSchedule"});
        spec["topologySpreadConstraints"] = json!([constraint]);
    }
    if random.one_in(3) {
        spec["containers"][0]["resources"] =
            json!({"limits": {random.word("cpu example.com/gpu"): random.word("0 1")}});
    }
    pod
}
