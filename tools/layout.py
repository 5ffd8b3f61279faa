#!/usr/bin/env python3
"""Rewrites userspace/intercept/layout/*.txt: what short processes use of the preload libraries, the commonest first.

Usage: tools/layout.py [BUILD]. Needs x86-64, binutils and FUSE. Run it when the libraries have changed much.

It runs a job on a copy of the build, with a breakpoint written into the library's file at each function.
"""
import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
# Each adds to those before it. They run once beforehand, so that what a run does only once is left out.
STAGES = [
    "/bin/true; /bin/true",
    "cat /dev/null; env true",
    "echo a > d/a; tr a b < d/a > d/b; mv d/b d/c; cksum d/c > d/b; cat d/b d/c > d/a; rm d/a d/b d/c",
    "ls inputs; cat inputs/a; mkdir d/e; rm -r d/e",
]
POLICY = 'version = 1\n[[rule]]\nglob = "d/*.tmp"\naction = "scratch"\n'
LARGEST_VARIABLE = 1024

CONTINUE, GET_REGISTERS, SET_REGISTERS, SEIZE = 7, 12, 13, 0x4206
FOLLOW_CHILDREN, ANY_CHILD, INSTRUCTION_POINTER = 0x1e, 0x40000000, 16
libc = ctypes.CDLL(None, use_errno=True)


def ptrace(request, process, data):
    if libc.ptrace(request, process, None, ctypes.c_void_p(data)) < 0:
        raise OSError(ctypes.get_errno(), "ptrace")


class Library:
    """The code's addresses are also its offsets in the file."""

    def __init__(self, path):
        self.path, self.image, self.used = path, path.read_bytes(), []
        self.functions, self.variables = {}, {}
        for row in map(str.split, subprocess.check_output(["nm", "-S", path], text=True).splitlines()):
            if len(row) == 4 and row[2] in "tTW" and not row[3].endswith(".cold"):
                self.functions.setdefault(int(row[0], 16), []).append(re.split("[.@]", row[3])[0])
            elif len(row) == 4 and row[2] in "bBdD" and int(row[1], 16) <= LARGEST_VARIABLE:
                self.variables[row[3]] = int(row[1], 16)

    def write(self, address, byte):
        with open(self.path, "r+b") as file:
            os.pwrite(file.fileno(), bytes([byte]), address)

    def set_breakpoints(self):
        for address in self.functions:
            self.write(address, 0xcc)

    def pass_breakpoint(self, process):
        registers = (ctypes.c_ulong * 27)()
        ptrace(GET_REGISTERS, process, ctypes.addressof(registers))
        registers[INSTRUCTION_POINTER] -= 1
        ptrace(SET_REGISTERS, process, ctypes.addressof(registers))
        start = re.search(rf"^(\w+)-.* {re.escape(str(self.path))}$", Path(f"/proc/{process}/maps").read_text(), re.M)
        address = registers[INSTRUCTION_POINTER] - int(start[1], 16)
        self.write(address, self.image[address])
        self.used.append(address)

    def names(self):
        """The functions that ran, and then the variables that they name, the smallest first."""
        self.path.write_bytes(self.image)
        listing = subprocess.check_output(["objdump", "-d", self.path], text=True)
        bodies = {int(body.split()[0], 16): body for body in listing.split("\n\n") if re.match(r"[0-9a-f]+ <", body)}
        named = {name for address in self.used for name in re.findall(r"# \w+ <(\w+)", bodies[address])}
        variables = sorted(named & self.variables.keys(), key=lambda name: (self.variables[name], name))
        return list(dict.fromkeys(name for address in self.used for name in self.functions[address])) + variables


def follow(library, command, directory):
    stages = "; ".join(STAGES)
    script = f"exec 3>&1 >/dev/null; mkdir d; {stages}; {stages}; echo $$ >&3; read -r; {stages}; kill -9 $$"
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(directory.parent.parent), "LC_ALL": "C"}
    with subprocess.Popen([*command, "--", "bash", "-c", script], cwd=directory, env=environment, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        shell = int(job.stdout.readline())
        ptrace(SEIZE, shell, FOLLOW_CHILDREN)
        library.set_breakpoints()
        print(file=job.stdin, flush=True)
        while True:
            process, status = os.waitpid(-1, ANY_CHILD)
            if not os.WIFSTOPPED(status):
                if process == shell:
                    return
                continue
            received = 0 if status >> 16 else os.WSTOPSIG(status)
            if received == signal.SIGTRAP:
                library.pass_breakpoint(process)
            ptrace(CONTINUE, process, 0 if received == signal.SIGTRAP else received)


@contextlib.contextmanager
def network_base(build, top):
    """Sea does more for such a base than for a local one."""
    (top / "backing/base/inputs").mkdir(parents=True)
    (top / "backing/base/inputs/a").write_text("a")
    (top / "mount").mkdir()
    command = [Path(build, "bin/sea-slowfs"), top / "backing", top / "mount", top / "control", "0", "0"]
    with subprocess.Popen(command) as server:
        while not os.path.ismount(top / "mount"):
            if server.poll() is not None:
                sys.exit("cannot mount sea-slowfs")
            time.sleep(0.01)
        try:
            yield top / "mount/base"
        finally:
            subprocess.run(["fusermount3", "-uz", top / "mount"], check=True)


def main(build=SOURCE / "build"):
    for name in ("sea", "sea-trace"):
        with tempfile.TemporaryDirectory() as temporary, network_base(build, top := Path(temporary).resolve()) as base:
            subprocess.run(["cmake", "--install", build, "--prefix", top], check=True, stdout=subprocess.DEVNULL)
            (top / "tier").mkdir()
            (top / "policy").write_text(POLICY)
            options = {"sea": ["run", "--tier", top / "tier", "--policy", top / "policy"],
                       "sea-trace": ["trace", "--backend", "preload", "-o", top / "trace"]}[name]
            library = Library(top / f"lib/sea/glibc-2.34/lib{name}.so")
            follow(library, [top / "bin/sea", *options, "--dir", base], base)
            lines = ["# Written by tools/layout.py.", *library.names(), ""]
            (SOURCE / f"userspace/intercept/layout/{name}.txt").write_text("\n".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
