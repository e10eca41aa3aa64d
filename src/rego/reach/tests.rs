use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use crate::cached_object::CachedObject;
use crate::diagnostic::SourceFile;
use crate::json::Json;
use crate::rego::tests::compile;
use crate::rego::{Cache, Cluster, Code, Error, Expression, Library, Session};

const AMPLE: Duration = Duration::from_secs(600);
const KEYS: [&str; 3] = ["a", "b", "c"];

/// Objects at even levels and arrays at odd ones, mostly, so that most paths lead somewhere.
fn value(random: &mut Rng, levels: usize) -> serde_json::Value {
    match random.usize(..8) {
        _ if levels == 0 => {
            random.choice([json!(1), json!(2), json!("a"), json!("b"), json!(false), json!(null)]).unwrap()
        }
        0 => value(random, 0),
        1 | 2 => (0..random.usize(..4)).map(|_| value(random, levels - 1)).collect(),
        _ => {
            let keys = Vec::from_iter(KEYS.into_iter().filter(|_| random.usize(..6) > 0));
            keys.into_iter().map(|key| (key, value(random, levels - 1))).collect()
        }
    }
}

/// Changes one part, so that much stays as a remembered result had it.
fn change(random: &mut Rng, old: &mut serde_json::Value, levels: usize) {
    let parts: Vec<_> = match old {
        serde_json::Value::Array(items) => items.iter_mut().collect(),
        serde_json::Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(parts).filter(|_| random.usize(..8) > 0) {
        Some(part) => change(random, part, levels.saturating_sub(1)),
        None => *old = value(random, levels),
    }
}

/// Each `X` is a value, `K` a key and `#` a number of its own.
const RULES: [&str; 16] = [
    "r# := X",
    "r# contains v if { v := X[_] }",
    "r# contains v if { some v in X }\nr# contains v if { v := X }",
    "r# contains v.K if { v := X[_]; v.K }",
    "r# := v if { v := X[_] }",
    "r# := v if { v = X } else := X",
    "r# := X\nr# := X",
    "default r# := 1\nr# := v if { X = v; v.K }",
    "r#[k] := v if { v := X[k] }",
    "r# if { v := X[_]; either(v) }",
    "r# if { every v in X { v.K } }",
    "r# := v if { v = X; v = X }",
    "r# := [k, v.K] if { some k, v in X; k == \"a\" }",
    "r# := v if { {\"a\": v, \"b\": _, \"c\": _} := X }",
    "r# := v if { [v, _] = X }",
    "r# := v if { v := field(X) with field as same }",
];
const VALUES: [&str; 36] = [
    "X.K",
    "X.K",
    "X.K",
    "X.K",
    "X.K",
    "X[0]",
    "X[X]",
    "[X, X]",
    "{X, X}",
    "{\"a\": X, \"b\": X}",
    "[v# | some v# in X]",
    "[v#.K | v# := X[_]]",
    "{v# | some v# in X}",
    "{v#.K | v# := X[_]}",
    "{v# | X[v#]}",
    "{k#: v# | v# := X[k#]}",
    "{1 | X[_].K}",
    "[1 | not X.K]",
    "[1 | X == X]",
    "[1 | X != 1]",
    "[1 | X in X]",
    "[v# | walk(X, [_, v#]); is_number(v#)]",
    "count(X)",
    "type_name(X)",
    "object.keys(X)",
    "object.get(X, \"K\", X)",
    "object.get(X, [\"K\", \"K\"], 0)",
    "object.get(X, X, 0)",
    "array.concat([X], [X])",
    "({X} | {X})",
    "field(X)",
    "field(field(X))",
    "same(X)",
    "either(X)",
    "under(X, \"K\")",
    "[v# | v# := input.object.K with input.object.a as X]",
];
const FUNCTIONS: &str = "field(x) := x.a\nsame(x) := x\neither(x) := y if y := x[_]\nunder(x, key) := x[key]\n";

struct Writer<'a> {
    random: &'a mut Rng,
    roots: &'a [&'a str],
    rules: usize,
    names: usize,
}

