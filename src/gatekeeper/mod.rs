//! Gatekeeper's templates, constraints and mutators, behind the engine's [`Extension`] trait.
#![allow(unused_variables)]

use std::sync::Arc;

use crate::diagnostic::{Diagnostic, SourceFile};
use crate::engine::Extension;
use crate::yaml::Node;

/// Whether a document with this `apiVersion` is for [`load`].
pub fn owns(api_version: &str) -> bool {
    api_version.split('/').next().is_some_and(|group| group.ends_with(".gatekeeper.sh"))
}

/// Compiles all of a source's Gatekeeper documents. `None` if there is no policy among them.
pub fn load(documents: &[(Arc<SourceFile>, Node)], problems: &mut Vec<Diagnostic>) -> Option<Box<dyn Extension>> {
    None
}
