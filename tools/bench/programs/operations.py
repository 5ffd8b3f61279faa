"""Repeats one operation on DIRECTORY/0, DIRECTORY/1 and so on. Usage: operations.py OPERATION DIRECTORY COUNT

If DIRECTORY is `own`, it first creates them. The operation `nothing` gives the cost of all the rest.
"""
import os
import sys
from collections.abc import Callable


def create(path: str) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    os.write(fd, b"data")
    os.close(fd)


OPERATIONS: dict[str, Callable[[str], object]] = {
    "nothing": lambda path: None,
    "create": lambda path: create(path + ".new"),
    "stat": os.stat,
    "rename": lambda path: os.rename(path, path + ".new"),
    "unlink": os.unlink,
    "mkdir": lambda path: os.mkdir(path + ".new"),
    "list": lambda path: os.listdir(os.path.dirname(path)),
    "failed lookup": lambda path: os.access(path + ".new", os.F_OK),
}

operation, directory, count = OPERATIONS[sys.argv[1]], sys.argv[2], int(sys.argv[3])
if directory == "own":
    os.mkdir(directory)
    for number in range(count):
        create(f"{directory}/{number}")
for number in range(count):
    operation(f"{directory}/{number}")
