//! Tests: gatekeeper.
