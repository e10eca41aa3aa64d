"""The binary under test, its peers, and the size of the run."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


class Failure(Exception):
    """Nothing can be measured, or what was measured does not count."""


class NotRun(Exception):
    """The row lacks an input that is optional."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


def tool(name: str) -> str:
    """The path of a program, which is installed if it is missing."""
    folders = [os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH"), str(REPOSITORY / ".tools/bin")]
    path = os.pathsep.join(filter(None, folders))
    if not shutil.which(name, path=path):
        subprocess.run([REPOSITORY / "scripts/install-tools", name], check=False)
    found = shutil.which(name, path=path)
    if not found:
        raise Failure(f"{name} is missing: put it on PATH")
    return os.path.abspath(found)


def output_of(command: list[str], folder: Path | None = None, statuses: tuple[int, ...] = (0,)) -> str:
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    require(ended.returncode in statuses, f"{' '.join(command)} failed:\n{(ended.stdout + ended.stderr)[-2000:]}")
    return ended.stdout


@dataclass(frozen=True)
class Setup:
    usher: str
    scratch: Path
    scale: float
    gatekeeper_library: Path | None

    @property
    def certs(self) -> Path:
        """Every server has the same P-256 pair."""
        return self.scratch / "certs"

    def count(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))
