"""`usher audit` of 10,000 stored pods. Each has two findings, the worst case for a report."""

from collections.abc import Iterator

from harness import inputs
from harness.control_plane import control_plane
from harness.processes import Command
from harness.results import Result
from harness.setup import Setup

NAMESPACES = 50
MESSAGE = "pods need a team"


def measure(setup: Setup) -> Iterator[Result]:
    folder, each = setup.folder(), setup.count(10_000 // NAMESPACES)
    policy = inputs.tolerating("batch-pool", {"namespaceSelector": {"matchLabels": {"pool": "batch"}}})
    policy["spec"]["validate"] = [{"require": "input.object.metadata.labels.team", "message": MESSAGE}]
    inputs.write_policies(folder, [policy])
    pods = [inputs.pod(f"web-{number}") for number in range(each)]
    for pod in pods:
        del pod["metadata"]["namespace"]
    with control_plane(setup) as cluster:
        for name in (f"team-{number}" for number in range(NAMESPACES)):
            cluster.create("/api/v1/namespaces", [{"metadata": {"name": name, "labels": {"pool": "batch"}}}])
            cluster.create(f"/api/v1/namespaces/{name}/pods", pods)
        audit, count = [setup.usher, "audit", f"--kubeconfig={cluster.kubeconfig}"], each * NAMESPACES
        # The table has one row for the pods of a namespace, which share their owner.
        costs = [
            Command([*audit, f"--output={form}"], folder, status=1).expect(MESSAGE, times)
            for form, times in (("table", NAMESPACES), ("json", count), ("policyreport", count))
        ]
    yield Result(f"audit of {count:,} pods: peak memory", "MiB", max(cost.peak_mib for cost in costs), 100)
    yield Result(f"audit of {count:,} pods: time", "s", max(cost.seconds for cost in costs), None)
