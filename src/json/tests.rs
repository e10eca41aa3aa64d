use serde_json::{Value, json};

use super::*;

fn parse(text: &str) -> Json {
    Json::parse(text).unwrap()
}

#[test]
fn scalars_survive_at_every_level() {
    let text = r#"{"a":{"b":[9007199254740993,-1,1.5,true,null,"plain","tab\t\"",""],"k\n":{}}}"#;
    for levels in 1..5 {
        assert_eq!(Json::parse_levels(text.into(), levels).unwrap().to_string(), text);
    }
}

#[test]
fn bad_syntax_is_found_in_parts_that_stay_unread() {
    let error = Json::parse(r#"{"a":{"b":[1,,2]}}"#).unwrap_err();
    assert_eq!(error.to_string(), "expected value at line 1 column 14");
}

#[test]
fn deep_values_pass_through_compare_and_drop() {
    let text = format!(r#"{{"deep":{}{}}}"#, "[".repeat(9_990), "]".repeat(9_990));
    let value = parse(&text);
    assert_eq!(value.to_string(), text);
    assert_eq!(value, parse(&text.replacen('[', "[ ", 20)));
}

#[test]
fn field_order_does_not_count() {
    let forwards = Json::object((0..100).map(|n| (n.to_string(), Json::from(n))));
    assert_eq!(forwards, Json::object((0..100).rev().map(|n| (n.to_string(), Json::from(n)))));
    assert_ne!(forwards, Json::object((1..101).map(|n| (n.to_string(), Json::from(n)))));
}

#[test]
fn a_write_leaves_clones_alone() {
    let original = parse(r#"{"spec":{"a":1}}"#);
    let mut copy = original.clone();
    assert!(copy.set_at(&["spec", "b", "c/~"], true.into()));
    assert!(!copy.set_at(&["spec", "a", "x"], true.into()));
    assert_eq!(original.to_string(), r#"{"spec":{"a":1}}"#);
    assert_eq!(json!(diff(&original, &copy)), json!([{"op": "add", "path": "/spec/b", "value": {"c/~": true}}]));
}

#[test]
fn an_insertion_at_the_front_is_one_operation() {
    let patch = diff(&parse(r#"[{"name":"a"},{"name":"b"}]"#), &parse(r#"[{"name":"c"},{"name":"a"},{"name":"b"}]"#));
    assert_eq!(json!(patch), json!([{"op": "add", "path": "/0", "value": {"name": "c"}}]));
}

fn random_value(rng: &mut fastrand::Rng, depth: u8) -> Value {
    match rng.u8(0..if depth == 0 { 3 } else { 7 }) {
        0 => Value::Null,
        1 => json!(rng.u8(0..3)),
        2 => json!(rng.choice(["a", "b"])),
        3 | 4 => (0..rng.u8(0..5)).map(|_| random_value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(0..4))
            .map(|_| (rng.choice(["name", "a/b", "~", ""]).unwrap(), random_value(rng, depth - 1)))
            .collect(),
    }
}

#[test]
fn the_patch_turns_any_value_into_any_other() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3_000 {
        let (mut from, to) = (json!({"x": random_value(&mut rng, 3)}), json!({"x": random_value(&mut rng, 3)}));
        let patch = json!(diff(&parse(&from.to_string()), &parse(&to.to_string())));
        json_patch::patch(&mut from, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
        assert_eq!(from, to);
    }
}

#[test]
fn damaged_text_is_read_as_serde_json_reads_it() {
    let pieces: Vec<&str> = r#"{ } [ ] , : " \ \" \\ \n \u \u00e9 \ud83d\ude00 \ud83d \x 0 1 9 - + . e E e999 -0 1.5e-3
        18446744073709551616 true false null nul é 😀 ! # "a": "longer-than-two-words-of-bytes" [] {}"#
        .split_whitespace()
        .chain([" ", "\t", "\r\n", "\0", "\x1f", "\x7f", "\x0c", "", "", ""])
        .collect();
    let (mut rng, mut valid) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..20_000 {
        let value = random_value(&mut rng, 3);
        let mut text = if rng.bool() { format!("{value}") } else { format!("{value:#}") };
        for _ in 0..rng.u8(0..4) {
            let start = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(start + rng.usize(..2));
            text.replace_range(start..end, pieces[rng.usize(..pieces.len())]);
        }
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        assert_eq!(Json::parse_levels(text.clone().into(), 0).is_ok(), is_json, "{text}");
        let read = Json::parse_levels(text.clone().into(), rng.u16(1..5));
        match serde_json::from_str::<Value>(&text) {
            Ok(expected) => assert_eq!(json!(read.unwrap()), expected, "{text}"),
            Err(_) => assert!(is_json || read.is_err(), "{text}"),
        }
        valid += usize::from(is_json);
    }
    assert!((5_000..15_000).contains(&valid), "{valid}");
}
