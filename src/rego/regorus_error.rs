//! What regorus's errors mean. It has most of them only as rendered text, and this is the one place that reads it.

use regorus::LimitError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegorusCause {
    /// Its timer ran out.
    Timer,
    /// A builtin was given more than it takes on.
    TooLarge,
    /// Rules or functions call each other too deeply.
    TooDeep,
    /// A rule, a function or a key has several values.
    Conflict,
    /// A rule lacks a keyword of Rego v1.
    MissingKeyword,
    Other,
}

const PHRASES: [(&str, RegorusCause); 6] = [
    ("operation exceeds", RegorusCause::TooLarge),
    ("evaluation nesting", RegorusCause::TooDeep),
    ("multiple outputs", RegorusCause::Conflict),
    ("rule conflicts", RegorusCause::Conflict),
    ("generated multiple times", RegorusCause::Conflict),
    ("keyword is required", RegorusCause::MissingKeyword),
];

pub struct RegorusError {
    pub cause: RegorusCause,
    /// Where it stands in the text that regorus was given.
    pub offset: usize,
    /// regorus's own words, which can quote values.
    pub message: String,
}

impl RegorusError {
    /// `text` is the code that regorus was given.
    pub fn read(error: &anyhow::Error, text: &str) -> Self {
        let rendered = error.to_string();
        let message = rendered.rsplit_once("\nerror: ").or_else(|| rendered.split_once(" error: "));
        let message = message.map_or(rendered.as_str(), |(_, message)| message).lines().next().unwrap_or_default();
        let cause = match error.downcast_ref() {
            Some(LimitError::TimeLimitExceeded { .. }) => RegorusCause::Timer,
            Some(_) => RegorusCause::TooLarge,
            None => {
                let known = PHRASES.iter().find(|(phrase, _)| message.contains(phrase));
                known.map_or(RegorusCause::Other, |(_, cause)| *cause)
            }
        };
        let message = message.split(" (path ").next().unwrap_or_default().into();
        Self { cause, offset: offset_in(text, &rendered), message }
    }
}

fn offset_in(text: &str, rendered: &str) -> usize {
    const TAB_COLUMNS: usize = 4;
    let place = rendered.rsplit_once("--> :").map_or(rendered.trim_start_matches(':'), |(_, place)| place);
    let mut numbers = place.split([':', '\n', ' ']).map_while(|number| number.parse::<usize>().ok());
    let (line, column) = (numbers.next().unwrap_or(1), numbers.next().unwrap_or(1));
    let line_start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let mut columns = 0;
    let within = text.get(line_start..).unwrap_or_default().find(|character| {
        let is_there = columns + 1 >= column || character == '\n';
        columns += if character == '\t' { TAB_COLUMNS } else { 1 };
        is_there
    });
    within.map_or(text.len(), |within| line_start + within)
}
