//! Lets `with` replace the builtins that only usher has, such as `time.now_ns`. regorus replaces only its own and
//! functions, so each such builtin is called through a function.

use std::collections::BTreeMap;

use regorus::unstable::{BUILTINS, Expr};

use super::draft::{Draft, SyntaxNode, range};
use super::{builtins, syntax};

/// `None` if the lowered module replaces none of them.
pub fn with_stand_ins(lowered: &str) -> Option<String> {
    lowered.contains(" with ").then_some(())?;
    Draft::rewrite(lowered, |draft| {
        let statements = draft.nodes().filter_map(|node| match node {
            SyntaxNode::Statement(statement) => Some(statement),
            SyntaxNode::Term(_) => None,
        });
        let mut replaced = BTreeMap::new();
        for target in statements.flat_map(|statement| &statement.with_mods).map(|modifier| &*modifier.refr) {
            if let Some((name, arity)) = own_builtin(target) {
                draft.replace(start(target)..range(target.span()).end, stand_in(name));
                replaced.insert(name, arity);
            }
        }
        // A function needs an argument, or it is a rule.
        for node in draft.nodes() {
            if let SyntaxNode::Term(Expr::Call { fcn, .. }) = node
                && let Some((name, arity)) = own_builtin(fcn).filter(|(name, _)| replaced.contains_key(name))
            {
                let opening = format!("{}({}", stand_in(name), if arity == 0 { "0" } else { "" });
                draft.replace(start(fcn)..range(fcn.span()).end + 1, opening);
            }
        }
        for (name, arity) in &replaced {
            let arguments = (0..*arity).map(|index| format!("a{index}")).collect::<Vec<_>>().join(", ");
            let taken = if *arity == 0 { "_" } else { &arguments };
            draft.add_rule(&format!("{}({taken}) := value if {{ value := {name}({arguments}) }}", stand_in(name)));
        }
        (!replaced.is_empty()).then_some(())
    })
}

fn own_builtin(name: &Expr) -> Option<(&'static str, usize)> {
    builtins::find(&syntax::static_path(name).join(".")).filter(|(name, _)| !BUILTINS.contains_key(name))
}

fn stand_in(name: &str) -> String {
    format!("replaceable_{}", name.replace('.', "_"))
}

/// The parser's own span of a dotted name covers only its last part.
fn start(name: &Expr) -> usize {
    range(syntax::reference(name).0.span()).start
}
