//! Fewer calls, and cheaper ones.

use std::collections::{BTreeMap, BTreeSet};

use regorus::unstable::{Expr, Literal, RuleHead};

use crate::rego::builtins::remembered::{RECALL, RECALL_SHARED, REMEMBER, REMEMBER_SHARED, RESULT};
use crate::rego::builtins::{CLUSTER_READS, UNREPEATABLE};
use crate::rego::draft::{Draft, SyntaxNode, range};
use crate::rego::syntax;

/// A call in a function that depends on no variable becomes a rule, which regorus evaluates once.
pub fn compute_constants_once(draft: &mut Draft<'_>) {
    let functions = draft.definitions.clone().into_iter().filter(|definition| definition.function().is_some());
    let mut done = 0;
    for node in functions.flat_map(|function| function.nodes()) {
        let Some((_, call)) = node.call().filter(|(_, call)| range(call).start >= done) else { continue };
        if node.all().all(|part| part.variable().is_none()) {
            let name = format!("constant{}", call.start);
            draft.add_rule(&format!("{name} := {}", call.text()));
            draft.replace(range(call), name);
            done = range(call).end;
        }
    }
}

/// A costly function that is called from several places runs once for the same arguments, as in OPA. One that reads
/// nothing else does so across evaluations too: all pods have much the same quantities to parse.
pub fn remember_results(draft: &mut Draft<'_>) {
    /// Remembering a result takes about five steps, which are lost if nobody asks again.
    const STEPS_WORTH_IT: usize = 12;
    let mut functions: BTreeMap<&str, Function<'_>> = BTreeMap::new();
    for definition in &draft.definitions {
        let Some((name, arity)) = definition.function() else { continue };
        let function = functions.entry(name).or_default();
        (function.arity, function.definitions) = (arity, function.definitions + 1);
        function.calls.extend(definition.nodes().filter_map(SyntaxNode::call).map(|(name, _)| name.text()));
    }
    let mut sites: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (name, call) in draft.nodes().filter_map(SyntaxNode::call) {
        sites.entry(name.text()).or_default().push((name, call));
    }
    let dependent = depending_on_more_than_arguments(draft);
    for (id, (name, function)) in functions.iter().enumerate() {
        let Some(sites) = sites.get(name).filter(|sites| sites.len() > 1) else { continue };
        if function.steps_left(STEPS_WORTH_IT, &functions).is_some() {
            continue;
        }
        let (recall, remember) =
            if dependent.contains(name) { (RECALL, REMEMBER) } else { (RECALL_SHARED, REMEMBER_SHARED) };
        let arguments = (0..function.arity).map(|index| format!("a{index}")).collect::<Vec<_>>().join(", ");
        draft.add_rule(&format!(
            "m{id}({arguments}) := known if {{ known := {recall}([{id}, {arguments}]) }} else := new if {{\n\
             new := {remember}([{id}, {arguments}], [value | value := {name}({arguments})]) }}"
        ));
        for (name, call) in sites {
            draft.replace(range(name), format!("m{id}"));
            draft.insert_after(call, &format!(".{RESULT}"));
        }
    }
}

/// The rules and functions that can come to read `input`, the cluster, the clock or chance.
fn depending_on_more_than_arguments<'a>(draft: &Draft<'a>) -> BTreeSet<&'a str> {
    let mut users = BTreeMap::<String, Vec<&str>>::new();
    for definition in &draft.definitions {
        // A function's pattern can name a rule too.
        let patterns = if let RuleHead::Func { args, .. } = definition.head { args.as_slice() } else { &[] };
        for node in definition.nodes().chain(patterns.iter().flat_map(|pattern| SyntaxNode::Term(pattern).all())) {
            if let SyntaxNode::Term(name @ Expr::Var { .. }) = node {
                users.entry(name.span().text().into()).or_default().push(definition.name().text());
            } else if let SyntaxNode::Term(Expr::Call { fcn, .. }) = node {
                users.entry(syntax::static_path(fcn).join(".")).or_default().push(definition.name().text());
            }
        }
    }
    let (mut found, mut pending) = (BTreeSet::new(), [&["input", "data"][..], &CLUSTER_READS, &UNREPEATABLE].concat());
    while let Some(name) = pending.pop() {
        pending.extend(users.get(name).into_iter().flatten().copied().filter(|user| found.insert(*user)));
    }
    found
}

#[derive(Default)]
struct Function<'a> {
    arity: usize,
    definitions: usize,
    calls: Vec<&'a str>,
}

impl Function<'_> {
    /// What remains of so many steps, if each definition and each call, here and in the callees, takes one.
    fn steps_left(&self, steps: usize, functions: &BTreeMap<&str, Self>) -> Option<usize> {
        let steps = steps.checked_sub(self.definitions + self.calls.len())?;
        let mut callees = self.calls.iter().filter_map(|name| functions.get(name));
        callees.try_fold(steps, |steps, callee| callee.steps_left(steps, functions))
    }
}

/// Where a call is a whole statement, regorus looks the function up once more, in case an argument takes the result.
/// After lowering only `walk` has such a one.
pub fn compare_conditions(draft: &mut Draft<'_>) {
    for node in draft.nodes() {
        if let SyntaxNode::Statement(statement) = node
            && let Literal::Expr { expr, .. } | Literal::NotExpr { expr, .. } = &statement.literal
            && let Expr::Call { fcn, span, .. } = &**expr
            && fcn.span().text() != "walk"
        {
            draft.insert_after(span, " != false");
        }
    }
}
