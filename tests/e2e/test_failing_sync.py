"""A base that cannot sync is no error. One that loses a write is, for as long as anything is left of the run."""
from pathlib import Path

import pytest
import trees
from rig import AT_ONCE, need, rule, wait_for

LARGE = 70 << 20  # more than the mover writes between two syncs


def failing_sync(rig, error, *only):
    """The options for a run in which fsync fails. strace sees it only on the engine that makes plain system calls."""
    need("strace")
    return {"launcher": ["strace", "-f", "-o", rig.home / "calls", "-e", "trace=fsync", "-e",
                         f"inject=fsync:error={error}", *only],
            "env": {"SEA_ENGINE": "threads", "SEA_PATIENCE": "2s", **rig.under_ptrace}}


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@pytest.mark.parametrize("successor", ["mover", "recovery"])
def test_lost_write_is_remembered_after_the_mover_that_saw_it_has_died(rig, successor):
    rig.put("input", "irreplaceable")
    # The kernel reports a lost write once. Here the error ends when the file leaves its first name.
    job = rig.start_sea("echo x > local; gzip < input > first.gz; rm input; pause; mv first.gz input.gz; pause",
                        AT_ONCE + rule("*.gz", "direct"), **failing_sync(rig, "EIO", "-P", rig.base / "first.gz"))
    wait_for(lambda: "may be incomplete" in job.err)
    job.reach_pause().resume().reach_pause()
    if successor == "mover":
        ours = rig.sea_processes()
        rig.kill([pid for pid in ours if parent_of(pid) in ours])
        wait_for(lambda: "mover has died" in job.err)
        job.resume().wait(74)
    else:
        rig.kill_everything()
        rig.recover(74)
    assert (rig.base / "input").read_text() == "irreplaceable"


FLUSHES = {
    "small": ("echo x > out/f", "", "out/f"),
    "empty": ("touch out/f", "", "out/f"),
    "large": (f"yes | head -c {LARGE} > out/f", "", "out/f"),
    "extended": ("exec 3> out/f; yes | head -c 2M >&3; sea flush; echo x >&3; sea flush", "", "out/f"),
    "in-place": ("echo x > out/f", rule("out/f", "direct"), "out/f"),
    "packed": ("echo x > out/f", rule("out", "pack"), "out.tar.zst"),
    "packed-large": (f"head -c {LARGE} /dev/urandom > out/f", rule("out", "pack"), "out.tar.zst"),
    "narrowed-large": (f"""python3 -c 'import numpy; numpy.save("out/f", numpy.ones({LARGE // 2}, "f4"))'""",
                       '[[rule]]\nglob = "out/**"\nnarrow = "float16"\n', "out/f.npy"),
    "stray": ("echo x > ~/a; (cd out; copy_unmarked ~/a f)", rule("**", "defer"), "out/f"),
}


@pytest.mark.parametrize("flush", FLUSHES)
def test_base_that_has_no_fsync_gets_every_kind_of_flush(rig, flush):
    script, policy, output = FLUSHES[flush]
    if "numpy" in script:
        pytest.importorskip("numpy")
    rig.put("old/input", "given")
    rig.sea(f"echo x > local; mkdir out; {script}; rm -r old", policy, tiers=[f"{rig.ram}:512M"],
            **failing_sync(rig, "EINVAL"))
    assert "INJECTED" in (rig.home / "calls").read_text()
    assert trees.files_in(rig.base) == ["local", output]
