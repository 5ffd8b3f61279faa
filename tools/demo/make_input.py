"""Writes a small synthetic fMRI study, the same every time. Usage: make_input.py DIRECTORY"""
import sys
from pathlib import Path

import nibabel
import numpy

SUBJECTS = 2
GRID = (64, 64, 36)
VOLUMES = 24
VOXEL_MM = 3


def bold_series(seed):
    """An ellipsoid of tissue in noise, with one spot that switches on and off."""
    x, y, z = numpy.meshgrid(*(numpy.linspace(-1, 1, size) for size in GRID), indexing="ij")
    brain = (x / 0.7) ** 2 + (y / 0.85) ** 2 + (z / 0.8) ** 2 < 1
    spot = (x - 0.3) ** 2 + y ** 2 + z ** 2 < 0.04
    task = numpy.arange(VOLUMES) // 4 % 2
    noise = numpy.random.default_rng(seed).normal(100, 20, (*GRID, VOLUMES))
    return (noise + 1000 * brain[..., None] + 50 * spot[..., None] * task).astype(numpy.int16)


def main(study):
    for number in range(1, SUBJECTS + 1):
        directory = study / "raw" / f"sub-{number:02}"
        directory.mkdir(parents=True)
        affine = numpy.diag([VOXEL_MM, VOXEL_MM, VOXEL_MM, 1.0])
        nibabel.save(nibabel.Nifti1Image(bold_series(number), affine), directory / "bold.nii")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
