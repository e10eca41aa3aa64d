//! What usher knows of kinds, against the API server.

mod generate;
