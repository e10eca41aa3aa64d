use std::time::Duration;

use super::*;
use crate::diagnostic::{Diagnostic, SourceFile};

pub const INPUT: &str = r#"{"object": {"metadata": {"name": "web"}, "spec": {"big": 9007199254740993, "nothing": null,
    "containers": [{"name": "a", "ok": true}, {"name": "b", "ok": false}]}}, "oldObject": null}"#;

pub fn compile(module: &str, expression: &str) -> Result<Expression, Vec<Diagnostic>> {
    let mut problems = Vec::new();
    let library = Library::compile(&[SourceFile::new("lib.rego", format!("package lib\n{module}"))], &mut problems);
    if !problems.is_empty() {
        return Err(problems);
    }
    let file = SourceFile::new("p.yaml", format!("when: |\n  {}\n", expression.replace('\n', "\n  ")));
    library.expression(expression, &file, 6..file.text.len())
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message.shown_to(crate::message::Audience::Requester))
    }
}

fn session() -> Session {
    Session::new(WORK_LIMIT)
}

fn evaluate(module: &str, expression: &str) -> Result<String, Error> {
    let result = compile(module, expression).unwrap().evaluate(&Json::parse(INPUT).unwrap(), None, &session())?;
    Ok(result.map_or("undefined".into(), |value| value.to_string()))
}

fn refusal(module: &str, expression: &str) -> String {
    compile(module, expression).err().expect("it compiled").iter().map(ToString::to_string).collect()
}

