"""A tier that is too small costs speed, and never the job."""
import contextlib
import os
from subprocess import TimeoutExpired

import pytest
import trees
from rig import AT_ONCE, DEFER, rule

MIB = 1 << 20
MANY_FILES = "mkdir out; for n in $(seq 80); do yes $n | head -c 1M > out/$n; done; cat out/* | cksum"


def bytes_in(directory):
    total = 0
    for top, _, names in os.walk(directory):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(top, name)).st_blocks * 512
    return total


def small_tier(rig, limit, mebibytes):
    if limit == "device":
        rig.mount(rig.ram, "tmpfs", f"size={mebibytes}m")
    return rig.ram if limit == "device" else f"{rig.ram}:{mebibytes}M"


@pytest.mark.parametrize("limit", [pytest.param("budget", marks=pytest.mark.sanitize), "device"])
@pytest.mark.parametrize("action", ["flush", "defer", "scratch"])
def test_job_ten_times_larger_than_its_tier_finishes(rig, action, limit):
    expected = rig.shell(MANY_FILES, cwd=rig.outside).out
    rig.make_slow(100)
    job = rig.start_sea(MANY_FILES, rule("out/**", action), tiers=[small_tier(rig, limit, 8)])
    peak = 0
    while job.process.poll() is None:
        peak = max(peak, bytes_in(rig.ram))
        with contextlib.suppress(TimeoutExpired):
            job.process.wait(0.02)
    assert job.finish().out == expected
    assert len(trees.files_in(rig.backing)) == (0 if action == "scratch" else 80)
    assert peak < 16 * MIB and not rig.tier_litter()


def test_files_spill_to_the_next_tier_before_the_base(rig):
    job = rig.start_sea("for n in $(seq 12); do yes $n | head -c 1M > $n; done; sha256sum * > ~/sums; pause", DEFER,
                        tiers=[f"{rig.ram}:4M", rig.disk]).reach_pause()
    assert not trees.files_in(rig.base) and bytes_in(rig.disk) >= 6 * MIB
    job.resume().finish()
    rig.assert_outputs_in(rig.base)
    assert not rig.tier_litter()


def test_clean_files_are_evicted_before_deferred_ones_travel(rig):
    job = rig.start_sea("""
        echo held > held; for n in $(seq 12); do yes $n | head -c 1M > $n; sea flush $n; done; cached held; pause""",
                        AT_ONCE + rule("held", "defer"), tiers=[f"{rig.ram}:6M"]).reach_pause()
    assert not (rig.base / "held").exists()
    assert job.resume().finish().stats["files_evicted"] >= 6


def test_tier_that_runs_out_of_inodes_costs_only_speed(rig):
    rig.mount(rig.ram, "tmpfs", "size=32m,nr_inodes=200")
    rig.sea("for d in $(seq 300); do mkdir $d; echo $d > $d/f; done; sha256sum */f > ~/sums", DEFER)
    rig.assert_outputs_in(rig.base)


WRITERS = {
    "write": "yes | head -c 40M | dd of=big bs=1M status=none",
    "one-call": """python3 -c 'open("big", "wb").write(b"y" * (40 << 20))'""",
    "stdio": r"""awk 'BEGIN { for (n = 0; n < 40960; n++) printf "%1023s\n", n > "big" }'""",
    "inherited": "{ yes a | head -c 30M; yes b | head -c 10M; echo end; } > big",
    "allocated": "fallocate -l 40M big; printf x | dd of=big conv=notrunc status=none",
    "copied": 'yes | head -c 40M > ~/source; cp ~/source big',
    "mapped": """python3 -c 'import mmap; f = open("big", "w+b"); f.truncate(40 << 20); m = mmap.mmap(f.fileno(), 0)
for at in range(0, 40 << 20, 4096): m[at] = 7'""",
    "remapped": """python3 -c 'import mmap; f = open("big", "w+b"); f.truncate(1 << 20); m = mmap.mmap(f.fileno(), 0)
for size in range(2, 41): m.resize(size << 20); m[-1 << 20:] = bytes([size]) * (1 << 20)'""",
    "mapped-again": """python3 -c 'import mmap, time; f = open("big", "w+b")
for size in range(4, 41, 4):
    f.truncate(size << 20); time.sleep(0.03)
    with mmap.mmap(f.fileno(), 0) as m: m[-4 << 20:] = bytes([size]) * (4 << 20)'""",
    "sqlite": """sqlite3 big 'create table t(x); insert into t select zeroblob(40000) from generate_series(1, 1000)'""",
}


@pytest.mark.parametrize("writer, next_tier", [
    *((writer, False) for writer in WRITERS), ("write", True), ("inherited", True), ("mapped", True),
    ("remapped", True), ("sqlite", True)])
