//! The results of code that depends on its input alone, by the parts of that input which it can read, and of functions
//! that depend on their arguments alone.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Mutex;

use regorus::Value;
use ring::digest::{SHA256, digest};

use crate::json::{Json, View};
use crate::lock::locked;
use crate::rego::reach::Reach;
use crate::rego::secret_data;

/// Of each of the two generations.
const GENERATION_BYTES: usize = 1 << 20;
const LARGEST_RESULT: usize = 64 << 10;
/// Without this bound, code that runs for each entry of a huge object would have all of it hashed each time.
const LARGEST_INPUT: usize = 64 << 10;

/// A digest, so that no review's text stays in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key([u8; 32]);

impl Key {
    /// `None` if the input is too large, or has a value that Rego cannot read.
    pub fn new(program: u64, input: &Json, reach: &Reach) -> Option<Self> {
        let mut bytes = Vec::with_capacity(1_024);
        bytes.extend(program.to_le_bytes());
        encode(input, reach, &mut bytes)?;
        Self::of_bytes(&bytes)
    }

    /// For a function's number and its arguments. `None` unless all of them are scalars.
    pub fn of_call(program: u64, call: &[Value]) -> Option<Self> {
        let mut bytes = Vec::with_capacity(128);
        bytes.extend(program.to_le_bytes());
        for value in call {
            match value {
                Value::String(text) if !secret_data::is_withheld(value) => encode_text(b's', text, &mut bytes)?,
                // A float and an integer can have one text, and differ in arithmetic.
                Value::Number(number) => {
                    encode_text(b'0', &format!("{number:?} {:?}", discriminant(number)), &mut bytes)?
                }
                Value::Bool(value) => bytes.push(if *value { b't' } else { b'f' }),
                Value::Null => bytes.push(b'n'),
                _ => return None,
            }
        }
        Self::of_bytes(&bytes)
    }

    fn of_bytes(bytes: &[u8]) -> Option<Self> {
        digest(&SHA256, bytes).as_ref().try_into().ok().map(Self)
    }
}

/// Each value starts with its type and shows its own end, so that no two inputs give the same bytes.
fn encode(value: &Json, reach: &Reach, bytes: &mut Vec<u8>) -> Option<()> {
    if let Some(text) = value.source_text().filter(|_| reach.is_whole) {
        return encode_text(b'j', text, bytes);
    }
    match value.view() {
        View::Null => bytes.push(b'n'),
        View::Bool(value) => bytes.push(if value { b't' } else { b'f' }),
        View::Number(number) => encode_text(b'0', &number.to_string(), bytes)?,
        View::String(text) => encode_text(b's', text, bytes)?,
        View::Array(_) => {
            bytes.push(b'[');
            reach.items_of(value).try_for_each(|(item, reach)| encode(item, reach, bytes))?;
            bytes.push(b']');
        }
        View::Object(_) => {
            bytes.push(b'{');
            for (key, field, reach) in reach.fields_of(value) {
                encode_text(b's', key, bytes)?;
                encode(field, reach, bytes)?;
            }
            bytes.push(b'}');
        }
        View::Opaque(_) => return None,
    }
    (bytes.len() <= LARGEST_INPUT).then_some(())
}

fn encode_text(kind: u8, text: &str, bytes: &mut Vec<u8>) -> Option<()> {
    let length = u16::try_from(text.len()).ok().filter(|_| bytes.len() + text.len() <= LARGEST_INPUT)?;
    bytes.push(kind);
    bytes.extend(length.to_le_bytes());
    bytes.extend(text.as_bytes());
    Some(())
}

pub struct Results<T>(Mutex<Generations<T>>);

/// When the young one is full it becomes the old one, so a result stays for as long as it is asked for.
struct Generations<T> {
    /// Each with its bytes.
    young: HashMap<Key, (T, usize)>,
    young_bytes: usize,
    old: HashMap<Key, (T, usize)>,
}

impl<T> Default for Results<T> {
    fn default() -> Self {
        Self(Mutex::new(Generations { young: HashMap::new(), young_bytes: 0, old: HashMap::new() }))
    }
}

impl<T: Clone> Results<T> {
    pub fn get(&self, key: &Key) -> Option<T> {
        let mut generations = locked(&self.0);
        if let Some((result, _)) = generations.young.get(key) {
            return Some(result.clone());
        }
        let (result, bytes) = generations.old.remove(key)?;
        drop(generations);
        self.insert(*key, &result, bytes);
        Some(result)
    }

    /// `bytes` is about what the result holds.
    pub fn insert(&self, key: Key, result: &T, bytes: usize) {
        if bytes > LARGEST_RESULT {
            return;
        }
        // The table is up to half empty.
        let with_entry = bytes + 2 * size_of::<(Key, (T, usize))>();
        let Generations { young, young_bytes, old } = &mut *locked(&self.0);
        if *young_bytes + with_entry > GENERATION_BYTES {
            (*old, *young_bytes) = (std::mem::take(young), 0);
        }
        *young_bytes += with_entry;
        young.insert(key, (result.clone(), bytes));
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        let generations = locked(&self.0);
        generations.young.len() + generations.old.len()
    }
}

/// About the bytes that a value takes.
pub fn size(value: &Json) -> usize {
    let fields = value.fields().iter().map(|(key, field)| 2 * size_of::<Json>() + key.len() + size(field));
    let parts: usize = fields.chain(value.items().iter().map(size)).sum();
    2 * size_of::<Json>() + value.as_str().map_or(0, str::len) + parts
}

#[test]
fn a_result_that_is_asked_for_outlasts_any_number_that_are_not() {
    let (results, reach) = (Results::default(), crate::rego::reach::Reaches::whole().input);
    let key = |number: i64| Key::new(0, &number.into(), &reach).unwrap();
    results.insert(key(0), &"wanted", 0);
    for number in 1..20_000 {
        results.insert(key(number), &"other", 1_000);
        assert!(number % 500 != 0 || results.get(&key(0)) == Some("wanted"));
    }
    assert!(results.get(&key(1)).is_none() && results.len() * 1_000 < 2 * GENERATION_BYTES);
    results.insert(key(-1), &"large", LARGEST_RESULT + 1);
    assert!(results.get(&key(-1)).is_none());
}
