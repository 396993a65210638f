"""Turns one run of compare.py into its table, the chart and the README's headline."""

import math
import os
import re
import textwrap
from dataclasses import dataclass
from html import escape
from pathlib import Path
from statistics import geometric_mean

OURS, NUMPY, COMPILED, SYSTEMDS = "ferrodml", "NumPy", "Numba/Polars", "SystemDS"
START_UP = "hello"
OVER_FASTEST = "over the fastest peer"
HEADLINE_PAGE, TABLE_PAGE, CHART = "README.md", "docs/performance.md", "docs/speed.svg"
MARKED = re.compile(r"(<!-- speed -->).*?(<!-- /speed -->)", re.DOTALL)

# A workload's figures by the title of their column. A peer that lacks the workload has none.
Row = dict[str, float]


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def ratio(value: float) -> str:
    return f"{value:.{0 if value >= 10 else 1 if value >= 2 else 2}f}"


def line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def listing(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


@dataclass(frozen=True)
class Results:
    peers: list[str]
    rows: dict[str, Row]

    def titles(self) -> list[str]:
        contenders = [OURS, *self.peers]
        ratios = [f"over {name}" for name in self.peers] + [OVER_FASTEST] * (len(self.peers) > 1)
        return [*(f"{name} s" for name in contenders), *ratios, *(f"{name} MB" for name in contenders)]

    def column(self, title: str) -> dict[str, float]:
        """The cells that count for the mean."""
        return {name: row[title] for name, row in self.rows.items() if title in row and name != START_UP}

    def mean(self, title: str) -> float:
        return geometric_mean(self.column(title).values())

    def head(self) -> str:
        return f"{line(['Workload', *self.titles()])}\n|---|{'--:|' * len(self.titles())}"

    def figures(self, label: str, row: Row) -> str:
        def cell(title: str) -> str:
            return f"{row[title]:.2f}x" if title.startswith("over ") else number(row[title])

        return line([label, *(cell(title) if title in row else "" for title in self.titles())])

    def workload(self, name: str) -> str:
        return self.figures(f"`{name}`", self.rows[name])

    def means(self) -> str:
        return self.figures("**Geometric mean**", {key: self.mean(key) for key in self.titles() if self.column(key)})

    def table(self) -> str:
        return "\n".join([self.head(), *map(self.workload, self.rows), self.means()])

    def rival(self) -> str:
        return {1: "", 2: "the faster of "}.get(len(self.peers), "the fastest of ") + listing(self.peers)

    def headline(self) -> str:
        speed_ups = self.column(OVER_FASTEST)
        text = (
            f"On {os.cpu_count()} cores, over {len(speed_ups)} workloads, ferrodml is {ratio(self.mean(OVER_FASTEST))} "
            f"times as fast as {self.rival()} in the geometric mean; single workloads range from "
            f"{ratio(min(speed_ups.values()))} to {ratio(max(speed_ups.values()))} times."
        )
        if len(self.peers) > 1:
            leads = [
                f"{ratio(self.mean(f'over {name}'))} times as fast as {name}"
                + (f" (on the {count} that have such a twin)" if count < len(speed_ups) else "")
                for name in self.peers
                if (count := len(self.column(f"over {name}")))
            ]
            text += f" It is {listing(leads)}."
        return textwrap.fill(text, 120)

    def chart(self) -> str:
        """Upright bars from 1x on a logarithmic scale, as SVG. The scale spans the bars, whatever their range."""
        bars = sorted(self.column(OVER_FASTEST).items(), key=lambda bar: -bar[1])
        low, high = min(bars[-1][1], 0.5), max(bars[0][1], 2)
        left, top, bottom, step = 60, 44, 164, 29
        right = left + step * len(bars)

        def y(value: float) -> int:
            return round(bottom - (bottom - top) * math.log(value / low) / math.log(high / low))

        parts = [f'<text x="10" y="20" font-weight="bold">Speed-up over {escape(self.rival())}</text>']
        for tick in (digit * 10.0**power for power in range(-4, 5) for digit in (1, 2, 5)):
            if low <= tick <= high:
                parts += [
                    f'<path d="M{left} {y(tick)}H{right}" stroke="{"black" if tick == 1 else "#e4e4e4"}"/>',
                    f'<text x="{left - 6}" y="{y(tick) + 4}" text-anchor="end" fill="#555">{tick:g}x</text>',
                ]
        for place, (name, speed_up) in enumerate(bars):
            x, (start, end) = left + step * place + step // 2, sorted([y(1), y(speed_up)])
            colour = "#b7410e" if speed_up >= 1 else "#808080"
            parts += [
                f'<rect x="{x - 10}" y="{start}" width="20" height="{end - start}" fill="{colour}"/>',
                f'<text x="{x}" y="{start - 4}" text-anchor="middle" font-size="11">{ratio(speed_up)}</text>',
                f'<text transform="translate({x + 4} {bottom + 12}) rotate(-45)" text-anchor="end" font-size="11">'
                f"{escape(name)}</text>",
            ]
        size = f'width="{max(right + 10, 480)}" height="{bottom + 20 + 5 * max(len(name) for name, _ in bars)}"'
        header = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
        return "\n".join([header, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def unmarked_pages(root: Path) -> list[Path]:
    """The pages that do not have exactly one marked place."""
    pages = [root / HEADLINE_PAGE, root / TABLE_PAGE]
    return [page for page in pages if not page.is_file() or len(MARKED.findall(page.read_text("utf-8"))) != 1]


def rewrite(page: Path, text: str) -> None:
    page.write_text(MARKED.sub(lambda marks: f"{marks[1]}\n\n{text}\n\n{marks[2]}", page.read_text("utf-8")), "utf-8")


def write(results: Results, root: Path) -> None:
    (root / CHART).write_text(results.chart(), "utf-8")
    rewrite(root / HEADLINE_PAGE, results.headline())
    rewrite(root / TABLE_PAGE, results.table())
