use std::sync::Arc;
use std::time::Duration;

use crate::json::Json;
use crate::rego::tests::{INPUT, compile};
use crate::rego::{Cache, Session};

const AMPLE: Duration = Duration::from_secs(600);
const FUNCTIONS: &str = r#"
size(x) := 1 if is_number(x)
size(x) := count(x) + count(upper(x)) + count(trim(x, "a")) if { is_string(x); not startswith(x, "b") }
size(x) := count(object.keys(x)) - count(input.object.spec.containers) if is_object(x)
size(x) := false if { is_boolean(x); not is_null(x) }
is_listed(x) if x.name == object.get(input.object, "names", ["a"])[_]
is_absent(x) if not object.get(input.object, "absent", false)
names(x) := [name | name := lower(input.object.spec.containers[_].name); name != x] if count(input.object.missing)
names(x) := {"x": x} if not input.object.missing
either(x) := y if y := x[_]
default rank(_) := 0
rank(x) := size(x) * size(x) + size([x]) + size(1) if x != "b"
"#;

/// `c` is bound by the first of a body's statements, and `f` and `i` by whichever can.
const FIRST: [&str; 6] = [
    "c := input.object.spec.containers[_]",
    "c := input.object.spec[f][_]",
    "spec := input.object.spec; c := spec.containers[i][_]",
    r#"not is_listed(input.object.metadata); c := [1, 1.5, "a", "b", true, null, {}, {"name": "a"}][_]"#,
    "some c in input.object.spec.containers",
    "c := input.object.missing[_]",
];
const OTHERS: [&str; 20] = [
    "not is_listed(c)",
    "is_absent(c)",
    "size(c)",
    "not size(c)",
    "not size(c.name)",
    "size(c) == size(c.name)",
    "size(size(c)) = 1",
    "rank(c) >= 0",
    "c.ok",
    "not c.ok",
    "names(c).x",
    "not either(c)",
    "not input.object.spec[f]",
    r#"f = "containers""#,
    "i = 1",
    "count([0 | input.object.spec.containers[i]]) == 1",
    "not is_listed(input.object.spec.containers[i])",
    "every x in [c, 1] { size(x) }",
    r#"walk(c, [_, "a"])"#,
    r#"startswith(c.name, "a")"#,
];

#[test]
fn tuned_code_gives_what_the_plain_code_gives() {
    let (mut random, input) = (fastrand::Rng::with_seed(11), Json::parse(INPUT).unwrap());
    let mut uses = [("start0", 0), ("constant", 0), ("__recall(", 0), ("!= false", 0)];
    for _ in 0..400 {
        let start = format!("{}; {}", random.choice(FIRST).unwrap(), random.choice(OTHERS).unwrap());
        let definition = |number| {
            let rest: Vec<_> = (0..random.usize(..3)).map(|_| random.choice(OTHERS).unwrap()).collect();
            let value = random.choice(["c", "size(c)", "f", "i", "0"]).unwrap();
            format!("found contains [{number}, {value}] if {{ {start}\n{} }}\n", rest.join("\n"))
        };
        let rules: String = (0..3).map(definition).collect();
        let Ok(expression) = compile(&format!("{FUNCTIONS}{rules}"), "data.lib.found") else { continue };
        let (text, [tuned, plain]) =
            expression.both_ways(&input, AMPLE).unwrap_or_else(|| panic!("not tuned: {rules}"));
        assert_eq!(tuned, plain, "{rules}");
        assert_eq!(expression.deep_way(&input).ok(), plain, "{rules}");
        let has_found = plain.is_some_and(|solutions| !solutions[0].items().is_empty());
        uses.iter_mut().for_each(|(mark, count)| *count += usize::from(has_found && text.contains(*mark)));
    }
    assert!(uses.iter().all(|(_, count)| *count >= 10), "{uses:?}");
}

