//! Which requests the API server has to send for the policies.

use std::collections::BTreeSet;

use super::{Phase, PolicySet, takes_part};
use crate::catalog::requests::{UPDATING_POD_SUBRESOURCES, carries_the_object, is_pod_request};
use crate::catalog::workloads::WORKLOADS;
use crate::catalog::{Catalog, Kind};
use crate::glob::Glob;
use crate::json::Text;
use crate::policy::{FailurePolicy, Mode, Policy, Target};
use crate::review::Operation;
use crate::scheduling::Selector;

/// Where an object lives. A Namespace is cluster-scoped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ResourceScope {
    #[default]
    Any,
    Cluster,
    Namespaced,
}

/// A superset of the requests that one policy needs to see of one kind, in one phase.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scope {
    pub phase: Phase,
    pub failure_policy: FailurePolicy,
    /// Group and name are `*` for any. `Binding` stands for both `bindings` and `pods/binding`.
    pub kind: Kind,
    /// Empty for the resource itself, `*` for every subresource.
    pub subresource: Text,
    pub operations: Vec<Operation>,
    pub resource_scope: ResourceScope,
    /// Empty for all. A Namespace goes by its own name. Other cluster-scoped objects pass a list only under
    /// [`ResourceScope::Cluster`].
    pub namespaces: Vec<Glob>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
}

impl Scope {
    fn is_for(&self, kind: &Kind) -> bool {
        [("*", "*"), (&kind.group, "*"), ("*", &kind.name), (&kind.group, &kind.name)]
            .iter()
            .any(|(group, name)| self.kind.is(group, name))
    }

    pub fn covers_new_pods(&self) -> bool {
        self.is_for(&Kind::POD)
            && self.resource_scope != ResourceScope::Cluster
            && self.subresource.is_empty()
            && self.operations.contains(&Operation::Create)
    }

    /// The workloads whose pods it covers. They fail open, since only the pods' own webhooks have to hold.
    pub fn previews(&self) -> impl Iterator<Item = Scope> {
        WORKLOADS.into_iter().filter(|_| self.covers_new_pods()).map(|kind| Scope {
            phase: Phase::Validate,
            failure_policy: FailurePolicy::Ignore,
            kind,
            operations: vec![Operation::Create, Operation::Update],
            object_selector: Selector::default(),
            ..self.clone()
        })
    }

    /// Leaves `Standby` only to the creation of pods. A policy that does not enforce needs no stand-in.
    fn with_standby_apart(self, is_enforced: bool) -> Vec<Scope> {
        let with = |failure_policy, operations| Scope { failure_policy, operations, ..self.clone() };
        let others = || self.operations.iter().copied().filter(|operation| *operation != Operation::Create).collect();
        let mut scopes = match self.failure_policy {
            FailurePolicy::Fail | FailurePolicy::Ignore => return vec![self],
            _ if !is_enforced => vec![with(FailurePolicy::Ignore, self.operations.clone())],
            _ if !self.covers_new_pods() => vec![with(FailurePolicy::Fail, self.operations.clone())],
            _ => vec![with(FailurePolicy::Standby, vec![Operation::Create]), with(FailurePolicy::Fail, others())],
        };
        scopes.retain(|scope| !scope.operations.is_empty());
        scopes
    }

    /// A mutating scope, with an entry that fails open for the updates of pods, which their controllers cannot do
    /// without, and for those in which values are only put back.
    fn with_updates(mut self, is_enforced: bool, catalog: Catalog<'_>) -> Vec<Scope> {
        if self.phase != Phase::Mutate || !self.subresource.is_empty() {
            return vec![self];
        }
        let updates =
            Scope { failure_policy: FailurePolicy::Ignore, operations: vec![Operation::Update], ..self.clone() };
        let is_pod = self.kind.matches(&Kind::POD);
        self.operations
            .retain(|operation| *operation == Operation::Create || (*operation == Operation::Update && !is_pod));
        let needs_updates = is_enforced
            && catalog.facts(&self.kind).has_immutable_parts()
            && !self.operations.contains(&Operation::Update);
        [self]
            .into_iter()
            .chain(needs_updates.then_some(updates))
            .filter(|scope| !scope.operations.is_empty())
            .collect()
    }
}

impl PolicySet {
    /// What has to be registered, without repeats. Includes the updates in which values are put back and the workloads
    /// whose pods it previews.
    pub fn scopes(&self) -> Vec<Scope> {
        let own =
            self.policies.iter().flat_map(|policy| scopes_of(policy).into_iter().map(|scope| (scope, policy.mode)));
        let of_extension = self.extension_scopes().into_iter().map(|scope| (scope, Mode::Enforce));
        let mut scopes = BTreeSet::new();
        for (scope, mode) in own.chain(of_extension) {
            scopes.extend(scope.previews().filter(|_| mode != Mode::Shadow));
            let with_updates = scope.with_updates(mode == Mode::Enforce, self.source_catalog()).into_iter();
            scopes.extend(with_updates.flat_map(|scope| scope.with_standby_apart(mode == Mode::Enforce)));
        }
        scopes.into_iter().collect()
    }

