"""The preload collector sees what an unprivileged job does through libc, and never changes it."""
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import trees
from comparison import assert_same_lines, assert_same_trees, reseed
from prefix import LIBRARY
from rig import FUNCTIONS, need, wait_for
from test_entry_points import FAMILIES
from test_same_results import SCRIPTS

MB = 1 << 20


class Report(dict):
    def __init__(self, rig, trace="trace"):
        super().__init__(json.loads(rig.run(["sea", "report", "--json", rig.home / trace]).out))
        self.files = {file["path"].removeprefix(f"{rig.base}/"): file for file in self["files"]}
        self.unseen = {program["name"] for program in self["programs"] if program["unseen"]}

    def moved(self, name):
        return self.files[name]["bytes_read"], self.files[name]["bytes_written"]

    def process(self, program):
        found, = [process for process in self["processes"] if process["program"] == program]
        return found


def start(rig, job, **options):
    command = ["bash", "-ec", FUNCTIONS + job] if isinstance(job, str) else job
    return rig.start(["sea", "trace", "--backend", "preload", "-o", rig.home / "trace", "--", *command], **options)


def traced(rig, job, status=0, **options):
    start(rig, job, **options).wait(status)
    report = Report(rig)
    assert (report["backend"], report["lost_events"]) == ("preload", 0)
    return report


def python(script):
    return ["python3", "-Sc", "import os\n" + script]


def need_program(rig, name):
    if not (rig.prefix.programs / name).exists():
        pytest.skip(f"this toolchain cannot link {name}")


def test_every_spelling_of_open_is_followed(rig):
    report = traced(rig, ["traced_calls", "spellings"])
    for name in ("creat", "openat", "fortified", "raw", "mkstemp", "wide", "never-closed", "freopen"):
        assert (name, report.moved(name), report.files[name]["size_bytes"]) == (name, (0, 100), 100)
    assert report.moved("ofstream") == (100, 100)
    assert (report["roles"]["temporary"]["files"], report["roles"]["temporary"]["bytes_written"]) == (2, 200)
    assert next(each for each in report["directories"] if each["path"] == str(rig.base))["lookups"] >= 9


def test_only_a_new_file_counts_as_created(rig):
    for name in ("old", "old-stream"):
        rig.put(name, "")
    report = traced(rig, "for name in old new; do : >> $name; tee -a $name-stream; done")
    assert {name for name, file in report.files.items() if file["role"] == "output"} == {"new", "new-stream"}


def test_redirections_and_shared_offsets(rig):
    rig.put("in", "x" * 3000)
    report = traced(rig, """
        { dd bs=1000 skip=1 count=1 status=none; dd bs=500 count=1 status=none; } < in > out
        exec 5> log; echo one >&5; seq 3 >&5; (echo two >&5)""")
    assert report.files["in"]["ranges_read"] == [[1000, 2500]]
    assert (report.moved("in"), report.moved("out"), report.moved("log")) == ((1500, 0), (0, 1500), (0, 14))
    assert report.files["log"]["size_bytes"] == 14


def test_position_is_right_after_another_descriptor_or_process_moves_it(rig):
    for name in ("dup", "fork"):
        rig.put(name, "x" * 1000)
    report = traced(rig, python("""
fd = os.open("dup", 0); os.read(fd, 10); os.lseek(os.dup(fd), 500, 0); os.read(fd, 10)
fd = os.open("fork", 0); os.read(fd, 10)
if os.fork() == 0: os.lseek(fd, 500, 0); os._exit(0)
os.wait(); os.read(fd, 10)"""))
    for name in ("dup", "fork"):
        assert (report.files[name]["ranges_read"], report.files[name]["sequential"]) == ([[0, 10], [500, 510]], False)


def test_every_kind_of_transfer_is_counted(rig):
    for name in ("vectors", "sent", "spliced", "copied", "mapped", "scattered"):
        rig.put(name, "x" * 10000)
    report = traced(rig, python("""
import mmap
def new(name): return os.open(name, os.O_RDWR | os.O_CREAT)
fd = new("vectors"); os.readv(fd, [bytearray(10)] * 2); os.preadv(fd, [bytearray(30)], 100); os.pread(fd, 5, 200)
os.writev(fd, [b"ab"] * 2); os.pwritev(fd, [b"abc"], 50); os.pwrite(fd, b"a", 60)
os.sendfile(new("received"), new("sent"), 100, 200)
os.splice(new("spliced"), os.pipe()[1], 300)
os.copy_file_range(new("copied"), new("copy"), 400, 1000)
mmap.mmap(new("mapped"), 0, flags=mmap.MAP_PRIVATE)
fd = new("stored"); os.ftruncate(fd, 5000); mmap.mmap(fd, 0)
fd = new("scattered")
for start in range(0, 10000, 100): os.pread(fd, 1, start)"""))
    expected = {"vectors": (55, 8), "sent": (200, 0), "received": (0, 200), "spliced": (300, 0), "copied": (400, 0),
                "copy": (0, 400), "mapped": (10000, 0), "stored": (0, 5000)}
    assert {name: report.moved(name) for name in expected} == expected
    assert report.files["vectors"]["ranges_read"] == [[0, 20], [100, 130], [200, 205]]
    assert report.files["copied"]["ranges_read"] == [[1000, 1400]]
    ranges = report.files["scattered"]["ranges_read"]
    assert all(any(low <= start < high for low, high in ranges) for start in range(0, 10000, 100))


