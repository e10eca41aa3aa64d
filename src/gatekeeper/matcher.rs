//! `spec.match`, and the requests that have to be registered for it.

use super::Policy;
use super::fields::{given, texts};
use super::request::{Request, Source};
use crate::catalog::Kind;
use crate::engine::{Indexed, NAMESPACE_NAME_LABEL, Phase, ResourceScope, Scope};
use crate::glob::Glob;
use crate::json::{Json, Text};
use crate::reader::Reader;
use crate::rego::Error;
use crate::review::{Operation, Review};
use crate::scheduling::{Operator, Requirement, Selector};
use crate::yaml::Node;

const ANY: &str = "*";

/// The subresources that constraints see: the kind in the request, the subresource, and the kinds that have it.
const SUBRESOURCES: &[(&str, &str, &[&str])] = &[
    ("Pod", "ephemeralcontainers", POD),
    ("Pod", "resize", POD),
    ("Eviction", "eviction", POD),
    ("PodExecOptions", "exec", POD),
    ("PodAttachOptions", "attach", POD),
    ("PodPortForwardOptions", "portforward", POD),
    ("PodProxyOptions", "proxy", POD),
    ("Binding", "binding", &[]),
    ("Service", "status", &["Service"]),
    ("Scale", "scale", SCALABLE),
];
const POD: &[&str] = &["Pod"];
const SCALABLE: &[&str] = &["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"];

#[derive(Default)]
pub struct Match {
    /// Group and name are `*` for any.
    pub kinds: Vec<Kind>,
    scope: ResourceScope,
    namespaces: Vec<Glob>,
    pub excluded_namespaces: Vec<Glob>,
    label_selector: Selector,
    pub namespace_selector: Selector,
    name: Option<Glob>,
    pub source: Source,
}

/// The first condition that failed.
#[derive(Clone, Copy)]
pub enum Mismatch {
    Source,
    Kind,
    Scope,
    Namespaces,
    ExcludedNamespaces,
    LabelSelector,
    NamespaceSelector,
    Name,
}

impl Mismatch {
    pub fn explain(self, matcher: &Match, request: &Request<'_>) -> String {
        let (review, namespace) = (request.review, request.review.namespace_name());
        match self {
            Self::Source => format!("source: it is for {:?} objects only", matcher.source),
            Self::Kind => format!("kinds: {} is not listed", review.kind),
            Self::Scope if review.namespace.is_empty() => "scope: the object is cluster-scoped".into(),
            Self::Scope => "scope: the object is namespaced".into(),
            Self::Namespaces => format!("namespaces: {namespace} is not listed"),
            Self::ExcludedNamespaces => format!("excludedNamespaces: {namespace} is excluded"),
            Self::LabelSelector => format!("labelSelector: the object does not match `{}`", matcher.label_selector),
            Self::NamespaceSelector => {
                format!("namespaceSelector: {namespace} does not match `{}`", matcher.namespace_selector)
            }
            Self::Name => format!("name: {} does not match", review.name()),
        }
    }
}

impl Match {
    pub fn read(reader: &mut Reader<'_>, spec: &Node) -> Self {
        const FIELDS: &[&str] = &[
            "kinds",
            "scope",
            "namespaces",
            "excludedNamespaces",
            "labelSelector",
            "namespaceSelector",
            "name",
            "source",
        ];
        let Some(node) = given(spec, "match").filter(|node| reader.fields(node, "`match`", FIELDS).is_some()) else {
            return Self { kinds: vec![Kind::fixed(ANY, ANY)], ..Self::default() };
        };
        let mut kinds = given(node, "kinds").map(|kinds| reader.list(kinds, read_kinds).concat()).unwrap_or_default();
        if kinds.is_empty() {
            kinds.push(Kind::fixed(ANY, ANY));
        }
        let scopes =
            [(ANY, ResourceScope::Any), ("Cluster", ResourceScope::Cluster), ("Namespaced", ResourceScope::Namespaced)];
        let sources = [("All", Source::All), ("Original", Source::Original), ("Generated", Source::Generated)];
        let source = given(node, "source").and_then(|source| reader.choice(source, "source", &sources));
        let mut selector = |key| given(node, key).and_then(|selector| reader.selector(selector)).unwrap_or_default();
        Self {
            kinds,
            label_selector: selector("labelSelector"),
            namespace_selector: selector("namespaceSelector"),
            scope: given(node, "scope").and_then(|scope| reader.choice(scope, "scope", &scopes)).unwrap_or_default(),
            namespaces: globs(reader, node, "namespaces"),
            excluded_namespaces: globs(reader, node, "excludedNamespaces"),
            name: given(node, "name").and_then(|name| reader.text(name)).filter(|name| !name.is_empty()).map(Glob::new),
            source: source.unwrap_or_default(),
        }
    }