    pub fn extension_scopes(&self) -> Vec<Scope> {
        self.extension.iter().flat_map(|extension| extension.scopes()).collect()
    }

    /// The kinds whose creation some policy judges itself, without the workloads that are only previewed.
    pub fn judged_kinds(&self) -> Vec<Kind> {
        let of_extension = self.extension_scopes().into_iter();
        let scopes = self.policies.iter().flat_map(scopes_of).chain(of_extension);
        let of_creations =
            scopes.filter(|scope| scope.subresource.is_empty() && scope.operations.contains(&Operation::Create));
        of_creations.map(|scope| scope.kind).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The kinds that the policies match or look up, whose schemas therefore matter. They have no version.
    pub fn named_kinds(&self) -> BTreeSet<Kind> {
        let own = self
            .policies
            .iter()
            .flat_map(|policy| policy.matches.kinds.iter().chain(policy.lookups.iter().map(|lookup| &lookup.kind)));
        let of_extension = self.extension_scopes().into_iter().map(|scope| scope.kind);
        own.cloned().chain(of_extension).filter(|kind| !kind.is_wildcard()).map(|kind| kind.unversioned()).collect()
    }

    /// Whether the named policy, or an exception to it, depends on who makes the request.
    pub fn asks_who(&self, name: &str) -> bool {
        let exceptions =
            || self.exceptions.iter().filter(|exception| exception.names(name)).map(|exception| &exception.matches);
        let policy = || self.policy(name).into_iter();
        let mut expressions =
            policy().flat_map(Policy::expressions).chain(exceptions().filter_map(|given| given.when.as_ref()));
        policy()
            .flat_map(Policy::all_matches)
            .chain(exceptions())
            .any(|given| !given.users.is_empty() || !given.groups.is_empty())
            || expressions.any(|code| code.expression.may_read(&["request", "userInfo"]))
    }
}

/// Whether such a request does not carry the object that it is about, so that the API server cannot see its labels.
pub fn lacks_the_parent(kind: &Kind, subresource: &str) -> bool {
    is_pod_request(kind) || !carries_the_object(subresource)
}

/// Those of the policy's own steps and rules.
pub fn scopes_of(policy: &Policy) -> Vec<Scope> {
    let given = &policy.matches;
    let resource_itself = [Text::new()];
    let subresources = if given.subresources.is_empty() { &resource_itself[..] } else { &given.subresources };
    let mut scopes = Vec::new();
    for phase in [Phase::Mutate, Phase::Validate].into_iter().filter(|&phase| takes_part(policy, phase)) {
        for kind in given.kinds.iter().filter(|kind| phase == Phase::Validate || policy.has_steps_for(kind)) {
            let scope = |subresource: &Text, operations: &[Operation]| Scope {
                phase,
                failure_policy: policy.failure_policy,
                kind: kind.clone(),
                subresource: subresource.clone(),
                operations: operations.iter().copied().collect::<BTreeSet<_>>().into_iter().collect(),
                resource_scope: ResourceScope::Any,
                namespaces: given.namespaces.clone(),
                namespace_selector: given.namespace_selector.clone(),
                object_selector: if lacks_the_parent(kind, subresource) {
                    Selector::default()
                } else {
                    given.object_selector.clone()
                },
            };
            // `verify` alone looks at new objects only.
            let is_wanted = |operation: &Operation| {
                phase == Phase::Mutate || !policy.rules.is_empty() || *operation == Operation::Create
            };
            let operations: Vec<Operation> = given.operations.iter().copied().filter(is_wanted).collect();
            scopes.extend(subresources.iter().map(|subresource| scope(subresource, &operations)));
            let writes_containers = || policy.steps.iter().any(|step| step.target == Target::AnyField);
            if (phase == Phase::Validate || writes_containers())
                && kind.matches(&Kind::POD)
                && operations.contains(&Operation::Update)
                && subresources.contains(&Text::new())
            {
                let failure_policy = if phase == Phase::Mutate { FailurePolicy::Ignore } else { policy.failure_policy };
                let of_subresource =
                    |name| Scope { failure_policy, ..scope(&Text::from_static(name), &[Operation::Update]) };
                scopes.extend(UPDATING_POD_SUBRESOURCES.map(of_subresource));
            }
        }
    }
    scopes.retain(|scope| !scope.operations.is_empty());
    scopes
}
