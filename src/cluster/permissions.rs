//! The least RBAC with which usher works.

use std::collections::{BTreeMap, BTreeSet};

use super::api::new_object;
use super::rbac_rule::{lookup_verbs, rule};
use super::registration::{LAST_GOOD, NAME, standby_rules, trial_rule};
use super::resource::Resources;
use crate::catalog::Kind;
use crate::json::Json;
use crate::policy::Lookup;

/// The Secret in which replicas share the certificates that usher makes.
pub const TLS_SECRET: &str = "usher-tls";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The rules of a ClusterRole that lets usher read for these lookups.
pub fn lookup_rules(lookups: &[Lookup], resources: &Resources) -> Vec<Json> {
    rules(lookups.iter().map(|lookup| (&lookup.kind, lookup_verbs(lookup.is_watched))), resources)
}

/// Those that let it audit these kinds. An object is fetched again where a policy names another version.
pub fn list_rules(kinds: &BTreeSet<Kind>, resources: &Resources) -> Vec<Json> {
    rules(kinds.iter().map(|kind| (kind, &["get", "list"][..])), resources)
}

fn rules<'a>(wanted: impl Iterator<Item = (&'a Kind, &'a [&'a str])>, resources: &Resources) -> Vec<Json> {
    let mut plurals = BTreeMap::<_, BTreeSet<String>>::new();
    for (kind, verbs) in wanted {
        plurals.entry((kind.group.as_str(), verbs)).or_default().insert(resources.plural(kind));
    }
    let to_rule = |((group, verbs), plurals): ((&str, &[&str]), BTreeSet<String>)| {
        rule(group, &Vec::from_iter(plurals.iter().map(String::as_str)), verbs, None)
    };
    plurals.into_iter().map(to_rule).collect()
}

/// Roles and bindings for a ServiceAccount in usher's own namespace. It may not create the webhook configurations,
/// so that a replica cannot bring back what an uninstall has removed.
pub fn rbac(mut cluster_rules: Vec<Json>, stands_by: bool, namespace: &str, account: &str) -> Vec<Json> {
    const KEEP: &[&str] = &["get", "update"];
    let configurations = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
    cluster_rules.push(rule("admissionregistration.k8s.io", &configurations, KEEP, Some(NAME)));
    let own = [("", "configmaps", LAST_GOOD), ("", "secrets", TLS_SECRET), ("coordination.k8s.io", "leases", NAME)];
    // RBAC cannot limit `create` to a name.
    let own_rules = own.into_iter().flat_map(|(group, plural, name)| {
        [rule(group, &[plural], &["create"], None), rule(group, &[plural], KEEP, Some(name))]
    });
    cluster_rules.extend(standby_rules().into_iter().filter(|_| stands_by));
    let own_rules = own_rules.chain(stands_by.then(trial_rule));
    let subject = [("kind", "ServiceAccount"), ("name", account), ("namespace", namespace)];
    let role_and_binding = |kind: &str, namespace: &str, rules: Vec<Json>| {
        let object = |kind: &str| new_object(&format!("{RBAC_GROUP}/v1"), kind, namespace, NAME);
        let (mut role, mut binding) = (object(kind), object(&format!("{kind}Binding")));
        role.set_at(&["rules"], rules.into());
        binding.set_at(&["roleRef"], string_map([("apiGroup", RBAC_GROUP), ("kind", kind), ("name", NAME)]));
        binding.set_at(&["subjects"], vec![string_map(subject)].into());
        [role, binding]
    };
    [role_and_binding("ClusterRole", "", cluster_rules), role_and_binding("Role", namespace, own_rules.collect())]
        .concat()
}

fn string_map(fields: [(&str, &str); 3]) -> Json {
    Json::object(fields.map(|(key, value)| (key, value.into())))
}
