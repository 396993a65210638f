"""The part of a context that runs scripts, and keeps what they print."""

from __future__ import annotations

import contextlib
import functools
import re
from collections import deque
from collections.abc import Iterator, Mapping
from time import perf_counter
from typing import Any

from ferrodml._script import Script, compile
from ferrodml._settings import Settings, checked

_KEPT_SCRIPTS = 256


class Runner:
    """Runs scripts, and compiles each text once."""

    def __init__(self, capture_statistics: bool, capture_stdout: bool, settings: Settings) -> None:
        checked_settings = checked(settings)
        self._captures_statistics = capture_statistics
        self._statistics: list[str] = []
        self._stdout: deque[str] = deque()
        self._stderr: deque[str] = deque()
        self._on_print = functools.partial(_keep_lines, self._stdout) if capture_stdout else None
        self._on_warning = on_warning = functools.partial(_keep_lines, self._stderr) if capture_stdout else None

        @functools.lru_cache(_KEPT_SCRIPTS)
        def compiled(text: str, inputs: tuple[str, ...], outputs: tuple[str, ...], source_versions: object) -> Script:
            return compile(text, inputs, outputs, on_warning=on_warning, **checked_settings)

        self._compiled = compiled

    def close(self) -> None:
        """Frees the compiled scripts. There is no process to stop, so the context stays usable."""
        self._compiled.cache_clear()

    def get_stdout(self, lines: int = -1) -> list[str]:
        """Takes the oldest `lines` lines, or all, that scripts have printed under `capture_stdout`."""
        return _take_lines(self._stdout, lines)

    def get_stderr(self, lines: int = -1) -> list[str]:
        """Takes the oldest `lines` lines, or all, of the warnings under `capture_stdout`."""
        return _take_lines(self._stderr, lines)

    def capture_stats(self, enable: bool = True) -> None:
        """Sets whether each `compute()` adds a report to `get_stats()`."""
        self._captures_statistics = enable

    @contextlib.contextmanager
    def capture_stats_context(self) -> Iterator[None]:
        """Captures statistics within a `with` block."""
        before, self._captures_statistics = self._captures_statistics, True
        try:
            yield
        finally:
            self._captures_statistics = before

    def get_stats(self) -> str:
        """The reports so far."""
        return "".join(self._statistics)

    def take_stats(self) -> str:
        """The reports so far, which are then forgotten."""
        reports = self.get_stats()
        self.clear_stats()
        return reports

    def clear_stats(self) -> None:
        """Forgets the reports so far."""
        self._statistics.clear()

    def _run(
        self, text: str, inputs: Mapping[str, Any], outputs: tuple[str, ...], source_versions: object
    ) -> dict[str, Any]:
        started = perf_counter()
        script = self._compiled(text, tuple(inputs), outputs, source_versions)
        compiled = perf_counter()

        def keep(report: str) -> None:
            self._statistics.append(_in_systemds_layout(report, compiled - started, perf_counter() - compiled))

        return script.run(
            inputs,
            sparse=False,
            tables="pandas",
            on_print=self._on_print,
            on_warning=self._on_warning,
            on_statistics=keep if self._captures_statistics else None,
        )


def _keep_lines(kept: deque[str], text: str) -> None:
    kept.extend(line.strip() for line in text.split("\n"))


def _take_lines(kept: deque[str], most: int) -> list[str]:
    return [kept.popleft() for _ in range(len(kept) if most < 0 else min(most, len(kept)))]


def _in_systemds_layout(report: str, compile_seconds: float, run_seconds: float) -> str:
    """The report of `--stats` under the headings that programs look for."""
    tables = (table.partition("\n") for table in report.split("\n\n"))
    rows = "\n".join(body for title, _, body in tables if re.search(r"  (operator|function)", title))
    costs = re.findall(r"(?m)^ *([0-9.]+) +([0-9]+) +[0-9.]+ \w+  (.*)$", rows)
    costs.sort(key=lambda cost: -float(cost[0]))
    width = max(len(name) for *_, name in [*costs, ("Instruction",)])
    lines = [
        "SystemDS Statistics:",
        f"Total elapsed time:\t\t{compile_seconds + run_seconds:.3f} sec.",
        f"Total compilation time:\t\t{compile_seconds:.3f} sec.",
        f"Total execution time:\t\t{run_seconds:.3f} sec.",
        "Heavy hitter instructions:",
        f" #  {'Instruction':{width}}  Time(s)  Count",
    ]
    for rank, (seconds, calls, name) in enumerate(costs, 1):
        lines.append(f"{rank:2}  {name:{width}}  {seconds:>7}  {calls:>5}")
    return "\n".join(lines) + "\n"
