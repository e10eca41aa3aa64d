//! The types that builtins and operators take and give.

use super::evaluation::Evaluation;
use super::findings::{Check, Fault};
use super::input::Subject;
use super::types::{ANY, ARRAY, BOOLEAN, Basics, NULL, NUMBER, OBJECT, SET, STRING, Type, Types, describe};
use crate::catalog::{Kind, ValueType};
use crate::json::Json;
use crate::rego::IN;
use crate::rego::flow::Site;
use crate::text::closest;

const LIST: Basics = ARRAY | SET;

/// The types of the arguments and of the result, and the builtins that have them. Others take and give anything.
const SIGNATURES: &[(&[Basics], Basics, &str)] = &[
    (
        &[STRING],
        STRING,
        "lower upper trim_space strings.reverse glob.quote_meta crypto.sha1 crypto.sha256 hex.encode hex.decode",
    ),
    (
        &[STRING],
        STRING,
        "base64.encode base64.decode base64url.encode base64url.decode urlquery.encode urlquery.decode",
    ),
    (&[STRING], NUMBER, "units.parse units.parse_bytes time.parse_duration_ns time.parse_rfc3339_ns"),
    (&[STRING], ANY, "json.unmarshal yaml.unmarshal"),
    (
        &[STRING, STRING],
        BOOLEAN,
        "startswith endswith contains regex.match re_match net.cidr_contains net.cidr_intersects",
    ),
    (&[STRING, STRING], STRING, "trim trim_left trim_right trim_prefix trim_suffix"),
    (&[STRING, STRING], NUMBER, "indexof strings.count semver.compare time.parse_ns"),
    (&[STRING, STRING], ARRAY, "split regex.split indexof_n"),
    (&[STRING, STRING, STRING], STRING, "replace regex.replace"),
    (&[STRING, STRING, NUMBER], ARRAY, "regex.find_n regex.find_all_string_submatch_n"),
    (&[STRING, NUMBER, NUMBER], STRING, "substring"),
    (&[STRING, ARRAY | NULL, STRING], BOOLEAN, "glob.match"),
    (&[STRING, ARRAY], STRING, "sprintf"),
    (&[STRING, LIST], STRING, "concat"),
    (&[STRING | LIST, STRING | LIST], BOOLEAN, "strings.any_prefix_match strings.any_suffix_match"),
    (&[STRING | LIST | OBJECT], NUMBER, "count"),
    (&[STRING | NUMBER | BOOLEAN | NULL], NUMBER, "to_number"),
    (&[NUMBER], NUMBER, "abs ceil floor round"),
    (&[NUMBER, NUMBER], NUMBER, "plus mul div rem"),
    (&[NUMBER, NUMBER], ARRAY, "numbers.range"),
    (&[NUMBER, NUMBER], STRING, "format_int"),
    (&[NUMBER | SET, NUMBER | SET], NUMBER | SET, "minus"),
    (&[SET, SET], SET, "and or"),
    (&[LIST], NUMBER, "sum product"),
    (&[LIST], ANY, "max min sort"),
    (&[ARRAY], ARRAY, "array.reverse"),
    (&[ARRAY, ARRAY], ARRAY, "array.concat"),
    (&[ARRAY, NUMBER, NUMBER], ARRAY, "array.slice"),
    (&[OBJECT], SET, "object.keys"),
    (&[OBJECT, OBJECT], OBJECT, "object.union"),
    (&[OBJECT, LIST | OBJECT], OBJECT, "object.filter object.remove"),
    (&[OBJECT, ANY, ANY], ANY, "object.get"),
    (&[ANY], STRING, "json.marshal yaml.marshal type_name"),
    (&[STRING, STRING, STRING], ANY, "cluster.get"),
    (&[STRING, STRING], ARRAY, "cluster.list"),
];

const TYPE_TESTS: [(&str, Basics); 7] = [
    ("is_string", STRING),
    ("is_number", NUMBER),
    ("is_boolean", BOOLEAN),
    ("is_null", NULL),
    ("is_array", ARRAY),
    ("is_object", OBJECT),
    ("is_set", SET),
];

type Argument<'a, 's> = (Types<'a>, &'s Site);

