//! Seeded random input.

pub struct Random(fastrand::Rng);

impl Random {
    /// `USHER_TEST_SEED` gives other input than the usual.
    pub fn new() -> Self {
        Self(fastrand::Rng::with_seed(std::env::var("USHER_TEST_SEED").map_or(1, |seed| seed.parse().unwrap())))
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())].clone()
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.0.usize(..count) == 0
    }

    pub fn up_to(&mut self, most: usize) -> usize {
        self.0.usize(..=most)
    }

    /// One of the words, which spaces separate.
    pub fn word<'a>(&mut self, words: &'a str) -> &'a str {
        self.pick(&words.split(' ').collect::<Vec<_>>())
    }

    /// Up to so many of the words, one after another. `␣` stands for a space.
    pub fn text(&mut self, words: &str, most: usize) -> String {
        (0..self.up_to(most)).map(|_| self.word(words).replace('␣', " ")).collect()
    }
}
