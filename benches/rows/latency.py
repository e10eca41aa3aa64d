"""What usher and MutatingAdmissionPolicy add to a dry-run pod create, in one API server.

All policies are installed at once, and a label on the pod chooses which of them match.
"""

import json
import random
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

from harness import inputs, servers
from harness.control_plane import ControlPlane, control_plane
from harness.inputs import Object
from harness.results import Result
from harness.setup import Setup

LABEL = "example.com/case"
ENGINES = ("usher", "built-in")
DRY_RUN = "/api/v1/namespaces/shop/pods?dryRun=All"
GROUP = "/apis/admissionregistration.k8s.io"
PODS = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}


@dataclass(frozen=True)
class Case:
    what: str
    policies: int
    tolerations_of_each: int
    has_rule: bool
    target: float | None

    def label(self, engine: str) -> str:
        return f"{engine}-{self.policies}-{self.tolerations_of_each}" + "-rule" * self.has_rule

    def tolerations(self) -> list[Object]:
        return inputs.numbered_tolerations(self.policies * self.tolerations_of_each)

    def shares(self, engine: str) -> list[tuple[str, list[Object]]]:
        """Each policy's name and tolerations."""
        size = self.tolerations_of_each
        return [(f"{self.label(engine)}-{n:02}", self.tolerations()[n * size :][:size]) for n in range(self.policies)]


CASES = [
    Case("one toleration", 1, 1, has_rule=False, target=1),
    Case("20 in 20 policies", 20, 1, has_rule=False, target=0.5),
    Case("20 in one policy", 1, 20, has_rule=False, target=None),
    Case("a toleration and a rule", 1, 1, has_rule=True, target=None),
]


def own_policies(case: Case) -> list[Object]:
    match = {"objectSelector": {"matchLabels": {LABEL: case.label("usher")}}}
    rules = {"validate": [{"require": "not input.object.spec.hostNetwork"}]} if case.has_rule else {}
    shares = case.shares("usher")
    return [inputs.policy(name, match, mutate=[{"tolerations": share}], **rules) for name, share in shares]


def install(cluster: ControlPlane, resource: str, name: str, spec: Object, **binding: object) -> None:
    cluster.create(f"{GROUP}/{resource}policies", [{"metadata": {"name": name}, "spec": spec}])
    bound = {"metadata": {"name": name}, "spec": {"policyName": name, **binding}}
    cluster.create(f"{GROUP}/{resource}policybindings", [bound])


def install_built_in(cluster: ControlPlane, case: Case) -> None:
    """Like usher's step, each policy appends those of its tolerations that are not there, in one mutation."""
    match = {"objectSelector": {"matchLabels": {LABEL: case.label("built-in")}}, "resourceRules": [PODS]}
    # An omitted operator means Equal.
    defaults = {"key": "", "operator": "Equal", "value": "", "effect": ""}
    is_it = " && ".join(f't.?{key}.orValue("{unset}") == w.{key}' for key, unset in defaults.items())
    is_missing = f"!object.spec.?tolerations.orValue([]).exists(t, {is_it})"
    patch = """has(object.spec.tolerations)
        ? variables.missing.map(w, JSONPatch{op: "add", path: "/spec/tolerations/-", value: w})
        : [JSONPatch{op: "add", path: "/spec/tolerations", value: variables.missing}]"""
    for name, share in case.shares("built-in"):
        spec = {
            "failurePolicy": "Fail",
            "reinvocationPolicy": "IfNeeded",
            "matchConstraints": match,
            "matchConditions": [{"name": "is-missing", "expression": f"{json.dumps(share)}.exists(w, {is_missing})"}],
            "variables": [{"name": "missing", "expression": f"{json.dumps(share)}.filter(w, {is_missing})"}],
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        }
        install(cluster, "v1beta1/mutatingadmission", name, spec)
        if case.has_rule:
            rules = [{"expression": "!object.spec.?hostNetwork.orValue(false)"}]
            spec = {"failurePolicy": "Fail", "matchConstraints": match, "validations": rules}
            install(cluster, "v1/validatingadmission", name, spec, validationActions=["Deny"])


def wait_for_refusal(cluster: ControlPlane, label: str, reason: str) -> None:
    pod = inputs.pod("web")
    pod["metadata"]["labels"][LABEL] = label
    pod["spec"]["hostNetwork"] = True
    request = cluster.server.endpoint.request(DRY_RUN, pod)

    def is_refused() -> bool:
        try:
            cluster.server.connect().call(request)
        except ConnectionError as error:
            return reason in str(error)
        return False

    cluster.server.wait_until(is_refused)


def median_millis(cluster: ControlPlane, cases: dict[str, int], rounds: int) -> dict[str, float]:
    """One request at a time, the cases in a new order each round. `cases` has the tolerations that each must get."""
    connection, requests = cluster.server.connect(), {}
    for case, count in cases.items():
        pod = inputs.pod("web")
        pod["metadata"]["labels"][LABEL] = case
        request = requests[case] = cluster.server.endpoint.request(DRY_RUN, pod)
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
    policies = [policy for case in CASES for policy in own_policies(case)]
    cases = {"none": 0} | {case.label(engine): len(case.tolerations()) for engine in ENGINES for case in CASES}
    with (
        control_plane(setup) as cluster,
        servers.usher(setup, policies, f"--kubeconfig={cluster.kubeconfig}", "--register", "--register-url={url}"),
    ):
        cluster.create("/api/v1/namespaces", [{"metadata": {"name": "shop"}}])
        for case in CASES:
            install_built_in(cluster, case)
            for engine in ENGINES if case.has_rule else ():
                wait_for_refusal(
                    cluster, case.label(engine), "spec.hostNetwork" if engine == "usher" else "?hostNetwork"
                )
        took = median_millis(cluster, cases, setup.count(1_000))
    yield Result("Pod create that no policy matches", "ms", took["none"], None)
    for case in CASES:
        own, peer = (took[case.label(engine)] - took["none"] for engine in ENGINES)
        yield Result(f"Added to a pod create, {case.what}", "ms", own, case.target, "built-in", peer)
