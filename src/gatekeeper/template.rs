//! ConstraintTemplates.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fields::{at, given, required};
use super::inventory::Inventory;
use super::matcher::every_kind;
use super::request::Request;
use crate::catalog::{Kind, Schema};
use crate::diagnostic::Diagnostic;
use crate::json::{Json, Text};
use crate::reader::Reader;
use crate::rego::{Code, Error, Expression, Library, Session};
use crate::review::Operation;
use crate::yaml::Node;

const TARGET: &str = "admission.k8s.gatekeeper.sh";
const SYNC_ANNOTATION: &str = "metadata.gatekeeper.sh/requires-sync-data";

/// By the kind of their constraints; `None` for one that has errors.
pub type Templates = BTreeMap<Text, Option<Arc<Template>>>;

pub struct Template {
    pub violation: Expression,
    /// Null if there is none.
    pub schema: Json,
    /// Whether parameters that the schema does not name are kept.
    pub has_legacy_schema: bool,
    pub operations: Vec<Operation>,
    pub required_kinds: Vec<Kind>,
    pub reads_namespace: bool,
    /// A warning at its Rego, without a message yet.
    warning: Diagnostic,
}

impl Template {
    pub fn read_into(reader: &mut Reader<'_>, document: &Node, templates: &mut Templates) {
        let template = Self::read(reader, document).map(Arc::new);
        let Some(kind) = required(reader, document, &["spec", "crd", "spec", "names", "kind"]) else { return };
        if reader.text(kind).is_some_and(|name| templates.insert(name, template).is_some()) {
            reader.error(&kind.span, "another template defines this kind");
        }
    }

    fn read(reader: &mut Reader<'_>, document: &Node) -> Option<Self> {
        let targets = required(reader, document, &["spec", "targets"])?;
        let [target] = reader.items(targets)? else {
            reader.error(&targets.span, "a template has exactly one target");
            return None;
        };
        let fields = reader.fields(target, "a target", &["target", "rego", "libs", "code", "operations"])?;
        reader.required(&fields, "target").and_then(|name| reader.choice(name, "target", &[(TARGET, ())]));
        let source = rego_source(reader, target)?;
        let main = required(reader, source, &["rego"])?;
        let read = |reader: &mut Reader<'_>, node: &Node| Some((reader.text(node)?, node.span.clone()));
        let libraries = given(source, "libs").map(|libraries| reader.list(libraries, read)).unwrap_or_default();
        let modules: Vec<_> = [read(reader, main)?].into_iter().chain(libraries).collect();
        let codes = modules.iter().map(|(text, span)| Code::in_yaml(text, reader.file, span.clone()));
        let violation = Library::template(codes.collect()).map_err(|problems| reader.problems.extend(problems)).ok()?;

        let validation = at(document, &["spec", "crd", "spec", "validation"]).map(Node::to_json).unwrap_or_default();
        let is_v1 = document.str_of("apiVersion").ends_with("/v1");
        let is_named =
            |operation: &Operation| modules.iter().any(|(text, _)| text.contains(&format!("\"{}\"", operation.name())));
        // Judging every DELETE would make a violating object impossible to remove.
        let is_implied = |each: &Operation| matches!(each, Operation::Create | Operation::Update) || is_named(each);
        let operations =
            given(target, "operations").map(|list| operations(reader, list)).filter(|list| !list.is_empty());
        Some(Self {
            schema: validation.field("openAPIV3Schema").clone(),
            has_legacy_schema: validation.field("legacySchema").as_bool().unwrap_or(!is_v1),
            operations: operations.unwrap_or_else(|| Operation::ALL.into_iter().filter(is_implied).collect()),
            required_kinds: required_kinds(reader, document),
            // Most templates hand `input.review` to a function as a whole, and need no Namespace for that.
            reads_namespace: ["namespaceObject", "_unstable"].iter().any(|field| {
                violation.may_read(&["review", field]) && modules.iter().any(|(text, _)| text.contains(field))
            }),
            violation,
            warning: Diagnostic::error(reader.file, main.span.clone(), "").into_warning(),
        })
    }