impl<'a> Evaluation<'a, '_> {
    pub fn builtin(&mut self, name: &str, arguments: &[Argument<'a, '_>]) -> Types<'a> {
        let signature = SIGNATURES.iter().find(|(.., names)| names.split(' ').any(|own| own == name));
        let (parameters, result) = signature.map_or((&[][..], ANY), |(parameters, result, _)| (parameters, *result));
        for ((types, site), wanted) in arguments.iter().zip(parameters) {
            let fault = (types.basics() & wanted == 0).then(|| wrong_argument(name, *wanted, types));
            self.note(site, Check::Argument, fault);
        }
        let types: Vec<&Types<'a>> = arguments.iter().map(|(types, _)| types).collect();
        let entries = |of: &[&Types<'a>]| Types::union(of.iter().map(|types| types.values()));
        match (name, &types[..], arguments) {
            ("equal" | "neq" | "lt", _, [left, right]) => self.compare(name, &left.0, &right.0, right.1),
            (IN, _, [value, collection]) => self.compare(IN, &value.0, &collection.0.values(), collection.1),
            ("object.get", [object, key, default], _) => {
                let is_other_field = |each: &Type<'_>| matches!(each, Type::Schema(..));
                let had_fallback = self.has_fallback;
                self.has_fallback |= default.alternatives().iter().any(is_other_field);
                let found = self.look_up_path(object, key);
                self.has_fallback = had_fallback;
                Types::union([found.or_any(), (*default).clone()])
            }
            ("object.union", ..) => Types::union(types.into_iter().cloned()),
            ("object.filter" | "object.remove", [object, _], _) => (*object).clone(),
            ("object.keys", [object], _) => Type::Set(object.keys()).into(),
            ("array.concat", ..) => Type::List(entries(&types)).into(),
            ("array.reverse" | "array.slice" | "sort", [list, ..], _) => Type::List(list.values()).into(),
            ("split" | "regex.split" | "regex.find_n", ..) => Type::List(Types::basic(STRING)).into(),
            ("or", ..) => Type::Set(entries(&types)).into(),
            ("and" | "minus", [left, _], _) if left.basics() == SET => Type::Set(left.values()).into(),
            ("cluster.get", [kind, ..], _) => self.objects_of(kind),
            ("cluster.list", [kind, ..], _) => Type::List(self.objects_of(kind)).into(),
            _ => match (TYPE_TESTS.iter().find(|(own, _)| *own == name), &types[..]) {
                // Any field can be null, whatever its type.
                (Some((_, tested)), [value]) if *tested != NULL && value.basics() & tested == 0 => {
                    Type::Decided(false).into()
                }
                (Some((_, tested)), [value]) if value.basics() == *tested => Type::Decided(true).into(),
                (Some(_), _) => Types::basic(BOOLEAN),
                (None, _) => Types::basic(result),
            },
        }
    }

    fn look_up_path(&mut self, object: &Types<'a>, key: &Types<'a>) -> Types<'a> {
        key.map(|key| match key {
            Type::Tuple(keys) => keys.iter().fold(object.clone(), |object, key| self.field(&object, key, true)),
            _ if key.basics() & ARRAY != 0 => Types::any(),
            _ => self.field(object, &key.clone().into(), true),
        })
    }

    fn objects_of(&self, kind: &Types<'a>) -> Types<'a> {
        kind.map(|each| {
            let Type::Literal(name, _) = each else { return Types::any() };
            let Some(kind) = name.as_str().and_then(|name| Kind::parse(name).ok()) else { return Types::any() };
            Types::union(
                self.catalog.facts(&kind).schemas().into_iter().map(|schema| Subject::new(&kind, schema).object()),
            )
        })
    }

    /// For `in`, `right` stands for the collection's entries.
    fn compare(&mut self, operator: &str, left: &Types<'a>, right: &Types<'a>, site: &Site) -> Types<'a> {
        let pairs =
            || left.alternatives().iter().flat_map(|left| right.alternatives().iter().map(move |right| (left, right)));
        let outcomes: Vec<Outcome> =
            pairs().map(|(left, right)| outcome(left, right).or(outcome(right, left))).collect();
        if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Possible | Outcome::Equal)) {
            self.note(site, Check::Comparison, None);
            let is_equal = matches!(outcomes[..], [Outcome::Equal])
                || (operator == IN
                    && matches!(left.alternatives(), [Type::KindName(_)])
                    && outcomes.contains(&Outcome::Equal));
            return if is_equal && operator != "lt" {
                Type::Decided(operator != "neq").into()
            } else {
                Types::basic(BOOLEAN)
            };
        }
        let reason = outcomes.iter().find_map(|outcome| {
            if let Outcome::Mistaken(reason, help) = outcome { Some((reason, help)) } else { None }
        });
        if let Some((reason, help)) = reason.filter(|_| operator != "lt" || left.basics() & right.basics() == 0) {
            let effect = match operator {
                "neq" => "this always holds",
                "lt" => "this compares types, not values",
                _ => "this can never hold",
            };
            self.note(
                site,
                Check::Comparison,
                Some(Fault::Other { message: format!("{effect}: {reason}"), help: help.clone() }),
            );
        }
        if operator == "lt" || outcomes.is_empty() {
            Types::basic(BOOLEAN)
        } else {
            Type::Decided(operator == "neq").into()
        }
    }
}

