"""The jobs: their inputs, their commands, and what they must leave behind. Each keeps its results in out/."""
import contextlib
import importlib.util
import random
import shutil
import sqlite3
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import trees
from results import Skipped
from settings import Settings
from workspace import Command, Workspace, need, program

AT_ONCE = """for n in $(seq "$0"); do TASK=$n "$@" & tasks+=($!); done
for task in "${tasks[@]}"; do wait $task || exit; done"""


def slices(root: Path, settings: Settings) -> Command:
    trees.write_random_files(root, {f"volumes/{n}": settings.scaled(1 << 20) for n in range(1, 5)})
    return program("slices.sh")


def increment(root: Path, settings: Settings) -> Command:
    if not importlib.util.find_spec("numpy"):
        raise Skipped("NumPy is not installed; run tools/setup.sh bench")
    trees.write_random_files(root, {f"blocks/{n}": settings.scaled(16 << 20) for n in range(6)})
    return program("increment.py")


def nifti_of_noise(x: int, y: int, z: int, volumes: int) -> bytes:
    """A NIfTI-1 image of 12-bit values in 16-bit voxels."""
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)  # sizeof_hdr
    struct.pack_into("<8h", header, 40, 4, x, y, z, volumes, 1, 1, 1)  # dim
    struct.pack_into("<2h", header, 70, 4, 16)  # datatype, bitpix
    struct.pack_into("<10f", header, 76, *[1] * 8, len(header), 1)  # pixdim, vox_offset, scl_slope
    struct.pack_into("4s", header, 344, b"n+1")  # magic
    voxels = bytearray(random.Random(1).randbytes(2 * x * y * z * volumes))
    voxels[1::2] = voxels[1::2].translate(bytes(value % 16 for value in range(256)))
    return bytes(header + voxels)


def mri(root: Path, settings: Settings) -> Command:
    need("mrcalc")
    (root / "bold.nii").write_bytes(nifti_of_noise(96, 96, settings.scaled(48, least=2), 40))
    return program("mri.sh")


def outputs(root: Path, settings: Settings) -> Command:
    return program("outputs.py", settings.scaled(60))


def flat(root: Path, settings: Settings) -> Command:
    return program("flat.py", settings.scaled(750))


def inputs(root: Path, settings: Settings) -> Command:
    trees.write_random_files(root, {f"samples/{n % 40}/{n // 40}": 32 << 10 for n in range(settings.scaled(1600))})
    return program("inputs.py")


def static(root: Path, settings: Settings) -> Command:
    need("busybox")
    slices(root, settings)
    return program("static.sh")


def watched(root: Path, settings: Settings) -> Command:
    need("mlr")
    slices(root, settings)
    return program("watched.sh")


def imports(root: Path, settings: Settings) -> Command:
    for name in ("numpy", "scipy", "pandas", "pytz", "dateutil"):
        package = importlib.util.find_spec(name)
        if not package or not package.origin:
            raise Skipped(f"{name} is not installed; run tools/setup.sh bench")
        shutil.copytree(Path(package.origin).parent, root / "env" / name)
    return program("imports.sh", sys.executable, "pandas", "scipy.signal", "scipy.stats")


def write_samples(root: Path, count: int, size: int) -> None:
    trees.write_random_files(root, {f"samples/class-{n % 12}/{n}.png": size for n in range(count)})


def epochs(root: Path, settings: Settings) -> Command:
    write_samples(root, settings.scaled(1800), 40 << 10)
    return program("epochs.py")


def updates(root: Path, settings: Settings) -> Command:
    with contextlib.closing(sqlite3.connect(root / "out/steps.db")) as database:
        database.execute("create table steps (number, state)")
    return program("updates.py", settings.scaled(600))


def chunks(root: Path, settings: Settings) -> Command:
    trees.write_random_files(root, {f"out/{n}": 16 << 10 for n in range(settings.scaled(96))})
    return program("chunks.py", settings.scaled(640))


def catalogue(root: Path, settings: Settings) -> Command:
    trees.write_random_files(root, {
        f"study/sub-{subject}/{part}/run-{run}.{suffix}": size
        for subject in range(settings.scaled(80)) for part in ("anat", "dwi", "func") for run in range(2)
        for suffix, size in (("json", 1 << 10), ("tsv", 4 << 10), ("nii", 128 << 10))})
    return program("catalogue.py")


