//! Tests: suites.
