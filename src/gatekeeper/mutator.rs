//! Assign, AssignImage, AssignMetadata and ModifySet.

use super::fields::{at, given, required};
use super::location::{Location, Part};
use super::matcher::kinds_applied_to;
use super::request::Source;
use super::{Policy, template};
use crate::catalog::Kind;
use crate::engine::{Phase, Scope};
use crate::form::{Form, Shape, one_of};
use crate::json::{Json, Text};
use crate::policy::Mode;
use crate::reader::Reader;
use crate::review::{Operation, Review};
use crate::yaml::Node;

pub const KINDS: [&str; 4] = ["Assign", "AssignImage", "AssignMetadata", "ModifySet"];
const OPERATIONS: [Operation; 2] = [Operation::Create, Operation::Update];

pub struct Mutator {
    pub policy: Policy,
    pub kind: &'static str,
    /// Empty for AssignMetadata, which applies to every kind.
    apply_to: Vec<(Kind, Vec<Operation>)>,
    location: Location,
    written_location: Text,
    action: Action,
}

enum Action {
    Set(Json),
    SetToName,
    SetToNamespace,
    Merge(Vec<Json>),
    Prune(Vec<Json>),
    /// Domain, path and tag; each empty to keep it.
    Image([Text; 3]),
}

impl Mutator {
    pub fn read(reader: &mut Reader<'_>, document: &Node) -> Option<Self> {
        let kind = required(reader, document, &["kind"])?;
        let kind = reader.choice(kind, "mutator", &KINDS.map(|kind| (kind, kind)))?;
        let is_metadata = kind == "AssignMetadata";
        let spec = required(reader, document, &["spec"])?;
        let fields = ["match", "location", "parameters", "applyTo"];
        reader.fields(spec, "a mutator's `spec`", if is_metadata { &fields[..3] } else { &fields })?;
        let policy = Policy::read(reader, document, Mode::Enforce);
        let apply_to = (!is_metadata).then(|| required(reader, spec, &["applyTo"])).flatten();
        let apply_to = apply_to.map(|list| reader.filled_list(list, read_apply_to).concat()).unwrap_or_default();
        let (place, parameters) = (required(reader, spec, &["location"]), required(reader, spec, &["parameters"]));
        let (place, parameters) = (place?, parameters?);
        let (location, action) = (read_location(reader, place), Action::read(reader, kind, parameters));
        let (mut location, action) = (location?, action?);
        if let Some(fault) = fault(&location.parts, &action, is_metadata) {
            reader.error(&place.span, fault);
        }
        location.tests = match given(parameters, "pathTests") {
            _ if is_metadata => vec![(location.parts.len(), false)],
            Some(tests) => read_tests(reader, tests, &location),
            None => Vec::new(),
        };
        Some(Self { policy: policy?, kind, apply_to, location, written_location: reader.text(place)?, action })
    }

    /// In any version.
    pub fn may_apply_to(&self, kind: &Kind) -> bool {
        self.apply_to.is_empty() || self.apply_to.iter().any(|(own, _)| own.is(&kind.group, &kind.name))
    }

    /// For any operation, if none is given.
    pub fn applies_to(&self, review: &Review, operation: Option<Operation>) -> bool {
        let has = |operations: &[Operation]| operation.is_none_or(|operation| operations.contains(&operation));
        let is_listed = self.apply_to.iter().any(|(kind, operations)| kind.matches(&review.kind) && has(operations))
            && review.converted_from().is_none();
        review.subresource.is_empty()
            && OPERATIONS.contains(&review.operation)
            && (is_listed || self.apply_to.is_empty())
    }

    /// Always with UPDATE, so that what it added can be put back. For any version, as the API server would convert
    /// the others to a listed one, and they are not to be changed.
    pub fn scopes(&self) -> Vec<Scope> {
        if self.policy.matcher.source == Source::Generated {
            return Vec::new();
        }
        let kinds: Vec<Kind> = self.apply_to.iter().map(|(kind, _)| kind.unversioned()).collect();
        self.policy.scopes(
            Phase::Mutate,
            if kinds.is_empty() { &self.policy.matcher.kinds } else { &kinds },
            &OPERATIONS,
        )
    }

