//! Rewriting a lowered module so that regorus has less to do, with the same result.
//!
//! A call costs regorus several times what any other step does, so each pass saves calls. None is valid under `with`.
//! The rewritten module nests deeper and has lost its places in the source: where it fails, the plain one runs.

mod calls;
mod shared_starts;

use super::builtins::{operators, remembered};
use super::draft::{Draft, SyntaxNode};

/// What the passes may add calls of.
pub const BUILTINS: [&str; 5] = [
    operators::COLLECTED,
    remembered::RECALL,
    remembered::REMEMBER,
    remembered::RECALL_SHARED,
    remembered::REMEMBER_SHARED,
];

const PASSES: [fn(&mut Draft<'_>); 4] =
    [shared_starts::share, calls::compute_constants_once, calls::remember_results, calls::compare_conditions];

/// `None` if the module has to stay as it is.
pub fn tuned(lowered: String) -> Option<String> {
    let has_with =
        |node: SyntaxNode<'_>| matches!(node, SyntaxNode::Statement(statement) if !statement.with_mods.is_empty());
    PASSES.into_iter().try_fold(lowered, |text, pass| {
        Draft::rewrite(&text, |draft| (!draft.nodes().any(has_with)).then(|| pass(draft)))
    })
}

#[cfg(test)]
mod tests;
