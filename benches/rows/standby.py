"""What `failurePolicy: Standby` adds to a dry-run pod create while usher is up, beside `Fail` in one API server."""

import random
import statistics
import time
from collections.abc import Iterator

from harness import inputs, servers
from harness.control_plane import control_plane
from harness.results import Result
from harness.setup import Setup, require

# Each case is a namespace, with its policy's `failurePolicy`.
CASES = {"fail": "Fail", "standby": "Standby"}


def measure(setup: Setup) -> Iterator[Result]:
    steps = [{"tolerations": [inputs.TOLERATION]}]
    rules: list[inputs.Object] = [{"allowedTolerations": []}]
    policies = [
        inputs.policy(name, {"namespaces": [name]}, mutate=steps, validate=rules, failurePolicy=failure_policy)
        for name, failure_policy in CASES.items()
    ]
    samples: dict[str, list[float]] = {name: [] for name in ["none", *CASES]}
    flags = ["--register", "--register-url={url}"]
    with (
        control_plane(setup) as cluster,
        servers.usher(setup, policies, f"--kubeconfig={cluster.kubeconfig}", *flags) as own,
    ):
        cluster.create("/api/v1/namespaces", [{"metadata": {"name": name}} for name in samples])
        own.server.wait_until(lambda: own.status()["standby"]["armed"])
        api, connection, requests = cluster.server.endpoint, cluster.server.connect(), {}
        for name in samples:
            pod = inputs.pod("web")
            pod["metadata"]["namespace"] = name
            requests[name] = api.request(f"/api/v1/namespaces/{name}/pods?dryRun=All", pod)
        shuffler = random.Random(0)
        for _ in range(setup.count(1_000)):
            for name in shuffler.sample(list(samples), len(samples)):
                start = time.perf_counter()
                answer = connection.call(requests[name])
                samples[name].append((time.perf_counter() - start) * 1e3)
                require((b"usher.dev/changes" in answer) == (name in CASES), f"usher has not decided in {name}")
    none, fail, standby = (statistics.median(times) for times in samples.values())
    yield Result("With standby armed: a create elsewhere", "ms", none, None)
    yield Result("Added to a pod create by Standby, usher up", "ms", standby - none, None, "Fail", fail - none)
