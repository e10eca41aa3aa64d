//! What lowered code calls in place of operators and of `data`, and the reads from the cluster.

use std::collections::BTreeMap;
use std::ops::Index;

use regorus::Value;

use super::{Builtin, guard, remembered, text};
use crate::cached_object::CachedObject;
use crate::rego::{limits, lookups, secret_data, value};

pub const CLUSTER_GET: &str = "cluster.get";
pub const CLUSTER_LIST: &str = "cluster.list";
pub const MINUS: &str = "minus";
pub const IN: &str = "__in";
pub const IN_AT: &str = "__in_at";
/// Its argument if that is a collection.
pub const ITERABLE: &str = "__iterable";
/// True. Like every builtin, it ends an evaluation that has used up its memory.
pub const COLLECTED: &str = "__collected";
/// An object from pairs of a path and a list of no or one value.
pub const PACKAGE: &str = "__package";
/// Gatekeeper's `data.inventory` for a kind and a namespace, each `""` for all.
pub const INVENTORY: &str = "__inventory";

pub const ALL: &[Builtin] = &[
    ("plus", 2, |operands| arithmetic("+", operands)),
    ("mul", 2, |operands| arithmetic("*", operands)),
    ("div", 2, |operands| arithmetic("/", operands)),
    ("rem", 2, |operands| arithmetic("%", operands)),
    (MINUS, 2, |operands| arithmetic("-", operands).or_else(|| sets("-", operands))),
    ("sum", 1, |arguments| folded("+", 0, arguments)),
    ("product", 1, |arguments| folded("*", 1, arguments)),
    ("set_diff", 2, |operands| sets("-", operands)),
    ("or", 2, |operands| sets("|", operands)),
    ("and", 2, |operands| sets("&", operands)),
    ("equal", 2, |operands| Some((operands.first() == operands.last()).into())),
    ("neq", 2, |operands| Some((operands.first() != operands.last()).into())),
    (IN, 2, is_member),
    (IN_AT, 3, |operands| Some((operands.last()?.index(operands.first()?) == operands.get(1)?).into())),
    (ITERABLE, 1, iterable),
    (secret_data::READABLE, 1, |values| values.first().cloned()),
    (COLLECTED, 1, |_| Some(true.into())),
    (PACKAGE, 1, package),
    (INVENTORY, 2, inventory),
    (CLUSTER_GET, 3, |arguments| {
        let (kind, namespace, name) = (text(arguments, 0)?, text(arguments, 1)?, text(arguments, 2)?);
        let found = lookups::read(CLUSTER_GET, kind, |cluster| cluster.get(kind, namespace, name).map(Vec::from_iter));
        found?.pop().map(|(_, value)| value)
    }),
    (CLUSTER_LIST, 2, |arguments| {
        Some(list(CLUSTER_LIST, arguments)?.into_iter().map(|(_, value)| value).collect::<Vec<_>>().into())
    }),
];

fn iterable(arguments: &[Value]) -> Option<Value> {
    match arguments.first()? {
        secret if secret_data::has_withheld_data(secret) => limits::stop_for_secret_data(),
        collection @ (Value::Array(_) | Value::Set(_) | Value::Object(_)) => Some(collection.clone()),
        _ => None,
    }
}

fn arithmetic(operator: &str, operands: &[Value]) -> Option<Value> {
    let [Value::Number(left), Value::Number(right)] = operands else { return None };
    let result = Value::from(match operator {
        "+" => left.add(right).ok(),
        "-" => left.sub(right).ok(),
        "*" => left.mul(right).ok(),
        "/" => left.clone().divide(right).ok(),
        _ if left.is_integer() && right.is_integer() => left.clone().modulo(right).ok(),
        _ => None,
    }?);
    // Integers have no bound of their own, and squaring doubles their length.
    let float = value::float(&result).filter(|float| float.is_finite()).or_else(|| guard::too_large(operator))?;
    Some(if float.fract() == 0.0 { result } else { without_noise(float).into() })
}

fn folded(operator: &str, start: u64, arguments: &[Value]) -> Option<Value> {
    value::entries(arguments.first()?)?
        .try_fold(start.into(), |total, each| arithmetic(operator, &[total, each.clone()]))
}

/// OPA computes with more digits, so that `0.07 * 100` is 7 there, and not 7.000000000000001.
fn without_noise(float: f64) -> f64 {
    let rounded = format!("{float:.14e}");
    rounded.parse().ok().filter(|_| rounded.contains("000e")).unwrap_or(float)
}

fn sets(operator: &str, operands: &[Value]) -> Option<Value> {
    let [Value::Set(left), Value::Set(right)] = operands else { return None };
    Some(Value::from(match operator {
        "|" => left.union(right),
        "&" => left.intersection(right),
        _ => left.difference(right),
    }))
}

fn is_member(operands: &[Value]) -> Option<Value> {
    let [wanted, collection] = operands else { return None };
    Some(Value::from(match collection {
        Value::Array(items) => items.contains(wanted),
        Value::Set(items) => items.contains(wanted),
        Value::Object(fields) => fields.values().any(|field| field == wanted),
        _ => false,
    }))
}

/// Nested objects under construction.
#[derive(Default)]
struct Tree<'a> {
    branches: BTreeMap<&'a str, Tree<'a>>,
    leaves: Vec<(Value, Value)>,
}

impl<'a> Tree<'a> {
    fn branch(&mut self, path: impl IntoIterator<Item = &'a str>) -> &mut Self {
        path.into_iter().fold(self, |tree, key| tree.branches.entry(key).or_default())
    }

    fn into_value(self) -> Value {
        let branches = self.branches.into_iter().map(|(key, tree)| (key.into(), tree.into_value()));
        branches.chain(self.leaves).collect::<BTreeMap<_, _>>().into()
    }
}

fn package(arguments: &[Value]) -> Option<Value> {
    let mut tree = Tree::default();
    for entry in value::entries(arguments.first()?)? {
        let [Value::Array(path), Value::Array(values)] = entry.as_array().ok()?.as_slice() else { return None };
        let (name, parents) = path.as_slice().split_last()?;
        let leaves = &mut tree.branch((0..parents.len()).filter_map(|index| text(parents, index))).leaves;
        leaves.extend(values.first().map(|value| (name.clone(), value.clone())));
    }
    Some(tree.into_value())
}

fn list(builtin: &str, arguments: &[Value]) -> Option<Vec<(CachedObject, Value)>> {
    let (kind, namespace) = (text(arguments, 0)?, text(arguments, 1)?);
    lookups::read(builtin, kind, |cluster| cluster.list(kind, namespace))
}

/// Built once, as templates look things up in it from within loops.
fn inventory(arguments: &[Value]) -> Option<Value> {
    remembered::once(INVENTORY, arguments, || build_inventory(arguments))
}

fn build_inventory(arguments: &[Value]) -> Option<Value> {
    let objects = list(INVENTORY, arguments)?;
    let mut tree = Tree::default();
    for (document, value) in &objects {
        let object = document.json();
        let scope = match object.str_at(&["metadata", "namespace"]) {
            "" => tree.branch(["cluster"]),
            namespace => tree.branch(["namespace", namespace]),
        };
        let of_kind = scope.branch([object.str_at(&["apiVersion"]), object.str_at(&["kind"])]);
        of_kind.leaves.push((object.str_at(&["metadata", "name"]).into(), value.clone()));
    }
    Some(tree.into_value())
}
