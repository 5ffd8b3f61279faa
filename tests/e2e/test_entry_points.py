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
