"""Reads a training set three times, each in a new order, and saves the weights after each pass."""
import os
import random
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def checksum(sample: Path) -> int:
    return zlib.crc32(sample.read_bytes())


samples = sorted(Path("samples").glob("*/*"))
generator = random.Random(0)
for _ in range(3):
    with ProcessPoolExecutor(2) as pool:
        loss = sum(pool.map(checksum, generator.sample(samples, len(samples)), chunksize=16))
    weights = Path(f"out/weights-{os.environ.get('TASK', 0)}")
    weights.with_suffix(".new").write_bytes(random.Random(loss).randbytes(len(samples) * 2048))
    weights.with_suffix(".new").replace(weights)
