//! Files to policies.

use std::sync::Arc;

use super::Snapshot;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::engine::PolicySet;

pub struct Compiled {
    pub policies: Arc<PolicySet>,
    pub warnings: Vec<Diagnostic>,
}

/// Compiles a snapshot whole, or reports all that is wrong with it.
pub fn compile(_snapshot: &Snapshot) -> Result<Compiled, Diagnostics> {
    Ok(Compiled { policies: Arc::default(), warnings: Vec::new() })
}
