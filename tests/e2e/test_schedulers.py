"""How Sea learns when its job will be killed. Scripts stand in for the schedulers' commands."""
import os
import re
import signal
import time

import pytest
import trees
from rig import DEFER, wait_for

NEAR = "the job's time limit is near"
UNWARNED = "Slurm did not start Sea itself"
SLURM = {"SLURM_JOB_ID": "70"}
LSF = {"LSB_JOBID": "70", "LSB_BATCH_JID": "70[3]"}
PBS = {"PBS_JOBID": "70.server"}
GRID_ENGINE = {"JOB_ID": "70", "QUEUE": "all.q", "SGE_JOB_SPOOL_DIR": "/spool/n/active_jobs/70.1"}
QSTAT_F = "Job Id: 70.server\n    job_state = R\n"
QSTAT_J = "job_number:                 70\nenv_list:                   h_rt=1\n"


class Scheduler:
    """A directory of commands that note how they were called."""

    def __init__(self, rig, variables, **answers):
        self.rig, self.directory = rig, rig.directory(f"scheduler-{next(rig.serials)}")
        self.env = {**variables, "PATH": f"{self.directory}:{rig.env['PATH']}", "SEA_LOG": "debug"}
        for command, text in answers.items():
            self.answer(command, text)

    def install(self, command, script):
        (self.directory / command).write_text(f'#!/bin/sh\necho {command} "$@" >> {self.directory}/calls\n{script}\n')
        (self.directory / command).chmod(0o755)

    def answer(self, command, text):
        self.install(command, f"cat << 'END'\n{text}\nEND")

    def calls(self):
        return (self.directory / "calls").read_text().splitlines() if (self.directory / "calls").exists() else []

    def start(self, name="result", **options):
        return self.rig.start_sea(f"echo x > {name}; pause", DEFER, env=self.env, **options).reach_pause()


def heard_by(job):
    """The seconds left, or None for no limit, from each answer so far."""
    return [int(left) if left else None
            for left in re.findall(r"the job has (?:(-?\d+) seconds left|no time limit)", job.err)]


ANSWERS = [
    (SLURM, {"squeue": "71 0:10\n70 2-03:04:05"}, "squeue -h -j 70 -o %A %L", 183845),
    (SLURM, {"squeue": "70 0:50"}, "squeue", 50),
    (SLURM, {"squeue": "70 INVALID"}, "squeue", 0),
    (SLURM, {"squeue": "70 UNLIMITED"}, "squeue", None),
    (LSF, {"bjobs": "47:59 L"}, "bjobs -noheader -o time_left 70[3]", 172740),
    (LSF, {"bjobs": "0:1 L"}, "bjobs", 60),
    (LSF, {"bjobs": "0:1 E"}, "bjobs", None),
    (LSF, {"bjobs": "-"}, "bjobs", None),
    (PBS, {"qstat": QSTAT_F + "    Resource_List.walltime = 01:00:00\n    Walltime.Remaining = 40"},
     "qstat -f 70.server", 40),
    (PBS, {"qstat": QSTAT_F + "    resources_used.walltime = 99:00:00\n    Resource_List.walltime = 100:00:00"},
     "qstat", 3600),
    (PBS, {"qstat": QSTAT_F + "    Resource_List.walltime = 00:00:55"}, "qstat", 55),
    (PBS, {"qstat": QSTAT_F}, "qstat", None),
    (GRID_ENGINE, {"qstat": QSTAT_J + "hard resource_list:         h_vmem=1G,h_rt=7200,s_rt=7000",
                   "qconf": "s_rt   INFINITY\nh_rt   48:00:00"}, "qstat -j 70", 7000),
    (GRID_ENGINE, {"qstat": QSTAT_J, "qconf": "s_rt   INFINITY\nh_rt   00:00:55"}, "qstat", 55),
]


def test_each_scheduler_is_asked_once_and_files_travel_only_if_its_limit_is_near(rig):
    schedulers = [Scheduler(rig, variables, **answers) for variables, answers, _, _ in ANSWERS]
    jobs = [scheduler.start(index) for index, scheduler in enumerate(schedulers)]
    for job, scheduler, (_, answers, call, left) in zip(jobs, schedulers, ANSWERS):
        wait_for(lambda: heard_by(job))
        assert heard_by(job)[0] == (None if left is None else pytest.approx(left, abs=30)), answers
        assert scheduler.calls()[0].startswith(call) and len(scheduler.calls()) == len(answers)
    near = sorted(str(index) for index, case in enumerate(ANSWERS) if case[3] is not None and case[3] <= 60)
    wait_for(lambda: set(near) <= set(trees.files_in(rig.base)))
    assert trees.files_in(rig.base) == near
    for job in jobs:
        job.resume().finish()


@pytest.mark.slow
def test_limit_counts_from_the_start_of_the_batch_script(rig):
    scheduler = Scheduler(rig, PBS, qstat=QSTAT_F + "    Resource_List.walltime = 01:00:00")
    job = scheduler.start(launcher=["bash", "-c", 'sleep 3; "$@"; exit $?', "script"])
    wait_for(lambda: heard_by(job))
    assert heard_by(job)[0] <= 3600 - 4  # the sleep and the pause before the question, less a rounding
    job.resume().finish()


