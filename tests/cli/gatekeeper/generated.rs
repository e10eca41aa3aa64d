//! Builtins and bodies on generated input, through usher and through the real `opa`.

use serde_json::{Value, json};

use super::parity::{assert_agree, with_modules};
use crate::support::*;

const CALLS: usize = 300;
const PLAIN: &str = "a b B ab é ß İ ␣ - . / , 1 \n \t \u{a0} 😀";

type Arguments<'a> = &'a dyn Fn(&mut Random) -> Value;

/// Compares each expression, in which `a` is the list of arguments, on that many generated lists.
fn compare(cases: &[(&str, Arguments)]) {
    let (dir, mut random) = (with_modules(&[]), Random::new());
    let (mut module, mut items) = (String::from("package calls\nresults.made := true\n"), Vec::new());
    for (number, (expression, arguments)) in cases.iter().enumerate() {
        module += &format!(
            "results[key] := ({expression}) if {{\ninput.object.number == {number}\nsome key, a in input.object.calls\n}}\n"
        );
        let calls = (0..CALLS).map(|_| arguments(&mut random)).map(|given| (format!("{expression} of {given}"), given));
        let (metadata, calls) = (json!({"name": "probe"}), Value::Object(calls.collect()));
        items.push(json!({"apiVersion": "example.com/v1", "kind": "Probe", "metadata": metadata, "number": number, "calls": calls}));
    }
    dir.write("policies/calls.rego", module);
    dir.write("objects.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    assert_agree(&dir, "data.calls.results", &[]);
}

/// Mostly well formed, with now and then a stray piece.
fn amount(random: &mut Random, units: &str) -> String {
    let mut parts = [
        random.word("   - +"),
        random.word("0 1 7 12 90 300 007 "),
        random.word("   . .5 .7 .001 .33"),
        random.word(units),
    ]
    .map(String::from);
    if random.one_in(4) {
        parts[random.up_to(3)] += &random.text("e. E e3␣ e-2␣ _ . - ␣ \" x 0 i", 2);
    }
    parts.concat()
}

#[test]
fn amounts_and_numbers() {
    let sizes = " m M k K Ki ki Mi mi MI G Gi gb GiB T Ti P E Ei e b B h d n u";
    let duration = |random: &mut Random| amount(random, "ns us µs ms s m h d w y D ");
    compare(&[
        ("units.parse(a[0])", &|random| json!([amount(random, &sizes.replace(" T Ti P E Ei e", ""))])),
        ("units.parse_bytes(a[0]) % 1000003", &|random| json!([amount(random, sizes)])),
        ("[units.parse(a[0]), units.parse_bytes(a[0])]", &|random| json!([amount(random, "e3k E+2K e-1k e2Mi")])),
        ("time.parse_duration_ns(a[0])", &|random| json!([duration(random)])),
        ("time.parse_duration_ns(a[0])", &|random| json!([duration(random) + &duration(random)])),
        ("to_number(a[0]) > 1.5", &|random| json!([random.text("0 1 1 2 _ . e - + 0x p f Inf nan ␣", 6)])),
        ("to_number(a[0]) == a[1]", &|random| {
            json!([amount(random, " e1 e-1"), random.pick(&[0.0, 1.0, 7.5, 0.7, 12.0])])
        }),
        ("numbers.range_step(a[0], a[1], a[2])", &|random| {
            json!([0; 3].map(|_| random.pick(&[-3.0, 0.0, 1.0, 2.0, 2.5, 9.0])))
        }),
        ("[a[0] + a[1], a[0] - a[1], a[0] * a[1], a[0] % a[1]]", &|random| {
            json!([0; 2].map(|_| random.up_to(40) as i64 - 20))
        }),
    ]);
}

#[test]
fn regular_expressions() {
    let pattern = |random: &mut Random| {
        let atoms = r"a a b é . ^ $ * + ? | ( ) (a) (?i) (?ii) (?i-i) (?s) (?x) (?:b|) {2} {1,} {,2} { } \d \W \s \b \. \- \/ \z \Q* \E \x61 \x{d800} \141 \1 \pL \e -";
        let class = format!(
            "[{}{}]",
            random.word("  ^"),
            random.text(r"a b z 0-9 a-z - - -- + & && ~~ [ ] ^ \d \w \] \\ [:alpha:] é \x{dfff}", 4)
        );
        [random.text(atoms, 3), if random.one_in(2) { class } else { String::new() }, random.text(atoms, 2)].concat()
    };
    let text = |random: &mut Random| random.text("a a b A z 0 - + & , ] é ␣ \n", 4);
    compare(&[
        ("regex.is_valid(a[0])", &|random| json!([pattern(random)])),
        ("regex.match(a[0], a[1])", &|random| json!([pattern(random), text(random)])),
        ("regex.split(a[0], a[1])", &|random| json!([pattern(random), text(random)])),
        ("regex.find_n(a[0], a[1], a[2])", &|random| json!([pattern(random), text(random), random.pick(&[-1, 0, 2])])),
        ("regex.find_all_string_submatch_n(a[0], a[1], -1)", &|random| json!([pattern(random), text(random)])),
        ("regex.replace(a[1], a[0], a[2])", &|random| {
            json!([pattern(random), text(random), random.text("x $0 $1 ${1} $ $$ {", 2)])
        }),
    ]);
    // In a run of its own, as OPA keeps templates and patterns in one cache.
    compare(&[("regex.template_match(a[0], a[1], \"{\", \"}\")", &|random| {
        json!([random.text(r"a : . {a+} {\d} {\w+} {.*} {[a-]} { }", 3), random.text("a : . 0 é", 3)])
    })]);
}

#[test]
fn globs() {
    let call = |words: &'static str| {
        move |random: &mut Random| {
            let delimiters = random.pick(&[json!([]), json!(["/"]), json!(["/", "."]), Value::Null, json!(["ab"])]);
            json!([random.text(words, 5), delimiters, random.text("a a b / / . - é", 4)])
        }
    };
    compare(&[
        ("glob.match(a[0], a[1], a[2])", &call("a a b / / . * * ** ?")),
        ("glob.match(a[0], a[1], a[2])", &call(r"a b / * [ ] [! [a-b] [ab] [!a] [b-a] [a-b.] - \ , }")),
        ("glob.match(a[0], a[1], a[2])", &call("a b / * ** {a,b} {a,b/a} {b,a*} {a,{b,.}}")),
        ("glob.match(a[0], a[1], a[2])", &call("a é * ** ? ? [!a] {a*,b} {*a,*b} {a,é} {a?,a**} {a**b,**/**} {?,*.}")),
        ("glob.match(a[0], a[1], a[2])", &call("* ** ** ? {a,ab} {a*,a*b} {*a*,*} {a/*/b,.} {*.a,a}")),
        ("glob.quote_meta(a[0])", &|random| json!([random.text(r"a * ? [ ] { } \ ! , - é", 6)])),
    ]);
}

