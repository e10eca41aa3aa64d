"""Every template of the Gatekeeper library that has a sample constraint for pods, beside OPA."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from harness import inputs, servers
from harness.inputs import Object
from harness.load import SERIAL, SerialLoad, cpu_micros
from harness.results import Result
from harness.setup import NotRun, Setup, output_of, require, tool

PODS = {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}
MAIN = """package system
main = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
response = {"uid": input.request.uid, "allowed": count(found) == 0, "status": {"message": concat("\\n", found)}}
"""


def read_yaml(path: Path) -> Object:
    parsed: Object = json.loads(output_of([tool("opa"), "eval", "--format=raw", "--input", str(path), "input"]))
    return parsed


def pod_policies(library: Path) -> Iterator[tuple[Object, Object]]:
    """Each template with its first sample constraint for pods, widened to all pods."""
    for template in sorted(library.glob("library/*/*/template.yaml")):
        for constraint in map(read_yaml, sorted(template.parent.glob("samples/*/constraint.yaml"))):
            spec = constraint.get("spec", {})
            if any("Pod" in entry["kinds"] for entry in spec.get("match", {}).get("kinds", [])):
                constraint["spec"] = {"match": PODS, "parameters": spec.get("parameters", {})}
                yield read_yaml(template), constraint
                break


def write_for_opa(folder: Path, policies: list[tuple[Object, Object]]) -> None:
    """As Gatekeeper does: each template has its own libraries, and gets its input by `with`. Nothing is matched."""
    main = MAIN
    for template, constraint in policies:
        kind, target = constraint["kind"], template["spec"]["targets"][0]
        source = next((code["source"] for code in target.get("code", []) if code["engine"] == "Rego"), target)
        modules = [re.sub(r"(?m)^package .*", f"package templates.{kind}", source["rego"]), *source.get("libs", [])]
        for number, module in enumerate(modules):
            (folder / f"{kind}-{number}.rego").write_text(re.sub(r"(data\.|package )lib\.", rf"\1libs.{kind}.", module))
        main += f"""found[message] {{
            given := {{"review": input.request, "parameters": data.parameters.{kind}}}
            message := data.templates.{kind}.violation[_].msg with input as given
        }}\n"""
    (folder / "main.rego").write_text(main)
    parameters = {constraint["kind"]: constraint["spec"]["parameters"] for _, constraint in policies}
    (folder / "data.json").write_text(json.dumps({"parameters": parameters}))


def replica() -> Object:
    """Replicas differ in their name and uid."""
    review = inputs.review()
    request = review["request"]
    request["uid"] = request["object"]["metadata"]["uid"] = f"uid-{SERIAL}"
    request["name"] = request["object"]["metadata"]["name"] = f"web-{SERIAL}"
    return review


def distinct_pod() -> Object:
    """It also has its own labels, annotations, volumes, and names, images and variables of containers."""
    review = replica()
    metadata, spec = (review["request"]["object"][part] for part in ("metadata", "spec"))
    metadata["labels"]["app"] = metadata.setdefault("annotations", {})["example.com/build"] = f"app-{SERIAL}"
    spec["volumes"].append({"name": f"scratch-{SERIAL}", "emptyDir": {}})
    for container in spec["containers"]:
        container["name"] += f"-{SERIAL}"
        container["image"] += f"-{SERIAL}"
        container.setdefault("env", []).append({"name": "BUILD", "value": SERIAL})
    return review


def measure(setup: Setup) -> Iterator[Result]:
    if not setup.gatekeeper_library:
        raise NotRun("pass --gatekeeper-library with a checkout of open-policy-agent/gatekeeper-library")
    policies, folder = list(pod_policies(setup.gatekeeper_library)), setup.folder()
    require(policies, f"{setup.gatekeeper_library} has no library/*/*/template.yaml for pods")
    write_for_opa(folder, policies)
    with (
        servers.usher(setup, [document for pair in policies for document in pair]) as usher,
        servers.opa(setup, "--v0-compatible", str(folder)) as opa,
    ):
        for what, review, target in [("replicas", replica(), 0.2), ("distinct pods", distinct_pod(), 0.5)]:
            loads = [SerialLoad(usher.server, "/validate?timeout=5s", review), SerialLoad(opa, "/", review)]
            (usher.folder / "review.json").write_text(json.dumps(review))
            evaluated = output_of([setup.usher, "eval", "--output=json", "review.json"], usher.folder, (1,))
            own_messages = {denial["message"] for denial in json.loads(evaluated)[0]["denials"]}
            peer_messages = set(loads[1].response["status"]["message"].split("\n"))
            require(own_messages == peer_messages, f"only one of usher and OPA says: {own_messages ^ peer_messages}")
            require(not loads[0].response["allowed"], "the server allows what `usher eval` refuses")
            own, peer = (micros / 1e3 for micros in cpu_micros(loads, setup.count(100)))
            yield Result(f"{len(policies)} Gatekeeper templates, {what}: CPU", "ms", own, target, "OPA", peer)
        yield Result("Gatekeeper templates: peak memory", "MiB", usher.server.peak_mib(), None, "OPA", opa.peak_mib())
