//! Narrows all policies to the few that can match, so that a request does not pay for the rest.
//!
//! Each policy is filed under one of its conditions, the one that the fewest others share. Entries are hashes:
//! a collision only adds a candidate, and every candidate is matched in full afterwards.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::NAMESPACE_NAME_LABEL;
use super::matching::{labels, may_be_about};
use crate::catalog::Kind;
use crate::glob::Glob;
use crate::json::{Json, Text};
use crate::review::Review;
use crate::scheduling::{Operator, Selector};

/// What of a request an entry is looked up by. Namespace labels are last, as they cost a lookup.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum IndexKey {
    Namespace,
    /// By that many bytes at the start of its name.
    NamespacePrefix(usize),
    Label,
    LabelKey,
    NamespaceLabel,
    NamespaceLabelKey,
}

type Anchor = (IndexKey, u64);

fn anchor(probe: IndexKey, key: &str, value: &str) -> Anchor {
    (probe, BuildHasherDefault::<DefaultHasher>::default().hash_one((key, value)))
}

#[derive(Default)]
pub struct Index {
    kinds: Vec<(Kind, KindIndex)>,
}

#[derive(Default)]
struct KindIndex {
    unanchored: Vec<usize>,
    anchored: HashMap<Anchor, Vec<usize>>,
    probes: BTreeSet<IndexKey>,
}

/// The conditions by which a policy can be filed. A kind's group or name may be `*`.
pub struct Indexed<'a> {
    pub kinds: &'a [Kind],
    pub namespaces: &'a [Glob],
    pub object_selector: &'a Selector,
    pub namespace_selector: &'a Selector,
}

/// The labels to look up by. `None` where they are not known: then every policy that is filed under one may match.
pub struct KnownLabels<'a> {
    pub object: Option<&'a Json>,
    pub namespace: &'a dyn Fn() -> Option<&'a Json>,
}