    /// Unlike in Gatekeeper, `*` covers only a pod's subresources: a `Scale` has no labels to require.
    pub fn covers_subresource(&self, review: &Review) -> bool {
        let (group, plural) = review.resource();
        let is_parent = |name: &&str| {
            Kind::parse(name).is_ok_and(|kind| kind.group == group && kind.conventional_resource() == plural)
        };
        let is_it = |(kind, subresource, parents): &(&str, &str, &[&str])| {
            review.subresource == *subresource
                && review.kind.name == *kind
                && (plural.is_empty() || parents.is_empty() || parents.iter().any(is_parent))
        };
        review.subresource.is_empty() || self.kinds.iter().flat_map(subresources).any(is_it)
    }

    pub fn has_kind(&self, kind: &Kind) -> bool {
        self.kinds.iter().any(|wanted| covers(wanted, kind))
    }

    pub fn indexed(&self) -> Indexed<'_> {
        let Self { kinds, namespaces, label_selector, namespace_selector, .. } = self;
        Indexed { kinds, namespaces, object_selector: label_selector, namespace_selector }
    }

    /// `None` if one of the objects that are not null matches.
    pub fn mismatch(&self, request: &Request<'_>, objects: &[&Json]) -> Result<Option<Mismatch>, Error> {
        let (review, namespace) = (request.review, request.review.namespace_name());
        let is_listed =
            |patterns: &[Glob]| !namespace.is_empty() && patterns.iter().any(|each| each.matches(namespace));
        let has_labels = |selector: &Selector, object: &Json| selector.matches(object.at(&["metadata", "labels"]));
        let any_object =
            |holds: &dyn Fn(&Json) -> bool| objects.iter().any(|object| !object.is_null() && holds(object));
        let is_in_selected_namespace = || match &self.namespace_selector {
            selector if selector.is_empty() || namespace.is_empty() => Ok(true),
            selector if request.is_for_namespace() => Ok(any_object(&|object| has_labels(selector, object))),
            selector => request.namespace().map(|namespace| has_labels(selector, &namespace)),
        };
        let other_scope = if review.namespace.is_empty() { ResourceScope::Namespaced } else { ResourceScope::Cluster };
        Ok(Some(if !self.source.overlaps(request.source) {
            Mismatch::Source
        } else if !self.has_kind(&review.kind) {
            Mismatch::Kind
        } else if self.scope == other_scope {
            Mismatch::Scope
        } else if !self.namespaces.is_empty() && !namespace.is_empty() && !is_listed(&self.namespaces) {
            Mismatch::Namespaces
        } else if is_listed(&self.excluded_namespaces) {
            Mismatch::ExcludedNamespaces
        } else if self.name.as_ref().is_some_and(|name| !has_name(name, review)) {
            Mismatch::Name
        } else if !any_object(&|object| has_labels(&self.label_selector, object)) {
            Mismatch::LabelSelector
        } else if !is_in_selected_namespace()? {
            Mismatch::NamespaceSelector
        } else {
            return Ok(None);
        }))
    }
}

pub fn covers(wanted: &Kind, kind: &Kind) -> bool {
    let fits = |wanted: &Text, own: &Text| wanted == own || wanted == ANY;
    fits(&wanted.name, &kind.name) && fits(&wanted.group, &kind.group)
}

/// A `generateName` is matched only by a pattern that ends in `*`.
fn has_name(pattern: &Glob, review: &Review) -> bool {
    let metadata = review.subject().field("metadata");
    pattern.matches(metadata.str_at(&["name"]))
        || pattern.as_str().ends_with('*') && pattern.matches(metadata.str_at(&["generateName"]))
}

