//! Calling regorus's builtins. No timer reaches into them, so one whose work can outgrow its arguments is asked first
//! what it will cost.

use std::sync::LazyLock;

use regorus::Value;
use regorus::unstable::{BUILTINS, BuiltinFcn, Expr, ExprRef, Source, Span};

use super::{integer, text};
use crate::message::Message;
use crate::rego::limits::{self, ENTRY_BYTES};
use crate::rego::regorus_error::{RegorusCause, RegorusError};
use crate::rego::{Error, value};

/// Byte comparisons that take about as long as an evaluation may.
const MOST_STEPS: usize = 1 << 30;
const LONGEST_NUMBER: usize = 1_000;

/// The syntax that regorus's builtins want for their error messages, which nobody reads.
static NOWHERE: LazyLock<Option<(Span, Vec<ExprRef>)>> = LazyLock::new(|| {
    let source = Source::from_contents(String::new(), " ".into()).ok()?;
    let span = Span { source, line: 1, col: 1, start: 0, end: 0 };
    let argument = ExprRef::new(Expr::Null { span: span.clone(), value: Value::Null, eidx: 0 });
    Some((span, vec![argument; 4]))
});

pub fn call(name: &str, (function, _): BuiltinFcn, arguments: &[Value]) -> Option<Value> {
    let bytes = cost(name, arguments)?;
    if bytes > 0 {
        limits::check_time()?;
        limits::reserve(bytes)?;
    }
    let (span, syntax) = NOWHERE.as_ref()?;
    match function(span, syntax.get(..arguments.len())?, arguments, false) {
        Ok(value) => Some(value),
        Err(error) if RegorusError::read(&error, "").cause == RegorusCause::TooLarge => too_large(name),
        Err(_) => None,
    }
}

pub fn call_by_name(name: &str, arguments: &[Value]) -> Option<Value> {
    call(name, *BUILTINS.get(name)?, arguments)
}

pub fn too_large<T>(name: &str) -> Option<T> {
    limits::stop(Error::too_large(Message::public(format!("an argument of `{name}` is too large"))))
}

/// The bytes that a call may need. `None` if it is undefined, or has stopped the evaluation.
fn cost(name: &str, arguments: &[Value]) -> Option<usize> {
    let length = |index| text(arguments, index).map(str::len);
    let size = |index| limits::size(arguments.get(index)?);
    let count = |index| Some(value::entries(arguments.get(index)?).map_or(1, Iterator::count));
    let within = |is_within: bool| if is_within { Some(0) } else { too_large(name) };
    match name {
        "concat" => Some(size(1)?.saturating_add(count(1)?.saturating_mul(length(0)?))),
        "replace" => Some(length(0)? + occurrences(arguments)?.saturating_mul(length(2)?)),
        "split" => Some(length(0)? + occurrences(arguments)?.saturating_mul(2 * ENTRY_BYTES)),
        "array.concat" => Some((count(0)? + count(1)?) * ENTRY_BYTES),
        "indexof_n" => within(length(0)?.saturating_mul(length(1)?) <= MOST_STEPS).and(Some(length(0)? * ENTRY_BYTES)),
        "trim" | "trim_left" | "trim_right" => within(length(0)?.saturating_mul(length(1)?) <= MOST_STEPS),
        "strings.any_prefix_match" | "strings.any_suffix_match" => {
            within(size(0)?.saturating_mul(count(1)?) <= MOST_STEPS)
        }
        "object.subset" => within(size(0)?.saturating_mul(count(1)?) <= MOST_STEPS),
        "bits.lsh" | "bits.rsh" => within(integer(arguments, 1)? <= LONGEST_NUMBER as i64),
        "net.cidr_expand" => {
            let network: ipnet::IpNet = text(arguments, 0)?.parse().ok()?;
            Some((2 * ENTRY_BYTES) << (network.max_prefix_len() - network.prefix_len()).min(24))
        }
        "walk" | "json.marshal_with_options" => {
            Some(size(0)?.saturating_mul(8).saturating_add(size(arguments.len() - 1)?))
        }
        "json.patch" => {
            // Each `copy` can double the document.
            let copies = value::entries(arguments.get(1)?)?.filter(|operation| is_copy(operation));
            Some((size(0)? + size(1)?).saturating_mul(1 << copies.count().min(24)))
        }
        _ => Some(0),
    }
}

fn is_copy(operation: &Value) -> bool {
    operation.as_object().is_ok_and(|fields| fields.get(&"op".into()) == Some(&"copy".into()))
}

/// How often the second argument stands in the first.
fn occurrences(arguments: &[Value]) -> Option<usize> {
    Some(text(arguments, 0)?.matches(text(arguments, 1)?).count())
}
