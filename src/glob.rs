//! Patterns for names: `*` stands for any run of characters and `?` for one.

use std::fmt;

use crate::json::Text;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Glob(Text);

impl Glob {
    pub fn new(pattern: impl Into<Text>) -> Self {
        Self(pattern.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it has only wildcards and the characters of namespaces' names.
    pub fn is_for_namespaces(&self) -> bool {
        self.0.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'*' | b'?'))
    }

    /// The one name that it matches, if it has no wildcard.
    pub fn literal(&self) -> Option<&Text> {
        (!self.0.contains(['*', '?'])).then_some(&self.0)
    }

    pub fn matches(&self, name: &str) -> bool {
        let (mut pattern, mut name) = (self.0.chars(), name.chars());
        // Only the latest `*` ever needs to take more, so the work is at most pattern × name.
        let mut after_star = None;
        loop {
            match (pattern.next(), name.clone().next()) {
                (None, None) => return true,
                (Some('*'), _) => after_star = Some((pattern.clone(), name.clone())),
                (Some(wanted), Some(found)) if wanted == '?' || wanted == found => drop(name.next()),
                _ => {
                    let Some((rest, taken)) = &mut after_star else { return false };
                    if taken.next().is_none() {
                        return false;
                    }
                    (pattern, name) = (rest.clone(), taken.clone());
                }
            }
        }
    }

    /// Whether some name may match both. Two patterns are compared by their fixed starts and ends.
    pub fn may_overlap(&self, other: &Glob) -> bool {
        match (self.literal(), other.literal()) {
            (Some(name), _) => other.matches(name),
            (_, Some(name)) => self.matches(name),
            _ => {
                let ((start, end), (other_start, other_end)) = (self.fixed_ends(), other.fixed_ends());
                (start.starts_with(other_start) || other_start.starts_with(start))
                    && (end.ends_with(other_end) || other_end.ends_with(end))
            }
        }
    }

    /// Whether `wide` surely matches every name that this does. A `?` cannot stand for all that a `*` does.
    pub fn is_within(&self, wide: &Glob) -> bool {
        self == wide || (wide.matches(&self.0) && !(self.0.contains('*') && wide.0.contains('?')))
    }

    /// The part before the first wildcard.
    pub fn fixed_start(&self) -> &str {
        self.fixed_ends().0
    }

    fn fixed_ends(&self) -> (&str, &str) {
        let mut parts = self.0.split(['*', '?']);
        (parts.next().unwrap_or_default(), parts.next_back().unwrap_or_default())
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_regular_expression() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = |letters: &str| -> String {
            (0..rng.usize(0..6)).map(|_| rng.choice(letters.chars().collect::<Vec<_>>()).unwrap()).collect()
        };
        for _ in 0..200 {
            let pattern = word("aé*?");
            let model = regex::Regex::new(&format!("^{}$", pattern.replace('?', ".").replace('*', ".*"))).unwrap();
            for name in (0..30).map(|_| word("aé*")) {
                assert_eq!(Glob::new(&*pattern).matches(&name), model.is_match(&name), "{pattern} on {name}");
            }
        }
    }

    #[test]
    fn a_pattern_within_another_matches_no_other_names() {
        let words = |letters: &'static str| {
            let longer = move |words: &Vec<String>| {
                Some(words.iter().flat_map(|word| letters.chars().map(move |last| format!("{word}{last}"))).collect())
            };
            Vec::from_iter(std::iter::successors(Some(vec![String::new()]), longer).take(4).flatten())
        };
        let (patterns, names) = (Vec::from_iter(words("ab*?").into_iter().map(Glob::new)), words("ab"));
        for narrow in &patterns {
            for wide in patterns.iter().filter(|wide| narrow.is_within(wide)) {
                assert!(names.iter().all(|name| !narrow.matches(name) || wide.matches(name)), "{narrow} in {wide}");
            }
        }
        assert!(Glob::new("team-a?").is_within(&Glob::new("team-*")));
    }
}
