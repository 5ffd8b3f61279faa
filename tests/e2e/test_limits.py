"""A limit on a process's address space, descriptors or files costs speed, and never a result."""
import os

import pytest
import trees
from rig import DEFER
from test_behind_libc import build


def under(limit):
    return ["bash", "-c", f'ulimit {limit}; exec "$@"', "-"]


@pytest.mark.parametrize("limit, blocks", [("-f 1024", 1024), ("-S -f 1", 1)])
def test_run_starts_under_a_limit_on_file_size(rig, limit, blocks):
    job = rig.sea("mkdir a; for n in {1..300}; do echo $n > a/$n; done; ulimit -f", launcher=under(limit))
    assert job.out == f"{blocks}\n" and len(os.listdir(rig.base / "a")) == 300


@pytest.mark.slow
def test_table_that_may_not_grow_loses_nothing(rig):
    rig.sea("mkdir a; for n in {1..2500}; do echo $n > a/$n; done", DEFER, launcher=under("-f 700"))
    assert trees.contents(rig.base) == {f"a/{n}": f"{n}\n" for n in range(1, 2501)}


@pytest.mark.parametrize("limit", ["-f 10", "-v 60000", "-d 8000", "-n 12"])
def test_job_runs_without_sea_under_a_limit_that_is_too_low_for_it(rig, limit):
    job = rig.start_sea("echo x > f", launcher=under(limit)).wait()
    assert (rig.base / "f").read_text() == "x\n"
    assert f"ulimit {limit[:2]}" in job.err and not rig.tier_litter()


def test_process_with_no_descriptor_free_as_it_starts_joins_the_run(rig):
    # The loader needs a descriptor, so only a library's constructor can have taken the last.
    build(rig, "libgreedy.so", "__attribute__((constructor)) void take(void) { while (dup(0) >= 0); }",
          "-shared", "-fPIC")
    build(rig, "renames", 'int main(void) { return rename("a", "b"); }',
          "-Wl,--no-as-needed", rig.home / "libgreedy.so")
    job = rig.sea("echo local > a; (ulimit -n 16; ~/renames); cat b", DEFER)
    assert job.out == "local\n" and job.stats["stepped_aside_for"] == []


def test_directory_is_listed_and_removed_with_no_descriptor_free(rig):
    for name in ("full/f", "listed/f", "emptied/f"):
        rig.put(name, "given")
    job = rig.sea("""echo x > local; ulimit -n 16; python3 -c 'import contextlib, os
with contextlib.suppress(OSError):
    while True: last = os.dup(0)
os.unlink("emptied/f"); os.rmdir("emptied")
try: os.rmdir("full")
except OSError as error: print(error.strerror)
os.close(last); print(os.listdir("listed"))'""", DEFER)
    assert job.out == "Directory not empty\n['f']\n" and sorted(os.listdir(rig.base)) == ["full", "listed", "local"]


def test_run_caches_again_after_a_process_with_little_address_space(rig):
    job = rig.sea("""mkdir new; cd new; echo first > a; (ulimit -v 8000; cp a b; rm a); cat b
        echo after > c; cached after""", DEFER)
    assert job.out == "first\n" and trees.contents(rig.base) == {"new/b": "first\n", "new/c": "after\n"}
    assert "ulimit -v" in job.err


def test_subshell_that_outlives_a_process_with_little_address_space_sees_the_same_files(rig):
    job = rig.sea("""echo start > log; (ulimit -v 8000; (pause; read -r line < later; echo $line > ~/seen) &)
        sleep 0.5; echo there > later; rm "$PAUSE"; until [ -s ~/seen ]; do sleep 0.02; done; cat ~/seen""", DEFER)
    assert job.out == "there\n"


def test_open_directories_outlast_a_lower_limit_on_address_space(rig):
    job = rig.sea(["python3", "-c", """
import os, resource
os.mkdir("d"); open("d/f", "w").close()
stream, fd = os.scandir("d"), os.open("d", os.O_RDONLY)
resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))
print([entry.name for entry in stream], os.listdir(fd), os.stat("f", dir_fd=fd).st_size)"""], DEFER)
    assert job.out == "['f'] ['f'] 0\n"


def test_process_that_cannot_be_served_fails_the_run(rig):
    # This lowers the limit unseen, before Sea has had a call.
    build(rig, "libgreedy.so", """void* dlvsym();
        __attribute__((constructor)) void starve(void) {
          long limit[] = {1 << 20, 1 << 20};
          ((int (*)(int, long*))dlvsym(-1L, "setrlimit", VERSION))(9, limit);
        }""", "-shared", "-fPIC", "-nostartfiles", "-ldl",
          f'-DVERSION="GLIBC_{"2.2.5" if os.uname().machine == "x86_64" else "2.17"}"')
    build(rig, "starved", "int main(void) { return 0; }", "-Wl,--no-as-needed", rig.home / "libgreedy.so")
    job = rig.sea("echo local > a; ~/starved", DEFER, status=74)
    assert "starved could not map" in job.err and "ulimit -v" in job.err
    assert trees.contents(rig.base) == {"a": "local\n"}
