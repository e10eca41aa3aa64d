//! Reads a TestSuite document.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::expectation::Expectation;
use super::fields::{CASE, SUITE};
use super::objects::{files, manifests, map, map_or_file, single};
use crate::diagnostic::SourceFile;
use crate::engine::RequestBuilder;
use crate::form::{API_VERSION, DOCUMENT, METADATA};
use crate::glob::Glob;
use crate::json::{Json, Text};
use crate::reader::{Fields, Reader};
use crate::review::Operation;
use crate::yaml::{Key, Node};

pub struct Suite {
    pub name: Text,
    pub file: Arc<SourceFile>,
    /// Policies, each with the settings to use in place of its own.
    pub(super) params: Vec<(Key, Json)>,
    pub(super) ignored_settings: Vec<Glob>,
    /// Empty for all.
    pub(super) only_policies: Vec<Key>,
    /// Each case adds its own to these.
    pub(super) cluster: Vec<Json>,
    pub(super) cases: Vec<Case>,
}

pub(super) struct Case {
    pub name: Text,
    pub line: usize,
    /// A manifest, or an AdmissionReview.
    pub object: Json,
    pub request: RequestBuilder,
    pub cluster: Vec<Json>,
    pub now: Option<Timestamp>,
    pub enforce: bool,
    pub expectation: Expectation,
}

/// What a suite's cases start from.
pub(super) struct Defaults<'a> {
    /// Paths are relative to this.
    pub folder: &'a Path,
    base: Option<Json>,
    now: Option<Timestamp>,
    enforce: bool,
}

impl Suite {
    pub(super) fn read(reader: &mut Reader<'_>, document: &Node, folder: &Path) -> Option<Self> {
        let top = reader.form(document, &DOCUMENT)?;
        if let Some(version) = top.get("apiVersion") {
            reader.choice(version, "apiVersion", &[(API_VERSION, ())]);
        }
        let name = top.get("metadata").and_then(|metadata| {
            let metadata = reader.form(metadata, &METADATA)?;
            metadata.get("name").and_then(|name| reader.text(name))
        });
        let spec = top.get("spec").and_then(|spec| reader.form(spec, &SUITE))?;
        let defaults = Defaults {
            folder,
            base: spec.get("base").and_then(|base| map_or_file(reader, base, folder, &Json::NULL)),
            now: spec.get("now").and_then(|now| time(reader, now)),
            enforce: spec.get("enforce").and_then(|enforce| reader.boolean(enforce)).unwrap_or_default(),
        };
        let params = spec.get("params").and_then(|params| reader.entries(params)).unwrap_or_default().iter();
        let params = params.filter_map(|(policy, values)| Some((policy.clone(), map(reader, values)?))).collect();
        let ignored_settings =
            spec.get("ignoreSettings").map(|list| reader.list(list, Reader::glob)).unwrap_or_default();
        let name_of =
            |reader: &mut Reader<'_>, node: &Node| Some(Key { text: reader.text(node)?, span: node.span.clone() });
        let only_policies = spec.get("onlyPolicies").map(|list| reader.filled_list(list, name_of)).unwrap_or_default();
        let cluster = cluster(reader, &spec, folder);
        let mut names = HashSet::new();
        let cases = spec.get("cases")?;
        let cases = reader.filled_list(cases, |reader, case| Case::read(reader, case, &defaults, &mut names));
        Some(Self { name: name?, file: reader.file.clone(), params, ignored_settings, only_policies, cluster, cases })
    }
}

impl Case {
    fn read(reader: &mut Reader<'_>, node: &Node, defaults: &Defaults<'_>, names: &mut HashSet<Text>) -> Option<Self> {
        let fields = reader.form(node, &CASE)?;
        let name = fields.get("name").and_then(|name| reader.text(name));
        if let Some(name) = name.as_ref().filter(|name| !names.insert((*name).clone())) {
            reader.error(&fields.span_of("name"), format!("this suite has another case named `{name}`"));
        }
        let request = request(reader, &fields, defaults);
        let cluster = cluster(reader, &fields, defaults.folder);
        let now = fields.get("now").and_then(|now| time(reader, now)).or(defaults.now);
        let enforce = fields.get("enforce").and_then(|enforce| reader.boolean(enforce)).unwrap_or(defaults.enforce);
        let expectation = fields.get("expect")?;
        let expectation = Expectation::read(reader, expectation, defaults.folder)?;
        let (object, request) = request?;
        let line = reader.file.position(node.span.start).0;
        Some(Self { name: name?, line, object, request, cluster, now, enforce, expectation })
    }
}

fn request(reader: &mut Reader<'_>, fields: &Fields<'_>, defaults: &Defaults<'_>) -> Option<(Json, RequestBuilder)> {
    let base = defaults.base.clone().unwrap_or_default();
    let mut read = |node: &Node| {
        let object = map_or_file(reader, node, defaults.folder, &base)?;
        single(reader, node, &object)
    };
    let (object, old_object) = (fields.get("object").map(&mut read), fields.get("oldObject").map(&mut read));
    let operations = Operation::ALL.map(|operation| (operation.name(), operation));
    let builder = RequestBuilder {
        operation: fields.get("operation").and_then(|node| reader.choice(node, "operation", &operations)),
        old_object: old_object.flatten(),
        user: fields.get("user").and_then(|user| reader.text(user)).unwrap_or_default(),
        groups: fields.get("groups").map(|groups| reader.list(groups, Reader::text)).unwrap_or_default(),
        ..RequestBuilder::default()
    };
    let object = match (object, &builder.old_object) {
        (Some(object), _) => object?,
        (None, Some(old)) if builder.operation == Some(Operation::Delete) => old.clone(),
        (None, _) if defaults.base.is_some() => single(reader, fields.node, &base)?,
        (None, _) => return reader.required(fields, "object").and(None),
    };
    let is_review = object.str_at(&["kind"]) == "AdmissionReview";
    for key in ["oldObject", "operation", "user", "groups"].into_iter().filter(|key| fields.get(key).is_some()) {
        if is_review {
            reader.error(
                &fields.span_of(key),
                format!("an AdmissionReview is the whole request, so `{key}` cannot count"),
            );
        } else if key == "oldObject" && matches!(builder.operation, Some(Operation::Create | Operation::Connect)) {
            reader.error(&fields.span_of(key), "only UPDATE and DELETE have an old object");
        }
    }
    Some((object, builder))
}

fn cluster(reader: &mut Reader<'_>, fields: &Fields<'_>, folder: &Path) -> Vec<Json> {
    let read = |reader: &mut Reader<'_>, entry: &Node| match entry.text() {
        Some(path) => files(reader, entry, &folder.join(path.as_str())),
        None => manifests(reader, entry, &entry.to_json()),
    };
    fields.get("cluster").map(|entries| reader.list(entries, read).concat()).unwrap_or_default()
}

fn time(reader: &mut Reader<'_>, node: &Node) -> Option<Timestamp> {
    let text = reader.text(node)?;
    let not_a_time = |help| reader.error_with_help(&node.span, format!("`{text}` is not a time"), help);
    crate::text::parse_time(&text).map_err(not_a_time).ok()
}
