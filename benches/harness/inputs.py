"""The pods and policies that the rows use."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.setup import REPOSITORY

DATA = REPOSITORY / "benches/data"
TOLERATION = {"key": "dedicated", "operator": "Equal", "value": "shop", "effect": "NoSchedule"}

Object = dict[str, Any]


def review() -> Object:
    """A ReplicaSet's request for a pod with two containers: 5 KB."""
    parsed: Object = json.loads((DATA / "pod-review.json").read_text())
    return parsed


def pod(name: str) -> Object:
    """The review's pod, as a client would send it."""
    sent: Object = review()["request"]["object"]
    for field in ("managedFields", "generateName", "creationTimestamp"):
        del sent["metadata"][field]
    del sent["status"]
    sent["metadata"]["name"] = name
    return sent


def policy(name: str, match: Object, **spec: object) -> Object:
    spec = {"match": {"kinds": ["Pod"], **match}, **spec}
    return {"apiVersion": "usher.dev/v1", "kind": "Policy", "metadata": {"name": name}, "spec": spec}


def tolerating(name: str, match: Object, toleration: Object = TOLERATION) -> Object:
    return policy(name, match, mutate=[{"tolerations": [toleration]}])


def shop_policy() -> Object:
    return tolerating("shop-toleration", {"namespaces": ["shop"]})


def other_policies(count: int) -> list[Object]:
    """For other namespaces, by name and by pattern, and for other labels."""

    def match(team: str, way: int) -> Object:
        ways: list[Object] = [
            {"namespaces": [team]},
            {"namespaces": [f"{team}-*"]},
            {"objectSelector": {"matchLabels": {"owner": team}}},
            {"objectSelector": {"matchExpressions": [{"key": f"example.com/{team}", "operator": "Exists"}]}},
        ]
        return ways[way % len(ways)]

    teams = (f"team-{number}" for number in range(count))
    return [tolerating(team, match(team, way), {**TOLERATION, "value": team}) for way, team in enumerate(teams)]


def numbered_tolerations(count: int) -> list[Object]:
    return [{**TOLERATION, "key": f"example.com/pool-{number:03}"} for number in range(count)]


def block_lines(value: object) -> Iterator[str]:
    """YAML in the block style that people write, which is more work to read than JSON."""
    if isinstance(value, dict) and value:
        for key, field in value.items():
            lines = list(block_lines(field))
            if isinstance(field, dict | list) and field:
                yield from [f"{key}:", *(f"  {line}" for line in lines)]
            else:
                yield f"{key}: {lines[0]}"
    elif isinstance(value, list) and value:
        for item in value:
            first, *rest = block_lines(item)
            yield from [f"- {first}", *(f"  {line}" for line in rest)]
    else:
        yield json.dumps(value)


def write_yaml(path: Path, documents: Sequence[object]) -> None:
    path.write_text("---\n".join("\n".join(block_lines(document)) + "\n" for document in documents))


def write_policies(folder: Path, policies: Sequence[object]) -> None:
    """Into `policies`, ten to a file."""
    (folder / "policies").mkdir(exist_ok=True)
    for first in range(0, len(policies), 10):
        write_yaml(folder / f"policies/{first}.yaml", policies[first : first + 10])


def write_pods(folder: Path, count: int) -> None:
    write_yaml(folder / "pods.yaml", [pod(f"web-{number}") for number in range(count)])
