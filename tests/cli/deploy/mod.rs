//! The chart, the Kustomize base, the alert rules and the dashboard, as far as they need no cluster.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Output, Scratch, repo, tool};

const CHART: &str = "deploy/helm/usher";

fn template(values: &Value) -> Output {
    tool("helm", &["template", "usher", CHART, "--namespace=usher", "--values=-"]).stdin(values.to_string()).run()
}

/// The objects of a YAML stream.
fn objects(yaml: &str) -> Vec<Value> {
    let convert = tool("kubectl", &["patch", "--local", "--filename=-", "--type=merge", "--patch={}", "--output=json"]);
    let stream = convert.stdin(yaml).ok().stdout;
    serde_json::Deserializer::from_str(&stream).into_iter().map(Result::unwrap).collect()
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

fn chart_file(name: &str) -> String {
    fs::read_to_string(repo(CHART).join(name)).unwrap()
}

#[test]
fn the_chart_is_sound_and_has_the_crates_version() {
    tool("helm", &["lint", "--strict", CHART]).ok();
    let version = env!("CARGO_PKG_VERSION");
    assert!(chart_file("Chart.yaml").contains(&format!("\nversion: {version}\nappVersion: {version}\n")));
}

#[test]
fn the_kustomize_base_is_the_charts_default() {
    let sorted = |objects: Vec<Value>| -> BTreeSet<String> {
        objects.iter().filter(|object| object["kind"] != "Namespace").map(Value::to_string).collect()
    };
    let base = sorted(objects(&tool("kustomize", &["build", "deploy/kustomize"]).ok().stdout));
    let chart = sorted(objects(&template(&json!({})).exits(0).stdout));
    let differences: Vec<_> = base.symmetric_difference(&chart).collect();
    assert!(!base.is_empty() && differences.is_empty(), "run scripts/render-kustomize: {differences:#?}");
}

#[test]
fn an_overlay_can_replace_the_policies_the_image_and_the_namespace() {
    let kustomization = json!({
        "resources": ["base"],
        "namespace": "admission",
        "images": [{"name": "usher", "newName": "registry.example.com/usher"}],
        "configMapGenerator": [
            {"name": "usher-policies", "namespace": "usher", "behavior": "replace", "files": ["pool.yaml"]},
        ],
    });
    let dir = Scratch::with(&[("kustomization.yaml", &kustomization.to_string()), ("pool.yaml", "mine")]);
    dir.copy(repo("deploy/kustomize"), "base");
    let objects = objects(&tool("kustomize", &["build"]).arg(dir.path()).ok().stdout);
    assert_eq!(find(&objects, "ConfigMap", "usher-policies")["data"], json!({"pool.yaml": "mine"}));
    for binding in ["RoleBinding", "ClusterRoleBinding"] {
        assert_eq!(find(&objects, binding, "usher")["subjects"][0]["namespace"], "admission");
    }
    let image = &find(&objects, "Deployment", "usher")["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_eq!(image, &format!("registry.example.com/usher:{}", env!("CARGO_PKG_VERSION")));
}

#[test]
fn wrong_values_are_refused() {
    let lookup =
        |resource, verb| json!({"rbac": {"lookups": [{"apiGroups": [""], "resources": [resource], "verbs": [verb]}]}});
    for (values, reason) in [
        (json!({"replicaCount": 3}), "replicaCount"),
        (json!({"policies": {"files": {"pool.txt": ""}}}), "pool.txt"),
        (json!({"policies": {"git": {"interval": "soon"}}}), "interval"),
        (
            json!({"policies": {"configMap": "mine", "git": {"url": "https://git.example.com/p"}}}),
            "only one of policies",
        ),
        (json!({"tls": {"secret": "mine", "certManager": {"enabled": true}}}), "only one of tls"),
        (json!({"auditInterval": "hourly"}), "auditInterval"),
        (lookup("*", "get"), "resources"),
        (lookup("nodes", "update"), "verbs"),
    ] {
        template(&values).fails_with(reason);
    }
}

#[test]
fn any_optional_value_may_be_null() {
    let optional = "podLabels podAnnotations extraArgs extraEnv tolerations affinity nodeSelector imagePullSecrets \
        topologySpreadConstraints priorityClassName excludeNamespaces ipv6 trustCallers podSecurityContext resources \
        serviceMonitor networkPolicy prometheusRule dashboard podDisruptionBudget tls.certManager policies.git \
        auditInterval environment rbac.audit rbac.lookups policies.files policies.configMap tls.secret tls.clientCAConfigMap image.tag image.digest";
    for name in optional.split_whitespace() {
        let rendered = tool("helm", &["template", "usher", CHART, "--set", &format!("{name}=null")]).ok();
        assert_eq!(find(&objects(&rendered.stdout), "Deployment", "usher")["spec"]["replicas"], 2, "{name}");
    }
}

#[test]
fn the_webhook_configurations_opt_out_of_enforcers() {
    let objects = objects(&template(&json!({})).exits(0).stdout);
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        for map in ["labels", "annotations"] {
            assert_eq!(find(&objects, kind, "usher")["metadata"][map]["admissions.enforcer/disabled"], "true");
        }
    }
}

#[test]
fn policy_files_reach_the_config_map_as_written() {
    let files = json!({"a.yaml": "  x: '{{ .Values }}'\r\n---\n# no\n\n", "b.rego": "package b\n\tx := \"é\""});
    let objects = objects(&template(&json!({"policies": {"files": files}})).exits(0).stdout);
    assert_eq!(find(&objects, "ConfigMap", "usher-policies")["data"], files);
}

#[test]
fn every_option_renders_to_flags_that_usher_has_and_files_that_are_mounted() {
    let on = json!({"enabled": true, "labels": {"release": "monitoring"}});
    let git = json!({
        "url": "https://git.example.com/p", "ref": "live", "path": "p", "username": "u", "tokenSecret": "t", "caConfigMap": "c",
    });
    let values = json!({
        "policies": {"git": git},
        "tls": {"certManager": {"enabled": true}, "clientCAConfigMap": "clients"},
        "excludeNamespaces": ["network"],
        "environment": "staging",
        "auditInterval": "1h",
        "ipv6": true,
        "trustCallers": true,
        "tolerations": [{"operator": "Exists"}],
        "networkPolicy": {"enabled": true, "adminFrom": [{"podSelector": {}}]},
        "serviceMonitor": on, "prometheusRule": on, "dashboard": on,
    });
    let objects = objects(&template(&values).exits(0).stdout);
    let pod = &find(&objects, "Deployment", "usher")["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    let help = crate::support::usher(&["serve", "--help"]).ok().stdout;
    let mut files = 0;
    for arg in container["args"].as_array().unwrap().iter().skip(1).map(|arg| arg.as_str().unwrap()) {
        let (flag, value) = arg.split_once('=').unwrap_or((arg, ""));
        assert!(help.split_whitespace().any(|word| word == flag), "usher has no {flag}");
        if let Some((folder, _)) = value.rsplit_once('/').filter(|_| value.starts_with('/')) {
            assert!(
                container["volumeMounts"].as_array().unwrap().iter().any(|mount| mount["mountPath"] == folder),
                "{arg}"
            );
            files += 1;
        }
    }
    assert_eq!(files, 5, "the Git token and CA, the pair and the clients' CA");
    for arg in ["--environment=staging", "--audit-interval=1h"] {
        assert!(container["args"].as_array().unwrap().contains(&json!(arg)), "{arg}");
    }
    assert_eq!(pod["tolerations"], values["tolerations"]);

    let certificate = &find(&objects, "Certificate", "usher-serving")["spec"];
    assert_eq!(certificate["dnsNames"], json!(["usher.usher.svc"]));
    assert!(
        pod["volumes"]
            .as_array()
            .unwrap()
            .iter()
            .any(|volume| volume["secret"]["secretName"] == certificate["secretName"])
    );
    find(&objects, "Issuer", certificate["issuerRef"]["name"].as_str().unwrap());
    assert!(!find(&objects, "Role", "usher")["rules"].to_string().contains("secrets"));

    assert_eq!(find(&objects, "NetworkPolicy", "usher")["spec"]["ingress"][1]["from"], json!([{"podSelector": {}}]));
    assert_eq!(find(&objects, "ServiceMonitor", "usher")["metadata"]["labels"]["release"], "monitoring");
    assert_eq!(find(&objects, "PrometheusRule", "usher")["spec"]["groups"][0]["rules"][0]["alert"], "UsherDown");
    assert_eq!(
        find(&objects, "ConfigMap", "usher-dashboard")["data"]["usher.json"],
        chart_file("files/dashboard.json")
    );
}

#[test]
fn each_alert_fires_when_it_should_and_has_advice() {
    tool("promtool", &["check", "rules"]).arg(repo(CHART).join("files/alerts.yaml")).ok();
    tool("promtool", &["test", "rules", "tests/cli/deploy/alerts.yaml"]).ok();
    let read = |path| fs::read_to_string(repo(path)).unwrap();
    let (tests, manual) = (read("tests/cli/deploy/alerts.yaml"), read("docs/operations.md"));
    for alert in chart_file("files/alerts.yaml").lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tests.contains(alert), "{alert} has no test");
        assert!(manual.contains(alert), "{alert} is not in docs/operations.md");
    }
}

#[test]
fn the_dashboards_queries_are_valid() {
    let dashboard: Value = serde_json::from_str(&chart_file("files/dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "5m"));
    let rules: Vec<_> =
        queries.enumerate().map(|(n, query)| json!({"record": format!("q{n}"), "expr": query})).collect();
    let dir = Scratch::new();
    let file = dir.write("rules.yaml", json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    tool("promtool", &["check", "rules"]).arg(file).ok().says(&format!("{} rules found", rules.len()));
}
