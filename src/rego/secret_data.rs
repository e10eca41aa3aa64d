//! Keeps a looked-up Secret's data from Rego, where anyone could post a review and read the answer.
//!
//! Rego gets a stand-in in place of `data`, so no way of reading can leak it. Touching the stand-in is an error, as a
//! rule that merely found nothing there would pass or refuse without a word.

use std::sync::{Arc, LazyLock};

use regorus::Value;
use regorus::unstable::Expr;

use super::draft::{Draft, SyntaxNode, range};
use super::reach::Reach;
use super::value::Sharing;
use super::{Error, syntax};
use crate::json::Json;

/// A builtin that gives its argument back. Like every builtin, it refuses the stand-in.
pub const READABLE: &str = "__readable";

/// Known by its address, so that no input can pass for it.
static STAND_IN: LazyLock<Arc<str>> = LazyLock::new(|| "(withheld)".into());

pub fn is_secret(object: &Json) -> bool {
    object.str_at(&["kind"]) == "Secret" && object.str_at(&["apiVersion"]) == "v1"
}

pub fn is_withheld(value: &Value) -> bool {
    matches!(value, Value::String(text) if Arc::ptr_eq(text, &STAND_IN))
}

/// Whether it is a Secret that has the stand-in.
pub fn has_withheld_data(value: &Value) -> bool {
    static DATA: LazyLock<Value> = LazyLock::new(|| "data".into());
    matches!(value, Value::Object(fields) if fields.get(&DATA).is_some_and(is_withheld))
}

/// The Secret with the stand-in, and without the annotations in which `kubectl apply` and its like copy the data.
pub fn withheld_from(secret: &Json, reach: &Reach, sharing: &mut Sharing) -> Result<Value, Error> {
    let mut rest = secret.clone();
    rest.remove_at(&["data"]);
    rest.remove_at(&["stringData"]);
    for (key, text) in secret.at(&["metadata", "annotations"]).fields() {
        let copy = text.as_text().and_then(|text| Json::parse(text.clone()).ok()).unwrap_or_default();
        if copy.get("data").or(copy.get("stringData")).is_some() {
            rest.remove_at(&["metadata", "annotations", key]);
        }
    }
    let mut value = sharing.convert(&rest, reach)?;
    if let Ok(fields) = value.as_object_mut() {
        fields.insert("data".into(), Value::String(STAND_IN.clone()));
    }
    Ok(value)
}

/// A lowered module in which every step that may be `.data` passes through [`READABLE`].
pub fn guarded(lowered: &str) -> Option<String> {
    Draft::rewrite(lowered, |draft| {
        for node in draft.nodes() {
            if let SyntaxNode::Term(term @ Expr::RefBrack { index, span, .. }) = node
                && !matches!(**index, Expr::Number { .. })
                && syntax::string(index).is_none_or(|key| key == "data")
                && let root = syntax::reference(term).0.span()
                && root.text() != "input"
            {
                draft.replace(range(root).start..range(root).start, format!("{READABLE}("));
                draft.insert_after(span, ")");
            }
        }
        Some(())
    })
}