#[test]
fn formats() {
    let directive = |random: &mut Random| {
        let size = [random.word("    3 8 * [1] [2] [9]"), random.word("    . .0 .2 .*")].concat();
        format!("%{}{size}{}", random.text("+ - # ␣ 0", 2), random.word("v v s d q x X o O b c U e f g G t T % z"))
    };
    let values = [
        json!("a"),
        json!("é\"\n\u{a0}😀"),
        json!(""),
        json!(0),
        json!(7),
        json!(-12),
        json!(233),
        json!(true),
        json!(["a", {"b": null}]),
    ];
    compare(&[
        ("sprintf(a[0], a[1])", &|random| json!([directive(random), [random.pick(&values)]])),
        ("sprintf(a[0], a[1])", &|random| {
            json!([directive(random) + "|" + &directive(random), Vec::from_iter((0..3).map(|_| random.pick(&values)))])
        }),
        ("sprintf(a[0], [a[1]])", &|random| {
            json!([
                directive(random).replace(['x', 'X', 'b'], "g"),
                random.pick(&[0.5, -2.25, 1234567.5, 0.00001, 99.95])
            ])
        }),
    ]);
}

#[test]
fn strings() {
    let texts = |random: &mut Random| json!([random.text(PLAIN, 5), random.text(PLAIN, 2), random.text(PLAIN, 1)]);
    let version = |random: &mut Random| {
        let core = [0; 3].map(|_| random.word("0 1 1 2 10 01")).join(".");
        [random.word("   v").into(), core, random.text("-rc -1 .1 .10 .a +b - .", 2)].concat()
    };
    let expressions = [
        "[upper(a[0]), lower(a[0]), trim_space(a[0]), strings.reverse(a[0]), count(a[0])]",
        "[trim(a[0], a[1]), trim_left(a[0], a[1]), trim_right(a[0], a[1]), split(a[0], a[2])]",
        "[replace(a[0], a[2], a[1]), strings.count(a[0], a[2]), a[0] < a[1], sort(a)]",
        "[indexof(a[0], a[2]), indexof_n(a[0], a[2]), substring(a[0], count(a[1]), count(a[2]))]",
        "[json.marshal(a), crypto.sha1(a[0]), crypto.sha256(a[0]), crypto.hmac.sha512(a[0], a[1])]",
        "[urlquery.encode(a[0]), urlquery.encode_object({a[1]: a[0], \"k\": a})]",
    ];
    compare(&expressions.map(|expression| (expression, &texts as Arguments)));
    compare(&[
        ("strings.replace_n({a[1]: \"x\", a[2]: \"x\", \"aba\": \"\"}, a[0])", &|random| {
            json!([5, 2, 1].map(|most| random.text("a b", most)))
        }),
        ("semver.is_valid(a[0])", &|random| json!([version(random)])),
        ("semver.compare(a[0], a[1])", &|random| json!([version(random), version(random)])),
    ]);
}

