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
    job = rig.sea(f"echo x > first; mkdir new; cd new; echo y > second; cd ..; exec 3< new; {make * (names == 'made')}\n"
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
