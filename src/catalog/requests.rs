//! Which requests reach usher, and what they carry. The control plane must be able to write some things while usher
//! is down, under any policies.

use super::kind::Kind;
use super::volume_groups::DECKHOUSE;
use crate::rego::go_pattern;

/// No registration covers these.
pub const SYSTEM_NAMESPACES: [&str; 2] = ["kube-node-lease", "kube-system"];

/// The subresources that change what a pod runs, and so count as an update of the pod.
pub const UPDATING_POD_SUBRESOURCES: [&str; 2] = ["ephemeralcontainers", "resize"];

/// Whether a request for this subresource carries the object itself.
pub fn carries_the_object(subresource: &str) -> bool {
    ["", "approval", "ephemeralcontainers", "finalize", "resize", "status"].contains(&subresource)
}

/// Whether this kind is only ever a request about a pod, and never stored.
pub fn is_pod_request(kind: &Kind) -> bool {
    kind.matches(&Kind::BINDING) || kind.matches(&Kind::EVICTION)
}

/// Whose requests a row is about, as a regular expression for the user's name.
pub type Writers = &'static str;

pub const ANYONE: Writers = ".*";
const API_SERVER: Writers = "system:apiserver";
const NODES: Writers = "system:node:.*";
/// With nodes that are joining, and with add-ons such as network plugins and storage drivers.
const CONTROL_PLANE: Writers = "\
    system:(node:.*|bootstrap:.*|kube-.*|cloud-controller-manager|serviceaccount:kube-system:.*)|eks:.*";
/// Kubernetes' controllers that keep a namespace in working order, and write nothing that a tenant has chosen.
const HOUSEKEEPING: Writers = "\
    system:(kube-controller-manager|serviceaccount:kube-system:(bootstrap-signer|root-ca-cert-publisher\
    |(service-account|endpoint|endpointslice|endpointslicemirroring)-controller))";

#[derive(Clone, Copy)]
pub enum Resources {
    /// A group and a plural, which may be `*`, with any subresource.
    Named(&'static str, &'static str),
    Subresource(&'static str),
    /// All but [`PLACED_FOR_GOOD`].
    ClusterScoped,
}

/// These cannot be changed once they are stored without their volume groups, and nothing waits for them.
pub const PLACED_FOR_GOOD: [(&str, &str); 2] = [("storage.k8s.io", "storageclasses"), (DECKHOUSE, "*")];

#[derive(Clone, Copy, PartialEq)]
pub enum Exemption {
    /// usher is never called, as even waiting for its timeout would do harm.
    NotSent,
    /// usher judges the request while it is up, under `failurePolicy: Ignore`.
    FailsOpen,
}

const EXEMPT: [(Exemption, Writers, &[Resources]); 7] = {
    use Exemption::*;
    use Resources::*;
    [
        // Token and access reviews store nothing, and every other request may depend on them.
        (NotSent, ANYONE, &[Named("authentication.k8s.io", "*"), Named("authorization.k8s.io", "*")]),
        // Nodes must register, and leaders must renew.
        (NotSent, CONTROL_PLANE, &[Named("", "nodes"), Named("coordination.k8s.io", "leases")]),
        // The API server writes these to start, and within other requests: an IPAddress for each Service, for one.
        (
            NotSent,
            API_SERVER,
            &[
                ClusterScoped,
                Named("", "configmaps"),
                Named("", "endpoints"),
                Named("", "namespaces"),
                Named("", "services"),
                Named("coordination.k8s.io", "leases"),
                Named("discovery.k8s.io", "endpointslices"),
            ],
        ),
        // A node joins with a certificate request and a CSINode, and its pods need volumes and attachments.
        (FailsOpen, CONTROL_PLANE, &[ClusterScoped, Named("", "namespaces"), Subresource("status")]),
        (FailsOpen, CONTROL_PLANE, &[Named("", "events"), Named("events.k8s.io", "events")]),
        (FailsOpen, NODES, &[Subresource("token")]),
        (
            FailsOpen,
            HOUSEKEEPING,
            &[
                Named("", "configmaps"),
                Named("", "endpoints"),
                Named("", "serviceaccounts"),
                Named("discovery.k8s.io", "endpointslices"),
            ],
        ),
    ]
};

impl Exemption {
    pub fn rows(self) -> impl Iterator<Item = (Writers, &'static [Resources])> {
        EXEMPT.into_iter().filter(move |(own, ..)| *own == self).map(|(_, writers, resources)| (writers, resources))
    }
}

/// Why the API server never calls usher for this user's requests for the kind, if it does not.
pub fn why_never_sent(kind: &Kind, user: &str, is_namespaced: bool) -> Option<&'static str> {
    if kind.group == "admissionregistration.k8s.io" && kind.is_built_in() {
        return Some("the API server shows no webhook its own admission configuration");
    }
    let plural = kind.conventional_resource();
    let is_it = |group: &str, own: &str| kind.group == group && ["*", &plural].contains(&own);
    let includes = |resources: &Resources| match *resources {
        Resources::Named(group, own) => is_it(group, own),
        Resources::Subresource(_) => false,
        Resources::ClusterScoped => !is_namespaced && !PLACED_FOR_GOOD.iter().any(|(group, own)| is_it(group, own)),
    };
    let is_writer =
        |writers: Writers| go_pattern(&format!("^({writers})$")).is_some_and(|pattern| pattern.is_match(user));
    let mut rows = Exemption::NotSent.rows().filter(|(_, resources)| resources.iter().any(includes));
    rows.find_map(|(writers, _)| match writers {
        ANYONE => {
            Some("every other request may depend on token and access reviews, so usher is not registered for them")
        }
        _ => {
            (!user.is_empty() && is_writer(writers)).then_some("nodes and the control plane write these without usher")
        }
    })
}
