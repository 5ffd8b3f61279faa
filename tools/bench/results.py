"""Repeats measurements in interleaved rounds, and holds what they found."""
import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Optional

Figures = dict[str, float]


class NoResult(Exception):
    """Its text is the reason, shown under the table."""
    status = "failed"


class Skipped(NoResult):
    status = "skipped"


class WrongOutput(NoResult):
    status = "wrong output"


class TimedOut(NoResult):
    status = "timed out"


@dataclass
class Cell:
    status: str = "ok"
    reason: str = ""
    median: Optional[float] = None
    samples: list[float] = field(default_factory=list)


@dataclass
class Table:
    name: str
    title: str
    note: str
    corner: str
    rows: dict[str, dict[str, Cell]]
    decimals: int = 2


class Trial:
    """One measurement. A single bad round voids the good ones."""

    def __init__(self, label: str, measure: Callable[[], Figures], rounds: int) -> None:
        self.label, self.measure, self.rounds = label, measure, rounds
        self.figures: list[Figures] = []
        self.problem: Optional[NoResult] = None

    def run(self) -> None:
        try:
            self.figures.append(self.measure())
            outcome = ", ".join(f"{name} {value:.4g}" for name, value in self.figures[-1].items())
        except NoResult as problem:
            self.problem, outcome = problem, f"{problem.status}: {problem}"
        print(f"bench: {self.label}: {outcome}", file=sys.stderr)

    def cell(self, figure: str) -> Cell:
        if self.problem:
            return Cell(self.problem.status, str(self.problem))
        samples = [figures[figure] for figures in self.figures]
        return Cell(median=statistics.median(samples), samples=samples)


def run_interleaved(trials: Iterable[Trial]) -> None:
    """Takes turns, so that a drift in the machine's speed falls on all alike."""
    waiting = list(trials)
    while waiting:
        for trial in waiting:
            trial.run()
        waiting = [trial for trial in waiting if not trial.problem and len(trial.figures) < trial.rounds]


def run_grid(rows: Iterable[str], columns: Iterable[str],
             trial_for: Callable[[str, str], Trial]) -> dict[str, dict[str, Trial]]:
    grid = {row: {column: trial_for(row, column) for column in columns} for row in rows}
    run_interleaved(trial for trials in grid.values() for trial in trials.values())
    return grid


def cells_of(grid: dict[str, dict[str, Trial]], figure: str) -> dict[str, dict[str, Cell]]:
    return {row: {column: trial.cell(figure) for column, trial in trials.items()} for row, trials in grid.items()}
