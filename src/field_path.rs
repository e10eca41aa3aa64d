//! Paths to fields: `spec.a.b`, `metadata.labels."a.b/c"`, `spec.containers[name=app].x`, `spec.containers[*].x`.

use std::fmt;

use crate::json::{Json, MAX_DEPTH, Pointer, Text, Token, View};

/// Stands for any entry of a list among a path's keys.
pub const ENTRY: &str = "[]";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Key(Text),
    /// `[*]`
    Every,
    /// `*`, for every key of a map.
    EveryKey,
    /// `[0]`
    Index(usize),
    /// `[name=app]`
    Keyed {
        key: Text,
        value: Text,
    },
}

impl Segment {
    /// Whether it stands for this entry of a list, wherever that is.
    pub fn selects(&self, entry: &Json) -> bool {
        match self {
            Self::Keyed { key, value } => has(entry, key, value),
            other => *other == Self::Every,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(pub Vec<Segment>);

impl Path {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.starts_with('/') {
            return Err("separate fields with dots, as in `spec.priorityClassName`; slashes are for `jsonPatch`");
        }
        if text == "." {
            return Ok(Self::default());
        }
        let mut segments = Vec::new();
        let mut rest = text;
        loop {
            let (segment, after) = match rest.strip_prefix('*') {
                Some(after) => (Segment::EveryKey, after),
                None => {
                    word(rest, &['.', '[', ']', '/', '*', '=', ' ']).map(|(key, after)| (Segment::Key(key), after))?
                }
            };
            segments.push(segment);
            rest = after;
            while let Some(inside) = rest.strip_prefix('[') {
                let (segment, after) = list_entry(inside)?;
                segments.push(segment);
                rest = after.strip_prefix(']').ok_or("a `[` is not closed")?;
            }
            match rest.strip_prefix('.') {
                _ if segments.len() > usize::from(MAX_DEPTH) / 2 => return Err("it is too long"),
                Some(after) => rest = after,
                None if rest.is_empty() => return Ok(Self(segments)),
                None => return Err(r#"quote a key that has dots or other signs, as in `metadata.labels."a.b/c"`"#),
            }
        }
    }

    /// An RFC 6901 pointer as a path, as far as that is possible without an object.
    pub fn from_rfc6901(pointer: &str, is_map: fn(&[&str]) -> bool) -> Self {
        let mut path = Self::default();
        for token in pointer.split('/').skip(1) {
            let may_be_list = || path.0.len() > usize::from(MAX_DEPTH) || !is_map(&path.keys());
            let segment = match token.parse() {
                Ok(index) if may_be_list() => Segment::Index(index),
                Err(_) if token == "-" && may_be_list() => Segment::Every,
                _ => Segment::Key(token.replace("~1", "/").replace("~0", "~").into()),
            };
            path.0.push(segment);
        }
        path
    }

    pub fn to(field: &Pointer) -> Self {
        let segment = |token: &Token| match token {
            Token::Key(key) => Segment::Key(key.clone()),
            Token::Index(index) => Segment::Index(*index),
        };
        Self(field.tokens().iter().map(segment).collect())
    }

    /// With [`ENTRY`] for each list entry.
    pub fn keys(&self) -> Vec<&str> {
        self.0.iter().map(|segment| if let Segment::Key(key) = segment { key } else { ENTRY }).collect()
    }

    pub fn join(&self, rest: &Path) -> Self {
        Self([&self.0[..], &rest.0].concat())
    }

    /// The path with one more key.
    pub fn key(&self, key: &str) -> Self {
        self.join(&Self(vec![Segment::Key(key.into())]))
    }

    /// The path of every entry of this list.
    pub fn entries(&self) -> Self {
        self.join(&Self(vec![Segment::Every]))
    }

    /// Whether the field is one that this path can stand for.
    pub fn leads_to(&self, field: &Pointer) -> bool {
        let fits = |(segment, token): (&Segment, &Token)| match (segment, token) {
            (Segment::Key(own), Token::Key(key)) => own == key,
            (Segment::Index(own), Token::Index(index)) => own == index,
            (Segment::EveryKey, Token::Key(_)) | (Segment::Every | Segment::Keyed { .. }, Token::Index(_)) => true,
            _ => false,
        };
        self.0.len() == field.tokens().len() && self.0.iter().zip(field.tokens()).all(fits)
    }

    /// The part before the first list.
    pub fn fixed_start(&self) -> Pointer {
        let key =
            |segment: &Segment| if let Segment::Key(key) = segment { Some(Token::Key(key.clone())) } else { None };
        self.0.iter().map_while(key).collect()
    }

    /// The fields that the path leads to from `base`. Maps on the way need not exist; list entries must.
    pub fn locate(&self, object: &Json, base: &Pointer) -> Vec<Pointer> {
        locate(&self.0, object, base)
    }

    /// The first `[key=value]` entries that are missing on the way, as their list and the entry to add to it.
    pub fn missing_entries(&self, object: &Json, base: &Pointer) -> Vec<(Pointer, Json)> {
        // Nothing is created on the way to a list whose entries are never created.
        let creatable_from = self
            .0
            .iter()
            .rposition(|segment| matches!(segment, Segment::Every | Segment::EveryKey | Segment::Index(_)));
        let keyed = self.0.iter().enumerate().skip(creatable_from.map_or(0, |position| position + 1));
        let mut missing = keyed.map(|(position, segment)| {
            let Segment::Keyed { key, value } = segment else { return Vec::new() };
            let lists = locate(self.0.get(..position).unwrap_or_default(), object, base).into_iter();
            let lacking = lists.filter(|list| !list.read(object).items().iter().any(|entry| has(entry, key, value)));
            lacking.map(|list| (list, Json::object([(key.clone(), entry_key_value(key, value))]))).collect()
        });
        missing.find(|entries| !entries.is_empty()).unwrap_or_default()
    }
}

/// The form that [`Path::parse`] reads.
impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, segment)| {
            let dot = if position == 0 { "" } else { "." };
            match segment {
                Segment::Key(key) => write!(formatter, "{dot}{}", Pointer::default().key(key.clone())),
                Segment::EveryKey => write!(formatter, "{dot}*"),
                Segment::Every => formatter.write_str("[*]"),
                Segment::Index(index) => write!(formatter, "[{index}]"),
                Segment::Keyed { key, value } => write!(formatter, "[{key}={value}]"),
            }
        })
    }
}

