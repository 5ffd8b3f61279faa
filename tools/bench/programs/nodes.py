"""One task of a job on several nodes. Usage: nodes.py BARRIERS RANK NODES FILES STEP...

For the steps that load the file `weights`, FILES is its CRC-32.
"""
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator

barriers, (rank, nodes, files) = sys.argv[1], map(int, sys.argv[2:5])
SIZE = 4096


def meet(name: str) -> None:
    """The base has no part in it, as it has none in MPI's."""
    os.makedirs(f"{barriers}/{name}/{rank}")
    while len(os.listdir(f"{barriers}/{name}")) < nodes:
        time.sleep(0.005)


def parcels(for_me: bool) -> Iterator[str]:
    for other in (other for other in range(nodes) if other != rank):
        sender, receiver = (other, rank) if for_me else (rank, other)
        yield from (f"exchange/{sender}-{receiver}-{n}" for n in range(files))


def contents(path: str) -> bytes:
    return path.encode().ljust(SIZE, b".")


def write(path: str) -> None:
    with open(path, "wb") as file:
        file.write(contents(path))


def read(path: str) -> None:
    with open(path, "rb") as file:
        assert file.read() == contents(path), path


def look_around() -> None:
    assert len(os.listdir("exchange")) == nodes * (nodes - 1) * files


def work_alone() -> None:
    for n in range(files * nodes):
        directory = f"own-{rank}/{n % 10}"
        os.makedirs(directory, exist_ok=True)
        write(f"{directory}/{n}.part")
        read(f"{directory}/{n}.part")
        os.rename(f"{directory}/{n}.part", f"{directory}/{n}")


def load() -> None:
    checksum = 0
    with open("weights", "rb") as file:
        while piece := file.read(1 << 20):
            checksum = zlib.crc32(piece, checksum)
    assert checksum == files


def load_part() -> None:
    with open("weights", "rb") as file:
        size = os.fstat(file.fileno()).st_size // nodes
        assert len(os.pread(file.fileno(), size, rank * size)) == size


def for_each(for_me: bool, use: Callable[[str], object]) -> Callable[[], object]:
    return lambda: [use(path) for path in parcels(for_me)]


STEPS = {"create": for_each(False, write), "list": look_around, "stat": for_each(True, os.stat),
         "read": for_each(True, read), "remove": for_each(True, os.unlink), "alone": work_alone, "load": load,
         "load-part": load_part}
for step in sys.argv[5:]:
    STEPS[step]()
    if step != "alone":
        meet(step)
