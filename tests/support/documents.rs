//! Policies as text. Each starts with `---`, so that several make a file.

/// `spec` is the inside of a map on one line.
pub fn policy(name: &str, spec: &str) -> String {
    format!("---\n{{apiVersion: usher.dev/v1, kind: Policy, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n")
}

/// In block style, as people write it: `conditions` is the inside of `match`, and `rest` stands on line 7.
pub fn block_policy(name: &str, conditions: &str, rest: &str) -> String {
    format!(
        "---\napiVersion: usher.dev/v1\nkind: Policy\nmetadata: {{name: {name}}}\nspec:\n  match: {{{conditions}}}\n  {rest}\n"
    )
}
