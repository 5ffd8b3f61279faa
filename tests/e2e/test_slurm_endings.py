"""How jobs end under a real Slurm that kills whatever a batch script leaves behind.

Slurm's default, proctrack/cgroup, warns only the script and then does that. The tests leave control groups alone, and
get the same from proctrack/pgid with `scancel --batch`.
"""
import pytest
import trees
from rig import DEFER, needs_root, wait_for
from test_slurm import cluster, private_slurm, sbatch, wait_for_end  # noqa: F401 (cluster is a fixture)

pytestmark = needs_root
UNWARNED = "Slurm did not start Sea itself"
WORK = "echo done > result-${SLURM_PROCID}; touch ~/started-$SLURM_PROCID; sleep 500"


@pytest.fixture(name="configuration", scope="module")
def strict_slurm():
    yield from private_slurm("pgid")


def submit(rig, line, *options):
    (rig.home / "examples/script").write_text(f"#!/bin/bash\n{line}\n")
    return sbatch(rig, "script", "bash", "-c", WORK, options=options)


def cancel(rig, job, tasks=1):
    wait_for(lambda: len(list(rig.home.glob("started-*"))) == tasks)
    rig.run(["scancel", "--batch", "--signal=TERM", job])


def test_script_without_exec_is_told_so_and_has_flushed_before_it_is_killed(rig):
    job = submit(rig, 'sea run --tier "$RAM" -- "$@"; echo after')
    wait_for((rig.base / "result-0").exists)
    cancel(rig, job)
    log = wait_for_end(rig)
    assert log.count(UNWARNED) == 1 and "sea: flushed" not in log and rig.tier_litter(), "Sea was not killed"
    assert trees.contents(rig.base) == {"result-0": "done\n"}


@pytest.mark.parametrize("example, arguments", [("job.sbatch", []), ("array.sbatch", ["--array=1"])])
def test_example_script_is_warned_and_flushes(rig, example, arguments):
    cancel(rig, sbatch(rig, example, "bash", "-c", WORK, options=arguments))
    log = wait_for_end(rig)
    assert UNWARNED not in log and "sea: flushed 1 file" in log
    assert trees.contents(rig.base) == {"result-0": "done\n"}


@pytest.mark.slow
def test_example_with_tasks_outlives_its_warning_until_they_have_flushed(rig):
    job = sbatch(rig, "tasks.sbatch", "bash", "-c", WORK)
    cancel(rig, job, tasks=4)
    rig.run(["scancel", "--signal=TERM", f"{job}.0"])
    log = wait_for_end(rig)
    assert UNWARNED not in log and log.count("sea: flushed 2 files") == 2
    assert trees.files_in(rig.base) == [f"result-{task}" for task in range(4)]


def test_deadline_comes_from_the_controller(rig):
    submit(rig, f'unset SLURM_JOB_END_TIME; exec sea run --policy {rig.policy_file(DEFER)} -- "$@"', "--time=1")
    wait_for((rig.base / "result-0").exists)
    assert "RUNNING" in rig.run(["squeue", "-h", "-o", "%T"]).out


@pytest.mark.slow
def test_limit_that_is_cut_while_the_job_runs_is_followed(rig):
    job = submit(rig, f'SEA_LOG=debug exec sea run --policy {rig.policy_file(DEFER)} -- "$@"', "--time=3")
    log = rig.home / "slurm.out"
    wait_for(lambda: log.exists() and "seconds left" in log.read_text())
    assert trees.files_in(rig.base) == []
    rig.run(["scontrol", "update", f"JobId={job}", "EndTime=now+70"], user=0)
    wait_for((rig.base / "result-0").exists)
    assert "RUNNING" in rig.run(["squeue", "-h", "-o", "%T"]).out
