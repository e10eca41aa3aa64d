//! Keeping or dropping the parts of an object that paths name.

use std::collections::BTreeMap;

use regorus::Value;

use super::Builtin;
use crate::rego::{limits, value};

pub const ALL: &[Builtin] = &[
    ("json.filter", 2, |arguments| select(arguments, true)),
    ("json.remove", 2, |arguments| select(arguments, false)),
];

fn select(arguments: &[Value], keeps_named: bool) -> Option<Value> {
    let [object @ Value::Object(_), paths] = arguments else { return None };
    limits::reserve(limits::size(object)? + limits::size(paths)?)?;
    let paths: Vec<Vec<Value>> = value::entries(paths)?.map(keys).collect::<Option<_>>()?;
    selected(object, &Vec::from_iter(paths.iter().map(Vec::as_slice).filter(|path| !path.is_empty())), keeps_named)
}

fn keys(path: &Value) -> Option<Vec<Value>> {
    match path {
        Value::Array(keys) => Some(keys.as_slice().to_vec()),
        Value::String(text) if text.is_empty() => Some(Vec::new()),
        Value::String(text) => Some(
            text.trim_start_matches('/')
                .split('/')
                .map(|key| key.replace("~1", "/").replace("~0", "~").into())
                .collect(),
        ),
        _ => None,
    }
}

fn selected(whole: &Value, paths: &[&[Value]], keeps_named: bool) -> Option<Value> {
    limits::check_time()?;
    let mut below = BTreeMap::<&Value, Vec<&[Value]>>::new();
    for (key, rest) in paths.iter().filter_map(|path| path.split_first()) {
        below.entry(key).or_default().push(rest);
    }
    let part = |key: &Value, part: &Value| match below.get(key) {
        None => (!keeps_named).then(|| part.clone()),
        Some(rests) if rests.iter().any(|rest| rest.is_empty()) => keeps_named.then(|| part.clone()),
        Some(rests) => selected(part, rests, keeps_named),
    };
    Some(match whole {
        Value::Object(fields) => {
            BTreeMap::from_iter(fields.iter().filter_map(|(key, field)| Some((key.clone(), part(key, field)?)))).into()
        }
        Value::Array(items) => {
            Vec::from_iter(items.iter().enumerate().filter_map(|(index, item)| part(&index.to_string().into(), item)))
                .into()
        }
        Value::Set(items) => {
            std::collections::BTreeSet::from_iter(items.iter().filter_map(|item| part(item, item))).into()
        }
        scalar => scalar.clone(),
    })
}
