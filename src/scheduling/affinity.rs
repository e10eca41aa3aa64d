//! Required node affinity: a list of terms, of which a node must satisfy one.

use super::{Operator, Requirement};
use crate::json::{Json, Text};

/// The two fields of a `nodeAffinity`.
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
/// From a pod's spec to its terms.
pub const REQUIRED_TERMS: &[&str] = &["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];

pub const MAX_TERMS: usize = 1_000;
pub const NAME_FIELD: &str = "metadata.name";

/// One term, read once to be tried on many nodes.
pub struct Term {
    pub labels: Vec<Requirement>,
    pub fields: Vec<Requirement>,
}

impl Term {
    /// `None` for a term that is empty or malformed: the scheduler lets such a term match no node.
    pub fn from_json(term: &Json) -> Option<Self> {
        let read = |key| term.field(key).items().iter().map(Requirement::from_json).collect::<Option<Vec<_>>>();
        let (labels, fields) = (read("matchExpressions")?, read("matchFields")?);
        (!labels.is_empty() || !fields.is_empty()).then_some(Self { labels, fields })
    }

    pub fn matches(&self, node_name: &str, node_labels: &Json) -> bool {
        self.accepts_name(node_name) && self.labels.iter().all(|requirement| requirement.matches(node_labels))
    }

    fn accepts_name(&self, node_name: &str) -> bool {
        self.fields.iter().all(|requirement| requirement.accepts(Some(node_name)))
    }

    /// The node that the term is restricted to, if any.
    pub fn named_node(&self) -> Option<&Text> {
        self.fields.iter().find(|requirement| requirement.operator == Operator::In)?.values.first()
    }

    fn requires(&self, wanted: &Requirement) -> bool {
        self.labels.iter().any(|present| present.is_equivalent(wanted))
    }
}

/// The terms with the requirements in each one that can match a node. Terms are alternatives, so a new term
/// would widen the choice of nodes.
pub fn require(terms: &[Json], requirements: &[Requirement]) -> Vec<Json> {
    if terms.is_empty() && !requirements.is_empty() {
        return vec![Json::object([("matchExpressions", requirements.iter().map(Requirement::to_json).collect())])];
    }
    let narrow = |term: &Json| {
        let Some(read) = Term::from_json(term) else { return term.clone() };
        let missing = requirements.iter().filter(|requirement| !read.requires(requirement));
        missing.fold(term.clone(), |term, requirement| with(term, "matchExpressions", requirement))
    };
    terms.iter().map(narrow).collect()
}

const LISTS: [&str; 2] = ["matchExpressions", "matchFields"];

/// Whether the terms differ only as the API server lets a gated pod's: by requirements after those that each had.
pub fn has_only_narrowed(before: &[Json], after: &[Json]) -> bool {
    before.is_empty() || (before.len() == after.len() && before.iter().zip(after).all(|(old, new)| extends(new, old)))
}

fn extends(term: &Json, start: &Json) -> bool {
    LISTS.iter().all(|list| term.field(list).items().starts_with(start.field(list).items()))
}

/// The `stored` terms, which were made of the author's `before`, with what the author's `after` adds to those. `None`
/// if the author has done more than narrow them.
pub fn narrowed(stored: &[Json], before: &[Json], after: &[Json]) -> Option<Vec<Json>> {
    let none = [Json::empty_object()];
    let before = if before.is_empty() { &none[..] } else { before };
    if stored.is_empty() || stored.len().max(before.len()) > MAX_TERMS || !has_only_narrowed(before, after) {
        return None;
    }
    let narrow = |(position, term): (usize, &Json)| {
        // A pin makes several terms of one, and keeps their order.
        let likeliest = position * before.len() / stored.len();
        let origins = before.iter().zip(after).cycle().skip(likeliest).take(before.len());
        let (old, new) = { origins }.find(|(old, _)| extends(term, old))?;
        let mut term = term.clone();
        for list in LISTS {
            for added in new.field(list).items().iter().skip(old.field(list).items().len()) {
                if !term.field(list).items().contains(added) {
                    term.field_mut(list)?.items_mut()?.push(added.clone());
                }
            }
        }
        Some(term)
    };
    stored.iter().enumerate().map(narrow).collect()
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PinError {
    #[error("no node is left")]
    NoNodeLeft,
    #[error("the node affinity would have more than {MAX_TERMS} terms")]
    TooManyTerms,
}

/// The terms, restricted to these nodes. A field requirement takes one value, so each node needs its own term.
pub fn pin(terms: &[Json], nodes: &[Text]) -> Result<Vec<Json>, PinError> {
    let on_node = |term: &Json, node: &Text| with(term.clone(), "matchFields", &name_requirement(node));
    let mut pinned: Vec<Json> = Vec::new();
    if terms.is_empty() {
        pinned.extend(nodes.iter().take(MAX_TERMS + 1).map(|node| on_node(&Json::NULL, node)));
    }
    for term in terms {
        match Term::from_json(term) {
            None => pinned.push(term.clone()),
            Some(read) => {
                let mut allowed = nodes.iter().filter(|node| read.accepts_name(node));
                if read.named_node().is_some() {
                    pinned.extend(allowed.next().map(|_| term.clone()));
                } else {
                    pinned.extend(allowed.map(|node| on_node(term, node)));
                }
            }
        }
        if pinned.len() > MAX_TERMS {
            break;
        }
    }
    if pinned.len() > MAX_TERMS {
        Err(PinError::TooManyTerms)
    } else if pinned.iter().all(|term| Term::from_json(term).is_none()) {
        Err(PinError::NoNodeLeft)
    } else {
        Ok(pinned)
    }
}

fn name_requirement(node: &Text) -> Requirement {
    Requirement { key: Text::from_static(NAME_FIELD), operator: Operator::In, values: vec![node.clone()] }
}

fn with(mut term: Json, list: &str, requirement: &Requirement) -> Json {
    if let Some(requirements) = term.field_mut(list).and_then(Json::items_mut) {
        requirements.push(requirement.to_json());
    }
    term
}
