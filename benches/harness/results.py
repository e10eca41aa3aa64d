"""A figure, and how it stands to its target."""

from dataclasses import dataclass


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Result:
    """With a `peer`, the target bounds usher's figure divided by the peer's; without one, the figure itself."""

    what: str
    unit: str
    usher: float
    target: float | None
    peer: str | None = None
    peer_figure: float | None = None

    @property
    def reached(self) -> float:
        return self.usher if self.peer_figure is None else self.usher / self.peer_figure

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.reached > self.target

    def figures(self) -> str:
        own = f"{number(self.usher)} {self.unit}"
        if self.peer_figure is None:
            return own
        return f"{own}, {self.peer} {number(self.peer_figure)} {self.unit}: {number(self.reached)}x"

    def bound(self) -> str:
        unit = f" {self.unit}" if self.peer_figure is None else "x"
        return "" if self.target is None else f"at most {number(self.target)}{unit}"

    def line(self) -> str:
        verdict = "" if self.target is None else "MISSED" if self.is_missed else "met"
        return f"{self.what:<48} {self.figures():<54} {self.bound():<20} {verdict}".rstrip()