def test_command_that_hangs_fails_or_is_missing_does_not_hold_the_job(rig):
    hung, failing, missing = Scheduler(rig, SLURM), Scheduler(rig, PBS), Scheduler(rig, LSF)
    hung.install("squeue", "sleep 1000")
    failing.install("qstat", "echo 'qstat: cannot connect' >&2; exit 1")
    missing.install("bjobs", "exit 127")
    jobs = [scheduler.start(index) for index, scheduler in enumerate((hung, failing, missing))]
    wait_for(lambda: hung.calls() and all("give --time-limit" in job.err for job in jobs[1:]))
    for job in jobs:
        assert "cannot connect" not in job.resume().finish().err
    assert trees.files_in(rig.base) == ["0", "1", "2"]
    wait_for(lambda: rig.processes() == [])


@pytest.mark.slow
def test_changed_limit_is_followed(rig):
    def start(name, seconds_left, answer):
        end = {"SLURM_JOB_END_TIME": str(int(time.time()) + seconds_left)}
        return Scheduler(rig, {**SLURM, **end}, squeue=answer).start(name)

    jobs = [start("extended", 100, "70 1:00:00"), start("shortened", 180, "70 0:30")]
    wait_for((rig.base / "shortened").exists)
    time.sleep(15)  # past the moment at which the first limit would have started the flush
    assert heard_by(jobs[0]) and trees.files_in(rig.base) == ["shortened"]
    for job in jobs:
        job.resume().finish()


@pytest.mark.parametrize("arguments, env", [
    (["--time-limit", "45s"], {"SEA_TIME_LIMIT": "2d"}), ([], {"SEA_TIME_LIMIT": "0:00:45"}),
    ([], {**PBS, "PBS_WALLTIME": "45"})])
def test_limit_that_needs_no_question(rig, arguments, env):
    job = rig.start_sea("echo x > result; pause", DEFER, arguments=arguments, env=env).reach_pause()
    wait_for((rig.base / "result").exists)
    assert NEAR in job.resume().finish().err


@pytest.mark.parametrize("limit, is_near", [
    ("90m", False), ("1h30m", False), ("1.5 hours", False), ("2D", False), ("1:30:00", False), ("2-00:00:00", False),
    ("0-1", False), ("0-0:2", False), ("unlimited", False), ("0-0:0:50", True), ("0h0m50s", True), ("0.0005d", True)])
def test_forms_of_time_limit(rig, limit, is_near):
    assert (NEAR in rig.sea("echo > a; sea flush", arguments=["--time-limit", limit]).err) == is_near


@pytest.mark.parametrize("limit, fault", [
    ("90", "different times"), ("1:30", "different times"), ("0", "less than a second"), ("soon", "not a length"),
    ("-5m", "not a length"), ("1h30", "not a length"), ("1:2:3:4", "not a length"), ("9" * 30 + "h", "not a length")])
def test_bad_time_limit_is_refused_with_the_cure(rig, limit, fault):
    for origin, words, env in (("--time-limit", [f"--time-limit={limit}"], {}),
                               ("SEA_TIME_LIMIT", [], {"SEA_TIME_LIMIT": limit})):
        error = rig.run(["sea", "run", *words, "--", "touch", "ran"], 125, env=env).err
        assert f"{origin} is '{limit}'" in error and fault in error and "1:30:00" in error
    assert trees.files_in(rig.base) == []


@pytest.mark.parametrize("scheduler, number", [
    (LSF, signal.SIGINT), (LSF, signal.SIGUSR2), (GRID_ENGINE, signal.SIGUSR1), (GRID_ENGINE, signal.SIGUSR2),
    (SLURM, signal.SIGUSR2), ({**LSF, "PMIX_RANK": "0", "SEA_NODES": "apart"}, signal.SIGINT)])
def test_schedulers_warning_starts_the_flush_and_reaches_the_job(rig, scheduler, number):
    job = rig.start_sea(f"trap 'touch ~/warned' {int(number)}; echo x > result; pause", DEFER,
                        env={**scheduler, "SEA_TIME_LIMIT": "unlimited"}).reach_pause()
    os.kill(job.pid, number)
    wait_for(lambda: (rig.base / "result").exists() and (rig.home / "warned").exists())
    job.resume().finish()


def test_the_same_signal_outside_a_batch_job_is_only_passed_on(rig):
    job = rig.start_sea("trap 'touch ~/warned' USR1; echo x > result; pause", DEFER).reach_pause()
    os.kill(job.pid, signal.SIGUSR1)
    wait_for((rig.home / "warned").exists)
    assert trees.files_in(rig.base) == []
    job.resume().finish()


def batch_script(last_line):
    return ["bash", "-c", f"export SLURM_JOB_ID=70 SLURM_TASK_PID=$$ SEA_TIME_LIMIT=unlimited; {last_line}", "script"]


def test_script_with_exec_keeps_its_delay_and_one_without_gives_it_up(rig):
    safe = rig.start_sea("pause; echo x > safe; pause", launcher=batch_script('exec "$@"')).reach_pause()
    exposed = rig.start_sea("pause; echo x > exposed; pause", launcher=batch_script('"$@"; exit $?')).reach_pause()
    for job in (safe, exposed):
        job.resume().reach_pause()
    wait_for((rig.base / "exposed").exists)
    assert trees.files_in(rig.base) == ["exposed"]
    assert UNWARNED not in safe.resume().finish().err
    assert exposed.resume().finish().err.count(UNWARNED) == 1 and "exec sea run" in exposed.err


def test_delay_that_the_user_gave_stands_without_exec(rig):
    job = rig.sea("echo x > t; sleep 0.3; rm t", '[flush]\ndelay = "1h"\n', launcher=batch_script('"$@"; exit $?'))
    assert UNWARNED in job.err and job.stats["files_never_sent"] == 1
