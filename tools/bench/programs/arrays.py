"""Writes eight arrays of noise. Usage: arrays.py LENGTH TYPE"""
import sys

import numpy

for number in range(8):
    noise = numpy.random.default_rng(number).standard_normal(int(sys.argv[1]), dtype="float32")
    numpy.save(f"{number}.npy", noise.astype(sys.argv[2]))
