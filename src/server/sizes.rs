//! How large a review may be.

pub const BYTES: Sizes = Sizes { free: 64 << 10, medium: 1 << 20, most: 32 << 20, pools: (16 << 20, 64 << 20) };
pub const VALUES: Sizes = Sizes { free: 4_096, medium: 50_000, most: 1_000_000, pools: (250_000, 1_000_000) };

pub struct Sizes {
    /// Up to this, reviews are bounded by the number of connections alone.
    pub free: usize,
    pub medium: usize,
    /// The limit for one review.
    pub most: usize,
    /// For all medium reviews together, and for all larger ones.
    pub pools: (usize, usize),
}