def test_a_pipe_that_takes_a_files_number_is_not_the_file(rig):
    assert traced(rig, ["traced_calls", "reused-number"]).moved("closed") == (0, 4)


def test_names_are_followed_through_directories_and_links(rig):
    report = traced(rig, """
        mkdir -p a/b; ln -s a/b short; cd short; echo 1 > f; echo 2 > g; cd ..
        mv a c; ln c/b/f hard; rm -r c; for n in 1 2 3; do test ! -e missing/$n; done""")
    assert {name: file["role"] for name, file in report.files.items() if file["managed"]} == \
        {"hard": "output", "c/b/g": "temporary"}
    assert next(each for each in report["directories"] if each["path"] == f"{rig.base}/missing")["failed_lookups"] == 3


def test_long_paths_and_command_lines(rig):
    deep = "/".join(["d" * 200] * 10)
    report = traced(rig, f"mkdir -p {deep}; cd {deep}; echo 1 > f; mv f g; /bin/echo $(seq 5000) > /dev/null")
    assert report.moved(f"{deep}/g") == (0, 2) and report.process("echo")["command"].startswith("/bin/echo 1 2 3")


@pytest.mark.parametrize("ending, status", [("os._exit(3)", 3 << 8), ("os.kill(os.getpid(), 9)", 9)])
@pytest.mark.parametrize("is_first", [True, False])
def test_sudden_end_keeps_the_sums_and_the_times(rig, ending, status, is_first):
    script = f"os.write(os.open('f', 65), bytes(5000)); big = b'x' * (50 << 20); sum(range(3000000)); {ending}"
    if is_first:
        report = traced(rig, python(script), 3 if status > 255 else 137)
    else:
        report = traced(rig, ["bash", "-c", '"$@"; rm f', "-", *python(script)])
        assert report["peak_footprint_bytes"] == 5000
    process = report.process("python3")
    assert (report.moved("f"), process["wait_status"]) == ((0, 5000), status)
    assert process["peak_memory_bytes"] > 50 * MB and process["user_seconds"] > 0


def test_a_killed_parent_is_not_charged_for_its_children(rig):
    report = traced(rig, "python3 -Sc 'sum(range(20000000))'; kill -9 $$", 137)
    assert report.process("bash")["user_seconds"] < report.process("python3")["user_seconds"] / 2


def test_children_are_followed_however_they_start(rig):
    report = traced(rig, ["traced_calls", "children"])
    assert [report.moved(name) for name in ("parents", "system", "popen", "spawn")] == [(0, 25)] + [(0, 2)] * 3
    first, *others = report["processes"]
    assert [(each["program"], each["parent"], each["wait_status"] >> 8) for each in others] == \
        [(name, first["pid"], 3 * (name == "traced_calls")) for name in ("true", "traced_calls", "sh", "sh", "sh")]
    assert report.unseen == set()


def test_a_cleared_environment_stays_clear_and_traced(rig):
    report = traced(rig, "env -i A=1 /usr/bin/env > seen; env -i LD_PRELOAD=libm.so.6 /usr/bin/env >> seen")
    assert (rig.base / "seen").read_text() == "A=1\nLD_PRELOAD=libm.so.6\n"
    assert report.moved("seen") == (0, 25)


@pytest.mark.parametrize("program", ["copy_static", "copy_go"])
@pytest.mark.parametrize("way", ["{} in out; true", "exec {} in out", "env {} in out", None])
def test_without_the_trap_programs_that_go_around_the_library_are_named(rig, program, way):
    need_program(rig, program)
    rig.put("in", "text")
    job = way.format(program) if way else [program, "in", "out"]
    assert traced(rig, job, env={"SEA_TRAP": "off"}).unseen == {program}
    assert (rig.base / "out").read_text() == "text"


def test_a_program_that_cannot_start_is_not_called_unseen(rig):
    report = traced(rig, "env no-such-program || ./missing || true")
    assert report.unseen == set() and {program["name"] for program in report["programs"]} == {"bash", "env"}
    assert traced(rig, ["no-such-program"], 127).unseen == set()


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_waits_for_file_locks(rig, lock):
    report = traced(rig, python(f"""
import fcntl, time
held = open("lock", "w"); fcntl.{lock}(held, fcntl.LOCK_EX)
if os.fork() == 0: fcntl.{lock}(open("lock", "w"), fcntl.LOCK_EX); os._exit(0)
while not any("->" in line and f":{{os.stat('lock').st_ino}} " in line for line in open("/proc/locks")): pass
time.sleep(0.2); fcntl.{lock}(held, fcntl.LOCK_UN); os.wait()"""))
    assert report.files["lock"]["lock_wait_seconds"] >= 0.2


