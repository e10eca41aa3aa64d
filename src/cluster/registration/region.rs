//! Sets of requests that one webhook entry can select, and their algebra.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::{NAMESPACE_NAME_LABEL, ResourceScope, Scope};
use crate::glob::Glob;
use crate::json::Text;
use crate::scheduling::{Operator, Requirement, Selector, syntax};

/// Something about a request that has a value, or is absent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    NamespaceLabel(Text),
    ObjectLabel(Text),
    /// Present if the namespace's name matches one of these.
    Pattern(BTreeSet<Glob>),
}

pub const NAMESPACE_NAME: Key = Key::NamespaceLabel(Text::from_static(NAMESPACE_NAME_LABEL));

/// What a key may be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Values {
    /// The exceptions to `unlisted`.
    pub listed: BTreeSet<Text>,
    pub unlisted: bool,
    pub absent: bool,
}

impl Values {
    const ANY: Self = Self { listed: BTreeSet::new(), unlisted: true, absent: true };
    const PRESENT: Self = Self { listed: BTreeSet::new(), unlisted: true, absent: false };

    fn only(listed: BTreeSet<Text>) -> Self {
        Self { listed, unlisted: false, absent: false }
    }

    /// No label has an invalid value, so leaving those out changes nothing, and keeps them out of expressions.
    fn from_requirement(requirement: &Requirement) -> Self {
        let listed = requirement.values.iter().filter(|value| syntax::label_value(value).is_ok()).cloned().collect();
        match requirement.operator {
            Operator::In => Self::only(listed),
            Operator::NotIn => Self::only(listed).complement(),
            Operator::Exists | Operator::Gt | Operator::Lt => Self::PRESENT,
            Operator::DoesNotExist => Self::PRESENT.complement(),
        }
    }

    fn has(&self, value: &Text) -> bool {
        self.unlisted != self.listed.contains(value)
    }

    fn is_empty(&self) -> bool {
        self.listed.is_empty() && !self.unlisted && !self.absent
    }

    fn complement(&self) -> Self {
        Self { listed: self.listed.clone(), unlisted: !self.unlisted, absent: !self.absent }
    }

    fn intersection(&self, other: &Self) -> Self {
        let unlisted = self.unlisted && other.unlisted;
        let listed = self.listed.union(&other.listed).filter(|value| (self.has(value) && other.has(value)) != unlisted);
        Self { listed: listed.cloned().collect(), unlisted, absent: self.absent && other.absent }
    }

    fn union(mut self, other: Self) -> Self {
        if self.unlisted || other.unlisted {
            return self.complement().intersection(&other.complement()).complement();
        }
        self.listed.extend(other.listed);
        Self { absent: self.absent || other.absent, ..self }
    }

    /// In as few parts as selectors can say it. They have no word for "one of these, or absent".
    fn parts(self) -> Vec<Self> {
        if self.absent && !self.unlisted && !self.listed.is_empty() {
            vec![Self::only(self.listed), Self::PRESENT.complement()]
        } else {
            vec![self]
        }
    }

    pub fn requirements(&self, key: &Text) -> Vec<Requirement> {
        let listing =
            |operator| Requirement { key: key.clone(), operator, values: self.listed.iter().cloned().collect() };
        let bare = |operator| Requirement { key: key.clone(), operator, values: Vec::new() };
        match (self.unlisted, self.absent) {
            (false, false) => vec![listing(Operator::In)],
            (false, true) => vec![bare(Operator::DoesNotExist)],
            (true, true) => vec![listing(Operator::NotIn)],
            (true, false) if self.listed.is_empty() => vec![bare(Operator::Exists)],
            (true, false) => vec![bare(Operator::Exists), listing(Operator::NotIn)],
        }
    }
}

/// The requests in which each of these keys has one of its values. Never empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region(pub BTreeMap<Key, Values>);

impl Region {
    /// `None` if no request outside the excluded namespaces is in the scope.
    pub fn from_scope(scope: &Scope, excluded: &BTreeSet<Text>) -> Option<Self> {
        let mut region = Self::default();
        let namespace_labels =
            scope.namespace_selector.0.iter().map(|each| (Key::NamespaceLabel(each.key.clone()), each));
        let object_labels = scope.object_selector.0.iter().map(|each| (Key::ObjectLabel(each.key.clone()), each));
        for (key, requirement) in namespace_labels.chain(object_labels) {
            if syntax::qualified_name(&requirement.key).is_ok() {
                region = region.narrowed(key, Values::from_requirement(requirement))?;
            } else if !requirement.accepts(None) {
                return None;
            }
        }
        if scope.namespaces.is_empty() || scope.namespaces.iter().any(|glob| glob.as_str() == "*") {
            return Some(region);
        }
        let is_included = |glob: &&Glob| glob.literal().is_none_or(|name| !excluded.contains(name));
        let globs: BTreeSet<Glob> = scope.namespaces.iter().filter(can_match).filter(is_included).cloned().collect();
        match globs.iter().map(|glob| glob.literal().cloned()).collect() {
            Some(names) => region.narrowed(NAMESPACE_NAME, Values::only(names)),
            None => region.narrowed(Key::Pattern(globs), Values::PRESENT),
        }
    }

