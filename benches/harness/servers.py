"""usher and OPA as webhooks."""

import contextlib
import http.client
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.client import Endpoint
from harness.inputs import write_policies
from harness.processes import Server, free_port, running
from harness.setup import Setup, tool


@dataclass
class Usher:
    server: Server
    folder: Path
    admin_port: int
    seconds_to_ready: float = 0

    def status(self) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.admin_port, timeout=60)) as admin:
            admin.request("GET", "/status")
            return json.load(admin.getresponse())


@contextlib.contextmanager
def usher(setup: Setup, policies: Sequence[object], *flags: str) -> Iterator[Usher]:
    """Ready, with default flags but for addresses and certificate. `{url}` in a flag is its own."""
    folder, endpoint, admin_port = setup.folder(), Endpoint(free_port(), setup.certs), free_port()
    write_policies(folder, policies)
    command = [str(setup.usher), "serve"]
    command += [f"--listen=127.0.0.1:{endpoint.port}", f"--admin-listen=127.0.0.1:{admin_port}"]
    command += [f"--tls-cert={setup.certs}/tls.crt", f"--tls-key={setup.certs}/tls.key"]
    with running(command + [flag.replace("{url}", endpoint.url) for flag in flags], folder, endpoint) as server:
        started = Usher(server, folder, admin_port)
        server.wait_until(lambda: started.status()["ready"], pause=0.005)
        started.seconds_to_ready = time.monotonic() - server.started
        yield started


@contextlib.contextmanager
def opa(setup: Setup, *arguments: str) -> Iterator[Server]:
    """Answers `POST /` with `data.system.main`. Unlike usher, it is spared logging each request."""
    endpoint = Endpoint(free_port(), setup.certs)
    command = [tool("opa"), "run", "--server", f"--addr=127.0.0.1:{endpoint.port}", "--log-level=error"]
    command += [f"--tls-cert-file={setup.certs}/tls.crt", f"--tls-private-key-file={setup.certs}/tls.key"]
    with running([*command, "--skip-version-check", *arguments], setup.folder(), endpoint) as server:
        server.wait_until(server.connect)
        yield server
