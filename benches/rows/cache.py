"""5,000 nodes and 10,000 namespaces, watched in a real API server."""

import copy
import time
from collections.abc import Iterator

from harness import inputs, servers
from harness.control_plane import control_plane
from harness.inputs import Object
from harness.load import Load, cpu_micros, interleaved
from harness.results import Result
from harness.setup import Setup, require

# "No slower", with room for the noise between two processes.
NO_SLOWER = 1.1


def node(number: int) -> Object:
    """About 6 KB, most of it the images that a kubelet reports."""
    name = f"node-{number}"
    labels = {f"example.com/feature-{each}": "true" for each in range(12)}
    labels |= {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": f"zone-{number % 3}", "pool": "general"}
    resources = {"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "100Gi"}
    repositories = [f"registry.example.com/team/app-{each}" for each in range(25)]
    status = {
        "capacity": resources,
        "allocatable": resources,
        "conditions": [
            {"type": kind, "status": "False", "reason": f"KubeletHasNo{kind}", "message": "the kubelet has enough"}
            for kind in ("MemoryPressure", "DiskPressure", "PIDPressure")
        ],
        "images": [{"names": [f"{each}@sha256:{number:064}", f"{each}:1.0"], "sizeBytes": 1} for each in repositories],
    }
    spec = {"taints": [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}] * (number % 10 == 0)}
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def namespace(name: str) -> Object:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"team": name}}}


def millis(load: Load) -> float:
    start = time.perf_counter()
    load.send(1)
    return (time.perf_counter() - start) * 1e3


def measure(setup: Setup) -> Iterator[Result]:
    nodes = [node(number) for number in range(setup.count(5_000))]
    namespaces = [namespace("shop")] + [namespace(f"team-{number}") for number in range(1, setup.count(10_000))]
    policies = [
        inputs.tolerating("shop-toleration", {"namespaceSelector": {"matchLabels": {"team": "shop"}}}),
        inputs.policy("fits", {"objectSelector": {"matchLabels": {"check": "fit"}}}, validate=[{"schedulable": True}]),
    ]
    # The worst case: no node fits, and only the last filter says so.
    review = inputs.review()
    misfit = copy.deepcopy(review)
    misfit["request"]["object"]["metadata"]["labels"]["check"] = "fit"
    misfit["request"]["object"]["spec"]["nodeSelector"] = {"pool": "general", "topology.kubernetes.io/zone": "none"}
    few = setup.folder() / "few.yaml"
    inputs.write_yaml(few, [nodes[0], namespaces[0]])

    with control_plane(setup) as cluster:
        cluster.create("/api/v1/nodes", nodes)
        cluster.create("/api/v1/namespaces", namespaces)
        with (
            servers.usher(setup, policies, f"--kubeconfig={cluster.kubeconfig}") as full,
            servers.usher(setup, policies, f"--resources={few}") as empty,
        ):
            cached = sum(cache["objects"] for cache in full.status()["caches"])
            require(cached >= len(nodes) + len(namespaces), f"only {cached} objects are cached")
            fit = Load(full.server, "/validate?timeout=5s", misfit, connections=1)
            require(f"0/{len(nodes)} nodes are available" in str(fit.response), f"not all nodes tried: {fit.response}")
            loads = [Load(usher.server, "/mutate?timeout=5s", review) for usher in (full, empty)]
            require(loads[0].patch() == loads[1].patch() != [], "the cache changed the patch")

            yield Result("Large cluster: schedulable, no node fits", "ms", interleaved([fit], millis, 200)[0], 5)
            large, small = cpu_micros(loads, setup.count(16_000))
            yield Result("Large cluster: CPU of other reviews", "µs", large, NO_SLOWER, "one node", small)
            yield Result("Large cluster: peak memory", "MiB", full.server.peak_mib(), 150)
