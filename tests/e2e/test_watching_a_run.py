"""A run can be followed and flushed from outside, and its logs from another node."""
import json
import os
import pty
import re

import pytest
from rig import DEFER, wait_for

JOB = {"SLURM_JOB_ID": "4100000009", "SLURM_ARRAY_JOB_ID": "4100000007", "SLURM_ARRAY_TASK_ID": "2",
       "SEA_TIME_LIMIT": "unlimited"}
# A tenth of this is how often a log is sent.
QUICK = '[flush]\ndelay = "0.2s"\ncheckpoint = "3s"\n'


def test_run_is_named_by_its_id_process_or_job(rig):
    job = rig.start_sea("echo x > f; pause", DEFER, env=JOB).reach_pause()
    other = rig.start_sea("pause").reach_pause()
    [run] = [run for run in rig.status() if run["pid"] == job.pid]
    for name in run["id"], str(job.pid), "4100000007_2", "4100000007", run["directory"]:
        assert [each["pid"] for each in json.loads(rig.run(["sea", "status", name, "--json"]).out)["runs"]] == [job.pid]
    assert run["id"] in rig.run(["sea", "status", "nosuch"], 2).err
    assert "in job 4100000007_2" in rig.run(["sea", "status", run["id"]]).out
    other.resume().wait()


@pytest.mark.sanitize
def test_flush_from_outside(rig):
    job = rig.start_sea("mkdir out; echo 1 > out/a; echo 2 > out/b; pause", DEFER).reach_pause()
    rig.run(["sea", "flush", "--run", str(job.pid), "out/a"])
    assert os.listdir(rig.base / "out") == ["a"]
    assert "No such file" in rig.run(["sea", "flush", "--run", str(job.pid), "out/c"], 2).err
    rig.run(["sea", "flush", "--run", str(job.pid)], cwd=rig.home)
    assert (rig.base / "out/b").read_text() == "2\n"
    rig.kill_everything()
    assert "sea recover" in rig.run(["sea", "flush", "--run", str(job.pid)], 74, env={"SEA_TIER": str(rig.ram)}).err


@pytest.mark.sanitize
def test_watch_shows_the_growing_file_first_and_ends_with_the_run(rig):
    job = rig.start_sea("""head -c 30M /dev/zero > still; exec 3> $'grow\\ning'
        (while [ ! -e ~/stop ]; do head -c 9K /dev/zero >&3; sleep 0.1; done) & pause; wait""", DEFER).reach_pause()
    watch = rig.start(["sea", "status", "--watch", str(job.pid)])
    wait_for(lambda: re.search(r"rates .*\n  files .*\+.*/s  grow\\x0aing\n +30.0 MiB +still\n", watch.out))
    (rig.home / "stop").touch()
    job.resume().finish()
    assert watch.wait().out.endswith("The run has ended.\n") and "\033" not in watch.out


def test_watch_redraws_a_terminal(rig):
    job = rig.start_sea("echo x > f; pause", DEFER).reach_pause()
    ours, theirs = pty.openpty()
    rig.start(["sea", "status", "--watch", str(job.pid)], stdout=theirs)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        shown = b""
        while shown.count(b"\033[J") < 2:
            shown += screen.read(4096)
    assert shown.count(b"\033[H") >= 2 and b"rates" in shown


def test_prometheus_has_the_figures_of_the_json(rig):
    tier = rig.directory('a "quoted\\ tier')
    job = rig.start_sea("head -c 1M /dev/zero > f; echo > g; sea flush g; pause", DEFER, tiers=[tier]).reach_pause()
    wait_for(lambda: rig.status()[0]["backlog"]["bytes"] == 1 << 20)
    samples, typed = {}, set()
    for line in rig.run(["sea", "status", "--prometheus", str(job.pid)]).out.splitlines():
        if line.startswith("# TYPE"):
            typed.add(line.split()[2])
        elif not line.startswith("# HELP"):
            name, _, value = re.fullmatch(r'(\w+)\{(\w+="(?:[^"\\]|\\["\\])*",?)+\} (\d+)', line).groups()
            samples[name] = samples.get(name, 0) + int(value)
    assert set(samples) == typed
    assert (samples["sea_runs"], samples["sea_backlog_bytes"], samples["sea_flushed_files_total"]) == (1, 1 << 20, 1)


@pytest.mark.parametrize("script", [
    "exec > log; echo one; pause; echo two; pause; echo three",
    "echo -n o > log; sleep 0.02; echo ne >> log; pause; echo two >> log; pause; echo three >> log"],
    ids=["held open", "appended to"])
def test_log_grows_in_place(rig, script):
    log = rig.base / "log"
    job = rig.start_sea(script, QUICK).reach_pause()
    wait_for(lambda: log.exists() and log.read_text() == "one\n")
    with open(log) as follower:
        assert follower.read() == "one\n"
        job.resume().reach_pause()
        wait_for(lambda: log.read_text() == "one\ntwo\n")
        job.resume().finish()
        assert follower.read() == "two\nthree\n"


@pytest.mark.slow
def test_only_text_is_sent_early(rig):
    job = rig.start_sea("exec 3> image 4> log; head -c 4K /dev/zero >&3; echo one >&4; pause",
                        '[flush]\ndelay = "1s"\ncheckpoint = "40s"\n').reach_pause()
    wait_for((rig.base / "log").exists)
    assert not (rig.base / "image").exists()
    job.resume().finish()


def test_closed_file_that_is_written_anew_is_replaced_whole(rig):
    log = rig.base / "log"
    job = rig.start_sea("echo one > log; echo two >> log; sea flush; pause; printf 'one\\ntwo\\nthree\\n' > log", QUICK)
    job.reach_pause()
    with open(log) as earlier:
        job.resume().finish()
        assert (earlier.read(), log.read_text()) == ("one\ntwo\n", "one\ntwo\nthree\n")
