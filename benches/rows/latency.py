"""What usher and MutatingAdmissionPolicy add to a dry-run pod create, in one API server.

All policies are installed at once, and a label on the pod chooses which of them match.
"""

import json
import random
import statistics
import time
from collections.abc import Iterator

from harness import inputs, servers
from harness.control_plane import ControlPlane, control_plane
from harness.inputs import Object
from harness.results import Result
from harness.setup import Setup

LABEL = "example.com/case"
TARGETS = {1: 1.0, 20: 0.5}
POLICIES = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicies"
BINDINGS = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicybindings"


def named_tolerations(case: str, count: int) -> list[tuple[str, Object]]:
    return [(f"{case}-{number:02}", each) for number, each in enumerate(inputs.numbered_tolerations(count))]


def install_built_in(cluster: ControlPlane, case: str, count: int) -> None:
    """Like usher's step, each appends its toleration unless it is there."""
    for name, toleration in named_tolerations(case, count):
        # An omitted operator means Equal.
        defaults = {"key": "", "operator": "Equal", "value": "", "effect": ""}
        is_it = " && ".join(f't.?{key}.orValue("{unset}") == "{toleration[key]}"' for key, unset in defaults.items())
        patch = """has(object.spec.tolerations)
            ? [JSONPatch{op: "add", path: "/spec/tolerations/-", value: variables.toleration}]
            : [JSONPatch{op: "add", path: "/spec/tolerations", value: [variables.toleration]}]"""
        pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        is_missing = f"!object.spec.?tolerations.orValue([]).exists(t, {is_it})"
        spec = {
            "failurePolicy": "Fail",
            "reinvocationPolicy": "IfNeeded",
            "matchConstraints": {"objectSelector": {"matchLabels": {LABEL: case}}, "resourceRules": [pods]},
            "matchConditions": [{"name": "is-missing", "expression": is_missing}],
            "variables": [{"name": "toleration", "expression": json.dumps(toleration)}],
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        }
        cluster.create(POLICIES, [{"metadata": {"name": name}, "spec": spec}])
        cluster.create(BINDINGS, [{"metadata": {"name": name}, "spec": {"policyName": name}}])


def median_millis(cluster: ControlPlane, cases: dict[str, int], rounds: int) -> dict[str, float]:
    """One request at a time, the cases in a new order each round. `cases` has the tolerations that each must get."""
    connection, requests = cluster.server.connect(), {}
    for case, count in cases.items():
        pod = inputs.pod("web")
        pod["metadata"]["labels"][LABEL] = case
        request = requests[case] = cluster.server.endpoint.request("/api/v1/namespaces/shop/pods?dryRun=All", pod)
        expected = pod["spec"]["tolerations"] + inputs.numbered_tolerations(count)

        def is_as_expected(request: bytes = request, expected: list[Object] = expected) -> bool:
            found = json.loads(connection.call(request))["spec"]["tolerations"]
            return len(found) == len(expected) and all(each in found for each in expected)

        cluster.server.wait_until(is_as_expected)
    samples: dict[str, list[float]] = {case: [] for case in cases}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for case in shuffler.sample(list(cases), len(cases)):
            start = time.perf_counter()
            connection.call(requests[case])
            samples[case].append((time.perf_counter() - start) * 1e3)
    return {case: statistics.median(times[rounds // 10 :]) for case, times in samples.items()}


def measure(setup: Setup) -> Iterator[Result]:
    policies = [
        inputs.tolerating(name, {"objectSelector": {"matchLabels": {LABEL: f"usher-{count}"}}}, toleration)
        for count in TARGETS
        for name, toleration in named_tolerations(f"usher-{count}", count)
    ]
    cases = {"none": 0} | {f"{engine}-{count}": count for engine in ("usher", "built-in") for count in TARGETS}
    with (
        control_plane(setup) as cluster,
        servers.usher(setup, policies, f"--kubeconfig={cluster.kubeconfig}", "--register", "--register-url={url}"),
    ):
        cluster.create("/api/v1/namespaces", [{"metadata": {"name": "shop"}}])
        for count in TARGETS:
            install_built_in(cluster, f"built-in-{count}", count)
        took = median_millis(cluster, cases, setup.count(1_000))
    yield Result("Pod create that no policy matches", "ms", took["none"], None)
    for count, target in TARGETS.items():
        own, peer = (took[f"{engine}-{count}"] - took["none"] for engine in ("usher", "built-in"))
        yield Result(f"Latency added to a pod create, {count} matching", "ms", own, target, "built-in", peer)
