//! Random policies on random pods. [`World::admit`] checks the patch and the fixed point on each.

use fastrand::Rng;

use super::*;
use crate::scheduling::affinity::REQUIRED_TERMS;
use crate::scheduling::fit::Demands;

const SEEDS: u64 = 200;

struct Generator(Rng);

impl Generator {
    fn pick(&mut self, choices: &[&str]) -> String {
        self.0.choice(choices).unwrap().to_string()
    }

    fn some(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> String) -> String {
        (0..self.0.usize(1..=most)).map(|_| make(self)).collect::<Vec<_>>().join(", ")
    }

    fn maybe(&mut self, make: impl FnOnce(&mut Self) -> String) -> String {
        if self.0.bool() { make(self) + ", " } else { String::new() }
    }

    fn entry(&mut self) -> String {
        format!("{}: {}", self.pick(&["a", "b"]), self.pick(&["p", "q"]))
    }

    fn node(&mut self) -> String {
        self.pick(&["n0", "n1", "n2"])
    }

    fn toleration(&mut self) -> String {
        let what = self.pick(&[
            "key: a",
            "key: a, value: p",
            "key: b, operator: Equal",
            "key: a, operator: Exists",
            "operator: Exists",
        ]);
        let effect = self.pick(&[
            "",
            "effect: NoSchedule",
            "effect: NoExecute",
            "effect: NoExecute, tolerationSeconds: 1",
            "effect: NoExecute, tolerationSeconds: 2",
        ]);
        format!("{{{what}, {effect}}}")
    }

    fn requirement(&mut self) -> String {
        let test =
            self.pick(&["Exists", "DoesNotExist", "In, values: [p]", "In, values: [p, q]", "NotIn, values: [q]"]);
        format!("{{key: {}, operator: {test}}}", self.pick(&["a", "b"]))
    }

    fn term(&mut self) -> String {
        let labels = self.maybe(|this| format!("matchExpressions: [{}]", this.some(2, Self::requirement)));
        let name = self.maybe(|this| {
            format!(
                "matchFields: [{{key: metadata.name, operator: {}, values: [{}]}}]",
                this.pick(&["In", "NotIn"]),
                this.node()
            )
        });
        format!("{{{labels}{name}}}")
    }

    fn pod(&mut self) -> Json {
        let labels = self.maybe(|this| format!("labels: {{{}}}", this.entry()));
        let spec = [
            self.maybe(|this| format!("tolerations: [{}]", this.some(3, Self::toleration))),
            self.maybe(|this| format!("nodeSelector: {{{}}}", this.entry())),
            self.maybe(|this| {
                format!("affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{}]}}}}}}", this.some(3, Self::term))
            }),
            self.maybe(|this| format!("containers: [{{name: app, env: [{{name: E, value: {}}}]}}, {{name: side}}]", this.pick(&["p", "q"]))),
        ];
        pod_with(
            &format!("{labels}uid: u"),
            &format!("{}unknown: {{big: 9007199254740993, list: [null, 1.5]}}", spec.concat()),
        )
    }

    fn step(&mut self) -> String {
        let verb = match self.0.u8(0..12) {
            0 | 1 => format!("tolerations: [{}]", self.some(2, Self::toleration)),
            2 | 3 => format!("nodeSelector: {{{}}}", self.entry()),
            4 => format!("nodeAffinity: {{required: [{}]}}", self.some(2, Self::requirement)),
            5 => format!("pinTo: [{}]", self.some(4, Self::node)),
            6 | 7 => format!("labels: {{{}}}", self.entry()),
            8 => format!("set: {{path: spec.nodeSelector, value: {{{}}}}}", self.entry()),
            9 => format!(
                "remove: {}",
                self.pick(&[
                    "spec.nodeSelector.a",
                    "metadata.labels.b",
                    "spec.nodeSelector",
                    "'spec.containers[*].env[name=E]'"
                ])
            ),
            10 => format!(
                "add: {{path: env, key: name, value: {{name: E, value: {}}}}}, forEach: containers",
                self.pick(&["p", "q"])
            ),
            _ => format!(
                "set: {{path: 'spec.containers[name=app].env[name=E].value', value: {}}}",
                self.pick(&["p", "q"])
            ),
        };
        format!("{{{verb}, onConflict: {}}}", self.pick(&["keep", "keep", "keep", "overwrite", "overwrite", "deny"]))
    }

