"""Heavy but ordinary use: many open files, tight limits on them, many links, and a tier that is wiped."""
import os

import pytest
import trees
from rig import DEFER
from test_room import MIB, bytes_in, small_tier

PAUSE = """
import os, time
def pause():
    open(os.environ["PAUSE"], "w").close()
    while os.path.exists(os.environ["PAUSE"]): time.sleep(0.01)
"""


def python(code):
    return ["python3", "-c", PAUSE + code]


def prefetch(glob):
    return f'[[rule]]\nglob = "{glob}"\nprefetch = true\n'


def with_limit(descriptors):
    return ["bash", "-c", f'ulimit -n {descriptors}; exec "$@"', "-"]


def fill_descriptors(free, hard=256):
    return f"""
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (256, {hard}))
held = []
try:
    while True: held.append(os.open("/dev/null", os.O_RDONLY))
except OSError: [os.close(held.pop()) for _ in range({free})]
"""


OPEN_BIG = 'out = os.open("big", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)'
WRITE_BIG = "for n in range(24): assert os.write(out, bytes([n]) * (1 << 20)) == 1 << 20\n"
BIG = b"".join(bytes([n]) * MIB for n in range(24))
THREAD = "\nimport threading; threading.Thread(target=time.sleep, args=[600], daemon=True).start()"


@pytest.mark.parametrize("free, next_tier", [(0, False), (0, True), (1, False), (2, False)])
def test_file_outgrows_its_device_with_no_descriptor_to_spare(rig, free, next_tier):
    rig.sea(python(OPEN_BIG + fill_descriptors(free) + WRITE_BIG + "assert not os.get_inheritable(out)"),
            tiers=[small_tier(rig, "device", 16), *[rig.disk] * next_tier])
    assert (rig.base / "big").read_bytes() == BIG


def test_soft_limit_on_descriptors_keeps_no_shared_or_locked_file_from_moving(rig):
    job = rig.sea(python(OPEN_BIG + THREAD + "\nimport fcntl; fcntl.flock(out, fcntl.LOCK_EX); twin = os.dup(out)" +
                         fill_descriptors(0, hard=512) + WRITE_BIG +
                         'os.write(twin, b"end"); print(*resource.getrlimit(resource.RLIMIT_NOFILE))'),
                  tiers=[small_tier(rig, "device", 16)])
    assert (rig.base / "big").read_bytes() == BIG + b"end" and job.out == "256 512\n"


@pytest.mark.parametrize("sharing", [THREAD, "\ntwin = os.dup(out)"], ids=["thread", "dup"])
def test_file_whose_holder_could_not_follow_it_stays(rig, sharing):
    rig.sea(python(OPEN_BIG + sharing + fill_descriptors(0) + WRITE_BIG), tiers=[f"{rig.ram}:8M"])
    assert (rig.base / "big").read_bytes() == BIG


@pytest.mark.slow
def test_holder_that_runs_out_of_descriptors_after_a_move_is_a_loud_error(rig):
    job = rig.sea(python(OPEN_BIG + f"""
writer = os.fork()
if writer == 0:
    {WRITE_BIG}    pause(); os._exit(0)
while not os.path.exists(os.environ["PAUSE"]): time.sleep(0.01)
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
os.unlink(os.environ["PAUSE"]); os.write(out, b"end")"""), status=74, tiers=[f"{rig.ram}:8M"])
    assert "big had to move" in job.err and "ulimit -n" in job.err


def test_tight_limit_on_descriptors_holds_up_no_flush(rig):
    for n in range(100):
        rig.put(f"in/{n}/f", str(n))
    job = rig.sea("for n in $(seq 0 99); do mkdir -p out/$n/a; cp in/$n/f out/$n/a; done; rm -r in",
                  prefetch("in/**"), launcher=with_limit(40))
    assert trees.contents(rig.base) == {f"out/{n}/a/f": str(n) for n in range(100)} and "Too many" not in job.err


@pytest.mark.parametrize("count, limit", [(900, 8192), pytest.param(900, 1024, marks=pytest.mark.slow), (50, 64)])
def test_many_open_files_and_a_pass_through(rig, count, limit):
    rig.shell("cp /bin/true $OUTSIDE/ssh")
    rig.sea(python(f"""import subprocess
files = [os.open(str(n), os.O_RDWR | os.O_CREAT | os.O_TRUNC) for n in range({count})]
for file in files: os.write(file, b"a"); os.set_inheritable(file, True)
subprocess.run([os.environ["OUTSIDE"] + "/ssh"], check=True, close_fds=False)
for file in files: os.write(file, b"b")"""), launcher=with_limit(limit))
    assert trees.contents(rig.base) == {str(n): "ab" for n in range(count)}


OPENERS = {"named": 'open(str(n), "w+b", buffering=0)', "unnamed": 'tempfile.TemporaryFile(dir=".", buffering=0)'}


