"""Ten times the object size, the policies or the inputs."""

from collections.abc import Iterator, Sequence

from harness import inputs, servers
from harness.inputs import Object
from harness.load import Load, cpu_micros
from harness.processes import Command, costs
from harness.results import Result
from harness.setup import Setup, require

ABOUT_TEN = 12


def growth(what: str, unit: str, figures: Sequence[float]) -> Result:
    small, large = figures
    return Result(f"10x {what}", unit, large, ABOUT_TEN, "from", small)


def served(setup: Setup, what: str, cases: list[tuple[list[Object], Object, int]]) -> Iterator[Result]:
    """Each of the two cases has its policies, its review and the length of its patch."""
    with servers.usher(setup, cases[0][0]) as small, servers.usher(setup, cases[1][0]) as large:
        loads = []
        for usher, (_, review, operations) in zip((small, large), cases, strict=True):
            loads.append(Load(usher.server, "/mutate?timeout=5s", review, connections=1))
            require(len(loads[-1].patch()) == operations, f"the patch has not {operations} operations")
        yield growth(f"{what}: CPU", "µs", cpu_micros(loads, setup.count(100)))
        yield growth(f"{what}: memory", "MiB", [usher.server.peak_mib() for usher in (small, large)])


def evaluated(setup: Setup, what: str, cases: list[tuple[int, int]]) -> Iterator[Result]:
    """Each of the two cases has its numbers of policies and of pods."""
    commands = []
    for policies, pods in cases:
        folder = setup.folder()
        inputs.write_policies(folder, [inputs.shop_policy(), *inputs.other_policies(policies - 1)])
        inputs.write_pods(folder, pods)
        commands.append(Command([setup.usher, "eval", "--output=yaml", "pods.yaml"], folder))
        commands[-1].expect("dedicated", pods)
    found = costs(commands)
    yield growth(f"{what}: time", "ms", [cost.seconds * 1e3 for cost in found])
    yield growth(f"{what}: memory", "MiB", [cost.peak_mib for cost in found])


def with_containers(count: int) -> tuple[list[Object], Object, int]:
    review = inputs.review()
    spec = review["request"]["object"]["spec"]
    spec["containers"] = [{**spec["containers"][0], "name": f"app-{number}"} for number in range(count)]
    step = {"forEach": "containers", "add": {"path": "env", "key": "name", "value": {"name": "TZ", "value": "UTC"}}}
    return [inputs.policy("time-zone", {}, mutate=[step])], review, count


def with_matching_policies(count: int) -> tuple[list[Object], Object, int]:
    tolerations = enumerate(inputs.numbered_tolerations(count))
    return [inputs.tolerating(f"pool-{number}", {}, each) for number, each in tolerations], inputs.review(), count


def with_label_policies(count: int) -> tuple[list[Object], Object, int]:
    """Each selects the pod by a label, and gives it another."""
    review = inputs.review()
    review["request"]["object"]["metadata"]["labels"]["labelled"] = "yes"
    match = {"objectSelector": {"matchLabels": {"labelled": "yes"}}}
    steps = [{"labels": {f"example.com/label-{number}": "yes"}} for number in range(count)]
    return [inputs.policy(f"label-{number}", match, mutate=[step]) for number, step in enumerate(steps)], review, count


def measure(setup: Setup) -> Iterator[Result]:
    count = setup.count(1_000)
    yield from served(setup, "containers (50 to 500)", [with_containers(50), with_containers(500)])
    yield from served(setup, "matching policies (10 to 100)", [with_matching_policies(10), with_matching_policies(100)])
    yield from served(setup, "label policies (100 to 1,000)", [with_label_policies(100), with_label_policies(1_000)])
    yield from evaluated(setup, f"policies ({count:,} to {count * 10:,})", [(count, 1), (count * 10, 1)])
    yield from evaluated(setup, f"pods ({count:,} to {count * 10:,})", [(1, count), (1, count * 10)])
