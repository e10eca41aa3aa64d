//! Kubernetes' values in a policy, checked as the API server would check them.

use std::ops::RangeInclusive;

use super::format;
use crate::catalog::{self, StringMapKind};
use crate::field_path::ENTRY;
use crate::json::{Json, Text};
use crate::reader::Reader;
use crate::scheduling::affinity::NAME_FIELD;
use crate::scheduling::syntax::{self, Check};
use crate::scheduling::{Operator, Requirement, Selector, Toleration};
use crate::yaml::Node;

/// The entries of a map of strings, in the order written.
pub type Entries = Vec<(Text, Text)>;

#[derive(Clone, Default, PartialEq)]
pub struct NodeAffinity {
    pub required: Vec<Requirement>,
    pub preferred: Vec<Json>,
}

/// The rules for the keys and values of one sort of map.
#[derive(Clone, Copy)]
pub struct StringMap {
    pub key: (&'static str, Check),
    pub value: (&'static str, Check),
}

pub const LABELS: StringMap =
    StringMap { key: ("label key", syntax::qualified_name), value: ("label value", syntax::label_value) };
pub const ANNOTATIONS: StringMap =
    StringMap { key: ("annotation key", syntax::annotation_key), value: ("value", syntax::anything) };
pub const PARAMETERS: StringMap = StringMap {
    key: ("key", |key| if key.is_empty() { Err("a key must not be empty") } else { Ok(()) }),
    value: ("value", syntax::anything),
};

impl Reader<'_> {
    pub fn string_map(&mut self, node: &Node, rules: StringMap) -> Option<Entries> {
        let entries = self.entries(node)?.iter().filter_map(|(key, value)| {
            let is_valid = self.passes(&key.span, &key.text, rules.key.0, rules.key.1);
            let value = self.checked_text(value, rules.value.0, rules.value.1)?;
            is_valid.then(|| (key.text.clone(), value))
        });
        Some(entries.collect())
    }

    /// Lower-cased: some storage systems report node names in capitals.
    pub fn node_name(&mut self, node: &Node) -> Option<Text> {
        let name = self.text(node)?.to_lowercase();
        self.passes(&node.span, &name, "node name", syntax::subdomain).then(|| name.into())
    }

    /// The toleration as written, with its strings as strings.
    pub fn toleration(&mut self, node: &Node) -> Option<Json> {
        let fields = self.form(node, &format::TOLERATION)?;
        let read = fields.entries.iter().map(|(key, value)| {
            let value = match key.text.as_str() {
                "key" if value.text().is_some_and(|text| text.is_empty()) => "".into(),
                "key" => self.checked_text(value, "toleration key", syntax::qualified_name)?.into(),
                "value" => self.checked_text(value, "toleration value", syntax::label_value)?.into(),
                "operator" => self.word(value, "operator", format::TOLERATION_OPERATORS)?.into(),
                "effect" => self.word(value, "effect", format::EFFECTS)?.into(),
                "tolerationSeconds" => self.integer(value)?.into(),
                _ => return None,
            };
            Some((key.text.clone(), value))
        });
        let json = Json::object(read.collect::<Vec<_>>().into_iter().collect::<Option<Vec<_>>>()?);
        let toleration = Toleration::from_json(&json);
        let (field, message, help) = if toleration.key.is_empty() && toleration.operator != "Exists" {
            ("operator", "a toleration without a key needs `operator: Exists`", "add the taint's `key`")
        } else if toleration.operator == "Exists" && !toleration.value.is_empty() {
            (
                "value",
                "a toleration with `operator: Exists` cannot have a value",
                "remove `value`, or use `operator: Equal`",
            )
        } else if matches!(toleration.operator, "Gt" | "Lt") && syntax::decimal_integer(toleration.value).is_none() {
            (
                "value",
                "a toleration with `Gt` or `Lt` needs a whole number as its value",
                "write it without leading zeros",
            )
        } else if toleration.seconds.is_some() && toleration.effect != "NoExecute" {
            (
                "tolerationSeconds",
                "`tolerationSeconds` needs `effect: NoExecute`",
                "change the effect, or remove the seconds",
            )
        } else {
            return Some(json);
        };
        self.error_with_help(&fields.span_of(field), message, help);
        None
    }

    pub fn selector(&mut self, node: &Node) -> Option<Selector> {
        let is_bare =
            |entries: &[(_, Node)]| !entries.is_empty() && entries.iter().all(|(_, value)| value.text().is_some());
        if is_bare(self.entries(node)?) && node.get("matchLabels").or(node.get("matchExpressions")).is_none() {
            self.error_with_help(&node.span, "this is not a label selector", "put the labels under `matchLabels`");
            return None;
        }
        let fields = self.form(node, &format::SELECTOR)?;
        let labels = fields.get("matchLabels").and_then(|labels| self.string_map(labels, LABELS)).unwrap_or_default();
        let Selector(mut requirements) = Selector::from_labels(&labels);
        if let Some(expressions) = fields.get("matchExpressions") {
            requirements.extend(self.list(expressions, |reader, item| reader.requirement(item, Operator::FOR_LABELS)));
        }
        Some(Selector(requirements))
    }

    pub fn requirement(&mut self, node: &Node, operators: &[Operator]) -> Option<Requirement> {
        self.requirement_with(node, operators, |reader, value| {
            reader.checked_text(value, LABELS.value.0, LABELS.value.1)
        })
    }

    fn requirement_with(
        &mut self,
        node: &Node,
        operators: &[Operator],
        read_value: fn(&mut Self, &Node) -> Option<Text>,
    ) -> Option<Requirement> {
        let fields = self.form(node, &format::REQUIREMENT)?;
        let key = fields.get("key").and_then(|key| self.checked_text(key, LABELS.key.0, LABELS.key.1));
        let choices: Vec<_> = operators.iter().map(|&operator| (operator.name(), operator)).collect();
        let operator = fields.get("operator").and_then(|name| self.choice(name, "operator", &choices));
        let items = fields.get("values").map_or(Some(&[][..]), |values| self.items(values))?;
        let values: Vec<Option<Text>> = items.iter().map(|item| read_value(self, item)).collect();
        let (operator, values) = (operator?, values.into_iter().collect::<Option<Vec<_>>>()?);
        let need = match (operator, values.as_slice()) {
            (Operator::In | Operator::NotIn, []) => "at least one value",
            (Operator::Exists | Operator::DoesNotExist, [_, ..]) => "no values",
            (Operator::Gt | Operator::Lt, values) if !matches!(values, [one] if one.parse::<i64>().is_ok()) => {
                "exactly one whole number"
            }
            _ => return Some(Requirement { key: key?, operator, values }),
        };
        self.error(&fields.span_of("values"), format!("the operator `{}` takes {need}", operator.name()));
        None
    }

    pub fn node_affinity(&mut self, node: &Node) -> Option<NodeAffinity> {
        let fields = self.form(node, &format::NODE_AFFINITY)?;
        let requirement = |reader: &mut Self, item: &Node| reader.requirement(item, Operator::FOR_NODES);
        Some(NodeAffinity {
            required: fields.get("required").map(|list| self.list(list, requirement)).unwrap_or_default(),
            preferred: fields.get("preferred").map(|list| self.list(list, Self::preferred_term)).unwrap_or_default(),
        })
    }

    /// A whole number within these bounds.
    pub fn count(&mut self, node: &Node, bounds: RangeInclusive<u32>) -> Option<u32> {
        let count = u32::try_from(self.integer(node)?).ok().filter(|count| bounds.contains(count));
        if count.is_none() {
            self.error(&node.span, format!("expected a number from {} to {}", bounds.start(), bounds.end()));
        }
        count
    }

    /// An entry of `preferredDuringSchedulingIgnoredDuringExecution`.
    pub fn preferred_term(&mut self, node: &Node) -> Option<Json> {
        let fields = self.form(node, &format::PREFERRED_TERM)?;
        let weight = fields.get("weight").and_then(|weight| self.integer(weight));
        if weight.is_some_and(|weight| !(1..=100).contains(&weight)) {
            self.error(&fields.span_of("weight"), "`weight` must be from 1 to 100");
        }
        let preference = fields.get("preference")?;
        let preference = self.form(preference, &format::PREFERENCE)?;
        let lists = preference.entries.iter().map(|(key, list)| {
            let requirements = self.list(list, |reader, item| match key.text.as_str() {
                "matchFields" => reader.field_requirement(item),
                _ => reader.requirement(item, Operator::FOR_NODES),
            });
            (key.text.clone(), requirements.iter().map(Requirement::to_json).collect())
        });
        let preference = Json::object(lists);
        Some(Json::object([("weight", weight?.into()), ("preference", preference)]))
    }

    fn field_requirement(&mut self, node: &Node) -> Option<Requirement> {
        let requirement = self.requirement_with(node, format::FIELD_OPERATORS, Self::node_name)?;
        if requirement.key != NAME_FIELD || requirement.values.len() != 1 {
            self.error(&node.span, format!("`matchFields` takes the key `{NAME_FIELD}` and exactly one value"));
        }
        Some(requirement)
    }

    /// A free value for the field under `keys`, read as kubectl would read it in a manifest, except that the
    /// fields which usher knows to hold labels, tolerations or a node's name are read and checked as such.
    pub fn field_value(&mut self, node: &Node, keys: &[&str]) -> Option<Json> {
        use crate::yaml::Value;
        if self.is_expression(node) {
            return None;
        }
        let in_string_map = keys.split_last().and_then(|(key, parents)| Some((*key, string_map_at(parents)?)));
        match (&node.value, keys, in_string_map) {
            (Value::Scalar { .. }, _, Some((key, rules))) => {
                self.passes(&node.span, key, rules.key.0, rules.key.1);
                self.checked_text(node, rules.value.0, rules.value.1).map(Json::from)
            }
            (_, [.., "spec", "nodeName"], _) => self.node_name(node).map(Json::from),
            (_, [.., "spec", "tolerations"], _) => Some(self.list(node, Self::toleration).into()),
            (_, [.., "spec", "tolerations", ENTRY], _) => self.toleration(node),
            (Value::Scalar { json, .. }, ..) => Some(json.clone()),
            (Value::List(_), ..) => {
                let keys = [keys, &[ENTRY]].concat();
                Some(self.list(node, |reader, item| reader.field_value(item, &keys)).into())
            }
            (Value::Map(entries), ..) => Some(Json::object(entries.iter().filter_map(|(key, value)| {
                Some((key.text.clone(), self.field_value(value, &[keys, &[&*key.text]].concat())?))
            }))),
        }
    }
}

fn string_map_at(keys: &[&str]) -> Option<StringMap> {
    catalog::string_map_at(keys).map(|map| match map {
        StringMapKind::Labels => LABELS,
        StringMapKind::Annotations => ANNOTATIONS,
        StringMapKind::Data => PARAMETERS,
    })
}
