//! Reading the fields of Gatekeeper's documents, in which null counts as left out.

use crate::catalog::Kind;
use crate::json::Text;
use crate::reader::Reader;
use crate::yaml::{Node, Value};

pub fn group_and_kind(document: &Node) -> (&str, &str) {
    (document.str_of("apiVersion").split('.').next().unwrap_or_default(), document.str_of("kind"))
}

/// A field, unless it is null: the API server drops those.
pub fn given<'n>(node: &'n Node, key: &str) -> Option<&'n Node> {
    node.get(key).filter(|field| !matches!(&field.value, Value::Scalar { json, .. } if json.is_null()))
}

pub fn at<'n>(node: &'n Node, keys: &[&str]) -> Option<&'n Node> {
    keys.iter().try_fold(node, |node, key| given(node, key))
}

pub fn required<'n>(reader: &mut Reader<'_>, node: &'n Node, keys: &[&str]) -> Option<&'n Node> {
    let found = at(node, keys);
    if found.is_none() {
        reader.error(&node.span, format!("`{}` is missing", keys.join(".")));
    }
    found
}

/// A list of strings that may be left out.
pub fn texts(reader: &mut Reader<'_>, node: &Node, key: &str) -> Vec<Text> {
    given(node, key).map(|list| reader.list(list, |reader, item| reader.text(item))).unwrap_or_default()
}

/// A map of `group`, `version` and `kind`.
pub fn kind(reader: &mut Reader<'_>, node: &Node, what: &'static str) -> Option<Kind> {
    let fields = reader.fields(node, what, &["group", "version", "kind"])?;
    let name = reader.required(&fields, "kind").and_then(|name| reader.text(name))?;
    let mut part = |key| given(node, key).and_then(|part| reader.text(part)).unwrap_or_default();
    Some(Kind { group: part("group"), version: part("version"), name })
}
