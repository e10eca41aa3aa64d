//! What the control plane must be able to write while usher is down, under any policies.

use super::target::Target;
use crate::json::Json;

/// Whose requests a row is about, as a regular expression for the user's name.
type Writers = &'static str;

const ANYONE: Writers = ".*";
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
enum Resources {
    /// A group and a plural, which may be `*`, with any subresource.
    Named(&'static str, &'static str),
    Subresource(&'static str),
    /// All but [`PLACED_FOR_GOOD`].
    ClusterScoped,
}

/// These cannot be changed once they are stored without their volume groups, and nothing waits for them.
const PLACED_FOR_GOOD: [(&str, &str); 2] = [("storage.k8s.io", "storageclasses"), (crate::kind::DECKHOUSE, "*")];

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
    fn rows(self) -> impl Iterator<Item = (Writers, &'static [Resources])> {
        EXEMPT.into_iter().filter(move |(own, ..)| *own == self).map(|(_, writers, resources)| (writers, resources))
    }

    /// If not, the API server is spared the condition.
    pub fn may_apply_to(self, target: &Target) -> bool {
        self.rows().flat_map(|(_, resources)| resources).any(|resources| resources.may_include(target))
    }

    /// CEL that holds for the exempt requests.
    pub fn expression(self) -> String {
        let row = |(writers, resources): (Writers, &[Resources])| {
            let resources = any(resources.iter().map(|resources| resources.expression()));
            match writers {
                ANYONE => resources,
                _ => format!("{resources} && {USER}.matches({})", Json::from(format!("^({writers})$"))),
            }
        };
        any(self.rows().map(row))
    }
}

const USER: &str = "(has(request.userInfo.username) ? request.userInfo.username : '')";

impl Resources {
    fn may_include(self, target: &Target) -> bool {
        let is_within =
            |(group, plural): &(&str, &str)| target.group == *group && ["*", &target.plural].contains(plural);
        match self {
            Self::Named(group, "*") => target.only_kind.is_none() && ["*", group].contains(&target.group.as_str()),
            Self::Named(group, plural) => target.may_be(group, plural),
            Self::Subresource(name) => ["*", name].contains(&target.subresource.as_str()),
            Self::ClusterScoped => target.scope != "Namespaced" && !PLACED_FOR_GOOD.iter().any(is_within),
        }
    }

    fn expression(self) -> String {
        match self {
            Self::Named(group, "*") => format!("request.resource.group == '{group}'"),
            Self::Named(group, plural) => {
                format!("request.resource.resource == '{plural}' && request.resource.group == '{group}'")
            }
            Self::Subresource(name) => format!("has(request.subResource) && request.subResource == '{name}'"),
            Self::ClusterScoped => {
                let others = PLACED_FOR_GOOD.map(|(group, plural)| Self::Named(group, plural).expression());
                format!("!has(request.namespace) && !{}", any(others))
            }
        }
    }
}

fn any(alternatives: impl IntoIterator<Item = String>) -> String {
    format!("({})", Vec::from_iter(alternatives).join(" || "))
}