impl Writer<'_> {
    fn fill(&mut self, template: &str, number: usize, levels: usize) -> String {
        let part = |character| match character {
            'X' => self.value(levels),
            'K' => self.random.choice(KEYS).unwrap().into(),
            '#' => number.to_string(),
            other => other.into(),
        };
        template.chars().map(part).collect()
    }

    fn value(&mut self, levels: usize) -> String {
        self.names += 1;
        match self.random.usize(..8) {
            0..3 if self.rules > 0 => format!("r{}", self.random.usize(..self.rules)),
            _ if levels == 0 => {
                let root = self.roots[self.random.usize(..self.roots.len())];
                self.fill(root, 0, 0)
            }
            _ => {
                let template = self.random.choice(VALUES).unwrap();
                self.fill(template, self.names, levels - 1)
            }
        }
    }

    /// Its rule `violation` has the result.
    fn module(&mut self) -> String {
        let mut text = String::from(FUNCTIONS);
        for number in 0..self.random.usize(..3) {
            let (template, levels) = (self.random.choice(RULES).unwrap(), self.random.usize(..2));
            text += &(self.fill(template, number, levels) + "\n");
            self.rules += 1;
        }
        let last = ["[v.K | some v in X]", "{v.K | v := X[_]}", "[v | v := X.K]", "count(X)", "[1 | X]"];
        let (last, levels) = (self.random.choice(last).unwrap(), self.random.usize(..3));
        text + "violation := " + &self.fill(last, 0, levels)
    }
}

fn seed() -> u64 {
    std::env::var("USHER_TEST_SEED").map_or(14, |seed| seed.parse().unwrap())
}

fn shown(result: Result<Vec<Json>, Error>) -> Result<String, String> {
    result.map(|solutions| Json::from(solutions).to_string()).map_err(|error| error.to_string())
}

#[test]
fn a_result_from_the_reached_parts_or_from_memory_is_that_of_the_whole_input() {
    let (mut random, mut programs, mut remembered, mut varied) = (Rng::with_seed(seed()), 0, 0, 0);
    for _ in 0..900 {
        let roots = ["input.object", "input.object.K", "input.object.K", "input.params.K"];
        let module = Writer { random: &mut random, roots: &roots, rules: 0, names: 0 }.module();
        let Ok(expression) = compile(&module, "data.lib.violation") else { continue };
        let (cache, mut results) = (Arc::new(Cache::default()), Vec::new());
        let plain = expression.reaching_everything();
        let mut parts = [value(&mut random, 4), value(&mut random, 3)];
        for round in 0..12 {
            let which = usize::from(round % 4 == 0);
            change(&mut random, &mut parts[which], 4 - which);
            let sent = json!({"object": parts[0], "params": parts[1]});
            let input = if random.bool() { Json::parse(sent.to_string()).unwrap() } else { sent.into() };
            let (session, known) = (Session::new(AMPLE).with_cache(&cache), cache.results.len());
            let found = shown(expression.solutions(&input, None, &session));
            assert_eq!(found, shown(plain.solutions(&input, None, &Session::new(AMPLE))), "{module}\n{input}");
            remembered += usize::from(found.is_ok() && cache.results.len() == known);
            results.push(found);
        }
        programs += 1;
        varied += usize::from(results.iter().any(|result| *result != results[0]));
    }
    assert!(programs > 600 && remembered > 2_000 && varied > 200, "{programs} {remembered} {varied}");
}

struct Objects(Vec<CachedObject>);

impl Cluster for Objects {
    fn list(&self, _: &str, _: &str) -> Result<Vec<CachedObject>, Error> {
        Ok(self.0.clone())
    }
}

fn object(namespace: &str, name: &str, spec: serde_json::Value) -> CachedObject {
    let metadata = json!({"namespace": namespace, "name": name});
    let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    CachedObject::new(Json::parse(object.to_string()).unwrap())
}

