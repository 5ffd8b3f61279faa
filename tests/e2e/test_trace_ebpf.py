"""The eBPF collector, with its real programs loaded in the kernel."""
import contextlib
import json
import os
import platform
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from rig import FUNCTIONS, OTHER_USER, USER, need, needs_root, wait_for

pytestmark = needs_root

KB, MB = 1 << 10, 1 << 20
READY, FAILURE = 6, 8  # RecordType, in bpf/shared.h
NO_CAPABILITIES = "CapPrm:\t" + "0" * 16
PRELUDE = "import ctypes, fcntl, mmap, os, sys, threading, time\nlibc = ctypes.CDLL(None)\n"


class Trace:
    """A job that runs under `sea trace`, and then its report."""

    def __init__(self, rig, job, user=0, sea="sea", launcher=(), **options):
        self.rig, self.file = rig, rig.home / f"trace-{next(rig.serials)}"
        command = ["bash", "-ec", FUNCTIONS + job] if isinstance(job, str) else job
        self.job = rig.start([*launcher, sea, "trace", "--backend", "ebpf", "-o", self.file, "--", *command],
                             user=user, **options)

    def finish(self, status=0, loses=False):
        self.job.wait(status)
        self.report = json.loads(self.rig.run(["sea", "report", "--json", self.file], user=0).out)
        assert (self.report["lost_events"] > 0) == loses
        self.files = {file["path"].removeprefix(f"{self.rig.base}/"): file for file in self.report["files"]}
        self.programs = {program["name"]: program for program in self.report["programs"]}
        return self

    def moved(self, name):
        return self.files[name]["bytes_read"], self.files[name]["bytes_written"]

    def process(self, program):
        [found] = [process for process in self.report["processes"] if process["program"] == program]
        return found


def python(code):
    return ["python3", "-c", PRELUDE + code]


def collector_of(job):
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    [found] = [int(pid) for pid in children if Path(f"/proc/{pid}/comm").read_text() == "sea-collector\n"]
    return found


