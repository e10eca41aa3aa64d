//! Whether one request can match two policies, as far as their files show.

use super::matcher::Match;
use super::{Policy, Step};
use crate::catalog::Kind;
use crate::glob::Glob;
use crate::json::Text;
use crate::scheduling::{Operator, Selector};

/// A `when` can keep any two steps apart, so then nothing is shown.
pub fn visibly_overlap(
    kind: &Kind,
    (left, left_step): (&Policy, &Step),
    (right, right_step): (&Policy, &Step),
) -> bool {
    let is_excluded = |policy: &Policy, other: &Policy| {
        let mut of_kind = policy.exclusions.iter().map(|(exclusion, _)| exclusion).filter(|exclusion| {
            exclusion.kinds.is_empty() || exclusion.kinds.iter().any(|excluded| excluded.matches(kind))
        });
        of_kind.any(|exclusion| exclusion.when.is_some() || implies(&other.matches, exclusion))
    };
    [&left.matches.when, &left_step.clause.when, &right.matches.when, &right_step.clause.when]
        .iter()
        .all(|when| when.is_none())
        && intersect(&left.matches, &right.matches)
        && !is_excluded(left, right)
        && !is_excluded(right, left)
}

/// Two lists of alternatives, of which an empty one allows anything.
fn share<T>(left: &[T], right: &[T], overlap: impl Fn(&T, &T) -> bool) -> bool {
    left.is_empty() || right.is_empty() || left.iter().any(|one| right.iter().any(|other| overlap(one, other)))
}

/// Kinds are compared by the caller. Groups never keep two matches apart, since a user can be in both.
pub fn intersect(left: &Match, right: &Match) -> bool {
    let subresources =
        |given: &Match| if given.subresources.is_empty() { vec!["".into()] } else { given.subresources.clone() };
    share(&left.namespaces, &right.namespaces, Glob::may_overlap)
        && share(&left.names, &right.names, Glob::may_overlap)
        && share(&left.users, &right.users, Glob::may_overlap)
        && share(&left.operations, &right.operations, PartialEq::eq)
        && share(&left.owners, &right.owners, |one, other| one.may_overlap(other))
        && left.object_selector.overlaps(&right.object_selector)
        && left.namespace_selector.overlaps(&right.namespace_selector)
        && share(&subresources(left), &subresources(right), |one, other| {
            covers_subresource(one, other) || covers_subresource(other, one)
        })
}

fn covers_subresource(wide: &Text, narrow: &Text) -> bool {
    wide == narrow || (wide == "*" && !narrow.is_empty())
}

/// Whether every request that matches `narrow` also matches `wide`, but for their kinds.
fn implies(narrow: &Match, wide: &Match) -> bool {
    fn within<T>(narrow: &[T], wide: &[T], is_in: impl Fn(&T, &T) -> bool) -> bool {
        wide.is_empty() || (!narrow.is_empty() && narrow.iter().all(|one| wide.iter().any(|other| is_in(one, other))))
    }
    within(&narrow.operations, &wide.operations, PartialEq::eq)
        && within(&narrow.subresources, &wide.subresources, |narrow, wide| covers_subresource(wide, narrow))
        && within(&narrow.owners, &wide.owners, PartialEq::eq)
        && [
            (&narrow.namespaces, &wide.namespaces),
            (&narrow.names, &wide.names),
            (&narrow.users, &wide.users),
            (&narrow.groups, &wide.groups),
        ]
        .into_iter()
        .all(|(narrow, wide)| within(narrow, wide, Glob::is_within))
        && selector_implies(&narrow.object_selector, &wide.object_selector)
        && selector_implies(&narrow.namespace_selector, &wide.namespace_selector)
}

fn selector_implies(narrow: &Selector, wide: &Selector) -> bool {
    wide.0.iter().all(|wanted| {
        narrow.0.iter().filter(|given| given.key == wanted.key).any(|given| {
            given.is_equivalent(wanted)
                || (given.operator == Operator::In && given.values.iter().all(|value| wanted.accepts(Some(value))))
        })
    })
}
