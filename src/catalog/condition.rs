//! Conditions on an object, as profiles and the overlay write them: a map from paths to what has to be there.

use crate::field_path::Path;
use crate::json::{Json, Pointer, View};
use crate::reader::Reader;
use crate::rego::go_pattern;
use crate::yaml::Node;

/// Without entries, it always holds.
#[derive(Clone, Default)]
pub struct Condition(Vec<(Path, Json)>);

impl Condition {
    pub fn holds(&self, object: &Json) -> bool {
        self.0.iter().all(|(path, wanted)| {
            let fields = path.locate(object, &Pointer::default());
            let mut values = fields.iter().map(|field| field.read(object)).chain(fields.is_empty().then(Json::null));
            values.any(|value| is_as_wanted(value, wanted))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn is_as_wanted(value: &Json, wanted: &Json) -> bool {
    let is_set = || !value.is_unset() && value.as_str() != Some("");
    match wanted.view() {
        View::Null => !is_set(),
        View::String(text) if text == "*" => is_set(),
        View::Array(choices) => choices.contains(value),
        View::Object([(test, pattern)]) if test == "matches" => {
            let pattern = pattern.as_str().and_then(go_pattern);
            pattern.zip(value.as_str()).is_some_and(|(pattern, text)| pattern.is_match(text))
        }
        View::Object([(test, names)]) if ["onlyFields", "severalBesides", "noneOf", "severalOf"].contains(&&**test) => {
            let named = value.fields().iter().filter(|(key, _)| names.items().contains(&key.clone().into())).count();
            match &**test {
                "onlyFields" => named == value.fields().len(),
                "severalBesides" => value.fields().len() - named > 1,
                "noneOf" => value.is_object() && named == 0,
                _ => named > 1,
            }
        }
        _ => value == wanted,
    }
}

impl Reader<'_> {
    pub(super) fn condition(&mut self, node: &Node) -> Condition {
        Condition(self.by_path(node, |_, value| Some(value.to_json())))
    }

    /// A map whose keys are paths.
    pub(super) fn by_path<T>(&mut self, node: &Node, read: impl Fn(&mut Self, &Node) -> Option<T>) -> Vec<(Path, T)> {
        let entries = self.entries(node).unwrap_or_default().iter().filter_map(|(key, value)| {
            let not_a_path =
                |help| self.error_with_help(&key.span, format!("`{}` is not a valid path", key.text), help);
            Some((Path::parse(&key.text).map_err(not_a_path).ok()?, read(self, value)?))
        });
        entries.collect()
    }
}
