"""Ten minutes of reviews, with and without Rego, while the policies keep changing."""

import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from harness import inputs, servers
from harness.load import Load
from harness.results import Result
from harness.setup import Setup, require

SECONDS = 600
BURST = 500
FLAT = 1.1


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


def measure(setup: Setup) -> Iterator[Result]:
    seconds = setup.count(SECONDS)
    with servers.usher(setup, [inputs.shop_policy(), *inputs.other_policies(100)]) as usher:
        loads = [Load(usher.server, f"/{phase}?timeout=5s", inputs.review()) for phase in ("mutate", "validate")]
        require(loads[0].patch() and not loads[1].patch(), "the policies do not do what the soak expects")
        end, reviews = time.monotonic() + seconds, 0
        memory: list[float] = []
        while time.monotonic() < end:
            edition, deadline = len(memory), time.monotonic() + 60
            edit(usher.folder, edition)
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
