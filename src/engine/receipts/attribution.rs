//! Which change has made a difference. List entries move while steps run, so fields are compared without positions.

use std::collections::{BTreeMap, HashMap};

use super::differences::{Difference, includes};
use crate::engine::editor::Change;
use crate::json::{Json, Pointer, Text, Token};
use crate::receipt::Digest;

pub struct Attribution<'a> {
    changes: &'a [Change],
    /// Empty if there is only one change.
    by_keys: BTreeMap<Vec<&'a Text>, Vec<&'a Change>>,
    /// The first change that appended an entry, by the list's keys and the entry. Searching for it takes cubic time.
    by_appended: HashMap<(Vec<&'a Text>, Digest), &'a Change>,
}

impl<'a> Attribution<'a> {
    pub fn new(changes: &'a [Change]) -> Self {
        let (mut by_keys, mut by_appended) = (BTreeMap::<_, Vec<_>>::new(), HashMap::new());
        for change in changes.iter().filter(|_| changes.len() > 1) {
            by_keys.entry(keys(&change.field)).or_default().push(change);
            if let Some(entry) = appended(change) {
                by_appended.entry((keys(&change.field), Digest::of(entry))).or_insert(change);
            }
        }
        Self { changes, by_keys, by_appended }
    }

    /// The first that wrote the value, or else the last that wrote near it: a default follows from a neighbour.
    pub fn change_of(&self, difference: &Difference) -> Option<&'a Change> {
        let path = if self.by_keys.is_empty() { Vec::new() } else { keys(&difference.field) };
        let starts = || (0..=path.len()).rev().filter_map(|length| path.split_at_checked(length));
        let is_its_work = |change: &Change, rest: &[&Text]| match difference.after.is_null() {
            true => has(&change.before, rest, &difference.before) && !has(&change.after, rest, &difference.before),
            false => has(&change.after, rest, &difference.after) && !has(&change.before, rest, &difference.after),
        };
        let first = |is_it: &dyn Fn(&Change, &[&Text]) -> bool| {
            starts()
                .find_map(|(start, rest)| self.by_keys.get(start)?.iter().copied().find(|change| is_it(change, rest)))
        };
        // The copy of a term has the work of others in it, and is that of the step which made the list longer.
        let is_term =
            matches!(difference.field.tokens(), [.., Token::Key(list), Token::Index(_)] if list == "nodeSelectorTerms");
        let has_copied_it = |change: &Change, rest: &[&Text]| {
            (1..count(&change.after, rest)).contains(&count(&change.before, rest))
                && has(&change.after, rest, &difference.after)
        };
        let as_appended = || {
            let is_entry = !self.by_appended.is_empty() && matches!(difference.field.tokens(), [.., Token::Index(_)]);
            let change = *is_entry.then(|| self.by_appended.get(&(path.clone(), Digest::of(&difference.after))))??;
            (appended(change) == Some(&difference.after)).then_some(change)
        };
        let exact = if is_term { first(&has_copied_it) } else { as_appended() }.or_else(|| first(&is_its_work));
        let near = || {
            starts().find_map(|(start, _)| {
                let within = self.by_keys.range(start.to_vec()..).take_while(|(keys, _)| keys.starts_with(start));
                within.map(|(_, changes)| changes).next()?.last().copied()
            })
        };
        exact.or_else(near).or(self.changes.last())
    }
}

fn appended(change: &Change) -> Option<&Json> {
    let (last, others) = change.after.items().split_last().filter(|_| change.is_amendment)?;
    (others.len() == change.before.items().len() && others.last() == change.before.items().last()).then_some(last)
}

fn keys(field: &Pointer) -> Vec<&Text> {
    field.tokens().iter().filter_map(|token| if let Token::Key(key) = token { Some(key) } else { None }).collect()
}

/// Whether `wanted` stands under these keys, in any entry of the lists on the way. It may have grown since.
fn has(value: &Json, keys: &[&Text], wanted: &Json) -> bool {
    let is_here = match keys.split_first() {
        Some((key, rest)) => value.get(key).is_some_and(|field| has(field, rest, wanted)),
        None => value == wanted || (value.is_object() && !value.is_unset() && includes(wanted, value)),
    };
    is_here || value.items().iter().rev().any(|entry| has(entry, keys, wanted))
}

/// The entries of the lists under these keys.
fn count(value: &Json, keys: &[&Text]) -> usize {
    let Some((key, rest)) = keys.split_first() else { return value.items().len() };
    let in_entries: usize = value.items().iter().map(|entry| count(entry, keys)).sum();
    in_entries + value.get(key).map_or(0, |field| count(field, rest))
}