/// A path that may end in `?`, for "only where it exists".
#[derive(Clone, Debug, PartialEq)]
pub struct OptionalPath {
    pub path: Path,
    pub only_if_present: bool,
}

impl OptionalPath {
    pub fn locate(&self, object: &Json, base: &Pointer) -> Vec<Pointer> {
        let mut found = self.path.locate(object, base);
        found.retain(|field| !self.only_if_present || !field.read(object).is_null());
        found
    }
}

/// What the key of a new `[key=value]` entry holds: a number where it looks like one, as in `[containerPort=80]`.
pub fn entry_key_value(key: &str, value: &Text) -> Json {
    value
        .parse::<i64>()
        .ok()
        .filter(|number| *value == *number.to_string() && !["name", "key"].contains(&key))
        .map_or_else(|| value.clone().into(), Json::from)
}

fn has(entry: &Json, key: &str, value: &str) -> bool {
    match entry.field(key).view() {
        View::String(text) => text == value,
        View::Number(_) | View::Bool(_) => entry.field(key).to_string() == value,
        _ => false,
    }
}

fn locate(segments: &[Segment], object: &Json, base: &Pointer) -> Vec<Pointer> {
    segments.iter().fold(vec![base.clone()], |parents, segment| {
        let mut found = Vec::new();
        for parent in parents {
            if let Segment::Key(key) = segment {
                found.push(parent.key(key.clone()));
                continue;
            }
            if *segment == Segment::EveryKey {
                found.extend(parent.read(object).fields().iter().map(|(key, _)| parent.key(key.clone())));
                continue;
            }
            let entries = parent
                .read(object)
                .items()
                .iter()
                .enumerate()
                .filter(|(position, entry)| *segment == Segment::Index(*position) || segment.selects(entry));
            found.extend(entries.map(|(position, _)| parent.index(position)));
        }
        found
    })
}

fn list_entry(text: &str) -> Result<(Segment, &str), &'static str> {
    if let Some(rest) = text.strip_prefix('*') {
        return Ok((Segment::Every, rest));
    }
    const FORMS: &str = "a list entry is `[name=app]`, `[*]` or `[0]`";
    let (key, rest) = word(text, &['=', ']', ':', ' ']).map_err(|_| FORMS)?;
    match rest.strip_prefix('=') {
        Some(rest) => word(rest, &[']']).map(|(value, rest)| (Segment::Keyed { key, value }, rest)),
        None => key.parse().map(|index| (Segment::Index(index), rest)).map_err(|_| FORMS),
    }
}

/// A quoted string, or the text up to one of `ends`; and what follows it.
fn word<'a>(text: &'a str, ends: &[char]) -> Result<(Text, &'a str), &'static str> {
    let (word, rest) = match text.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            text.get(1..).and_then(|rest| rest.split_once(quote)).ok_or("a quote is not closed")?
        }
        _ => text.split_at(text.find(ends).unwrap_or(text.len())),
    };
    if word.is_empty() { Err("a field's name is missing") } else { Ok((word.into(), rest)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_finds_its_fields() {
        let object = Json::parse(r#"{"a":[{"name":"x.y","port":80},{"name":"z"}]}"#).unwrap();
        let located = |text| -> Vec<String> {
            Path::parse(text).unwrap().locate(&object, &Pointer::default()).iter().map(Pointer::to_rfc6901).collect()
        };
        assert_eq!(located(r#"m."a.b/c".d"#), ["/m/a.b~1c/d"]);
        assert_eq!(located("a[*].v"), ["/a/0/v", "/a/1/v"]);
        assert_eq!(located("a[name=x.y]"), ["/a/0"]);
        assert_eq!(located("a[port=80].v"), ["/a/0/v"]);
        assert_eq!(located("a[1].*"), ["/a/1/name"]);
        assert_eq!(located("."), [""]);
        assert_eq!(located("a[1]"), ["/a/1"]);
        assert_eq!(located("b[*].v"), [""; 0]);
    }

    #[test]
    fn a_created_entry_is_found_again() {
        for value in ["80", "-1", "01", "+1", "-0", "true", "1.0"] {
            assert!(has(&Json::object([("id", entry_key_value("id", &value.into()))]), "id", value), "{value}");
        }
    }

    #[test]
    fn bad_paths_say_what_is_wrong() {
        for (text, reason) in [
            ("/spec/a", "dots"),
            ("a..b", "missing"),
            ("", "missing"),
            ("a[name=x", "not closed"),
            ("a.\"b", "not closed"),
            ("a[name: x]", "`[name=app]`"),
            ("labels.example.com/team", "quote a key"),
        ] {
            assert!(Path::parse(text).unwrap_err().contains(reason), "{text}");
        }
    }
}
