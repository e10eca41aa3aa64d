"""The same toleration among 1,000 policies that do not match."""

import statistics
from collections.abc import Iterator

from harness import inputs, servers
from harness.load import Load, cpu_micros
from harness.results import Result
from harness.setup import Setup, require


def measure(setup: Setup) -> Iterator[Result]:
    one = [inputs.shop_policy()]
    many = one + inputs.other_policies(1_000)
    with servers.usher(setup, many) as crowded, servers.usher(setup, one) as alone:
        require(len(crowded.status()["policies"]) == len(many), "not all policies were loaded")
        loads = [Load(usher.server, "/mutate?timeout=5s", inputs.review()) for usher in (crowded, alone)]
        require(loads[0].patch() == loads[1].patch() != [], "the other policies changed the patch")
        among, single = cpu_micros(loads, setup.count(16_000))
        yield Result("Among 1,000 policies: CPU per request", "µs", among, 1.3, "alone", single)
        yield Result("Among 1,000 policies: peak memory", "MiB", crowded.server.peak_mib(), None)

    def start() -> float:
        with servers.usher(setup, many) as usher:
            return usher.seconds_to_ready * 1e3

    yield Result("Among 1,000 policies: start to ready", "ms", statistics.median(start() for _ in range(5)), 1_000)
