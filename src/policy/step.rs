//! The entries of `mutate`, and what they share with those of `validate`.

use std::sync::Arc;

use super::computed::{Code, Computed};
use super::verb::{GroupSource, Target, VERBS, Verb, VolumeGroups, from_pointer};
use super::{OnConflict, Origin, format};
use crate::catalog::{Catalog, Kind, KindFacts, LVM_VOLUME_GROUP, PodField, REPLICATED_STORAGE_POOL};
use crate::diagnostic::Span;
use crate::field_path::{OptionalPath, Path, Segment};
use crate::json::{Pointer, Text};
use crate::reader::{Fields, Reader};
use crate::rego::Library;
use crate::yaml::{Key, Node, Value};

/// What the steps and rules of one policy are read against.
pub struct PolicyContext<'a> {
    pub name: &'a Arc<str>,
    pub kinds: &'a [Kind],
    pub library: &'a Library,
    pub catalog: Catalog<'a>,
}

impl PolicyContext<'_> {
    /// The first kind that lacks something.
    pub fn kind_without(&self, has: impl Fn(&KindFacts<'_>) -> bool) -> Option<&Kind> {
        self.kinds.iter().find(|kind| !has(&self.catalog.facts(kind)) && !is_only_for_rules(kind, self.kinds))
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
    /// The paths of the entries that it runs for, from these starts or else the object's root.
    pub fn entry_paths(&self, kind: &KindFacts<'_>, starts: Option<Vec<Path>>) -> Vec<Path> {
        let (starts, list) = match &self.for_each {
            None => return starts.unwrap_or(vec![Path::default()]),
            Some(ForEach::Containers) => {
                (starts.unwrap_or_else(|| kind.paths_with_containers()), Path::default().key("containers"))
            }
            Some(ForEach::List(list, _)) => (starts.unwrap_or(vec![Path::default()]), list.clone()),
        };
        starts.iter().map(|start| start.join(&list).entries()).collect()
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Code> {
        self.when.iter().chain(self.message.iter().flat_map(Computed::expressions))
    }
}

pub enum ForEach {
    Containers,
    List(Path, Span),
}

/// Where a step writes, or where its paths start.
#[derive(PartialEq)]
pub enum At {
    /// In the kind's pod specs for placement, and else in the object itself.
    Default,
    Pods,
    Paths(Vec<OptionalPath>),
}

impl At {
    fn is_below_the_root(&self) -> bool {
        match self {
            Self::Default => false,
            Self::Pods => true,
            Self::Paths(paths) => paths.iter().all(|at| !at.path.0.is_empty()),
        }
    }
}

pub struct Step {
    pub clause: Clause,
    /// Of its verb.
    pub name: &'static str,
    pub target: Target,
    pub verb: Computed<Verb>,
    pub on_conflict: OnConflict,
    /// Whether a value that equals Kubernetes' own default counts as none.
    pub overwrites_default: bool,
    pub at: At,
    /// The verb's value as it stands in the file, for the verbs that can write any text.
    pub written: Option<Node>,
    /// For the verbs that take paths: the fields at or under which they write. Empty if a path is computed.
    pub reach: Vec<Pointer>,
    /// The keys and scalars that the verb is written with, sorted.
    literals: Vec<Text>,
    pub may_write_labels: bool,
}

impl Step {
    /// Whether this key or scalar stands in the verb.
    pub fn has_literal(&self, text: &str) -> bool {
        self.literals.binary_search_by(|literal| literal.as_str().cmp(text)).is_ok()
    }

    /// The paths from the object's root at which its own paths start, or of the entries that are its `input.item`.
    pub fn bases(&self, kind: &KindFacts<'_>) -> Vec<Path> {
        match &self.at {
            At::Paths(paths) if self.starts_at_places() => {
                self.clause.entry_paths(kind, Some(paths.iter().map(|at| at.path.clone()).collect()))
            }
            At::Pods if self.starts_at_places() => self.clause.entry_paths(kind, Some(kind.pod_spec_paths())),
            _ => self.clause.entry_paths(kind, None),
        }
    }

    /// Whether its paths, and that of its `forEach`, start at the places that `at` names.
    pub fn starts_at_places(&self) -> bool {
        self.target == Target::AnyField && self.at != At::Default
    }
}

impl Reader<'_> {
    pub(super) fn clause(&mut self, fields: &Fields<'_>, key: Option<&Key>, context: &PolicyContext<'_>) -> Clause {
        let span = key.map_or(&fields.node.span, |key| &key.span).clone();
        let for_each = fields.get("forEach").and_then(|node| match self.text(node)?.as_str() {
            "containers" => {
                let has_paths = fields.get("at").is_some_and(|at| at.text().is_none());
                if let Some(kind) = context.kind_without(|kind| has_paths || kind.has_pods_with(PodField::Containers)) {
                    let help = "give the path to the list, as in `spec.worker.containers`";
                    self.error_with_help(
                        &node.span,
                        format!("usher does not know where a {kind} has containers"),
                        help,
                    );
                }
                Some(ForEach::Containers)
            }
            text => Some(ForEach::List(self.path_in(node, text.trim_end_matches("[*]"))?, node.span.clone())),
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
        let fields = self.form(node, &format::STEP)?;
        let chosen = self.one_of(&fields, &format::STEP);
        let mut clause = self.clause(&fields, chosen.map(|(key, _)| key), context);
        let on_conflict =
            fields.get("onConflict").and_then(|node| self.choice(node, "`onConflict`", format::ON_CONFLICT));
        let at = fields.get("at").map_or(At::Default, |at| self.at(at));

        let (key, value) = chosen?;
        let &(name, target, read) = VERBS.iter().find(|(name, ..)| key.text == *name)?;
        if matches!(target, Target::Spread | Target::Split) {
            self.check_is_for_pods(key, &fields, context);
        } else {
            self.check_kinds(key, target, &at, &fields.span_of("at"), context);
        }
        let has_relative_paths = clause.for_each.is_some() || at.is_below_the_root();
        let mut reader = Reader { has_relative_paths, ..Reader::new(self.file, self.problems) };
        let verb = reader.computed(value, context.library, read)?;
        match verb.fixed() {
            Some(Verb::PinTo(names) | Verb::VolumeGroups(VolumeGroups { source: GroupSource::Names(names), .. }))
                if names.is_empty() =>
            {
                // A list whose entries are all invalid has had its errors.
                self.filled_list(value.get("names").unwrap_or(value), |_, _| Some(()));
            }
            Some(Verb::Remove(path)) if path.0.is_empty() && clause.for_each.is_none() => {
                self.error_with_help(
                    &value.span,
                    "`.` is the entry of a `forEach`",
                    "name the list with `forEach`, and the entries with `when`",
                );
            }
            _ => {}
        }
        if target == Target::VolumeGroups {
            let is_computed = value.get(crate::form::EXPRESSION_KEY).is_some();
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
        let may_write_labels = matches!(key.text.as_str(), "labels" | "split")
            || (target == Target::AnyField && clause.for_each.is_none() && reaches_labels);
        let (on_conflict, overwrites_default) = on_conflict.unwrap_or((default, false));
        let written = matches!(target, Target::Metadata | Target::AnyField | Target::Parameters).then(|| value.clone());
        Some(Step {
            clause,
            name,
            target,
            verb,
            on_conflict,
            overwrites_default,
            at,
            written,
            reach,
            literals,
            may_write_labels,
        })
    }

    fn at(&mut self, node: &Node) -> At {
        match node.text() {
            Some(word) if word == format::AT_POD => At::Pods,
            _ => At::Paths(self.filled_list(node, Self::optional_path)),
        }
    }

    /// These verbs need a pod's controller and labels, which no template has.
    fn check_is_for_pods(&mut self, verb: &Key, fields: &Fields<'_>, context: &PolicyContext<'_>) {
        if let Some(kind) = context.kind_without(|kind| kind.kind.matches(&Kind::POD)) {
            let help = "match `Pod`; `owners` and `objectSelector` choose whose pods";
            self.error_with_help(&verb.span, format!("`{}` is for pods, not for a {kind}", verb.text), help);
        }
        for key in ["at", "forEach", "onConflict"].into_iter().filter(|key| fields.get(key).is_some()) {
            self.error(&fields.span_of(key), format!("`{key}` does not apply to `{}`", verb.text));
        }
    }

    /// A field that a kind lacks would be dropped by the API server without a word.
    fn check_kinds(&mut self, verb: &Key, target: Target, at: &At, at_span: &Span, context: &PolicyContext<'_>) {
        const PROFILE: &str = "say where its pod fields are, as in `at: [spec.worker]`, or in a KindProfile";
        const NO_PODS: &str = "it has no pods; give it a policy of its own";
        if *at != At::Default && matches!(target, Target::Parameters | Target::VolumeGroups) {
            self.error_with_help(
                at_span,
                format!("`at` does not apply to `{}`", verb.text),
                "it names the places of pods",
            );
        }
        let carries = |kind: &KindFacts<'_>| match (target.pod_field(), target) {
            (_, Target::Parameters) => kind.kind.matches(&Kind::STORAGE_CLASS),
            (_, Target::VolumeGroups) => kind.takes_volume_groups(),
            (_, Target::Metadata) | (None, _) => *at != At::Pods || kind.has_pods(),
            (Some(_), _) if matches!(at, At::Paths(_)) && !kind.is_built_in() => true,
            (Some(field), _) => kind.has_pods_with(field),
        };
        let Some(kind) = context.kind_without(carries) else { return };
        let facts = context.catalog.facts(kind);
        let help = match target {
            Target::Parameters => "it is for StorageClass",
            Target::VolumeGroups => "it is for StorageClass, and Deckhouse's storage classes and pools",
            _ if facts.has_pods_with(PodField::NodeAffinity) => "use `pinTo`",
            _ if facts.has_pods() => "use `nodeSelector`, or a policy for the pods that come of it",
            _ if facts.is_built_in() || facts.takes_volume_groups() => NO_PODS,
            _ => PROFILE,
        };
        let what = if target.is_placement() || *at != At::Pods { &*verb.text } else { "at: pod" };
        self.error_with_help(&verb.span, format!("a {kind} cannot carry `{what}`"), help);
    }
}

fn reach_of(verb: &str, value: &Node) -> Option<Vec<Pointer>> {
    let start = |node: &Node| Some(Path::parse(node.text()?).ok()?.fixed_start());
    match (verb, &value.value) {
        ("jsonPatch", Value::List(operations)) => operations
            .iter()
            .map(|operation| Some(from_pointer(operation.get("path")?.text()?).fixed_start()))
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
