"""Usage: open_and_stat.py FILE TIMES"""
import os
import sys

path = sys.argv[1]
for _ in range(int(sys.argv[2])):
    os.close(os.open(path, os.O_RDONLY))
    os.stat(path)
