//! What both test binaries share.
// Each binary uses its own part of this module.
#![allow(dead_code, unused_imports)]

mod command;
mod documents;
mod http;
mod process;
mod proxy;
mod random;
mod scratch;
mod server;
mod tools;
mod wait;

pub use command::{Cmd, Output, tool, usher};
pub use documents::{OPEN_SCHEMA, block_policy, crd_for, policy, yaml, yaml_documents};
pub use http::{Http, Reply};
pub use process::{Process, reserve_port};
pub use proxy::Proxy;
pub use random::Random;
pub use scratch::{Scratch, repo};
pub use server::{Server, admission_review, patched};
pub use tools::tool_path;
pub use wait::{DEADLINE, eventually, eventually_ok, eventually_some};
