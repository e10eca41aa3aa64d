"""An HTTP/1.1 client over TLS, light enough to keep a fast server busy."""

import json
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

from harness.setup import require

TIMEOUT_SECONDS = 120


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


@dataclass(frozen=True)
class Endpoint:
    """A server on loopback."""

    port: int
    certs: Path
    token: str = ""

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    def request(self, path: str, value: object, method: str = "POST") -> bytes:
        """A whole request, to be sent many times."""
        body = encode(value)
        lines = [f"{method} {path} HTTP/1.1", "Host: 127.0.0.1", "Content-Type: application/json"]
        lines += [f"Content-Length: {len(body)}"] + [f"Authorization: Bearer {self.token}"] * bool(self.token)
        return "\r\n".join([*lines, "", ""]).encode() + body


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        tls = ssl.create_default_context(cafile=endpoint.certs / "ca.crt")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        plain = socket.create_connection(("127.0.0.1", endpoint.port), TIMEOUT_SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = tls.wrap_socket(plain, server_hostname="localhost")
        self.unread = b""

    def close(self) -> None:
        self.socket.close()

    def call(self, request: bytes) -> bytes:
        self.socket.sendall(request)
        return self.receive()

    def receive(self) -> bytes:
        """The body of the next answer, which must be a success."""
        head = self._until(b"\r\n\r\n").lower()
        _, has_length, rest = head.partition(b"\r\ncontent-length: ")
        body = self._take(int(rest.partition(b"\r")[0])) if has_length else self._chunks()
        if not head.startswith(b"http/1.1 2"):
            raise ConnectionError(f"{head.splitlines()[0].decode()}: {body[:2000].decode(errors='replace')}")
        return body

    def _chunks(self) -> bytes:
        chunks = []
        while chunk := self._take(int(self._until(b"\r\n"), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)

    def _until(self, mark: bytes) -> bytes:
        while mark not in self.unread:
            self._fill()
        taken, _, self.unread = self.unread.partition(mark)
        return taken

    def _take(self, length: int) -> bytes:
        while len(self.unread) < length:
            self._fill()
        taken, self.unread = self.unread[:length], self.unread[length:]
        return taken

    def _fill(self) -> None:
        received = self.socket.read(1 << 14)
        require(received, "the server closed the connection")
        self.unread += received
