"""The jobs: their inputs, their commands, and what they must leave behind. Each keeps its results in out/."""
import importlib.util
import random
import struct
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import trees
from results import Skipped
from settings import Settings
from workspace import Command, Workspace, need, program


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


def inputs(root: Path, settings: Settings) -> Command:
    trees.write_random_files(root, {f"samples/{n % 40}/{n // 40}": 32 << 10 for n in range(settings.scaled(1600))})
    return program("inputs.py")


# Each function writes the job's inputs and returns its command.
JOBS: dict[str, tuple[str, Callable[[Path, Settings], Command]]] = {
    "slices": ("Short programs, temporary files", slices),
    "increment": ("NumPy on large blocks", increment),
    "mri": ("An MRtrix3 chain", mri),
    "outputs": ("Many small outputs", outputs),
    "inputs": ("Many small inputs", inputs),
}


class Workload:
    """What all runs of a job share. Each part is made on first use, outside any timing."""

    def __init__(self, name: str, space: Workspace) -> None:
        (self.title, self.prepare), self.settings = JOBS[name], space.settings
        self.inputs = space.directory(f"{name}/out").parent

    @cached_property
    def command(self) -> Command:
        return self.prepare(self.inputs, self.settings)

    def copy_inputs(self, space: Workspace, name: str) -> tuple[Command, Path]:
        return self.command, space.directory(name, self.inputs)

    @cached_property
    def expected(self) -> trees.Snapshot:
        with Workspace(self.settings) as space:
            command, directory = self.copy_inputs(space, "plain")
            space.run(command, directory)
            return trees.snapshot(directory)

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