#[test]
fn a_query_has_the_value_of_its_last_statement() {
    let each = "some c in input.object.spec.containers";
    for (query, expected) in [
        ("input.object.metadata.name", r#""web""#),
        ("input.object.missing", "undefined"),
        ("1 == 2", "false"),
        ("not input.object.missing", "true"),
        ("input.object.spec.big + 1", "9007199254740994"),
        ("{3, 1} | {2} # sorted", "[1,2,3]"),
        ("count(input.object.spec.nothing) > 2", "undefined"),
        (r#"{"k": input.object.missing}"#, "undefined"),
        ("every c in input.object.spec.containers { c.name }", "true"),
        ("input.object.spec.containers[_].ok", "true"),
        ("input.object.spec.containers[i].ok == false; i", "1"),
        (&format!("{each}; c.ok"), "true"),
        (&format!("{each}; c.name == \"z\""), "false"),
        (&format!("{each}\nnot c.ok\n\"not ok\""), r#""not ok""#),
        (&format!("{each}; message := c.name"), r#"["a","b"]"#),
        (&format!("{each}; {{c.name}}"), r#"["a","b"]"#),
    ] {
        assert_eq!(evaluate("", query).unwrap(), expected, "{query}");
    }
}

#[test]
fn a_call_may_use_the_variable_that_a_rules_index_binds_after_it() {
    let module = r#"limits := {"a": "2"}
        over contains key if { object.get(input.object.metadata, key, "") != limits[key] }"#;
    assert_eq!(evaluate(module, "data.lib.over").unwrap(), r#"["a"]"#);
}

#[test]
fn a_value_cannot_have_several_solutions() {
    let expression = compile("", "input.object.spec.containers[_].name").unwrap();
    let error = expression.value(&Json::parse(INPUT).unwrap(), None, &session()).unwrap_err();
    assert!(error.to_string().contains("2 different values"), "{error}");
}

#[test]
fn both_versions_of_the_language_load() {
    assert_eq!(evaluate("deny[x] { x := 1 } { x := 2 }", "data.lib.deny").unwrap(), "[1,2]");
    assert_eq!(evaluate("deny contains x if x := 1", "data.lib.deny").unwrap(), "[1]");
    assert!(refusal("a if { false }\nb { true }", "true").starts_with("lib.rego:3:3: invalid Rego: `if` keyword"));
}

#[test]
fn an_object_pattern_does_not_match_a_number() {
    assert_eq!(evaluate(r#"p({"a": a}) := a"#, "data.lib.p(input.object.spec.big)").unwrap(), "undefined");
}

#[test]
fn mistakes_are_reported_where_they_stand() {
    let module = "allowed := true\nis_web(x) if x == \"web\"";
    for (query, expected) in [
        ("true\ndata.lib.alowed", "3:3: there is no rule `data.lib.alowed` (did you mean `data.lib.allowed`?)"),
        ("data.lbi.allowed", "2:3: there is no package `data.lbi` (did you mean `data.lib`?)"),
        ("data.lib.is_wbe(1)", "there is no function `data.lib.is_wbe` (did you mean `data.lib.is_web`?)"),
        ("is_web(1)", "there is no function `is_web` (did you mean `data.lib.is_web`?)"),
        ("1 < cuont([])", "2:7: there is no function `cuont` (did you mean `count`?)"),
        ("count([], 1, 2)", "`count` takes 1 argument, not 3"),
        ("input.objcet.spec", "there is no `input.objcet` (did you mean `input.object`?)"),
        ("input.spec", "(did you mean `input.object.spec`?)"),
        ("object.spec", "`object` is not defined (did you mean `input.object`?)"),
        ("true\nx = y", "3:3: "),
        ("true && false", "2:8: Rego has no `&&`"),
        ("count([1)", "2:11: invalid Rego: expecting `]`"),
        ("deny[msg] { msg := 1 }", "whole rules go in a .rego file"),
        ("http.send({})", "policies cannot use the network"),
        ("1e999999999", "out of range"),
    ] {
        let said = refusal(module, query);
        assert!(said.contains(expected), "{query}: {said}");
    }
    assert!(refusal("a := b\nb := c\nc := b", "true").contains("lib.rego:3:1: `data.lib.b` depends on itself"));
}

#[test]
fn an_error_names_the_line_and_no_value() {
    let error = evaluate("\nname := input.object.spec.containers[_].name", "data.lib.name").unwrap_err();
    assert_eq!(error.to_string(), "lib.rego:3: a rule, a function or a key has several different values");
}

#[test]
fn what_an_expression_reads_is_followed_through_rules() {
    let module = "import input.object as o\nname := o.metadata.name\nstamp := time.now_ns()\nnodes := cluster.list(\"Node\", \"\")";
    let name = ["object", "metadata", "name"];
    for (query, reads_name) in [
        ("input.object.spec", false),
        ("o := input.object; o.metadata.labels.a", false),
        (r#"object.get(input.object, ["metadata", "labels"], {})"#, false),
        ("o := input.object; count(o)", false),
        ("o := input.object; json.marshal(o)", true),
        ("input.object.metadata[_]", true),
        ("data.lib.name", true),
    ] {
        let expression = compile(module, query).unwrap();
        assert_eq!(expression.may_read(&name), reads_name, "{query}");
        assert!(!expression.may_read(&["namespace"]) && !expression.reads_cluster(), "{query}");
    }
    let whole = compile(module, "data.lib").unwrap();
    assert_eq!((whole.unrepeatable_builtin(), whole.cluster_kinds()), (Some("time.now_ns"), &["Node".to_owned()][..]));
}

#[test]
fn deep_input_is_an_error_only_where_it_can_be_reached() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let input = Json::parse(format!(r#"{{"object": {{"a": {}, "b": {}}}}}"#, nested(100), nested(9_990))).unwrap();
    let evaluate = |query| compile("", query).unwrap().evaluate(&input, None, &session());
    assert_eq!(evaluate("count(object.union(input.object.a[0][0], {}))").unwrap(), None);
    assert_eq!(evaluate("count(json.marshal(input.object.a))").unwrap(), Some(200.into()));
    assert_eq!(evaluate("count(input.object.b)").unwrap(), Some(1.into()));
    assert!(evaluate("json.marshal(input.object.b)").unwrap_err().to_string().contains("nested over 128"));
}

#[test]
fn a_long_chain_of_rules_is_followed() {
    let chain: String = (1..=200).map(|n| format!("r{n} := r{} + 1\n", n - 1)).collect();
    assert_eq!(evaluate(&format!("r0 := 0\n{chain}"), "data.lib.r200").unwrap(), "200");
}

#[test]
fn a_long_chain_of_functions_is_followed() {
    let link = |n: usize| format!("f{n}(xs) := [y | some x in xs; y := f{}([x + 1])[0]]\n", n - 1);
    let chain = |length: usize| (1..=length).map(link).collect::<String>();
    let module = format!("f0(xs) := [(x * input.params) | some x in xs]\n{}", chain(60));
    assert_eq!(evaluate(&module, "data.lib.f60([0, 1]) with input.params as 2").unwrap(), "[120,122]");
    let conflict = evaluate(&format!("f0(xs) := x if some x in [[1], [2]]\n{}", chain(20)), "data.lib.f20([0])");
    assert_eq!(
        conflict.unwrap_err().to_string(),
        "lib.rego:2: a rule, a function or a key has several different values"
    );
    let rules: String = (1..=260).map(|n| format!("r{n} := r{}\n", n - 1)).collect();
    let endless = evaluate(&format!("r0 := 0\n{rules}"), "data.lib.r260").unwrap_err();
    assert_eq!(endless.to_string(), "rules and functions call each other over 256 levels deep");
}

#[test]
fn calls_in_engines_of_their_own_give_the_same_values() {
    let files =
        [include_str!("../../tests/data/rego/language.rego"), include_str!("../../tests/data/rego/helpers.rego")];
    let files = files.map(|text| SourceFile::new("a.rego", text.into()));
    let expression = Library::compile(&files, &mut Vec::new()).expression("data.language", &files[0], 0..0).unwrap();
    let input = Json::object([("object", Json::parse(include_str!("../../tests/data/rego/object.json")).unwrap())]);
    let (plain, deep) = (expression.value(&input, None, &session()).unwrap().unwrap(), expression.deep_way(&input));
    assert!(plain.fields().len() > 80);
    assert_eq!(deep.unwrap(), [plain]);
}

#[test]
fn variables_that_wait_for_each_other_are_refused() {
    for body in [
        "x = y + 1; y = x + 1",
        "[x, y] = [y, x]",
        "x = [1 | x[_]]",
        "count([1 | x = y; y = upper(x)]) > 0",
        "every z in [1] { x = y + z; y = x }",
    ] {
        let said = refusal(&format!("a if {{ {body} }}"), "true") + &refusal("", body);
        assert_eq!(said.matches("is used here, but no statement can give it a value first").count(), 2, "{said}");
    }
}

#[test]
fn only_a_template_can_use_a_rule_that_reads_the_inventory() {
    let module = "nodes := data.inventory.cluster.v1.Node\nother := 1";
    assert_eq!(evaluate(module, "data.lib.other").unwrap(), "1");
    assert!(refusal(module, "data.lib.nodes").contains("reads `data.inventory`, which only a template has"));
}

#[test]
fn tests_with_one_name_each_have_their_own_result() {
    let tests = SourceFile::new("a_test.rego", "package a\ntest_x if true\ntest_x if false\ntest_x if true".into());
    let outcomes = run_tests(&[], &[tests]).unwrap();
    let seen: Vec<_> = outcomes.iter().map(|test| (test.name.as_str(), test.line, test.failure.is_some())).collect();
    assert_eq!(seen, [("data.a.test_x", 2, false), ("data.a.test_x#01", 3, true), ("data.a.test_x#02", 4, false)]);
}

#[test]
fn a_test_fails_for_any_case_of_its_table_and_under_any_name() {
    let table = r#"some name, pair in {"good": [1, 2], "bad": [2, 5]}"#;
    for (test, failure) in [
        (format!("test_a[name] if {{ {table}; pair[0] * 2 == pair[1] }}"), Some(r#"case "bad": it does not hold"#)),
        (format!("test_a[name] if {{ {table}; pair[0] < pair[1] }}"), None),
        (
            format!("test_a[name] := ok if {{ {table}; ok := pair[1] == 2 }}"),
            Some(r#"case "bad": it is false, not true"#),
        ),
        (
            format!("test_a[name][size] if {{ {table}; some size in [3, 9]; pair[1] < size }}"),
            Some(r#"case "bad": case "3": it does not hold"#),
        ),
        ("test_a[name] if { some name in [] }".into(), Some("it is {}, not true")),
        ("test_group.one if false".into(), Some("it does not hold")),
        ("group.test_one if false".into(), Some("it does not hold")),
        ("test_a if { not input; input.a == 1 with input.a as 1 }".into(), None),
    ] {
        let tests = SourceFile::new("a_test.rego", format!("package test_a\nhelper := false\n{test}"));
        let outcomes = run_tests(&[], &[tests]).unwrap();
        assert_eq!(Vec::from_iter(outcomes.iter().map(|test| test.failure.as_deref())), [failure], "{test}");
    }
}

#[test]
fn a_rule_that_is_no_function_takes_no_argument() {
    let Err(problems) = compile("ok if input.object", "not data.lib.ok(input.object)") else { panic!() };
    assert!(format!("{problems:?}").contains("`data.lib.ok` takes 0 arguments, not 1"), "{problems:?}");
}

#[test]
fn damaged_code_never_panics() {
    let module = include_str!("../../tests/data/rego/language.rego").replace("import data.helpers as h", "");
    let rules: Vec<&str> = module.split("\n\n").collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut compiled = 0;
    for _ in 0..1_500 {
        let mut pieces: Vec<&str> = rules[random.usize(..rules.len())].split_inclusive([' ', '[', '(', ',']).collect();
        let donor: Vec<&str> = rules[random.usize(..rules.len())].split_inclusive(' ').collect();
        let at = random.usize(..pieces.len());
        pieces[at] = ["", "é ", "_ ", donor[random.usize(..donor.len())]][random.usize(..4)];
        let module = format!("spec := input.object.spec\nxs := [1, 2]\n{}", pieces.concat());
        if let Ok(expression) = compile(&module, "data.lib") {
            let result = expression.evaluate(&Json::parse(INPUT).unwrap(), None, &session());
            assert!(!result.is_err_and(|error| error.to_string().contains("interpreter failed")), "{module}");
            compiled += 1;
        }
    }
    assert!(compiled > 50, "{compiled}");
}

#[test]
fn a_session_sees_changes_to_the_input() {
    let (expression, session) = (compile("", "input.object.metadata").unwrap(), session());
    let mut input = Json::parse(INPUT).unwrap();
    for name in ["a", "b"] {
        input.set_at(&["object", "metadata", "name"], name.into());
        assert_eq!(expression.evaluate(&input, None, &session).unwrap().unwrap().str_at(&["name"]), name);
    }
}

#[test]
fn runaway_code_ends_as_a_limit() {
    let doubling = |first: &str, next: &str| {
        let steps = (1..60).map(|n| format!("v{n} := {}", next.replace('$', &format!("v{}", n - 1))));
        format!("v0 := {first}; {}; v59", steps.collect::<Vec<_>>().join("; "))
    };
    for (query, reason) in [
        (
            "r := numbers.range(1, 999); some a in r; some b in r; some c in r; some d in r; a + b + c + d < 0; true",
            "time",
        ),
        (&doubling(r#""x""#, r#"concat("", [$, $])"#), "memory"),
        (&doubling(r#""x""#, r#"sprintf("%s%s", [$, $])"#), "memory"),
        (&doubling(r#""xx""#, r#"replace($, "x", $)"#), "memory"),
        (&doubling("[1]", "array.concat($, $)"), "memory"),
        (&doubling("1", "[$, $]"), "memory"),
        (&doubling("3", "$ * $"), "too large"),
        ("count(numbers.range(1, 5e7))", "memory"),
        ("count(numbers.range_step(0, 9e18, 3))", "memory"),
        (r#"not units.parse_bytes("1e999999999")"#, "`units.parse_bytes` is too large"),
        (r#"units.parse("1E+999999999m")"#, "`units.parse` is too large"),
        (r#"net.cidr_expand("::/0")"#, "memory"),
        ("bits.lsh(1, 9999999999)", "too large"),
    ] {
        let error = evaluate("", query).unwrap_err();
        // On a slow machine, time can run out first.
        assert!(
            matches!(error.cause, Cause::Time | Cause::Size)
                && (error.to_string().contains(reason) || error.to_string().contains("time")),
            "{query}: {error}"
        );
    }
}

#[test]
fn memory_that_the_process_holds_does_not_count() {
    let cache = std::hint::black_box(vec![0_u8; 200 << 20]);
    assert_eq!(evaluate("", "count(numbers.range(1, 10000))").unwrap(), "10000");
    drop(cache);
}

struct Unreachable;

impl Cluster for Unreachable {
    fn list(&self, _: &str, _: &str) -> Result<Vec<CachedObject>, Error> {
        Err(Error { message: "no connection".into(), cause: Cause::Cluster })
    }
}

#[test]
fn rego_cannot_swallow_a_failed_read() {
    let expression = compile("f(_) if cluster.get(\"Node\", \"\", \"a\")\nf(_) := true", "data.lib.f(1)").unwrap();
    let error = expression.evaluate(&Json::NULL, Some(Arc::new(Unreachable)), &session()).unwrap_err();
    assert_eq!((error.cause, &*error.to_string()), (Cause::Cluster, "no connection"));
}

struct SlowOnce(std::sync::Once);

impl Cluster for SlowOnce {
    fn get(&self, _: &str, _: &str, _: &str) -> Result<Option<CachedObject>, Error> {
        self.0.call_once(|| {
            let started = super::session::thread_time();
            while super::session::thread_time() - started < Duration::from_millis(600) {}
        });
        Ok(None)
    }

    fn list(&self, _: &str, _: &str) -> Result<Vec<CachedObject>, Error> {
        Ok(Vec::new())
    }
}

#[test]
fn a_slow_first_read_does_not_use_up_the_time() {
    let expression = compile("", r#"not cluster.get("Node", "", "a"); count([n | some n in numbers.range(1, 99)])"#);
    let cluster = Arc::new(SlowOnce(std::sync::Once::new()));
    assert_eq!(
        expression.unwrap().evaluate(&Json::NULL, Some(cluster), &Session::new(Duration::from_secs(1))).unwrap(),
        Some(99.into())
    );
}

#[test]
fn test_rules_pass_fail_or_are_skipped() {
    let library = SourceFile::new("a.rego", "package a\nbig if input.n > 1\ntest_not_here := false".into());
    let tests = "package a\ntest_big if big with input.n as 2\ntest_small if big with input.n as 1\ntodo_test_x if false\n\
        test_cluster if cluster.list(\"Node\", \"\")[0].kind == \"Node\"";
    let tests = SourceFile::new("a_test.rego", tests.into());
    let outcomes = run_tests(&[library], &[tests]).unwrap();
    let seen: Vec<_> = outcomes.iter().map(|test| (test.line, test.failure.as_deref(), test.skipped)).collect();
    assert_eq!(seen[..3], [(2, None, false), (3, Some("it does not hold"), false), (4, None, true)]);
    assert!(seen[3].1.unwrap().starts_with("a Rego test has no cluster"), "{seen:?}");
}

struct Counting(std::sync::atomic::AtomicUsize);

impl Cluster for Counting {
    fn list(&self, _: &str, _: &str) -> Result<Vec<CachedObject>, Error> {
        self.0.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        Ok(vec![CachedObject::new(
            Json::parse(r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}"#).unwrap(),
        )])
    }
}

#[test]
fn the_inventory_is_built_once_in_an_evaluation() {
    let text =
        "package t\nviolation[name] { name := [\"a\", \"b\", \"c\"][_]; not data.inventory.cluster.v1.Node[name] }";
    let template = Library::template(vec![Code::whole(&SourceFile::new("t.rego", text.into()))]).unwrap();
    let cluster = Arc::new(Counting(0.into()));
    for evaluations in 1..=2 {
        let found = template.value(&Json::NULL, Some(cluster.clone()), &session()).unwrap().unwrap();
        assert_eq!(
            (found.to_string().as_str(), cluster.0.load(std::sync::atomic::Ordering::Relaxed)),
            (r#"["b","c"]"#, evaluations)
        );
    }
}

#[test]
fn with_replaces_a_builtin_that_only_usher_has() {
    let module = "year := time.date(time.now_ns())[0]\nfixed(_) := [1, 2, 3]";
    assert_eq!(
        evaluate(module, "y := data.lib.year with time.now_ns as 0; [y, data.lib.year > 2000]").unwrap(),
        "[1970,true]"
    );
    assert_eq!(evaluate(module, "data.lib.year with time.date as data.lib.fixed").unwrap(), "1");
    assert_eq!(evaluate(module, "time.now_ns() == time.now_ns()").unwrap(), "true");
    assert_eq!(evaluate("", r#"time.clock([0, "asia/tokyo"])"#).unwrap(), "undefined");
    assert_eq!(evaluate("", r#"time.clock([0, "Asia/Tokyo"])"#).unwrap(), "[9,0,0]");
}
