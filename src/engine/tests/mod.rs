//! The engine's behaviour, from policy text to decision.

mod between_policies;
mod forms;
mod index;
mod loading;
mod matching;
mod parts;
mod pools;
mod properties;
mod receipts;
mod rules;
mod spread;
mod storage;
mod updates;
mod verbs;
mod workloads;

use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::diagnostic::{Diagnostics, SourceFile};
use crate::json::{Json, Pointer};
use crate::message::Audience;
use crate::source::{self, Compiled, Snapshot};
use crate::yaml;

const BATCH: &str = "{key: pool, operator: Equal, value: batch, effect: NoSchedule}";
const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

#[track_caller]
fn y(text: &str) -> Json {
    let mut problems = Vec::new();
    let documents = yaml::parse(&SourceFile::new("test.yaml", text.into()), &mut problems);
    assert!(problems.is_empty(), "{problems:?} in {text}");
    documents.first().map_or(Json::NULL, yaml::Node::to_json)
}

fn compile(files: &[(&str, &str)]) -> Result<Compiled, Diagnostics> {
    source::compile(&Snapshot::from_files(
        files.iter().map(|(path, text)| SourceFile::new(path, text.to_string())).collect(),
    ))
}

/// A policy on one line. `spec` is the inside of a flow map; without `match` it is for pods.
fn document(name: &str, spec: &str) -> String {
    let matches = if spec.contains("match:") { "" } else { "match: {kinds: [Pod]}, " };
    format!("{{apiVersion: usher.dev/v1, kind: Policy, metadata: {{name: {name}}}, spec: {{{matches}{spec}}}}}\n")
}

fn pod(spec: &str) -> Json {
    pod_with("", spec)
}

fn pod_with(metadata: &str, spec: &str) -> Json {
    let containers = if spec.contains("containers:") { "" } else { "containers: [{name: app, image: a}], " };
    y(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: web, {metadata}}}, spec: {{{containers}{spec}}}}}"))
}

/// A pod of a controller of this kind, with these labels.
fn pod_of(owner: &str, labels: &str, spec: &str) -> Json {
    let group = if owner == "Job" { "batch" } else { "apps" };
    let reference = format!("{{apiVersion: {group}/v1, kind: {owner}, name: web, uid: u, controller: true}}");
    pod_with(&format!("labels: {{{labels}}}, ownerReferences: [{reference}]"), spec)
}

/// What is said of a source with this one file, which must not load.
fn load_errors(text: &str) -> String {
    compile(&[("a.yaml", text)]).err().expect("it loads").0.iter().map(ToString::to_string).collect()
}

fn workload(kind: &str, metadata: &str, spec: &str, pod_spec: &str) -> Json {
    let api_version = if kind.ends_with("Job") { "batch/v1" } else { "apps/v1" };
    let template = format!("template: {{spec: {{containers: [{{name: app, image: a}}], {pod_spec}}}}}");
    y(&format!(
        "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: web, {metadata}}}, spec: {{{template}, {spec}}}}}"
    ))
}

fn class(provisioner: &str, rest: &str) -> Json {
    y(&format!(
        "{{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {{name: fast}}, provisioner: {provisioner}, {rest}}}"
    ))
}

/// A request without the API server's defaults, so that a test sees only what it wrote.
fn request(object: &Json, rest: &str) -> Review {
    let mut request = y(&format!("{{uid: u, {rest}}}"));
    request.set_at(&["object"], object.clone());
    if request.get("namespace").is_none()
        && Catalog::embedded().facts(&Kind::from_object(object)).is_namespaced() != Some(false)
    {
        request.set_at(&["namespace"], "shop".into());
    }
    Review::from_request(request).unwrap()
}

struct World {
    policies: Arc<PolicySet>,
    context: Context,
}

/// Policies named `a`, `b`, `c` and so on, each in a file of its own.
#[track_caller]
fn world(specs: &[&str]) -> World {
    let names = specs.iter().zip('a'..).map(|(spec, name)| (format!("{name}.yaml"), document(&name.to_string(), spec)));
    let files: Vec<_> = names.collect();
    World::from_files(&files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect::<Vec<_>>())
}

#[track_caller]
fn steps(steps: &str) -> World {
    world(&[&format!("mutate: [{steps}]")])
}