    fn policies(&mut self) -> Vec<String> {
        let policy = |name: usize| {
            let selector = self.maybe(|this| format!("objectSelector: {{matchExpressions: [{}]}}", this.requirement()));
            let spec = format!(
                "match: {{{selector}kinds: [Pod]}}, priority: {}, mutate: [{}]",
                self.0.u8(0..3),
                self.some(3, Self::step)
            );
            document(&format!("p{name}"), &spec)
        };
        (0..4).map(policy).collect()
    }
}

/// Runs the check on each pod that a seed's policies admit, and makes sure that those are many.
fn for_admitted_pods(check: impl Fn(&mut Generator, &[String], &World, &Json, &Json)) {
    let mut changed = 0;
    for seed in 0..SEEDS {
        let mut generator = Generator(Rng::with_seed(seed));
        let policies = generator.policies();
        let world = World::from_files(&[("all.yaml", &policies.join("---\n"))]);
        for _ in 0..3 {
            let before = generator.pod();
            // Shown only if the test fails.
            println!("seed {seed}\n{}{before}", policies.concat());
            let verdict = world.create(&before);
            if verdict.0.is_allowed() {
                changed += u64::from(!verdict.0.patch.is_empty());
                check(&mut generator, &policies, &world, &before, &verdict.0.object);
            }
        }
    }
    assert!(changed > SEEDS, "only {changed} pods were changed");
}

#[test]
fn nothing_outside_the_governed_fields_changes() {
    let ungoverned = |pod: &Json| {
        let mut pod = pod.clone();
        for field in [["metadata", "labels"], ["spec", "tolerations"], ["spec", "nodeSelector"], ["spec", "affinity"]] {
            pod.remove_at(&field);
        }
        for env in crate::field_path::Path::parse("spec.containers[*].env").unwrap().locate(&pod, &Default::default()) {
            env.remove(&mut pod);
        }
        pod.to_string()
    };
    for_admitted_pods(|_, _, _, before, after| {
        assert_eq!(ungoverned(before), ungoverned(after));
        let [own, all] = [before, after]
            .map(|pod| pod.at(&["spec", "tolerations"]).items().iter().map(crate::scheduling::Toleration::from_json));
        assert!(
            own.len() <= all.len() && own.zip(all).all(|(own, kept)| own.is_same(&kept)),
            "a toleration was removed or moved"
        );
    });
}

#[test]
fn the_order_of_files_does_not_matter() {
    for_admitted_pods(|generator, policies, _, before, after| {
        let mut paths = ["a.yaml", "b.yaml", "c.yaml", "d.yaml"];
        generator.0.shuffle(&mut paths);
        let shuffled =
            World::from_files(&paths.into_iter().zip(policies.iter().map(String::as_str)).collect::<Vec<_>>());
        assert_eq!(
            shuffled.policies.admit(&request(before, ""), &shuffled.context).object.to_string(),
            after.to_string()
        );
    });
}

#[test]
fn affinity_never_widens() {
    let labels = ["", "a: p", "a: q", "b: p", "b: q", "a: p, b: p", "a: p, b: q", "a: q, b: p", "a: q, b: q"];
    let nodes: Vec<Json> = (0..4)
        .flat_map(|n| labels.map(|labels| y(&format!("{{metadata: {{name: n{n}, labels: {{{labels}}}}}}}"))))
        .collect();
    for_admitted_pods(|_, _, _, before, after| {
        let [before, after] = [before, after].map(|pod| {
            let mut spec = Json::NULL;
            spec.set_at(REQUIRED_TERMS, pod.field("spec").at(REQUIRED_TERMS).clone());
            spec
        });
        let (before, after) = (Demands::from_pod_spec(&before), Demands::from_pod_spec(&after));
        assert!(
            nodes
                .iter()
                .map(crate::scheduling::fit::NodeFacts::from_json)
                .all(|node| before.misfit(&node).is_none() || after.misfit(&node).is_some())
        );
    });
}

#[test]
fn applying_the_manifest_again_restores_the_stored_spec() {
    for_admitted_pods(|_, _, world, before, _| {
        let stored = world
            .policies
            .admit(&request(before, ""), &Context { shows_receipts: true, ..world.context.clone() })
            .object;
        let [stored, before] =
            [&stored, before].map(|pod| Catalog::embedded().facts(&Kind::from_object(pod)).schema().as_stored(pod));
        for world in [world, &without_policies()] {
            assert_eq!(world.update(&stored, &before).object().field("spec"), stored.field("spec"), "{stored}");
        }
    });
}
