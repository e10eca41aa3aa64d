//! Settings, environments and `paramsSchema`.

use serde_json::{Value, json};

use crate::support::{Scratch, Server, yaml};

const POLICIES: &str = "\
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: pool}
spec:
  match: {kinds: [Pod], namespaces: [shop], objectSelector: {matchLabels: {team: a}}}
  params: {selector: {pool: batch, disk: ssd}, tolerations: []}
  paramsSchema:
    type: object
    required: [selector]
    properties:
      selector: {type: object, additionalProperties: {type: string}}
      tolerations: {type: array, items: {$ref: core.v1.Toleration}}
  mutate:
    - nodeSelector: {$rego: input.params.selector}
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: labels}
spec:
  match: {kinds: [Pod], namespaces: [shop]}
  paramsFrom: pool
  params: {own: true}
  mutate:
    - labels: {$rego: input.params.selector}
";
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {team: a}}, \
    spec: {containers: [{name: app, image: app}]}}";

/// Each of `specs` is a document in a file of its own, `s0.yaml` and so on.
fn with_settings(specs: &[&str]) -> Scratch {
    let dir = Scratch::with(&[("policies/pool.yaml", POLICIES), ("pod.yaml", POD)]);
    for (number, spec) in specs.iter().enumerate() {
        let heading = format!("apiVersion: usher.dev/v1\nkind: Settings\nmetadata: {{name: s{number}}}\n");
        dir.write(format!("policies/s{number}.yaml"), format!("{heading}spec: {{{spec}}}\n"));
    }
    dir
}

fn pod(dir: &Scratch, flags: &[&str]) -> Value {
    yaml(&dir.usher(&["eval", "pod.yaml", "-o", "yaml"]).args(flags).ok().stdout)
}

#[test]
fn an_environment_lies_over_the_general_settings_and_those_over_the_policy() {
    let dir = with_settings(&[
        "policies: {pool: {params: {selector: {disk: null, zone: a}}}}",
        "environment: staging, policies: {pool: {params: {selector: {zone: b}}}, labels: {params: {selector: {x: z}}}}",
        "environment: production, policies: {}",
    ]);
    for flags in [&[][..], &["--environment", "production"], &["--environment="]] {
        assert_eq!(pod(&dir, flags)["spec"]["nodeSelector"], json!({"pool": "batch", "zone": "a"}));
    }
    let staging = pod(&dir, &["--environment", "staging"]);
    assert_eq!(staging["spec"]["nodeSelector"], json!({"pool": "batch", "zone": "b"}));
    assert_eq!(staging["metadata"]["labels"], json!({"team": "a", "pool": "batch", "zone": "b", "x": "z"}));
    dir.usher(&["check", "--strict"]).ok();
}

#[test]
fn a_policy_can_warn_be_left_out_and_match_otherwise() {
    let dir = with_settings(&[
        "policies: {labels: {enabled: false}}",
        "environment: warn, policies: {pool: {mode: warn}}",
        "environment: 'off', policies: {pool: {enabled: false}, labels: {enabled: true}}",
        "environment: moved, policies: {pool: {match: {objectSelector: {matchLabels: {other: b}}}}}",
        "environment: wide, policies: {pool: {match: {objectSelector: null}, failurePolicy: Ignore}}",
    ]);
    let is_placed = |environment| pod(&dir, &["--environment", environment])["spec"]["nodeSelector"].is_object();
    assert_eq!(["", "warn", "off", "moved"].map(is_placed), [true, false, false, false]);
    assert_eq!(pod(&dir, &[])["metadata"]["labels"], json!({"team": "a"}));
    assert_eq!(pod(&dir, &["--environment", "off"])["metadata"]["labels"]["pool"], "batch");
    dir.write("pod.yaml", POD.replace("team: a", "team: b"));
    assert_eq!(["", "wide"].map(is_placed), [false, true]);
    let webhooks = |environment| dir.usher(&["manifests", "--only=webhooks", "--environment", environment]).ok().stdout;
    assert_eq!(["", "warn", "wide"].map(|name| webhooks(name).contains("failurePolicy: Fail")), [true, false, false]);
}