def test_one_file_outgrows_its_device(rig, writer, next_tier):
    tiers = [small_tier(rig, "device", 16), *([rig.disk] if next_tier else [])]
    script = WRITERS[writer] + "; cksum big"
    expected = rig.shell(script, cwd=rig.outside).out
    assert rig.sea("echo local > small; cached local; " + script, DEFER, tiers=tiers).out == expected
    assert rig.shell("cksum big").out == expected


LOCKS = {"flock": "fcntl.flock(f, fcntl.LOCK_EX | fcntl.LOCK_NB)",
         "posix": "fcntl.lockf(f, fcntl.LOCK_EX | fcntl.LOCK_NB, 10, 100)"}


@pytest.mark.parametrize("next_tier", [False, True])
@pytest.mark.parametrize("lock", LOCKS)
def test_locked_file_keeps_its_lock_when_it_outgrows_its_device(rig, lock, next_tier):
    take = f'import fcntl; f = open("big", "r+b"); {LOCKS[lock]}'
    job = rig.sea(["python3", "-c", f"""open("big", "w").close(); {take}
import subprocess
def is_free(): return subprocess.run(["python3", "-c", {take!r}], capture_output=True).returncode == 0
for _ in range(40): f.write(bytes(1 << 20))
print(is_free()); f.close(); print(is_free())"""], DEFER,
                  tiers=[small_tier(rig, "device", 16), *([rig.disk] if next_tier else [])])
    assert job.out.split() == ["False", "True"] and (rig.base / "big").stat().st_size == 40 * MIB


@pytest.mark.parametrize("next_tier", [False, True])
def test_lock_that_moved_ends_when_its_file_is_closed(rig, next_tier):
    rig.sea(["python3", "-c", """import fcntl, subprocess
for name in "abcde":
    with open(name, "wb") as f:
        idle = subprocess.Popen(["sleep", "600"], stdin=open(name))
        fcntl.flock(f, fcntl.LOCK_EX)
        for _ in range(6): f.write(bytes(1 << 20))
    fcntl.flock(open(name), fcntl.LOCK_EX | fcntl.LOCK_NB)
    idle.kill()"""], DEFER, tiers=[f"{rig.ram}:4M", *([rig.disk] * next_tier)])


@pytest.mark.parametrize("waiter", ["threading.Thread", "multiprocessing.Process"])
def test_whoever_waits_for_a_lock_goes_on_waiting_when_its_file_moves(rig, waiter):
    job = rig.sea(["python3", "-uc", f"""import fcntl, multiprocessing, os, threading, time
def wait(): fcntl.flock(open("big"), fcntl.LOCK_EX); print("second")
f = open("big", "wb", buffering=0); fcntl.flock(f, fcntl.LOCK_EX)
waiter = {waiter}(target=wait); waiter.start()
while f"-> FLOCK  ADVISORY  WRITE {{getattr(waiter, 'pid', os.getpid())}} " not in open("/proc/locks").read():
    time.sleep(0.01)
for _ in range(40): f.write(bytes(1 << 20))
print("first"); fcntl.flock(f, fcntl.LOCK_UN); waiter.join()"""], DEFER, tiers=[small_tier(rig, "device", 16)])
    assert job.out.split() == ["first", "second"]


def test_lock_that_a_writer_inherited_moves_with_its_file(rig):
    job = rig.sea("""echo > big; flock big sh -c 'yes | head -c 40M > big; flock -n big true || echo held'
                     flock -n big echo free""", DEFER, tiers=[small_tier(rig, "device", 16)])
    assert job.out.split() == ["held", "free"]


MAPPINGS = {
    "several": """maps = []
for _ in range(5): f = new(); f.truncate(6 << 20); maps.append(mmap.mmap(f.fileno(), 0))""",
    "resized": "f = new(); f.truncate(4096); maps = [mmap.mmap(f.fileno(), 0)]; maps[0].resize(30 << 20)",
}


@pytest.mark.parametrize("new", ["TemporaryFile", "NamedTemporaryFile"])
@pytest.mark.parametrize("mappings", MAPPINGS)
def test_mappings_of_several_runs_have_their_space_before_they_are_filled(rig, mappings, new):
    tiers = [small_tier(rig, "device", 16), rig.disk]
    jobs = [rig.start_sea(f"""echo x > first; pause; python3 -c 'import mmap, os, tempfile, time
def new(): return tempfile.{new}(dir=".")
{MAPPINGS[mappings]}
open(os.environ["PAUSE"], "w").close()
while os.path.exists(os.environ["PAUSE"]): time.sleep(0.01)
print(sum(each.write(b"x" * len(each)) for each in maps) >> 20)'""", DEFER, tiers=tiers).reach_pause() for _ in "ab"]
    for job in jobs:
        job.resume().reach_pause()
    assert [job.finish().out for job in [job.resume() for job in jobs]] == ["30\n"] * 2