/// Of comparing two alternatives for equality.
#[derive(PartialEq)]
enum Outcome {
    Possible,
    Equal,
    /// They differ, and code may well test for that.
    Different,
    /// They differ, so the test is a mistake: why, and advice.
    Mistaken(String, Option<String>),
}

impl Outcome {
    fn or(self, other: Self) -> Self {
        if self == Self::Possible || (self == Self::Different && matches!(other, Self::Mistaken(..))) {
            other
        } else {
            self
        }
    }
}

/// What `known` says about being equal to `other`.
fn outcome(known: &Type<'_>, other: &Type<'_>) -> Outcome {
    let written = if let Type::Literal(value, _) = other { Some(*value) } else { None };
    match (known, written) {
        (_, Some(value)) if value.is_null() => Outcome::Possible,
        (Type::KindName(kind), Some(name)) => match name.as_str() {
            Some(name) if kind == name => Outcome::Equal,
            Some(name)
                if strsim::damerau_levenshtein(&kind.to_lowercase(), &name.to_lowercase()) <= 1
                    && Kind::parse(name).is_err() =>
            {
                Outcome::Mistaken(format!("the kind is {kind}"), Some(format!("did you mean `{kind}`?")))
            }
            _ => Outcome::Different,
        },
        // A list may be set to a word instead, such as "*".
        (Type::Setting(..), Some(_)) if known.basics() & (ARRAY | OBJECT) != 0 => Outcome::Possible,
        (Type::Schema(..) | Type::Setting(..) | Type::Object(..) | Type::Record(..), _)
            if known.basics() & other.basics() == 0 =>
        {
            // Code that does not know a value's type tests it against each empty value.
            let is_empty = written.is_some_and(|value| [Json::from(""), 0.into(), false.into()].contains(value));
            let is_empty = is_empty
                || matches!(other, Type::Tuple(entries) if entries.is_empty())
                || matches!(other, Type::Map(fields) if fields.is_empty());
            let reason = format!("it compares {} with {}", describe(known.basics()), describe(other.basics()));
            if is_empty { Outcome::Different } else { Outcome::Mistaken(reason, advice_on_types(known, written)) }
        }
        (Type::Schema(schema, _), Some(value)) if !schema.choices().is_empty() && !schema.choices().contains(value) => {
            let words = || schema.choices().iter().filter_map(Json::as_str);
            let help = match closest(value.as_str().unwrap_or_default(), words()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => {
                    format!("it is one of: {}", Vec::from_iter(schema.choices().iter().map(Json::to_string)).join(", "))
                }
            };
            if value.as_str() == Some("") {
                Outcome::Possible
            } else {
                Outcome::Mistaken(format!("the field is never `{}`", value.brief()), Some(help))
            }
        }
        _ => Outcome::Possible,
    }
}

fn advice_on_types(known: &Type<'_>, written: Option<&Json>) -> Option<String> {
    match (known, written) {
        (Type::Schema(schema, _), _) if schema.value_type() == ValueType::Quantity => {
            Some("a quantity is sent as a string: read it with `units.parse`".into())
        }
        (_, Some(value)) if known.basics() == STRING => Some(format!("did you mean `\"{value}\"`?")),
        (_, Some(value)) => value
            .as_str()
            .filter(|text| Json::parse(*text).is_ok())
            .map(|text| format!("did you mean `{text}`, without quotes?")),
        _ => None,
    }
}

fn wrong_argument(name: &str, wanted: Basics, given: &Types<'_>) -> Fault {
    let shown = [("plus", "+"), ("minus", "-"), ("mul", "*"), ("div", "/"), ("rem", "%"), ("and", "&"), ("or", "|")];
    let shown = shown.into_iter().find(|(own, _)| *own == name).map_or(name, |(_, sign)| sign);
    let help = match (name, given.basics() & LIST != 0) {
        ("startswith", true) => Some("for several prefixes, use `strings.any_prefix_match`".into()),
        ("endswith", true) => Some("for several suffixes, use `strings.any_suffix_match`".into()),
        ("contains", true) => Some("to look for an entry, write `entry in list`".into()),
        _ => {
            given.alternatives().first().filter(|_| wanted & NUMBER != 0).and_then(|known| advice_on_types(known, None))
        }
    };
    Fault::Other {
        message: format!("`{shown}` takes {} here, not {}", describe(wanted), describe(given.basics())),
        help,
    }
}
