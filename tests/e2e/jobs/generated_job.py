"""A job made of random steps. Usage: generated_job.py seed|run SEED SUBJECT. `seed` writes its inputs."""
import mmap
import os
import random
import shutil
import sys
import tempfile
import time
import zlib

MODE, SEED, SUBJECT = sys.argv[1:]
MIB = 1 << 20


def write(path, data, mode="wb"):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, mode) as file:
        file.write(data)


def read(path, size=-1):
    with open(path, "rb") as file:
        return file.read(size)


def think():
    """Long enough for a file that is flushed early to be on its way."""
    time.sleep(0.06)


def small_inputs(rng, place):
    names = [f"{place}/{rng.choice(['a', 'b']) if n % 2 else 'a'}/{n}.dat" for n in range(rng.randint(4, 60))]
    chosen = rng.choice([names, names[::2], names[:3], rng.sample(names, len(names) // 3), names[::-1]])
    lists = rng.random() < 0.5
    if MODE == "seed":
        return [write(name, name.encode() * 100) for name in names]
    if lists:
        list(os.walk(place))
    return [zlib.crc32(read(name)) for name in chosen]


def large_inputs(rng, place):
    def mapped(name):
        with open(name, "rb") as file, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ) as pages:
            return pages[:]

    names, size = [f"{place}/{n}.img" for n in range(rng.randint(1, 4))], rng.choice([1, 2, 5]) * MIB
    take = rng.choice([read, mapped, lambda name: read(name, 100)])
    return [write(name, b"x" * size) if MODE == "seed" else zlib.crc32(take(name)) for name in names]


def updated_chunks(rng, place):
    names, rounds = [f"{place}/{n}" for n in range(rng.randint(3, 12))], rng.randint(1, 3)
    if MODE == "seed":
        return [write(name, name.encode()) for name in names]
    for _ in range(rounds):
        for name in names:
            write(f"{name}.{os.getpid()}.partial", read(name)[::-1])
            os.replace(f"{name}.{os.getpid()}.partial", name)
        think()
    return []


def temporary_files(rng, place):
    os.makedirs(place)
    directory = tempfile.mkdtemp(dir=place) if rng.random() < 0.5 else place
    names = [tempfile.mktemp(".txt", dir=directory) if SEED[-1] in "02468" else f"{directory}/step{n}.txt"
             for n in range(rng.randint(1, 20))]
    for name in names:
        write(name, b"temporary")
    think()
    write(f"{place}/result.txt", b"".join(map(read, names)))
    shutil.rmtree(directory) if directory != place else [os.remove(name) for name in names]


def outputs(rng, place):
    names = [f"{place}/{n % 3}/{n}.tsv" for n in range(rng.randint(1, 20))]
    for mode in rng.choice([["wb"], ["wb"], ["wb", "wb"], ["wb", "r+b"], ["wb", "ab", "ab"]]):
        for name in names:
            write(name, mode.encode(), mode)
        think()


def main():
    steps = random.Random(SEED)
    sums = []
    for number in range(steps.randint(2, 4)):
        step = steps.choice([small_inputs, small_inputs, large_inputs, updated_chunks, temporary_files, outputs])
        place = steps.choice([f"{'pqrs'[number]}/{SUBJECT}", f"{SUBJECT}/{'pqrs'[number]}", 'pqrs'[number]])
        if MODE == "run" or step not in (temporary_files, outputs):
            sums.append(step(random.Random(f"{SEED} {number}"), place))
    if MODE == "run":
        write(f"out/{SUBJECT}.sums", repr(sums).encode())


main()
