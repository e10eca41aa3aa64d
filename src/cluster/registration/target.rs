//! The resources and operations of a webhook's `rules`.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;

use super::region::{Key, NAMESPACE_NAME, Region};
use crate::catalog::Kind;
use crate::catalog::requests::carries_the_object;
use crate::cluster::resource::Resources;
use crate::engine::{NAMESPACE_NAME_LABEL, ResourceScope, Scope};
use crate::json::Text;
use crate::review::Operation;
use crate::scheduling::syntax;

const ANY: &str = "*";

/// One operation on one resource. Each part but the operation may be `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub group: Text,
    pub version: Text,
    /// Whether what is sent in another version, or as an Event of the other group, has to be converted to this.
    pub is_converted: bool,
    pub plural: Text,
    /// The kind that a condition picks out of every resource, where its plural cannot be known.
    pub only_kind: Option<Kind>,
    /// Empty for the resource itself.
    pub subresource: Text,
    /// `Namespaced`, `Cluster` or `*`.
    pub scope: &'static str,
    pub operation: Operation,
}

impl Target {
    pub fn all_of(scope: &Scope, resources: &Resources) -> Vec<Self> {
        let is_named = scope.resource_scope == ResourceScope::Any && !scope.namespaces.is_empty();
        let reach = match scope.resource_scope {
            ResourceScope::Any if !is_named => ANY,
            ResourceScope::Any | ResourceScope::Namespaced => "Namespaced",
            ResourceScope::Cluster => "Cluster",
        };
        let reads_labels = scope.namespace_selector.0.iter().any(|each| each.key != NAMESPACE_NAME_LABEL);
        let mut targets = Vec::new();
        for target in scope.operations.iter().flat_map(|&operation| Self::of_kind(scope, operation, resources)) {
            // Namespaces get a target of their own where they are selected in another way than the rest.
            let is_apart = is_named || (reach != "Namespaced" && reads_labels && target.operation == Operation::Update);
            if is_apart && target.may_be("", "namespaces") {
                targets.push(Self {
                    group: "".into(),
                    plural: "namespaces".into(),
                    scope: "Cluster",
                    ..target.clone()
                });
            }
            if target.scope == ANY {
                targets.push(Self { scope: reach, ..target });
            } else if [ANY, target.scope].contains(&reach) {
                targets.push(target);
            }
        }
        targets
    }

    /// Wherever the scope's kind is served.
    fn of_kind(Scope { kind, subresource, .. }: &Scope, operation: Operation, resources: &Resources) -> Vec<Self> {
        let own = Self {
            group: kind.group.clone(),
            version: if kind.needs_conversion() && !kind.version.is_empty() {
                kind.version.clone()
            } else {
                ANY.into()
            },
            is_converted: kind.needs_conversion(),
            plural: resources.plural(kind).into(),
            only_kind: None,
            subresource: subresource.clone(),
            scope: resources.is_namespaced(kind).map_or(ANY, |is_so| if is_so { "Namespaced" } else { "Cluster" }),
            operation,
        };
        let core = |plural: &str, subresource: &str| Self {
            group: "".into(),
            plural: plural.into(),
            subresource: subresource.into(),
            version: ANY.into(),
            is_converted: false,
            scope: "Namespaced",
            ..own.clone()
        };
        match (kind.group.as_str(), kind.name.as_str()) {
            ("", "Binding") => vec![core("bindings", ""), core("pods", "binding")],
            (ANY, "Binding") => vec![core("pods", "binding"), own],
            ("policy", "Eviction") => vec![core("pods", "eviction")],
            (_, ANY) => vec![own],
            // No kind has such a name, and so it stays out of expressions.
            (ANY, name) if syntax::label_value(name).is_err() => Vec::new(),
            // Any group may come to serve it, under any plural.
            (ANY, name) if Kind::parse(name).is_err() => {
                vec![Self { plural: ANY.into(), only_kind: Some(kind.unversioned()), ..own }]
            }
            _ => vec![own],
        }
    }