#[test]
fn each_slip_is_an_error_where_it_stands() {
    for (spec, message) in [
        ("policies: {pol: {mode: warn}}", "no usher Policy is named `pol`"),
        ("policies: {pool: {mode: wran}}", "unknown mode `wran`"),
        ("policies: {pool: {mod: warn}}", "unknown field `mod`"),
        ("policies: {pool: {enabled: 'no'}}", "expected `true` or `false`"),
        ("policies: {pool: {params: [1]}}", "expected a map"),
        ("policies: {pool: {match: {namespace: [a]}}}", "did you mean `namespaces`?"),
        ("policies: {pool: {match: {namespaces: []}}}", "this list is empty"),
        ("policies: {pool: {match: {kinds: null}}}", "expected a list"),
        ("policies: {pool: {match: {objectSelector: }}}", "`objectSelector` has no value"),
        ("policies: {labels: {params: {own: no}, match: {namespaces: }}}", "`namespaces` has no value"),
        ("policies: {pool: {params: {selector: null}}}", "`params` needs `selector`"),
        ("policies: {pool: {match: {when: 'true'}}}", "unknown field `when`"),
        ("policies: {pool: {params: {selectr: {}}}}", "`params.selectr` is not a known setting"),
        ("policies: {labels: {params: {selectr: {}}}}", "did you mean `selector`?"),
        ("policies: {pool: {params: {selector: {spot: true}}}}", "`params.selector.spot` must be a string"),
        ("policies: {pool: {params: {tolerations: [{key: a, efect: NoSchedule}]}}}", "did you mean `effect`?"),
        ("policies: {pool: {params: {tolerations: [{effect: NoShedule}]}}}", "must be one of"),
        ("environment: staging, policies: {pool: {params: {selector: a}}}", "(in the environment staging)"),
        ("environment: Staging, policies: {}", "not a valid environment"),
    ] {
        with_settings(&[spec])
            .usher(&["check"])
            .run()
            .exits(1)
            .says(message)
            .says("policies/s0.yaml:4")
            .says("1 error");
    }
    let dir = with_settings(&["policies: {pool: {params: {selector: {dsk: null}}}}"]);
    dir.usher(&["check", "--strict"]).run().exits(1).says("there is no `dsk` to remove").says("did you mean `disk`?");
}

#[test]
fn one_setting_cannot_have_two_values() {
    let check = |first: &str, second: &str| {
        let [first, second] = [first, second].map(|entry| format!("environment: a, policies: {{pool: {{{entry}}}}}"));
        with_settings(&[&first, &second]).usher(&["check"]).run()
    };
    let selector = |labels: &str| format!("match: {{objectSelector: {{matchLabels: {{{labels}}}}}}}");
    check("mode: warn", "mode: shadow").exits(1).says("`mode` of pool has two values").says("policies/s0.yaml:4");
    check("params: {selector: {a: b}}", "params: {selector: {a: c}}").exits(1).says("`params.selector.a` of pool");
    check("params: {selector: {a: b}}", "params: {selector: null}").exits(1).says("`params.selector` of pool");
    check(&selector("a: b"), &selector("c: d")).exits(1).says("`match.objectSelector` of pool");
    check("mode: warn, params: {selector: {a: b}}", "mode: warn, params: {selector: {c: d}}").exits(0);
}

#[test]
fn a_slip_in_a_schema_is_an_error() {
    for (from, to, message) in [
        ("core.v1.Toleration", "core.v1.Tolerations", "Kubernetes has no such type"),
        ("type: array", "type: list", "unknown type `list`"),
        ("items:", "item:", "did you mean `items`?"),
        ("{type: string}", "{type: string, pattern: '('}", "not a regular expression"),
        ("{type: string}", "{type: string, minimum: a}", "expected a number"),
        ("disk: ssd", "disk: 1", "`params.selector.disk` must be a string"),
    ] {
        let dir = Scratch::with(&[("policies/pool.yaml", &POLICIES.replace(from, to))]);
        dir.usher(&["check"]).run().exits(1).says(message).says("1 error");
    }
}

#[test]
fn every_command_refuses_an_unknown_environment() {
    let dir = with_settings(&["environment: staging, policies: {}"]);
    let suite = "{apiVersion: usher.dev/v1, kind: TestSuite, metadata: {name: a}, spec: {cases: [{name: a, object: ../../pod.yaml, expect: allowed}]}}";
    dir.write("policies/tests/a.yaml", suite);
    for command in ["check", "eval pod.yaml", "explain pod.yaml", "manifests", "test", "audit --resources pod.yaml"] {
        let output = dir.usher(&Vec::from_iter(command.split(' '))).env("USHER_ENVIRONMENT", "stagign").run();
        output.fails_with("there is no environment `stagign`").says("name these: staging");
    }
}

#[test]
fn the_server_serves_its_environment_also_from_the_saved_revision() {
    let dir = with_settings(&["environment: staging, policies: {labels: {enabled: false}}"]);
    let status = |flags: &[&str]| {
        let status = Server::start(dir.usher(&["serve", "--state-dir", "state"]).args(flags)).status();
        json!([status["environment"], status["policies"]])
    };
    assert_eq!(status(&["--environment", "staging"]), json!(["staging", ["pool"]]));
    dir.write("policies/pool.yaml", "broken: [");
    assert_eq!(status(&["--environment", "staging"]), json!(["staging", ["pool"]]));
    assert_eq!(status(&[]), json!([null, ["labels", "pool"]]));
}
