//! What a value in Rego can be.

use std::rc::Rc;

use crate::catalog::{Schema, ValueType};
use crate::json::{Json, Text, View};
use crate::rego::flow::Site;

/// Beyond this many, a value counts as unknown.
const MOST_ALTERNATIVES: usize = 64;

/// A set of Rego's basic types.
pub type Basics = u8;

pub const STRING: Basics = 1;
pub const NUMBER: Basics = 2;
pub const BOOLEAN: Basics = 4;
pub const NULL: Basics = 8;
pub const ARRAY: Basics = 16;
pub const OBJECT: Basics = 32;
pub const SET: Basics = 64;
pub const ANY: Basics = 127;

/// Such as "a string or a number".
pub fn describe(basics: Basics) -> String {
    let names = [
        (STRING, "a string"),
        (NUMBER, "a number"),
        (BOOLEAN, "a boolean"),
        (NULL, "null"),
        (ARRAY, "an array"),
        (OBJECT, "an object"),
        (SET, "a set"),
    ];
    Vec::from_iter(names.into_iter().filter(|(basic, _)| basics & basic != 0).map(|(_, name)| name)).join(" or ")
}

#[derive(Clone)]
pub enum Type<'a> {
    Basic(Basics),
    /// The result of a test that the schemas decide.
    Decided(bool),
    /// A scalar in the code.
    Literal(&'a Json, &'a Site),
    /// A part of a value with a schema. The text names that value for messages, as in "a Pod".
    Schema(Schema<'a>, Text),
    /// The same for a whole object, with the name of its kind.
    Object(Schema<'a>, Text, Text),
    KindName(Text),
    /// A part of a policy's `params`, and whether it is the whole. Only its type counts, as settings get edited.
    Setting(&'a Json, bool),
    /// A map that usher makes, such as `input`: its name for messages, and its fields.
    Record(&'static str, Rc<[(&'static str, Types<'a>)]>),
    Tuple(Rc<[Types<'a>]>),
    List(Types<'a>),
    Set(Types<'a>),
    Map(Rc<[(Types<'a>, Types<'a>)]>),
}

impl Type<'_> {
    pub fn basics(&self) -> Basics {
        match self {
            Self::Basic(basics) => *basics,
            Self::Decided(_) => BOOLEAN,
            Self::KindName(_) => STRING,
            // Such a value stands for "off", and says nothing of the setting's type.
            Self::Setting(value, _)
                if value.is_null() || value.as_bool() == Some(false) || value.as_str() == Some("") =>
            {
                ANY
            }
            Self::Literal(value, _) | Self::Setting(value, _) => match value.view() {
                View::Null => NULL,
                View::Bool(_) => BOOLEAN,
                View::Number(_) => NUMBER,
                View::String(_) => STRING,
                View::Array(_) => ARRAY,
                View::Object(_) => OBJECT,
                View::Opaque(_) => ANY,
            },
            Self::Schema(schema, _) => match schema.value_type() {
                ValueType::String | ValueType::Quantity => STRING,
                ValueType::Integer | ValueType::Number => NUMBER,
                ValueType::Boolean => BOOLEAN,
                ValueType::List => ARRAY,
                ValueType::Map => OBJECT,
                ValueType::IntegerOrString => NUMBER | STRING,
                ValueType::Any => ANY,
            },
            Self::Object(..) | Self::Record(..) | Self::Map(_) => OBJECT,
            Self::Tuple(_) | Self::List(_) => ARRAY,
            Self::Set(_) => SET,
        }
    }
}

/// The alternatives for one value. With none, the value is undefined.
#[derive(Clone, Default)]
pub struct Types<'a>(Rc<[Type<'a>]>);

impl<'a> Types<'a> {
    pub fn basic(basics: Basics) -> Self {
        Type::Basic(basics).into()
    }

    pub fn any() -> Self {
        Self::basic(ANY)
    }

    pub fn union(all: impl IntoIterator<Item = Self>) -> Self {
        let alternatives: Vec<Type<'a>> =
            all.into_iter().flat_map(|types| types.0.to_vec()).take(MOST_ALTERNATIVES + 1).collect();
        if alternatives.len() > MOST_ALTERNATIVES { Self::any() } else { Self(alternatives.into()) }
    }

    pub fn alternatives(&self) -> &[Type<'a>] {
        &self.0
    }

    pub fn is_undefined(&self) -> bool {
        self.0.is_empty()
    }

    pub fn or_any(self) -> Self {
        if self.is_undefined() { Self::any() } else { self }
    }

    pub fn basics(&self) -> Basics {
        self.0.iter().fold(0, |basics, each| basics | each.basics())
    }

    pub fn is_decided(&self, wanted: bool) -> bool {
        !self.is_undefined() && self.0.iter().all(|each| matches!(each, Type::Decided(value) if *value == wanted))
    }

    pub fn map(&self, part: impl FnMut(&Type<'a>) -> Self) -> Self {
        Self::union(self.0.iter().map(part))
    }

    /// What is under any key.
    pub fn values(&self) -> Self {
        self.map(|collection| match collection {
            Type::Schema(schema, name) if schema.value_type() == ValueType::List => {
                Type::Schema(schema.entry(), name.clone()).into()
            }
            Type::Schema(schema, name) if schema.properties().is_empty() => {
                schema.other_fields().map_or_else(Self::any, |values| Type::Schema(values, name.clone()).into())
            }
            Type::Setting(value, _) => {
                let parts = value.items().iter().chain(value.fields().iter().map(|(_, part)| part));
                Self::union(parts.map(|part| Type::Setting(part, false).into())).or_any()
            }
            Type::Tuple(entries) => Self::union(entries.iter().cloned()),
            Type::List(entries) | Type::Set(entries) => entries.clone(),
            Type::Map(fields) => Self::union(fields.iter().map(|(_, value)| value.clone())),
            _ => Self::any(),
        })
    }

    pub fn keys(&self) -> Self {
        self.map(|collection| match collection {
            Type::Set(entries) => entries.clone(),
            Type::Map(fields) => Self::union(fields.iter().map(|(key, _)| key.clone())),
            _ if collection.basics() == ARRAY => Self::basic(NUMBER),
            Type::Schema(..) | Type::Setting(..) if collection.basics() == OBJECT => Self::basic(STRING),
            _ => Self::any(),
        })
    }
}

impl<'a> From<Type<'a>> for Types<'a> {
    fn from(only: Type<'a>) -> Self {
        Self(Rc::new([only]))
    }
}
