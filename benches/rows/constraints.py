"""One Gatekeeper constraint among 1,000 for other namespaces."""

from collections.abc import Iterator

from harness import inputs, servers
from harness.inputs import Object
from harness.load import Load, cpu_micros
from harness.results import Result
from harness.setup import Setup, require

REGO = """package needslabel
violation[{"msg": msg}] {
    not input.review.object.metadata.labels[input.parameters.label]
    msg := sprintf("it lacks the label %v", [input.parameters.label])
}"""
SCHEMA = {"type": "object", "properties": {"label": {"type": "string"}}}
TEMPLATE = {
    "apiVersion": "templates.gatekeeper.sh/v1",
    "kind": "ConstraintTemplate",
    "metadata": {"name": "needslabel"},
    "spec": {
        "crd": {"spec": {"names": {"kind": "NeedsLabel"}, "validation": {"openAPIV3Schema": SCHEMA}}},
        "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": REGO}],
    },
}


def constraint(name: str, namespace: str) -> Object:
    match = {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}], "namespaces": [namespace]}
    return {
        "apiVersion": "constraints.gatekeeper.sh/v1beta1",
        "kind": "NeedsLabel",
        "metadata": {"name": name},
        "spec": {"match": match, "parameters": {"label": f"{name}-owner"}},
    }


def measure(setup: Setup) -> Iterator[Result]:
    one = [TEMPLATE, constraint("shop", "shop")]
    others = [constraint(f"team-{number}", f"team-{number}" + "-*" * (number % 2)) for number in range(1_000)]
    with servers.usher(setup, one + others) as crowded, servers.usher(setup, one) as alone:
        require(len(crowded.status()["policies"]) == len(others) + 1, "not all constraints were loaded")
        loads = [Load(usher.server, "/validate?timeout=5s", inputs.review()) for usher in (crowded, alone)]
        for load in loads:
            said = load.response["status"]["message"]
            require("shop-owner" in said and "team-" not in said, f"not refused by the one constraint: {said}")
        among, single = cpu_micros(loads, setup.count(8_000))
        yield Result("Among 1,000 constraints: CPU per request", "µs", among, 1.1, "alone", single)
