"""The summary says whether Sea helped, what still went to the base, and what would help."""
import json

import pytest
from rig import DEFER

PLAIN = {"SEA_VERBOSE": ""}
MANY_TEMPORARY = """python3 -c "
import os
for n in range(3000):
    open(f't{n}', 'w').close()
    os.remove(f't{n}')
open('result', 'w').write('x')" """


def lines(job):
    return [line for line in job.err.splitlines() if not line.startswith("sea: flushing ")]


@pytest.mark.sanitize
def test_verdict_comes_first_and_counts_the_requests_that_were_spared(rig):
    rig.make_slow(2000)
    job = rig.sea(MANY_TEMPORARY + "; sleep 0.2", env=PLAIN)
    assert lines(job)[0].startswith("sea: saved about") and "3,000 files (0 B) never had to travel" in lines(job)[0]
    assert lines(job)[1].startswith("sea: flushed 1 file") and len(lines(job)) <= 3
    assert job.stats["round_trip_seconds"] >= 0.002
    assert 0.3 < job.stats["seconds_saved"] / (3000 * 8 * job.stats["round_trip_seconds"]) < 1.1


def test_no_gain_is_claimed_for_a_job_that_only_computes_or_a_local_base(rig):
    assert "already on this node" in lines(rig.sea(MANY_TEMPORARY, env=PLAIN))[0]
    rig.make_slow(2000)
    job = rig.start_sea("sleep 0.2", env=PLAIN).wait()
    assert "saved about" not in job.err and (job.stats["seconds_saved"] or 0) <= 0


def test_large_temporary_file_counts_although_the_links_speed_is_unknown(rig):
    rig.make_slow(200)
    job = rig.sea("head -c 200M /dev/zero > t; sleep 0.2; rm t", DEFER)
    assert job.stats["base_bytes_a_second"] is None and "few of its uses" not in job.err


def test_quiet_leaves_only_warnings(rig):
    assert not rig.sea("echo x > f", arguments=["-q"]).err
    assert "killed by" in rig.sea("echo x > f; kill -KILL $$", status=137, arguments=["-q"]).err
    assert "wrote 1 file locally" in rig.sea("echo x > f", arguments=["-v"], env={**PLAIN, "SEA_QUIET": "1"}).err


def test_advice_is_stable_for_a_database_and_ends_once_it_is_taken(rig):
    rig.make_slow(1000)
    update = """python3 -c "
import sqlite3
base = sqlite3.connect('db')
base.execute('create table if not exists t(x)')
for n in range(10):
    base.execute('insert into t values(1)')
    base.commit()"; sleep 0.2"""
    rig.shell(update)
    job = rig.start_sea(update, env=PLAIN).wait()
    assert "since other jobs may share them" in lines(job)[1] and f"add --stable {rig.base}" in lines(job)[2]
    assert "--stable" not in rig.start_sea(update, arguments=["--stable", "."], env=PLAIN).wait().err


def test_advice_is_room_when_the_tiers_were_full(rig):
    rig.make_slow(2000)
    job = rig.sea("""python3 -c "
import mmap
file = open('mapped', 'w+b')
file.truncate(1 << 20)
held = mmap.mmap(file.fileno(), 0)
held.write(bytes(1 << 20))
for n in range(30):
    open(f'f{n}', 'w').close()" """, tiers=[f"{rig.ram}:1M"], env=PLAIN)
    assert "the tiers were full" in job.err and "add a --tier" in job.stats["advice"]
    job = rig.sea("for n in 1 2 3; do head -c 5M /dev/zero > large$n; done", tiers=[f"{rig.ram}:1M"], env=PLAIN)
    assert "the tiers were full" in job.err and "add a --tier" in job.stats["advice"]


def test_advice_is_defer_for_files_that_travelled_in_vain(rig):
    rig.make_slow(20000)
    job = rig.sea("for n in $(seq 8); do echo > t$n; done; sea flush; rm t?; echo > kept", env=PLAIN)
    assert "later removed 8 files" in job.err and "`defer`" in job.stats["advice"]


def test_history_tells_array_tasks_apart(rig):
    rig.put("job.sh", "echo > $1")
    for task in "1", "2":
        rig.sea(["bash", "job.sh", f"sub-0{task}"], env={
            "SLURM_JOB_ID": "8" + task, "SLURM_ARRAY_JOB_ID": "80", "SLURM_ARRAY_TASK_ID": task,
            "SEA_TIME_LIMIT": "unlimited"})
    rig.sea(["bash", "job.sh", "sub-03"])
    assert "bash job.sh [80_2]" in rig.run(["sea", "history"]).out
    assert [run["batch_job"] for run in json.loads(rig.run(["sea", "history", "--json"]).out)["runs"]] == [
        "80_1", "80_2", ""]


def test_doctor_lists_network_mounts_and_their_software(rig):
    rig.make_slow(5000)
    rig.put("env/bin/python", "")
    findings = rig.doctor(env={"CONDA_PREFIX": str(rig.base / "env"), "PYTHONPATH": str(rig.outside)})
    [line] = [each for each in findings["mount"] if each.startswith(f"{rig.base} ")]
    amount, unit = line.split()[-2:]
    assert unit == "s" or (unit == "ms" and float(amount) >= 5)
    assert [each.split(":")[0] for each in findings["software"]] == [f"{rig.base}/env (CONDA_PREFIX)"]
