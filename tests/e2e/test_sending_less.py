"""Narrowed arrays, partial prefetch, holes, and files that only grow."""
import json

import pytest
from rig import AT_ONCE, wait_for

numpy = pytest.importorskip("numpy")
MIB = 1 << 20
NARROW = AT_ONCE + '[[rule]]\nglob = "out/**"\nnarrow = "float16"\n'
OFTEN = '[flush]\ncheckpoint = "100ms"\n'


def put_arrays(rig, **arrays):
    for name, array in arrays.items():
        numpy.save(rig.home / name, array)
        rig.own(rig.home / f"{name}.npy")


@pytest.mark.sanitize
def test_arrays_equal_numpys_own_conversion(rig):
    bits = numpy.random.default_rng(1).integers(0, 1 << 32, 1_500_000, dtype="u4").view("f4")
    halves = numpy.arange(0x7bff, dtype="u2").view("f2").astype("f4")
    arrays = {"any": bits[~(abs(bits) >= 65520)], "ties": (halves[1:] + halves[:-1]) / 2, "one": numpy.float32(0.1),
              "turned": numpy.asfortranarray(halves[:600].reshape(20, 30), ">f4"), "none": numpy.zeros((0, 3), "f4"),
              "endless": numpy.array([numpy.inf, -numpy.inf, 0], "f4")}
    put_arrays(rig, **arrays)
    job = rig.sea("mkdir out; cp ~/*.npy out; sea flush; wc -c < out/any.npy; cmp out/any.npy ~/any.npy", NARROW)
    with numpy.errstate(all="ignore"):
        for name, array in arrays.items():
            got, expected = numpy.load(rig.base / f"out/{name}.npy"), array.astype(array.dtype.str[0] + "f2")
            assert got.shape == expected.shape and got.tobytes() == expected.tobytes(), name
    saved = job.stats["saved"]["narrowing"]
    assert saved["files"] == 6 and saved["bytes"] == sum(array.nbytes for array in arrays.values()) // 2
    assert saved["largest_error"] == 16 and "the largest error is 16" in job.err


def test_what_cannot_be_narrowed_is_flushed_unchanged_with_a_warning(rig):
    put_arrays(rig, large=numpy.float32([1, 65520]), tiny=numpy.float32([1e-7]), double=numpy.ones(4),
               fields=numpy.zeros(2, [("descr", "<f4")]), cut=numpy.ones(9, "f4"))
    job = rig.sea("truncate -s -4 ~/cut.npy; echo text > ~/text.npy; mkdir out; cp ~/*.npy out", NARROW)
    for path in rig.home.glob("*.npy"):
        assert (rig.base / "out" / path.name).read_bytes() == path.read_bytes()
        assert f"{path.name} is flushed unchanged" in job.err


@pytest.mark.parametrize("then, name, narrowed", [
    ("chmod 600 out/a.npy", "out/a.npy", True),
    ("mv out/a.npy b.npy", "b.npy", False),
    ("mv out kept", "kept/a.npy", False),
    ("busybox cmp out/a.npy ~/a.npy", "out/a.npy", False),
    ("for n in $(seq 9); do head -c 1M /dev/zero > $n.tmp; done", "out/a.npy", None),
])
def test_job_keeps_full_precision_wherever_the_file_goes(rig, then, name, narrowed):
    rig.pass_through_for_busybox()
    put_arrays(rig, a=numpy.linspace(0, 1, 500_000, dtype="f4"))
    rig.sea(f"mkdir out; cp ~/a.npy out; sea flush; {then}; cmp {name} ~/a.npy", NARROW + 'action = "move"\n'
            '[[rule]]\nglob = "*.tmp"\naction = "scratch"\n', tiers=[f"{rig.ram}:6M"])
    assert narrowed is None or numpy.load(rig.base / name).dtype == ("f2" if narrowed else "f4")


