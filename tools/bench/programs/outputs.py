"""Writes 20 small files in each of many directories and keeps them all. Usage: outputs.py DIRECTORIES"""
import os
import sys

for subject in range(int(sys.argv[1])):
    os.makedirs(f"out/sub-{subject}")
    for n in range(20):
        with open(f"out/sub-{subject}/{n}.tsv", "w") as file:
            file.write(f"{subject}\t{n}\n" * 1500)
