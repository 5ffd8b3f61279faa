"""Makes an array of 16 MB in HDF5 or Zarr. With a count, it opens the array that many times to change a row."""
# mypy: disable-error-code=import
import random
import sys

import h5py
import zarr

SHAPE, CHUNKS = (2000, 2000), (20, 2000)
path, changes = sys.argv[1], int(sys.argv[2])
if changes == 0 and path.endswith(".h5"):
    with h5py.File(path, "w") as file:
        file.create_dataset("array", SHAPE, "f4", chunks=CHUNKS)[:] = 1
elif changes == 0:
    zarr.create_array(path, shape=SHAPE, chunks=CHUNKS, dtype="f4")[:] = 1
for row in random.Random(0).choices(range(SHAPE[0]), k=changes):
    if path.endswith(".h5"):
        with h5py.File(path, "r+") as file:
            file["array"][row] += row
    else:
        zarr.open_array(path, mode="r+")[row] += row