#[test]
fn encodings() {
    let query = |random: &mut Random| json!([random.text("a b = & + % %2 %20 %zz %c3%a9 %ff ; # é 10", 5)]);
    let base64 = |random: &mut Random| json!([random.text("YQ YWI YWJj w6k = == + / - _ \n ␣ R", 3)]);
    let binary = |random: &mut Random| json!([4, 1].map(|most| random.text("61 c3 a9 ff fe 80 e2 82 00", most)));
    let scalars = "a word␣and␣another␣one ␣ ␣ \n : - # ' \" yes 1 .5 ~ é \t 😀 2024-01-02 { * ? ,";
    let json = |random: &mut Random| {
        json!([random.text(r#"{"a": } [ ] , 1 - 0 .5 e2 "b" "\u00e9" "\ud83d" null tru ␣ ' ""#, 4)])
    };
    compare(&[
        ("urlquery.decode(a[0])", &query),
        ("urlquery.decode_object(a[0])", &query),
        ("base64.decode(a[0])", &base64),
        ("base64.is_valid(a[0])", &base64),
        ("[base64.encode(hex.decode(a[0])), crypto.sha1(hex.decode(a[0])), count(hex.decode(a[0]))]", &binary),
        (
            "[hex.encode(hex.decode(a[0])), urlquery.encode(hex.decode(a[0])), hex.decode(a[0]) == hex.decode(a[1])]",
            &binary,
        ),
        ("base64url.decode(a[0])", &base64),
        ("hex.decode(a[0])", &|random| json!([random.text("61 6 C3A9 ff g ␣", 3)])),
        ("json.is_valid(a[0])", &json),
        ("[json.unmarshal(a[0])]", &json),
        ("yaml.marshal(a[0])", &|random| json!([random.text(scalars, 4)])),
        ("yaml.marshal(a)", &|random| {
            let (key, long) = (
                random.text("a B _ 1 10 2 ␣ \n", 3),
                random.text("word␣and␣another␣one␣ some␣more␣words␣ ␣ x : '", 16),
            );
            json!([{key: [long, [1.5, {}], {"b": random.text(scalars, 3)}], "a2": {"c": random.text(scalars, 20)}}, []])
        }),
        ("[yaml.unmarshal(a[0])]", &|random| {
            json!([format!("a: {}", random.text("b 1 0 x _ . e - yes ~ [-] 'c' ␣#d", 3))])
        }),
    ]);
}

fn any_value(random: &mut Random, depth: usize) -> Value {
    let size = if depth == 0 { 0 } else { random.up_to(3) };
    match random.up_to(5) {
        0 | 1 => (0..size).map(|_| any_value(random, depth - 1)).collect(),
        2 => (0..size).map(|_| (random.word("a b 0"), any_value(random, depth - 1))).collect(),
        3 => random.word("a b a/b a/0 /a 0 ").into(),
        _ => random.pick(&[
            json!(0),
            json!(1),
            json!(2),
            json!(-1),
            json!(16),
            json!(2.5),
            json!(-1.5),
            json!(-0.5),
            json!(true),
            json!(false),
            Value::Null,
        ]),
    }
}

#[test]
fn arguments_of_any_type() {
    let calls = "abs(0) ceil(0) floor(0) round(0) count(0) sum(0) product(0) max(0) min(0) sort(0) type_name(0) \
        format_int(0,1) concat(0,1) substring(0,1,2) strings.any_prefix_match(0,1) array.concat(0,1) array.slice(0,1,2) \
        array.reverse(0) array.flatten(0) object.get(0,1,2) object.keys(0) object.remove(0,1) object.filter(0,1) \
        object.union(0,1) object.union_n(0) object.subset(0,1) json.filter(0,1) json.remove(0,1) json.marshal(0) \
        bits.and(0,1) bits.or(0,1) bits.xor(0,1) bits.negate(0) bits.lsh(0,1) bits.rsh(0,1) graph.reachable(0,1) \
        to_number(0) semver.is_valid(0) regex.is_valid(0) base64.is_valid(0) yaml.is_valid(0) net.cidr_is_valid(0) \
        urlquery.encode_object(0) time.weekday(0) time.date(0)";
    let numbered = regex::Regex::new(r"\b[0-2]\b").unwrap();
    let expressions: Vec<_> =
        calls.split(' ').map(|call| format!("[{}]", numbered.replace_all(call, "a[$0]"))).collect();
    let arguments = |random: &mut Random| json!([2, 1, 1].map(|depth| any_value(random, depth)));
    compare(&Vec::from_iter(expressions.iter().map(|each| (each.as_str(), &arguments as Arguments))));
}

#[test]
fn addresses_and_times() {
    let address = |random: &mut Random| {
        random.word("10.0.0.0 10.1.2.3 10.01.0.0 11.0.0.0 0.0.0.0 10.0.0 ::1 fd00::1 :: ::ffff:10.1.2.3").to_owned()
    };
    let network = |random: &mut Random| address(random) + random.word(" /0 /8 /8 /16 /08 /32 /33 /104 /128 /");
    let time = |random: &mut Random| {
        let parts = [
            "2026 1970 26",
            "-01 -02 -13 -1",
            "-02 -29 -31",
            "T T T t ␣",
            "03:04:05 23:59:60 24:00:00 3:04:05 03:04",
            "  .5 ,5 .",
            "Z Z z +01:00 -0100 ",
        ];
        json!([parts
            .map(|words| if random.one_in(3) { random.word(words) } else { words.split(' ').next().unwrap() })
            .concat()
            .replace('␣', " ")])
    };
    compare(&[
        ("net.cidr_contains(a[0], a[1])", &|random| json!([network(random), network(random)])),
        ("net.cidr_intersects(a[0], a[1])", &|random| json!([network(random), network(random)])),
        ("net.cidr_is_valid(a[0])", &|random| json!([network(random)])),
        ("time.parse_rfc3339_ns(a[0])", &time),
        ("time.parse_ns(\"2006-01-02T15:04:05Z07:00\", a[0])", &time),
        ("time.parse_ns(\"2006-01-02\", substring(a[0], 0, 10))", &time),
    ]);
}

#[test]
fn time_layouts_and_calendars() {
    let layout = |random: &mut Random| {
        let date = "2006-01-02 2006-01 2006 01/02/06 Jan␣_2␣2006 Monday,␣2␣January␣2006 2006.002 Mon_2006-1-2";
        let clock = " T15:04:05 _15:04 ␣15 ␣3:04PM ␣03:4:5pm ␣15:04:05.000 ␣15:04:05,999 ␣";
        let own = [date, clock, "  Z07:00 -0700 Z07 ␣MST -07:00:00"]
            .map(|words| random.word(words))
            .concat()
            .replace('␣', " ");
        if random.one_in(4) {
            random.word("RFC3339 RFC3339Nano RFC1123 RFC822Z RFC850 ANSIC UnixDate").into()
        } else {
            own
        }
    };
    let time = |random: &mut Random| {
        let day = random.pick(&[-300, 0, 20_484, 20_541, 20_751, 21_243, 35_000]);
        let nanoseconds = (day * 86_400 + random.pick(&[0, 1_800, 5_400, 45_296])) * 1_000_000_000
            + random.pick(&[0_i64, 100_000_000, 7]);
        json!([nanoseconds, random.word("UTC  Europe/Berlin America/New_York Asia/Kolkata America/Sao_Paulo Mars")])
    };
    let step = |random: &mut Random| random.pick(&[0, 0, 1, -1, 13]);
    compare(&[
        ("time.format([a[0][0], a[0][1], a[1]])", &|random| json!([time(random), layout(random)])),
        ("time.parse_ns(a[1], time.format([a[0][0], a[0][1], a[1]]))", &|random| json!([time(random), layout(random)])),
        ("time.parse_ns(a[2], time.format([a[0][0], \"UTC\", a[1]]))", &|random| {
            json!([time(random), layout(random), layout(random)])
        }),
        ("time.add_date(a[0], a[1], a[2], a[3])", &|random| {
            json!([time(random), step(random), step(random), step(random)])
        }),
        ("[time.date(a[0]), time.clock(a[0]), time.weekday(a[0]), time.format(a[0])]", &|random| json!([time(random)])),
        ("time.diff(a[0], a[1])", &|random| json!([time(random), time(random)])),
    ]);
}

/// regorus schedules statements by rules of its own, and complains on standard error where they fail.
#[test]
fn a_body_in_any_order_is_refused_at_load_or_has_the_value_that_opa_gives() {
    let statements = [
        "x = y + 1",
        "y = x + 1",
        "x = y",
        "y = 2",
        "x = 1",
        "xs[x]",
        "y = xs[x]",
        "[x, y] = [2, 1]",
        "not xs[y]",
        "x > 0",
        "count([1 | xs[y]]) == 1",
        "w = count([z | z = x])",
        "every z in xs { z > x }",
    ];
    let (dir, mut random) = (with_modules(&[]), Random::new());
    let rules: Vec<String> = (0..60)
        .map(|number| {
            format!("p{number} contains [x, y] if {{ {} }}\n", [0; 3].map(|_| random.pick(&statements)).join("; "))
        })
        .collect();
    let module = |rules: &str| dir.write("policies/p.rego", format!("package p\nxs := [3, 2, 1]\n{rules}"));
    dir.write("policies/a.yaml", policy("a", "match: {kinds: [ConfigMap]}, validate: [{require: data.p}]"));
    let mut loaded = String::new();
    for rule in &rules {
        let by_opa = tool("opa", &["check"]).arg(module(rule)).run();
        let by_usher = dir.usher(&["check"]).run();
        assert!(!by_usher.stderr.contains("could not schedule"), "{rule}{by_usher}");
        loaded += if (by_opa.status, by_usher.status) == (0, 0) { rule } else { "" };
    }
    assert!((10..50).contains(&loaded.lines().count()), "{loaded}");
    module(&loaded);
    std::fs::remove_file(dir.join("policies/a.yaml")).unwrap();
    assert_agree(&dir, "data.p", &[]);
}
