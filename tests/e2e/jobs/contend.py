"""Four processes fight over the same names, and print only what must hold however they interleave."""
import collections
import contextlib
import multiprocessing
import os

ROUNDS, SIZE = 150, 30000


def work(worker):
    counts = collections.Counter()
    for turn in range(ROUNDS):
        with contextlib.suppress(FileExistsError):
            os.mkdir(f"arena/{turn}")
            counts["directories won"] += 1
        with contextlib.suppress(FileExistsError):
            open(f"arena/{turn}/claim", "x").close()
            counts["files won"] += 1
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"arena/ticket{turn}", f"arena/{turn}/ticket")
            counts["renames won"] += 1
        with open(f"arena/draft{worker}", "wb") as draft:
            draft.write(bytes([worker]) * SIZE)
        os.rename(f"arena/draft{worker}", "arena/latest")
        with open("arena/latest", "rb") as latest:
            content = latest.read()
        counts["whole reads"] += content == content[:1] * SIZE
        with open("arena/log", "a") as log:
            log.write("line\n")
    return counts


os.mkdir("arena")
for name in ["log", *(f"ticket{turn}" for turn in range(ROUNDS))]:
    open(f"arena/{name}", "w").close()
with multiprocessing.get_context("fork").Pool(4) as pool:
    print(sorted(sum(pool.map(work, range(4), 1), collections.Counter()).items()))
os.unlink("arena/latest")
