//! Steps of different policies that want different things of one field.

use std::collections::BTreeMap;

use super::overlap::visibly_overlap;
use super::{At, Entries, GroupSource, Mode, Policy, Step, Verb};
use crate::catalog::{Catalog, Kind, KindFacts, Place, PodField};
use crate::diagnostic::Diagnostic;
use crate::field_path::Path;
use crate::json::{Json, Pointer};
use crate::scheduling::Toleration;

struct WantedValue<'a> {
    policy: &'a Policy,
    step: &'a Step,
    value: Json,
}

impl WantedValue<'_> {
    /// Pins accumulate, so they conflict only where they have no node in common.
    fn is_pin(&self) -> bool {
        matches!(self.step.verb.fixed(), Some(Verb::PinTo(_)))
    }
}

/// Takes the policies in the order in which they run. A step is reported once, against its first rival.
pub fn conflicts(policies: &[Policy], catalog: Catalog<'_>) -> Vec<Diagnostic> {
    let mut by_field: BTreeMap<(Kind, String), Vec<WantedValue<'_>>> = BTreeMap::new();
    for policy in policies {
        for (kind, step) in
            policy.matches.kinds.iter().flat_map(|kind| policy.steps.iter().map(move |step| (kind, step)))
        {
            for (field, value) in
                step.verb.fixed().map(|verb| wanted_values(step, verb, &catalog.facts(kind))).unwrap_or_default()
            {
                by_field.entry((kind.unversioned(), field)).or_default().push(WantedValue { policy, step, value });
            }
        }
    }
    let mut problems: Vec<Diagnostic> = Vec::new();
    for ((kind, field), wanted_values) in &by_field {
        for (position, later) in wanted_values.iter().enumerate() {
            let first = wanted_values.iter().take(position).find(|first| {
                let disagree = if later.is_pin() {
                    !first.value.items().iter().any(|node| later.value.items().contains(node))
                } else {
                    first.policy.priority == later.policy.priority && first.value != later.value
                };
                disagree
                    && !std::ptr::eq(first.policy, later.policy)
                    && visibly_overlap(kind, (first.policy, first.step), (later.policy, later.step))
            });
            problems.extend(first.map(|first| report(field, first, later)));
        }
    }
    problems
}

fn report(field: &str, first: &WantedValue<'_>, later: &WantedValue<'_>) -> Diagnostic {
    let wanted = |wanted_value: &WantedValue<'_>| {
        if wanted_value.value.is_null() { "none".into() } else { wanted_value.value.brief() }
    };
    let (name, rival) = (later.policy.heading.name(), &first.step.clause.origin);
    let message = format!("conflict over {field}: {name} wants {}, and {rival} wants {}", wanted(later), wanted(first));
    let help = if later.is_pin() {
        "pins intersect, so an object that both match is refused; make their matches disjoint"
    } else {
        "an object can match both; give one a higher `priority`, or make their matches disjoint"
    };
    let problem = later.policy.heading.error(&later.step.clause.span, message).with_help(help);
    if first.policy.mode == Mode::Enforce && later.policy.mode == Mode::Enforce {
        problem
    } else {
        problem.into_warning()
    }
}

/// The fields that a step claims in such an object, spelt alike whichever verb names them.
fn wanted_values(step: &Step, verb: &Verb, kind: &KindFacts<'_>) -> Vec<(String, Json)> {
    let places = match &step.at {
        At::Paths(paths) => paths.iter().map(|at| kind.place_at(at.path.fixed_start())).collect(),
        At::Default | At::Pods => kind.places(&Json::NULL),
    };
    let fields = |field| places.iter().filter_map(move |place| place.field(field, &Json::NULL));
    let full_paths = |path: &Path| Vec::from_iter(step.bases(kind).iter().map(|base| base.join(path).to_string()));
    let keys = |map: Pointer, entries: &Entries| -> Vec<(String, Json)> {
        entries.iter().map(|(key, value)| (map.key(key.clone()).to_string(), value.clone().into())).collect()
    };
    let metadata = |map: &'static str, entries: &Entries| {
        let own = (step.at == At::Default).then(|| Pointer::fixed(&["metadata"]));
        let all = fields(PodField::Metadata).filter(|_| step.at != At::Default).chain(own);
        all.flat_map(|metadata| keys(metadata.then(&[map]), entries)).collect()
    };
    match verb {
        Verb::NodeSelector(entries) => fields(PodField::NodeSelector).flat_map(|map| keys(map, entries)).collect(),
        Verb::NodeName(node) => {
            fields(PodField::NodeName).map(|field| (field.to_string(), node.clone().into())).collect()
        }
        Verb::PinTo(nodes) => places
            .iter()
            .map(|place| (format!("the node in {}", place.root), nodes.iter().cloned().map(Json::from).collect()))
            .collect(),
        Verb::Tolerations(tolerations) => {
            let seconds = |place: &Place<'_>, Toleration { key, operator, value, effect, seconds }: Toleration<'_>| {
                let field =
                    format!("the seconds of toleration `{key} {operator} {value}` ({effect}) in {}", place.root);
                (field, seconds.map_or(Json::NULL, Json::from))
            };
            places
                .iter()
                .flat_map(|place| tolerations.iter().map(|each| seconds(place, Toleration::from_json(each))))
                .collect()
        }
        Verb::StorageParameters(entries) => keys(Pointer::fixed(&["parameters"]), entries),
        Verb::VolumeGroups(groups) => {
            let source: Json = match &groups.source {
                GroupSource::Names(names) => names
                    .iter()
                    .collect::<std::collections::BTreeSet<_>>()
                    .into_iter()
                    .cloned()
                    .map(Json::from)
                    .collect(),
                GroupSource::Selector(selector) => selector.to_string().into(),
                GroupSource::Pool(pool) => format!("pool {pool}").into(),
            };
            let value = groups
                .thin_pool
                .clone()
                .map_or(source.clone(), |pool| Json::object([("groups", source), ("thinPool", pool.into())]));
            vec![(
                if groups.format.is_some() { "the scheduler's volume groups" } else { "the volume groups" }.into(),
                value,
            )]
        }
        Verb::Labels(entries) => metadata("labels", entries),
        Verb::Annotations(entries) => metadata("annotations", entries),
        Verb::Set { path, value } => full_paths(path).into_iter().map(|path| (path, value.clone())).collect(),
        Verb::Remove(path) => full_paths(path).into_iter().map(|path| (path, Json::NULL)).collect(),
        Verb::Add { path, value, key, .. } => {
            let entry = |base: &Path| {
                let list = base.join(path);
                let schema = list.0.iter().try_fold(kind.schema(), |schema, segment| schema.follow(segment))?;
                let keys = key
                    .as_deref()
                    .map_or_else(|| schema.unique_keys(list.keys().last().unwrap_or(&"")), |key| vec![key]);
                let named: Vec<String> = keys.iter().map(|key| format!("{key}={}", value.field(key).brief())).collect();
                (!keys.is_empty()).then(|| (format!("{list}[{}]", named.join(",")), value.clone()))
            };
            step.bases(kind).iter().filter_map(entry).collect()
        }
        Verb::NodeAffinity(_) | Verb::Spread(_) | Verb::Split(_) | Verb::JsonPatch(_) => Vec::new(),
    }
}
