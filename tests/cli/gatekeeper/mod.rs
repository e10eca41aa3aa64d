//! Gatekeeper's documents through the commands, and Rego against OPA.

mod parity;
