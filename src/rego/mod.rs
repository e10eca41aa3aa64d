//! Rego: compiling, limits and builtins. The only user of regorus.
#![allow(unused_variables)]

use std::sync::Arc;
use std::time::Duration;

use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::json::Json;

/// An object that outlives a review. It is converted for Rego at most once, when first read there.
#[derive(Clone)]
pub struct Document(Arc<Json>);

impl Document {
    pub fn new(json: Json) -> Self {
        Self(Arc::new(json))
    }

    pub fn json(&self) -> &Json {
        &self.0
    }
}

/// What `cluster.get` and `cluster.list` read. An error ends the evaluation; Rego cannot swallow it.
pub trait Cluster: Send + Sync {
    fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Document>, Error>;
    fn list(&self, kind: &str, namespace: &str) -> Result<Vec<Document>, Error>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The code, or the input that it was given.
    Policy,
    /// Time or memory ran out. Another try would only cost as much again.
    Limit,
    /// Cluster data could not be had.
    Cluster,
}

/// One line, without a source excerpt.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub cause: Cause,
}

/// The `.rego` files of a policy source.
#[derive(Default)]
pub struct Library;

impl Library {
    /// Compiles what it can, and reports the rest.
    pub fn compile(files: &[Arc<SourceFile>], problems: &mut Vec<Diagnostic>) -> Self {
        Self
    }

    /// Compiles an expression from a policy. `span` is the YAML scalar that holds `text`, with any quotes.
    pub fn expression(&self, text: &str, file: &Arc<SourceFile>, span: Span) -> Result<Expression, Vec<Diagnostic>> {
        Ok(Expression)
    }
}

pub struct Expression;

impl Expression {
    /// `None` if it is undefined. A set becomes a sorted array. Only what it can read of `input` is converted.
    pub fn evaluate(
        &self,
        input: &Json,
        cluster: Option<Arc<dyn Cluster>>,
        session: &Session,
    ) -> Result<Option<Json>, Error> {
        Ok(None)
    }

    /// Whether it, or a rule that it uses, can read this path under `input`, a part of it or a parent as a whole.
    pub fn may_read(&self, path: &[&str]) -> bool {
        true
    }

    /// The name of a builtin that it can reach whose result differs between calls (`rand.intn`, `time.now_ns`).
    pub fn unrepeatable_builtin(&self) -> Option<&str> {
        None
    }

    /// Whether it can reach `cluster.get` or `cluster.list`.
    pub fn reads_cluster(&self) -> bool {
        false
    }

    /// The kinds that those calls name by a literal.
    pub fn cluster_kinds(&self) -> &[String] {
        &[]
    }
}

/// What the evaluations for one review share: the time limit, and input that is already converted.
pub struct Session;

impl Session {
    /// Costs next to nothing, as most reviews run no Rego.
    pub fn new(time_limit: Duration) -> Self {
        Self
    }
}
