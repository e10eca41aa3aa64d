//! Watches, the cache, live reads and registration.