pub fn globs(reader: &mut Reader<'_>, node: &Node, key: &str) -> Vec<Glob> {
    texts(reader, node, key).into_iter().map(Glob::new).collect()
}

fn read_kinds(reader: &mut Reader<'_>, node: &Node) -> Option<Vec<Kind>> {
    reader.fields(node, "an entry of `kinds`", &["apiGroups", "kinds"])?;
    let mut list = |key| Some(texts(reader, node, key)).filter(|list| !list.is_empty()).unwrap_or(vec![ANY.into()]);
    Some(every_kind(&list("apiGroups"), &[Text::new()], &list("kinds")))
}

/// Those of an entry of `applyTo`.
pub fn kinds_applied_to(reader: &mut Reader<'_>, entry: &Node) -> Option<Vec<Kind>> {
    let [groups, versions, names] = ["groups", "versions", "kinds"].map(|key| texts(reader, entry, key));
    if [&groups, &versions, &names].iter().any(|list| list.is_empty() || list.iter().any(|item| item == ANY)) {
        reader.error(&entry.span, "`applyTo` needs `groups`, `versions` and `kinds`, without `*`");
        return None;
    }
    Some(every_kind(&groups, &versions, &names))
}

pub fn every_kind(groups: &[Text], versions: &[Text], names: &[Text]) -> Vec<Kind> {
    let in_group = |group: &Text| -> Vec<Kind> {
        let kind =
            |version: &Text, name: &Text| Kind { group: group.clone(), version: version.clone(), name: name.clone() };
        versions.iter().flat_map(|version| names.iter().map(move |name| kind(version, name))).collect()
    };
    groups.iter().flat_map(in_group).collect()
}

/// False for `apps/Pod`, which `apiGroups: ["", apps]` lists by the way: Kubernetes owns the groups without a dot.
pub fn may_exist(kind: &Kind) -> bool {
    kind.group.contains(['.', '*']) || kind.name == ANY || kind.is_built_in()
}

fn subresources(kind: &Kind) -> impl Iterator<Item = &(&str, &str, &[&str])> {
    let is_any_pod = kind.name == ANY && matches!(&*kind.group, "" | ANY);
    SUBRESOURCES.iter().filter(move |(name, ..)| kind.name == *name || is_any_pod && *name == "Pod")
}

impl Policy {
    pub fn scopes(&self, phase: Phase, kinds: &[Kind], operations: &[Operation]) -> Vec<Scope> {
        let matcher = &self.matcher;
        let mut namespace_selector = matcher.namespace_selector.clone();
        let values: Vec<Text> = matcher.excluded_namespaces.iter().filter_map(Glob::literal).cloned().collect();
        if !values.is_empty() {
            namespace_selector.0.push(Requirement {
                key: NAMESPACE_NAME_LABEL.into(),
                operator: Operator::NotIn,
                values,
            });
        }
        let resource_scopes = match matcher.scope {
            // `namespaces` lets every cluster-scoped object through.
            ResourceScope::Any if !matcher.namespaces.is_empty() => {
                vec![ResourceScope::Namespaced, ResourceScope::Cluster]
            }
            only => vec![only],
        };
        let scopes_of = |kind: &Kind, subresource: &str| -> Vec<Scope> {
            let scope = |&resource_scope: &ResourceScope| Scope {
                phase,
                failure_policy: self.failure_policy,
                kind: kind.clone(),
                subresource: subresource.into(),
                operations: operations.to_vec(),
                resource_scope,
                namespaces: matcher.namespaces.clone(),
                namespace_selector: namespace_selector.clone(),
                object_selector: matcher.label_selector.clone(),
            };
            resource_scopes.iter().map(scope).collect()
        };
        let mut scopes = Vec::new();
        for kind in kinds {
            if may_exist(kind) {
                scopes.extend(scopes_of(kind, ""));
            }
            for (_, subresource, parents) in subresources(kind).filter(|_| phase == Phase::Validate) {
                scopes.extend(
                    parents
                        .iter()
                        .flat_map(|name| Kind::parse(name))
                        .flat_map(|parent| scopes_of(&parent, subresource)),
                );
            }
        }
        scopes
    }
}
