//! The policy format.

mod computed;
mod conflicts;
mod document;
mod link;
mod lint;
mod matcher;
mod origin;
mod overlap;
mod path;
mod pitfalls;
pub mod places;
pub mod reader;
mod rule;
pub mod schema;
mod shape;
mod step;
mod values;
mod verb;

pub use computed::{Code, Computed};
pub use document::{Exception, Policy};
pub use link::{Documents, resembles_api_version};
pub use lint::lint;
pub use matcher::Match;
pub use origin::Origin;
pub use path::{Path, Segment};
pub use rule::{PlacementRule, Rule, Test};
pub use step::{Clause, ForEach, LVM_VOLUME_GROUP, OnConflict, REPLICATED_STORAGE_POOL, Step};
pub use values::Entries;
pub use verb::{GroupSource, Target, Verb, VolumeGroups};

use crate::kind::Kind;
use crate::scheduling::Selector;

pub const API_VERSION: &str = "usher.dev/v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mode {
    Enforce,
    Warn,
    Shadow,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Warn => "warn",
            Self::Shadow => "shadow",
        }
    }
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

impl Lookup {
    /// A watch of every object of the kind.
    pub fn of_all(kind: Kind) -> Self {
        Self { kind, selector: Selector::default(), is_watched: true }
    }

    /// Live reads of single objects of the kind.
    pub fn of_single(kind: Kind) -> Self {
        Self { is_watched: false, ..Self::of_all(kind) }
    }
}
