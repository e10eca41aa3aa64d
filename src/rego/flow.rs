//! Where each value in some Rego comes from. Lowering writes this down, and `typecheck` follows it through schemas.
//!
//! Variables are gone: each use stands for the term that the variable was bound to.

use std::sync::Arc;

use crate::diagnostic::Span;
use crate::json::Json;

/// Following a term recurses over its parts.
const DEEPEST_TERM: usize = 100;

/// A place in a module, by the module's index, or else in the query.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub module: Option<usize>,
    pub start: usize,
    pub end: usize,
}

impl Site {
    pub fn span(&self) -> Span {
        self.start..self.end
    }
}

#[derive(Clone)]
pub struct Term(Arc<(Source, usize)>);

pub enum Source {
    Unknown,
    Input,
    /// Of the function that this stands in.
    Argument(usize),
    Literal(Json, Site),
    Array(Vec<Term>),
    /// An array of any number of such entries.
    List(Term),
    Set(Vec<Term>),
    Object(Vec<(Term, Term)>),
    /// The value under a key, which may be unknown.
    Field(Term, Term),
    /// Any of a collection's keys.
    Key(Term),
    /// The value of a rule, or of a function for these arguments.
    Rule(usize, Vec<Term>),
    /// Operators are builtins too. Each argument comes with its place.
    Builtin(&'static str, Vec<(Term, Site)>),
    /// A comprehension, or the body of an `every`.
    Nested(Body),
}

/// One definition of a rule, or a query.
#[derive(Clone)]
pub struct Body {
    pub statements: Vec<Statement>,
    pub value: Term,
}

#[derive(Clone)]
pub struct Statement {
    pub term: Term,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It has to be defined and not false.
    Condition,
    Negation,
    /// It only has to be defined.
    Binding,
}

impl Term {
    pub fn new(source: Source) -> Self {
        let parts: Vec<&Term> = match &source {
            Source::Unknown | Source::Input | Source::Argument(_) | Source::Literal(..) => Vec::new(),
            Source::Array(parts) | Source::Set(parts) | Source::Rule(_, parts) => parts.iter().collect(),
            Source::Object(fields) => fields.iter().flat_map(|(key, value)| [key, value]).collect(),
            Source::Field(collection, key) => vec![collection, key],
            Source::List(part) | Source::Key(part) => vec![part],
            Source::Builtin(_, arguments) => arguments.iter().map(|(term, _)| term).collect(),
            Source::Nested(body) => {
                body.statements.iter().map(|statement| &statement.term).chain([&body.value]).collect()
            }
        };
        let depth = parts.iter().map(|part| part.0.1 + 1).max().unwrap_or(0);
        Self(Arc::new(if depth > DEEPEST_TERM { (Source::Unknown, 0) } else { (source, depth) }))
    }

    pub fn unknown() -> Self {
        Self::new(Source::Unknown)
    }

    pub fn source(&self) -> &Source {
        &self.0.0
    }

    /// The same for all uses of one variable.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}
