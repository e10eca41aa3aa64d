#!/usr/bin/env python3
"""Measures the peak memory of `usher audit` on a throw-away API server full of pods.

Example: benches/audit.py target/release/usher

Every pod has two findings, the worst case for a report. Exits with 1 if a format needs more than the limit.
etcd and kube-apiserver come from KUBEBUILDER_ASSETS, PATH or .tools/bin (see scripts/install-tools).
"""

import argparse
import contextlib
import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

LIMIT_MIB = 100
NAMESPACES = 50
POLICY = """
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: batch-pool}
spec:
  match: {kinds: [Pod], namespaceSelector: {matchLabels: {pool: batch}}}
  mutate: [{tolerations: [{key: pool, value: batch, effect: NoSchedule}]}]
  validate: [{require: input.object.metadata.labels.team, message: pods need a team}]
"""


@dataclass
class Api:
    url: str
    token: str
    tls: ssl.SSLContext

    def post(self, path: str, body: object) -> None:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers)
        direct = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls)
        )
        direct.open(request, timeout=120).close()


def tool(name: str) -> str:
    own = Path(__file__).resolve().parent.parent / ".tools/bin"
    folders = [os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH"), str(own)]
    found = shutil.which(name, path=os.pathsep.join(filter(None, folders)))
    return os.path.abspath(found or sys.exit(f"{name} is missing: run scripts/install-tools {name}"))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def running(command: list[str], folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    with (folder / "log").open("ab") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def control_plane(usher: str, folder: Path) -> Iterator[Api]:
    """Also writes `kubeconfig` into the folder."""
    subprocess.run([usher, "certs"], cwd=folder, check=True, capture_output=True)
    port, token = free_port(), secrets.token_hex(16)
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    api = Api(f"https://127.0.0.1:{port}", token, ssl.create_default_context(cafile=folder / "certs/ca.crt"))
    api.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    kubeconfig = {
        "clusters": [{"name": "bench", "cluster": {"server": api.url, "certificate-authority": "certs/ca.crt"}}],
        "users": [{"name": "bench", "user": {"token": token}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "current-context": "bench",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    etcd = f"""--data-dir=etcd --unsafe-no-fsync --listen-client-urls={clients} --advertise-client-urls={clients}
        --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"""
    apiserver = f"""--etcd-servers={clients} --secure-port={port} --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
        --tls-cert-file=certs/tls.crt --tls-private-key-file=certs/tls.key --token-auth-file=tokens.csv
        --service-account-key-file=certs/tls.crt --service-account-signing-key-file=certs/tls.key
        --service-account-issuer=bench --authorization-mode=RBAC --disable-admission-plugins=ServiceAccount"""
    with (
        running([tool("etcd"), *etcd.split()], folder),
        running([tool("kube-apiserver"), *apiserver.split()], folder) as server,
    ):
        deadline = time.monotonic() + 180
        while True:
            try:
                api.post("/api/v1/namespaces?dryRun=All", {"metadata": {"name": "probe"}})
                break
            except OSError as error:
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"the API server did not start: {error}\n{(folder / 'log').read_text()[-2000:]}")
                time.sleep(0.5)
        yield api


def fill(api: Api, pods: int) -> None:
    """Each pod is about 5 KB as stored."""
    environment = [{"name": f"SETTING_{number}", "value": "x" * 30} for number in range(12)]
    resources = {"requests": {"cpu": "100m", "memory": "128Mi"}}
    containers = [
        {"name": name, "image": "app:1", "env": environment, "resources": resources} for name in ("app", "proxy")
    ]

    def create(number: int) -> None:
        pod = {"metadata": {"name": f"web-{number}", "labels": {"app": "web"}}, "spec": {"containers": containers}}
        api.post(f"/api/v1/namespaces/team-{number % NAMESPACES}/pods", pod)

    for number in range(NAMESPACES):
        api.post("/api/v1/namespaces", {"metadata": {"name": f"team-{number}", "labels": {"pool": "batch"}}})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create, range(pods)))


def audit(usher: str, folder: Path, form: str, pods: int) -> tuple[float, float]:
    """Seconds, and the peak resident memory in MiB. The kernel counts this script's own as the least."""
    command = [usher, "audit", "--policies", "policy.yaml", "--kubeconfig", "kubeconfig", "--output", form]
    start = time.monotonic()
    with (folder / "report").open("w+") as report:
        process = subprocess.Popen(command, cwd=folder, stdout=report, stderr=report)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.monotonic() - start
        report.seek(0)
        found = sum("pods need a team" in line for line in report)
    if (process.returncode, found) != (1, pods):
        sys.exit(
            f"exit status {process.returncode}, {found} of {pods} pods found:\n{(folder / 'report').read_text()[-2000:]}"
        )
    return seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("usher", type=os.path.abspath, help="the binary to measure")
    parser.add_argument("--pods", type=int, default=10_000, help="how many pods to create (default: 10000)")
    args = parser.parse_args()
    peaks = []
    with tempfile.TemporaryDirectory() as name, control_plane(args.usher, Path(name)) as api:
        (Path(name) / "policy.yaml").write_text(POLICY)
        fill(api, args.pods)
        for form in ("table", "json", "policyreport"):
            seconds, peak = audit(args.usher, Path(name), form, args.pods)
            peaks.append(peak)
            print(f"{args.pods} pods, {form:<12} {seconds:5.1f} s, at most {peak:5.1f} MiB (limit: {LIMIT_MIB})")
    return int(max(peaks) > LIMIT_MIB)


if __name__ == "__main__":
    sys.exit(main())
