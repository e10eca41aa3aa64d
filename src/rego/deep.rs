//! For code whose rules and functions call each other more deeply than regorus follows, which is about ten levels.
//!
//! Each call becomes one of a builtin, which evaluates the callee in a copy of the engine, where regorus counts its
//! levels afresh. That costs several times as much, so it is tried only after the plain code has run out of levels.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use regorus::unstable::Expr;
use regorus::{Engine, Value};

use super::builtins::{Builtin, remembered};
use super::draft::{Definition, Draft, SyntaxNode, range};
use super::{Cause, Error, limits, lower, syntax};
use crate::message::Message;

const CALL: &str = "__call";
const ARGUMENT: &str = "__argument";
pub const BUILTINS: [Builtin; 2] = [(CALL, 3, call), (ARGUMENT, 1, argument)];

const MOST_LEVELS: usize = 256;
/// Enough for all of regorus's own levels.
const STACK_BYTES_PER_CALL: usize = 2 << 20;

pub type Explain = Rc<dyn Fn(&anyhow::Error) -> Error>;

struct Calls {
    engine: Engine,
    explain: Explain,
    /// Of each call that has not returned.
    arguments: Vec<Value>,
}

thread_local! {
    static CALLS: RefCell<Option<Calls>> = const { RefCell::new(None) };
}

/// The lowered module with its calls rewritten.
pub fn separated(lowered: &str) -> Option<String> {
    Draft::rewrite(lowered, |draft| {
        let tied = tied_to_with(draft);
        let is_free = |name: &str| name.starts_with("rule") && !tied.contains(name);
        let definitions = draft.definitions.iter().map(|each| (each.name().text(), *each));
        let callees: BTreeMap<&str, Definition> = definitions.filter(|(name, _)| is_free(name)).collect();
        for node in draft.nodes() {
            let Some(name) = name_in(node).filter(|name| callees.contains_key(name)) else { continue };
            let start = format!("{CALL}(\"{name}\", input, [");
            match (node.call(), node) {
                (Some((function, call)), _) => {
                    draft.replace(range(function).start..range(function).end + 1, start);
                    draft.replace(range(call).end - 1..range(call).end, "])".into());
                }
                (None, SyntaxNode::Term(term)) => draft.replace(range(term.span()), start + "])"),
                (None, SyntaxNode::Statement(_)) => {}
            }
        }
        for (name, definition) in callees {
            let arity = definition.function().map_or(0, |(_, arity)| arity);
            let mark = lower::origin(lowered, range(definition.name()).start).map(lower::mark).unwrap_or_default();
            let arguments: Vec<String> = (0..arity).map(|index| format!("{ARGUMENT}({index})")).collect();
            let arguments = if arity == 0 { String::new() } else { format!("({})", arguments.join(", ")) };
            draft.add_rule(&format!("{mark}enter_{name} := [value | value := {name}{arguments}]"));
        }
        Some(())
    })
}

/// Another engine can be given `input`, but not what else a `with` replaces. So that stays, and all that leads to it.
fn tied_to_with(draft: &Draft<'_>) -> BTreeSet<String> {
    let statements =
        draft.nodes().filter_map(|node| if let SyntaxNode::Statement(each) = node { Some(each) } else { None });
    let targets = statements.flat_map(|statement| &statement.with_mods).map(|each| syntax::static_path(&each.refr));
    let name = |path: Vec<String>| match &path[..] {
        [data, package, rule] if data == "data" && package == "l" => Some(rule.clone()),
        [root, ..] if root == "data" => Some(root.clone()),
        [root, ..] if root == "input" => None,
        _ => Some(path.join(".")),
    };
    let mut tied: BTreeSet<String> = targets.filter_map(name).collect();
    while let Some(user) = draft.definitions.iter().find(|definition| {
        !tied.contains(definition.name().text())
            && definition.nodes().filter_map(name_in).any(|name| tied.contains(name))
    }) {
        tied.insert(user.name().text().into());
    }
    tied
}

/// The function that it calls, or the name that it is.
fn name_in(node: SyntaxNode<'_>) -> Option<&str> {
    match node {
        SyntaxNode::Term(Expr::Var { span, .. }) => Some(span.text()),
        _ => node.call().map(|(function, _)| function.text()),
    }
}

/// Runs an evaluation whose calls use copies of this engine.
pub fn with_engine<T>(engine: Engine, explain: Explain, evaluate: impl FnOnce() -> T) -> T {
    CALLS.set(Some(Calls { engine, explain, arguments: Vec::new() }));
    let result = evaluate();
    CALLS.take();
    result
}

fn calls<T>(visit: impl FnOnce(&mut Calls) -> T) -> Option<T> {
    CALLS.with_borrow_mut(|calls| calls.as_mut().map(visit))
}

fn argument(index: &[Value]) -> Option<Value> {
    let index = usize::try_from(index.first()?.as_u64().ok()?).ok()?;
    calls(|calls| calls.arguments.last()?.as_array().ok()?.as_slice().get(index).cloned())?
}

fn call(given: &[Value]) -> Option<Value> {
    let [Value::String(name), input, arguments @ Value::Array(list)] = given else { return None };
    let evaluate = || {
        let (mut engine, explain, level) = calls(|calls| {
            calls.arguments.push(arguments.clone());
            (calls.engine.clone(), calls.explain.clone(), calls.arguments.len())
        })?;
        if level > MOST_LEVELS {
            let message = Message::new("rules and functions call each other over {} levels deep", &[&MOST_LEVELS]);
            return limits::stop(Error { message, cause: Cause::Depth });
        }
        engine.set_input(input.clone());
        let entry = format!("data.l.enter_{name}");
        let found = stacker::maybe_grow(STACK_BYTES_PER_CALL, 4 * STACK_BYTES_PER_CALL, || engine.eval_rule(entry));
        calls(|calls| calls.arguments.pop());
        found.map_or_else(|error| limits::stop(explain(&error)), Some)
    };
    let found =
        if list.is_empty() { remembered::once(name, std::slice::from_ref(input), evaluate) } else { evaluate() };
    found?.as_array().ok()?.as_slice().first().cloned()
}
