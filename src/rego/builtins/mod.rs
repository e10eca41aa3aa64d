//! The builtins: our own where regorus's are missing, differ from OPA's or have no bound, and a guard around the rest.
//!
//! As in OPA, a builtin that is given a wrong argument is undefined.

mod collections;
mod encoding;
mod format;
mod format_style;
mod glob;
mod go_regex;
mod go_yaml;
mod guard;
mod json_paths;
mod network;
mod numbers;
pub mod operators;
mod order;
mod patterns;
pub mod remembered;
mod semver;
mod strings;
mod time;
mod time_layout;
mod units;
mod urlquery;

pub use patterns::go_pattern;
use regorus::unstable::BUILTINS;
use regorus::{Engine, LimitError, Value};

use super::{limits, secret_data};

/// Name, number of arguments, and the function.
pub type Builtin = (&'static str, u8, fn(&[Value]) -> Option<Value>);

pub const UNREPEATABLE: [&str; 3] = ["rand.intn", "time.now_ns", "uuid.rfc4122"];
pub const CLUSTER_READS: [&str; 3] = [operators::CLUSTER_GET, operators::CLUSTER_LIST, operators::INVENTORY];

fn own() -> impl Iterator<Item = &'static Builtin> {
    [
        collections::ALL,
        time::ALL,
        encoding::ALL,
        glob::ALL,
        order::ALL,
        units::ALL,
        urlquery::ALL,
        format::ALL,
        json_paths::ALL,
        semver::ALL,
        network::ALL,
        numbers::ALL,
        operators::ALL,
        patterns::ALL,
        remembered::ALL,
        strings::ALL,
    ]
    .into_iter()
    .flatten()
}

/// The names that policies can call.
pub fn names() -> impl Iterator<Item = &'static str> {
    let all = own().map(|(name, ..)| *name).chain(BUILTINS.keys().copied());
    all.filter(|name| !name.starts_with("__") && why_unsupported(name).is_none())
}

/// The name and the number of arguments of a builtin that policies can call.
pub fn find(name: &str) -> Option<(&'static str, usize)> {
    let own = own().find(|(own, ..)| *own == name).map(|(name, arity, _)| (*name, *arity));
    let (name, arity) = own.or_else(|| BUILTINS.get_key_value(name).map(|(name, (_, arity))| (*name, *arity)))?;
    (!name.starts_with("__") && why_unsupported(name).is_none()).then_some((name, arity.into()))
}

/// The reason, for a builtin that OPA or Gatekeeper has and usher does not.
pub fn why_unsupported(name: &str) -> Option<&'static str> {
    const ABSENT: &[&str] = &[
        "crypto.",
        "graphql.",
        "io.jwt.",
        "json.match_schema",
        "json.verify_schema",
        "opa.runtime",
        "providers.",
        "regex.globs_match",
        "rego.",
        "strings.render_template",
        "uri.",
        "graph.reachable_paths",
        "internal.",
        "test.sleep",
    ];
    match name {
        "external_data" => Some("usher calls no external data providers"),
        "http.send" | "net.lookup_ip_addr" => Some("policies cannot use the network"),
        _ if ABSENT.iter().any(|start| name.starts_with(start)) && own().all(|(own, ..)| *own != name) => {
            Some("OPA has this builtin, but usher does not")
        }
        _ => None,
    }
}

/// Makes a builtin known to an engine, ahead of regorus's of the same name.
pub fn install(name: &'static str, engine: &mut Engine) -> anyhow::Result<()> {
    if let Some(builtin) = own().find(|(own, ..)| *own == name) {
        return install_own(builtin, engine);
    }
    let Some(&builtin) = BUILTINS.get(name) else { return Ok(()) };
    let is_unrepeatable = UNREPEATABLE.contains(&name);
    let call = move |values: &[Value]| {
        let call = || guard::call(name, builtin, values);
        // As in OPA, the clock and chance stand still during an evaluation.
        if is_unrepeatable { remembered::once(name, values, call) } else { call() }
    };
    engine.add_extension(name.into(), builtin.1, Box::new(move |values: Vec<Value>| checked(&values, call)))
}

pub fn install_own(&(name, arity, function): &Builtin, engine: &mut Engine) -> anyhow::Result<()> {
    engine.add_extension(name.into(), arity, Box::new(move |values: Vec<Value>| checked(&values, function)))
}

/// A limit is the one kind of error that regorus never swallows. The true reason is kept in [`limits`].
fn checked(arguments: &[Value], call: impl Fn(&[Value]) -> Option<Value>) -> anyhow::Result<Value> {
    let is_withheld = arguments.iter().any(secret_data::is_withheld);
    let result = if is_withheld { limits::stop_for_secret_data() } else { call(arguments) };
    limits::count_call().ok_or(LimitError::MemoryLimitExceeded { usage: 0, limit: 0 })?;
    Ok(result.unwrap_or(Value::Undefined))
}

/// An argument that has to be a string.
fn text(arguments: &[Value], index: usize) -> Option<&str> {
    if let Value::String(text) = arguments.get(index)? { Some(text) } else { None }
}

/// An argument that has to be an integer.
fn integer(arguments: &[Value], index: usize) -> Option<i64> {
    if let Value::Number(number) = arguments.get(index)? { number.as_i64() } else { None }
}
