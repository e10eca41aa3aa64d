//! Serving from Git, and the commands that compare revisions and stored objects.

mod audit;
mod host;
mod placement;
mod plan;
pub mod repository;
mod serving;

/// A policy for pods with these steps or rules.
fn policy(name: &str, body: &str) -> String {
    crate::support::block_policy(name, "kinds: [Pod]", body)
}
