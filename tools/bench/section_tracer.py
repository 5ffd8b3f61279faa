"""What tracing costs a job on tmpfs, where no waiting for storage hides it."""
import os
from collections.abc import Iterator
from functools import partial

import trees
from results import Cell, Figures, NoResult, Skipped, Table, Trial, cells_of, run_grid
from settings import Settings
from workloads import JOBS, Workload
from workspace import Command, Workspace, need

UNTRACED = "Untraced"
TRACERS = {UNTRACED: "", "eBPF": "ebpf", "Preload": "preload", "`strace -f`": "strace"}


def launcher(space: Workspace, tracer: str) -> Command:
    if not tracer:
        return []
    words: Command = [space.settings.sea, "trace", "--backend", tracer, "-o", space.root / "trace", "--"]
    if tracer == "strace":
        need("strace")
        words = ["strace", "-f", "-o", os.devnull]
    try:
        space.run([*words, "true"])
    except NoResult as refusal:
        raise Skipped(str(refusal)) from refusal
    return words


def measure(job: Workload, tracer: str) -> Figures:
    with Workspace(job.settings) as space:
        command, directory = job.copy_inputs(space, "traced")
        seconds = space.run([*launcher(space, tracer), *command], directory)
        trees.check(directory, job.expected)
    return {"seconds": seconds}


def ratio(cell: Cell, untraced: Cell) -> Cell:
    if cell.median is None or untraced.median is None:
        return cell if cell.median is None else untraced
    return Cell(median=cell.median / untraced.median, samples=[value / untraced.median for value in cell.samples])


def tables(settings: Settings) -> Iterator[Table]:
    with Workspace(settings) as shared:
        jobs = {JOBS[name].title: Workload(JOBS[name], shared) for name in ("slices", "mri")}
        grid = run_grid(jobs, TRACERS, lambda job, tracer: Trial(
            f"{job}, {tracer}", partial(measure, jobs[job], TRACERS[tracer]), settings.rounds_for(TRACERS[tracer])))
    rows = {job: {"Seconds untraced": cells[UNTRACED],
                  **{tracer: ratio(cell, cells[UNTRACED]) for tracer, cell in cells.items() if tracer != UNTRACED}}
            for job, cells in cells_of(grid, "seconds").items()}
    yield Table("tracer", "The tracer's overhead on tmpfs", "Ratios to the untraced time, with each tracer's start and "
                "end included. `strace` writes to `/dev/null`.", "Job", rows)
