//! The definitions of a set often start alike: take each container, unless a function exempts it. That start becomes a
//! rule, which lists its solutions once for all of them.

use std::collections::BTreeMap;

use regorus::unstable::{AssignOp, Expr, Literal, LiteralStmt, RuleHead};

use crate::diagnostic::Span;
use crate::rego::builtins::operators::COLLECTED;
use crate::rego::draft::{Definition, Draft, SyntaxNode, VARIABLE_MARK, range};
use crate::rego::syntax::{self, Step};

/// Statements up to the first call in a loop. They bind all their variables themselves, whatever follows them, and
/// only to parts of values that exist anyway, so that a list of their solutions is small.
struct Start<'a> {
    statements: &'a [LiteralStmt],
    variables: Vec<&'a str>,
}

pub fn share(draft: &mut Draft<'_>) {
    let mut alike: BTreeMap<String, Vec<Start<'_>>> = BTreeMap::new();
    for start in draft.definitions.iter().copied().filter_map(Start::find) {
        if let Some(solutions) = start.solutions(draft) {
            alike.entry(solutions).or_default().push(start);
        }
    }
    for (id, (solutions, starts)) in alike.into_iter().filter(|(_, starts)| starts.len() > 1).enumerate() {
        draft.add_rule(&format!("start{id} := {solutions}"));
        for start in starts {
            draft.replace(start.span(), format!("[{}] = start{id}[_]", start.variables.join(", ")));
        }
    }
}

impl<'a> Start<'a> {
    fn find(definition: Definition<'a>) -> Option<Self> {
        let (RuleHead::Set { .. }, [body]) = (definition.head, definition.bodies) else { return None };
        let (mut variables, mut is_in_loop) = (Vec::new(), false);
        for (position, statement) in body.query.stmts.iter().enumerate() {
            if let Some((variable, indices)) = assignment(statement) {
                is_in_loop |= indices.contains(&"_");
                for name in indices.into_iter().chain([variable]) {
                    if name != "_" && !variables.contains(&name) {
                        variables.push(name);
                    }
                }
            }
            let nodes = || SyntaxNode::Statement(statement).all();
            let is_known = |name: &str| variables.contains(&name) || name == "_";
            if !nodes().filter_map(SyntaxNode::variable).all(|name| is_known(name.text())) {
                return None;
            }
            // regorus may put a `walk` off until after later statements.
            if nodes().filter_map(SyntaxNode::call).any(|(name, _)| name.text() == "walk") {
                return None;
            }
            if is_in_loop && nodes().any(|node| node.call().is_some()) {
                return Some(Self { statements: body.query.stmts.get(..=position)?, variables });
            }
        }
        None
    }

    fn span(&self) -> Span {
        let spans = self.statements.iter().map(|statement| range(&statement.span));
        spans.reduce(|first, last| first.start..last.end).unwrap_or_default()
    }

    /// A comprehension, with the variables numbered so that it reads the same for all starts that are alike.
    fn solutions(&self, draft: &Draft<'_>) -> Option<String> {
        let numbered = |position: usize| format!("{VARIABLE_MARK}{position:07}");
        let renamed = |statement: &LiteralStmt| {
            let edits =
                SyntaxNode::Statement(statement).all().filter_map(SyntaxNode::variable).filter_map(|variable| {
                    Some((range(variable), numbered(self.variables.iter().position(|name| *name == variable.text())?)))
                });
            draft.preview(range(&statement.span), edits.collect())
        };
        let body: Vec<String> = self.statements.iter().map(renamed).collect::<Option<_>>()?;
        let row: Vec<String> = (0..self.variables.len()).map(numbered).collect();
        Some(format!("[[{}] | {}; {COLLECTED}(0)]", row.join(", "), body.join("; ")))
    }
}

/// Of `x := a.b[i][_]`, the variables that it binds if nothing else has: `x`, and those that are a whole index.
fn assignment(statement: &LiteralStmt) -> Option<(&str, Vec<&str>)> {
    let Literal::Expr { expr, .. } = &statement.literal else { return None };
    let Expr::AssignExpr { op: AssignOp::ColEq, lhs, rhs, .. } = &**expr else { return None };
    let (Expr::Var { .. }, steps) = syntax::reference(rhs) else { return None };
    let indices = steps.into_iter().filter_map(|step| match step {
        Step::Index(index) => Some(SyntaxNode::Term(index).variable()?.text()),
        Step::Key(_) => None,
    });
    Some((SyntaxNode::Term(lhs).variable()?.text(), indices.collect()))
}
