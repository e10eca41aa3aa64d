//! Gatekeeper's documents, checked against each other.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::candidates::Candidates;
use super::expansion::{Expansion, Expansions};
use super::fields::{at, given, group_and_kind, kind, required, texts};
use super::matcher::{Match, globs, may_exist};
use super::template::{Template, Templates};
use super::{Constraint, Gatekeeper, Mutator, Policy, mutator};
use crate::catalog::Kind;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::engine::Extension;
use crate::glob::Glob;
use crate::json::Text;
use crate::policy::{FailurePolicy, Mode, Origin};
use crate::reader::Reader;
use crate::yaml::Node;

const FAILURE_POLICY_ANNOTATION: &str = "usher.dev/failure-policy";

/// What the Configs and SyncSets say.
#[derive(Default)]
struct Settings {
    synced: Vec<Kind>,
    /// Excluded namespaces, by the process that they are excluded from.
    excluded: Vec<(Text, Glob)>,
}

/// Compiles all of a source's Gatekeeper documents. `None` if there is no policy among them.
pub fn load(documents: &[(Arc<SourceFile>, Node)], problems: &mut Vec<Diagnostic>) -> Option<Box<dyn Extension>> {
    let (mut gatekeeper, mut settings, mut templates) = (Gatekeeper::default(), Settings::default(), Templates::new());
    let (mut constraints, mut names) = (Vec::new(), HashMap::new());
    for (file, node) in documents {
        let reader = &mut Reader::new(file, problems);
        let (group, kind) = group_and_kind(node);
        if let Some(name) = at(node, &["metadata", "name"]).filter(|_| kind != "Config")
            && let Some((first, offset)) = names.insert((group, kind, name.text()), (file, name.span.start))
        {
            let help = format!("the first is at {}:{}", first.path, first.position(offset).0);
            reader.error_with_help(&name.span, format!("another {kind} has this name"), help);
        }
        let span = &node.get("kind").unwrap_or(node).span;
        match (group, kind) {
            ("templates", "ConstraintTemplate") => Template::read_into(reader, node, &mut templates),
            ("constraints", _) => constraints.push((file, node)),
            ("mutations", _) => gatekeeper.mutators.extend(Mutator::read(reader, node)),
            ("config", "Config") => settings.read_config(reader, node),
            ("syncset", "SyncSet") => settings.read_kinds(reader, at(node, &["spec", "gvks"])),
            ("test", "Suite") => {}
            ("expansion", "ExpansionTemplate") => {
                gatekeeper.expansions.0.extend(Expansion::read_for_workloads(reader, node));
            }
            ("externaldata", _) => reader.error(span, "external data is not supported"),
            _ => {
                let known =
                    [&["ConstraintTemplate", "Config", "ExpansionTemplate", "SyncSet"][..], &mutator::KINDS].concat();
                reader.unknown(span, format!("unknown kind `{kind}` in {group}.gatekeeper.sh"), kind, &known);
            }
        }
    }
    for (file, node) in documents {
        warn_of_unused_source(&mut Reader::new(file, problems), node, &gatekeeper.expansions);
    }
    for (file, node) in constraints {
        gatekeeper.constraints.extend(Constraint::read(&mut Reader::new(file, problems), node, &templates));
    }
    settings.synced.extend(templates.values().flatten().flat_map(|template| template.required_kinds.clone()));
    gatekeeper.synced = one_per_kind(&settings.synced).into();
    problems.extend(templates.values().flatten().filter_map(|template| template.missing_data(&gatekeeper.synced)));

    gatekeeper.constraints.sort_by(|left, right| left.policy.origin.cmp(&right.policy.origin));
    gatekeeper.mutators.sort_by_key(|mutator| (mutator.kind, mutator.policy.origin.policy.clone()));
    gatekeeper.unsynced_namespaces = settings.excluded_from("sync").collect();
    for constraint in &mut gatekeeper.constraints {
        constraint.policy.matcher.excluded_namespaces.extend(settings.excluded_from("webhook"));
    }
    for mutator in &mut gatekeeper.mutators {
        mutator.policy.matcher.excluded_namespaces.extend(settings.excluded_from("mutation-webhook"));
    }
    gatekeeper.constraint_candidates = Candidates::new(gatekeeper.constraints.iter().map(|each| &each.policy.matcher));
    gatekeeper.mutator_candidates = Candidates::new(gatekeeper.mutators.iter().map(|each| &each.policy.matcher));
    let has_policy = gatekeeper.policies().next().is_some();
    has_policy.then(|| Box::new(gatekeeper) as _)
}

