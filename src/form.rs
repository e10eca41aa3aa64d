//! The fields of usher's documents. The reader checks files against these, and the JSON Schema is printed from them.

use serde_json::{Map, Value, json};

pub const API_VERSION: &str = "usher.dev/v1";
/// The key of a map that stands for a computed value.
pub const EXPRESSION_KEY: &str = "$rego";

/// A map with fixed fields.
pub struct Form {
    /// Names it in messages: "a toleration".
    pub what: &'static str,
    pub fields: &'static [Field],
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub presence: Presence,
    pub shape: Shape,
    /// The hover text in an editor.
    pub about: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Optional,
    Required,
    /// The map has exactly one of the fields that are marked so.
    OneOf,
}

#[derive(Clone, Copy)]
pub enum Shape {
    Any,
    /// Any scalar, which is read as it is written.
    Text,
    /// Rego, as text or under `$rego`.
    Code,
    Integer,
    Boolean,
    Words(fn() -> Vec<&'static str>),
    List(&'static Shape),
    Map(&'static Shape),
    Form(&'static Form),
    Either(&'static [Shape]),
    /// `{$rego: …}` may stand for the value, and for every part of it.
    Computable(&'static Shape),
}

pub const TEXTS: Shape = Shape::List(&Shape::Text);
pub const TEXT_MAP: Shape = Shape::Map(&Shape::Text);

pub const fn optional(name: &'static str, shape: Shape, about: &'static str) -> Field {
    Field { name, presence: Presence::Optional, shape, about }
}

pub const fn required(name: &'static str, shape: Shape, about: &'static str) -> Field {
    Field { name, presence: Presence::Required, shape, about }
}

pub const fn one_of(name: &'static str, shape: Shape, about: &'static str) -> Field {
    Field { name, presence: Presence::OneOf, shape, about }
}

/// The words of a table from which the reader chooses.
pub fn words<T>(choices: &[(&'static str, T)]) -> Vec<&'static str> {
    choices.iter().map(|(word, _)| *word).collect()
}

pub const METADATA: Form = Form {
    what: "`metadata`",
    fields: &[
        required("name", Shape::Text, "Unique among the documents of its kind."),
        optional("labels", Shape::Any, "Free; usher does not read them."),
        optional("annotations", Shape::Any, "Free; usher does not read them."),
    ],
};

/// The fields around a `spec`.
pub const DOCUMENT: Form = Form {
    what: "the document",
    fields: &[
        required("apiVersion", Shape::Words(|| vec![API_VERSION]), "The format's version."),
        required("kind", Shape::Text, "What this document is."),
        required("metadata", Shape::Form(&METADATA), "The document's name."),
        required("spec", Shape::Any, "What it says."),
    ],
};

const EXPRESSION: Form = Form {
    what: "an expression",
    fields: &[required(EXPRESSION_KEY, Shape::Text, "A Rego expression that gives this value. Undefined is an error.")],
};

impl Form {
    pub fn names(&self, is_wanted: impl Fn(Presence) -> bool) -> Vec<&'static str> {
        self.fields.iter().filter(|field| is_wanted(field.presence)).map(|field| field.name).collect()
    }

    /// The JSON Schema of a document that has this as its `spec`.
    pub fn document_schema(&self) -> Value {
        json!({"allOf": [DOCUMENT.schema(false), {"properties": {"spec": self.schema(false)}}]})
    }

    fn schema(&self, is_computable: bool) -> Value {
        let property = |field: &Field| {
            let mut schema = field.shape.schema(is_computable).as_object().cloned().unwrap_or_default();
            schema.insert("description".into(), field.about.into());
            (field.name.to_owned(), schema.into())
        };
        let properties: Map<String, Value> = self.fields.iter().map(property).collect();
        let required = self.names(|presence| presence == Presence::Required);
        let choices = self.names(|presence| presence == Presence::OneOf);
        let choices = Vec::from_iter(choices.iter().map(|name| json!({"required": [name]})));
        let mut schema =
            json!({"type": "object", "additionalProperties": false, "properties": properties, "required": required});
        if let Some(schema) = schema.as_object_mut().filter(|_| !choices.is_empty()) {
            schema.insert("oneOf".into(), choices.into());
        }
        schema
    }
}

impl Shape {
    fn schema(self, is_computable: bool) -> Value {
        let written = match self {
            Self::Any => return json!({}),
            Self::Computable(shape) => return shape.schema(true),
            Self::Code => return Self::Text.schema(true),
            Self::Text => json!({"type": ["string", "number", "boolean"]}),
            Self::Integer => json!({"type": "integer"}),
            Self::Boolean => json!({"type": "boolean"}),
            Self::Words(words) => json!({"enum": words()}),
            Self::List(entry) => json!({"type": "array", "items": entry.schema(is_computable)}),
            Self::Map(value) => json!({"type": "object", "additionalProperties": value.schema(is_computable)}),
            Self::Form(form) => form.schema(is_computable),
            Self::Either(shapes) => {
                json!({"anyOf": Vec::from_iter(shapes.iter().map(|shape| shape.schema(is_computable)))})
            }
        };
        if is_computable { json!({"anyOf": [written, EXPRESSION.schema(false)]}) } else { written }
    }
}
