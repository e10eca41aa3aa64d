//! The value of `spread`.

use super::format;
use super::values::LABELS;
use crate::json::Text;
use crate::reader::Reader;
use crate::scheduling::{HOSTNAME_LABEL, REGION_LABEL, ZONE_LABEL};
use crate::text::closest;
use crate::yaml::Node;

const SHORT_KEYS: [(&str, &str); 3] = [("zone", ZONE_LABEL), ("region", REGION_LABEL), ("node", HOSTNAME_LABEL)];

#[derive(Clone)]
pub struct Spread {
    /// Labels of nodes.
    pub keys: Vec<Text>,
    pub max_skew: u32,
    pub is_required: bool,
}

impl Spread {
    pub fn when_unsatisfiable(&self) -> &'static str {
        if self.is_required { "DoNotSchedule" } else { "ScheduleAnyway" }
    }
}

impl Reader<'_> {
    pub(super) fn spread(&mut self, node: &Node) -> Option<Spread> {
        let fields = self.form(node, &format::SPREAD)?;
        let max_skew = fields.get("maxSkew").and_then(|skew| self.count(skew, 1..=i32::MAX.unsigned_abs()));
        let is_required = fields.get("required").and_then(|flag| self.boolean(flag));
        let keys = self.filled_list(fields.get("over")?, Self::topology_key);
        Some(Spread { keys, max_skew: max_skew.unwrap_or(1), is_required: is_required.unwrap_or(false) })
    }

    fn topology_key(&mut self, node: &Node) -> Option<Text> {
        let key = self.checked_text(node, LABELS.key.0, LABELS.key.1)?;
        if let Some((_, label)) = SHORT_KEYS.iter().find(|(short, _)| key == *short) {
            return Some(Text::from_static(label));
        }
        // A key that no node has spreads nothing, or leaves every pod Pending.
        if let Some(meant) = closest(&key, SHORT_KEYS.map(|(short, _)| short)) {
            self.warning(
                &node.span,
                format!("this spreads over the label `{key}`"),
                format!("did you mean `{meant}`?"),
            );
        }
        Some(key)
    }
}
