"""How long pods wait for their part while a Deployment scales up, with the real controllers and scheduler."""

import collections
import contextlib
import http.client
import json
import math
import ssl
import statistics
import time
from collections.abc import Iterator

from harness import inputs, servers
from harness.client import TIMEOUT_SECONDS, Endpoint
from harness.control_plane import control_plane, controllers
from harness.inputs import Object
from harness.results import Result
from harness.setup import Setup, require

SHARE = 30
PARTS = [
    {"name": "firm", "share": SHARE, "nodeSelector": {"capacity": "firm"}},
    {"name": "spot", "nodeSelector": {"capacity": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]},
]


def node(name: str) -> Object:
    room = {"cpu": "10000", "memory": "100Ti", "pods": "10000"}
    return {"metadata": {"name": name, "labels": {"capacity": name}}, "status": {"capacity": room}}


def deployment(replicas: int) -> Object:
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": inputs.pod("web")["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"metadata": {"name": "web"}, "spec": spec}


@contextlib.contextmanager
def watch(api: Endpoint, path: str) -> Iterator[Iterator[Object]]:
    tls = ssl.create_default_context(cafile=api.certs / "ca.crt")
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    connection = http.client.HTTPSConnection("127.0.0.1", api.port, timeout=TIMEOUT_SECONDS, context=tls)
    with contextlib.closing(connection):
        connection.request(
            "GET", f"{path}?watch=true&resourceVersion=0", headers={"Authorization": f"Bearer {api.token}"}
        )
        yield (json.loads(line)["object"] for line in connection.getresponse())


def measure(setup: Setup) -> Iterator[Result]:
    replicas, policy = setup.count(1_000), inputs.policy("split", {"namespaces": ["shop"]}, mutate=[{"split": PARTS}])
    created: dict[str, float] = {}
    waits: dict[str, float] = {}
    placed: dict[str, str] = {}
    with (
        control_plane(setup) as cluster,
        controllers(setup, cluster),
        servers.usher(
            setup, [policy], f"--kubeconfig={cluster.kubeconfig}", "--register", "--register-url={url}"
        ) as own,
    ):
        cluster.create("/api/v1/namespaces", [{"metadata": {"name": "shop"}}])
        cluster.create("/api/v1/nodes", [node("firm"), node("spot")])
        api, pods = cluster.server, "/api/v1/namespaces/shop/pods"
        probe = api.endpoint.request(f"{pods}?dryRun=All", inputs.pod("probe"))
        api.wait_until(lambda: b"usher.dev/part" in api.connect().call(probe))
        with watch(api.endpoint, pods) as events:
            cluster.create("/apis/apps/v1/namespaces/shop/deployments", [deployment(replicas)])
            for pod in events:
                name, now = pod["metadata"]["name"], time.perf_counter()
                require(name in created or "schedulingGates" in pod["spec"], f"{name} was made without its gate")
                created.setdefault(name, now)
                if "schedulingGates" not in pod["spec"]:
                    waits.setdefault(name, (now - created[name]) * 1e3)
                if "nodeName" in pod["spec"]:
                    placed[name] = pod["spec"]["nodeName"]
                if len(placed) == replicas:
                    break
        peak = own.server.peak_mib()
    firm, counts = math.ceil(replicas * SHARE / 100), collections.Counter(placed.values())
    require(counts == collections.Counter(firm=firm, spot=replicas - firm), f"the pods went to {counts}")
    what = f"Scale-up to {replicas:,} pods"
    yield Result(f"{what}: all are created in", "s", max(created.values()) - min(created.values()), None)
    yield Result(f"{what}: median wait for a part", "ms", statistics.median(waits.values()), None)
    yield Result(f"{what}: longest wait", "ms", max(waits.values()), None)
    yield Result(f"{what}: peak memory", "MiB", peak, None)
