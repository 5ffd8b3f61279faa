"""The mover alone, beside other programs that copy a tree from memory to the slow base."""
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import trees
from mounts import BASES, RCLONE_OPTIONS, SlowMount
from results import Figures, Skipped, Table, Trial, cells_of, run_grid
from settings import Settings
from workspace import Command, Workspace, need

DEFER = 'version = 1\n[[rule]]\nglob = "**"\naction = "defer"\n'
NOTE = ("Seconds to send a tree from tmpfs. Sea's time is its final flush, with every file deferred until then. Sea "
        "syncs the files and their directories. `cp`, `rsync` and `rclone` (16 transfers) sync nothing, though on this "
        "mount `close` waits for a file's data, as on NFS.")

Mover = Callable[[Workspace, Path, Path], float]


def copier(*words: str) -> Mover:
    def send(space: Workspace, source: Path, target: Path) -> float:
        need(words[0])
        return space.run([*words, f"{source}/.", target])
    return send


def parallel_cp(space: Workspace, source: Path, target: Path) -> float:
    return space.run(trees.parallel_copy(source, target))


def final_flush(engine: str, space: Workspace, source: Path, target: Path) -> float:
    job: Command = ["cp", "-r", f"{source}/.", "."]
    space.run(["env", f"SEA_ENGINE={engine}", *space.under_sea(job, DEFER)], target)
    stats = space.sea_stats()
    if stats["engine"] != engine:
        raise Skipped(f"Sea cannot use {engine} here; `sea doctor` says why")
    if stats["files_written_through"] or stats["files_evicted"]:
        raise Skipped("the tree does not fit in the tier, so part of it travelled early; lower --scale")
    return float(stats["final_flush_seconds"])


MOVERS: dict[str, tuple[str, Mover]] = {
    "cp": ("`cp -r`", copier("cp", "-r")),
    "parallel-cp": ("16 `cp`", parallel_cp),
    "rsync": ("`rsync -r`", copier("rsync", "-r")),
    "rclone-copy": ("`rclone copy`", copier("rclone", "copy", *RCLONE_OPTIONS)),
    "io_uring": ("Sea, io_uring", partial(final_flush, "io_uring")),
    "threads": ("Sea, threads", partial(final_flush, "threads")),
}


def shapes(settings: Settings) -> dict[str, dict[str, int]]:
    count, large = settings.scaled(600, least=40), settings.scaled(32 << 20)
    return {
        f"{count:,} files of 8 KiB, 20 to a directory": {f"out/{n // 20}/{n}": 8 << 10 for n in range(count)},
        f"{count:,} files of 8 KiB in one directory": {f"out/{n}": 8 << 10 for n in range(count)},
        f"4 files of {large / (1 << 20):.3g} MiB": {f"out/{n}": large for n in range(4)},
    }


def measure(settings: Settings, sizes: dict[str, int], send: Mover) -> Figures:
    with Workspace(settings) as space:
        source, mount = space.directory("source"), SlowMount(space, BASES["slow"])
        trees.write_random_files(source, sizes)
        seconds = send(space, source, mount.path)
        requests = mount.count()
        trees.check(mount.backing, trees.snapshot(source))
    return {"seconds": seconds, "requests": requests}


def tables(settings: Settings) -> Iterator[Table]:
    sizes, movers = shapes(settings), {MOVERS[name][0]: name for name in settings.movers}
    grid = run_grid(sizes, movers, lambda shape, mover: Trial(
        f"{shape}, {mover}", partial(measure, settings, sizes[shape], MOVERS[movers[mover]][1]),
        settings.rounds_for(movers[mover])))
    yield Table("mover", f"The mover alone: {BASES['slow'].description}", NOTE, "Tree", cells_of(grid, "seconds"))
    yield Table("mover/requests", "The mover's requests", "Requests that the base served in the same runs.", "Tree",
                cells_of(grid, "requests"), decimals=0)
