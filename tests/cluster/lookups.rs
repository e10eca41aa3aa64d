//! Tests: lookups.
