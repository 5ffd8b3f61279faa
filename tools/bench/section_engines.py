"""What the mover costs where the processor is the limit, and how much of that io_uring could save."""
from collections.abc import Iterator
from functools import partial

import trees
from mounts import BASES, SlowMount
from results import Figures, NoResult, Skipped, Table, Trial, cells_of, run_grid
from section_mover import MOVERS
from settings import Settings
from workspace import Workspace

TARGETS = {"tmpfs": 30_000, "The slow mount": 2400}


def copy_in_memory(settings: Settings, files: int, mover: str) -> Figures:
    with Workspace(settings) as space:
        source, target = space.directory("source"), space.directory("target")
        trees.write_random_files(source, {f"{n // 100}/{n}": 8 << 10 for n in range(files)})
        seconds = MOVERS[mover][1](space, source, target)
        trees.check(target, trees.snapshot(source))
    return {"microseconds": seconds * 1e6 / files}


def send_bare(settings: Settings, target: str, engine: str) -> Figures:
    program = settings.slowfs.with_name("sea-engines")
    if not program.exists():
        raise Skipped(f"{program} is not built; run tools/test.sh")
    with Workspace(settings) as space:
        directory = space.directory("target") if target == "tmpfs" else SlowMount(space, BASES["slow"]).path
        output = space.output_of([program, engine, directory, str(settings.scaled(TARGETS[target]))])
    if output.startswith("sea-engines:"):
        raise NoResult(output.strip())
    return {"microseconds": float(output)}


def tables(settings: Settings) -> Iterator[Table]:
    files = settings.scaled(TARGETS["tmpfs"])
    movers = {MOVERS[name][0]: name for name in ("cp", "io_uring", "threads")}
    grid = run_grid([f"{files:,} files of 8 KiB, 100 to a directory"], movers, lambda _, mover: Trial(
        mover, partial(copy_in_memory, settings, files, movers[mover]), settings.rounds))
    yield Table("engines", "From tmpfs to tmpfs", "Microseconds for each file. Sea's time is its final flush.", "Tree",
                cells_of(grid, "microseconds"), decimals=0)
    grid = run_grid(TARGETS, ["threads", "io_uring"], lambda target, engine: Trial(
        f"{target}, {engine}", partial(send_bare, settings, target, engine), settings.rounds))
    yield Table("engines/bare", "Threads and io_uring without Sea",
                "Microseconds of processor time to create, write, sync, close and rename a file of 8 KiB.", "Target",
                cells_of(grid, "microseconds"), decimals=0)
