//! A structural schema, as CRDs, Gatekeeper's templates and the built-in types have it.

use super::types::{self, Overlay, TypeSchemas};
use crate::field_path::Segment;
use crate::json::{Json, Pointer, Text, Token};
use crate::scheduling::Toleration;

const QUANTITY: &str = "api.resource.Quantity";
/// How the generator of most CRDs starts the pattern of a quantity.
const QUANTITY_PATTERN: &str = r"^(\+|-)?(([0-9]+";

/// The schema of one value. It is a view, and cheap to copy.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    /// As its parent has it, perhaps as a reference. Null if nothing is known.
    pub(super) field: &'a Json,
    /// With the reference followed.
    pub(super) body: &'a Json,
    pub(super) overlay: Option<&'static Overlay>,
    /// Whether the API server reads it into a Go type, and so respells it.
    pub(super) is_built_in: bool,
    keeps_unknown_fields: bool,
    /// These take the place of the embedded types of the same names.
    newer_types: [Option<&'a TypeSchemas>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    String,
    Integer,
    Number,
    Boolean,
    List,
    Map,
    IntegerOrString,
    /// Written as a number or a string. The API server sends it as a string.
    Quantity,
    Any,
}

impl<'a> Schema<'a> {
    /// Allows everything.
    pub fn any() -> Self {
        Self::new(Json::null(), false)
    }

    pub fn new(schema: &'a Json, keeps_unknown_fields: bool) -> Self {
        Self {
            field: schema,
            body: schema,
            overlay: None,
            is_built_in: false,
            keeps_unknown_fields,
            newer_types: [None; 2],
        }
    }

    pub(super) fn with_types(self, newer_types: [Option<&'a TypeSchemas>; 2]) -> Self {
        Self { newer_types, ..self }
    }

    /// One of Kubernetes' types, such as `core.v1.PodSpec`.
    pub fn named(&self, name: &str) -> Self {
        let embedded = types::named(name);
        let newer = self.newer_types.into_iter().flatten().find_map(|types| types.get(name));
        let body = newer.or(embedded.map(|known| &known.schema)).unwrap_or(Json::null());
        Self {
            field: body,
            body,
            overlay: embedded.and_then(|known| known.overlay.as_deref()),
            is_built_in: true,
            ..*self
        }
    }

    /// The schema that this JSON spells out or refers to.
    pub fn part(&self, field: &'a Json) -> Self {
        match field.get("$ref").and_then(Json::as_str) {
            Some(name) => Self { field, ..self.named(name) },
            None => Self { field, body: field, overlay: None, ..*self },
        }
    }

    pub fn is_known(&self) -> bool {
        self.body.is_object()
    }

    pub(super) fn is_set(&self, flag: &str) -> bool {
        self.field.field(flag).as_bool() == Some(true)
    }

    /// The name of the built-in type that it refers to, if it does.
    pub(super) fn type_name(&self) -> &'a str {
        self.field.str_at(&["$ref"])
    }

    pub fn value_type(&self) -> ValueType {
        match self.body.str_at(&["type"]) {
            _ if self.type_name() == QUANTITY => ValueType::Quantity,
            _ if self.is_set("x-kubernetes-int-or-string") || self.body.str_at(&["format"]) == "int-or-string" => {
                ValueType::IntegerOrString
            }
            "string" => ValueType::String,
            "integer" => ValueType::Integer,
            "number" => ValueType::Number,
            "boolean" => ValueType::Boolean,
            "array" => ValueType::List,
            "object" => ValueType::Map,
            _ => ValueType::Any,
        }
    }

    pub(super) fn is_amount(&self) -> bool {
        self.type_name() == QUANTITY || self.body.str_at(&["pattern"]).starts_with(QUANTITY_PATTERN)
    }

