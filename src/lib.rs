//! usher is a Kubernetes admission webhook and policy engine. The product is the `usher` binary; this library
//! exists to build it, and [`run`] is its whole interface.

mod audit;
mod cached_object;
mod catalog;
mod cli;
mod cluster;
mod diagnostic;
mod driver;
mod engine;
mod field_path;
mod form;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod gatekeeper;
mod glob;
mod json;
mod lock;
mod manifest;
mod message;
mod parallel;
mod policy;
mod proxy;
mod reader;
mod receipt;
mod rego;
mod review;
mod room;
mod scheduling;
mod server;
mod source;
mod standby;
mod stored;
mod suite;
mod survey;
mod text;
mod tls;
mod typecheck;
mod yaml;

pub use cli::run;
