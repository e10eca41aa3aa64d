//! The parts of `input` that some code can read.

use std::collections::BTreeMap;

/// A tree of fields. Code can see that each of them exists, and sees all of those that are whole.
#[derive(Clone, Default)]
pub struct Reach {
    pub is_whole: bool,
    pub fields: BTreeMap<String, Reach>,
}

impl Reach {
    pub fn add(&mut self, path: &[String], is_whole: bool) {
        let node = path.iter().fold(self, |node, key| node.fields.entry(key.clone()).or_default());
        node.is_whole |= is_whole;
    }

    pub fn merge(&mut self, other: &Reach) {
        self.is_whole |= other.is_whole;
        for (key, field) in &other.fields {
            self.fields.entry(key.clone()).or_default().merge(field);
        }
    }

    /// The fields that code names directly under this path.
    pub fn fields_under(&self, path: &[&str]) -> impl Iterator<Item = &str> + use<'_> {
        let node = path.iter().try_fold(self, |node, key| node.fields.get(*key));
        node.into_iter().flat_map(|node| node.fields.keys().map(String::as_str))
    }

    pub fn touches(&self, path: &[&str]) -> bool {
        match path.split_first() {
            Some((key, rest)) if !self.is_whole => self.fields.get(*key).is_some_and(|field| field.touches(rest)),
            _ => true,
        }
    }
}