def test_mapped_file_keeps_its_holes_and_its_time(rig):
    job = rig.sea(["python3", "-c", """import mmap, os
f = open("sparse", "w+b"); f.truncate(8 << 20); os.utime("sparse", (1, 1)); m = mmap.mmap(f.fileno(), 0)
print(os.stat("sparse").st_mtime); m[4 << 20] = 1"""])
    assert job.out == "1.0\n" and (rig.base / "sparse").stat().st_blocks * 512 < 4 * MIB


def test_mapped_file_that_cannot_move_and_fills_its_device_is_a_loud_error(rig):
    job = rig.sea("""python3 -c 'import mmap; f = open("big", "w+b"); f.truncate(4096); held = mmap.mmap(f.fileno(), 0)
f.truncate(40 << 20); mmap.mmap(f.fileno(), 0).write(bytes(40 << 20))' || true""", DEFER, status=74,
                  tiers=[small_tier(rig, "device", 16)])
    assert "big has filled its tier" in job.err and "SIGBUS" in job.err


@pytest.mark.parametrize("names", ["made", "listed"])
def test_more_names_than_the_tier_can_record_cost_only_speed(rig, names):
    make = "mkdir many; cd many; seq -f '%0200g' 16000 | xargs touch; cd .."
    if names == "listed":
        rig.shell(make)
    job = rig.sea("echo x > first; mkdir new; cd new; echo y > second; cd ..; exec 3< new\n"
                  f"{make * (names == 'made')}\n"
                  "ls many | wc -l; python3 -c 'import os; print(*os.listdir(3))'; cat first", DEFER,
                  tiers=[small_tier(rig, "device", 5)])
    assert job.out.split() == ["16000", "second", "x"] and "stopped caching" in job.err
    assert len(trees.files_in(rig.base)) == 16002 and not rig.tier_litter()


@pytest.mark.sanitize
def test_file_that_outgrows_its_budget_keeps_its_identity_and_its_readers(rig):
    job = rig.sea("""
        exec 3> big 4< big; echo first >&3; cached first; stat -c '%d %i' big
        yes | head -c 30M >&3; until_evicted first; echo last >&3; stat -c '%d %i' big; tail -n 1 <&4""",
                  DEFER, tiers=[f"{rig.ram}:4M"])
    before, after, last = job.out.splitlines()
    assert (before, last) == (after, "last")
    assert (rig.base / "big").stat().st_size == 30 * MIB + len("first\nlast\n")


def test_runs_that_share_a_device_do_not_count_on_the_same_space(rig):
    tiers = [small_tier(rig, "device", 24)]
    jobs = [rig.start_sea(f"""
        mkdir {task}; echo x > {task}/first; pause
        for n in $(seq 16); do yes $n | head -c 1M > {task}/$n; done; sha256sum {task}/* >> ~/sums""",
                          DEFER, tiers=tiers).reach_pause() for task in range(3)]
    for job in [job.resume() for job in jobs]:
        job.finish()
    rig.assert_outputs_in(rig.base)


def test_named_tier_that_others_have_filled_is_left_out(rig):
    tier = small_tier(rig, "device", 5)
    (rig.ram / "others").write_bytes(bytes(4 * MIB))
    assert "is left out" in rig.sea("echo x > first", tiers=[tier, rig.disk]).err
    assert "without Sea" in rig.start_sea("echo y > second", tiers=[tier]).wait().err
    assert trees.contents(rig.base) == {"first": "x\n", "second": "y\n"}


@pytest.mark.parametrize("send", ["os.sendfile(out, source, None, left)", "os.splice(source, out, left)"],
                         ids=["sendfile", "splice"])
def test_file_that_moves_while_a_thread_sleeps_sending_it_is_sent_once_and_in_order(rig, send):
    job = rig.sea(["python3", "-c", f"""import os, select, threading, time
data = os.urandom(1 << 20)
big = open("big", "wb", buffering=0); big.write(data)
source = os.open("big", os.O_RDONLY); received, out = os.pipe()
def send(left=len(data)):
    while left and (sent := {send}): left -= sent
    os.close(out)
sender = threading.Thread(target=send); sender.start()
while select.select([], [out], [], 0)[1]: time.sleep(0.01)
for _ in range(30): big.write(bytes(1 << 20))
print(open(received, "rb").read() == data, os.lseek(source, 0, os.SEEK_CUR) == len(data))"""], DEFER,
                  tiers=[small_tier(rig, "device", 16)])
    assert job.out.split() == ["True", "True"]
