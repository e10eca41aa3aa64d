//! Rego: compiling, limits and builtins. The only user of regorus.
//!
//! Source is parsed (`syntax`), its names are resolved (`symbols`), and it is written out again (`lower`) in a plain
//! subset of Rego on which regorus and OPA agree. A `program` is the lowered text of one expression and of the rules
//! that it needs, which `tune` makes cheaper to run. `reach` finds what it can read, and `cache` keeps things by that.

mod builtins;
mod bytes;
mod cache;
mod code;
mod deep;
mod draft;
pub mod flow;
mod library;
mod limits;
mod lookups;
mod lower;
mod program;
mod reach;
mod regorus_error;
mod replaced;
mod safety;
mod secret_data;
mod session;
mod symbols;
mod syntax;
mod testing;
mod tune;
mod value;

use std::sync::Arc;

pub use builtins::go_pattern;
pub use builtins::operators::IN;
pub use cache::Cache;
pub use code::Code;
pub use library::Library;
pub use lower::INPUT_ROOTS;
use program::Program;
pub use session::{Session, WORK_LIMIT};
pub use testing::{TestOutcome, run_tests};

use crate::cached_object::CachedObject;
use crate::json::Json;
use crate::message::Message;

/// What `cluster.get` and `cluster.list` read. An error ends the evaluation; Rego cannot swallow it.
///
/// A template's `data.inventory` is built from `list`, with a kind's bare name, or `""` for every kind.
pub trait Cluster: Send + Sync {
    fn list(&self, kind: &str, namespace: &str) -> Result<Vec<CachedObject>, Error>;

    fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<CachedObject>, Error> {
        Ok(self.list(kind, namespace)?.into_iter().find(|object| object.json().str_at(&["metadata", "name"]) == name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The code, or the input that it was given.
    Policy,
    /// Rules and functions call each other more deeply than regorus can follow.
    Depth,
    /// It has used up its processor time.
    Time,
    /// It needs too much memory, or an argument is too large.
    Size,
    /// Other reviews have taken the time or the memory that it was allowed.
    Overloaded,
    /// Cluster data could not be had.
    Cluster,
}

/// One line, without a source excerpt.
#[derive(Clone, Debug)]
pub struct Error {
    pub message: Message,
    pub cause: Cause,
}

impl Error {
    pub fn policy(message: impl Into<Message>) -> Self {
        Self { message: message.into(), cause: Cause::Policy }
    }

    fn too_large(message: Message) -> Self {
        Self { message, cause: Cause::Size }
    }

    fn out_of_time() -> Self {
        Self { message: "Rego ran out of time".into(), cause: Cause::Time }
    }

    fn overloaded() -> Self {
        Self { message: "usher is too busy to evaluate it".into(), cause: Cause::Overloaded }
    }
}

/// A query: one expression, or several statements, of which the last gives the value.
pub struct Expression(Arc<Program>);

impl Expression {
    /// The result as a condition or as messages; `None` if it is undefined. A set becomes a sorted array.
    ///
    /// Of several solutions, `false` counts only if all are false, and `true` only if none has another value. Several
    /// other values become one array, into which arrays and sets are flattened.
    pub fn evaluate(
        &self,
        input: &Json,
        cluster: Option<Arc<dyn Cluster>>,
        session: &Session,
    ) -> Result<Option<Json>, Error> {
        let mut solutions = self.0.solutions(input, cluster, session)?;
        for weaker in [false, true] {
            if solutions.len() > 1 {
                solutions.retain(|solution| solution.as_bool() != Some(weaker));
            }
        }
        if solutions.len() <= 1 {
            return Ok(solutions.pop());
        }
        let entries = |each: &Json| if each.is_array() { each.items().to_vec() } else { vec![each.clone()] };
        Ok(Some(solutions.iter().flat_map(entries).collect()))
    }

    /// The result as a value, for which several different solutions are an error.
    pub fn value(
        &self,
        input: &Json,
        cluster: Option<Arc<dyn Cluster>>,
        session: &Session,
    ) -> Result<Option<Json>, Error> {
        let mut solutions = self.0.solutions(input, cluster, session)?;
        match solutions.len() {
            0 | 1 => Ok(solutions.pop()),
            count => Err(Error::policy(Message::new(
                "the expression has {} different values; for a list, write a comprehension: `[x | ...]`",
                &[&count],
            ))),
        }
    }

    /// Whether it, or a rule that it uses, can read this path under `input`, a part of it or a parent as a whole.
    pub fn may_read(&self, path: &[&str]) -> bool {
        self.0.reaches().input.touches(path)
    }

    /// The fields that it, or a rule that it uses, names directly under this path under `input`.
    pub fn fields_under(&self, path: &[&str]) -> impl Iterator<Item = &str> + use<'_> {
        self.0.reaches().input.fields_under(path)
    }

    /// Where the values of the query come from.
    pub fn flow(&self) -> &[flow::Body] {
        &self.0.flow
    }

    /// The same for a rule or function that the flow names.
    pub fn flow_of_rule(&self, id: usize) -> &[flow::Body] {
        self.0.rules.lowered.get(id).map_or(&[], |rule| &rule.flow)
    }

    /// The module that a site in the flow names.
    pub fn module(&self, index: usize) -> Option<&Code> {
        self.0.rules.codes.get(index)
    }

    pub fn reads_all_input(&self) -> bool {
        self.0.reaches().input.is_whole
    }

    /// The name of a builtin that it can reach whose result differs between calls (`rand.intn`, `time.now_ns`).
    pub fn unrepeatable_builtin(&self) -> Option<&str> {
        builtins::UNREPEATABLE.into_iter().find(|name| self.0.uses.builtins.contains(name))
    }

    /// Whether it can reach `cluster.get`, `cluster.list` or `data.inventory`.
    pub fn reads_cluster(&self) -> bool {
        builtins::CLUSTER_READS.iter().any(|name| self.0.uses.builtins.contains(name))
    }

    /// Whether it can be given a Secret by one of those.
    pub fn may_read_secrets(&self) -> bool {
        self.0.uses.may_read_secrets
    }

    /// The kinds that those name by a literal.
    pub fn cluster_kinds(&self) -> &[String] {
        &self.0.uses.cluster_kinds
    }
}

#[cfg(test)]
mod tests;
