//! Tests: drills.
