//! The entries of `mutate`, and what they share with those of `validate`.

use std::sync::Arc;

use super::Origin;
use super::computed::{Code, Computed};
use super::path::{Path, Segment};
use super::places::{Shape, pod_spec_of, shape_of};
use super::reader::{Fields, Reader};
use super::shape::{check_list, check_path, check_types, misfit};
use super::verb::{GroupSource, Target, VERBS, Verb, VolumeGroups};
use crate::diagnostic::Span;
use crate::json::{Pointer, Text};
use crate::kind::{DECKHOUSE, Kind};
use crate::rego::Library;
use crate::yaml::{Key, Node, Value};

pub const LVM_VOLUME_GROUP: Kind = Kind::fixed(DECKHOUSE, "LVMVolumeGroup");
pub const REPLICATED_STORAGE_POOL: Kind = Kind::fixed(DECKHOUSE, "ReplicatedStoragePool");

/// What the steps and rules of one policy are read against.
pub struct PolicyContext<'a> {
    pub name: &'a Arc<str>,
    pub kinds: &'a [Kind],
    pub library: &'a Library,
}

impl PolicyContext<'_> {
    /// The first kind that lacks something.
    pub fn kind_without(&self, has: impl Fn(&Kind) -> bool) -> Option<&Kind> {
        self.kinds.iter().find(|kind| !has(kind) && !is_only_for_rules(kind, self.kinds))
    }
}

/// A Binding beside other kinds is only there for `allowedNodes`.
pub fn is_only_for_rules(kind: &Kind, kinds: &[Kind]) -> bool {
    kinds.len() > 1 && kind.matches(&Kind::BINDING)
}

/// The fields that steps and rules share.
pub struct Clause {
    pub origin: Origin,
    pub span: Span,
    pub when: Option<Code>,
    pub message: Option<Computed<Text>>,
    pub for_each: Option<ForEach>,
    /// Cluster data that the verb or rule reads.
    pub implied_lookups: Vec<Kind>,
}

impl Clause {
    pub fn expressions(&self) -> impl Iterator<Item = &Code> {
        self.when.iter().chain(self.message.iter().flat_map(Computed::expressions))
    }
}

pub enum ForEach {
    Containers,
    List(Path),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnConflict {
    Keep,
    Overwrite,
    Deny,
}

pub struct At {
    pub path: Path,
    pub only_if_present: bool,
}

pub struct Step {
    pub clause: Clause,
    pub target: Target,
    pub verb: Computed<Verb>,
    pub on_conflict: OnConflict,
    pub at: Vec<At>,
    /// For the verbs that take paths: the fields at or under which they write. Empty if a path is computed.
    reach: Vec<Pointer>,
    /// The keys and scalars that the verb is written with, sorted.
    literals: Vec<Text>,
    pub may_write_labels: bool,
}

impl Step {
    /// Whether this key or scalar stands in the verb.
    pub fn has_literal(&self, text: &str) -> bool {
        self.literals.binary_search_by(|literal| literal.as_str().cmp(text)).is_ok()
    }

    /// Why what the verb has resolved to cannot go into such an object. A fixed one was checked at load.
    pub fn misfit(&self, resolved: &Verb, kind: &Kind) -> Option<String> {
        self.verb.fixed().is_none().then(|| misfit(resolved, self.clause.for_each.as_ref(), kind))?
    }