/// With none for the kinds that the tests use. A source cannot be empty.
fn without_policies() -> World {
    World::from_files(&[("other.yaml", &document("other", "match: {kinds: [LimitRange]}, mutate: [labels: {a: b}]"))])
}

impl World {
    #[track_caller]
    fn from_files(files: &[(&str, &str)]) -> Self {
        let context =
            Context::new(Arc::new(GivenObjects::default()), Arc::default(), "2030-06-15T12:00:00Z".parse().unwrap());
        Self { policies: compile(files).unwrap().policies, context }
    }

    fn with_cluster(mut self, objects: &[&str]) -> Self {
        let mut given = GivenObjects::whole_cluster();
        objects.iter().for_each(|object| given.insert(y(object), "shop", Catalog::embedded()));
        self.context.cluster = Arc::new(given);
        self
    }

    /// Its results have their receipts, as stored objects do.
    fn with_receipts(self) -> Self {
        Self { context: Context { shows_receipts: true, ..self.context }, ..self }
    }

    /// Also checks what holds for every decision: the patch gives the result, and the result is a fixed point.
    #[track_caller]
    fn admit(&self, review: &Review) -> Verdict {
        let decision = self.policies.admit(review, &self.context);
        let mut patched = json!(review.object);
        json_patch::patch(&mut patched, &serde_json::from_value::<json_patch::Patch>(json!(decision.patch)).unwrap())
            .unwrap();
        assert_eq!(patched, json!(decision.object));
        if decision.is_allowed() {
            let whole = self.policies.admit(review, &Context { shows_receipts: true, ..self.context.clone() }).object;
            let again = self.policies.decide(&review.with_object(whole), Phase::Mutate, &self.context);
            assert!(again.patch.is_empty() && again.is_allowed(), "not a fixed point: {again:?}\nafter {decision:?}");
        }
        let traced = self.policies.admit(review, &Context { explain: true, ..self.context.clone() });
        assert_eq!(traced.findings, decision.findings, "the index hides a policy");
        Verdict(decision)
    }

    #[track_caller]
    fn create(&self, object: &Json) -> Verdict {
        self.admit(&request(object, ""))
    }

    #[track_caller]
    fn update(&self, stored: &Json, object: &Json) -> Verdict {
        self.admit(&request(object, &format!("operation: UPDATE, oldObject: {stored}")))
    }

    /// With the default tolerations.
    #[track_caller]
    fn create_as_sent(&self, manifest: &Json) -> Verdict {
        self.admit(&RequestBuilder::default().review(manifest, &self.policies, &self.context).unwrap())
    }
}

struct Verdict(Decision);

impl Verdict {
    #[track_caller]
    fn allowed(&self) -> &Self {
        assert!(self.0.is_allowed(), "{:?}", self.0.findings);
        self
    }

    #[track_caller]
    fn object(&self) -> Json {
        self.allowed().0.object.clone()
    }

    /// Takes a policy's path, and YAML.
    #[track_caller]
    fn has(&self, path: &str, expected: &str) -> &Self {
        let (object, path) = (self.object(), crate::field_path::Path::parse(path).unwrap());
        assert_eq!(path.locate(&object, &Default::default())[0].read(&object), &y(expected), "in {object}");
        self
    }

    #[track_caller]
    fn unchanged(&self) -> &Self {
        assert_eq!(self.allowed().0.patch, []);
        self
    }

    #[track_caller]
    fn patch_is(&self, expected: &str) -> &Self {
        assert_eq!(json!(self.allowed().0.patch), json!(y(expected)));
        self
    }

    #[track_caller]
    fn denied(&self, reasons: &[&str]) -> &Self {
        assert_texts(
            &self.0.denials().map(|denial| denial.line(Audience::Requester).to_string()).collect::<Vec<_>>(),
            reasons,
        );
        self
    }

    #[track_caller]
    fn warns(&self, warnings: &[&str]) -> &Self {
        assert_texts(&self.allowed().0.warnings(false), warnings);
        self
    }
}

#[track_caller]
fn assert_texts(actual: &[String], parts: &[&str]) {
    let agree = actual.len() == parts.len() && actual.iter().zip(parts).all(|(text, part)| text.contains(part));
    assert!(agree, "expected {parts:#?}, got {actual:#?}");
}
