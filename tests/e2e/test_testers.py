"""stress-ng, fio and dbench check their own results, and say and leave the same under Sea as in a plain directory."""
import pytest
import testers
from comparison import MODES, compare
from rig import need

QUICK_STRESSORS = {"chmod", "dentry", "dir", "fallocate", "filename", "hdd", "msync", "rename", "utime"}
# Sea steps aside for these, which make a ring.
UNCACHED = {"io-uring", "io_uring"}


def cases(names, quick):
    return [pytest.param(name, mode, marks=[] if (name, mode) in quick else [pytest.mark.slow])
            for name in names for mode in MODES[1:]]


@pytest.mark.parametrize("name, mode", cases(sorted(testers.STRESSORS), {(name, "raced") for name in QUICK_STRESSORS}))
def test_stress_ng(rig, name, mode):
    need("stress-ng")
    job = compare(rig, testers.stress_ng(name), mode)
    if job.out.endswith("status 3\n") or "skipp" in job.out:
        pytest.skip(job.out)
    assert job.out == "status 0\n"
    assert name in UNCACHED or not job.stats["stepped_aside_for"]


@pytest.mark.parametrize("name, mode", cases(testers.FIO_ENGINES, {("psync", "tiny"), ("mmap", "raced")}))
def test_fio(rig, name, mode):
    need("fio")
    if name == "io_uring" and "yes" not in rig.doctor()["io_uring"][0].split(":")[0]:
        pytest.skip("this kernel refuses io_uring")
    job = compare(rig, "echo x > kept\n" + testers.fio(name), mode)
    assert name in UNCACHED or not job.stats["stepped_aside_for"]


@pytest.mark.parametrize("operations, clients, mode", [
    (6000, 1, "raced"), *(pytest.param(60000, 3, mode, marks=pytest.mark.slow) for mode in MODES)])
def test_dbench(rig, operations, clients, mode):
    need("dbench")
    assert "stopped early" not in compare(rig, testers.dbench(operations, clients), mode).out
