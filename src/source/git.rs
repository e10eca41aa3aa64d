//! Policies from Git.
