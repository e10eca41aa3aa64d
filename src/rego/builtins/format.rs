//! `sprintf`, as Go does it: a mistake in the format shows in the message, and never makes the message vanish.

use regorus::Value;

use super::format_style::{Style, quoted};
use super::{Builtin, text};
use crate::rego::{Error, limits, value};

/// Go's limit on a width or a precision.
const WIDEST: usize = 1_000_000;

pub const ALL: &[Builtin] = &[("sprintf", 2, sprintf)];

/// A value as OPA hands it to Go.
enum Argument {
    Integer(i128),
    Float(f64),
    Text(String),
}

struct Printer<'a> {
    /// What is left of the format.
    rest: &'a str,
    values: Vec<Argument>,
    next: usize,
    is_reordered: bool,
    has_bad_index: bool,
    result: String,
}

fn sprintf(arguments: &[Value]) -> Option<Value> {
    let (rest, values) = (text(arguments, 0)?, arguments.get(1)?.as_array().ok()?);
    limits::reserve(limits::size(arguments.get(1)?)?)?;
    let values = values.iter().map(Argument::from_value).collect();
    let mut printer =
        Printer { rest, values, next: 0, is_reordered: false, has_bad_index: false, result: String::new() };
    while let Some((literal, directive)) = printer.rest.split_once('%') {
        (printer.rest, printer.has_bad_index) = (directive, false);
        printer.result += literal;
        printer.directive()?;
        limits::reserve(0)?;
    }
    let Printer { rest, values, next, is_reordered, mut result, .. } = printer;
    result += rest;
    if let Some(extra @ [_, ..]) = values.get(next..).filter(|_| !is_reordered) {
        let with_type =
            |value: &Argument| Some(format!("{}={}", value.type_name(), value.formatted('v', &Style::default())?));
        result += &format!("%!(EXTRA {})", extra.iter().map(with_type).collect::<Option<Vec<_>>>()?.join(", "));
    }
    Some(result.into())
}

impl Printer<'_> {
    fn directive(&mut self) -> Option<()> {
        let after_flags = self.rest.trim_start_matches(['+', '-', '#', ' ', '0']);
        let mut style = Style { flags: self.rest.strip_suffix(after_flags)?.into(), ..Style::default() };
        self.rest = after_flags;
        let mut has_index = self.index();
        let width = self.count(&mut has_index, "%!(BADWIDTH)");
        self.has_bad_index |= has_index && width.is_some();
        let width = width.unwrap_or(0);
        style.width = width.unsigned_abs();
        style.flags.extend((width < 0).then_some('-'));
        if self.rest.len() > 1 && self.take('.') {
            self.has_bad_index |= has_index;
            has_index = self.index();
            let is_computed = self.rest.starts_with('*');
            style.precision = match self.count(&mut has_index, "%!(BADPREC)").map(usize::try_from) {
                Some(precision) => precision.inspect_err(|_| self.result += "%!(BADPREC)").ok(),
                None => (!is_computed).then_some(0),
            };
        }
        if !has_index {
            self.index();
        }
        let printed = match (self.rest.chars().next().inspect(|verb| _ = self.take(*verb)), self.values.get(self.next))
        {
            (None, _) => "%!(NOVERB)".into(),
            (Some('%'), _) => "%".into(),
            (Some(verb), _) if self.has_bad_index => format!("%!{verb}(BADINDEX)"),
            (Some(verb), None) => format!("%!{verb}(MISSING)"),
            (Some(verb), Some(value)) => value.formatted(verb, &style).inspect(|_| self.next += 1)?,
        };
        self.result += &printed;
        Some(())
    }

    fn take(&mut self, wanted: char) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    /// Reads `[2]`, and says whether there was such a number.
    fn index(&mut self) -> bool {
        let Some(after) = self.rest.strip_prefix('[') else { return false };
        let (digits, rest) = after.split_once(']').filter(|_| after.len() > 1).unwrap_or(("", after));
        let position = digits.parse::<usize>().ok().filter(|_| !digits.starts_with('+'));
        match position.filter(|position| (1..=self.values.len()).contains(position)) {
            Some(position) => self.next = position - 1,
            None => self.has_bad_index = true,
        }
        (self.rest, self.is_reordered) = (rest, true);
        position.is_some()
    }

    /// Reads digits, or a `*` that takes the next value.
    fn count(&mut self, has_index: &mut bool, complaint: &str) -> Option<isize> {
        let within = |count: &isize| count.unsigned_abs() <= WIDEST;
        if self.take('*') {
            let value = self.values.get(self.next).inspect(|_| self.next += 1);
            let count = if let Some(Argument::Integer(count)) = value { (*count).try_into().ok() } else { None };
            self.result += if count.as_ref().is_some_and(within) { "" } else { complaint };
            *has_index = false;
            return count.filter(within);
        }
        let rest = self.rest.trim_start_matches(|digit: char| digit.is_ascii_digit());
        let digits = std::mem::replace(&mut self.rest, rest).strip_suffix(rest)?;
        digits.parse().ok().filter(within)
    }
}

impl Argument {
    fn from_value(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text.to_string()),
            Value::Number(number) => {
                number.as_i128().map_or_else(|| Self::Float(value::float(value).unwrap_or_default()), Self::Integer)
            }
            _ => Self::Text(as_rego(value)),
        }
    }

    fn type_name(&self) -> &'static str {
        match self {
            Self::Integer(_) => "int",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
        }
    }

    /// `None` if it has stopped the evaluation.
    fn formatted(&self, verb: char, style: &Style) -> Option<String> {
        let printed = match self {
            _ if verb == 'T' => style.text(self.type_name(), 's'),
            Self::Text(text) => style.text(text, verb),
            Self::Integer(number) => style.integer(*number, verb),
            Self::Float(_) if matches!(verb, 'b' | 'x' | 'X') => {
                return limits::stop(Error::policy("`sprintf` cannot print a fraction with `%b` or `%x`"));
            }
            Self::Float(number) => style.float(*number, verb),
        };
        let plainly = || match self {
            Self::Text(text) => style.text(text, 's'),
            Self::Integer(number) => style.integer(*number, 'd'),
            Self::Float(number) => style.float(*number, 'g'),
        };
        printed.or_else(|| Some(format!("%!{verb}({}={})", self.type_name(), plainly()?)))
    }
}

/// A value as it is written in Rego.
fn as_rego(value: &Value) -> String {
    let entries = || value::entries(value).into_iter().flatten().map(as_rego).collect::<Vec<_>>().join(", ");
    match value {
        Value::String(text) => quoted(text, '"', false),
        Value::Array(_) => format!("[{}]", entries()),
        Value::Set(items) if items.is_empty() => "set()".into(),
        Value::Set(_) => format!("{{{}}}", entries()),
        Value::Object(fields) => {
            let fields = fields.iter_sorted().map(|(key, field)| format!("{}: {}", as_rego(key), as_rego(field)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        _ => value::to_json(value).to_string(),
    }
}