fn template(module: &str) -> Option<Expression> {
    Library::template(vec![Code::whole(&SourceFile::new("t.rego", format!("package t\n{module}")))]).ok()
}

#[test]
fn a_result_from_the_reached_parts_of_looked_up_objects_is_that_of_the_whole_objects() {
    let of_policies = [
        r#"cluster.get("Pod", "n", "a").spec"#,
        r#"cluster.list("Pod", "")"#,
        r#"[p.spec | some p in cluster.list("Pod", "")]"#,
        r#"cluster.list(concat("", ["Po", "d"]), "")[0].spec"#,
    ];
    let of_templates = [
        "data.inventory.namespace.n.v1.Pod.a.spec",
        "data.inventory.cluster.v1.Pod",
        "[p.spec | p := data.inventory.namespace[_][_].Pod[_]]",
        "[p.spec | p := data.inventory[_][_][_][_]]",
        "[p.spec | p := data.inventory[_][_][_][_][_]]",
    ];
    let (mut random, mut programs) = (Rng::with_seed(seed()), 0);
    for round in 0..300 {
        let roots = if round % 2 == 0 { &of_policies[..] } else { &of_templates };
        let module = Writer { random: &mut random, roots, rules: 0, names: 0 }.module();
        let compiled = if round % 2 == 0 { compile(&module, "data.lib.violation").ok() } else { template(&module) };
        let Some(expression) = compiled else { continue };
        let plain = expression.reaching_everything();
        let places = [("n", "a"), ("n", "b"), ("", "a")];
        let mut objects = places.map(|(namespace, name)| object(namespace, name, value(&mut random, 3)));
        let cache = Arc::new(Cache::default());
        for (position, (namespace, name)) in places.into_iter().enumerate() {
            objects[position] = object(namespace, name, value(&mut random, 3));
            let cluster = Arc::new(Objects(objects.to_vec()));
            let found =
                expression.solutions(&Json::NULL, Some(cluster.clone()), &Session::new(AMPLE).with_cache(&cache));
            assert_eq!(
                shown(found),
                shown(plain.solutions(&Json::NULL, Some(cluster), &Session::new(AMPLE))),
                "{module}"
            );
        }
        assert!(!expression.reads_cluster() || cache.results.len() == 0, "{module}");
        programs += usize::from(expression.reads_cluster());
    }
    assert!(programs > 200, "{programs}");
}

#[test]
fn replicas_share_a_result_although_their_names_and_token_mounts_differ() {
    let module = r#"violation[{"msg": msg}] {
            not is_update(input.review); c := input_containers[_]; not is_exempt(c)
            c.securityContext.privileged; msg := sprintf("%v is privileged", [c.name])
        }
        input_containers[c] { c := input.review.object.spec.containers[_] }
        input_containers[c] { c = input.review.object.spec.initContainers[_] }
        is_update(review) { review.operation == "UPDATE" }
        is_exempt(c) { c.image == object.get(object.get(input, "parameters", {}), "exemptImages", [])[_] }"#;
    let (expression, cache) = (template(module).unwrap(), Arc::new(Cache::default()));
    let judge = |name: &str, is_privileged: bool| {
        let container = json!({"name": "app", "image": "app:1", "securityContext": {"privileged": is_privileged},
            "volumeMounts": [{"name": format!("kube-api-access-{name}")}]});
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": [container]}});
        let input = Json::parse(json!({"review": {"uid": name, "object": pod}}).to_string()).unwrap();
        let found = expression.value(&input, None, &Session::new(AMPLE).with_cache(&cache)).unwrap().unwrap();
        (found.to_string(), cache.results.len())
    };
    let refusal = r#"[{"msg":"app is privileged"}]"#;
    assert_eq!([judge("a", true), judge("b", true)], [(refusal.into(), 1), (refusal.into(), 1)]);
    assert_eq!(judge("c", false), ("[]".into(), 2));
}

