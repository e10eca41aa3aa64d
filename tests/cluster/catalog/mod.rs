//! What usher knows of kinds, against the API server.

mod custom_kinds;
mod defaults;
mod generate;
mod immutability;
mod pack_cases;
mod profiles;
mod random_objects;
pub mod samples;
mod steps;
mod views;
