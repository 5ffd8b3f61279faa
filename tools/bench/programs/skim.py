"""Reads the header and 5% of each input, in four stretches."""
import glob
import os
import zlib

total = 0
for path in sorted(glob.glob("images/*")):
    descriptor, size = os.open(path, os.O_RDONLY), os.path.getsize(path)
    total += zlib.crc32(os.pread(descriptor, 352, 0))
    for part in range(1, 5):
        total += zlib.crc32(os.pread(descriptor, size // 80, size * part // 5))
    os.close(descriptor)
with open("total", "w") as file:
    file.write(str(total))
