//! From the policies' scopes to the two webhook configurations.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhook, ServiceReference, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::cover::{Cover, Needs, Selection};
use super::receipts::{self, CustomResource};
use super::region::{Key, Region};
use super::target::Target;
use super::{Endpoint, NAME, Registration, cel};
use crate::catalog::Catalog;
use crate::catalog::requests::Exemption;
use crate::cluster::api::new_object;
use crate::cluster::resource::Resources;
use crate::engine::{NAMESPACE_NAME_LABEL, Phase, Scope};
use crate::json::{Json, Text};
use crate::policy::FailurePolicy;
use crate::scheduling::{Operator, Requirement};
use crate::standby;

const TIMEOUT_SECONDS: i32 = 5;
const HAS_A_RECEIPT: &str = "has-a-receipt";

type Guards = Vec<(&'static str, String)>;

/// One webhook.
struct Entry {
    phase: Phase,
    selection: Selection,
    /// Named conditions that keep it away from other kinds, and from what the control plane needs.
    guards: Guards,
    targets: Vec<Target>,
}

pub struct Plan {
    entries: Vec<Entry>,
    endpoint: Endpoint,
    excluded: BTreeSet<Text>,
    is_too_wide: bool,
}

impl Plan {
    /// `open` are the scopes for which the API server stands in, and `registered` the custom resources that the stored
    /// configuration has.
    pub fn new(
        scopes: &[Scope],
        open: &BTreeSet<Scope>,
        resources: &Resources,
        registration: &Registration,
        registered: &BTreeSet<CustomResource>,
        catalog: Catalog<'_>,
    ) -> Self {
        let (endpoint, excluded) = (registration.endpoint.clone(), registration.all_excluded());
        let mut plan = Self { entries: Vec::new(), endpoint, excluded, is_too_wide: false };
        let with = |failure_policy, scope: &Scope| Scope { failure_policy, ..scope.clone() };
        let of_webhook = |scope: &Scope| match scope.failure_policy {
            FailurePolicy::Standby if open.contains(scope) => with(FailurePolicy::Ignore, scope),
            FailurePolicy::Standby => with(FailurePolicy::Fail, scope),
            _ => scope.clone(),
        };
        let [mutating, _] = [Phase::Mutate, Phase::Validate].map(|phase| {
            plan.add(phase, scopes.iter().filter(|scope| scope.phase == phase).map(of_webhook), &[], resources)
        });
        let of_rules = open.iter().filter(|scope| scope.phase == Phase::Validate);
        let guard = ("standby-cannot-judge-it", standby::NEEDS_THE_WEBHOOK.into());
        plan.add(Phase::Validate, of_rules.map(|scope| with(FailurePolicy::Fail, scope)), &[guard], resources);
        plan.add_receipts(&mutating, registered, catalog);
        plan
    }

    fn add(
        &mut self,
        phase: Phase,
        scopes: impl Iterator<Item = Scope>,
        guards_of_all: &[(&'static str, String)],
        resources: &Resources,
    ) -> Vec<(Target, Vec<Selection>)> {
        let mut needs = BTreeMap::<Target, Needs>::new();
        for scope in &Vec::from_iter(scopes) {
            let region = Region::from_scope(scope, &self.excluded);
            let selects_namespaces = region.is_some();
            let Some(region) = region.or_else(|| Region::outside_namespaces(scope, &self.excluded)) else { continue };
            let targets = Target::all_of(scope, resources).into_iter();
            for target in targets.filter(|target| selects_namespaces || !target.is_for_namespaces()) {
                let region = target.applicable(&region);
                needs.entry(target).or_default().entry(scope.failure_policy).or_default().insert(region);
            }
        }
        let mut needs = Vec::from_iter(needs);
        needs.sort_by_key(|(target, _)| std::cmp::Reverse(target.wildcards()));
        // Most targets have the same needs as some other: all the workload kinds, for one.
        let mut covers = BTreeMap::new();
        let mut chosen: Vec<(Target, Vec<Selection>)> = Vec::new();
        let mut grouped = BTreeMap::<_, Vec<Target>>::new();
        for (target, needs) in &needs {
            let wider = chosen.iter().filter(|(other, _)| other.covers(target));
            let taken: Vec<Selection> = wider.flat_map(|(_, selections)| selections.clone()).collect();
            let cover =
                covers.entry((needs, taken)).or_insert_with_key(|(needs, taken)| Cover::for_needs(needs, taken));
            self.is_too_wide |= cover.is_too_wide;
            for selection in &cover.selections {
                for (selection, mut guards) in guarded(selection, target) {
                    guards.extend_from_slice(guards_of_all);
                    grouped.entry((selection, guards, target.conversion())).or_default().push(target.clone());
                }
            }
            chosen.push((target.clone(), cover.selections.clone()));
        }
        let entries =
            grouped.into_iter().map(|((selection, guards, _), targets)| Entry { phase, selection, guards, targets });
        self.entries.extend(entries);
        self.entries.sort_by_key(|entry| std::cmp::Reverse(entry.selection.labels_avoided()));
        chosen
    }

    /// The updates of objects with a receipt that no other entry sends.
    fn add_receipts(
        &mut self,
        chosen: &[(Target, Vec<Selection>)],
        registered: &BTreeSet<CustomResource>,
        catalog: Catalog<'_>,
    ) {
        let own = chosen.iter().filter(|(target, _)| target.subresource.is_empty());
        let own = own.map(|(target, _)| (target.group.clone(), target.plural.clone())).filter(receipts::is_custom);
        let everything = Needs::from([(FailurePolicy::Ignore, [Region::default()].into())]);
        let mut grouped = BTreeMap::<_, Vec<Target>>::new();
        for (target, condition) in receipts::targets(&own.chain(registered.iter().cloned()).collect(), catalog) {
            // A custom resource has one scope, whichever its policy's entry names.
            let sends_it = |other: &Target| {
                other.covers(&target)
                    || (other.plural == target.plural && other.covers(&Target { scope: other.scope, ..target.clone() }))
            };
            let taken =
                chosen.iter().filter(|(other, _)| sends_it(other)).flat_map(|(_, selections)| selections.clone());
            for selection in Cover::for_needs(&everything, &Vec::from_iter(taken)).selections {
                let selection = Selection { region: target.applicable(&selection.region), ..selection };
                for (selection, mut guards) in guarded(&selection, &target) {
                    guards.push((HAS_A_RECEIPT, condition.clone()));
                    grouped.entry((selection, guards)).or_default().push(target.clone());
                }
            }
        }
        let entry = |((selection, guards), targets)| Entry { phase: Phase::Mutate, selection, guards, targets };
        self.entries.extend(grouped.into_iter().map(entry));
    }

    pub fn warning(&self) -> Option<&'static str> {
        self.is_too_wide.then_some(
            "the policies have too many different selectors to register each, so `failurePolicy: Fail` also covers \
             requests that no policy matches: let them share label keys, or name their namespaces",
        )
    }

    /// With every field that the API server would default, so that a stored configuration compares equal.
    /// `ca_bundle` is PEM, and may be empty.
    pub fn configuration(&self, phase: Phase, ca_bundle: &[u8]) -> Json {
        let (route, kind) = (phase.name(), phase.configuration_kind());
        let client = self.client_config(route, ca_bundle);
        let mut webhooks = Vec::new();
        let mut counts = BTreeMap::new();
        for entry in self.entries.iter().filter(|entry| entry.phase == phase) {
            let (failure_policy, suffix) = match entry.selection.failure_policy {
                FailurePolicy::Fail | FailurePolicy::Standby => ("Fail", ""),
                _ if entry.guards.iter().any(|(name, _)| *name == HAS_A_RECEIPT) => ("Ignore", "-receipts"),
                FailurePolicy::Ignore => ("Ignore", "-ignore"),
            };
            let number = match *counts.entry(suffix).and_modify(|count| *count += 1).or_insert(1) {
                1 => String::new(),
                count => format!("-{count}"),
            };
            let [namespace_selector, object_selector] = selectors(&entry.selection.region, &self.excluded).map(Some);
            // A validating webhook has the same fields, apart from `reinvocationPolicy`.
            let webhook = MutatingWebhook {
                name: format!("{route}{suffix}{number}.usher.dev"),
                client_config: client.clone(),
                failure_policy: Some(failure_policy.into()),
                rules: Some(Target::rules(&entry.targets)),
                namespace_selector,
                object_selector,
                match_conditions: conditions(entry),
                match_policy: Some("Equivalent".into()),
                side_effects: "None".into(),
                timeout_seconds: Some(TIMEOUT_SECONDS),
                admission_review_versions: vec!["v1".into()],
                reinvocation_policy: (phase == Phase::Mutate).then(|| "IfNeeded".into()),
            };
            webhooks.push(Json::from(serde_json::json!(webhook)));
        }
        let mut configuration = new_object("admissionregistration.k8s.io/v1", kind, "", NAME);
        configuration.set_at(&["webhooks"], webhooks.into());
        opt_out_of_enforcers(&mut configuration);
        configuration
    }

    fn client_config(&self, route: &str, ca_bundle: &[u8]) -> WebhookClientConfig {
        let ca_bundle = (!ca_bundle.is_empty()).then(|| ByteString(ca_bundle.into()));
        match self.endpoint.clone() {
            Endpoint::Url(base) => {
                WebhookClientConfig { url: Some(format!("{base}/{route}")), service: None, ca_bundle }
            }
            Endpoint::Service { namespace, name, port } => {
                let service =
                    ServiceReference { namespace, name, port: Some(port.into()), path: Some(format!("/{route}")) };
                WebhookClientConfig { url: None, service: Some(service), ca_bundle }
            }
        }
    }
}

/// The namespace selector and the object selector.
pub fn selectors(region: &Region, excluded: &BTreeSet<Text>) -> [LabelSelector; 2] {
    let values = excluded.iter().cloned().collect();
    let mut of_namespace = vec![Requirement { key: NAMESPACE_NAME_LABEL.into(), operator: Operator::NotIn, values }];
    let mut of_object = Vec::new();
    for (key, values) in &region.0 {
        match key {
            Key::NamespaceLabel(label) => of_namespace.extend(values.requirements(label)),
            Key::ObjectLabel(label) => of_object.extend(values.requirements(label)),
            Key::Pattern(_) => {}
        }
    }
    let expression = |Requirement { key, operator, values }: Requirement| LabelSelectorRequirement {
        key: key.to_string(),
        operator: operator.name().into(),
        values: (!values.is_empty()).then(|| values.iter().map(ToString::to_string).collect()),
    };
    [of_namespace, of_object].map(|requirements| LabelSelector {
        match_expressions: (!requirements.is_empty()).then(|| requirements.into_iter().map(expression).collect()),
        match_labels: None,
    })
}

/// AKS adds to the namespace selectors of every configuration that lacks this. Returns whether it was lacking.
pub fn opt_out_of_enforcers(configuration: &mut Json) -> bool {
    let fields = ["labels", "annotations"].map(|map| ["metadata", map, "admissions.enforcer/disabled"]);
    let missing = Vec::from_iter(fields.into_iter().filter(|field| configuration.at(field).is_null()));
    for field in &missing {
        configuration.set_at(field, "true".into());
    }
    !missing.is_empty()
}

/// The selection with its conditions. One that fails closed gets a twin for what the control plane writes.
fn guarded(selection: &Selection, target: &Target) -> Vec<(Selection, Guards)> {
    let mut guards = Vec::from_iter(target.only_kind.as_ref().map(|kind| ("kind", cel::is_kind(&kind.name))));
    if Exemption::NotSent.may_apply_to(target) {
        guards.push(("not-the-control-plane", format!("!{}", Exemption::NotSent.expression())));
    }
    if selection.failure_policy == FailurePolicy::Ignore || !Exemption::FailsOpen.may_apply_to(target) {
        return vec![(selection.clone(), guards)];
    }
    let (twin, is_exempt) =
        (Selection { failure_policy: FailurePolicy::Ignore, ..selection.clone() }, Exemption::FailsOpen.expression());
    let with = |guard| [guards.clone(), vec![guard]].concat();
    vec![
        (selection.clone(), with(("may-wait-for-usher", format!("!{is_exempt}")))),
        (twin, with(("must-not-wait-for-usher", is_exempt))),
    ]
}

fn conditions(Entry { selection, guards, .. }: &Entry) -> Option<Vec<MatchCondition>> {
    let patterns = cel::patterns(&selection.region);
    let own = [("namespace-name", patterns.as_deref()), ("some-policy-may-match", selection.expression.as_deref())];
    let named = guards
        .iter()
        .map(|(name, text)| (*name, text.as_str()))
        .chain(own.into_iter().filter_map(|(name, text)| Some((name, text?))));
    let conditions = named.map(|(name, text)| MatchCondition { name: name.into(), expression: text.into() });
    Some(Vec::from_iter(conditions)).filter(|conditions| !conditions.is_empty())
}
