"""A throw-away etcd and kube-apiserver, and on request the controllers and the scheduler."""

import contextlib
import json
import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.client import Connection, Endpoint
from harness.processes import Server, free_port, running
from harness.setup import Setup, tool

WRITERS = 8


@dataclass(frozen=True)
class ControlPlane:
    server: Server
    kubeconfig: Path

    def create(self, path: str, objects: Sequence[object]) -> None:
        endpoint = self.server.endpoint

        def write(share: Sequence[object]) -> None:
            with contextlib.closing(Connection(endpoint)) as connection:
                for each in share:
                    connection.call(endpoint.request(path, each))

        with ThreadPoolExecutor(WRITERS) as pool:
            list(pool.map(write, (objects[first::WRITERS] for first in range(min(WRITERS, len(objects))))))

    def delete(self, path: str) -> None:
        with contextlib.closing(Connection(self.server.endpoint)) as connection:
            connection.call(self.server.endpoint.request(path, {}, "DELETE"))


@contextlib.contextmanager
def control_plane(setup: Setup) -> Iterator[ControlPlane]:
    folder, certs = setup.folder(), setup.certs
    api, store = Endpoint(free_port(), certs, secrets.token_hex(16)), Endpoint(free_port(), certs)
    clients, peers = f"http://127.0.0.1:{store.port}", f"http://127.0.0.1:{free_port()}"
    (folder / "certs").symlink_to(certs)
    (folder / "tokens.csv").write_text(f"{api.token},admin,admin,system:masters\n")
    kubeconfig = {
        "clusters": [{"name": "bench", "cluster": {"server": api.url, "certificate-authority": f"{certs}/ca.crt"}}],
        "users": [{"name": "bench", "user": {"token": api.token}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "current-context": "bench",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    etcd = f"""--data-dir=etcd --unsafe-no-fsync --listen-client-urls={clients} --advertise-client-urls={clients}
        --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"""
    # No controller runs that would make service accounts or take the taint off new nodes.
    apiserver = f"""--etcd-servers={clients} --secure-port={api.port} --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
        --tls-cert-file=certs/tls.crt --tls-private-key-file=certs/tls.key --token-auth-file=tokens.csv
        --service-account-key-file=certs/tls.crt --service-account-signing-key-file=certs/tls.key
        --service-account-issuer=bench --authorization-mode=RBAC
        --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
        --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true"""
    with (
        running([tool("etcd"), *etcd.split()], folder, store),
        running([tool("kube-apiserver"), *apiserver.split()], folder, api) as server,
    ):
        probe = api.request("/api/v1/namespaces?dryRun=All", {"metadata": {"name": "probe"}})
        server.wait_until(lambda: server.connect().call(probe), pause=0.5)
        yield ControlPlane(server, folder / "kubeconfig")


@contextlib.contextmanager
def controllers(setup: Setup, cluster: ControlPlane) -> Iterator[None]:
    """The Deployment and ReplicaSet controllers and the scheduler, with their default rate limits."""
    folder, common = setup.folder(), [f"--kubeconfig={cluster.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    manager = [tool("kube-controller-manager"), *common, "--controllers=deployment,replicaset"]
    with (
        running(manager, folder, Endpoint(free_port(), setup.certs)),
        running([tool("kube-scheduler"), *common], folder, Endpoint(free_port(), setup.certs)),
    ):
        yield
