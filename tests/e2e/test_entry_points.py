"""However a program reaches its files, it finds the same under Sea: see tests/programs/entry_points.cpp."""
import pytest
from comparison import compare

FAMILIES = ["copy", "empty-path", "errno", "fortified", "inotify", "null-environment", "signal-handler", "small-stack",
            "sockets", "spawn", "stat", "statfs", "stdio", "syscall", "tmpfile", "wordexp"]


@pytest.mark.parametrize("mode", ["deferred", "raced"])
@pytest.mark.parametrize("family", FAMILIES)
def test_family_of_calls_gives_the_same_results(rig, family, mode):
    compare(rig, f"entry_points {family}", mode)


@pytest.mark.parametrize("mode", ["deferred", "raced"])
@pytest.mark.parametrize("family", ["dlopen", "proc"])
def test_program_that_the_job_made_finds_itself_on_the_base(rig, family, mode):
    compare(rig, f'mkdir bin; cp "$PROGRAMS/entry_points" bin/; bin/entry_points {family}', mode)


@pytest.mark.parametrize("mode", ["deferred", "raced"])
def test_every_change_of_directory_counts_at_once(rig, mode):
    compare(rig, """mkdir a b; echo a > a/f; echo b > b/f; cd a; python3 -c 'import ctypes, os, subprocess, threading
libc, a, b = ctypes.CDLL(None), os.open(".", 0), os.open("../b", 0)
def busy(): print({open("f").read() for _ in range(20)})
def in_thread(): thread = threading.Thread(target=os.chdir, args=["../b"]); thread.start(); thread.join()
for move in (lambda: os.chdir("../b"), lambda: os.fchdir(b), in_thread, lambda: os.rename("../a", "../c"),
             lambda: subprocess.run(["cat", "f"], cwd="../b", stdout=open("../seen", "w"))):
    os.fchdir(a); busy(); move(); busy()'""", mode)


def test_descriptor_of_a_removed_file_says_so_before_the_base_has_removed_it(rig):
    compare(rig, "echo x > earlier; exec 3< old/a.txt; rm old/a.txt; readlink /proc/self/fd/3", "deferred")
