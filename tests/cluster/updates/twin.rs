//! The same random operations on two objects: one under random policies that keep changing, and one without usher.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use super::random_objects::{GADGET_PROFILE, Manifest, custom_kinds};
use super::random_policies::{OTHERS, RandomPolicy, WITH_PODS, authors_part};
use super::{Governed, RECEIPT, merged, template, template_pointer};
use crate::catalog::samples::{collection, path_of};
use crate::harness::Cluster;
use crate::support::Random;

const SIDES: [&str; 2] = ["with", "without"];
const OPERATIONS_PER_REVISION: usize = 100;

/// What another client, such as `kubectl edit`, `kubectl set image` or a job queue, does to the stored object.
const EDITS: [fn(&mut Value); 6] = [
    |object| object["metadata"]["labels"]["patched"] = json!("a"),
    |object| in_pod_spec(object, |spec| spec["containers"][0]["image"] = json!("app:3")),
    |object| {
        in_pod_spec(object, |spec| {
            let mut tolerations = spec["tolerations"].as_array().cloned().unwrap_or_default();
            tolerations.retain(|toleration| toleration["key"] != "patched");
            spec["tolerations"] = [tolerations, vec![json!({"key": "patched"})]].concat().into();
        })
    },
    |object| in_pod_spec(object, |spec| spec["nodeSelector"]["patched"] = json!("a")),
    |object| in_pod_spec(object, |spec| spec["schedulingGates"] = Value::Null),
    |object| in_pod_spec(object, |spec| spec["hostname"] = json!("patched")),
];

fn in_pod_spec(object: &mut Value, edit: fn(&mut Value)) {
    let kind = object["kind"].as_str().unwrap().to_owned();
    let spec = object.pointer_mut(&format!("{}/spec", template_pointer(&kind)));
    spec.filter(|_| WITH_PODS.contains(&&*kind)).into_iter().for_each(edit);
}

struct Pair {
    serial: usize,
    manifest: Manifest,
    /// How its author sends it. Managers that take turns would own other fields on each side.
    style: &'static str,
    stored: [Value; 2],
    earlier_templates: Vec<[Value; 2]>,
    /// Whether it has had a change from a policy for CREATE only, which stays.
    has_lasting_changes: bool,
    /// Whether the steps undid the last edit whole, so that the receipt stayed as it was.
    has_unrecorded_edit: bool,
    history: Vec<String>,
}

struct Twins {
    governed: Governed,
    random: Random,
    policies: Vec<RandomPolicy>,
    serial: usize,
    counts: BTreeMap<&'static str, usize>,
}

type Outcomes = [Result<(), String>; 2];

impl Twins {
    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn change_policies(&mut self) {
        let random = &mut self.random;
        self.policies.retain(|_| !random.one_in(3));
        self.policies.iter_mut().for_each(|policy| {
            if random.one_in(2) {
                policy.edit(random)
            }
        });
        for kind in WITH_PODS.into_iter().chain(OTHERS) {
            if random.one_in(2) {
                self.serial += 1;
                self.policies.push(RandomPolicy::new(kind, self.serial, random));
            }
        }
        self.governed
            .set_policies(&(self.policies.iter().map(RandomPolicy::text).collect::<String>() + GADGET_PROFILE));
    }

    fn create(&mut self, kind: &'static str) -> Pair {
        self.serial += 1;
        let (manifest, style) =
            (Manifest::new(kind, &mut self.random), self.random.word("apply apply-on-the-server replace"));
        let objects = SIDES.map(|side| manifest.object(side, self.serial));
        let outcomes = match style {
            "replace" => {
                objects.each_ref().map(|object| outcome(self.governed.cluster.api.post(&collection(object), object)))
            }
            _ => self.send(style, &objects, &objects),
        };
        assert_eq!(outcomes, [Ok(()), Ok(())], "creating {}\nunder {}", objects[0], self.policies_for(kind));
        self.count("create");
        let history = vec![format!("create {}\nunder {}", objects[0], self.policies_for(kind))];
        let stored = objects.map(|object| self.governed.stored(&object));
        let has_lasting_changes = receipts(&stored[0]).contains(" once-");
        Pair {
            serial: self.serial,
            manifest,
            style,
            stored,
            earlier_templates: Vec::new(),
            has_lasting_changes,
            has_unrecorded_edit: false,
            history,
        }
    }

