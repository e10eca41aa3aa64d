//! `NodeTemplate` documents: the nodes that an autoscaler can make.

use super::document::Heading;
use super::format;
use super::values::LABELS;
use crate::json::{Json, Text};
use crate::reader::Reader;
use crate::scheduling::pool::Pool;
use crate::yaml::Node;

impl Reader<'_> {
    pub(super) fn node_template(&mut self, node: &Node) -> Option<(Heading, Pool)> {
        let (heading, spec) = self.heading(node, &format::NODE_TEMPLATE)?;
        let labels = spec.get("labels").and_then(|labels| self.string_map(labels, LABELS)).unwrap_or_default();
        let taints = spec.get("taints").map(|taints| self.list(taints, Self::taint)).unwrap_or_default();
        let pool = Pool::from_template(heading.name().into(), &labels, &taints);
        Some((heading, pool))
    }

    fn taint(&mut self, node: &Node) -> Option<Json> {
        let fields = self.form(node, &format::TAINT)?;
        let key = fields.get("key").and_then(|key| self.checked_text(key, "taint key", LABELS.key.1));
        let value = fields
            .get("value")
            .map_or(Some(Text::new()), |value| self.checked_text(value, "taint value", LABELS.value.1));
        let effect = fields.get("effect").and_then(|effect| self.word(effect, "effect", format::TAINT_EFFECTS));
        Some(Json::object([("key", key?.into()), ("value", value?.into()), ("effect", effect?.into())]))
    }
}
