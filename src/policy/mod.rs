//! The policy format.

mod origin;

pub use origin::Origin;

use crate::kind::Kind;
use crate::scheduling::Selector;

pub const API_VERSION: &str = "usher.dev/v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mode {
    Enforce,
    Warn,
    Shadow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

/// Objects that a policy reads from the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lookup {
    pub kind: Kind,
    /// Objects outside it need not be cached. The engine applies each policy's own selector to what it reads.
    pub selector: Selector,
    /// False where single live reads do and a cache would be large: the pod of a Binding.
    pub is_watched: bool,
}