    fn send(&self, style: &str, objects: &[Value; 2], stored: &[Value; 2]) -> Outcomes {
        let api = &self.governed.cluster.api;
        if style == "apply" {
            let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
            let output = self.governed.send("apply --validate=false --openapi-patch=false -o name", &list).run();
            let is_applied = |side: &str| output.stdout.contains(&format!("/{side}-"));
            return SIDES.map(|side| if is_applied(side) { Ok(()) } else { Err(output.stderr.clone()) });
        }
        [0, 1].map(|side| {
            let (mut object, path) = (objects[side].clone(), path_of(&objects[side]));
            if style == "replace" {
                object["metadata"]["resourceVersion"] = stored[side]["metadata"]["resourceVersion"].clone();
                return outcome(api.put(&path, &object));
            }
            outcome(api.send(
                "PATCH",
                &format!("{path}?fieldManager=a&force=true"),
                "application/apply-patch+yaml",
                &object,
            ))
        })
    }

    fn delete(&mut self, pair: &Pair) {
        for object in &pair.stored {
            let deleted = self.governed.cluster.api.delete(&path_of(object)).ok();
            // No controller runs that would take the protection off a claim or a volume.
            if deleted["metadata"]["finalizers"].is_array() {
                self.governed.patch(object, "metadata: {finalizers: null}").ok();
            }
        }
        self.count("delete");
    }

