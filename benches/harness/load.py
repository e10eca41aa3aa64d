"""Closed-loop load on a webhook, with every answer checked."""

import base64
import itertools
import json
import re
import select
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from harness.client import Connection
from harness.processes import Server
from harness.setup import Failure, require

CONNECTIONS = 16
ROUNDS = 9
REVISION = re.compile(rb'"revision":"[^"]+"')
SERIAL = "77700000000"
ANY_SERIAL = re.compile(rb"777\d{8}")

Subject = TypeVar("Subject")


class Load:
    """One review, sent again and again. Each answer must equal the first, but for the revision that it names."""

    def __init__(self, server: Server, path: str, review: object, connections: int = CONNECTIONS) -> None:
        self.server = server
        self.request = server.endpoint.request(path, review)
        opened = [server.connect() for _ in range(connections)]
        self.connections: dict[int, Connection] = {each.socket.fileno(): each for each in opened}
        self.answer, *_ = [each.call(self.request) for each in opened]
        self.response: dict[str, Any] = json.loads(self.answer)["response"]

    def patch(self) -> list[dict[str, Any]]:
        """Without the operation that adds usher's receipt."""
        require(self.response["allowed"], f"the review was refused: {self.response}")
        operations: list[dict[str, Any]] = json.loads(base64.b64decode(self.response.get("patch", "W10=")))
        return [operation for operation in operations if "usher.dev~1changes" not in operation["path"]]

    def next_request(self) -> bytes:
        return self.request

    def check(self, answer: bytes) -> None:
        if answer != self.answer and REVISION.sub(b"", answer) != REVISION.sub(b"", self.answer):
            raise Failure(f"the answer changed from {self.answer!r} to {answer!r}")

    def send(self, count: int) -> None:
        """Keeps one request in flight on each connection, until so many are answered."""
        unsent = unanswered = count
        poll = select.poll()
        for number, connection in list(self.connections.items())[:count]:
            poll.register(number, select.POLLIN)
            connection.socket.sendall(self.next_request())
            unsent -= 1
        while unanswered:
            ready = poll.poll(60_000)
            require(ready, "no answer for a minute")
            for number, _ in ready:
                connection = self.connections[number]
                self.check(connection.receive())
                unanswered -= 1
                if unsent:
                    connection.socket.sendall(self.next_request())
                    unsent -= 1

    def cpu_micros(self, count: int) -> float:
        """The server's CPU time for each request, in all its threads and the kernel."""
        before = self.server.cpu_seconds()
        self.send(count)
        # The last lines of the log are written after the last answer.
        time.sleep(0.03)
        return (self.server.cpu_seconds() - before) / count * 1e6


class SerialLoad(Load):
    """Like a load, but each request has a new number wherever the review has `SERIAL`, and so must its answer."""

    def __init__(self, server: Server, path: str, review: object, connections: int = CONNECTIONS) -> None:
        super().__init__(server, path, review, connections)
        self.serials = itertools.count(int(SERIAL) + 1)

    def next_request(self) -> bytes:
        return self.request.replace(SERIAL.encode(), str(next(self.serials)).encode())

    def check(self, answer: bytes) -> None:
        serials = set(ANY_SERIAL.findall(answer))
        if len(serials) != 1:
            raise Failure(f"the answer is not about one request: {answer!r}")
        super().check(answer.replace(serials.pop(), SERIAL.encode()))


def interleaved(subjects: Sequence[Subject], sample: Callable[[Subject], float], rounds: int = ROUNDS) -> list[float]:
    """Each subject's median. They take turns, so that a noisy moment hits all; the first round only warms up."""
    samples = [[sample(subject) for subject in subjects] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*samples[1:], strict=True)]


def cpu_micros(loads: Sequence[Load], count: int) -> list[float]:
    return interleaved(loads, lambda load: load.cpu_micros(count))
