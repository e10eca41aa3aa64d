//! Which objects the policies read from the cluster.

use std::collections::BTreeMap;

use super::matching::needs_namespace;
use super::scope::{lacks_the_parent, scopes_of};
use super::{Phase, PolicySet};
use crate::catalog::requests::is_pod_request;
use crate::catalog::workloads::{POD_OWNERS, SELECTED};
use crate::catalog::{Kind, plugins};
use crate::json::{Pointer, Token};
use crate::policy::{Code, Lookup, Match, Mode, Policy, Target};

impl PolicySet {
    /// What the policies read from the cluster, declared or implied: one entry for each kind and version.
    pub fn lookups(&self) -> Vec<Lookup> {
        let declared = self.policies.iter().flat_map(|policy| policy.lookups.iter().cloned());
        let of_extension = self.extension.iter().flat_map(|extension| extension.lookups());
        let namespaces = self.reads_namespaces().then(|| Lookup::of_all(Kind::NAMESPACE));
        let singles = self.absent_parents().into_iter().chain(self.kinds_consulted()).map(Lookup::of_single);
        let mut rules = self.policies.iter().flat_map(|policy| &policy.rules);
        let pools = rules.any(|rule| rule.asks_for_a_node).then(|| Lookup::of_all(Kind::NODE_POOL));
        let defaults = plugins::READ_FOR_PODS.into_iter().filter(|_| self.denies_workloads).map(Lookup::of_all);
        let mut by_kind: BTreeMap<Kind, Lookup> = BTreeMap::new();
        for lookup in declared.chain(of_extension).chain(namespaces).chain(pools).chain(defaults).chain(singles) {
            // The core group has one version. Elsewhere, two may differ in their fields or in being served at all.
            let kind = if lookup.kind.group.is_empty() { lookup.kind.unversioned() } else { lookup.kind.clone() };
            let merged = by_kind.entry(kind.clone()).or_insert_with(|| Lookup { kind, ..lookup.clone() });
            if lookup.is_watched && merged.is_watched {
                merged.selector.0.retain(|requirement| lookup.selector.0.contains(requirement));
            } else if lookup.is_watched {
                *merged = Lookup { kind: merged.kind.clone(), ..lookup };
            }
        }
        by_kind.into_values().collect()
    }

    /// Whether requests would be refused if this watched kind could not be read.
    pub fn refuses_without(&self, kind: &Kind) -> bool {
        let mut strict = self.policies.iter().filter(|policy| policy.mode == Mode::Enforce && !policy.allows_on_error);
        let is_it = |lookup: &Lookup| lookup.kind.matches(kind);
        let reads_it = |policy: &Policy| {
            policy.lookups.iter().any(is_it)
                || (kind.matches(&Kind::NAMESPACE) && reads_namespaces(policy.all_matches(), policy.expressions()))
        };
        strict.any(reads_it)
            || self.extension.iter().any(|extension| extension.refuses_without(kind))
            || (self.denies_workloads && plugins::READ_FOR_PODS.iter().any(|read| read.matches(kind)))
    }

    fn reads_namespaces(&self) -> bool {
        let of_exceptions = || self.exceptions.iter().map(|exception| &exception.matches);
        let matches = self.policies.iter().flat_map(Policy::all_matches).chain(of_exceptions());
        let expressions = self
            .policies
            .iter()
            .flat_map(Policy::expressions)
            .chain(of_exceptions().filter_map(|given| given.when.as_ref()));
        reads_namespaces(matches, expressions)
    }

    /// The kinds whose labels or owners a policy asks about, in a request that does not carry the object.
    fn absent_parents(&self) -> Vec<Kind> {
        let asking = self.policies.iter().filter(|policy| {
            let exceptions = self.exceptions.iter().filter(|exception| exception.names(policy.heading.name()));
            let mut matches = policy.all_matches().chain(exceptions.map(|exception| &exception.matches));
            matches.any(|given| !given.object_selector.is_empty() || !given.owners.is_empty())
        });
        let scopes = asking.flat_map(scopes_of).filter(|scope| lacks_the_parent(&scope.kind, &scope.subresource));
        scopes.map(|scope| if is_pod_request(&scope.kind) { Kind::POD } else { scope.kind.unversioned() }).collect()
    }

    /// The kinds that the engine reads now and then by itself, and can do without.
    fn kinds_consulted(&self) -> Vec<Kind> {
        let for_pods =
            || self.policies.iter().filter(|policy| policy.matches.kinds.iter().any(|kind| kind.matches(&Kind::POD)));
        let of_extension = self.extension_scopes().into_iter();
        let has_mutators = { of_extension }.any(|scope| scope.phase == Phase::Mutate && scope.covers_new_pods());
        let mut steps = self.policies.iter().flat_map(|policy| &policy.steps);
        let mut kinds = Vec::new();
        let is_selected = |kind: &Kind| SELECTED.iter().any(|selected| kind.matches(selected));
        let for_selected = self.policies.iter().filter(|policy| policy.matches.kinds.iter().any(is_selected));
        if has_mutators || for_selected.flat_map(|policy| &policy.steps).any(|step| step.may_write_labels) {
            kinds.extend(POD_OWNERS);
        }
        if has_mutators || steps.any(|step| step.target.narrows_the_node()) {
            kinds.push(Kind::NODE);
        }
        if for_pods().flat_map(|policy| &policy.rules).any(|rule| rule.is_allow_list) {
            kinds.extend([Kind::NAMESPACE, Kind::RUNTIME_CLASS]);
        }
        let may_write = |kind: &Kind, keys: &[&str]| {
            let steps =
                self.policies.iter().filter(|policy| policy.has_steps_for(kind)).flat_map(|policy| &policy.steps);
            let is_near = |field: &Pointer| {
                Pointer::fixed(&["spec"]) == *field
                    || matches!(field.tokens().last(), Some(Token::Key(key)) if keys.ends_with(&[key]))
            };
            { steps }.any(|step| {
                step.target == Target::AnyField && (step.reach.is_empty() || step.reach.iter().any(is_near))
            })
        };
        let classes = plugins::DEFAULT_CLASSES.iter().filter(|rule| may_write(&rule.kind, rule.field));
        kinds.extend(classes.map(|rule| rule.class.clone()));
        kinds.extend(may_write(&Kind::POD, plugins::ACCOUNT_NAME).then_some(plugins::SERVICE_ACCOUNT));
        kinds
    }
}

fn reads_namespaces<'a>(
    mut matches: impl Iterator<Item = &'a Match>,
    mut code: impl Iterator<Item = &'a Code>,
) -> bool {
    let is_namespace = |name: &String| Kind::parse(name).is_ok_and(|kind| kind.matches(&Kind::NAMESPACE));
    matches.any(|given| needs_namespace(&given.namespace_selector))
        || code.any(|Code { expression, .. }| {
            expression.may_read(&["namespace"]) || expression.cluster_kinds().iter().any(is_namespace)
        })
}
