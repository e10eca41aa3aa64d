//! The type of `input`, for a policy and for a Gatekeeper template.

use std::sync::LazyLock;

use super::types::{BOOLEAN, STRING, Type, Types};
use crate::catalog::{Catalog, Kind, Schema};
use crate::json::{Json, Text};

/// The object of a request.
#[derive(Clone)]
pub struct Subject<'a> {
    /// `None` if it can be any.
    kind: Option<Text>,
    schema: Schema<'a>,
}

impl<'a> Subject<'a> {
    pub fn new(kind: &Kind, schema: Schema<'a>) -> Self {
        Self { kind: Some(kind.name.clone()), schema }
    }

    /// For a request that carries another kind than the one that is matched, or any.
    pub fn unnamed(schema: Schema<'a>) -> Self {
        Self { kind: None, schema }
    }

    /// As in "a Pod".
    fn name(&self) -> Text {
        self.kind.as_ref().map_or("the object".into(), |kind| crate::text::with_article(kind).into())
    }

    pub(super) fn object(&self) -> Types<'a> {
        match &self.kind {
            Some(kind) => Type::Object(self.schema, self.name(), kind.clone()).into(),
            None => Type::Schema(self.schema, self.name()).into(),
        }
    }
}

#[derive(Clone)]
pub enum Input<'a> {
    Policy {
        /// `None` if they are not known.
        params: Option<&'a Json>,
        /// The schemas that `input.item` can have. `None` without `forEach`.
        item: Option<Vec<Schema<'a>>>,
    },
    Template {
        parameters: Schema<'a>,
    },
}

impl<'a> Input<'a> {
    pub(super) fn types(&self, subject: &Subject<'a>, catalog: Catalog<'a>) -> Types<'a> {
        let namespace = Subject::new(&Kind::NAMESPACE, catalog.facts(&Kind::NAMESPACE).schema()).object();
        let mut request = request_fields(subject, catalog);
        match self {
            Self::Policy { params, item } => {
                let item = item
                    .as_ref()
                    .map(|all| Types::union(all.iter().map(|schema| Type::Schema(*schema, subject.name()).into())));
                let fields = [
                    ("object", subject.object()),
                    ("oldObject", subject.object()),
                    ("request", record("a request", request)),
                    ("params", params.map_or_else(Types::any, |params| Type::Setting(params, true).into())),
                    ("namespace", namespace),
                ];
                record("`input`", fields.into_iter().chain(item.map(|item| ("item", item.or_any()))))
            }
            Self::Template { parameters } => {
                request.extend([("namespaceObject", namespace), ("_unstable", Types::any())]);
                let parameters = Type::Schema(*parameters, "the template's schema".into()).into();
                record("`input`", [("review", record("a request", request)), ("parameters", parameters)])
            }
        }
    }
}

fn record<'a>(name: &'static str, fields: impl IntoIterator<Item = (&'static str, Types<'a>)>) -> Types<'a> {
    Type::Record(name, fields.into_iter().collect()).into()
}

fn request_fields<'a>(subject: &Subject<'a>, catalog: Catalog<'a>) -> Vec<(&'static str, Types<'a>)> {
    let text = || Types::basic(STRING);
    let with_group = |key, value| record("a request", [("group", text()), ("version", text()), (key, value)]);
    let kind = subject.kind.clone().map_or_else(text, |kind| Type::KindName(kind).into());
    let mut fields = vec![
        ("object", subject.object()),
        ("oldObject", subject.object()),
        ("kind", with_group("kind", kind)),
        ("requestKind", with_group("kind", text())),
        ("resource", with_group("resource", text())),
        ("requestResource", with_group("resource", text())),
        ("operation", Type::Schema(Schema::new(&OPERATIONS, false), "a request".into()).into()),
        ("userInfo", Type::Schema(catalog.type_named("authentication.v1.UserInfo"), "a request".into()).into()),
        ("dryRun", Types::basic(BOOLEAN)),
        ("options", Types::any()),
    ];
    fields.extend(["uid", "name", "namespace", "subResource", "requestSubResource"].map(|key| (key, text())));
    fields
}

static OPERATIONS: LazyLock<Json> =
    LazyLock::new(|| serde_json::json!({"type": "string", "enum": ["CREATE", "UPDATE", "DELETE", "CONNECT"]}).into());
