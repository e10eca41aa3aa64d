//! Routes, limits and metrics.
