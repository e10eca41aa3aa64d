//! Tests against a real etcd, kube-apiserver, scheduler and controller manager.
#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod admission;
mod catalog;
mod certificates;
mod connecting;
mod drills;
mod gatekeeper;
mod harness;
mod lookups;
mod packs;
mod placement;
mod registration;
mod safe_defaults;
mod standby;
mod updates;
mod workflow;
mod workloads;