impl Index {
    /// Takes each policy's position and conditions.
    pub fn new<'a>(policies: impl Iterator<Item = (usize, Indexed<'a>)>) -> Self {
        let policies: Vec<_> = policies.map(|(position, given)| (position, given.kinds, choices(&given))).collect();
        let mut popularity: HashMap<Anchor, usize> = HashMap::new();
        for anchor in policies.iter().flat_map(|(_, _, choices)| choices).flatten() {
            *popularity.entry(*anchor).or_default() += 1;
        }
        let mut kinds: HashMap<Kind, KindIndex> = HashMap::new();
        for (position, own_kinds, choices) in &policies {
            let rarest =
                choices.iter().min_by_key(|anchors| anchors.iter().filter_map(|anchor| popularity.get(anchor)).max());
            for kind in *own_kinds {
                let index = kinds.entry(kind.unversioned()).or_default();
                index.unanchored.extend(rarest.is_none().then_some(position));
                for anchor in rarest.into_iter().flatten() {
                    index.anchored.entry(*anchor).or_default().push(*position);
                    index.probes.insert(anchor.0);
                }
            }
        }
        Self { kinds: kinds.into_iter().collect() }
    }

    pub fn has(&self, kind: &Kind) -> bool {
        self.kinds.iter().any(|(indexed, _)| indexed.matches(kind))
    }

    /// The positions of a superset of the matching policies, in order.
    pub fn candidates(&self, review: &Review, known: &KnownLabels<'_>) -> Vec<usize> {
        self.candidates_among(|kind| may_be_about(kind, review), review, known)
    }

    /// The same for a caller that has its own rule for kinds.
    pub fn candidates_among(
        &self,
        kinds: impl Fn(&Kind) -> bool,
        review: &Review,
        known: &KnownLabels<'_>,
    ) -> Vec<usize> {
        let mut found = Vec::new();
        for (_, index) in self.kinds.iter().filter(|(kind, _)| kinds(kind)) {
            found.extend(&index.unanchored);
            for &probe in &index.probes {
                index.look_up(probe, review, known, &mut found);
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The positions that these labels on the review's object add to its candidates.
    pub fn filed_under(&self, labels: &[(Text, Json)], review: &Review) -> Vec<usize> {
        let mut found = Vec::new();
        for (_, index) in self.kinds.iter().filter(|(kind, _)| !labels.is_empty() && may_be_about(kind, review)) {
            let is_own = |probe: &&IndexKey| match probe {
                IndexKey::Namespace | IndexKey::NamespacePrefix(_) => false,
                IndexKey::Label | IndexKey::LabelKey => true,
                IndexKey::NamespaceLabel | IndexKey::NamespaceLabelKey => review.kind.matches(&Kind::NAMESPACE),
            };
            index.probes.iter().filter(is_own).for_each(|probe| index.look_up_labels(*probe, labels, &mut found));
        }
        found
    }
}

impl KindIndex {
    fn look_up(&self, probe: IndexKey, review: &Review, known: &KnownLabels<'_>, found: &mut Vec<usize>) {
        let mut add =
            |key: &str, value: &str| found.extend(self.anchored.get(&anchor(probe, key, value)).into_iter().flatten());
        let objects = match probe {
            IndexKey::Namespace => return add(review.namespace_name(), ""),
            IndexKey::NamespacePrefix(length) => {
                return add(review.namespace_name().get(..length).unwrap_or_default(), "");
            }
            IndexKey::Label | IndexKey::LabelKey => known.object.map(|object| [object, &review.old_object]),
            _ if review.kind.matches(&Kind::NAMESPACE) => known.object.map(|object| [object, &review.old_object]),
            _ if review.namespace.is_empty() => return,
            IndexKey::NamespaceLabel | IndexKey::NamespaceLabelKey => {
                (known.namespace)().map(|namespace| [namespace, Json::null()])
            }
        };
        let Some(objects) = objects else {
            return found.extend(
                self.anchored.iter().filter(|((each, _), _)| *each == probe).flat_map(|(_, positions)| positions),
            );
        };
        objects.into_iter().for_each(|object| self.look_up_labels(probe, labels(object).fields(), found));
    }

    fn look_up_labels(&self, probe: IndexKey, labels: &[(Text, Json)], found: &mut Vec<usize>) {
        let by_value = matches!(probe, IndexKey::Label | IndexKey::NamespaceLabel);
        for (key, value) in labels {
            let anchor = anchor(probe, key, value.as_str().filter(|_| by_value).unwrap_or_default());
            found.extend(self.anchored.get(&anchor).into_iter().flatten());
        }
    }
}

/// The conditions that a policy can be filed under. A request that meets one has one of its anchors.
fn choices(given: &Indexed<'_>) -> Vec<Vec<Anchor>> {
    let of_glob = |glob: &Glob| match (glob.literal(), glob.fixed_start()) {
        (Some(name), _) => Some(anchor(IndexKey::Namespace, name, "")),
        (None, "") => None,
        (None, start) => Some(anchor(IndexKey::NamespacePrefix(start.len()), start, "")),
    };
    let namespaces =
        given.namespaces.iter().map(of_glob).collect::<Option<Vec<_>>>().filter(|anchors| !anchors.is_empty());
    let of_object = of_selector(given.object_selector, IndexKey::Label, IndexKey::LabelKey);
    let of_namespace = of_selector(given.namespace_selector, IndexKey::NamespaceLabel, IndexKey::NamespaceLabelKey);
    namespaces.into_iter().chain(of_object).chain(of_namespace).collect()
}

fn of_selector(selector: &Selector, by_value: IndexKey, by_key: IndexKey) -> impl Iterator<Item = Vec<Anchor>> {
    selector.0.iter().filter_map(move |requirement| {
        let is_name = by_value == IndexKey::NamespaceLabel && requirement.key == NAMESPACE_NAME_LABEL;
        let of_value = |value: &str| {
            if is_name { anchor(IndexKey::Namespace, value, "") } else { anchor(by_value, &requirement.key, value) }
        };
        match requirement.operator {
            Operator::In => Some(requirement.values.iter().map(|value| of_value(value)).collect()),
            Operator::Exists if !is_name => Some(vec![anchor(by_key, &requirement.key, "")]),
            _ => None,
        }
    })
}
