"""Rego reads 20,000 pods that are watched in a real API server, beside OPA with the same pods as its data."""

import json
import time
from collections.abc import Iterator

from harness import inputs, servers
from harness.control_plane import control_plane
from harness.inputs import Object
from harness.load import Load, interleaved
from harness.results import Result
from harness.setup import Setup, require

REPLICAS = 20
MOST_MIB = 200
# Each counts some of `pods`: by two of their fields, by their containers' images, and by their whole text.
COUNTS = {
    "fields": 'count([1 | some p in pods; p.spec.nodeName == "node-7"; p.metadata.labels.app != ""])',
    "images": 'count({c.image | some p in pods; some c in p.spec.containers; endswith(c.image, "0")})',
    "whole": 'count([1 | some p in pods; contains(json.marshal(p), `"node-7"`)])',
}


def pod(number: int) -> Object:
    """One of a workload's replicas, each with its own node and its own token volume."""
    workload = number // REPLICAS
    text = json.dumps(inputs.pod(f"web-{workload}-{number}")).replace("kube-api-access-", f"kube-api-access-{number}")
    made: Object = json.loads(text)
    made["metadata"]["labels"]["app"] = f"web-{workload}"
    made["spec"]["nodeName"] = f"node-{number % 500}"
    for container in made["spec"]["containers"]:
        container["image"] += f"-{workload}"
    return made


def review_for(read: str) -> Object:
    review = inputs.review()
    review["request"]["object"]["metadata"]["labels"]["read"] = read
    return review


def counting_policy(read: str) -> Object:
    rule = {"warn": f'pods := cluster.list("Pod", ""); sprintf("found %v.", [{COUNTS[read]}])'}
    return inputs.policy(read, {"objectSelector": {"matchLabels": {"read": read}}}, lookups=["Pod"], validate=[rule])


def for_opa() -> str:
    rules = (
        f'main := {{"response": {{"warnings": [sprintf("found %v.", [{count}])]}}}} '
        f'if input.request.object.metadata.labels.read == "{read}"'
        for read, count in COUNTS.items()
    )
    return "\n".join(["package system", "pods := data.pods", *rules])


def measure(setup: Setup) -> Iterator[Result]:
    pods, folder = [pod(number) for number in range(setup.count(20_000))], setup.folder()
    (folder / "data.json").write_text(json.dumps({"pods": pods}))
    (folder / "main.rego").write_text(for_opa())
    with control_plane(setup) as cluster:
        cluster.create("/api/v1/namespaces", [{"metadata": {"name": "shop"}}])
        cluster.create("/api/v1/namespaces/shop/pods", pods)
        with (
            servers.usher(setup, list(map(counting_policy, COUNTS)), f"--kubeconfig={cluster.kubeconfig}") as usher,
            servers.opa(setup, str(folder)) as opa,
        ):
            yield Result(f"{len(pods):,} pods: memory before any read", "MiB", usher.server.resident_mib(), None)
            for read in COUNTS:
                start = time.perf_counter()
                own = Load(usher.server, "/validate?timeout=5s", review_for(read), connections=1)
                first = (time.perf_counter() - start) * 1e3
                peer = Load(opa, "/", review_for(read), connections=1)
                is_alike = own.response["allowed"] and peer.response["warnings"][0] in own.response["warnings"][0]
                require(is_alike, f"usher says {own.response}, and OPA {peer.response}")
                yield Result(f"{len(pods):,} pods, {read}: first review", "ms", first, None)
                own_ms, peer_ms = (
                    micros / 1e3 for micros in interleaved([own, peer], lambda load: load.cpu_micros(1), 3)
                )
                yield Result(f"{len(pods):,} pods, {read}: CPU of later ones", "ms", own_ms, None, "OPA", peer_ms)
            yield Result(f"{len(pods):,} pods: memory after all reads", "MiB", usher.server.resident_mib(), MOST_MIB)
            yield Result(f"{len(pods):,} pods: peak memory", "MiB", usher.server.peak_mib(), None)
            yield Result(f"{len(pods):,} pods: OPA's peak memory", "MiB", opa.peak_mib(), None)
