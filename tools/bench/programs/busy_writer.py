"""Somebody else's job: writes and syncs 4 MiB over and over, until it is killed. Usage: busy_writer.py FILE"""
import os
import sys

block = bytes(4 << 20)
with open(sys.argv[1], "wb", buffering=0) as file:
    while True:
        os.pwrite(file.fileno(), block, 0)
        os.fsync(file.fileno())
