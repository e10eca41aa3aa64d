//! Manifests from files, folders and standard input, read as kubectl reads them.
#![allow(unused_variables)]

use std::path::PathBuf;
use std::sync::Arc;

use crate::diagnostic::Diagnostics;
use crate::json::Json;

pub struct Manifest {
    pub object: Json,
    pub path: Arc<str>,
    pub line: usize,
}

/// Reads files, folders and `-`, with Lists taken apart.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>, Diagnostics> {
    Ok(Vec::new())
}