@pytest.mark.parametrize("opener, limit, next_tier", [
    ("named", "budget", False), ("named", "budget", True), ("named", "device", False), ("unnamed", "budget", False)])
def test_many_small_open_files_keep_to_their_tier(rig, opener, limit, next_tier):
    job = rig.start_sea(python(f"""import tempfile
open("first", "w").close()
files = [{OPENERS[opener]} for n in range(300)]
for turn in range(16):
    for file in files: file.write(bytes([turn]) * 12288)
    links = [f"/proc/{{os.getpid()}}/fd/{{file.fileno()}}" for file in files]
    if turn % 5 == 0: print(*links, flush=True); pause()
for file in files: assert os.pread(file.fileno(), 1 << 20, 0) == b"".join(bytes([n]) * 12288 for n in range(16))"""),
                        DEFER, tiers=[small_tier(rig, limit, 16), *[rig.disk] * next_tier])
    for _ in range(4):
        files = [os.stat(link) for link in job.reach_pause().out.splitlines()[-1].split()]
        assert sum(file.st_blocks * 512 for file in files if file.st_dev == rig.ram.stat().st_dev) < 19 * MIB
        job.resume()
    job.finish()


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_files_that_move_together_keep_their_locks(rig, lock):
    job = rig.sea(python(f"""import fcntl
files = [open(str(n), "wb", buffering=0) for n in range(100)]
for file in files: fcntl.{lock}(file, fcntl.LOCK_EX)
for _ in range(16):
    for file in files: file.write(bytes(16384))
def is_locked(name):
    try: fcntl.{lock}(open(name, "r+b"), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError: return True
if os.fork() == 0: print(sum(is_locked(str(n)) or 0 for n in range(100)))
else: os.wait()"""), DEFER, tiers=[f"{rig.ram}:8M"])
    assert job.out == "100\n" and job.stats["files_evicted"] > 50


def test_threads_lose_no_write_while_their_files_move_in_batches(rig):
    rig.sea(python("""import threading
def write(name):
    with open(name, "wb", buffering=0) as file:
        for turn in range(40): file.write(bytes([turn]) * 16384); time.sleep(0.002)
for n in range(100): threading.Thread(target=write, args=[str(n)]).start()"""), tiers=[f"{rig.ram}:16M"])
    expected = b"".join(bytes([turn]) * 16384 for turn in range(40))
    assert [path.read_bytes() == expected for path in rig.base.iterdir()] == [True] * 100


@pytest.mark.parametrize("access, next_tier", [("WRITE", False), ("READ", False),
                                               pytest.param("WRITE", True, marks=pytest.mark.slow)])
def test_large_sparse_mapping_takes_no_memory_for_its_holes(rig, access, next_tier):
    job = rig.start_sea(python(f"""import mmap
f = open("sparse", "w+b"); f.truncate(1 << 30); os.pwrite(f.fileno(), b"x", 1 << 29)
m = mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_{access}); m.madvise(mmap.MADV_RANDOM)
assert sum(m[at] for at in range(0, 1 << 30, 1 << 17)) == ord("x"); pause()"""),
                        tiers=[f"{rig.ram}:2G", *[rig.disk] * next_tier]).reach_pause()
    assert bytes_in(rig.ram) < 16 * MIB
    job.resume().finish()
    assert (rig.base / "sparse").stat().st_size == 1 << 30 and bytes_in(rig.base) < 256 * MIB


def test_many_links_of_one_file_go_in_any_order(rig):
    job = rig.sea(python("""import random
open("f", "w").write("x"); names = [str(n) for n in range(20000)]
for name in names: os.link("f", name)
random.Random(1).shuffle(names)
for name in names[2:]: os.unlink(name)
print(os.stat("f").st_nlink, *names[:2])"""), DEFER)
    links, *left = job.out.split()
    assert links == "3" and trees.contents(rig.base) == dict.fromkeys(["f", *left], "x")


@pytest.mark.parametrize("wiped, status", [(".sea-*", 74), (".sea-*/files/*", 0)], ids=["everything", "files-only"])
def test_wiped_tier_gives_way_to_what_the_base_has(rig, wiped, status):
    rig.put("input", "input\n")
    job = rig.start_sea("""
        mkdir d; for name in read stat append mode moved linked d/below; do echo $name > $name; done
        ln -s read link; sea flush
        until in_tier input; do sleep 0.02; done; pause
        cat link input; stat -c %s stat; echo more >> append; chmod 600 mode; mv moved there; ln linked twin; ls d""",
                        prefetch("input")).reach_pause()
    trees.remove(*rig.ram.glob(wiped))
    assert job.resume().wait(status).out.split() == ["read", "input", "5", "below"]
    files = trees.contents(rig.base)
    assert (files["append"], files["there"], files["twin"]) == ("append\nmore\n", "moved\n", "linked\n")
    assert (rig.base / "mode").stat().st_mode & 0o777 == 0o600 and "lost with the tier" not in job.err