fn value(module: &str, query: &str) -> String {
    let (expression, session) = (compile(module, query).unwrap(), Session::new(AMPLE));
    match expression.value(&Json::parse(INPUT).unwrap(), None, &session) {
        Ok(value) => value.unwrap().to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn nothing_is_remembered_across_a_with() {
    let module = format!(
        "{FUNCTIONS}both := [a, b] if {{ a := size({{}}); b := size({{}}) with input.object.spec.containers as [] }}"
    );
    assert_eq!(value(&module, "data.lib.both"), "[-2,0]");
}

#[test]
fn nothing_is_remembered_from_another_evaluation() {
    let expression = compile(FUNCTIONS, "[data.lib.size(input.params), data.lib.size(input.params)]").unwrap();
    let (session, mut input) = (Session::new(AMPLE), Json::parse(r#"{"params": {"a": 1}}"#).unwrap());
    for (containers, expected) in [("[]", "[1,1]"), ("[0]", "[0,0]")] {
        input.set_at(&["object", "spec", "containers"], Json::parse(containers).unwrap());
        assert_eq!(expression.value(&input, None, &session).unwrap().unwrap().to_string(), expected);
    }
}

#[test]
fn a_chain_that_only_the_plain_code_can_follow_has_its_value() {
    let chain: String =
        (1..=12).map(|n| format!("f{n}(x) := f{0}(x) if x > 0\nf{n}(x) := f{0}(x) if x < 0\n", n - 1)).collect();
    let module = format!("f0(x) := x\n{chain}");
    let (_, [tuned, plain]) = compile(&module, "data.lib.f12(7)").unwrap().both_ways(&Json::NULL, AMPLE).unwrap();
    assert_eq!((tuned, plain), (None, Some(vec![7.into()])));
    assert_eq!(value(&module, "data.lib.f12(7)"), "7");
}

#[test]
fn an_error_in_tuned_code_names_the_written_line() {
    let module = format!("{FUNCTIONS}conflict := [size(1), size(either(input.object.spec.containers[0]))]");
    assert_eq!(
        value(&module, "data.lib.conflict"),
        "lib.rego:14: a rule, a function or a key has several different values"
    );
}

#[test]
fn what_plain_code_frees_in_each_round_is_not_kept() {
    let definition = "found contains n if { n := numbers[_]; all := numbers.range(1, 3000 + n); n == all[1] }\n";
    let module = format!("numbers_ := numbers.range(1, 9)\n{}", definition.replace("numbers[", "numbers_[").repeat(2));
    let (text, [tuned, _]) = compile(&module, "data.lib.found").unwrap().both_ways(&Json::NULL, AMPLE).unwrap();
    assert_eq!((text.contains("start0"), tuned), (false, Some(vec![Json::parse("[2]").unwrap()])));
}

#[test]
fn a_walk_keeps_its_place() {
    let definition =
        "found contains c if { c := xs[_][i]; walk(numbers.range(1, 1e8), [_, i]); input.object.missing }\n";
    let module = format!("xs := [[5, 6]]\n{}", definition.repeat(2));
    let (_, [tuned, plain]) = compile(&module, "data.lib.found").unwrap().both_ways(&Json::NULL, AMPLE).unwrap();
    assert_eq!(tuned, plain);
}

#[test]
fn a_float_is_not_taken_for_the_integer_that_it_equals() {
    let module = format!("f(x) := x + 1 if {{ {} }}", "type_name(x); ".repeat(12) + "true");
    let query = "[data.lib.f(9007199254740992.0), data.lib.f(9007199254740992)][1]";
    assert_eq!(value(&module, query), "9007199254740993");
}

#[test]
fn only_a_function_that_reads_nothing_but_its_arguments_is_remembered_across_evaluations() {
    let costly = "type_name(x); ".repeat(12);
    let module = format!(
        "own(x) := x + 1 if {{ {costly} true }}\nof_input(x) := x + input.params if {{ {costly} true }}\n\
         given := input.params\nof_rule(x) := x + given if {{ {costly} true }}\n\
         of_call(x) := x + of_input(0) if {{ {costly} true }}\nof_chance(x) := uuid.rfc4122(\"a\") if {{ {costly} true }}"
    );
    let cache = Arc::new(Cache::default());
    let results = |function: &str| {
        let query = format!("[data.lib.{function}(input.object), data.lib.{function}(input.object), input.params][0]");
        let expression = compile(&module, &query).unwrap();
        [(1, 10), (1, 20), (2, 30)].map(|(object, params)| {
            let input = serde_json::json!({"object": object, "params": params}).into();
            expression.value(&input, None, &Session::new(AMPLE).with_cache(&cache)).unwrap().unwrap().to_string()
        })
    };
    for function in ["of_input", "of_rule", "of_call"] {
        assert_eq!(results(function), ["11", "21", "32"], "{function}");
    }
    let [first, second, _] = results("of_chance");
    assert!(first != second && cache.calls.len() == 0);
    assert_eq!((results("own"), cache.calls.len()), (["2", "2", "3"].map(String::from), 2));
}
