//! A constraint's parameters, as the API server would check, prune and default them by the template's schema.

use super::template::Template;
use crate::catalog::{Fault, Problem};
use crate::json::Json;
use crate::reader::Reader;
use crate::yaml::Node;

pub fn parameters(reader: &mut Reader<'_>, node: Option<&Node>, template: &Template) -> Json {
    let schema = template.parameters_schema();
    let Some(node) = node else {
        return schema.as_stored(&template.schema.get("default").cloned().unwrap_or_else(Json::empty_object));
    };
    let (written, stored) = (node.to_json(), schema.as_stored(&node.to_json()));
    let dropped =
        schema.problems(&written).into_iter().filter(|problem| matches!(problem.fault, Fault::UnknownField(_)));
    for Problem { field, fault } in dropped.chain(schema.problems(&stored)) {
        let (key, value) = node.closest_to(&field);
        let need = match fault {
            Fault::UnknownField(meant) => {
                let help =
                    meant.map_or("the API server would drop it too".into(), |meant| format!("did you mean `{meant}`?"));
                let (span, name) = key.map_or((&value.span, ""), |key| (&key.span, &key.text));
                reader.error_with_help(span, format!("the template's schema has no parameter `{name}`"), help);
                continue;
            }
            Fault::MissingField(name) => format!("the field `{name}`"),
            Fault::WrongType(need) => need + ",",
            Fault::WrongValue(need) => need,
        };
        reader.error(&value.span, format!("the template's schema wants {need} here"));
    }
    stored
}
