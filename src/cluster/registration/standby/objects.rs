//! The API server's own policies and their bindings, which stand in for usher.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::super::region::{Key, Region};
use super::super::{NAME, Registration, cel, plan};
use crate::catalog::Kind;
use crate::catalog::requests::SYSTEM_NAMESPACES;
use crate::cluster::api::new_object;
use crate::cluster::rbac_rule::rule;
use crate::engine::{NAMESPACE_NAME_LABEL, Phase, PolicySet, Scope};
use crate::json::Json;
use crate::policy::FailurePolicy;
use crate::standby::{self, TRIAL, Variable};
use crate::text::short_digest;

pub const GROUP: &str = "admissionregistration.k8s.io";
pub const MUTATING_POLICY: &str = "MutatingAdmissionPolicy";
const VALIDATING_POLICY: &str = "ValidatingAdmissionPolicy";
/// Those that have the mutating policy, the newest first.
pub const VERSIONS: [&str; 2] = ["v1", "v1beta1"];
const TRIAL_BINDING: &str = "usher-trial";

pub fn mutating_policy_kinds() -> [Kind; 2] {
    VERSIONS.map(|version| Kind { group: GROUP.into(), version: version.into(), name: MUTATING_POLICY.into() })
}

/// For the ClusterRole. As with the webhooks, usher may not create the objects.
pub fn standby_rules() -> [Json; 2] {
    let plurals = [
        "mutatingadmissionpolicies",
        "mutatingadmissionpolicybindings",
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ];
    let [_, bindings, ..] = plurals;
    [(&plurals[..], NAME), (&[bindings][..], TRIAL_BINDING)]
        .map(|(plurals, name)| rule(GROUP, plurals, &["get", "update"], Some(name)))
}

/// For the Role in usher's own namespace.
pub fn trial_rule() -> Json {
    rule("", &["podtemplates"], &["create"], None)
}

pub struct StandbyObjects {
    /// The requests for which they stand in.
    pub scopes: BTreeSet<Scope>,
    pub fingerprint: String,
    /// Each one's kind, name and spec. The policies come last, so that their fingerprint vouches for the bindings too.
    specs: Vec<(String, &'static str, Json)>,
}

impl StandbyObjects {
    /// `None` if no policy stands by. Every field that the API server would default is given, so that a stored object
    /// compares equal.
    pub fn new(set: &PolicySet, registration: &Registration, trial_namespace: &str) -> Option<Self> {
        let policies = Some(standby::policies_of(set)).filter(|policies| !policies.is_empty())?;
        let scopes = set.scopes().into_iter().filter(|scope| scope.failure_policy == FailurePolicy::Standby);
        let (scopes, excluded) = (BTreeSet::from_iter(scopes), registration.all_excluded());
        // A pod's labels do not narrow them: another webhook may yet add the label by which usher is called.
        let hull = |is_wanted: fn(&Scope) -> bool| {
            let regions =
                scopes.iter().filter(|scope| is_wanted(scope)).filter_map(|scope| Region::from_scope(scope, &excluded));
            let regions =
                Vec::from_iter(regions.map(|region| region.without(|key| matches!(key, Key::ObjectLabel(_)))));
            (!regions.is_empty()).then(|| Region::hull(&Region::merged(regions.into_iter().collect())))
        };
        let (of_steps, of_all) = (hull(|scope| scope.phase == Phase::Mutate), hull(|_| true));
        let condition = |region: &Option<Region>| {
            let excluded = Vec::from_iter(excluded.iter().map(|name| standby::text(name))).join(", ");
            let patterns = region.as_ref().map_or(Some("false".into()), cel::patterns).unwrap_or("true".into());
            let is_trial = format!(
                "request.namespace == {} && object.metadata.?name.orValue('') == '{TRIAL}' && request.dryRun",
                standby::text(trial_namespace)
            );
            format!(
                "request.resource.resource == 'podtemplates' ? {is_trial} : !(request.namespace in [{excluded}]) && {patterns}"
            )
        };
        let [namespaces, _] = plan::selectors(&of_steps.clone().unwrap_or_default(), &excluded);
        let specs = |fingerprint: &str| {
            let compiled = standby::compile(&policies, set.exceptions(), fingerprint);
            let binding = |resource, namespaces| json!({"policyName": NAME, "matchResources": resources(&[resource], namespaces)});
            let specs = [
                (MUTATING_POLICY, "Binding", TRIAL_BINDING, binding("podtemplates", json!({}))),
                (MUTATING_POLICY, "Binding", NAME, binding("pods", json!(namespaces))),
                (VALIDATING_POLICY, "Binding", NAME, json!({"policyName": NAME, "validationActions": ["Deny"]})),
                (
                    VALIDATING_POLICY,
                    "",
                    NAME,
                    policy_spec(VALIDATING_POLICY, &condition(&of_all), &compiled.validating),
                ),
                (MUTATING_POLICY, "", NAME, policy_spec(MUTATING_POLICY, &condition(&of_steps), &compiled.mutating)),
            ];
            Vec::from(specs.map(|(kind, suffix, name, spec)| (format!("{kind}{suffix}"), name, Json::from(spec))))
        };
        let text: String = specs("").iter().map(|(.., spec)| spec.to_string()).collect();
        let fingerprint = short_digest(&text, 8);
        let specs = specs(&fingerprint);
        Some(Self { scopes, fingerprint, specs })
    }

