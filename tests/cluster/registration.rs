//! Tests: registration.
