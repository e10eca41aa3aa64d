//! Compares what a policy sees in `usher eval` with what the API server shows to webhooks.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};

use super::samples::collection;
use crate::harness::{Cluster, Observed, Observer};
use crate::support::{Scratch, policy};

pub struct Views<'a> {
    cluster: &'a Cluster,
    observer: Observer,
    observed: Vec<(Value, Observed)>,
}

impl<'a> Views<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, observer: cluster.observer(), observed: Vec::new() }
    }

    /// Sends the object in a dry run, and keeps it for the comparison.
    pub fn send(&mut self, object: &Value) -> &Observed {
        self.observed.push((object.clone(), self.observer.create(&collection(object), object)));
        &self.observed.last().unwrap().1
    }

    /// Returns how many objects got as far as mutating webhooks, and as validating ones.
    pub fn assert_eval_agrees(&self) -> [usize; 2] {
        let step = "mutate: [{when: not input.object.metadata.annotations.seen, annotations: {seen: {$rego: json.marshal(input.object)}}}]";
        let mut differences = BTreeSet::new();
        let mut compare = |spec: &str, of_cluster: fn(&Observed) -> &Value, of_eval: fn(&Value) -> &Value| {
            let reached = Vec::from_iter(self.observed.iter().filter(|(_, seen)| !of_cluster(seen).is_null()));
            let results = self.eval(spec, &Vec::from_iter(reached.iter().map(|(object, _)| object)));
            for ((object, seen), result) in reached.iter().zip(&results) {
                let text = of_eval(result).as_str().unwrap_or_else(|| panic!("{result}"));
                let [own, theirs] = [&serde_json::from_str(text).unwrap(), of_cluster(seen)].map(without_generated);
                differences.extend(
                    first_difference(&own, &theirs).map(|found| format!("{}{found}, for {object}", object["kind"])),
                );
            }
            reached.len()
        };
        let counts = [
            compare(step, |seen| &seen.mutating, |result| &result["object"]["metadata"]["annotations"]["seen"]),
            compare(
                "validate: [deny: json.marshal(input.object)]",
                |seen| &seen.validating,
                |result| &result["denials"][0]["message"],
            ),
        ];
        assert!(differences.is_empty(), "{}", Vec::from_iter(differences).join("\n"));
        counts
    }

    fn eval(&self, spec: &str, objects: &[&Value]) -> Vec<Value> {
        let kind = |object: &&Value| {
            format!("{}/{}", object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap())
        };
        let kinds = objects.iter().map(kind).map(|kind| Regex::new(r"v\d+/").unwrap().replace(&kind, "").into_owned());
        let spec = format!("match: {{kinds: {}}}, {spec}", json!(BTreeSet::from_iter(kinds)));
        let dir = Scratch::with(&[("policies/see.yaml", &policy("see", &spec))]);
        // The input counts as cluster data, and the API server has stored none of it. So what plugins read goes apart from the rest.
        let is_read_by_plugins = |object: &&Value| {
            object["kind"].as_str().is_some_and(|kind| kind.ends_with("Class") || kind == "LimitRange")
        };
        let batches = objects.chunk_by(|left, right| is_read_by_plugins(left) == is_read_by_plugins(right));
        let run = |batch: &[&Value]| {
            let eval = dir.usher(&["eval", "--live", "-o", "json", "-"]).env("KUBECONFIG", &self.cluster.kubeconfig);
            let output = eval.stdin(json!({"apiVersion": "v1", "kind": "List", "items": batch}).to_string()).run();
            assert!(output.status < 2, "{}", output.stderr);
            output.json().as_array().unwrap().clone()
        };
        batches.flat_map(run).collect()
    }
}

/// With the same stand-in for each name, address and port that the API server generates.
pub fn without_generated(object: &Value) -> Value {
    let mut object = object.clone();
    let metadata = object["metadata"].as_object_mut().unwrap();
    for key in ["managedFields", "creationTimestamp", "resourceVersion"] {
        metadata.remove(key);
    }
    let generated = [
        (r"kube-api-access-\w{5}", "kube-api-access"),
        (r"\w{8}-\w{4}-\w{4}-\w{4}-\w{12}", "uid"),
        (r"10\.96\.\d+\.\d+", "address"),
        (r#"(nodePort":)3\d{4}|(healthCheckNodePort":)\d+"#, "${1}${2}30000"),
        (r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "time"),
    ];
    static PATTERNS: std::sync::OnceLock<[(Regex, &str); 5]> = std::sync::OnceLock::new();
    let patterns = PATTERNS.get_or_init(|| generated.map(|(pattern, text)| (Regex::new(pattern).unwrap(), text)));
    let text = patterns.iter().fold(object.to_string(), |text, (pattern, by)| pattern.replace_all(&text, *by).into());
    serde_json::from_str(&text).unwrap()
}

fn first_difference(own: &Value, theirs: &Value) -> Option<String> {
    let within = |key: String, own, theirs| first_difference(own, theirs).map(|rest| format!("/{key}{rest}"));
    let inner = match (own, theirs) {
        _ if own == theirs => return None,
        (Value::Object(left), Value::Object(right)) => {
            left.keys().chain(right.keys()).find_map(|key| within(key.clone(), &own[key], &theirs[key]))
        }
        (Value::Array(left), Value::Array(right)) => {
            (0..left.len().max(right.len())).find_map(|index| within(index.to_string(), &own[index], &theirs[index]))
        }
        _ => None,
    };
    inner.or(Some(format!(": {own} in eval, {theirs} in the cluster")))
}

/// For comparing an object that usher has changed with one that was sent with those changes. A plugin's entries come
/// before usher's in one and after them in the other, and a LimitRange notes which values it had to give.
pub fn comparable(object: &Value) -> Value {
    let mut object = without_generated(object);
    for list in ["/spec/taints", "/spec/tolerations"] {
        object
            .pointer_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|all| all.sort_by_key(Value::to_string));
    }
    object.pointer_mut("/metadata/annotations/kubernetes.io~1limit-ranger").map(Value::take);
    object
}
