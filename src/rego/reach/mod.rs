//! The parts of `input` and of looked-up objects that some code can read. Code has the same result on those parts
//! alone as on the whole, so only they are converted, and a result can be remembered by them.

mod analysis;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::json::{Json, Text};

/// Past so many nodes, the rest of a tree counts as whole.
const MOST_NODES: usize = 20_000;

/// What counts of a value. A scalar always does, and so does the type of an array or an object.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Reach {
    pub is_whole: bool,
    /// The fields that code names. Each includes `entries`.
    fields: BTreeMap<Text, Reach>,
    /// Of every field or item, if code can come to those without naming them.
    entries: Option<Box<Reach>>,
}

/// All that one program can read.
pub struct Reaches {
    pub input: Reach,
    /// By the builtin that gives the objects, and their kind as it is written. `None` is for every other kind.
    objects: Vec<(&'static str, Option<String>, Arc<Reach>)>,
}

impl Reaches {
    pub fn of(lowered: &str) -> Self {
        let Some(needs) = analysis::needs_of(lowered) else { return Self::whole() };
        let objects = needs.of_objects.keys().map(|&(builtin, ref kind)| {
            let sites = [kind.clone(), None].into_iter().filter_map(|kind| needs.of_objects.get(&(builtin, kind)));
            (builtin, kind.clone(), Arc::new(Reach::from_needs(sites.flatten())))
        });
        Self { input: Reach::from_needs(&needs.of_input), objects: objects.collect() }
    }

    pub fn whole() -> Self {
        Self { input: Reach::whole(), objects: Vec::new() }
    }

    pub fn of_objects(&self, builtin: &str, kind: &str) -> Arc<Reach> {
        let find = |kind| self.objects.iter().find(|(own, written, _)| *own == builtin && written.as_deref() == kind);
        let found = find(Some(kind)).or_else(|| find(None)).map(|(.., reach)| reach);
        found.filter(|reach| !reach.is_whole).cloned().unwrap_or_else(|| Arc::new(Reach::whole()))
    }
}

impl Reach {
    pub fn whole() -> Self {
        Self { is_whole: true, ..Self::default() }
    }

    fn from_needs<'a>(needs: impl IntoIterator<Item = &'a analysis::Path>) -> Self {
        let needs: Vec<_> = needs.into_iter().map(|(path, is_whole)| (path.as_slice(), *is_whole)).collect();
        Self::from_paths(&needs, &mut { MOST_NODES })
    }

    /// A step that is `None` is any entry.
    fn from_paths(paths: &[(&[Option<Text>], bool)], nodes_left: &mut usize) -> Self {
        let Some(left) = nodes_left.checked_sub(1) else { return Self::whole() };
        *nodes_left = left;
        let (mut named, mut unnamed) = (BTreeMap::<&Text, Vec<_>>::new(), Vec::new());
        for &(path, is_whole) in paths {
            match path.split_first() {
                Some((Some(key), rest)) => named.entry(key).or_default().push((rest, is_whole)),
                Some((None, rest)) => unnamed.push((rest, is_whole)),
                None => {}
            }
        }
        let field = |(key, own): (&Text, Vec<_>)| {
            (key.clone(), Self::from_paths(&[own.as_slice(), &unnamed].concat(), nodes_left))
        };
        Self {
            is_whole: paths.iter().any(|(path, is_whole)| path.is_empty() && *is_whole),
            fields: named.into_iter().map(field).collect(),
            entries: (!unnamed.is_empty()).then(|| Box::new(Self::from_paths(&unnamed, nodes_left))),
        }
    }

    fn field(&self, key: &str) -> Option<&Reach> {
        if self.is_whole { Some(self) } else { self.fields.get(key).or(self.entries.as_deref()) }
    }

    /// Whether it takes in every entry of an array or an object, however many there are.
    pub fn has_all_entries(&self) -> bool {
        self.is_whole || self.entries.is_some()
    }

    /// The fields of an object that count, each with its own reach.
    pub fn fields_of<'a>(&'a self, object: &'a Json) -> impl Iterator<Item = (&'a Text, &'a Json, &'a Reach)> {
        let all = if self.has_all_entries() { object.fields() } else { &[] };
        let named = self.fields.iter().take_while(|_| !self.has_all_entries());
        (all.iter().filter_map(|(key, field)| Some((key, field, self.field(key)?))))
            .chain(named.filter_map(|(key, reach)| Some((key, object.get(key)?, reach))))
    }

    /// The items of an array that count: all or none.
    pub fn items_of<'a>(&'a self, array: &'a Json) -> impl Iterator<Item = (&'a Json, &'a Reach)> {
        let reach = if self.is_whole { Some(self) } else { self.entries.as_deref() };
        array.items().iter().map_while(move |item| Some((item, reach?)))
    }

    /// The fields that code names directly under this path.
    pub fn fields_under(&self, path: &[&str]) -> impl Iterator<Item = &str> + use<'_> {
        let node = path.iter().try_fold(self, |node, key| node.fields.get(*key));
        node.into_iter().flat_map(|node| node.fields.keys().map(Text::as_str))
    }

    pub fn touches(&self, path: &[&str]) -> bool {
        path.iter().try_fold(self, |node, key| node.field(key)).is_some()
    }
}

#[cfg(test)]
mod tests;