def test_waits_for_mutexes_and_cores_are_summed_over_threads(rig):
    process = traced(rig, ["traced_calls", "mutex"]).process("traced_calls")
    assert process["threads"] == 4 and process["lock_wait_seconds"] > 0.2
    if Path("/proc/self/schedstat").exists():
        assert process["cpu_wait_seconds"] > 0


def test_calls_from_signal_handlers_are_counted(rig):
    job = start(rig, ["traced_calls", "handlers"]).wait()
    assert Report(rig).moved("handler") == (0, int(job.out))


def test_job_keeps_errno_descriptors_dlerror_and_cancellation(rig):
    assert "there" in traced(rig, ["traced_calls", "undisturbed"]).files


def test_works_beside_an_allocator_or_a_sanitizer(rig):
    need_program(rig, "copy_asan")
    rig.put("in", "text")
    assert traced(rig, ["copy_asan", "in", "out"]).moved("out") == (0, 4)
    for allocator in Path("/usr/lib").glob("*/lib*malloc*.so.[0-9]"):
        assert traced(rig, f"LD_PRELOAD={allocator} traced_calls spellings").moved("ofstream") == (100, 100)


@pytest.mark.parametrize("name", ["build", "coreutils", "git", "python", "symlinks", "composites", *FAMILIES])
def test_job_prints_and_leaves_the_same_as_without_a_trace(rig, name):
    script = "composites" if name == "composites" else f"entry_points {name}"
    if name in SCRIPTS:
        need(*SCRIPTS[name][0])
        script = f"bash -e {rig.prefix.same}/{name}.sh"
    reseed(rig)
    plain, expected = rig.shell(script), trees.snapshot(rig.base)
    reseed(rig)
    assert_same_lines(start(rig, "exec 2>&1; " + script).wait().out, plain.out)
    assert_same_trees(trees.snapshot(rig.base), expected)


def test_a_burst_loses_nothing(rig):
    job = python("for n in range(100000): fd = os.open(str(n), 65); os.write(fd, b'x'); os.close(fd)")
    assert traced(rig, job, cwd=rig.ram)["managed"]["bytes_written"] == 100000


def test_writers_killed_at_any_moment_hold_nobody_up(rig):
    report = traced(rig, python("""
import time
for _ in range(50):
    if (child := os.fork()) == 0:
        while True: os.access("nothing", 0)
    time.sleep(0.002); os.kill(child, 9); os.wait()
open("last", "w").write("done")"""))
    assert report.moved("last") == (0, 4) and len(report["processes"]) == 51


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL])
def test_job_goes_on_without_its_collector_and_nothing_is_left(rig, fate):
    job = start(rig, """echo $SEA_TRACE; pause
        for n in $(seq 40000); do test ! -e nothing; done; seq 3 | cat > result; : > finished""").reach_pause()
    os.kill(job.pid, fate)
    job.resume()
    wait_for((rig.base / "finished").exists)
    assert ((rig.base / "result").read_text(), job.err) == ("1\n2\n3\n", "")
    if fate == signal.SIGSTOP:
        os.kill(job.pid, signal.SIGCONT)
        assert "too fast" in job.wait().err and Report(rig)["lost_events"] > 0
    segment = job.out.split(":")[0]
    wait_for(lambda: segment not in [line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()])


def test_a_name_that_is_stale_or_wrong_is_ignored(rig):
    report = traced(rig, "for name in ${SEA_TRACE%:*}:1 nonsense; do SEA_TRACE=$name cp /etc/passwd copy; done")
    assert (rig.base / "copy").exists() and "copy" not in report.files and report.unseen == {"cp"}


def test_job_may_use_sea_itself(rig):
    report = traced(rig, """
        sea run --tier "$RAM" -- env -i /bin/sh -c 'seq 1000 > cached; /usr/bin/env > seen'
        sea trace --backend preload -o ~/inner -- sh -c 'echo inner > inner'; cat cached > outer""")
    assert report.moved("outer") == (0, 3893) and report.process("seq")["bytes_written"] == 3893
    assert not re.search("SEA|PRELOAD", (rig.base / "seen").read_text())
    assert Report(rig, "inner").moved("inner") == (0, 6)


def test_a_library_that_cannot_be_preloaded_is_refused(rig):
    moved = rig.root / "with a space"
    for part in ("bin", "lib"):
        shutil.copytree(rig.prefix.root / part, moved / part, symlinks=True)
    command = [moved / "bin/sea", "trace", "--backend", "preload", "-o", "trace", "--", "touch", "ran"]
    assert "no space or colon" in rig.run(command, 125).err
    (moved / "lib/sea/libsea-trace.so").unlink()
    assert "libsea-trace.so" in rig.run(command, 125).err and not (rig.base / "ran").exists()


def test_library_needs_only_libc():
    need("readelf")
    dynamic = subprocess.check_output(["readelf", "-d", LIBRARY.with_name("libsea-trace.so")], text=True)
    assert set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)) <= {"libc.so.6", "libdl.so.2", "libpthread.so.0"}
