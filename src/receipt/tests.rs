use super::*;
use crate::json::Json;

/// As the first release with receipts writes one. It has to read the same in every later one.
const FIRST_FORMAT: &str = include_str!("../../tests/data/receipt-v1.txt");

fn sealed(lines: &str) -> String {
    format!("v1 {}\n{lines}", Digest::of_bytes(lines.as_bytes()))
}

#[test]
fn the_first_format_reads_whole() {
    let text = FIRST_FORMAT.trim_end();
    let receipt = Receipt::parse(text).unwrap();
    assert_eq!(receipt.to_text().as_deref(), Some(text));
    let digest = |text| Digest::parse(text).unwrap();
    let read: Vec<_> = receipt.entries.iter().map(|entry| (&*entry.policy, entry.action, entry.was)).collect();
    let in_part = Original::InPart { part: digest("00000003"), with_value: digest("00000004") };
    assert_eq!(
        read,
        [
            ("pool", Action::Added, Original::Unrecorded),
            ("pool", Action::Replaced, Original::Value(digest("00000002"))),
            ("Assign/mirror", Action::Replaced, in_part),
            ("a b", Action::Removed, Original::Unrecorded),
            ("pull", Action::Replaced, Original::Default),
            ("limits", Action::Added, Original::Unrecorded),
        ]
    );
    assert_eq!(receipt.entries[1].field.keys(), ["spec", "nodeSelector", "example.com/pool (a)"]);
    assert_eq!((receipt.entries[5].under.as_deref(), receipt.entries[5].is_immutable), (Some("resources"), true));
    assert_eq!(receipt.templates, [("Deployment".into(), digest("00000006"))]);
}

#[test]
fn digests_stay_as_they_are_and_ignore_spelling() {
    let digest = |text: &str| Digest::of(&Json::parse(text.to_owned()).unwrap()).to_string();
    assert_eq!(digest(r#"{"key": "a", "values": [1, true]}"#), "28e7c20a");
    assert_eq!(digest(r#"{"values": [1, true], "value": "", "b": null, "c": {}, "key": "a"}"#), "28e7c20a");
    assert_ne!(digest(r#"["a", "b"]"#), digest(r#"["ab"]"#));
    assert_ne!(digest(r#""1""#), digest("1"));
}

#[test]
fn a_receipt_that_is_cut_or_edited_is_none() {
    let text = FIRST_FORMAT.trim_end();
    for length in 0..text.len() {
        assert_eq!(Receipt::parse(text.get(..length).unwrap()), None, "{length}");
    }
    assert_eq!(Receipt::parse(&text.replace("pool", "poop")), None);
    assert_eq!(Receipt::parse(&text.replace("v1", "v2")), None);
}

#[test]
fn a_line_has_to_name_one_field() {
    assert!(Receipt::parse(&sealed("Pod: a added spec.a")).is_some());
    for line in
        ["a added .", "a added spec.a[*]", "a added spec.*", "a moved spec.a", "a added spec.a (xyz)", "a added"]
    {
        assert_eq!(Receipt::parse(&sealed(&format!("Pod: {line}"))), None, "{line}");
    }
    assert_eq!(Receipt::parse(&sealed(&["Pod: a added spec.a"; MOST_ENTRIES + 1].join("\n"))), None);
}
