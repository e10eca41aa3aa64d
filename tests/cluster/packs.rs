//! Tests: packs.
