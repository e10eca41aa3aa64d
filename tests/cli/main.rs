//! Tests of the binary that need no cluster.
#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::string_slice, clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod deploy;
mod disclosure;
mod docs;
mod files;
mod formats;
mod gatekeeper;
mod git;
mod kinds;
mod manifests;
mod pack_upgrades;
mod picture;
mod reload;
mod server;
mod settings;
mod steps;
mod suites;
mod type_check;