    /// Its fields with fixed names.
    pub fn properties(&self) -> &'a [(Text, Json)] {
        self.body.field("properties").fields()
    }

    /// The schema of the fields that it does not name. `None` if the API server drops those.
    pub fn other_fields(&self) -> Option<Self> {
        let is_open = || {
            !self.is_known()
                || self.keeps_unknown_fields
                || self.is_set("x-kubernetes-preserve-unknown-fields")
                || (self.is_built_in && self.value_type() == ValueType::Map && self.properties().is_empty())
        };
        match self.body.get("additionalProperties").filter(|others| others.as_bool() != Some(false)) {
            Some(others) => Some(self.part(others)),
            None => is_open().then(|| self.part(Json::null())),
        }
    }

    /// `None` if the API server drops such a field.
    pub fn field(&self, name: &str) -> Option<Self> {
        match self.body.field("properties").get(name) {
            _ if ["apiVersion", "kind", "metadata"].contains(&name)
                && self.is_set("x-kubernetes-embedded-resource") =>
            {
                Some(self.part(Json::null()))
            }
            Some(property) => Some(self.part(property)),
            None => self.other_fields(),
        }
    }

    /// Of a list's entries.
    pub fn entry(&self) -> Self {
        self.part(self.body.field("items"))
    }

    pub fn child(&self, token: &Token) -> Option<Self> {
        match token {
            Token::Key(name) => self.field(name),
            Token::Index(_) => Some(self.entry()),
        }
    }

    /// `None` if the API server drops what is there.
    pub fn at(&self, field: &Pointer) -> Option<Self> {
        field.tokens().iter().try_fold(*self, |schema, token| schema.child(token))
    }

    /// Where one step of a path leads. `None` if it leads nowhere.
    pub fn follow(&self, segment: &Segment) -> Option<Self> {
        match segment {
            Segment::Key(name) => self.field(name),
            Segment::EveryKey => self.other_fields().or((!self.properties().is_empty()).then(Self::any)),
            _ => matches!(self.value_type(), ValueType::List | ValueType::Any).then(|| self.entry()),
        }
    }

    /// The values that it allows. Empty for all of its type.
    pub fn choices(&self) -> &'a [Json] {
        self.body.field("enum").items()
    }

    pub fn required_fields(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.body.field("required").items().iter().filter_map(Json::as_str)
    }

    /// The fields by which this list's entries are told apart.
    pub fn list_keys(&self) -> Vec<&'a str> {
        match self.body.field("x-kubernetes-list-map-keys").items() {
            [] => self.entry().overlay.iter().flat_map(|overlay| &overlay.keys).map(|key| &**key).collect(),
            keys => keys.iter().filter_map(Json::as_str).collect(),
        }
    }

    /// Like [`Schema::list_keys`] for the list under this name. Custom kinds copy a pod's lists and often leave out
    /// their keys, but the API server refuses the pod in which two entries share one.
    pub fn unique_keys(&self, name: &str) -> Vec<&'a str> {
        match (self.list_keys(), name) {
            (keys, "containers" | "initContainers" | "volumes") if keys.is_empty() => vec!["name"],
            (keys, "volumeMounts") if keys.is_empty() => vec!["mountPath"],
            (keys, _) => keys,
        }
    }

    /// The field that may not be set beside this one, such as a variable's `valueFrom` beside its `value`.
    pub fn excluded_by(&self, name: &str) -> Option<Text> {
        let overlay = if self.is_built_in { self.overlay } else { None }?;
        overlay
            .exclusive
            .iter()
            .find(|other| *other != name)
            .filter(|_| overlay.exclusive.iter().any(|own| own == name))
            .cloned()
    }

    /// Whether the author of `{}` in the field of this name has chosen something, such as to select everything.
    /// Elsewhere, `{}` is how charts and Go clients write what nobody has set.
    pub fn empty_is_a_value(&self, name: &str) -> bool {
        if self.is_built_in && self.is_known() {
            return self.overlay.is_some_and(|overlay| overlay.empty_is_a_value);
        }
        let is_string_map =
            self.body.get("additionalProperties").is_some() || (name == "nodeSelector" && !self.is_known());
        let is_selector = name.to_ascii_lowercase().ends_with("selector")
            || self.body.field("properties").get("matchLabels").is_some();
        name == "emptyDir" || (is_selector && !is_string_map)
    }

    /// Whether two entries of the list under this name are the same one, perhaps edited.
    pub fn is_same_entry(&self, name: &str, left: &Json, right: &Json) -> bool {
        if name == "tolerations" {
            return Toleration::from_json(left).is_same(&Toleration::from_json(right));
        }
        let is_same = |key: &str| left.get(key).is_some_and(|value| right.get(key) == Some(value));
        match self.unique_keys(name)[..] {
            [] => is_same("name"),
            // A later key may have a default, which only one of the two has been given.
            [first, ref others @ ..] => {
                is_same(first)
                    && others.iter().all(|key| is_same(key) || left.get(key).is_none() || right.get(key).is_none())
            }
        }
    }
}
