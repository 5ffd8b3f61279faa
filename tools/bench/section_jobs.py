"""Whole jobs, run each way on each base."""
from collections.abc import Iterable, Iterator
from functools import partial

import trees
from mounts import BASES, RCLONE_WRITE_BACK, Base, SlowMount
from results import Cell, Figures, Table, Trial, run_interleaved
from settings import Settings
from ways import WAYS
from workloads import JOBS, Job, Workload
from workspace import Workspace

NOTE = ("Seconds until every output is on the base. *Staged by hand* copies the inputs to tmpfs with 16 parallel `cp`, "
        "and the results back. *overlayfs* has its upper layer in tmpfs, copied back the same way. *rclone mount* has "
        f"its write cache in tmpfs, 16 transfers and a write-back delay of {RCLONE_WRITE_BACK}. "
        "*squashfs image* is one file on the base, read through squashfuse. The time to make and mount those is "
        "left out. Only Sea syncs what it writes.")


def measure(work: Workload, way: str, base: Base) -> Figures:
    expected = work.expected
    with Workspace(work.settings) as space:
        work.copy_inputs(space, "backing/study")
        # The busy writers would only take CPU time from a job that never touches the mount.
        mount = SlowMount(space, BASES["healthy"] if way == "memory" else base)
        seconds = WAYS[way][1](space, mount, work)
        requests = mount.count()
        trees.check(work.results_in(mount.backing), expected)
    return {"seconds": seconds, "requests": requests}


def trials_of(job: Job, base: str, settings: Settings) -> dict[str, Trial]:
    with Workspace(settings) as shared:
        work = Workload(job, shared)
        trials = {WAYS[way][0]: Trial(f"{base} base, {job.title}, {way}", partial(measure, work, way, BASES[base]),
                                      settings.rounds_for(way)) for way in settings.ways if way in job.ways}
        run_interleaved(trials.values())
    return trials


def cells_of(grid: dict[str, dict[str, Trial]], figure: str) -> dict[str, dict[str, Cell]]:
    """A way that does not suit a job has an empty cell, and one that suits none has no column."""
    columns = [title for title, _ in WAYS.values() if any(title in row for row in grid.values())]
    return {job: {title: row[title].cell(figure) if title in row else Cell(status="") for title in columns}
            for job, row in grid.items()}


def rows_of(jobs: Iterable[Job], base: str, settings: Settings) -> dict[str, dict[str, Cell]]:
    return cells_of({job.title: trials_of(job, base, settings) for job in jobs}, "seconds")


def tables(settings: Settings) -> Iterator[Table]:
    for base in settings.bases:
        grid = {JOBS[name].title: trials_of(JOBS[name], base, settings) for name in settings.jobs}
        yield Table(f"jobs/{base}", f"Jobs on a {base} base: {BASES[base].description}",
                    NOTE if base == settings.bases[0] else "Seconds, as above.", "Job", cells_of(grid, "seconds"))
        # The count is the mount's, so busy writers would add theirs.
        if BASES[base].latency_us and not BASES[base].busy_writers:
            yield Table(f"requests/{base}", f"Requests to a {base} base", "The same runs. A second run counts alone.",
                        "Job", cells_of(grid, "requests"), decimals=0)