    /// Says what it did, if it changed the object.
    pub fn apply(&self, review: &Review, object: &mut Json) -> Result<Option<String>, String> {
        let name = object.str_at(&["metadata", "name"]);
        let Some(edited) = self.location.edited(object, &|present| self.action.edit(present, name, review))? else {
            return Ok(None);
        };
        *object = edited;
        let place = &self.written_location;
        Ok(Some(match &self.action {
            Action::Set(value) => format!("set {place} to {value}"),
            Action::SetToName => format!("set {place} to the object's name"),
            Action::SetToNamespace => format!("set {place} to the object's namespace"),
            Action::Merge(values) => format!("merged {} into {place}", Json::from(values.clone())),
            Action::Prune(values) => format!("removed {} from {place}", Json::from(values.clone())),
            Action::Image(parts) => format!("set {place} to {}", with_image_parts("…", parts)),
        }))
    }
}

const ASSIGN: Form = Form {
    what: "`assign`",
    fields: &[
        one_of("value", Shape::Any, ""),
        one_of("fromMetadata", Shape::Any, ""),
        one_of("externalData", Shape::Any, ""),
    ],
};

impl Action {
    fn read(reader: &mut Reader<'_>, kind: &str, parameters: &Node) -> Option<Self> {
        match kind {
            "ModifySet" => {
                reader.fields(parameters, "`parameters`", &["operation", "values", "pathTests"])?;
                let operations = [("merge", Self::Merge as fn(_) -> _), ("prune", Self::Prune)];
                let operation =
                    given(parameters, "operation").and_then(|name| reader.choice(name, "operation", &operations));
                let values = required(reader, parameters, &["values", "fromList"])?;
                Some(operation.unwrap_or(Self::Merge)(reader.list(values, |_, value| Some(value.to_json()))))
            }
            "AssignImage" => Self::read_image(reader, parameters),
            _ => {
                let known = ["assign", "pathTests"];
                reader.fields(parameters, "`parameters`", if kind == "Assign" { &known } else { &known[..1] })?;
                let assign = required(reader, parameters, &["assign"])?;
                let assign = reader.form(assign, &ASSIGN)?;
                match reader.one_of(&assign, &ASSIGN)? {
                    (key, value) if key.text == "value" => Some(Self::Set(value.to_json())),
                    (key, source) if key.text == "fromMetadata" => {
                        let field = required(reader, source, &["field"])?;
                        let is_name = reader.choice(field, "field", &[("name", true), ("namespace", false)])?;
                        Some(if is_name { Self::SetToName } else { Self::SetToNamespace })
                    }
                    (key, _) => {
                        reader.error(&key.span, "external data is not supported");
                        None
                    }
                }
            }
        }
    }

    fn read_image(reader: &mut Reader<'_>, parameters: &Node) -> Option<Self> {
        let keys = ["assignDomain", "assignPath", "assignTag"];
        reader.fields(parameters, "`parameters`", &[&keys[..], &["pathTests"]].concat())?;
        let parts = keys.map(|key| given(parameters, key).and_then(|part| reader.text(part)).unwrap_or_default());
        // A part is valid if it is read back as itself; otherwise every pass would change the image again.
        let image = with_image_parts("image", &parts);
        let wrong =
            keys.iter().zip(&parts).zip(split_image(&image)).find(|((_, part), read)| !part.is_empty() && part != read);
        if let Some(((key, part), _)) = wrong {
            let help = "the parts look like `registry.example.com`, `team/app`, and `:v1` or `@sha256:…`";
            reader.error_with_help(&at(parameters, &[key])?.span, format!("`{part}` is not valid in `{key}`"), help);
        } else if parts.iter().all(|part| part.is_empty()) {
            reader.error(&parameters.span, format!("`parameters` needs one of: {}", keys.join(", ")));
        }
        Some(Self::Image(parts))
    }

    fn edit(&self, present: Option<&Json>, name: &str, review: &Review) -> Result<Option<Json>, String> {
        let mismatch = |wanted| format!("the location holds {}, not {wanted}", present.map_or("", Json::type_name));
        let list = || {
            if present.is_none_or(Json::is_array) {
                Ok(present.map_or(&[][..], Json::items))
            } else {
                Err(mismatch("a list"))
            }
        };
        Ok(Some(match self {
            // The API server reads null as absent, so there is nothing to do.
            Self::Set(value) if value.is_null() && present.is_none() => return Ok(None),
            Self::Set(value) => value.clone(),
            Self::SetToName => name.into(),
            Self::SetToNamespace => review.namespace.clone().into(),
            Self::Merge(values) => {
                let mut entries = list()?.to_vec();
                for value in values {
                    if !entries.contains(value) {
                        entries.push(value.clone());
                    }
                }
                entries.into()
            }
            Self::Prune(_) if present.is_none() => return Ok(None),
            Self::Prune(values) => list()?.iter().filter(|entry| !values.contains(entry)).cloned().collect(),
            Self::Image(parts) => {
                with_image_parts(present.map_or(Some(""), Json::as_str).ok_or_else(|| mismatch("a string"))?, parts)
                    .into()
            }
        }))
    }
}

