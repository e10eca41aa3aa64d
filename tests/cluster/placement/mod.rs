//! Placement, against the real scheduler.

mod room;
mod rules;
mod split;
mod spread;