#[test]
fn nothing_that_reads_the_clock_or_chance_or_fails_is_remembered() {
    let cache = Arc::new(Cache::default());
    let module = "stamp := time.now_ns()\nconflict := x if some x in [1, 2]\nf(_) := 1";
    let evaluate = |query| {
        let result =
            compile(module, query).unwrap().evaluate(&Json::NULL, None, &Session::new(AMPLE).with_cache(&cache));
        (result.is_ok(), cache.results.len())
    };
    let replaced = r#"data.lib.f("a") with data.lib.f as uuid.rfc4122"#;
    for query in ["data.lib.stamp", r#"rand.intn("a", 9)"#, r#"uuid.rfc4122("a")"#, replaced] {
        assert_eq!(evaluate(query), (true, 0), "{query}");
    }
    assert_eq!([evaluate("data.lib.conflict"), evaluate("1")], [(false, 0), (true, 1)]);
}

#[test]
fn inputs_that_only_look_alike_have_results_of_their_own() {
    let (expression, cache) = (compile("", "json.marshal(input.object)").unwrap(), Arc::new(Cache::default()));
    let alike = [json!(1), json!("1"), json!([1]), json!("[1]"), json!(["a", "b"]), json!(["ab"]), json!({"a": "b"})];
    for object in alike.into_iter().chain([json!([[], []]), json!([[[]]]), json!(null), json!(false), json!({})]) {
        let input = json!({"object": object}).into();
        let found = expression.value(&input, None, &Session::new(AMPLE).with_cache(&cache)).unwrap().unwrap();
        assert_eq!(found.as_str().unwrap(), object.to_string());
    }
}

fn pods(count: usize, version: usize) -> Arc<Objects> {
    let spec =
        |number| json!({"nodeName": format!("node-{number}"), "bulk": [format!("{number}-{version}").repeat(400)]});
    Arc::new(Objects((0..count).map(|number| object("n", &number.to_string(), spec(number))).collect()))
}

const ON_ONE_NODE: &str = r#"count([p | some p in cluster.list("Pod", ""); p.spec.nodeName == "node-7"])"#;

#[test]
fn only_the_fields_that_are_read_are_kept_and_only_while_their_objects_exist() {
    let (expression, cache) = (compile("", ON_ONE_NODE).unwrap(), Arc::new(Cache::default()));
    let mut sizes = Vec::new();
    for version in 0..6 {
        let cluster = pods(500, version);
        for _ in 0..2 {
            let session = Session::new(AMPLE).with_cache(&cache);
            assert_eq!(expression.value(&Json::NULL, Some(cluster.clone()), &session).unwrap(), Some(1.into()));
            sizes.push(cache.objects.bytes());
        }
    }
    assert!(sizes[0] == sizes[1] && sizes.iter().all(|bytes| (500 * 100..500 * 1_200).contains(bytes)), "{sizes:?}");
}

#[test]
fn objects_for_which_the_cache_has_no_room_are_still_read() {
    let (expression, cache) = (compile("", ON_ONE_NODE).unwrap(), Arc::new(Cache::with_room_for_objects(1_000)));
    let found = expression.value(&Json::NULL, Some(pods(500, 0)), &Session::new(AMPLE).with_cache(&cache));
    assert_eq!(found.unwrap(), Some(1.into()));
    assert!(cache.objects.bytes() < 3_000, "{}", cache.objects.bytes());
}

#[test]
fn reading_more_than_fits_is_an_error_that_says_what_to_do() {
    let expression = compile("", r#"count({p | some p in cluster.list("Pod", "")})"#).unwrap();
    let big = |number: usize| object("n", "a", json!(number.to_string().repeat(1 << 20)));
    let session = Session::new(AMPLE).with_cache(&Arc::new(Cache::with_room_for_objects(0)));
    let error = expression.value(&Json::NULL, Some(Arc::new(Objects((10..50).map(big).collect()))), &session);
    assert_eq!(
        error.unwrap_err().to_string(),
        "Rego needs more than 64 MiB of memory: read fewer fields of the objects, or narrow the lookup with a `selector`"
    );
}