def has_ended(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    return True


@pytest.fixture(autouse=True)
def ebpf_loads(rig):
    [finding] = rig.doctor(user=0)["eBPF"]
    assert "does not accept" not in finding
    if not finding.startswith("yes"):
        pytest.skip(finding)


@pytest.mark.sanitize
def test_static_program_is_seen_through_inherited_descriptors(rig):
    need("busybox")
    rig.put("in", "x" * MB)
    trace = Trace(rig, "busybox cat in | busybox tr x y > out; busybox mv out final").finish()
    assert (trace.moved("in"), trace.moved("final")) == ((MB, 0), (0, MB))
    assert not any(path.startswith(("/proc/", "/sys/", "/dev/null")) for path in trace.files)


def test_every_kind_of_transfer_is_counted_with_its_range(rig):
    transfers = {
        "read": "os.lseek(a, 8192, 0); os.write(b, os.read(a, 4096))",
        "readv": "os.lseek(a, 8192, 0); os.readv(a, parts); os.writev(b, parts)",
        "pread": "os.pwrite(b, os.pread(a, 4096, 8192), 100)",
        "preadv": "os.preadv(a, parts, 8192); os.pwritev(b, parts, 100)",
        "preadv2": "os.lseek(a, 8192, 0); os.preadv(a, parts, -1, os.RWF_SYNC); os.pwritev(b, parts, -1, os.RWF_SYNC)",
        "sendfile": "os.sendfile(b, a, 8192, 4096)",
        "splice": "r, w = os.pipe(); os.splice(a, w, 4096, 8192); os.splice(r, b, 4096)",
        "copy_range": "os.lseek(a, 8192, 0); os.copy_file_range(a, b, 4096)",
        "mmap": "os.ftruncate(b, 4096); mmap.mmap(b, 0)[:] = mmap.mmap(a, 4096, mmap.MAP_PRIVATE, offset=8192)[:]",
    }
    code = "parts = [bytearray(1024), bytearray(3072)]\n"
    for name, transfer in transfers.items():
        rig.put(name, "x" * 64 * KB)
        code += f"a, b = os.open('{name}', os.O_RDONLY), os.open('{name}.out', os.O_RDWR | os.O_CREAT); {transfer}\n"
    trace = Trace(rig, python(code)).finish()
    for name in transfers:
        assert (name, trace.moved(name), trace.moved(name + ".out")) == (name, (4096, 0), (0, 4096))
        assert trace.files[name]["ranges_read"] == [[8192, 12288]], name


def test_clone_counts_on_both_files(rig):
    mkfs = shutil.which("mkfs.xfs") or pytest.skip("mkfs.xfs is not installed")
    image = rig.disk / "image"
    subprocess.run(["truncate", "-s", "300M", image], check=True)
    subprocess.run([mkfs, "-q", image], check=True)
    if subprocess.run(["mount", "-o", "loop", image, rig.base], capture_output=True).returncode != 0:
        pytest.skip("XFS cannot be mounted here")
    rig.mounts.append(rig.base)
    rig.put("in", "x" * MB)
    trace = Trace(rig, "cp --reflink=always in out; xfs_io -fc 'reflink in 8k 0 4k' part",
                  env={"PATH": f"{rig.env['PATH']}:{Path(mkfs).parent}"}).finish()
    assert (trace.moved("in"), trace.moved("out"), trace.moved("part")) == ((MB + 4096, 0), (0, MB), (0, 4096))


def test_slow_mount_gives_roles_and_the_time_spent_on_it(rig):
    rig.make_slow(latency_us=5000)
    rig.put("in", "x" * KB)
    trace = Trace(rig, "cat in > scrap; cat scrap > out; rm scrap").finish()
    assert [trace.files[name]["role"] for name in ("in", "scrap", "out")] == ["input", "temporary", "output"]
    assert trace.moved("scrap") == (KB, KB) and trace.files["out"]["io_seconds"] >= 0.01


def test_ranges_and_jumps_follow_the_reads(rig):
    for name in ("straight", "few", "many"):
        rig.put(name, "x" * MB)
    trace = Trace(rig, python("""
first = os.open("straight", os.O_RDONLY); second = os.dup(first)
for n in range(8): os.read((first, second)[n % 2], 100)
few, many = os.open("few", os.O_RDONLY), os.open("many", os.O_RDONLY)
for start in (50000, 0, 2000, 9000): os.pread(few, 2000, start)
for n in range(100): os.pread(many, 10, n * 37 % 100 * 10000)""")).finish()
    straight, few, many = (trace.files[name] for name in ("straight", "few", "many"))
    assert (straight["sequential"], straight["tiny_calls"], straight["ranges_read"]) == (True, 8, [[0, 800]])
    assert (few["sequential"], few["tiny_calls"]) == (False, 0)
    assert few["ranges_read"] == [[0, 4000], [9000, 11000], [50000, 52000]]
    assert all(any(start <= at and at + 10 <= end for start, end in many["ranges_read"])
               for at in range(0, 1000000, 10000))


def test_sums_survive_every_way_in_which_a_descriptor_ends(rig):
    endings = {
        "replaced": "os.dup2(0, f)",
        "swept": "os.closerange(3, 1000)",
        "outlived": "copy = os.dup(f); os.close(f); os.write(copy, b'')",
        "high": "os.dup2(f, 900); os.close(f); os.write(900, b'')",
        "exec": "os.execv('/bin/true', ['true'])",
        "killed": "os.kill(os.getpid(), 9)",
    }
    code = "".join(f"""
if os.fork() == 0:
    f = os.open("{name}", os.O_WRONLY | os.O_CREAT); os.write(f, bytes(7)); {ending}; os._exit(0)
os.wait()""" for name, ending in endings.items())
    trace = Trace(rig, python(code)).finish()
    assert {name: trace.moved(name) for name in endings} == dict.fromkeys(endings, (0, 7))
    assert [process["wait_status"] for process in trace.report["processes"]] == [0] * len(endings) + [9]


def test_daemon_that_outlives_the_job_is_reported_so_far(rig):
    daemon = rig.put("daemon.py", PRELUDE + """
log = open("log", "wb", buffering=0); log.write(bytes(5000))
while time.process_time() < 0.1: pass
os.mkdir("ready"); time.sleep(600)""")
    trace = Trace(rig, f"(setsid python3 {daemon} &); until [ -e ready ]; do sleep 0.02; done").finish()
    process = trace.process("python3 daemon.py")
    assert trace.moved("log") == (0, 5000)
    assert process["user_seconds"] + process["system_seconds"] >= 0.08 and process["peak_memory_bytes"] > MB


def test_threads_add_up_in_one_process(rig):
    rig.put("shared", "x" * MB)
    trace = Trace(rig, python("""
f = os.open("shared", os.O_RDONLY); memory = b"x" * (64 << 20)
def work(part):
    for n in range(4096): os.pread(f, 64, (part * 4096 + n) * 64)
    while time.thread_time() < 0.05: pass
threads = [threading.Thread(target=work, args=[part]) for part in range(4)]
[thread.start() for thread in threads]; [thread.join() for thread in threads]
print(time.process_time())""")).finish()
    shared, [process] = trace.files["shared"], trace.report["processes"]
    assert (shared["bytes_read"], shared["reads"], shared["ranges_read"]) == (MB, 4 * 4096, [[0, MB]])
    assert process["threads"] == 5 and 64 * MB < process["peak_memory_bytes"] < 128 * MB
    assert process["user_seconds"] + process["system_seconds"] >= float(trace.job.out) - 0.001


def test_child_is_not_given_its_parents_memory(rig):
    trace = Trace(rig, python("memory = b'x' * (64 << 20)\nif os.fork() == 0: os.execv('/bin/true', ['true'])\n"
                              "os.wait()")).finish()
    assert 0 < trace.process("true")["peak_memory_bytes"] < 16 * MB


@pytest.mark.parametrize("take, release, counts", [
    ("libc.pthread_mutex_lock(mutex)", "libc.pthread_mutex_unlock(mutex)", True),
    ("fcntl.flock(files.pop(), fcntl.LOCK_EX)", "fcntl.flock(first, fcntl.LOCK_UN)", True),
    ("fcntl.fcntl(files.pop(), fcntl.F_OFD_SETLKW, b'\\1' + bytes(31))", "os.close(first)", True),
    ("signal.acquire()", "signal.release()", False),
])
def test_waiting_for_a_lock_is_told_from_waiting_for_work(rig, take, release, counts):
    trace = Trace(rig, python(f"""
mutex, signal = ctypes.create_string_buffer(64), threading.Lock()
files = [os.open("lock", os.O_RDWR | os.O_CREAT) for _ in range(2)]; first = files[-1]
def take(): {take}
take(); waiter = threading.Thread(target=take); waiter.start()
def sleeps(): return open(f"/proc/self/task/{{waiter.native_id}}/stat").read().split()[2] == "S"
while not all(time.sleep(0.05) or sleeps() for _ in range(6)): pass
{release}; waiter.join()""")).finish()
    assert (trace.report["lock_wait_seconds"] > 0.2) == counts


@pytest.mark.sanitize
def test_names_are_followed_through_every_kind_of_call(rig):
    trace = Trace(rig, python("""
def write(name, size, **where): os.write(os.open(name, os.O_WRONLY | os.O_CREAT, **where), bytes(size))
os.mkdir("d"); d = os.open("d", os.O_RDONLY); os.symlink("d", "alias")
write("one", 1, dir_fd=d); write("alias/two", 2); write("three", 3); write("gone", 4)
libc.renameat2(d, b"one", -100, b"alias/two", 2)
os.link("three", "linked", dst_dir_fd=d); os.unlink("three"); os.unlink("../gone", dir_fd=d)
unnamed = os.open(".", os.O_WRONLY | os.O_TMPFILE); os.write(unnamed, bytes(5))
if libc.linkat(unnamed, b"", d, b"named", 0x1000):  # before Linux 6.10, only for root
    libc.linkat(-100, b"/proc/self/fd/%d" % unnamed, d, b"named", 0x400)
os.write(os.memfd_create("memory"), bytes(6))
os.chdir("d"); os.rename("../d", "../e")
for n in range(7): os.path.exists(f"missing-{n}")""")).finish()
    assert {name: (file["role"], file["bytes_written"]) for name, file in trace.files.items()
            if file["bytes_written"]} == {"e/two": ("output", 1), "e/one": ("output", 2), "e/linked": ("output", 3),
                                          "gone": ("temporary", 4), "e/named": ("output", 5)}
    assert {directory["path"]: directory["failed_lookups"] for directory in trace.report["directories"]
            }[f"{rig.base}/e"] == 7


def test_paths_cross_mounts_and_may_be_as_long_as_the_kernel_allows(rig):
    (rig.base / "mounted").mkdir()
    rig.mount(rig.base / "mounted", "tmpfs", "size=16m")
    deep = "mounted/" + "d/" * 700 + ("n" * 255 + "/") * 10
    name = "f" * (4095 - len(f"{rig.base}/{deep}"))
    trace = Trace(rig, f"mkdir -p {deep}; cd {deep}; echo x > new; mv new {name}; cat {name}").finish()
    assert trace.moved(deep + name) == (2, 2)


def test_path_that_is_too_long_counts_as_lost(rig):
    trace = Trace(rig, python("for _ in range(17): os.mkdir('n' * 255); os.chdir('n' * 255)\n"
                              "open('f', 'w').write('x')")).finish(loses=True)
    assert not any(file["bytes_written"] for file in trace.files.values())


def test_paths_stay_the_same_after_chroot(rig):
    trace = Trace(rig, python("os.mkdir('jail'); os.chroot('jail'); open('/a', 'w').write('x'); os.rename('/a', '/b')"))
    assert trace.finish().moved("jail/b") == (0, 1)


def test_32_bit_program_is_marked_unseen(rig):
    if platform.machine() != "x86_64":
        pytest.skip("the program is for x86")
    # getpid, whose number is writev's in the 64-bit table, and then exit(0).
    code = bytes.fromhex("b814000000 bb01000000 cd80 b801000000 31db cd80")
    start, size = 0x8048000, 84 + len(code)
    program = rig.base / "narrow"
    header = b"\x7fELF\1\1\1" + bytes(9) + struct.pack("<2H5I6H", 2, 3, 1, start + 84, 52, 0, 0, 52, 32, 1, 0, 0, 0)
    program.write_bytes(header + struct.pack("<8I", 1, 0, start, start, size, size, 5, 4096) + code)
    program.chmod(0o755)
    if rig.shell("./narrow || echo refused").out:
        pytest.skip("this kernel runs no 32-bit programs")
    trace = Trace(rig, "./narrow > out; true").finish()
    assert trace.programs["narrow"]["unseen"] and trace.files["out"]["writes"] == 0


def test_two_jobs_at_once_see_only_themselves(rig):
    first = Trace(rig, "pause; echo x > first")
    first.job.reach_pause()
    second = Trace(rig, "echo x > second; pause")
    second.job.reach_pause()
    rig.shell("echo x > bystander")
    for trace, name in ((first, "first"), (second, "second")):
        trace.job.resume()
        assert {"first", "second", "bystander"} & set(trace.finish().files) == {name}


def test_processes_have_their_ids_in_the_jobs_namespace(rig):
    launcher = ["unshare", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*launcher, "true"], capture_output=True).returncode != 0:
        pytest.skip("PID namespaces cannot be made here")
    trace = Trace(rig, "echo $$; unshare --pid --fork touch inner & echo $!; wait", launcher=launcher).finish()
    shell, child = map(int, trace.job.out.split())
    assert [process["pid"] for process in trace.report["processes"]] == [shell, child, child + 1]
    assert "inner" in trace.files