def test_job_keeps_full_precision_when_another_node_touches_the_file(rig):
    put_arrays(rig, a=numpy.ones(99, "f4"))
    job = rig.start_sea("mkdir out; cp ~/a.npy out; sea flush; pause; sleep 1.6; cmp out/a.npy ~/a.npy", NARROW)
    job.reach_pause()
    (rig.base / "out/a.npy").touch()
    job.resume().finish()


def test_learned_ranges_fetch_little_and_other_reads_are_right(rig):
    slow = rig.make_slow(200)
    for n in range(4):
        rig.put(f"in/{n}.nii", "").write_bytes(bytes([n]) * (8 * MIB - 1) + b"E")
    script = "sleep .3; for f in in/*; do head -c 348 $f; dd if=$f bs=256K skip=8 count=1 status=none; done | cksum"
    rig.run(["sea", "trace", "-o", rig.home / "trace", "--", "bash", "-c", script], cwd=rig.backing)
    policy = rig.run(["sea", "policy", "learn", rig.home / "trace"]).out
    assert 'ranges = ["0-4K", "2M-2304K"]' in policy
    job = rig.start_sea(script, policy.replace("version = 1", "")).wait()
    assert job.stats["saved"]["ranges"]["bytes_fetched"] == 4 * 260 * 1024 <= slow["bytes_read"] < 2 * MIB
    assert job.out == rig.shell(script, cwd=rig.backing).out
    assert rig.start_sea("sleep .1; tail -c 1 in/3.nii", policy.replace("version = 1", "")).wait().out == "E"
    simulated = rig.run(["sea", "policy", "simulate", "--json", "--policy", rig.policy_file(policy.replace(
        "version = 1", "")), "--latency", "2ms", "--bandwidth", "100M", rig.home / "trace"])
    assert json.loads(simulated.out)["with_sea"]["bytes_saved"] == job.stats["saved"]["bytes"]


def test_holes_do_not_travel(rig):
    slow = rig.make_slow()
    job = rig.sea("echo a > f; truncate -s 1G f; echo b >> f")
    assert slow["bytes_written"] < MIB and job.stats["saved"]["holes"]["bytes"] > 1023 * MIB
    assert (rig.backing / "f").stat().st_size == 1024 * MIB + 2


@pytest.mark.sanitize
@pytest.mark.parametrize("meddling, only_grew", [
    ("", True), ("printf meddled | dd of=log bs=1 seek=5000 conv=notrunc status=none", False), ("ln log twin", False)])
def test_open_file_that_only_grew_sends_only_its_new_part(rig, meddling, only_grew):
    slow = rig.make_slow()
    job = rig.sea("exec 3> log; head -c 8M /dev/urandom >&3; sea flush\n"
                  f"{meddling}\nseq 999 >&3; sea flush; seq 99 >&3; cp log ~")
    assert (rig.backing / "log").read_bytes() == (rig.home / "log").read_bytes()
    assert (slow["bytes_written"] < 9 * MIB) == only_grew == (job.stats["saved"]["growth"]["bytes"] >= 16 * MIB)


def test_closed_file_that_grows_is_still_replaced_whole(rig):
    job = rig.sea("head -c 2M /dev/urandom > log; sea flush; echo more >> log")
    assert job.stats["saved"]["growth"]["bytes"] == 0


def test_death_while_extending_is_recovered_under_the_same_name(rig):
    slow = rig.make_slow()
    job = rig.start_sea("exec 3> log; head -c 2M /dev/urandom >&3; sea flush; pause; head -c 80M /dev/zero >&3\n"
                        "cp log ~; pause", OFTEN).reach_pause()
    slow["mb_per_s"] = 20
    job.resume()
    wait_for(lambda: (rig.backing / "log").stat().st_size > 3 * MIB and job.pause_file.exists())
    rig.kill_everything()
    slow["mb_per_s"] = 0
    rig.recover()
    assert [path.name for path in rig.backing.iterdir()] == ["log"]
    assert (rig.backing / "log").read_bytes() == (rig.home / "log").read_bytes()