    /// `false` if the two can no longer be compared.
    fn operate(&mut self, pair: &mut Pair) -> bool {
        let (api, kind, before) = (self.governed.cluster.api.clone(), pair.manifest.kind, pair.stored.clone());
        let has_template = WITH_PODS.contains(&kind) && !["Pod", "Job"].contains(&kind);
        let put = |edit: &dyn Fn(usize, &mut Value)| {
            [0, 1].map(|side| {
                let mut object = before[side].clone();
                edit(side, &mut object);
                outcome(api.put(&path_of(&object), &object))
            })
        };
        let (mut manifest, mut resent_receipts) = (pair.manifest.clone(), receipts(&before[0]));
        let (operation, outcomes) = match self.random.up_to(9) {
            0 if ["Deployment", "StatefulSet", "ReplicaSet"].contains(&kind) => {
                let patch = json!({"spec": {"replicas": self.random.up_to(3)}});
                (
                    "scale",
                    before.each_ref().map(|object| outcome(api.patch(&format!("{}/scale", path_of(object)), &patch))),
                )
            }
            // An undo would take a field that usher has changed from its server-side manager.
            1 | 2 if !pair.earlier_templates.is_empty() && pair.style != "apply-on-the-server" => {
                let earlier = self.random.pick(&pair.earlier_templates);
                resent_receipts = receipts(&earlier[0]);
                (
                    "undo",
                    put(&|side, object| *object.pointer_mut(template_pointer(kind)).unwrap() = earlier[side].clone()),
                )
            }
            0..=3 => {
                let edit = self.random.up_to(EDITS.len() - 1);
                pair.history.push(format!("edit {edit}"));
                ("patch", put(&|_, object| EDITS[edit](object)))
            }
            _ => {
                manifest = manifest.edited(&mut self.random);
                pair.history.push(manifest.object("with", pair.serial).to_string());
                (pair.style, self.send(pair.style, &SIDES.map(|side| manifest.object(side, pair.serial)), &before))
            }
        };
        self.count(operation);
        pair.history.push(format!("{operation}: {outcomes:?}\nunder {}", self.policies_for(kind)));
        pair.stored = before.each_ref().map(|object| self.governed.stored(object));
        let [with, without] = &pair.stored;
        let [earlier, now, twin] =
            [&before[0], with, without].map(|object| merged(object, "metadata: {managedFields: null}"));
        let story = format!("{}\nbefore: {earlier}\nafter: {now}\nwithout usher: {twin}", pair.history.join("\n"));

        if outcomes[0].is_ok() != outcomes[1].is_ok() {
            let removes = self.enforced(kind).any(|policy| policy.text().contains("remove:"));
            let exception = exception(&pair.manifest, &manifest, &before[0], outcomes[0].is_ok(), removes);
            self.count(exception.unwrap_or_else(|| panic!("the two end differently:\n{story}")));
            return false;
        }
        assert_eq!(comparable(with), comparable(without), "an edit is lost:\n{story}");
        if outcomes[0].is_err() {
            self.count("refused on both sides");
            return true;
        }
        pair.manifest = manifest;
        if has_template && template(without) != template(&before[1]) {
            if !pair.has_unrecorded_edit {
                pair.earlier_templates.push(before.each_ref().map(|object| template(object).clone()));
            }
            // Only the manifest brings such an edit back.
            let lacks_an_edit = pair.has_unrecorded_edit && operation == "patch";
            // What usher has replaced or removed stays until the author sends the manifest.
            let stays = |line: &str| {
                (line.contains(" replaced ") || line.contains(" removed ")) && !line.contains("was default")
            };
            let has_old_values = operation != "replace" && resent_receipts.lines().any(stays);
            // No manifest that is applied takes back what an undo has brought, on the side that still has it.
            let has_old_values = has_old_values
                || (template(without).to_string().contains("DEBUG")
                    && !pair.manifest.choice("container DEBUG").contains("DEBUG"));
            let is_for_creation = self.enforced(kind).any(|policy| policy.is_for_creation);
            let has_own_selector =
                with["spec"]["selector"].to_string().contains("usher") || resent_receipts.contains("usher-s");
            let keeps_an_edit = pair.has_unrecorded_edit && template(with) == template(&before[0]);
            let has_history = pair.has_lasting_changes || keeps_an_edit || has_old_values || lacks_an_edit;
            if !(has_history || is_for_creation || has_own_selector) {
                let [own, fresh] =
                    [with, &self.created_afresh(without)].map(|object| match template(with) == template(&before[0]) {
                        // A receipt never changes alone.
                        true => merged(template(object), &format!("metadata: {{annotations: {{{RECEIPT}: null}}}}")),
                        false => template(object).clone(),
                    });
                assert_eq!(own, fresh, "the template has a history:\n{story}");
                self.count("edited templates compared");
            }
            pair.has_unrecorded_edit = lacks_an_edit || template(with) == template(&before[0]);
        } else if has_template
            && !pair.has_unrecorded_edit
            && without["metadata"]["labels"]["tier"] == before[1]["metadata"]["labels"]["tier"]
            && self.enforced(kind).any(|policy| !policy.is_for_one_tier)
            && operation != "undo"
        {
            assert_eq!(template(with), template(&before[0]), "a rollout starts:\n{story}");
            self.count("unedited templates compared");
        }
        true
    }

    fn enforced(&self, kind: &str) -> impl Iterator<Item = &RandomPolicy> {
        self.policies.iter().filter(move |policy| policy.kind == kind && policy.is_enforced)
    }

    fn policies_for(&self, kind: &str) -> String {
        self.policies.iter().filter(|policy| policy.kind == kind).map(RandomPolicy::text).collect()
    }

    fn created_afresh(&self, twin: &Value) -> Value {
        let mut object = merged(twin, "metadata: null, status: null");
        object["metadata"] = json!({"name": "with-fresh", "namespace": "with", "labels": twin["metadata"]["labels"]});
        self.governed.cluster.api.post(&format!("{}?dryRun=All", collection(&object)), &object).ok()
    }
}

fn outcome(reply: crate::support::Reply) -> Result<(), String> {
    if reply.is_success() { Ok(()) } else { Err(reply.json()["message"].to_string()) }
}

/// Those of an object and its template, or of a template.
fn receipts(object: &Value) -> String {
    let inner = if object["kind"].is_string() { template(object) } else { &Value::Null };
    [object, inner].map(|holder| holder["metadata"]["annotations"][RECEIPT].as_str().unwrap_or_default()).join("\n")
}