BURST = "pause; cd $RAM; python3 -c 'for n in range(100000): open(str(n), \"w\").write(\"x\")'; pause"


def burst_while_stopped(trace, pid):
    os.kill(pid, signal.SIGSTOP)
    trace.job.resume().reach_pause()
    os.kill(pid, signal.SIGCONT)
    trace.job.resume()
    return trace


def test_burst_loses_nothing_while_sea_is_stuck(rig):
    trace = Trace(rig, BURST)
    burst_while_stopped(trace, trace.job.reach_pause().pid).finish()
    assert sum(file["bytes_written"] for path, file in trace.files.items() if path.startswith(str(rig.ram))) == 100000


def test_what_a_full_ring_drops_is_counted(rig):
    calls, name = 40000, "/".join(["n" * 200] * 19)
    trace = Trace(rig, f"pause; for ((n = 0; n < {calls}; n++)); do [ ! -e {name} ]; done; pause",
                  launcher=["taskset", "-c", str(min(os.sched_getaffinity(0)))])
    report = burst_while_stopped(trace, collector_of(trace.job.reach_pause())).finish(loses=True).report
    assert sum(directory["failed_lookups"] for directory in report["directories"]) + report["lost_events"] >= calls
    assert "too low" in trace.job.err


def test_job_goes_on_if_the_collector_is_killed(rig):
    trace = Trace(rig, "pause; exit 3")
    os.kill(collector_of(trace.job.reach_pause()), signal.SIGKILL)
    trace.job.resume()
    assert "sea-collector ended" in trace.finish(3, loses=True).job.err


