"""The results as an SVG: how much of each target's allowance usher uses."""

from collections.abc import Sequence
from html import escape

from harness.results import Result

WIDTH, LINE, TOP = 980, 24, 44
BARS_AT, BARS_WIDTH, FIGURES_AT = 310, 310, 630
INK, MET, MISSED = "#24292f", "#2a7ab0", "#c8501e"


def text(x: int, y: int, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(results: Sequence[Result]) -> str:
    shares = [(result, result.reached / result.target) for result in results if result.target]
    target_at = BARS_AT + round(BARS_WIDTH / max([1, *(share for _, share in shares)]))
    height = TOP + LINE * len(shares) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img"',
        f'  font-family="sans-serif" font-size="12" fill="{INK}">',
        "<title>Each result as a share of its target; shorter is better</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(BARS_AT - 10, TOP - 16, "shorter is better", "end"),
        text(target_at, TOP - 16, "target", "middle"),
    ]
    for position, (result, share) in enumerate(shares):
        y = TOP + LINE * position
        length = max(share, 0) * (target_at - BARS_AT)
        colour = MISSED if result.is_missed else MET
        parts += [
            text(BARS_AT - 10, y + 12, result.what, "end"),
            f'<rect x="{BARS_AT}" y="{y}" width="{length:.1f}" height="16" fill="{colour}"/>',
            text(FIGURES_AT, y + 12, result.figures()),
        ]
    parts.append(f'<path d="M{target_at} {TOP - 10}V{height - 10}" stroke="{INK}" stroke-dasharray="4 3"/>')
    return "\n".join([*parts, "</svg>", ""])
