//! Results that are kept until the evaluation ends.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use regorus::Value;
use regorus::value::Object;

use super::Builtin;
use crate::rego::limits;

/// What [`REMEMBER`] gave for this list of a function's number and its arguments, or undefined.
pub const RECALL: &str = "__recall";
/// From such a list and one of no or one result, an object with that under [`RESULT`].
pub const REMEMBER: &str = "__remember";
pub const RESULT: &str = "result";

pub const ALL: &[Builtin] = &[
    (RECALL, 1, |arguments| recall(arguments.first()?.as_array().ok()?.as_slice())),
    (REMEMBER, 2, |arguments| {
        let [Value::Array(call), Value::Array(results)] = arguments else { return None };
        let known = Value::from(results.iter().map(|result| (RESULT.into(), result.clone())).collect::<Object>());
        // What is kept only to save time must not push an evaluation over its memory.
        if limits::is_small() {
            keep(call.as_slice(), &known);
        }
        Some(known)
    }),
];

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
}
