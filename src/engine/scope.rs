//! Which requests the API server has to send.

use super::Phase;
use crate::glob::Glob;
use crate::json::Text;
use crate::kind::Kind;
use crate::policy::FailurePolicy;
use crate::review::Operation;
use crate::scheduling::Selector;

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
    /// Empty for all. Otherwise no cluster-scoped object matches, except a Namespace by its own name.
    pub namespaces: Vec<Glob>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
}