    /// `version` is that of the mutating policy and its bindings.
    pub fn manifests(&self, version: &str) -> Vec<Json> {
        self.specs.iter().map(|(kind, name, spec)| manifest(kind, name, spec.clone(), version)).collect()
    }

    pub fn are(&self, stored: &[Option<Json>]) -> bool {
        self.specs
            .iter()
            .map(|(.., spec)| Some(spec))
            .eq(stored.iter().map(|object| Some(object.as_ref()?.field("spec"))))
    }
}

/// The two policies as they are while nothing stands by. The mutating one goes first, as the other guards it.
pub fn disarmed(version: &str) -> [Json; 2] {
    [MUTATING_POLICY, VALIDATING_POLICY]
        .map(|kind| manifest(kind, NAME, policy_spec(kind, "false", &[]).into(), version))
}

fn manifest(kind: &str, name: &str, spec: Json, version: &str) -> Json {
    let version = if kind.starts_with(MUTATING_POLICY) { version } else { "v1" };
    let mut object = new_object(&format!("{GROUP}/{version}"), kind, "", name);
    object.set_at(&["spec"], spec);
    object
}

/// The chart has all of this but `matchConditions` and `variables`.
fn policy_spec(kind: &str, condition: &str, variables: &[Variable]) -> Value {
    let outside = json!({"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": SYSTEM_NAMESPACES});
    let common = [
        ("failurePolicy", json!("Fail")),
        ("matchConstraints", resources(&["pods", "podtemplates"], json!({"matchExpressions": [outside]}))),
        ("matchConditions", json!([{"name": "stands-by", "expression": condition}])),
    ];
    let own = match kind {
        MUTATING_POLICY => vec![
            ("reinvocationPolicy", json!("IfNeeded")),
            ("mutations", json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": standby::MUTATION}}])),
        ],
        _ => vec![(
            "validations",
            json!([{"expression": standby::VALIDATION, "messageExpression": standby::MESSAGE, "reason": "Forbidden"}]),
        )],
    };
    // A validating policy may mention `variables` only if it has one. Their names are keys there, so this one is the chart's.
    let declared = (kind == VALIDATING_POLICY).then(|| json!({"name": "declared", "expression": "true"}));
    let variables = variables.iter().map(|each| json!({"name": each.name, "expression": each.expression}));
    let variables = Vec::from_iter(declared.into_iter().chain(variables));
    common.into_iter().chain(own).chain((!variables.is_empty()).then(|| ("variables", variables.into()))).collect()
}

fn resources(plurals: &[&str], namespaces: Value) -> Value {
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": plurals, "scope": "*"});
    json!({"resourceRules": [rule], "namespaceSelector": namespaces, "objectSelector": {}, "matchPolicy": "Equivalent"})
}
