"""Adding one toleration over TLS, beside OPA."""

from collections.abc import Iterator

from harness import inputs, servers
from harness.load import Load, cpu_micros
from harness.results import Result
from harness.setup import Setup, require


def measure(setup: Setup) -> Iterator[Result]:
    review = inputs.review()
    with (
        servers.usher(setup, [inputs.shop_policy()]) as usher,
        servers.opa(setup, str(inputs.DATA / "opa-toleration.rego")) as opa,
    ):
        loads = [Load(usher.server, "/mutate?timeout=5s", review), Load(opa, "/", review)]
        ends = ("/spec/tolerations/-", f"/spec/tolerations/{len(review['request']['object']['spec']['tolerations'])}")
        appending = [[{"op": "add", "path": end, "value": inputs.TOLERATION}] for end in ends]
        for load in loads:
            require(load.patch() in appending, f"the patch does not append the toleration: {load.patch()}")
        own, peer = cpu_micros(loads, setup.count(8_000))
        yield Result("One toleration: CPU per request", "µs", own, 1 / 10, "OPA", peer)
        yield Result("One toleration: peak memory", "MiB", usher.server.peak_mib(), 20)
        yield Result("One toleration: OPA's peak memory", "MiB", opa.peak_mib(), None)
