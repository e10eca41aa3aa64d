use serde_json::json;

use super::*;

fn read(text: impl AsRef<[u8]>) -> Result<Vec<Json>, Vec<String>> {
    let file = decode("a.yaml", text.as_ref().to_vec()).map_err(|problem| vec![problem.to_string()])?;
    let mut problems = Vec::new();
    let documents = parse(&file, &mut problems).iter().map(Node::to_json).collect();
    if problems.is_empty() { Ok(documents) } else { Err(problems.iter().map(ToString::to_string).collect()) }
}

#[track_caller]
fn refusal(text: impl AsRef<[u8]>) -> String {
    read(text).unwrap_err().join("\n")
}

fn documents<const N: usize>(values: [serde_json::Value; N]) -> Result<Vec<Json>, Vec<String>> {
    Ok(values.map(Json::from).into())
}

#[test]
fn scalars_keep_their_text_and_place() {
    let file = SourceFile::new("a.yaml", "é: x\n---\ny: 1.10\nbig: 9007199254740993\n".into());
    let document = parse(&file, &mut Vec::new()).remove(1);
    let value = document.get("y").unwrap();
    assert_eq!((&**value.text().unwrap(), file.position(value.span.start)), ("1.10", (3, 4)));
    assert_eq!(document.to_json().to_string(), r#"{"y":1.1,"big":9007199254740993}"#);
}

#[test]
fn empty_documents_vanish() {
    let text = "%YAML 1.1\n---\n# Source: a\n---\n\n--- # b\na: 1\n...\n---\nnull\n---\n{\"b\": 2}\n---";
    assert_eq!(read(text), documents([json!({"a": 1}), json!({"b": 2})]));
}

#[test]
fn a_duplicate_key_names_both_lines() {
    assert!(refusal("a: 1\nb: 2\na: 3\n").starts_with("a.yaml:3:1: duplicate key `a`, on line 1 and line 3"));
    assert!(refusal("{\"a\": 1,\n\"\\u0061\": 3}").contains("duplicate key `a`, on line 1 and line 2"));
    let large: String = (0..100).chain([7]).map(|key| format!("k{key}: 1\n")).collect();
    assert!(refusal(large).contains("duplicate key `k7`, on line 8 and line 101"));
}

#[test]
fn merges_yield_to_the_map_and_to_earlier_merges() {
    let merged = read("a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {<<: [*a, *b], p: 3}\nd: {'<<': 1}").unwrap();
    assert_eq!(merged[0].field("c"), &json!({"p": 3, "q": 1, "r": 2}).into());
    assert_eq!(merged[0].field("d"), &json!({"<<": 1}).into());
    assert!(refusal("a: &a {p: 1}\nb: {p: 2, <<: *a}").contains("move `<<` to the top"));
}

#[test]
fn an_error_in_one_document_hides_none_in_the_next() {
    let problems = read("a: [\n---\nb: 1\nb: 2\n---\nc: *d\n").unwrap_err();
    assert_eq!(problems.len(), 3, "{problems:?}");
}

#[test]
fn slips_get_their_cause() {
    for (text, cause) in [
        (&b"a:\n\tb: 1\n"[..], "spaces, not tabs"),
        (b"name: {{ .Values.name }}\n", "render a template"),
        (b"names: [*-prod]\n", "starts with `*` in quotes"),
        (b"when: !input.object.spec\n", "as a tag"),
        (b"message: note: this\n", "contains `: ` in quotes"),
        (b"a: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> x\n", "merge conflict"),
        (b"a: 1\nb: caf\xe9\n", "a.yaml:2:7: this is not UTF-8"),
        (b"a\0:\0 \x001\0", "UTF-16 without a byte order mark"),
        (b"abc: 1\n\0b: 2\n", "a.yaml:2:1: a NUL byte"),
        (b"\xff\xfea\0:", "this is not UTF-16LE: the file is damaged"),
        (b"```yaml\na: 1\n```\n", "code fence"),
        (b"// note\n{\n  \"a\": 1\n}\n", "JSON has none"),
        (b"a:\xc2\xa01\nb: 2\n", "no-break space"),
        (b"a: &a [*a]\n", "inside the value that it names"),
        (b"{\"a\": 1}\n{\"b\": 1 \"c\": 2}", "a.yaml:2:9: invalid JSON"),
        (b"a:\n\xc2\xa0\xc2\xa0b: 1\n", "no-break space"),
    ] {
        let refusal = refusal(text);
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let level = |level: usize| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(","));
    let laughs = format!("a0: &a0 ha\n{}", (1..30).map(level).collect::<String>());
    assert!(refusal(laughs).contains("aliases expand to more than 4 MiB"));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), ["*a"; 100].join(","));
    assert!(refusal(long).contains("aliases expand"));
    let nested = |depth: usize, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    let through_alias = format!("a: &a {}\nb: {}", nested(100, ""), nested(100, "*a"));
    for text in [nested(100_000, ""), nested(100_000, "a"), "- ".repeat(100_000), through_alias] {
        let refusal = refusal(text);
        assert!(refusal.contains("nested more than 128 levels"), "{refusal}");
    }
    assert!(read(nested(128, "")).is_ok());
}

const PIECES: [&str; 44] = [
    "a", "no", "1", "0", ".", "e", "-", "--", " ", "  ", "\n", "\n", "\t", "\r", ":", ": ", "#", "\"", "'", "\\", "é",
    "😀", "\u{85}", "\u{a0}", "\u{feff}", "\u{1b}", "*a", "&a", "!", "|", ">", "{", "}", "[", "]", ",", "~", "<<",
    "---", "...", "%", "?", "_", "0x",
];

fn random_text(random: &mut fastrand::Rng, pieces: usize) -> String {
    (0..random.usize(..pieces)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
}

fn random_value(random: &mut fastrand::Rng, depth: usize) -> serde_json::Value {
    match random.u8(..if depth == 0 { 4 } else { 8 }) {
        0 => [json!(null), json!(true), json!(i64::MIN), json!(0.25), json!(1e300)][random.usize(..5)].clone(),
        1..4 => random_text(random, 6).into(),
        4 | 5 => (0..random.u8(..4)).map(|_| random_value(random, depth - 1)).collect(),
        _ => (0..random.u8(..4)).map(|_| (random_text(random, 4), random_value(random, depth - 1))).collect(),
    }
}

#[test]
fn what_is_written_reads_back() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3_000 {
        let value = Json::from(json!({"value": random_value(&mut random, 4), "k".repeat(1100): [1]}));
        for text in [to_string(&value), value.to_string()] {
            let mut read = Vec::new();
            let problems = for_each_manifest(&SourceFile::new("a", text.clone()), |node| read.push(node.to_json()));
            assert_eq!(read, std::slice::from_ref(&value), "{problems:?}\n{text}");
        }
    }
}

#[test]
fn any_text_is_read_or_refused_with_a_place() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let file = decode("a", random_text(&mut random, 16).into_bytes()).unwrap();
        for problem in for_each_manifest(&file, drop) {
            assert!(problem.position().is_some() && problem.render().contains("error"), "{:?}", file.text);
        }
    }
}
