//! Which step has a say in which field.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{Finding, FindingKind};
use crate::json::{Json, Pointer, Token};
use crate::message::Message;
use crate::policy::{Mode, OnConflict, Origin, Policy, Step};

/// The step that writes.
#[derive(Clone, Copy)]
pub struct StepWriter<'a> {
    pub policy: &'a Policy,
    pub step: &'a Step,
    /// The positions of the policy and the step. Lower runs first and wins.
    pub rank: (usize, usize),
    pub mode: Mode,
}

impl StepWriter<'_> {
    /// Whether this is an earlier step of the other's policy.
    pub fn precedes(&self, other: &StepWriter<'_>) -> bool {
        self.rank.0 == other.rank.0 && self.rank.1 < other.rank.1
    }

    pub fn origin(&self) -> &Origin {
        &self.step.clause.origin
    }

    pub fn finding(&self, kind: FindingKind, message: Message) -> Finding {
        Finding { kind, mode: self.mode, origin: self.origin().clone(), message }
    }
}

pub struct Claim<'a> {
    pub by: StepWriter<'a>,
    /// Null if the step wants the field gone.
    pub value: Json,
    pub on_conflict: OnConflict,
    /// For a list entry that the step only wants to be there. Its fields are free.
    pub is_presence_only: bool,
}

/// How a later step means to write.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Assign,
    /// To a list that many steps may add to.
    Amend,
}

impl Claim<'_> {
    /// Whether it has removed the field for a later step of its own policy to fill anew.
    pub fn clears_for(&self, later: &StepWriter<'_>) -> bool {
        self.by.precedes(later) && self.value.is_null() && self.on_conflict == OnConflict::Overwrite
    }

    /// Whether it keeps a later step from the part of its field that `rest` leads to. Steps of one priority get in
    /// each other's way only where they cannot both have theirs.
    pub fn bars(&self, later: &StepWriter<'_>, rest: &Pointer, access: Access) -> bool {
        let is_higher = self.by.policy.priority > later.policy.priority;
        let is_specified = rest.get(&self.value).is_some();
        match self.on_conflict {
            _ if self.is_presence_only && !rest.tokens().is_empty() => false,
            _ if self.value.is_null() => !self.clears_for(later),
            OnConflict::Deny => true,
            OnConflict::Overwrite if is_higher => true,
            OnConflict::Overwrite | OnConflict::Keep => is_specified && (is_higher || access == Access::Assign),
        }
    }
}

/// The entries for the field and its parents, the outermost first.
pub fn ancestors<'m, T>(map: &'m BTreeMap<Pointer, T>, field: &Pointer) -> impl Iterator<Item = (&'m Pointer, &'m T)> {
    let (mut found, mut rest) = (Vec::new(), field.tokens());
    // Parents sort first, so none lies between a field and the entry before it, beyond the start that the two share.
    while let Some((key, value)) = map.range::<[Token], _>((Bound::Unbounded, Bound::Included(rest))).next_back() {
        let shared = key.tokens().iter().zip(rest).take_while(|(left, right)| left == right).count();
        let is_ancestor = shared == key.tokens().len();
        found.extend((is_ancestor && shared > 0).then_some((key, value)));
        let Some(length) = shared.checked_sub(is_ancestor.into()) else { break };
        rest = rest.get(..length).unwrap_or_default();
    }
    found.into_iter().rev()
}

/// Gives the keys within a list's entries the entries' new positions. Those of an entry without one go.
pub fn move_keys<T>(map: &mut BTreeMap<Pointer, T>, list: &Pointer, position: impl Fn(usize) -> Option<usize>) {
    let within = map.range(list.index(0)..).map(|(key, _)| key).take_while(|key| list.contains(key));
    let moves = within.filter_map(|key| match key.tokens().split_at_checked(list.tokens().len())?.1 {
        [Token::Index(old), rest @ ..] if position(*old) != Some(*old) => {
            Some((key.clone(), position(*old).map(|new| list.index(new).join(&rest.iter().cloned().collect()))))
        }
        _ => None,
    });
    let moves: Vec<_> = moves.collect();
    let moved: Vec<_> = moves.into_iter().filter_map(|(old, new)| map.remove(&old).zip(new)).collect();
    map.extend(moved.into_iter().map(|(value, key)| (key, value)));
}

#[test]
fn ancestors_are_those_that_a_scan_finds() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut pointer = || (0..random.usize(..5)).map(|_| Token::Index(random.usize(..3))).collect::<Pointer>();
    for size in 0..300 {
        let (map, field): (BTreeMap<_, _>, _) = ((0..size % 40).map(|_| (pointer(), ())).collect(), pointer());
        let scanned: Vec<_> = map.iter().filter(|(key, _)| !key.tokens().is_empty() && key.contains(&field)).collect();
        assert_eq!(ancestors(&map, &field).collect::<Vec<_>>(), scanned);
    }
}
