//! One finding of an audit.

use crate::engine::{Finding, FindingKind};
use crate::message::Audience;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    Violation,
    Error,
    MissingChange,
    /// The object has it, and no policy gives it any more.
    StaleChange,
    SplitDrift,
}

impl Category {
    pub fn name(self) -> &'static str {
        match self {
            Self::Violation => "violation",
            Self::Error => "error",
            Self::MissingChange => "missing-change",
            Self::StaleChange => "stale-change",
            Self::SplitDrift => "split-drift",
        }
    }
}

pub struct Row {
    pub finding: Finding,
    pub category: Category,
    /// The policy asks who made the object, which is not on record.
    pub is_uncertain: bool,
}

impl Row {
    /// `None` for a mere remark to the client.
    pub fn new(is_uncertain: bool, finding: Finding) -> Option<Self> {
        let category = match finding.kind {
            FindingKind::Violation => Category::Violation,
            FindingKind::Change => Category::MissingChange,
            FindingKind::Error | FindingKind::MissingContext => Category::Error,
            FindingKind::Warning | FindingKind::Forecast => return None,
        };
        Some(Self { finding, category, is_uncertain })
    }

    pub fn message(&self) -> String {
        let lead = if self.category == Category::MissingChange { "would have " } else { "" };
        let doubt = if self.is_uncertain { " (depends on who created it)" } else { "" };
        format!("{lead}{}{doubt}", self.finding.message.shown_to(Audience::Anyone))
    }
}
