use super::*;

fn mutator(kind: &str, name: &str, location: &str, parameters: Value) -> Value {
    let mut spec = json!({"location": location, "parameters": parameters});
    if kind != "AssignMetadata" {
        spec["applyTo"] = json!([{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}]);
    }
    json!({"apiVersion": "mutations.gatekeeper.sh/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn with_mutators(mutators: &[Value]) -> Scratch {
    let documents: Vec<String> = mutators.iter().map(Value::to_string).collect();
    Scratch::with(&[("policies/mutators.yaml", &documents.join("\n---\n"))])
}

fn web() -> Value {
    let mut pod = pod(json!({"name": "web", "namespace": "shop", "labels": {"app": "web"}}));
    pod["spec"]["containers"][0]["args"] = json!(["-a", "-b"]);
    pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80}]);
    pod
}

fn value(value: impl Into<Value>) -> Value {
    json!({"assign": {"value": value.into()}})
}

fn tested(path: &str, condition: &str) -> Value {
    json!({"assign": {"value": "x"}, "pathTests": [{"subPath": path, "condition": condition}]})
}

#[test]
fn each_mutator_writes_what_gatekeeper_would_and_only_once() {
    let (images, args) = ("spec.containers[name: *].image", "spec.containers[name: app].args");
    let sidecar = json!({"name": "side", "image": "side"});
    let set = |operation, values| json!({"operation": operation, "values": {"fromList": values}});
    for (kind, location, parameters, expected) in [
        ("Assign", "spec.a.b", value(1), vec![("/spec/a", json!({"b": 1}))]),
        (
            "Assign",
            images,
            value("x"),
            vec![("/spec/containers/0/image", json!("x")), ("/spec/containers/1/image", json!("x"))],
        ),
        ("Assign", "spec.initContainers[name: *].image", value("x"), vec![]),
        (
            "Assign",
            "spec.containers[name: side]",
            value(sidecar.clone()),
            vec![("/spec/containers/2", sidecar.clone())],
        ),
        ("Assign", "spec.containers[name: 'side'].image", value("side"), vec![("/spec/containers/2", sidecar.clone())]),
        (
            "Assign",
            "spec.containers[name: *].ports[containerPort: 80].name",
            tested("spec.containers[name: *].ports[containerPort: 80]", "MustExist"),
            vec![("/spec/containers/0/ports/0/name", json!("x"))],
        ),
        ("Assign", images, tested(images, "MustNotExist"), vec![]),
        ("Assign", "spec.a.b", tested("spec.a", "MustExist"), vec![]),
        (
            "Assign",
            "spec.subdomain",
            json!({"assign": {"fromMetadata": {"field": "namespace"}}}),
            vec![("/spec/subdomain", json!("shop"))],
        ),
        ("AssignMetadata", "metadata.labels.app", value("other"), vec![]),
        (
            "AssignMetadata",
            r#"metadata.labels."a.b/c""#,
            json!({"assign": {"fromMetadata": {"field": "name"}}}),
            vec![("/metadata/labels/a.b~1c", json!("web"))],
        ),
        ("ModifySet", args, set("merge", json!(["-b", "-c"])), vec![("/spec/containers/0/args/2", json!("-c"))]),
        (
            "ModifySet",
            "spec.containers[name: *].args",
            set("prune", json!(["-a"])),
            vec![("/spec/containers/0/args", json!(["-b"]))],
        ),
        (
            "AssignImage",
            images,
            json!({"assignDomain": "m.io", "assignTag": ":2"}),
            vec![
                ("/spec/containers/0/image", json!("m.io/team/app:2")),
                ("/spec/containers/1/image", json!("m.io/proxy:2")),
            ],
        ),
    ] {
        let dir = with_mutators(&[mutator(kind, "one", location, parameters)]);
        let mut wanted = web();
        for (path, value) in expected {
            let operation = if wanted.pointer(path).is_some() { "replace" } else { "add" };
            let patch = json!([{"op": operation, "path": path, "value": value}]);
            json_patch::patch(&mut wanted, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
        }
        assert_eq!(evaluate(&dir, &web(), &[])["object"], wanted, "{kind} {location}");
        assert_eq!(evaluate(&dir, &wanted, &[])["patch"], json!([]), "{kind} {location}");
    }
}

#[test]
fn mutators_run_by_name_and_see_each_other() {
    let mut selective = mutator("Assign", "a", "spec.hostname", value("seen"));
    selective["spec"]["match"] = json!({"labelSelector": {"matchLabels": {"late": "yes"}}});
    let dir = with_mutators(&[
        mutator("Assign", "c", "spec.subdomain", value("last")),
        mutator("Assign", "b", "spec.subdomain", value("first")),
        mutator("AssignMetadata", "a", "metadata.labels.late", value("yes")),
        selective,
    ]);
    let result = evaluate(&dir, &web(), &[]);
    assert_eq!(
        json!([result["object"]["spec"]["subdomain"], result["object"]["spec"]["hostname"]]),
        json!(["last", "seen"])
    );
    assert_eq!(evaluate(&dir, &result["object"], &[])["patch"], json!([]));
}

#[test]
fn a_location_of_another_shape_is_that_mutators_error() {
    let result =
        evaluate(&with_mutators(&[mutator("Assign", "one", "spec.containers.image", value("x"))]), &web(), &[]);
    assert_eq!(messages(&result), ["the location expects `image` where the object has a list"]);
}

#[test]
fn what_gatekeeper_refuses_is_refused_at_load() {
    for (kind, location, parameters, reason) in [
        ("Assign", "spec.containers[name].x", value(1), "`[name: app]`"),
        ("Assign", "metadata.labels.a", value("b"), "only AssignMetadata"),
        ("Assign", "spec.containers[name: a].name", value("b"), "key of a list entry"),
        ("Assign", "spec.containers[name: a]", value(json!({"name": "b"})), "that same key"),
        ("Assign", "spec.a", tested("spec.b", "MustExist"), "start of `location`"),
        ("Assign", "spec.a", json!({"assign": {"externalData": {"provider": "p"}}}), "external data is not supported"),
        ("AssignMetadata", "metadata.name", value("b"), "one label or annotation"),
        ("AssignMetadata", "metadata.labels.a", value(1), "needs a string"),
        ("AssignImage", "spec.image", json!({"assignTag": "v1"}), "is not valid in `assignTag`"),
        ("AssignImage", "spec.image", json!({"assignPath": "a.io/b"}), "is not valid in `assignPath`"),
    ] {
        with_mutators(&[mutator(kind, "one", location, parameters)]).usher(&["check"]).run().exits(1).says(reason);
    }
}
