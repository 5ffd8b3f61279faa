"""Looks keys up in a mapped hash table, a page here and a page there, as LMDB and read aligners do."""
import mmap
import random
import sys
import zlib

with open("index", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as index:
    index.madvise(mmap.MADV_RANDOM)
    places = random.Random(1).choices(range(len(index) - 64), k=int(sys.argv[1]))
    sums = [zlib.crc32(index[place:place + 64]) for place in places]
with open("out/sums", "w") as out:
    print(*sums, file=out)
