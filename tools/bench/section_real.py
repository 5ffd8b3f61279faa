"""PyTorch, HDF5 and Zarr from a real conda environment, which the user makes and names with --conda."""
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mounts import BASES
from results import Skipped, Table
from section_jobs import rows_of
from settings import Settings
from workloads import Job, epochs, write_samples
from workspace import PROGRAMS, Command, program

NOTE = "Seconds until every output is on the base. Only the first job has its software on the base."
READING = ("memory", "direct", "staged", "sea", "second", "cached")
UPDATING = ("memory", "direct", "staged", "sea", "stable")


def environment(settings: Settings) -> Path:
    if not settings.conda:
        raise Skipped("name a conda environment that has pytorch-cpu, h5py and zarr with --conda")
    return settings.conda


def import_torch(root: Path, settings: Settings) -> Command:
    # Python writes what byte code the environment lacks.
    subprocess.run([environment(settings) / "bin/python", "-c", "import torch"], check=True)
    subprocess.run(["cp", "-a", environment(settings), root / "env"], check=True)
    return program("imports.sh", "python", "torch")


def load(count: int, size: int, batch: int, root: Path, settings: Settings) -> Command:
    python = environment(settings) / "bin/python"
    write_samples(root, count, settings.scaled(size))
    return [python, PROGRAMS / "data_loader.py", str(batch)]


def update(name: str, root: Path, settings: Settings) -> Command:
    command: Command = [environment(settings) / "bin/python", PROGRAMS / "stored_array.py", f"out/{name}"]
    subprocess.run([*command, "0"], cwd=root, check=True)
    return [*command, str(settings.scaled(200))]


def jobs(settings: Settings) -> Iterator[Job]:
    yield Job("Importing PyTorch", import_torch, ("memory", "direct", "image", "sea", "second", "cached"),
              is_linked=True)
    for title, count, size, batch in (("2,000 files of 50 kB", 2000, 50_000, 32),
                                      ("6 files of 150 MB", 6, 150_000_000, 1)):
        prepare = partial(load, count, size, batch)
        yield Job(f"DataLoader, {title}", prepare, READING, is_linked=True)
        yield Job(f"DataLoader, {title}, room for half", prepare, ("direct", "sea", "second"),
                  room=count * settings.scaled(size) // 2, is_linked=True)
    yield Job("Eight array tasks train on one set", epochs,
              ("memory", "direct", "staged", "sea", "empty-cache", "cached", "stable-cached"), tasks=8)
    yield Job("HDF5, 200 rows changed", partial(update, "array.h5"), UPDATING)
    yield Job("Zarr, 200 rows changed", partial(update, "array.zarr"), UPDATING)


def tables(settings: Settings) -> Iterator[Table]:
    yield Table("real", f"Real programs: {BASES['slow'].description}", NOTE, "Job",
                rows_of(jobs(settings), "slow", settings))
