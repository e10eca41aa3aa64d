//! A lowered module's syntax, and edits to its text.

use regorus::unstable::{self as ast, Expr, Literal, LiteralStmt, Query, Rule, RuleHead};

use crate::diagnostic::Span;
use crate::rego::syntax;

/// Before a lowered variable's number, which its written name follows.
pub const VARIABLE_MARK: &str = "__v";

pub struct Draft<'a> {
    text: &'a str,
    pub definitions: Vec<Definition<'a>>,
    /// They do not overlap.
    edits: Vec<(Span, String)>,
    added_rules: String,
}

#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub head: &'a RuleHead,
    /// Without `else`, there is one at most.
    pub bodies: &'a [ast::RuleBody],
}

#[derive(Clone, Copy)]
pub enum SyntaxNode<'a> {
    Statement(&'a LiteralStmt),
    Term(&'a Expr),
}

impl Draft<'_> {
    /// `None` if the pass gives up, or the text has become too deep to parse.
    pub fn rewrite(text: &str, pass: impl FnOnce(&mut Draft<'_>) -> Option<()>) -> Option<String> {
        let module = syntax::verbatim(text, true).ok()?;
        let definitions = Definition::all_in(&module);
        let mut draft =
            Draft { text, definitions: definitions.collect(), edits: Vec::new(), added_rules: String::new() };
        pass(&mut draft)?;
        Some(edited(text, 0..text.len(), draft.edits)? + &draft.added_rules)
    }

    pub fn replace(&mut self, span: Span, text: String) {
        self.edits.push((span, text));
    }

    pub fn insert_after(&mut self, span: &ast::Span, text: &str) {
        self.replace(range(span).end..range(span).end, text.into());
    }

    pub fn add_rule(&mut self, text: &str) {
        self.added_rules.extend([text, "\n"]);
    }

    /// A part of the text as it would be after these edits alone.
    pub fn preview(&self, part: Span, edits: Vec<(Span, String)>) -> Option<String> {
        edited(self.text, part, edits)
    }
}

impl<'a> Draft<'a> {
    pub fn nodes(&self) -> impl Iterator<Item = SyntaxNode<'a>> + use<'a> {
        self.definitions.clone().into_iter().flat_map(Definition::nodes)
    }
}

fn edited(text: &str, part: Span, mut edits: Vec<(Span, String)>) -> Option<String> {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let (mut result, mut done) = (String::with_capacity(part.len()), part.start);
    for (span, replacement) in edits {
        result.extend([text.get(done..span.start)?, &replacement]);
        done = span.end;
    }
    Some(result + text.get(done..part.end)?)
}

pub fn range(span: &ast::Span) -> Span {
    span.start as usize..span.end as usize
}

impl<'a> Definition<'a> {
    pub fn all_in(module: &'a ast::Module) -> impl Iterator<Item = Self> + Clone {
        module.policy.iter().filter_map(|rule| match &**rule {
            Rule::Spec { head, bodies, .. } => Some(Self { head, bodies }),
            Rule::Default { .. } => None,
        })
    }

    /// The name and the number of arguments, if it is a function's.
    pub fn function(self) -> Option<(&'a str, usize)> {
        if let RuleHead::Func { refr, args, .. } = self.head { Some((refr.span().text(), args.len())) } else { None }
    }

    /// The first part of its name.
    pub fn name(self) -> &'a ast::Span {
        let (RuleHead::Func { refr, .. } | RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. }) = self.head;
        syntax::reference(refr).0.span()
    }

    /// All in its bodies, and in its value: a query's is a comprehension.
    pub fn nodes(self) -> impl Iterator<Item = SyntaxNode<'a>> {
        let value = if let RuleHead::Compr { assign, .. } = self.head { assign.as_ref() } else { None };
        let bodies = self.bodies.iter().flat_map(|body| statements(&body.query));
        bodies.chain(value.map(|assign| SyntaxNode::Term(&assign.value))).flat_map(SyntaxNode::all)
    }
}

fn statements(query: &Query) -> impl Iterator<Item = SyntaxNode<'_>> {
    query.stmts.iter().map(SyntaxNode::Statement)
}

impl<'a> SyntaxNode<'a> {
    /// Itself and all within it, each before its own parts.
    pub fn all(self) -> impl Iterator<Item = Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(node.parts().into_iter().rev())))
    }

    pub fn parts(self) -> Vec<Self> {
        let (terms, query): (Vec<&ast::ExprRef>, Option<&Query>) = match self {
            Self::Statement(statement) => match &statement.literal {
                Literal::SomeVars { .. } => (vec![], None),
                Literal::SomeIn { key, value, collection, .. } => {
                    (key.iter().chain([value, collection]).collect(), None)
                }
                Literal::Expr { expr, .. } | Literal::NotExpr { expr, .. } => (vec![expr], None),
                Literal::Every { domain, query, .. } => (vec![domain], Some(query)),
            },
            Self::Term(term) => match term {
                Expr::Array { items, .. } | Expr::Set { items, .. } | Expr::Call { params: items, .. } => {
                    (items.iter().collect(), None)
                }
                Expr::Object { fields, .. } => (fields.iter().flat_map(|(_, key, value)| [key, value]).collect(), None),
                Expr::ArrayCompr { term, query, .. } | Expr::SetCompr { term, query, .. } => (vec![term], Some(query)),
                Expr::ObjectCompr { key, value, query, .. } => (vec![key, value], Some(query)),
                Expr::RefDot { refr, .. } => (vec![refr], None),
                Expr::RefBrack { refr: lhs, index: rhs, .. }
                | Expr::BoolExpr { lhs, rhs, .. }
                | Expr::ArithExpr { lhs, rhs, .. }
                | Expr::BinExpr { lhs, rhs, .. }
                | Expr::AssignExpr { lhs, rhs, .. } => (vec![lhs, rhs], None),
                Expr::UnaryExpr { expr, .. } => (vec![expr], None),
                Expr::Membership { key, value, collection, .. } => {
                    (key.iter().chain([value, collection]).collect(), None)
                }
                _ => (vec![], None),
            },
        };
        terms.into_iter().map(|term| Self::Term(term)).chain(query.into_iter().flat_map(statements)).collect()
    }

    /// The name, if it is a variable or `_`, rather than a rule or `input`.
    pub fn variable(self) -> Option<&'a ast::Span> {
        let Self::Term(Expr::Var { span, .. }) = self else { return None };
        (span.text() == "_" || span.text().starts_with(VARIABLE_MARK)).then_some(span)
    }

    /// The name that it calls, and the whole call.
    pub fn call(self) -> Option<(&'a ast::Span, &'a ast::Span)> {
        if let Self::Term(Expr::Call { fcn, span, .. }) = self { Some((fcn.span(), span)) } else { None }
    }
}
