//! Activates revisions, owns the clock, and fetches what the engine missed.