/// What the author has written, without what the API server makes up for each object.
fn comparable(object: &Value) -> Value {
    let mut own = merged(object, "metadata: null, status: null");
    own["metadata"] =
        json!({"labels": object["metadata"]["labels"], "note": object["metadata"]["annotations"]["note"]});
    if object["kind"] == "Service" {
        own = merged(&own, "spec: {clusterIP: null, clusterIPs: null}");
    }
    authors_part(&own)
}

/// Why docs/updates.md lets the two end differently, if it does.
fn exception(old: &Manifest, new: &Manifest, stored: &Value, is_accepted: bool, removes: bool) -> Option<&'static str> {
    let (receipts, spec) = (receipts(stored), &template(stored)["spec"]);
    let is_dropped = |(choice, field, line): (&str, &str, &str)| {
        old.choice(choice).contains(field) && !new.choice(choice).contains(field) && receipts.contains(line)
    };
    let removals = [("container DEBUG", "DEBUG", " removed "), ("debug", "debug", " removed ")];
    let is_new = |choice: &str| old.choice(choice).is_empty() && !new.choice(choice).is_empty();
    let contradicts_the_zone = is_new("pod zone") && spec["nodeSelector"]["zone"].is_string();
    let contradicts_the_terms =
        is_new("pod terms") && new.choice("pod terms").contains(',') && spec["affinity"].to_string().contains("Terms");
    if is_accepted && removals.into_iter().any(is_dropped) {
        Some("exception: the author drops what usher has removed")
    } else if is_accepted
        && removes
        && removals
            .iter()
            .any(|(choice, field, _)| new.choice(choice).contains(field) && new.choice(choice) != old.choice(choice))
    {
        Some("exception: the author adds what the steps remove")
    } else if is_accepted && stored["kind"] == "Pod" && spec["schedulingGates"].to_string().contains("usher") {
        Some("exception: usher's gate still lets the pod change")
    } else if !is_accepted && (contradicts_the_zone || contradicts_the_terms) {
        Some("exception: the author contradicts usher's value")
    } else {
        None
    }
}

/// `USHER_TEST_OPERATIONS` gives a longer run, and `--nocapture` shows the counts.
#[test]
fn an_operation_ends_as_it_does_without_usher_and_templates_have_no_history() {
    let operations = std::env::var("USHER_TEST_OPERATIONS").map_or(1_000, |count| count.parse().unwrap());
    let cluster = Cluster::start();
    SIDES.iter().for_each(|side| cluster.add_namespace(side, json!({})));
    custom_kinds().iter().for_each(|crd| cluster.install_crd(crd));
    let (governed, random) = (Governed::in_cluster(cluster, ""), Random::new());
    let mut twins = Twins { governed, random, policies: Vec::new(), serial: 0, counts: BTreeMap::new() };
    let kinds = [&WITH_PODS[..], &OTHERS, &["Pod", "Pod", "Job", "Job", "Deployment"]].concat();
    let mut pairs: Vec<Option<Pair>> = kinds.iter().map(|_| None).collect();
    let mut differences = 0;
    for done in 0..operations {
        if done % OPERATIONS_PER_REVISION == 0 {
            twins.change_policies();
        }
        let slot = twins.random.up_to(kinds.len() - 1);
        pairs[slot] = match pairs[slot].take() {
            None => Some(twins.create(kinds[slot])),
            Some(mut pair) => {
                let is_deleted = twins.random.one_in(14);
                // A long run shows all its differences.
                let mut operate =
                    || catch_unwind(AssertUnwindSafe(|| twins.operate(&mut pair))).inspect_err(|_| differences += 1);
                let goes_on = !is_deleted && operate().unwrap_or(false);
                if !goes_on {
                    twins.delete(&pair);
                }
                goes_on.then_some(pair)
            }
        };
    }
    println!("{:#?}", twins.counts);
    assert_eq!(differences, 0);
    for expected in ["apply", "undo", "scale", "refused on both sides", "edited templates compared"] {
        assert!(twins.counts.get(expected) > Some(&3), "{:?}", twins.counts);
    }
}
