//! The answer to "who says so?".

use std::fmt;
use std::sync::Arc;

use crate::diagnostic::SourceFile;
use crate::message::{Message, Part};
use crate::text::printable;

/// A policy, or a step or rule of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Origin {
    pub policy: Arc<str>,
    pub file: Arc<str>,
    pub line: usize,
}

impl Origin {
    pub fn new(policy: &Arc<str>, file: &SourceFile, offset: usize) -> Self {
        Self { policy: policy.clone(), file: file.path.clone(), line: file.position(offset).0 }
    }
}

/// `policy (file:line)`, or only the name of what stands in no file.
impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.file.is_empty() {
            return write!(formatter, "{}", printable(&self.policy));
        }
        write!(formatter, "{} ({}:{})", printable(&self.policy), printable(&self.file), self.line)
    }
}

impl Part for Origin {
    fn append_to(&self, message: &mut Message) {
        Message::public(self.to_string()).append_to(message);
    }
}
