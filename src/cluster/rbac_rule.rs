//! One rule of a role.

use super::api::strings;
use crate::json::Json;

pub fn lookup_verbs(is_watched: bool) -> &'static [&'static str] {
    if is_watched { &["get", "list", "watch"] } else { &["get"] }
}

/// What to do about a lookup that was forbidden.
pub fn lookup_fix(group: &str, plural: &str, is_watched: bool) -> String {
    let rule = rule(group, &[plural], lookup_verbs(is_watched), None).brief();
    format!("add the rule {rule} to the account's ClusterRole; `usher manifests` prints all that usher needs")
}

pub fn rule(group: &str, plurals: &[&str], verbs: &[&str], name: Option<&str>) -> Json {
    let fields = [("apiGroups", strings([group])), ("resources", strings(plurals.iter().copied()))];
    let names = name.map(|name| ("resourceNames", strings([name])));
    Json::object(fields.into_iter().chain(names).chain([("verbs", strings(verbs.iter().copied()))]))
}