/// Domain, path, and the tag with its `:` or `@`.
fn split_image(image: &str) -> [&str; 3] {
    let is_domain = |(first, _): &(&str, &str)| first.contains(['.', ':']) || *first == "localhost";
    let (domain, rest) = image.split_once('/').filter(is_domain).unwrap_or(("", image));
    let (path, tag) = rest.split_at(rest.find([':', '@']).unwrap_or(rest.len()));
    [domain, path, tag]
}

fn with_image_parts(image: &str, [domain, path, tag]: &[Text; 3]) -> String {
    let [own_domain, own_path, own_tag] = split_image(image);
    let [domain, path, tag] = [(domain, own_domain), (path, own_path), (tag, own_tag)]
        .map(|(new, own)| if new.is_empty() { own } else { new });
    [domain, if domain.is_empty() { "" } else { "/" }, path, tag].concat()
}

/// Why Gatekeeper would not accept this action at this location.
fn fault(parts: &[Part], action: &Action, is_metadata: bool) -> Option<&'static str> {
    let is_in_metadata = matches!(parts.first(), Some(Part::Field(root)) if root == "metadata");
    let is_label = matches!(parts, [_, Part::Field(map), Part::Field(_)] if map == "labels" || map == "annotations");
    Some(match (parts, action) {
        _ if is_metadata && !(is_in_metadata && is_label) => "AssignMetadata sets only one label or annotation",
        (_, Action::Set(value)) if is_metadata && value.as_str().is_none() => "a label or annotation needs a string",
        _ if is_in_metadata && !is_metadata => "only AssignMetadata can change `metadata`",
        ([.., Part::Entry { key, .. }, Part::Field(last)], _) if key == last => {
            "the key of a list entry cannot be changed"
        }
        ([.., Part::Entry { key, value: Some(own) }], Action::Set(value)) if value.get(key) == Some(own) => {
            return None;
        }
        ([.., Part::Entry { .. }], _) => "a location can end in a list entry only to assign a value with that same key",
        _ => return None,
    })
}

fn read_location(reader: &mut Reader<'_>, node: &Node) -> Option<Location> {
    let text = reader.text(node)?;
    let report = |help| reader.error_with_help(&node.span, format!("`{text}` is not a valid location"), help);
    Location::parse(&text).map_err(report).ok()
}

fn read_tests(reader: &mut Reader<'_>, list: &Node, location: &Location) -> Vec<(usize, bool)> {
    let tests = reader.list(list, |reader, test| {
        reader.fields(test, "a path test", &["subPath", "condition"])?;
        let (path, condition) = (required(reader, test, &["subPath"])?, required(reader, test, &["condition"])?);
        let parts = read_location(reader, path)?.parts;
        if !location.parts.starts_with(&parts) {
            reader.error(&path.span, "`subPath` must be the start of `location`");
        }
        Some((parts.len(), reader.choice(condition, "condition", &[("MustExist", true), ("MustNotExist", false)])?))
    });
    let needs = |length| tests.iter().any(|&(longer, must_exist)| must_exist && longer >= length);
    if tests.iter().any(|&(length, must_exist)| !must_exist && needs(length)) {
        reader.error(&list.span, "these tests contradict each other");
    }
    tests
}

fn read_apply_to(reader: &mut Reader<'_>, entry: &Node) -> Option<Vec<(Kind, Vec<Operation>)>> {
    reader.fields(entry, "an entry of `applyTo`", &["groups", "versions", "kinds", "operations"])?;
    let kinds = kinds_applied_to(reader, entry).unwrap_or_default();
    let operations = given(entry, "operations").map(|list| template::operations(reader, list));
    let operations = operations.filter(|list| !list.is_empty()).unwrap_or(OPERATIONS.into());
    Some(kinds.into_iter().map(|kind| (kind, operations.clone())).collect())
}
