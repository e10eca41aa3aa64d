//! usher is a Kubernetes admission webhook and policy engine. The product is the `usher` binary; this library
//! exists to build it, and [`run`] is its whole interface.

mod cached_object;
mod cli;
mod cluster;
mod diagnostic;
mod driver;
mod engine;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod gatekeeper;
mod glob;
mod json;
mod kind;
mod manifest;
mod message;
mod parallel;
mod policy;
mod proxy;
mod rego;
mod review;
mod scheduling;
mod server;
mod source;
mod stored;
mod suite;
mod text;
mod tls;
mod yaml;

pub use cli::run;
