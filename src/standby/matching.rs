//! `match`, `exclude` and Exceptions in CEL.

use super::cel::{self, Variables, text};
use crate::catalog::workloads::{DAEMON_SET_CONTROLLERS, MIRROR_ANNOTATION, NODE_USER_PREFIX};
use crate::policy::{Exception, Match, Owner, Policy};
use crate::review::handshake::KEY;
use crate::scheduling::{Operator, Selector};

/// What conditions and steps know of the request. A trial sends a PodTemplate, which needs no right to create pods.
pub fn define_request(variables: &mut Variables) {
    let is_trial = variables.define("isTrial", "request.resource.resource == 'podtemplates'");
    let pod = variables.define("pod", format!("{is_trial} ? dyn(object).template : dyn(object)"));
    for map in ["labels", "annotations"] {
        variables.define(map, format!("{pod}.metadata.?{map}.orValue({{}}).transformMap(k, v, k != '{KEY}', v)"));
        variables.define(format!("{map}OfNamespace"), format!("dyn(namespaceObject).metadata.?{map}.orValue({{}})"));
    }
    variables.define("name", format!("{pod}.metadata.?name.orValue({pod}.metadata.?generateName.orValue(''))"));
    let user = variables.define("user", "dyn(request).userInfo.?username.orValue('')");
    let owners = variables.define(
        "owners",
        format!(
            "{pod}.metadata.?ownerReferences.orValue([]).map(o, {{\
             'group': o.apiVersion.contains('/') ? string(o.apiVersion.split('/')[0]) : '', 'kind': string(o.kind), \
             'name': string(o.name), 'controller': string(o.?controller.orValue(false))}})"
        ),
    );
    let is_owned = variables
        .define("isOwnedByADaemonSet", format!("{owners}.exists(o, o.group == 'apps' && o.kind == 'DaemonSet')"));
    variables.define("isDaemonSetPod", format!("{is_owned} && {user} in {}", cel::texts(DAEMON_SET_CONTROLLERS)));
    variables.define(
        "isMirrorPod",
        format!("{user}.startsWith('{NODE_USER_PREFIX}') && '{MIRROR_ANNOTATION}' in variables.annotations"),
    );
    // The API server works out `managedFields` before admission, so what a plugin has added has no manager.
    for (name, field) in [("Tolerations", "tolerations"), ("NodeSelector", "nodeSelector")] {
        let managers = format!("{pod}.metadata.?managedFields.orValue([])");
        let has = variables.define(
            format!("hasOwn{name}"),
            format!("{is_trial} || {managers}.exists(m, m.?fieldsV1[?'f:spec'][?'f:{field}'].hasValue())"),
        );
        variables.define(format!("hasNoOwn{name}"), format!("{managers}.size() > 0 && !{has}"));
    }
}

pub fn exceptions_to<'a>(policy: &'a Policy, exceptions: &'a [Exception]) -> impl Iterator<Item = &'a Exception> {
    exceptions.iter().filter(|each| each.names(policy.heading.name()) && each.matches.may_hold_for_new_pods())
}

/// The policy's exclusions and Exceptions that a new pod can meet.
pub fn exclusions_of<'a>(policy: &'a Policy, exceptions: &'a [Exception]) -> impl Iterator<Item = &'a Match> {
    let own = policy.exclusions.iter().map(|(given, _)| given).filter(|given| given.may_hold_for_new_pods());
    own.chain(exceptions_to(policy, exceptions).map(|exception| &exception.matches))
}

/// Whether the policy applies to the pod with these labels. In a trial all do, once their conditions have been tried.
pub fn define_match(
    variables: &mut Variables,
    name: String,
    policy: &Policy,
    exceptions: &[Exception],
    labels: &str,
) -> String {
    let excluded = cel::any(exclusions_of(policy, exceptions).map(|given| conditions(given, labels)));
    let holds = format!("true in [{} && !{excluded}, variables.isTrial == true]", conditions(&policy.matches, labels));
    // A regular expression costs its length times that of its subject, for each of a user's groups.
    variables.define_costly(name, holds.len() * 10, holds)
}

fn conditions(given: &Match, labels: &str) -> String {
    let globs =
        [(&given.namespaces, "request.namespace"), (&given.names, "variables.name"), (&given.users, "variables.user")];
    let globs = globs.into_iter().filter(|(globs, _)| !globs.is_empty());
    let groups = (!given.groups.is_empty()).then(|| {
        format!("dyn(request).userInfo.?groups.orValue([]).exists(g, {})", cel::matches_any("g", &given.groups))
    });
    let owners = (!given.owners.is_empty())
        .then(|| format!("variables.owners.exists(o, {})", cel::any(given.owners.iter().map(is_owner))));
    let selectors = selects(&given.namespace_selector, "variables.labelsOfNamespace")
        .chain(selects(&given.object_selector, labels));
    cel::all(
        globs.map(|(globs, subject)| cel::matches_any(subject, globs)).chain(groups).chain(owners).chain(selectors),
    )
}

fn is_owner(Owner { group, kind, name }: &Owner) -> String {
    let fields = [("group", group), ("kind", kind)].into_iter();
    let fields = fields.filter_map(|(field, value)| Some(format!("o.{field} == {}", text(value.as_ref()?))));
    cel::all(fields.chain(name.iter().map(|name| cel::matches_any("o.name", [name]))))
}

fn selects(selector: &Selector, labels: &str) -> impl Iterator<Item = String> {
    selector.0.iter().map(move |requirement| {
        let (key, values) = (text(&requirement.key), cel::texts(requirement.values.iter().map(|value| &**value)));
        match requirement.operator {
            Operator::In => format!("{key} in {labels} && {labels}[{key}] in {values}"),
            Operator::NotIn => format!("!({key} in {labels} && {labels}[{key}] in {values})"),
            Operator::DoesNotExist => format!("!({key} in {labels})"),
            // A label selector has neither of the last two.
            Operator::Exists | Operator::Gt | Operator::Lt => format!("{key} in {labels}"),
        }
    })
}