    /// The fields of such an object at or under which a verb with paths writes; none if that is not known.
    pub fn reach_in(&self, kind: &Kind) -> Vec<Pointer> {
        match &self.clause.for_each {
            None => self.reach.clone(),
            Some(ForEach::Containers) => pod_spec_of(kind).into_iter().collect(),
            Some(ForEach::List(path)) => vec![path.fixed_start()],
        }
    }
}

pub const STEP_OPTIONS: &[&str] = &["when", "onConflict", "message", "at", "forEach"];

impl Reader<'_> {
    pub(super) fn clause(&mut self, fields: &Fields<'_>, key: Option<&Key>, context: &PolicyContext<'_>) -> Clause {
        let span = key.map_or(&fields.node.span, |key| &key.span).clone();
        let for_each = fields.get("forEach").and_then(|node| match self.text(node)?.as_str() {
            "containers" => {
                if let Some(kind) = context.kind_without(|kind| pod_spec_of(kind).is_some()) {
                    let help = "give the path to the list, as in `spec.worker.containers`";
                    self.error_with_help(
                        &node.span,
                        format!("usher does not know where a {kind} has containers"),
                        help,
                    );
                }
                Some(ForEach::Containers)
            }
            text => {
                let list = self.path_in(node, text.trim_end_matches("[*]"))?;
                check_list(self, &node.span, &list, context.kinds);
                Some(ForEach::List(list))
            }
        });
        Clause {
            origin: Origin::new(context.name, self.file, span.start),
            span,
            when: fields.get("when").and_then(|node| self.code(node, context.library)),
            message: fields
                .get("message")
                .and_then(|node| self.computed(node, context.library, |reader, node| reader.text(node))),
            for_each,
            implied_lookups: Vec::new(),
        }
    }

    pub(super) fn step(&mut self, node: &Node, context: &PolicyContext<'_>) -> Option<Step> {
        const ON_CONFLICT: &[(&str, OnConflict)] =
            &[("keep", OnConflict::Keep), ("overwrite", OnConflict::Overwrite), ("deny", OnConflict::Deny)];
        let verbs: Vec<&str> = VERBS.iter().map(|(name, ..)| *name).collect();
        let fields = self.fields(node, "a step", &[&verbs, STEP_OPTIONS].concat())?;
        let chosen = self.one_of(&fields, &verbs);
        let mut clause = self.clause(&fields, chosen.map(|(key, _)| key), context);
        let on_conflict = fields.get("onConflict").and_then(|node| self.choice(node, "`onConflict`", ON_CONFLICT));
        let at = fields.get("at").map(|list| self.filled_list(list, Self::at)).unwrap_or_default();

        let (key, value) = chosen?;
        let &(_, target, read) = VERBS.iter().find(|(name, ..)| key.text == *name)?;
        self.check_kinds(key, target, fields.get("at"), context);
        let verb = self.computed(value, context.library, read)?;
        match verb.fixed() {
            Some(Verb::PinTo(names) | Verb::VolumeGroups(VolumeGroups { source: GroupSource::Names(names), .. }))
                if names.is_empty() =>
            {
                // A list whose entries are all invalid has had its errors.
                self.filled_list(value.get("names").unwrap_or(value), |_, _| Some(()));
            }
            Some(verb) => check_types(self, &value.span, verb, clause.for_each.as_ref(), context.kinds),
            None => {
                let written = value.get("path").filter(|_| target == Target::AnyField);
                if let Some(path) = written.and_then(|path| Path::parse(path.text()?).ok()) {
                    check_path(self, &value.span, path, clause.for_each.as_ref(), context.kinds);
                }
            }
        }
        if target == Target::VolumeGroups {
            let is_computed = value.get(super::reader::EXPRESSION_KEY).is_some();
            let sources = [("selector", LVM_VOLUME_GROUP), ("pool", REPLICATED_STORAGE_POOL)].into_iter();
            clause.implied_lookups =
                sources.filter(|(key, _)| is_computed || value.get(key).is_some()).map(|(_, kind)| kind).collect();
        }
        let reach = (target == Target::AnyField).then(|| reach_of(&key.text, value)).flatten().unwrap_or_default();
        let default = if key.text == "jsonPatch" { OnConflict::Overwrite } else { OnConflict::Keep };
        let mut literals = Vec::new();
        if matches!(target, Target::Metadata | Target::AnyField) {
            collect_literals(value, &mut literals);
            literals.sort();
        }
        let labels = Pointer::fixed(&["metadata", "labels"]);
        let reaches_labels =
            reach.is_empty() || reach.iter().any(|field| field.contains(&labels) || labels.contains(field));
        let may_write_labels =
            key.text == "labels" || (target == Target::AnyField && clause.for_each.is_none() && reaches_labels);
        let on_conflict = on_conflict.unwrap_or(default);
        Some(Step { clause, target, verb, on_conflict, at, reach, literals, may_write_labels })
    }

