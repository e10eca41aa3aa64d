//! Rego: compiling, limits and builtins. The only user of regorus.
//!
//! Source is parsed (`syntax`), its names are resolved (`symbols`), and it is written out again (`lower`) in a plain
//! subset of Rego on which regorus and OPA agree. That pass also finds what the code can read and call. A `program`
//! is the lowered text of one expression and of the rules that it needs, which `tune` makes cheaper to run.

mod builtins;
mod code;
mod library;
mod limits;
mod lower;
mod program;
mod reach;
mod symbols;
mod syntax;
mod testing;
mod tune;
mod value;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub use builtins::go_pattern;
pub use code::Code;
pub use library::Library;
use program::Program;
use regorus::Value;
pub use testing::{TestOutcome, run_tests};

use crate::json::Json;
use crate::scheduling::fit::Node;

/// An object that outlives a review. What is derived from it is worked out at most once, when first needed.
#[derive(Clone)]
pub struct Document(Arc<Forms>);

#[derive(Default)]
struct Forms {
    json: Json,
    value: OnceLock<Result<Value, Error>>,
    node: OnceLock<Box<Node>>,
}

impl Document {
    pub fn new(json: Json) -> Self {
        Self(Arc::new(Forms { json, ..Forms::default() }))
    }

    pub fn json(&self) -> &Json {
        &self.0.json
    }

    pub fn node(&self) -> &Node {
        self.0.node.get_or_init(|| Node::of(self.json()).into())
    }

    fn value(&self) -> Result<Value, Error> {
        self.0.value.get_or_init(|| value::from_json(self.json())).clone()
    }
}

/// What `cluster.get` and `cluster.list` read. An error ends the evaluation; Rego cannot swallow it.
///
/// A template's `data.inventory` is built from `list`, with a kind's bare name, or `""` for every kind.
pub trait Cluster: Send + Sync {
    fn list(&self, kind: &str, namespace: &str) -> Result<Vec<Document>, Error>;

    fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Document>, Error> {
        Ok(self.list(kind, namespace)?.into_iter().find(|object| object.json().str_at(&["metadata", "name"]) == name))
    }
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

impl Error {
    fn policy(message: impl Into<String>) -> Self {
        Self { message: message.into(), cause: Cause::Policy }
    }

    fn limit(message: impl Into<String>) -> Self {
        Self { message: message.into(), cause: Cause::Limit }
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
            count => Err(Error::policy(format!(
                "the expression has {count} different values; for a list, write a comprehension: `[x | ...]`"
            ))),
        }
    }

    /// Whether it, or a rule that it uses, can read this path under `input`, a part of it or a parent as a whole.
    pub fn may_read(&self, path: &[&str]) -> bool {
        self.0.uses.input.touches(path)
    }

    pub fn reads_all_input(&self) -> bool {
        self.0.uses.input.is_whole
    }

    /// The name of a builtin that it can reach whose result differs between calls (`rand.intn`, `time.now_ns`).
    pub fn unrepeatable_builtin(&self) -> Option<&str> {
        builtins::UNREPEATABLE.into_iter().find(|name| self.0.uses.builtins.contains(name))
    }

    /// Whether it can reach `cluster.get`, `cluster.list` or `data.inventory`.
    pub fn reads_cluster(&self) -> bool {
        builtins::CLUSTER_READS.iter().any(|name| self.0.uses.builtins.contains(name))
    }

    /// The kinds that those name by a literal.
    pub fn cluster_kinds(&self) -> &[String] {
        &self.0.uses.cluster_kinds
    }
}

/// What the evaluations for one review share: the time limit, and input that is already converted.
pub struct Session {
    started: Instant,
    time_limit: Duration,
    converted: value::Memo,
}

impl Session {
    /// Costs next to nothing, as most reviews run no Rego.
    pub fn new(time_limit: Duration) -> Self {
        Self { started: Instant::now(), time_limit, converted: value::Memo::default() }
    }

    /// For policies that do not enforce. They get little time, so that a slow one cannot hold the threads that
    /// enforcing ones need.
    pub fn for_rehearsal(&self) -> Self {
        const PART_OF_THE_TIME: u32 = 8;
        Self::new((self.time_limit / PART_OF_THE_TIME).min(self.time_limit.saturating_sub(self.started.elapsed())))
    }

    /// An error once the review's time is used up, for work outside Rego that a huge object can drag out.
    pub fn check_time(&self) -> Result<(), Error> {
        if self.started.elapsed() < self.time_limit {
            return Ok(());
        }
        Err(Error {
            message: "the review's time is used up: the object is too large for this policy".into(),
            cause: Cause::Limit,
        })
    }

    /// Half of what is left, so that an endless policy leaves time for the others.
    fn time_for_one(&self) -> Duration {
        (self.time_limit.saturating_sub(self.started.elapsed()) / 2).min(limits::LONGEST_EVALUATION)
    }
}

#[cfg(test)]
mod tests;
