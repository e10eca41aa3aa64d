//! The policy format.

mod check;
mod computed;
mod conflicts;
mod constant_values;
mod document;
pub mod format;
mod link;
mod lint;
mod matcher;
mod node_template;
mod origin;
mod overlap;
mod params;
mod pitfalls;
mod rule;
pub mod settings;
mod split;
mod spread;
mod step;
mod values;
mod verb;

pub use check::{check, pins_without_pools, unused_selectors};
pub use computed::{Code, Computed};
pub use document::{Exception, Heading, Policy};
pub use link::{Documents, document_kinds, resembles_api_version};
pub use lint::lint;
pub use matcher::{Match, Owner};
pub use origin::Origin;
pub use overlap::intersect;
pub use rule::{PlacementRule, Rule, Test};
pub use split::{PART_LABEL, Part, SPLIT_GATE, Split};
pub use spread::Spread;
pub use step::{At, Clause, ForEach, Step};
pub use values::{Entries, NodeAffinity};
pub use verb::{GroupSource, Target, Verb, VolumeGroups, from_pointer};

use crate::catalog::Kind;
use crate::scheduling::Selector;

/// From the strictest to the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mode {
    Enforce,
    Warn,
    Shadow,
}

impl Mode {
    pub fn name(self) -> &'static str {
        format::MODES.iter().find(|(_, mode)| *mode == self).map_or("", |(name, _)| name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FailurePolicy {
    Fail,
    Ignore,
    /// For new pods, `Ignore` while the API server stands in. Otherwise `Fail`.
    Standby,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnConflict {
    Keep,
    Overwrite,
    Deny,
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
