//! The fields of an object, in their order. A large one that is searched often gets an index.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use super::{Json, Text};

/// Up to so many fields, a scan is as quick as a hash.
pub const SCANNED_FIELDS: usize = 32;
/// An index costs about as much as so many scans.
const SCANS_BEFORE_INDEXING: u8 = 32;

#[derive(Default)]
pub struct Fields {
    list: Vec<(Text, Json)>,
    search: OnceLock<Box<Search>>,
}

#[derive(Default)]
struct Search {
    scans: AtomicU8,
    /// Of each key's first field.
    positions: OnceLock<HashMap<Text, usize>>,
}

impl Fields {
    #[inline]
    pub fn as_slice(&self) -> &[(Text, Json)] {
        &self.list
    }

    pub fn as_mut_vec(&mut self) -> &mut Vec<(Text, Json)> {
        self.search.take();
        &mut self.list
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.list.get(self.position(key)?).map(|(_, value)| value)
    }

    /// Creates a missing field as null.
    pub fn get_or_insert(&mut self, key: &str) -> Option<&mut Json> {
        let position = self.position(key).unwrap_or_else(|| {
            let (key, position) = (Text::from(key), self.list.len());
            if let Some(positions) = self.search.get_mut().and_then(|search| search.positions.get_mut()) {
                positions.insert(key.clone(), position);
            }
            self.list.push((key, Json::NULL));
            position
        });
        self.list.get_mut(position).map(|(_, value)| value)
    }

    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        if self.list.len() > SCANNED_FIELDS
            && let Some(positions) = self.index()
        {
            return positions.get(key).copied();
        }
        self.list.iter().position(|(name, _)| is_same_key(name, key))
    }

    #[inline(never)]
    fn index(&self) -> Option<&HashMap<Text, usize>> {
        let Search { scans, positions } = &**self.search.get_or_init(Box::default);
        if positions.get().is_none() && scans.fetch_add(1, Ordering::Relaxed) < SCANS_BEFORE_INDEXING {
            return None;
        }
        Some(
            positions
                .get_or_init(|| self.list.iter().enumerate().rev().map(|(at, (key, _))| (key.clone(), at)).collect()),
        )
    }
}

impl From<Vec<(Text, Json)>> for Fields {
    fn from(list: Vec<(Text, Json)>) -> Self {
        Self { list, search: OnceLock::new() }
    }
}

/// A copy is made for a write, and may never be searched again.
impl Clone for Fields {
    fn clone(&self) -> Self {
        self.list.clone().into()
    }
}

/// Keys of one length mostly differ in their first byte, which spares the call of `memcmp`.
#[inline]
fn is_same_key(left: &str, right: &str) -> bool {
    left.len() == right.len() && left.as_bytes().first() == right.as_bytes().first() && left == right
}

#[test]
fn the_index_finds_what_a_scan_finds() {
    let mut random = fastrand::Rng::with_seed(5);
    let repeated = (0..60).map(|number| (Text::from((number % 40).to_string()), number.into()));
    let (mut fields, mut indexed) = (Fields::from(Vec::from_iter(repeated)), 0);
    for round in 0..20_000 {
        let key = random.usize(..200).to_string();
        match random.usize(..400) {
            0 => drop(fields.as_mut_vec().remove(0)),
            1 => fields = fields.clone(),
            2..40 => *fields.get_or_insert(&key).unwrap() = round.into(),
            _ => {}
        }
        let scanned = fields.list.iter().find(|(name, _)| *name == key).map(|(_, value)| value);
        assert_eq!(fields.get(&key), scanned);
        indexed += usize::from(fields.search.get().is_some_and(|search| search.positions.get().is_some()));
    }
    assert!(indexed > 10_000, "{indexed}");
}
