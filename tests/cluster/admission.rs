//! Tests: admission.
