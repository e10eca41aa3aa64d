//! The resources and operations of a webhook's `rules`.

use std::collections::{BTreeMap, BTreeSet};

use super::region::{Key, Region};
use crate::cluster::api::strings;
use crate::cluster::resource::Resources;
use crate::engine::Scope;
use crate::json::{Json, Text};
use crate::kind::Kind;
use crate::review::Operation;

const ANY: &str = "*";

/// One operation on one resource. Each part but the operation may be `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub group: Text,
    pub version: Text,
    pub plural: Text,
    /// Empty for the resource itself.
    pub subresource: Text,
    /// `Namespaced` or `Cluster`.
    pub scope: &'static str,
    pub operation: Operation,
}

impl Target {
    pub fn all_of(scope: &Scope, resources: &Resources) -> Vec<Self> {
        let Scope { kind, subresource, .. } = scope;
        let is_named = !scope.namespaces.is_empty();
        let namespaces = ("", "namespaces", subresource.as_str(), "Cluster");
        let plural = resources.plural(kind);
        let own = |reach| (kind.group.as_str(), plural.as_str(), subresource.as_str(), reach);
        let places = match resources.is_namespaced(kind) {
            _ if kind.matches(&Kind::BINDING) => {
                vec![("", "bindings", "", "Namespaced"), ("", "pods", "binding", "Namespaced")]
            }
            _ if kind.is("policy", "Eviction") => vec![("", "pods", "eviction", "Namespaced")],
            _ if kind.matches(&Kind::NAMESPACE) => vec![namespaces],
            Some(true) => vec![own("Namespaced")],
            Some(false) if is_named => Vec::new(),
            Some(false) => vec![own("Cluster")],
            None if !is_named => vec![own(ANY)],
            None if ["", ANY].contains(&kind.group.as_str()) && ["namespaces", ANY].contains(&plural.as_str()) => {
                vec![own("Namespaced"), namespaces]
            }
            None => vec![own("Namespaced")],
        };
        let version = if kind.version.is_empty() { ANY.into() } else { kind.version.clone() };
        let mut targets = Vec::new();
        for (group, plural, subresource, reach) in places {
            targets.extend(scope.operations.iter().map(|&operation| Self {
                group: group.into(),
                version: version.clone(),
                plural: plural.into(),
                subresource: subresource.into(),
                scope: reach,
                operation,
            }));
        }
        targets
    }

    /// The region without what the API server cannot tell about such a request.
    pub fn applicable(&self, region: &Region) -> Region {
        let has_no_namespace = self.scope == "Cluster" && !self.may_be("", "namespaces");
        // These carry an object of their own, which lacks the pod's labels.
        let has_no_labels = self.operation == Operation::Connect
            || self.plural == "bindings"
            || ["binding", "eviction", "scale"].contains(&self.subresource.as_str());
        region.without(|key| if matches!(key, Key::ObjectLabel(_)) { has_no_labels } else { has_no_namespace })
    }

    pub fn wildcards(&self) -> usize {
        [&self.group, &self.plural, &self.subresource, self.scope].iter().filter(|part| **part == ANY).count()
    }

    /// Whether every request for `other` is also sent for this, and in the same version.
    pub fn covers(&self, other: &Self) -> bool {
        self.may_be(&other.group, &other.plural)
            && [ANY, &other.subresource].contains(&self.subresource.as_str())
            && [ANY, other.scope].contains(&self.scope)
            && (&self.version, self.operation) == (&other.version, other.operation)
    }

    pub fn may_be(&self, group: &str, plural: &str) -> bool {
        [ANY, group].contains(&self.group.as_str()) && [ANY, plural].contains(&self.plural.as_str())
    }

    /// As few `rules` as hold these targets.
    pub fn rules(targets: &[Self]) -> Json {
        let mut operations = BTreeMap::<_, BTreeSet<Operation>>::new();
        for Self { group, version, plural, subresource, scope, operation } in targets {
            let resource = if subresource.is_empty() { plural.to_string() } else { format!("{plural}/{subresource}") };
            operations.entry((group, version, *scope, resource)).or_default().insert(*operation);
        }
        let mut resources = BTreeMap::<_, Vec<Json>>::new();
        for ((group, version, scope, resource), operations) in operations {
            // The API server refuses a wildcard in one list with what it covers.
            let alone = resource.contains(ANY).then(|| resource.clone());
            resources.entry((group, version, scope, operations, alone)).or_default().push(resource.into());
        }
        let rules = resources.into_iter().map(|((group, version, scope, operations, _), resources)| {
            Json::object([
                ("apiGroups", strings([group.as_str()])),
                ("apiVersions", strings([version.as_str()])),
                ("resources", resources.into()),
                ("operations", strings(operations.into_iter().map(Operation::name))),
                ("scope", scope.into()),
            ])
        });
        rules.collect()
    }
}