fn warn_of_unused_source(reader: &mut Reader<'_>, document: &Node, expansions: &Expansions) {
    let Some(source) = at(document, &["spec", "match", "source"]).filter(|node| node.to_json() == "Generated".into())
    else {
        return;
    };
    // Its own reader reports what is wrong with the match.
    let matcher =
        Match::read(&mut Reader::new(reader.file, &mut Vec::new()), given(document, "spec").unwrap_or(document));
    if !(expansions.cover_any() && matcher.has_kind(&Kind::POD)) {
        let help = "only pods are generated, and only by an ExpansionTemplate among the policies";
        reader.warning(&source.span, "this matches nothing", help);
    }
}

/// A kind that is listed in several versions is read in the one that the cluster prefers.
fn one_per_kind(kinds: &[Kind]) -> Vec<Kind> {
    let mut chosen = BTreeMap::new();
    for kind in kinds.iter().filter(|kind| may_exist(kind)) {
        let entry = chosen.entry(kind.unversioned()).or_insert_with(|| kind.clone());
        if entry != kind {
            *entry = kind.unversioned();
        }
    }
    chosen.into_values().collect()
}

impl Settings {
    fn read_config(&mut self, reader: &mut Reader<'_>, node: &Node) {
        self.read_kinds(reader, at(node, &["spec", "sync", "syncOnly"]));
        for entry in at(node, &["spec", "match"]).and_then(|entries| reader.items(entries)).unwrap_or_default() {
            reader.fields(entry, "an entry of `match`", &["excludedNamespaces", "processes"]);
            let namespaces = globs(reader, entry, "excludedNamespaces");
            for process in texts(reader, entry, "processes") {
                self.excluded.extend(namespaces.iter().map(|namespace| (process.clone(), namespace.clone())));
            }
        }
    }

    fn read_kinds(&mut self, reader: &mut Reader<'_>, list: Option<&Node>) {
        let read = |reader: &mut Reader<'_>, entry: &Node| kind(reader, entry, "a kind to sync");
        self.synced.extend(list.map(|list| reader.list(list, read)).unwrap_or_default());
    }

    fn excluded_from(&self, wanted: &str) -> impl Iterator<Item = Glob> {
        let entries = self.excluded.iter().filter(move |(process, _)| process == wanted || process == "*");
        entries.map(|(_, namespace)| namespace.clone())
    }
}

impl Policy {
    pub fn read(reader: &mut Reader<'_>, document: &Node, mode: Mode) -> Option<Self> {
        let matcher = Match::read(reader, given(document, "spec").unwrap_or(document));
        let name = required(reader, document, &["metadata", "name"])?;
        let choices = [("Fail", FailurePolicy::Fail), ("Ignore", FailurePolicy::Ignore)];
        let chosen = at(document, &["metadata", "annotations", FAILURE_POLICY_ANNOTATION])
            .and_then(|value| reader.choice(value, "failure policy", &choices));
        let usual = if mode == Mode::Enforce { FailurePolicy::Fail } else { FailurePolicy::Ignore };
        let origin = Origin::new(&Arc::from(&*reader.text(name)?), reader.file, name.span.start);
        Some(Self { origin, matcher, mode, failure_policy: chosen.unwrap_or(usual) })
    }
}
