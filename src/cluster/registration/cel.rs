//! `matchConditions`. They cost the API server time on each request, so they say only what selectors cannot.
//! A region holds nothing but valid label keys, values and patterns, and even those are quoted.

use std::collections::BTreeSet;

use super::region::{Key, NAMESPACE_NAME, Region, Values};
use crate::glob::Glob;
use crate::json::{Json, Text};

/// The API server refuses expressions of over 100,000 characters.
pub const LONGEST: usize = 90_000;

/// Nodes must register and leaders must renew while usher is down.
pub const NOT_THE_CONTROL_PLANE: &str = "\
!([request.resource.group, request.resource.resource] in [['', 'nodes'], ['coordination.k8s.io', 'leases']] \
&& has(request.userInfo.username) && request.userInfo.username.matches(\
'^system:(node:.*|apiserver|kube-scheduler|(kube|cloud)-controller-manager|serviceaccount:kube-system:.*)$'))";

/// Token and access reviews store nothing, and every other request may depend on them.
pub const NOT_AN_ACCESS_REVIEW: &str = "!(request.resource.group in ['authentication.k8s.io', 'authorization.k8s.io'])";

/// The labels of the new and of the old object, as an object selector sees them.
const LABEL_SETS: &str = "\
[object, oldObject].filter(o, o != null).map(o, has(o.metadata) && has(o.metadata.labels) ? o.metadata.labels : {})";

pub fn can_see(key: &Key) -> bool {
    *key == NAMESPACE_NAME || !matches!(key, Key::NamespaceLabel(_))
}

/// The region's conditions on the namespace's name that a selector cannot hold.
pub fn patterns(region: &Region) -> Option<String> {
    let patterns = region.without(|key| !matches!(key, Key::Pattern(_)));
    (!patterns.0.is_empty()).then(|| all_of(&patterns))
}

/// Holds in each of the regions. It ignores their namespaces' labels.
pub fn any_of(regions: &[Region]) -> String {
    let alternatives: BTreeSet<String> = regions.iter().map(all_of).collect();
    format!("{LABEL_SETS}.exists(l, {})", Vec::from_iter(alternatives).join(" || "))
}

fn all_of(region: &Region) -> String {
    let condition = |(key, values): (&Key, &Values)| match key {
        Key::Pattern(globs) => Some(pattern(globs, values)),
        Key::ObjectLabel(label) => Some(label_condition(label, values)),
        // As with a namespace selector, cluster-scoped objects pass.
        key if *key == NAMESPACE_NAME => {
            Some(format!("(!has(request.namespace) || {})", is_among("request.namespace", values)))
        }
        Key::NamespaceLabel(_) => None,
    };
    let conditions: Vec<String> = region.0.iter().filter_map(condition).collect();
    if conditions.is_empty() { "true".into() } else { conditions.join(" && ") }
}

fn pattern(globs: &BTreeSet<Glob>, values: &Values) -> String {
    let expressions: Vec<String> =
        globs.iter().map(|glob| glob.as_str().replace('?', ".").replace('*', ".*")).collect();
    let regex = Json::from(format!("^({})$", expressions.join("|")));
    format!("{}(has(request.namespace) && request.namespace.matches({regex}))", if values.absent { "!" } else { "" })
}

fn label_condition(label: &Text, values: &Values) -> String {
    let label = Json::from(label.clone());
    let value_holds = is_among(&format!("l[{label}]"), values);
    if values.absent { format!("(!({label} in l) || {value_holds})") } else { format!("{label} in l && {value_holds}") }
}

fn is_among(subject: &str, values: &Values) -> String {
    if values.listed.is_empty() {
        return values.unlisted.to_string();
    }
    let listed: Json = values.listed.iter().cloned().map(Json::from).collect();
    if values.unlisted { format!("!({subject} in {listed})") } else { format!("{subject} in {listed}") }
}
