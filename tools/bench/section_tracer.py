"""What tracing costs a job on tmpfs, where no waiting for storage hides it, and what eBPF does to a run."""
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import trees
import ways
from mounts import BASES, SlowMount
from results import Cell, Figures, NoResult, Skipped, Table, Trial, cells_of, run_grid
from settings import Settings
from workloads import JOBS, MAPPED_INDEX, Job, Workload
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


def measure_run(job: Workload, tracer: str) -> Figures:
    with Workspace(job.settings) as space:
        launcher(space, tracer)  # skips one that is refused
        job.copy_inputs(space, "backing/study")
        mount = SlowMount(space, BASES["slow"])
        options: Command = ["--trace", space.root / "trace", "--trace-backend", tracer] if tracer else []
        seconds = ways.sea(space, mount, job, options)
        trees.check(job.results_in(mount.backing), job.expected)
    return {"seconds": seconds}


def ratios(settings: Settings, chosen: Iterable[Job], tracers: Iterable[str],
           measure_one: Callable[[Workload, str], Figures]) -> dict[str, dict[str, Cell]]:
    with Workspace(settings) as shared:
        jobs = {job.title: Workload(job, shared) for job in chosen}
        grid = run_grid(jobs, tracers, lambda job, tracer: Trial(
            f"{job}, {tracer}", partial(measure_one, jobs[job], TRACERS[tracer]),
            settings.rounds_for(TRACERS[tracer])))
    return {job: {"Seconds untraced": cells[UNTRACED],
                  **{tracer: ratio(cell, cells[UNTRACED]) for tracer, cell in cells.items() if tracer != UNTRACED}}
            for job, cells in cells_of(grid, "seconds").items()}


def tables(settings: Settings) -> Iterator[Table]:
    rows = ratios(settings, (JOBS[name] for name in ("slices", "mri")), TRACERS, measure)
    yield Table("tracer", "The tracer's overhead on tmpfs", "Ratios to the untraced time, with each tracer's start and "
                "end included. `strace` writes to `/dev/null`.", "Job", rows)


def tables_in_runs(settings: Settings) -> Iterator[Table]:
    rows = ratios(settings, [MAPPED_INDEX, *(JOBS[name] for name in settings.jobs)], [UNTRACED, "eBPF"], measure_run)
    yield Table("advice", f"`sea run --trace` on a slow base: {BASES['slow'].description}",
                "Ratios to the time of the same first run without `--trace`.", "Job", rows)
