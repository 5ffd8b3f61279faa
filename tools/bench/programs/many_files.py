"""Writes files that hold their own names, a thousand to a directory. Usage: many_files.py COUNT"""
import os
import sys

for number in range(int(sys.argv[1])):
    if number % 1000 == 0:
        os.mkdir(str(number // 1000))
    with open(f"{number // 1000}/{number}", "wb", buffering=0) as file:
        file.write(b"%d" % number)