def test_collector_ignores_signals_and_ends_with_sea(rig):
    trace = Trace(rig, "trap '' INT TERM; pause; echo x > after")
    collector = collector_of(trace.job.reach_pause())
    os.killpg(trace.job.pid, signal.SIGINT)
    os.kill(collector, signal.SIGTERM)
    trace.job.resume()
    assert "after" in trace.finish().files

    job = Trace(rig, "pause").job.reach_pause()
    collector = collector_of(job)
    job.process.kill()
    wait_for(lambda: has_ended(collector))


def test_user_without_the_right_is_told_how_to_get_it(rig):
    cure = f"setcap cap_bpf,cap_perfmon=ep {rig.prefix.library.with_name('sea-collector')}"
    assert cure in Trace(rig, "touch ran", user=USER).job.wait(125).err
    assert cure in rig.doctor()["eBPF"][0] and not (rig.base / "ran").exists()


def test_neither_job_nor_collector_keeps_the_capabilities(rig, granted):
    trace = Trace(rig, "cat /proc/self/status > status; pause", user=USER, sea=granted / "bin/sea")
    collector = Path(f"/proc/{collector_of(trace.job.reach_pause())}")
    assert NO_CAPABILITIES in (collector / "status").read_text()
    assert NO_CAPABILITIES in (rig.base / "status").read_text()
    assert (collector / "mem").stat().st_uid == 0, "the user could read the collector's memory"
    trace.job.resume()
    assert trace.finish().files["status"]["role"] == "output"


