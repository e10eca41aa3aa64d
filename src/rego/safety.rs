//! Finds a variable that gets its value in no order of a body's statements, such as `x` in `x = y + 1; y = x + 1`.
//! regorus would print a note on standard error, load the code, and fail on each request.

use std::collections::BTreeSet;

use regorus::unstable::{Expr, Literal, Query, RuleHead};

use super::draft::{Draft, SyntaxNode, range};

type Names<'a> = BTreeSet<&'a str>;

/// Its name in the lowered module, after the offset of a statement that needs it.
pub fn unsafe_variable(lowered: &str) -> Option<(usize, String)> {
    let mut found = None;
    Draft::rewrite(lowered, |draft| {
        found = draft.definitions.iter().find_map(|definition| {
            let (arguments, value) = match definition.head {
                RuleHead::Func { args, .. } => (&args[..], None),
                RuleHead::Compr { assign, .. } => (&[][..], assign.as_ref().map(|assign| &*assign.value)),
                RuleHead::Set { .. } => (&[][..], None),
            };
            let bound: Names = arguments.iter().flat_map(|argument| variables(SyntaxNode::Term(argument))).collect();
            let of_query = value.and_then(|value| body_of(SyntaxNode::Term(value)));
            definition
                .bodies
                .iter()
                .map(|body| &*body.query)
                .chain(of_query)
                .find_map(|body| check(body, bound.clone()))
        });
        None
    });
    found
}

/// One way to run a statement.
#[derive(Default)]
struct Binding<'a> {
    needs: Names<'a>,
    /// By standing in an index, which the rest of the statement can use.
    loops_over: Names<'a>,
    binds: Names<'a>,
    /// Comprehensions and `every`, which wait for the variables that they share with the body.
    closures: Vec<SyntaxNode<'a>>,
}

fn check<'a>(body: &'a Query, mut bound: Names<'a>) -> Option<(usize, String)> {
    let mut waiting: Vec<(usize, Vec<Binding>)> = Vec::new();
    for statement in &body.stmts {
        let offset = range(&statement.span).start;
        waiting.extend(bindings(SyntaxNode::Statement(statement)).into_iter().map(|bindings| (offset, bindings)));
    }
    let all = || waiting.iter().filter_map(|(_, bindings)| bindings.first());
    let own: Names = all().flat_map(|way| [&way.needs, &way.loops_over, &way.binds]).flatten().copied().collect();
    let closures: Vec<SyntaxNode> = all().flat_map(|way| way.closures.iter().copied()).collect();
    let missing = |way: &Binding<'a>, bound: &Names<'a>| {
        let shared = way.closures.iter().flat_map(|closure| variables(*closure)).filter(|name| own.contains(name));
        way.needs.iter().copied().chain(shared).find(|name| !bound.contains(name) && !way.loops_over.contains(name))
    };
    while let Some(count) = Some(waiting.len()).filter(|count| *count > 0) {
        waiting.retain(|(_, bindings)| {
            let ready = bindings.iter().find(|way| missing(way, &bound).is_none());
            ready.inspect(|way| bound.extend(way.binds.iter().chain(&way.loops_over))).is_none()
        });
        if let Some((offset, bindings)) = waiting.first().filter(|_| waiting.len() == count) {
            return Some((*offset, missing(bindings.first()?, &bound)?.into()));
        }
    }
    closures.into_iter().find_map(|closure| {
        let mut bound = bound.clone();
        if let SyntaxNode::Statement(statement) = closure
            && let Literal::Every { key, value, .. } = &statement.literal
        {
            bound.extend(key.iter().chain([value]).map(|name| name.text()));
        }
        check(body_of(closure)?, bound)
    })
}

/// For each part of a statement that can run by itself, the bindings to run it.
fn bindings(node: SyntaxNode<'_>) -> Vec<Vec<Binding<'_>>> {
    let SyntaxNode::Statement(statement) = node else { return Vec::new() };
    let mut way = Binding::default();
    statement.with_mods.iter().for_each(|modifier| way.add(&modifier.r#as, false));
    match &statement.literal {
        Literal::Expr { expr, .. } => match &**expr {
            Expr::AssignExpr { lhs, rhs, .. } => return unifications(lhs, rhs),
            Expr::Call { fcn, params, .. } if fcn.span().text() == "walk" => {
                params.iter().enumerate().for_each(|(position, term)| way.add(term, position > 0));
            }
            term => way.add(term, false),
        },
        Literal::NotExpr { expr, .. } => way.add(expr, false),
        Literal::SomeIn { key, value, collection, .. } => {
            key.iter().chain([value]).for_each(|pattern| way.add(pattern, true));
            way.add(collection, false);
        }
        Literal::Every { .. } => way.closures.push(node),
        Literal::SomeVars { .. } => {}
    }
    vec![vec![way]]
}

fn unifications<'a>(left: &'a Expr, right: &'a Expr) -> Vec<Vec<Binding<'a>>> {
    if let (Expr::Array { items: left, .. }, Expr::Array { items: right, .. }) = (left, right)
        && left.len() == right.len()
    {
        return left.iter().zip(right).flat_map(|(left, right)| unifications(left, right)).collect();
    }
    let matching = |(pattern, value)| {
        let mut way = Binding::default();
        way.add(pattern, true);
        way.add(value, false);
        way
    };
    vec![[(left, right), (right, left)].map(matching).into()]
}

impl<'a> Binding<'a> {
    fn add(&mut self, term: &'a Expr, is_pattern: bool) {
        let node = SyntaxNode::Term(term);
        match term {
            Expr::Var { .. } if is_pattern => self.binds.extend(variables(node)),
            Expr::Var { .. } => self.needs.extend(variables(node)),
            Expr::Array { items, .. } => items.iter().for_each(|item| self.add(item, is_pattern)),
            Expr::Object { fields, .. } => fields.iter().for_each(|(_, key, value)| {
                self.add(key, false);
                self.add(value, is_pattern);
            }),
            Expr::RefBrack { refr, index, .. } => {
                self.add(refr, false);
                let outer = std::mem::take(&mut self.binds);
                self.add(index, true);
                self.loops_over.extend(std::mem::replace(&mut self.binds, outer));
            }
            _ if body_of(node).is_some() => self.closures.push(node),
            _ => node.parts().into_iter().for_each(|part| {
                if let SyntaxNode::Term(part) = part {
                    self.add(part, false);
                }
            }),
        }
    }
}

fn variables(node: SyntaxNode<'_>) -> impl Iterator<Item = &str> {
    node.all().filter_map(SyntaxNode::variable).map(|name| name.text()).filter(|name| *name != "_")
}

fn body_of(closure: SyntaxNode<'_>) -> Option<&Query> {
    match closure {
        SyntaxNode::Term(
            Expr::ArrayCompr { query, .. } | Expr::SetCompr { query, .. } | Expr::ObjectCompr { query, .. },
        ) => Some(query),
        SyntaxNode::Statement(statement) => {
            if let Literal::Every { query, .. } = &statement.literal {
                Some(query)
            } else {
                None
            }
        }
        SyntaxNode::Term(_) => None,
    }
}
