//! The value of `split`, and which part each of a workload's pods belongs to.

use std::fmt;

use super::format;
use super::values::{Entries, LABELS, NodeAffinity};
use crate::json::{Json, Text};
use crate::reader::Reader;
use crate::scheduling::{Selector, syntax};
use crate::yaml::Node;

/// A pod's part. It is empty while the pod waits for one.
pub const PART_LABEL: &str = "usher.dev/part";
pub const SPLIT_GATE: &str = "usher.dev/split";

/// Slots are counted through, and anyone can write an index, so the pattern starts again after so many.
const MOST_SLOTS: usize = 100_000;

/// At least two parts, of which the last takes the rest.
#[derive(Clone)]
pub struct Split(pub Vec<Part>);

#[derive(Clone, PartialEq)]
pub struct Part {
    pub name: Text,
    share: Option<u32>,
    at_least: Option<u32>,
    pub tolerations: Vec<Json>,
    pub node_selector: Entries,
    pub node_affinity: NodeAffinity,
}

impl Split {
    pub fn part_named(&self, name: &str) -> Option<&Part> {
        self.0.iter().find(|part| part.name == name)
    }

    pub fn part_of_slot(&self, slot: usize) -> Option<&Part> {
        self.0.get(self.positions().nth(slot % MOST_SLOTS)?)
    }

    /// How many of so many pods each part gets.
    pub fn counts(&self, pods: usize) -> Vec<usize> {
        let mut counts = vec![0; self.0.len()];
        for (slot, position) in self.positions().take(pods.min(MOST_SLOTS)).enumerate() {
            counts.get_mut(position).into_iter().for_each(|count| *count += (pods - slot).div_ceil(MOST_SLOTS));
        }
        counts
    }

    /// For each slot, the first part that is below its target among the pods up to that slot.
    fn positions(&self) -> impl Iterator<Item = usize> {
        let mut counts = vec![0; self.0.len()];
        (1..).map_while(move |pods| {
            let below = self.0.iter().zip(&counts).position(|(part, count)| *count < part.target(pods));
            let position = below.unwrap_or(self.0.len().saturating_sub(1));
            counts.get_mut(position).map(|count| *count += 1).map(|()| position)
        })
    }

    /// Whether some part selects nodes by this label.
    pub fn selects_by(&self, key: &str) -> bool {
        self.0.iter().any(|part| {
            part.node_selector.iter().any(|(own, _)| own == key)
                || part.node_affinity.required.iter().any(|requirement| requirement.key == key)
        })
    }

    /// Each part with its share, and with its count if the number of pods is known.
    pub fn summary(&self, pods: Option<usize>) -> String {
        let counts = self.counts(pods.unwrap_or(0));
        let describe = |(part, count): (&Part, usize)| match pods {
            Some(pods) => format!("{part} gets {count} of {pods}"),
            None => part.to_string(),
        };
        self.0.iter().zip(counts).map(describe).collect::<Vec<_>>().join("; ")
    }
}

impl Part {
    fn target(&self, pods: u64) -> u64 {
        (pods * u64::from(self.share.unwrap_or(0))).div_ceil(100).max(self.at_least.unwrap_or(0).into())
    }

    /// The nodes that it asks for.
    pub fn selector(&self) -> Selector {
        let mut selector = Selector::from_labels(&self.node_selector);
        selector.0.extend_from_slice(&self.node_affinity.required);
        selector
    }
}

/// `on-demand (30%, at least 1, on capacity=on-demand)`.
impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details = [
            self.share.map(|share| format!("{share}%")),
            self.at_least.map(|count| format!("at least {count}")),
            self.share.or(self.at_least).is_none().then(|| "the rest".into()),
            Some(self.selector()).filter(|selector| !selector.is_empty()).map(|selector| format!("on {selector}")),
        ];
        write!(formatter, "{} ({})", self.name, details.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl Reader<'_> {
    pub(super) fn split(&mut self, node: &Node) -> Option<Split> {
        let items = self.items(node)?;
        let mut parts: Vec<Part> = Vec::new();
        for (position, item) in (1..).zip(items) {
            let Some(part) = self.part(item, position == items.len() && position > 1) else { continue };
            if parts.iter().any(|other| other.name == part.name) {
                self.error(&item.span, format!("another part is named `{}`", part.name));
            }
            parts.push(part);
        }
        let total: u64 = parts.iter().filter_map(|part| part.share).map(u64::from).sum();
        if items.len() < 2 {
            self.error_with_help(&node.span, "`split` needs at least two parts", "for one pool, use `nodeSelector`");
        } else if total > 100 {
            self.error_with_help(&node.span, format!("the shares add up to {total}"), "they are percentages");
        }
        Some(Split(parts))
    }

    fn part(&mut self, node: &Node, is_last: bool) -> Option<Part> {
        let fields = self.form(node, &format::PART)?;
        match (fields.get("share").or(fields.get("atLeast")), is_last) {
            (Some(size), true) => {
                self.error_with_help(&size.span, "the last part takes the rest", "remove its `share` and `atLeast`");
            }
            (None, false) => {
                self.error_with_help(&node.span, "this part would get no pods", "give it `share` or `atLeast`");
            }
            _ => {}
        }
        let is_name =
            |name: &str| if name.is_empty() { Err("it must not be empty") } else { syntax::label_value(name) };
        let name = fields.get("name").and_then(|name| self.checked_text(name, "name of a part", is_name));
        Some(Part {
            share: fields.get("share").and_then(|share| self.count(share, 0..=100)),
            at_least: fields.get("atLeast").and_then(|count| self.count(count, 0..=MOST_SLOTS as u32)),
            tolerations: fields.get("tolerations").map(|list| self.list(list, Self::toleration)).unwrap_or_default(),
            node_selector: fields.get("nodeSelector").and_then(|map| self.string_map(map, LABELS)).unwrap_or_default(),
            node_affinity: fields.get("nodeAffinity").and_then(|node| self.node_affinity(node)).unwrap_or_default(),
            name: name?,
        })
    }
}
