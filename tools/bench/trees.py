"""Makes trees of files, copies them as a careful user would, and compares them."""
import hashlib
import random
from pathlib import Path

from results import WrongOutput
from workspace import Command

Snapshot = dict[str, str]

PARALLEL_COPY = """set -eo pipefail
cd "$1"
find "$3" -type d -print0 | (cd "$2" && xargs -0 -P16 -n4 mkdir -p)
find "$3" -type f -print0 | xargs -0 -r -P16 -n20 cp --parents -t "$2"
"""


def write_random_files(root: Path, sizes: dict[str, int]) -> None:
    generator = random.Random(1)
    for name, size in sizes.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(generator.randbytes(size))


def parallel_copy(source: Path, target: Path, part: str = ".") -> Command:
    """Copies source/part to target/part with up to 16 cp at once, 20 files to each."""
    return ["bash", "-c", PARALLEL_COPY, "copy", source, target, part]


def snapshot(root: Path) -> Snapshot:
    return {str(path.relative_to(root)): "directory" if path.is_dir() else hashlib.sha256(path.read_bytes()).hexdigest()
            for path in root.rglob("*")}


def check(root: Path, expected: Snapshot) -> None:
    found = snapshot(root)
    wrong = sorted(name for name in {*found, *expected} if found.get(name) != expected.get(name))
    if wrong:
        fault = "is missing" if wrong[0] not in found else "differs" if wrong[0] in expected else "should not exist"
        raise WrongOutput(f"{wrong[0]!a} {fault}" + (f", and {len(wrong) - 1} more are wrong" if wrong[1:] else ""))
