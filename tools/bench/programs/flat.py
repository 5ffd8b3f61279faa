"""Writes many small files into one directory that is already there, and keeps them all. Usage: flat.py FILES"""
import sys

for n in range(int(sys.argv[1])):
    with open(f"out/part-{n:05}.csv", "w") as file:
        file.write(f"{n},ok\n" * 900)
