//! Results that are kept until the evaluation ends, or for a function that reads only its arguments, the revision.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use regorus::Value;
use regorus::value::Object;

use super::Builtin;
use crate::rego::cache::{self, Cache};
use crate::rego::limits;

/// What [`REMEMBER`] gave for this list of a function's number and its arguments, or undefined.
pub const RECALL: &str = "__recall";
/// From such a list and one of no or one result, an object with that under [`RESULT`].
pub const REMEMBER: &str = "__remember";
/// The same two, for a function that reads nothing but its arguments.
pub const RECALL_SHARED: &str = "__recall_shared";
pub const REMEMBER_SHARED: &str = "__remember_shared";
pub const RESULT: &str = "result";

pub const ALL: &[Builtin] = &[
    (RECALL, 1, |arguments| recall(arguments.first()?.as_array().ok()?.as_slice())),
    (REMEMBER, 2, remember),
    (RECALL_SHARED, 1, |arguments| {
        let call = arguments.first()?.as_array().ok()?.as_slice();
        shared(call, |cache, key| cache.calls.get(&key)).flatten().or_else(|| recall(call))
    }),
    (REMEMBER_SHARED, 2, |arguments| {
        let ([Value::Array(call), Value::Array(results)], known) = (arguments, remember(arguments)?) else {
            return None;
        };
        let bytes = match results.first() {
            Some(Value::String(text)) => text.len(),
            Some(Value::Array(_) | Value::Set(_) | Value::Object(_)) => return Some(known),
            _ => 0,
        };
        if limits::is_small() {
            shared(call.as_slice(), |cache, key| cache.calls.insert(key, &known, bytes + 8 * limits::ENTRY_BYTES));
        }
        Some(known)
    }),
];

fn remember(arguments: &[Value]) -> Option<Value> {
    let [Value::Array(call), Value::Array(results)] = arguments else { return None };
    let known = Value::from(results.iter().map(|result| (RESULT.into(), result.clone())).collect::<Object>());
    // What is kept only to save time must not push an evaluation over its memory.
    if limits::is_small() {
        keep(call.as_slice(), &known);
    }
    Some(known)
}

/// `None` if there is no cache, or the call cannot be kept in it.
fn shared<T>(call: &[Value], act: impl FnOnce(&Cache, cache::Key) -> T) -> Option<T> {
    SHARED.with_borrow(|shared| {
        let (cache, program) = shared.as_ref()?;
        Some(act(cache, cache::Key::of_call(*program, call)?))
    })
}

/// For the start of an evaluation.
pub fn share_with(cache: Option<Arc<Cache>>, program: u64) {
    SHARED.set(cache.map(|cache| (cache, program)));
}

/// A collection or a long text goes by its address, since comparing two could take longer than any function.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Text(Arc<str>),
    OtherScalar(String),
    Address(usize),
}

struct Known {
    /// Held so that their addresses are not used again.
    _arguments: Vec<Value>,
    result: Value,
}

thread_local! {
    static KNOWN: RefCell<HashMap<Vec<Key>, Known>> = RefCell::default();
    static SHARED: RefCell<Option<(Arc<Cache>, u64)>> = const { RefCell::new(None) };
}

fn keys(call: &[Value]) -> Vec<Key> {
    const LONGEST_COMPARED: usize = 256;
    let key = |value: &Value| match value {
        Value::String(text) if text.len() <= LONGEST_COMPARED => Key::Text(text.clone()),
        Value::String(text) => Key::Address(text.as_ptr().addr()),
        Value::Array(items) => Key::Address(Arc::as_ptr(items).addr()),
        Value::Set(items) => Key::Address(Arc::as_ptr(items).addr()),
        Value::Object(fields) => Key::Address(Arc::as_ptr(fields).addr()),
        // A float and an integer can have one text, and differ in arithmetic.
        Value::Number(number) => Key::OtherScalar(format!("{number:?} {:?}", std::mem::discriminant(number))),
        scalar => Key::OtherScalar(format!("{scalar:?}")),
    };
    call.iter().map(key).collect()
}

/// What `compute` gave when it was first asked for this name and these arguments.
pub fn once(name: &str, arguments: &[Value], compute: impl FnOnce() -> Option<Value>) -> Option<Value> {
    let call = [&[name.into()], arguments].concat();
    recall(&call).or_else(|| compute().inspect(|result| keep(&call, result)))
}

fn recall(call: &[Value]) -> Option<Value> {
    KNOWN.with_borrow(|known| known.get(&keys(call)).map(|known| known.result.clone()))
}

fn keep(call: &[Value], result: &Value) {
    KNOWN
        .with_borrow_mut(|known| known.insert(keys(call), Known { _arguments: call.to_vec(), result: result.clone() }));
}

/// For the end of an evaluation.
pub fn forget_all() {
    KNOWN.take();
    SHARED.take();
}