    fn at(&mut self, node: &Node) -> Option<At> {
        let text = self.text(node)?;
        let path = self.path_in(node, text.strip_suffix('?').unwrap_or(&text))?;
        Some(At { path, only_if_present: text.ends_with('?') })
    }

    /// A field that a kind lacks would be dropped by the API server without a word.
    fn check_kinds(&mut self, verb: &Key, target: Target, at: Option<&Node>, context: &PolicyContext<'_>) {
        if let Some(at) = at.filter(|_| !target.is_placement() && target != Target::Metadata) {
            let message = format!("`at` does not apply to `{}`", verb.text);
            self.error_with_help(&at.span, message, "it names places for placement, labels and annotations");
        }
        let carries = |kind: &Kind| match (target, shape_of(kind)) {
            (Target::Metadata | Target::AnyField, _) => true,
            (Target::Parameters, _) => kind.matches(&Kind::STORAGE_CLASS),
            (Target::VolumeGroups, _) => {
                kind.matches(&Kind::STORAGE_CLASS)
                    || (kind.group == DECKHOUSE && kind.known().is_some() && !kind.matches(&LVM_VOLUME_GROUP))
            }
            (_, None) => at.is_some() && kind.known().is_none(),
            (Target::NodeName, Some(shape)) => shape == Shape::PodSpec,
            (Target::Affinity, Some(shape)) => shape != Shape::LoadZone,
            (Target::Tolerations | Target::NodeSelector, Some(_)) => true,
        };
        let Some(kind) = context.kind_without(carries) else { return };
        let help = match (target, shape_of(kind)) {
            (Target::Parameters, _) => "it is for StorageClass",
            (Target::VolumeGroups, _) => "it is for StorageClass, and Deckhouse's storage classes and pools",
            (_, Some(Shape::LoadZone)) => "use `nodeSelector`, or pin the zone's TestRuns or pods",
            (_, Some(_)) => "use `pinTo`",
            (_, None) if kind.known().is_none() => "say where its pod fields are, as in `at: [spec.worker]`",
            (_, None) => "it has no pods; give it a policy of its own",
        };
        self.error_with_help(&verb.span, format!("a {kind} cannot carry `{}`", verb.text), help);
    }
}

fn reach_of(verb: &str, value: &Node) -> Option<Vec<Pointer>> {
    let start = |node: &Node| Some(Path::parse(node.text()?).ok()?.fixed_start());
    match (verb, &value.value) {
        ("jsonPatch", Value::List(operations)) => operations
            .iter()
            .map(|operation| Some(Path::from_rfc6901(operation.get("path")?.text()?).fixed_start()))
            .collect(),
        ("remove", _) => Some(vec![start(value)?]),
        _ => Some(vec![start(value.get("path")?)?]),
    }
}

fn collect_literals(node: &Node, found: &mut Vec<Text>) {
    match &node.value {
        Value::Scalar { text, json } => {
            found.push(text.clone());
            found.extend(json.as_text().is_none().then(|| json.to_string().into()));
            // A path such as `env[name=DEBUG]` spells out a part of an entry.
            for segment in text.contains('[').then(|| Path::parse(text).ok()).flatten().unwrap_or_default().0 {
                if let Segment::Keyed { key, value } = segment {
                    found.extend([key, value]);
                }
            }
        }
        Value::List(items) => items.iter().for_each(|item| collect_literals(item, found)),
        Value::Map(fields) => {
            for (key, field) in fields {
                found.push(key.text.clone());
                collect_literals(field, found);
            }
        }
    }
}