@pytest.mark.parametrize("privilege", ["chmod u+s", "chmod g+s", "chmod 711", "setcap cap_net_bind_service=p"])
def test_program_with_a_privilege_is_followed_only_for_root(rig, granted, privilege):
    program = shutil.copy("/usr/bin/find", rig.root / "special")
    os.chown(program, OTHER_USER, OTHER_USER)
    subprocess.run([*privilege.split(), program], check=True)
    rig.put("secret", "x")
    job = f"{program} secret -exec cat {{}} + > /dev/null; echo x > after"
    for user, hidden in ((USER, True), (0, False)):
        trace = Trace(rig, job, user=user, sea=granted / "bin/sea").finish()
        assert (trace.programs["special"]["unseen"], "secret" not in trace.files) == (hidden, hidden)
        assert ("cat" not in trace.programs) == hidden and "after" in trace.files


@pytest.mark.parametrize("owner, dumpable, answer", [(USER, 1, READY), (USER, 0, FAILURE), (OTHER_USER, 1, FAILURE)])
def test_collector_follows_only_what_its_caller_could_ptrace(rig, granted, owner, dumpable, answer):
    target = rig.start(python(f"libc.prctl(4, {dumpable}); print('set', flush=True); time.sleep(600)"), user=owner)
    wait_for(lambda: target.out)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        rig.start([granted / "lib/sea/sea-collector"], stdin=theirs)
        theirs.close()
        ours.sendall(struct.pack("iI", target.pid, 0))
        assert struct.unpack("4I", ours.recv(16, socket.MSG_WAITALL))[1::2] == (READY, answer)