    pub fn parameters_schema(&self) -> Schema<'_> {
        Schema::new(&self.schema, self.has_legacy_schema)
    }

    /// A warning if it reads from the inventory what nothing puts there.
    pub fn missing_data(&self, synced: &[Kind]) -> Option<Diagnostic> {
        let missing = self.violation.cluster_kinds().iter().find(|name| synced.iter().all(|kind| kind.name != ***name));
        let what =
            missing.map(String::as_str).or((self.violation.reads_cluster() && synced.is_empty()).then_some("object"))?;
        let mut warning = self.warning.clone().with_help("list the kind in a Config or a SyncSet among the policies");
        warning.message = format!("this template reads `data.inventory`, which will hold no {what} in a cluster");
        Some(warning)
    }

    /// The message of each violation.
    pub fn violations(
        &self,
        request: &Request<'_>,
        parameters: &Json,
        inventory: impl FnOnce() -> Inventory,
        session: &Session,
    ) -> Result<Vec<String>, Error> {
        let [review_key, parameters_key] = ["review", "parameters"].map(Text::from_static);
        let input =
            Json::object([(review_key, request.input(self.reads_namespace)?), (parameters_key, parameters.clone())]);
        let inventory = self.violation.reads_cluster().then(|| Arc::new(inventory()) as _);
        let found = self.violation.value(&input, inventory, session)?.unwrap_or_else(Json::empty_object);
        // In Rego v1, `violation[{..}] if` makes an object, whose keys Gatekeeper reads.
        let keys = found.fields().iter().map(|(key, _)| Json::parse(key.clone()).unwrap_or_default());
        let messages =
            found.items().iter().cloned().chain(keys).map(|each| each.field("msg").as_str().map(String::from));
        messages
            .collect::<Option<_>>()
            .filter(|_| found.is_array() || found.is_object())
            .ok_or_else(|| Error::policy("`violation` must be a set of objects, each with a string `msg`"))
    }
}

/// The map that holds `rego` and `libs`.
fn rego_source<'n>(reader: &mut Reader<'_>, target: &'n Node) -> Option<&'n Node> {
    let engines = given(target, "code").and_then(|code| reader.items(code)).unwrap_or_default();
    let is_rego = |entry: &&Node| entry.str_of("engine") == "Rego";
    match (engines.iter().find(is_rego), engines.first()) {
        _ if !target.str_of("rego").is_empty() => Some(target),
        (Some(entry), _) => required(reader, entry, &["source"]),
        (None, Some(other)) => {
            let help = "add a `Rego` engine, or apply the CEL as a ValidatingAdmissionPolicy";
            reader.error_with_help(&other.span, "a template with only CEL is not supported: usher runs Rego", help);
            None
        }
        (None, None) => Some(target),
    }
}

pub fn operations(reader: &mut Reader<'_>, list: &Node) -> Vec<Operation> {
    let mut choices: Vec<(&str, &[Operation])> =
        Operation::ALL.iter().map(|each| (each.name(), std::slice::from_ref(each))).collect();
    choices.push(("*", &Operation::ALL));
    reader.list(list, |reader, item| reader.choice(item, "operation", &choices)).concat()
}

/// The annotation is JSON in quotes: a list of needs, each a list of alternatives.
fn required_kinds(reader: &mut Reader<'_>, document: &Node) -> Vec<Kind> {
    let Some(annotation) = at(document, &["metadata", "annotations", SYNC_ANNOTATION]) else { return Vec::new() };
    let text = reader.text(annotation).unwrap_or_default();
    let Ok(needs) = Json::parse(text.trim().trim_matches('"')) else {
        reader.error(
            &annotation.span,
            r#"expected JSON such as [[{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}]]"#,
        );
        return Vec::new();
    };
    let kinds = needs.items().iter().flat_map(Json::items).flat_map(|entry| {
        let list = |key| entry.field(key).items().iter().filter_map(Json::as_text).cloned().collect::<Vec<_>>();
        every_kind(&list("groups"), &list("versions"), &list("kinds"))
    });
    kinds.collect()
}
