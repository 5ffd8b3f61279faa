"""When the base fails or hangs, Sea retries, keeps the local files, and says what to do."""
import errno
import os

import pytest
import trees
from rig import AT_ONCE, DEFER, OUTPUTS, wait_for

pytestmark = pytest.mark.sanitize
IMPATIENT = {"SEA_PATIENCE": "700ms"}


@pytest.mark.parametrize("fault", ["ENOSPC", "EDQUOT", "EIO", "ESTALE"])
def test_lasting_fault_is_reported_and_nothing_is_lost(rig, engine, fault):
    slow = rig.make_slow()
    for name in ("earlier", "input"):
        rig.put(name, "version one")
    slow["write_errno"] = getattr(errno, fault)
    job = rig.sea(OUTPUTS + "; echo two > next; mv next earlier; gzip input", status=74, env=IMPATIENT)
    assert os.strerror(getattr(errno, fault)) in job.err and f"sea recover --tier {rig.ram}" in job.err
    assert f"{rig.base}/earlier" in job.err
    assert trees.contents(rig.backing) == {"earlier": "version one", "input": "version one"}
    slow["write_errno"] = 0
    rig.recover()
    rig.assert_outputs_in(rig.backing)
    assert rig.shell("cat earlier; zcat input.gz; ls -A", cwd=rig.backing).out == \
        "two\nversion oneearlier\ninput.gz\nout\n"
    assert not rig.tier_litter()


def test_failure_is_never_hidden_from_flush_recover_or_the_jobs_own_status(rig):
    slow = rig.make_slow()
    slow["write_errno"] = errno.EDQUOT
    job = rig.sea("echo x > f; sea flush || echo $?; exit 3", status=3, env=IMPATIENT)
    assert job.out == "74\n" and "sea recover" in job.err
    assert os.strerror(errno.EDQUOT) in rig.recover(74, env=IMPATIENT).err
    slow["write_errno"] = 0
    rig.recover()
    assert trees.contents(rig.backing) == {"f": "x\n"}


@pytest.mark.parametrize("until", ["running", "flushing"])
def test_passing_fault_is_retried(rig, engine, until):
    slow = rig.make_slow()
    slow["write_errno"] = errno.EIO
    job = rig.start_sea(OUTPUTS + "; pause", AT_ONCE).reach_pause()
    if until == "flushing":
        job.resume()
    wait_for(lambda: (run := rig.status()[0])["state"] == until and os.strerror(errno.EIO) in str(run["last_error"]))
    slow["write_errno"] = 0
    if until == "running":
        wait_for((rig.backing / "out/20.txt").exists)
        job.resume()
    job.finish()
    rig.assert_outputs_in(rig.backing)
    assert len(trees.files_in(rig.backing)) == 20


def test_hung_base_does_not_hold_the_run_for_ever(rig, engine):
    slow = rig.make_slow()
    job = rig.start_sea(OUTPUTS + "; cd /; pause", DEFER, env=IMPATIENT).reach_pause()
    slow["hang"] = 1
    assert "hung" in job.resume().finish(74).err and "sea recover" in job.err
    slow["hang"] = 0
    wait_for(lambda: rig.status()[0]["state"] == "dead")
    rig.recover()
    rig.assert_outputs_in(rig.backing)
    assert len(trees.files_in(rig.backing)) == 20


def test_job_keeps_writing_and_status_answers_while_the_base_hangs(rig, engine):
    slow = rig.make_slow(0, 2)
    job = rig.start_sea(f"exec 3> log; {OUTPUTS}; cd /; pause; seq 100000 >&3; pause", AT_ONCE).reach_pause()
    slow["hang"] = 1
    job.resume().reach_pause()
    assert rig.status()[0]["backlog"]["files"] > 0
    slow["hang"] = slow["mb_per_s"] = 0
    job.resume().finish()
    rig.assert_outputs_in(rig.backing)
    assert len((rig.backing / "log").read_text().splitlines()) == 100000


def test_directory_that_became_unwritable_holds_back_only_its_own_files(rig):
    rig.put("closed/earlier", "")
    job = rig.start_sea("echo 1 > closed/f; echo 2 > free; pause", DEFER, env=IMPATIENT).reach_pause()
    (rig.base / "closed").chmod(0o555)
    assert "closed/f" in job.resume().finish(74).err and os.strerror(errno.EACCES) in job.err
    assert trees.files_in(rig.base) == ["closed/earlier", "free"]
    (rig.base / "closed").chmod(0o755)
    rig.recover()
    assert (rig.base / "closed/f").read_text() == "1\n"
