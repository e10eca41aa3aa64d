//! The entries of `validate`.

use super::computed::{Code, Computed, Read};
use super::format;
use super::step::{Clause, PolicyContext};
use super::values::LABELS;
use crate::catalog::{Kind, KindFacts, PodField};
use crate::glob::Glob;
use crate::json::{Json, Text};
use crate::reader::Reader;
use crate::scheduling::Selector;
use crate::yaml::Node;

pub struct Rule {
    pub clause: Clause,
    pub test: Test,
    /// Whether it is `allowedTolerations` or `allowedNodeSelector`.
    pub is_allow_list: bool,
    /// Whether it is `schedulable`.
    pub asks_for_a_node: bool,
}

pub enum Test {
    Require(Code),
    Deny(Code),
    Warn(Code),
    Placement(Computed<PlacementRule>),
}

#[derive(Clone)]
pub enum PlacementRule {
    Tolerations(Vec<Json>),
    NodeSelector(Vec<(Text, Vec<Text>)>),
    /// A node is allowed if it is named or selected.
    Nodes {
        names: Vec<Glob>,
        selector: Option<Selector>,
    },
    Schedulable(bool),
}

impl Rule {
    pub fn expressions(&self) -> impl Iterator<Item = &Code> {
        let own = match &self.test {
            Test::Require(code) | Test::Deny(code) | Test::Warn(code) => std::slice::from_ref(code),
            Test::Placement(rule) => rule.expressions(),
        };
        self.clause.expressions().chain(own)
    }
}

impl Reader<'_> {
    pub(super) fn rule(&mut self, node: &Node, context: &PolicyContext<'_>) -> Option<Rule> {
        let fields = self.form(node, &format::RULE)?;
        let chosen = self.one_of(&fields, &format::RULE);
        let mut clause = self.clause(&fields, chosen.map(|(key, _)| key), context);
        let (key, value) = chosen?;
        let is_allow_list = matches!(key.text.as_str(), "allowedTolerations" | "allowedNodeSelector");
        let rule = |clause, test| Rule { clause, test, is_allow_list, asks_for_a_node: key.text == "schedulable" };
        let has_places: fn(&KindFacts<'_>) -> bool = |kind| kind.has_pods();
        let (read, suits, reads_nodes): (Read<PlacementRule>, _, _) = match key.text.as_str() {
            "require" => return Some(rule(clause, Test::Require(self.code(value, context.library)?))),
            "deny" => return Some(rule(clause, Test::Deny(self.code(value, context.library)?))),
            "warn" => return Some(rule(clause, Test::Warn(self.code(value, context.library)?))),
            "allowedTolerations" => (allowed_tolerations, has_places, false),
            "allowedNodeSelector" => (allowed_node_selector, has_places, false),
            "allowedNodes" => {
                let names_a_node: fn(&KindFacts<'_>) -> bool =
                    |kind| kind.kind.matches(&Kind::BINDING) || kind.has_pods_with(PodField::NodeName);
                let has_names_only = value.get("names").is_some() && value.get("selector").is_none();
                (allowed_nodes, names_a_node, !has_names_only)
            }
            _ => (|reader, node| reader.boolean(node).map(PlacementRule::Schedulable), has_places, true),
        };
        if let Some(kind) = context.kind_without(suits) {
            let message = format!("`{}` does not apply to a {kind}", key.text);
            self.error_with_help(&key.span, message, "match `Pod`, or write the rule with `require`");
        }
        clause.implied_lookups.extend(reads_nodes.then_some(Kind::NODE));
        Some(rule(clause, Test::Placement(self.computed(value, context.library, read)?)))
    }
}

fn allowed_tolerations(reader: &mut Reader<'_>, node: &Node) -> Option<PlacementRule> {
    Some(PlacementRule::Tolerations(reader.list(node, Reader::toleration)))
}

fn allowed_node_selector(reader: &mut Reader<'_>, node: &Node) -> Option<PlacementRule> {
    let allowed = reader.entries(node)?.iter().map(|(key, values)| {
        reader.passes(&key.span, &key.text, LABELS.key.0, LABELS.key.1);
        (
            key.text.clone(),
            reader.list(values, |reader, value| reader.checked_text(value, LABELS.value.0, LABELS.value.1)),
        )
    });
    Some(PlacementRule::NodeSelector(allowed.collect()))
}

fn allowed_nodes(reader: &mut Reader<'_>, node: &Node) -> Option<PlacementRule> {
    let fields = reader.form(node, &format::ALLOWED_NODES)?;
    if fields.entries.is_empty() {
        reader.error_with_help(
            &node.span,
            "`allowedNodes` needs `names` or `selector`",
            "to allow no node, write `names: []`",
        );
    }
    let name = |reader: &mut Reader<'_>, node: &Node| Some(Glob::new(reader.text(node)?.to_lowercase()));
    Some(PlacementRule::Nodes {
        names: fields.get("names").map(|names| reader.list(names, name)).unwrap_or_default(),
        selector: fields.get("selector").and_then(|selector| reader.selector(selector)),
    })
}