def builds(root: Path, settings: Settings) -> Command:
    need("cc")
    return program("builds.py", settings.scaled(15))


def index(root: Path, settings: Settings) -> Command:
    trees.write_random_files(root, {"index": settings.scaled(64 << 20)})
    return program("index.py", settings.scaled(3000))


USUAL_WAYS = ("memory", "direct", "staged", "overlay", "rclone", "sea", "second", "learned")


@dataclass(frozen=True)
class Job:
    title: str
    prepare: Callable[[Path, Settings], Command]  # writes the job's inputs and returns its command
    ways: tuple[str, ...] = USUAL_WAYS
    tasks: int = 1  # how many run at once, each with its number in TASK
    room: int = 0  # the budget of Sea's tier, if it is to be short
    is_linked: bool = False  # its inputs are hard links, and only out/ is checked


JOBS = {
    "slices": Job("Short programs, temporary files", slices),
    "increment": Job("NumPy on large blocks", increment),
    "mri": Job("An MRtrix3 chain", mri),
    "outputs": Job("Many small outputs", outputs),
    "flat": Job("Many outputs in one directory", flat),
    "inputs": Job("Many small inputs", inputs),
    "static": Job("Short static programs", static),
    "watched": Job("Short programs, watched", watched),
    "imports": Job("Python's imports", imports, ("memory", "direct", "staged", "image", "sea", "second", "cached")),
    "epochs": Job("Three epochs of training", epochs, (*USUAL_WAYS, "cached")),
    "updates": Job("Logs and a database", updates, (*USUAL_WAYS, "stable")),
    "chunks": Job("Chunks replaced by renaming", chunks),
    "catalogue": Job("Indexing a tree", catalogue),
    "builds": Job("Building and running code", builds),
}

# Only the section `advice` runs this one.
MAPPED_INDEX = Job("Look-ups in a mapped index", index)


class Workload:
    """What all runs of a job share. Each part is made on first use, outside any timing."""

    def __init__(self, job: Job, space: Workspace) -> None:
        self.job, self.space, self.settings = job, space, space.settings
        self.inputs = space.directory(f"{job.title}/out").parent

    @cached_property
    def command(self) -> Command:
        return self.job.prepare(self.inputs, self.settings)

    def in_tasks(self, command: Command) -> Command:
        return command if self.job.tasks == 1 else ["bash", "-c", AT_ONCE, str(self.job.tasks), *command]

    def copy_inputs(self, space: Workspace, name: str) -> tuple[Command, Path]:
        command, directory = self.command, space.directory(name)
        space.run(["cp", "-alT" if self.job.is_linked else "-aT", self.inputs, directory])
        self.reset_outputs(directory)
        return command, directory

    def reset_outputs(self, directory: Path) -> None:
        shutil.rmtree(directory / "out")
        shutil.copytree(self.inputs / "out", directory / "out")

    def results_in(self, directory: Path) -> Path:
        return directory / "out" if self.job.is_linked else directory

    @cached_property
    def expected(self) -> trees.Snapshot:
        with Workspace(self.settings) as space:
            command, directory = self.copy_inputs(space, "plain")
            space.run(self.in_tasks(command), directory)
            return trees.snapshot(self.results_in(directory))

    @cached_property
    def image(self) -> Path:
        need("mksquashfs")
        image = self.space.root / "env.squashfs"
        self.space.run(["mksquashfs", self.inputs / "env", image, "-comp", "zstd", "-Xcompression-level", "3"])
        return image

    @cached_property
    def learned_policy(self) -> str:
        with Workspace(self.settings) as space:
            sea, trace, policy = self.settings.sea, space.root / "trace", space.root / "policy.toml"
            if "learn" not in space.output_of([sea, "policy", "--help"]).split():
                raise Skipped("this build of Sea has no `sea policy learn`")
            command, directory = self.copy_inputs(space, "traced")
            space.run([sea, "trace", "-o", trace, "--", *command], directory)
            space.run([sea, "policy", "learn", trace, "-o", policy])
            return policy.read_text()
