"""Starting, measuring and ending the programs under test."""

import contextlib
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.client import Connection, Endpoint
from harness.setup import Failure, output_of, require

START_SECONDS = 180


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    endpoint: Endpoint
    log: Path
    started: float
    cleanup: contextlib.ExitStack

    def connect(self) -> Connection:
        return self.cleanup.enter_context(contextlib.closing(Connection(self.endpoint)))

    def wait_until(self, holds: Callable[[], object], pause: float = 0.1) -> None:
        deadline, cause = time.monotonic() + START_SECONDS, ""
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if holds():
                    return
            except OSError as error:
                cause = str(error)
            time.sleep(pause)
        raise Failure(f"{self.process.args!r} did not get ready: {cause}\n{self.log.read_text()[-2000:]}")

    def cpu_seconds(self) -> float:
        # Linux's encoding of clock_getcpuclockid(), which Python lacks. /proc has only hundredths of a second.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def resident_mib(self) -> float:
        return self._memory("VmRSS")

    def peak_mib(self) -> float:
        return self._memory("VmHWM")

    def _memory(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


@contextlib.contextmanager
def running(command: list[str], folder: Path, endpoint: Endpoint) -> Iterator[Server]:
    log, started = folder / f"{endpoint.port}.log", time.monotonic()
    with contextlib.ExitStack() as cleanup:
        file = cleanup.enter_context(log.open("ab"))
        process = cleanup.enter_context(subprocess.Popen(command, cwd=folder, stdout=file, stderr=file))
        cleanup.callback(process.kill)
        yield Server(process, endpoint, log, started, cleanup)


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Command:
    """A program that ends by itself."""

    words: list[str]
    folder: Path
    status: int = 0

    def run(self) -> Cost:
        timed = [sys.executable, "-I", "-S", str(Path(__file__).with_name("timed.py")), "output"]
        status, seconds, peak = output_of(timed + self.words, self.folder).split()
        if int(status) != self.status:
            raise Failure(f"{' '.join(self.words)} ended with {status}:\n{self.output()[-2000:]}")
        return Cost(float(seconds), float(peak))

    def output(self) -> str:
        """Of the last run in this folder."""
        return (self.folder / "output").read_text()

    def expect(self, text: str, times: int) -> Cost:
        cost, found = self.run(), self.output().count(text)
        require(found == times, f"{' '.join(self.words)} printed {text!r} {found} times, not {times}")
        return cost


def costs(commands: Sequence[Command], rounds: int = 5) -> list[Cost]:
    """Each command's medians, from runs in turn."""
    samples = [[command.run() for command in commands] for _ in range(rounds)]
    return [
        Cost(statistics.median(cost.seconds for cost in column), statistics.median(cost.peak_mib for cost in column))
        for column in zip(*samples, strict=True)
    ]
