"""Ten minutes of reviews, with and without Rego, while the policies and the objects that they look up keep changing."""

import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from harness import inputs, servers
from harness.control_plane import control_plane
from harness.inputs import Object
from harness.load import SERIAL, Load, SerialLoad
from harness.results import Result
from harness.setup import Setup, require

SECONDS = 600
BURST = 500
FLAT = 1.1
SETTINGS = 25
CONFIG_MAPS = "/api/v1/namespaces/shop/configmaps"


def edit(folder: Path, edition: int) -> None:
    """A policy that is new by its name, Rego and pattern, so that whatever is kept of old ones adds up."""
    rule = {"require": f'not regex.match("^edition-{edition}$", input.object.metadata.generateName)'}
    inputs.write_yaml(folder / "next", [inputs.policy(f"edition-{edition}", {}, validate=[rule])])
    (folder / "next").replace(folder / "policies/edition.yaml")


def complaints(log: Path) -> list[str]:
    """The warnings and errors since the last call. Empties the log, which would otherwise grow to gigabytes."""
    time.sleep(0.1)
    lines = log.read_text().splitlines()
    os.truncate(log, 0)
    return [line for line in lines if '"level":"warn"' in line or '"level":"error"' in line]


def settings(edition: int) -> list[Object]:
    data = {"edition": str(edition), "text": f"{edition} " * 200}
    labels = {"parity": str(edition % 2)}
    return [
        {"metadata": {"name": f"e{edition}-{number}", "labels": labels}, "data": data} for number in range(SETTINGS)
    ]


def with_rego() -> list[Object]:
    """One policy's result is new for each review, and fills the cache. The other reads objects that come and go."""
    names = {"require": "count(input.object.metadata.name) > 0"}
    lookup = {"require": 'every each in cluster.list("ConfigMap", "shop") { count(each.data.text) > 0 }'}
    rarely = {"objectSelector": {"matchLabels": {"reads": "settings"}}}
    return [
        inputs.policy("named", {}, validate=[names]),
        inputs.policy("settings", rarely, lookups=["ConfigMap"], validate=[lookup]),
    ]


def measure(setup: Setup) -> Iterator[Result]:
    seconds, policies = setup.count(SECONDS), [inputs.shop_policy(), *with_rego(), *inputs.other_policies(100)]
    named, reading = inputs.review(), inputs.review()
    named["request"]["uid"] = named["request"]["object"]["metadata"]["name"] = f"web-{SERIAL}"
    reading["request"]["object"]["metadata"] |= {"name": "web", "labels": {"reads": "settings"}}
    with (
        control_plane(setup) as cluster,
        servers.usher(setup, policies, f"--kubeconfig={cluster.kubeconfig}") as usher,
    ):
        cluster.create("/api/v1/namespaces", [{"metadata": {"name": "shop"}}])
        loads = [
            Load(usher.server, "/mutate?timeout=5s", inputs.review()),
            SerialLoad(usher.server, "/validate?timeout=5s", named),
            Load(usher.server, "/validate?timeout=5s", reading),
        ]
        require([bool(load.patch()) for load in loads] == [True, False, False], "the policies do not act as expected")
        end, reviews = time.monotonic() + seconds, 0
        memory: list[float] = []
        while time.monotonic() < end:
            edition, deadline = len(memory), time.monotonic() + 60
            edit(usher.folder, edition)
            cluster.delete(f"{CONFIG_MAPS}?labelSelector=parity%3D{edition % 2}")
            cluster.create(CONFIG_MAPS, settings(edition))
            while f"edition-{edition}" not in (status := usher.status())["policies"]:
                require(status["ready"] and time.monotonic() < deadline, f"no reload: {json.dumps(status)}")
                for load in loads:
                    load.send(BURST)
                    reviews += BURST
            memory.append(usher.server.resident_mib())
            logged = complaints(usher.server.log)
            require(not logged, f"usher complained: {logged[:5]}")
    fifth = max(1, len(memory) // 5)
    early, late = statistics.median(memory[: 2 * fifth][-fifth:]), statistics.median(memory[-fifth:])
    yield Result(f"Soak of {seconds} s without an error", "reviews", reviews, None)
    yield Result("Soak: revisions made live", "reloads", len(memory), None)
    yield Result("Soak: memory in the last fifth", "MiB", late, FLAT, "second fifth", early)
