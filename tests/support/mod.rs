//! What both test binaries share.