    /// What is left of a scope that selects no namespace: cluster-scoped objects, which pass every namespace
    /// selector. It asks for an excluded namespace, so that they alone do.
    pub fn outside_namespaces(scope: &Scope, excluded: &BTreeSet<Text>) -> Option<Self> {
        if scope.resource_scope != ResourceScope::Cluster {
            return None;
        }
        let anywhere = Scope { namespaces: Vec::new(), namespace_selector: Selector::default(), ..scope.clone() };
        Self::from_scope(&anywhere, excluded)?.narrowed(NAMESPACE_NAME, Values::only(excluded.clone()))
    }

    pub fn without(&self, is_dropped: impl Fn(&Key) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(key, _)| !is_dropped(key))
                .map(|(key, values)| (key.clone(), values.clone()))
                .collect(),
        )
    }

    fn with(mut self, key: Key, values: Values) -> Self {
        if values != Values::ANY {
            self.0.insert(key, values);
        }
        self
    }

    /// `None` if nothing is left.
    fn narrowed(mut self, key: Key, values: Values) -> Option<Self> {
        let values = self.0.remove(&key).map_or_else(|| values.clone(), |own| own.intersection(&values));
        (!values.is_empty()).then(|| self.with(key, values))?.with_patterns_resolved()
    }

    /// Where the namespaces are listed, patterns only filter the list, which spares the API server an expression.
    fn with_patterns_resolved(mut self) -> Option<Self> {
        let is_pattern = |key: &Key| matches!(key, Key::Pattern(_));
        if !self.0.keys().any(is_pattern)
            || self.0.get(&NAMESPACE_NAME).is_none_or(|names| names.unlisted || names.absent)
        {
            return Some(self);
        }
        let mut names = self.0.remove(&NAMESPACE_NAME)?;
        for (key, values) in &self.0 {
            if let Key::Pattern(globs) = key {
                names.listed.retain(|name| globs.iter().any(|glob| glob.matches(name)) != values.absent);
            }
        }
        (!names.is_empty()).then(|| self.without(is_pattern).with(NAMESPACE_NAME, names))
    }

    /// What lies outside `other`, in parts that do not overlap.
    pub fn minus(self, other: &Self) -> Vec<Self> {
        let (mut inside, mut outside) = (self.clone(), Vec::new());
        for (key, values) in &other.0 {
            let parts = values.complement().parts().into_iter();
            outside.extend(parts.filter_map(|part| inside.clone().narrowed(key.clone(), part)));
            match inside.narrowed(key.clone(), values.clone()) {
                Some(narrower) => inside = narrower,
                None => return vec![self],
            }
        }
        outside
    }

    /// One region around all of these.
    pub fn hull(regions: &[Self]) -> Self {
        let keys = regions.first().into_iter().flat_map(|first| first.0.keys());
        keys.fold(Self::default(), |hull, key| {
            let all: Option<Vec<Values>> = regions.iter().map(|region| region.0.get(key).cloned()).collect();
            match all.into_iter().flatten().reduce(Values::union).map(Values::parts).as_deref() {
                Some([values]) => hull.with(key.clone(), values.clone()),
                _ => hull,
            }
        })
    }

    /// The same requests in fewer regions: those that differ in one respect become one. The widest come first.
    pub fn merged(regions: BTreeSet<Self>) -> Vec<Self> {
        let mut regions = Self::merged_by_pattern(regions);
        loop {
            let before = regions.len();
            let keys: BTreeSet<Key> = regions.iter().flat_map(|region| region.0.keys().cloned()).collect();
            regions = keys.iter().fold(regions, Self::merged_by);
            if regions.len() >= before {
                // Patterns sort last among keys, and cost an expression in every region that must avoid them.
                regions.sort_by_key(|region| (region.0.len(), matches!(region.0.keys().last(), Some(Key::Pattern(_)))));
                return regions;
            }
        }
    }

    fn merged_by(regions: Vec<Self>, key: &Key) -> Vec<Self> {
        let (mut merged, mut alike) = (Vec::new(), BTreeMap::<Self, Vec<Values>>::new());
        for mut region in regions {
            match region.0.remove(key) {
                Some(values) => alike.entry(region).or_default().push(values),
                None => merged.push(region),
            }
        }
        for (rest, values) in alike {
            let parts = values.into_iter().reduce(Values::union).into_iter().flat_map(Values::parts);
            merged.extend(parts.map(|part| rest.clone().with(key.clone(), part)));
        }
        merged
    }

    fn merged_by_pattern(regions: BTreeSet<Self>) -> Vec<Self> {
        let (mut merged, mut alike) = (Vec::new(), BTreeMap::<Self, BTreeSet<Glob>>::new());
        for region in regions {
            match region.0.last_key_value() {
                Some((pattern @ Key::Pattern(globs), values)) if !values.absent => {
                    alike.entry(region.without(|key| key == pattern)).or_default().extend(globs.iter().cloned());
                }
                _ => merged.push(region),
            }
        }
        merged.extend(alike.into_iter().map(|(rest, globs)| rest.with(Key::Pattern(globs), Values::PRESENT)));
        merged
    }
}

/// Whether some namespace can have such a name. Nothing else of a user's pattern reaches an expression.
fn can_match(glob: &&Glob) -> bool {
    glob.is_for_namespaces() && glob.literal().is_none_or(|name| syntax::label_value(name).is_ok())
}
