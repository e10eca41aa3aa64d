//! The scheduler's filters that depend on the pod and the node alone, in its order and its words.

use std::collections::BTreeMap;
use std::fmt;

use super::affinity::{REQUIRED_TERMS, Term};
use super::{Operator, Requirement, Selector, Toleration};
use crate::json::{Json, Text};

/// Why a pod does not fit a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit<'a> {
    /// Every term names a node, and none names this one.
    NotNamed,
    Cordoned,
    OtherNodeName,
    Taint {
        key: &'a str,
        value: &'a str,
    },
    Affinity,
    /// It lacks the label of a spread that is required.
    TopologyKey,
}

/// Like the scheduler, it does not show tenants a node's taints. The alternate form (`{:#}`) names the taint.
impl fmt::Display for Misfit<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotNamed => formatter.write_str("node(s) didn't satisfy plugin(s) [NodeAffinity]"),
            Self::Cordoned => formatter.write_str("node(s) were unschedulable"),
            Self::OtherNodeName => formatter.write_str("node(s) didn't match the requested node name"),
            Self::Taint { key, value } => {
                formatter.write_str("node(s) had untolerated taint(s)")?;
                if formatter.alternate() { write!(formatter, " {{{key}: {value}}}") } else { Ok(()) }
            }
            Self::Affinity => formatter.write_str("node(s) didn't match Pod's node affinity/selector"),
            Self::TopologyKey => {
                formatter.write_str("node(s) didn't match pod topology spread constraints (missing required label)")
            }
        }
    }
}

/// What the filters read of a node. Going through thousands of whole objects would spend its time waiting for memory.
pub struct NodeFacts {
    pub name: Text,
    labels: Json,
    is_cordoned: bool,
    taints: Vec<[Text; 3]>,
}

impl NodeFacts {
    pub fn from_json(node: &Json) -> Self {
        let (metadata, spec) = (node.field("metadata"), node.field("spec"));
        Self {
            name: text(metadata, "name"),
            labels: metadata.field("labels").clone(),
            is_cordoned: spec.field("unschedulable").as_bool() == Some(true),
            taints: repelling(spec.field("taints").items()),
        }
    }
}

fn text(object: &Json, field: &str) -> Text {
    object.field(field).as_text().cloned().unwrap_or_default()
}

/// The key, value and effect of the taints that keep pods away.
pub(super) fn repelling(taints: &[Json]) -> Vec<[Text; 3]> {
    let taints = taints.iter().map(|taint| ["key", "value", "effect"].map(|field| text(taint, field)));
    taints.filter(|[.., effect]| effect == "NoSchedule" || effect == "NoExecute").collect()
}

/// What a pod asks of a node, read once to be tried on many.
pub struct Demands<'a> {
    pub(super) node_name: &'a str,
    pub(super) node_selector: &'a Json,
    tolerations: Vec<Toleration<'a>>,
    /// `None` without required affinity.
    pub(super) terms: Option<Vec<Term>>,
    names_nodes: bool,
    /// That nodes have the keys of its required spreads.
    pub(super) topology: Selector,
}

impl<'a> Demands<'a> {
    pub fn from_pod_spec(pod_spec: &'a Json) -> Self {
        let terms = pod_spec.at(REQUIRED_TERMS).items();
        let names_a_node = |term| Term::from_json(term).is_some_and(|term| term.named_node().is_some());
        let spreads = pod_spec.field("topologySpreadConstraints").items().iter();
        let spreads = spreads.filter(|each| each.str_at(&["whenUnsatisfiable"]) == "DoNotSchedule");
        let has_key =
            |each| Requirement { key: text(each, "topologyKey"), operator: Operator::Exists, values: Vec::new() };
        Self {
            topology: Selector(spreads.map(has_key).collect()),
            node_name: pod_spec.str_at(&["nodeName"]),
            node_selector: pod_spec.field("nodeSelector"),
            tolerations: pod_spec.field("tolerations").items().iter().map(Toleration::from_json).collect(),
            terms: (!terms.is_empty()).then(|| terms.iter().filter_map(Term::from_json).collect()),
            names_nodes: !terms.is_empty() && terms.iter().all(names_a_node),
        }
    }

    /// The first filter that the node fails.
    pub fn misfit<'n>(&self, node: &'n NodeFacts) -> Option<Misfit<'n>> {
        let name = node.name.as_str();
        let is_named = |term: &Term| term.named_node().is_some_and(|named| named == name);
        if self.names_nodes && !self.terms.iter().flatten().any(is_named) {
            return Some(Misfit::NotNamed);
        }
        if node.is_cordoned && !self.tolerates("node.kubernetes.io/unschedulable", "", "NoSchedule") {
            return Some(Misfit::Cordoned);
        }
        if !self.node_name.is_empty() && self.node_name != name {
            return Some(Misfit::OtherNodeName);
        }
        if let Some([key, value, _]) =
            node.taints.iter().find(|[key, value, effect]| !self.tolerates(key, value, effect))
        {
            return Some(Misfit::Taint { key, value });
        }
        if !self.selects(node) {
            return Some(Misfit::Affinity);
        }
        (self.node_name.is_empty() && !self.topology.matches(&node.labels)).then_some(Misfit::TopologyKey)
    }

    /// Whether the node meets the node selector and the required affinity.
    pub fn selects(&self, NodeFacts { name, labels, .. }: &NodeFacts) -> bool {
        self.node_selector.fields().iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.terms.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(name, labels)))
    }

    /// `None` if a node fits; otherwise the scheduler's summary, which counts the nodes by reason.
    pub fn why_no_node_fits<'n>(&self, nodes: impl IntoIterator<Item = &'n NodeFacts>) -> Option<String> {
        let mut counts: BTreeMap<Misfit<'_>, usize> = BTreeMap::new();
        for node in nodes {
            let reason = match self.misfit(node)? {
                Misfit::Taint { .. } => Misfit::Taint { key: "", value: "" },
                other => other,
            };
            *counts.entry(reason).or_default() += 1;
        }
        if counts.is_empty() {
            return Some("no nodes available to schedule pods.".into());
        }
        let mut reasons: Vec<String> = counts.iter().map(|(misfit, count)| format!("{count} {misfit}")).collect();
        reasons.sort();
        Some(format!("0/{} nodes are available: {}.", counts.values().sum::<usize>(), reasons.join(", ")))
    }

    pub(super) fn tolerates(&self, key: &str, value: &str, effect: &str) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(key, value, effect))
    }
}

/// What it selects nodes by, in short.
impl fmt::Display for Demands<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms =
            self.terms.iter().flatten().map(|term| Selector([&term.labels[..], &term.fields].concat()).to_string());
        let parts = [
            self.node_name.to_owned(),
            Selector::from_json(self.node_selector).unwrap_or_default().to_string(),
            terms.collect::<Vec<_>>().join(" or "),
        ];
        let parts = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()));
        formatter.write_str(&if parts.is_empty() { "any node".into() } else { parts.join(", ") })
    }
}
