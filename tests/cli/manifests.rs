//! `usher manifests` without a cluster. What the API server makes of its output is tested in `tests/cluster`.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

const POLICY: &str = "\
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: pool}
spec:
  match: {kinds: [Pod], namespaceSelector: {matchLabels: {pool: batch}}}
  mutate: [{nodeSelector: {pool: batch}}]
";

#[test]
fn the_values_grant_only_what_the_policies_read() {
    let dir = Scratch::with(&[("policies/a.yaml", POLICY)]);
    let values = dir.usher(&["manifests", "--only", "values"]).ok().stdout;
    let words = Vec::from_iter(values.split_whitespace().filter(|word| *word != "-"));
    // The node is read for a pod that names one.
    let node = r#"apiGroups: "" resources: nodes verbs: get"#;
    let namespaces = r#"apiGroups: "" resources: namespaces verbs: get list watch"#;
    assert_eq!(words.join(" "), format!("rbac: lookups: {node} {namespaces}"));
}

#[test]
fn the_webhooks_get_the_given_address_and_certificate_but_never_a_key() {
    let dir = Scratch::with(&[("policies/a.yaml", POLICY)]);
    dir.usher(&["certs", "--out", "certs"]).ok();
    let webhooks = |flags: &[&str]| dir.usher(&["manifests", "--only", "webhooks"]).args(flags);

    webhooks(&["-n", "guard", "--service", "door:8443"]).ok().says("name: door").says("port: 8443").says("- guard");
    webhooks(&["--register-url", "https://example.com/a/"]).ok().says("https://example.com/a/mutate");
    webhooks(&["--ca-bundle", "certs/ca.crt"]).ok().says(&BASE64_STANDARD.encode(dir.read("certs/ca.crt")));

    dir.write("both.pem", dir.read("certs/ca.crt") + &dir.read("certs/ca.key"));
    webhooks(&["--ca-bundle", "both.pem"]).run().fails_with("both.pem holds a private key");
    webhooks(&["--ca-bundle", "policies/a.yaml"]).run().fails_with("holds no PEM certificate");
    webhooks(&["--exclude-namespace", "team-*"]).run().fails_with("only lower-case letters");
}