    pub fn is_for_namespaces(&self) -> bool {
        self.group.is_empty() && self.plural == "namespaces"
    }

    /// The region as the API server can tell it of such a request.
    pub fn applicable(&self, region: &Region) -> Region {
        if self.is_for_namespaces() && self.operation == Operation::Update {
            return by_old_or_new_labels(region);
        }
        let has_no_namespace = self.scope == "Cluster" && !self.may_be("", "namespaces");
        // These carry an object of their own, which lacks the pod's labels.
        let has_no_labels =
            self.operation == Operation::Connect || self.plural == "bindings" || !carries_the_object(&self.subresource);
        region.without(|key| if matches!(key, Key::ObjectLabel(_)) { has_no_labels } else { has_no_namespace })
    }

    /// Targets that differ in this need webhooks of their own: the API server converts nothing for one that also has
    /// a rule for the object as it was sent.
    pub fn conversion(&self) -> Option<(Text, Text)> {
        self.is_converted.then(|| (self.group.clone(), self.version.clone()))
    }

    pub fn wildcards(&self) -> usize {
        let parts = [&self.group, &self.plural, &self.subresource, self.scope];
        parts.iter().filter(|part| **part == ANY).count().saturating_sub(self.only_kind.iter().len())
    }

    /// Whether every request for `other` is also sent for this, and in the same version.
    pub fn covers(&self, other: &Self) -> bool {
        (if self.only_kind.is_some() {
            self.only_kind == other.only_kind
        } else {
            self.may_be(&other.group, &other.plural)
        }) && [ANY, &other.subresource].contains(&self.subresource.as_str())
            && [ANY, other.scope].contains(&self.scope)
            && (self.conversion(), self.operation) == (other.conversion(), other.operation)
    }

    /// Of Kubernetes' own resources, which keep to the convention.
    pub fn may_be(&self, group: &str, plural: &str) -> bool {
        [ANY, group].contains(&self.group.as_str())
            && [ANY, plural].contains(&self.plural.as_str())
            && self.only_kind.as_ref().is_none_or(|kind| kind.conventional_resource() == plural)
    }

    /// As few `rules` as hold these targets.
    pub fn rules(targets: &[Self]) -> Vec<RuleWithOperations> {
        let mut operations = BTreeMap::<_, BTreeSet<Operation>>::new();
        for Self { group, version, plural, subresource, scope, operation, .. } in targets {
            let resource = if subresource.is_empty() { plural.to_string() } else { format!("{plural}/{subresource}") };
            operations.entry((group, version, *scope, resource)).or_default().insert(*operation);
        }
        let mut resources = BTreeMap::<_, Vec<String>>::new();
        for ((group, version, scope, resource), operations) in operations {
            // The API server refuses a wildcard in one list with what it covers.
            let alone = resource.contains(ANY).then(|| resource.clone());
            resources.entry((group, version, scope, operations, alone)).or_default().push(resource);
        }
        let rules =
            resources.into_iter().map(|((group, version, scope, operations, _), resources)| RuleWithOperations {
                api_groups: Some(vec![group.to_string()]),
                api_versions: Some(vec![version.to_string()]),
                resources: Some(resources),
                operations: Some(operations.into_iter().map(|operation| operation.name().into()).collect()),
                scope: Some(scope.into()),
            });
        rules.collect()
    }
}

/// A policy selects a changed Namespace by its old or its new labels. So does an object selector, while a namespace
/// selector sees only one of the two. A policy's two selectors may each hold for another of them, so only one is kept.
fn by_old_or_new_labels(region: &Region) -> Region {
    let has_object_selector = region.0.keys().any(|key| matches!(key, Key::ObjectLabel(_)));
    let conditions = region.0.iter().filter_map(|(key, values)| match key {
        Key::NamespaceLabel(label) if *key != NAMESPACE_NAME => {
            (!has_object_selector).then(|| (Key::ObjectLabel(label.clone()), values.clone()))
        }
        _ => Some((key.clone(), values.clone())),
    });
    Region(conditions.collect())
}
