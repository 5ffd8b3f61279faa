"""Whole jobs, run each way on each base."""
from collections.abc import Iterator
from functools import partial

import trees
from mounts import BASES, RCLONE_WRITE_BACK, Base, SlowMount
from results import Figures, Table, Trial, cells_of, run_grid
from settings import Settings
from ways import WAYS
from workloads import Workload
from workspace import Workspace

NOTE = ("Seconds until every output is on the base. *Staged by hand* copies the inputs to tmpfs with 16 parallel `cp`, "
        "and the results back. *overlayfs* has its upper layer in tmpfs, copied back the same way. *rclone mount* has "
        f"its write cache in tmpfs, 16 transfers and a write-back delay of {RCLONE_WRITE_BACK}. The time to mount "
        "those two is left out. Only Sea syncs what it writes.")


def measure(job: Workload, way: str, base: Base) -> Figures:
    expected = job.expected
    with Workspace(job.settings) as space:
        # The busy writers would only take CPU time from a job that never touches the mount.
        mount = SlowMount(space, BASES["healthy"] if way == "memory" else base, job.inputs)
        seconds = WAYS[way][1](space, mount, job)
        requests = mount.count()
        trees.check(mount.backing, expected)
    return {"seconds": seconds, "requests": requests}


def tables(settings: Settings) -> Iterator[Table]:
    with Workspace(settings) as shared:
        jobs = {job.title: job for job in (Workload(name, shared) for name in settings.jobs)}
        ways = {WAYS[way][0]: way for way in settings.ways}
        for base in settings.bases:
            grid = run_grid(jobs, ways, lambda job, way: Trial(
                f"{base} base, {job}, {way}", partial(measure, jobs[job], ways[way], BASES[base]),
                settings.rounds_for(ways[way])))
            yield Table(f"jobs/{base}", f"Jobs on a {base} base: {BASES[base].description}",
                        NOTE if base == settings.bases[0] else "Seconds, as above.", "Job", cells_of(grid, "seconds"))
