"""`usher eval` of 1,000 pods, beside `kyverno apply`. Both print the changed pods as YAML."""

import json
from collections.abc import Iterator

from harness import inputs
from harness.processes import Command, costs
from harness.results import Result
from harness.setup import Setup, output_of, require, tool


def objects_in(setup: Setup, yaml: str) -> object:
    """Read by an usher whose only policy matches none of them."""
    folder = setup.folder()
    inputs.write_policies(folder, inputs.other_policies(1))
    (folder / "pods.yaml").write_text(yaml)
    decisions = json.loads(output_of([setup.usher, "eval", "--output=json", "pods.yaml"], folder))
    return {decision["object"]["metadata"]["name"]: decision["object"] for decision in decisions}


def measure(setup: Setup) -> Iterator[Result]:
    folder, count = setup.folder(), setup.count(1_000)
    inputs.write_policies(folder, [inputs.shop_policy()])
    inputs.write_pods(folder, count)
    usher = Command([setup.usher, "eval", "--output=yaml", "pods.yaml"], folder)
    apply = [tool("kyverno"), "apply", str(inputs.DATA / "kyverno-toleration.yaml"), "--resource=pods.yaml"]

    usher.expect("dedicated", count)
    changed = objects_in(setup, usher.output())
    Command([*apply, "--output=changed"], folder).run()
    by_kyverno = "\n---\n".join(file.read_text() for file in (folder / "changed").iterdir())
    require(changed == objects_in(setup, by_kyverno), "usher and Kyverno change the pods differently")

    own, peer = costs([usher, Command(apply, folder)])
    yield Result(f"eval of {count:,} pods: time", "ms", own.seconds * 1e3, 1 / 20, "Kyverno", peer.seconds * 1e3)
    yield Result(f"eval of {count:,} pods: peak memory", "MiB", own.peak_mib, None, "Kyverno", peer.peak_mib)
