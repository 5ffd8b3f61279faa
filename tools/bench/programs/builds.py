"""Code that is compiled and then run, step by step: a library that the job loads, a program, and a static program."""
import ctypes
import subprocess
import sys
from pathlib import Path

SOURCE = """int printf(const char*, ...);
long step(long x) { return x * %d + 1; }
int main(void) { return printf("%%ld", step(7)) < 0; }
"""
KINDS: dict[str, list[str]] = {"step.so": ["-shared"], "dynamic": [], "static": ["-static"]}

results = []
for number in range(int(sys.argv[1])):
    directory = Path(f"out/{number}")
    directory.mkdir()
    (directory / "step.c").write_text(SOURCE % number)
    subprocess.run(["cc", "-O2", "-fPIC", "-c", "step.c"], cwd=directory, check=True)
    for name, options in KINDS.items():
        subprocess.run(["cc", *options, "step.o", "-o", name], cwd=directory, check=True)
    results.append(ctypes.CDLL(f"{directory}/step.so").step(7))
    results += [int(subprocess.check_output(directory / name)) for name in ("dynamic", "static")]
Path("out/results").write_text(str(results))
