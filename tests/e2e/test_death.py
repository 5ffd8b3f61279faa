"""However a run dies, no finished file is lost, none is seen in part, and newer work is never overwritten."""
import hashlib
import os
import signal
import time

import pytest
import trees
from rig import AT_ONCE, DEFER, OUTPUTS, wait_for

pytestmark = pytest.mark.sanitize


def dead_run(rig, script, policy=DEFER, **options):
    rig.start_sea(script + "; pause", policy, **options).reach_pause()
    rig.kill_everything()


def mover_of(rig, job):
    wait_for(lambda: len(rig.sea_processes()) == 2)
    [mover] = set(rig.sea_processes()) - {job.pid}
    return mover


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to-sea", "to-all"])
def test_sigterm_ends_the_job_and_saves_its_outputs(rig, send):
    rig.make_slow(1000, 100)
    job = rig.start_sea(OUTPUTS + "; pause", DEFER).reach_pause()
    assert not trees.files_in(rig.backing)
    send(job.pid, signal.SIGTERM)
    job.finish(128 + signal.SIGTERM)
    rig.assert_outputs_in(rig.backing)


def test_sigterm_starts_the_flush_even_if_the_job_lingers(rig):
    job = rig.start_sea(f"trap '' TERM; {OUTPUTS}; pause", DEFER).reach_pause()
    os.kill(job.pid, signal.SIGTERM)
    wait_for(lambda: len(list(rig.base.glob("out/*.txt"))) == 20)
    rig.assert_outputs_in(rig.base)
    job.resume().finish()


def test_deferred_files_travel_when_the_time_limit_is_near_and_not_before(rig):
    def start(name, seconds_left):
        return rig.start_sea(f"echo x > {name}; pause", DEFER,
                             env={"SLURM_JOB_END_TIME": str(int(time.time()) + seconds_left)}).reach_pause()

    jobs = [start("far", 86400), start("near", 20)]
    wait_for((rig.base / "near").exists)
    assert not (rig.base / "far").exists()
    for job in jobs:
        job.resume().finish()


@pytest.mark.parametrize("bytes_sent", [1, 2_000_000])
def test_sigkill_in_mid_flush_shows_no_partial_file_and_recover_finishes(rig, engine, bytes_sent):
    slow = rig.make_slow(1000, 4)
    rig.start_sea(OUTPUTS + "; sea flush", DEFER)
    wait_for(lambda: slow["bytes_written"] >= bytes_sent)
    rig.kill_everything()
    sums = dict(reversed(line.split()) for line in (rig.home / "sums").read_text().splitlines())
    arrived = [name for name in sums if (rig.backing / name).exists()]
    assert len(arrived) < len(sums)
    for name in arrived:
        assert hashlib.sha256((rig.backing / name).read_bytes()).hexdigest() == sums[name]
    slow["mb_per_s"] = 0
    for _ in range(2):
        rig.recover()
        rig.assert_outputs_in(rig.backing)
        assert trees.files_in(rig.backing) == sorted(sums) and not rig.tier_litter()


def test_recover_finishes_deletions_renames_links_and_modes_across_tiers(rig):
    for name in ("gone", "replaced", "dir/moved"):
        rig.put(name, "old")
    dead_run(rig, """rm gone; echo new > next; mv next replaced; echo x > dir/x; mv dir renamed; ln renamed/x twin
                     ln -s twin link; yes | head -c 3M > large; echo last > last; chmod 500 renamed""",
             tiers=[f"{rig.ram}:1M", rig.disk])
    rig.run(["sea", "recover", "--tier", rig.disk])
    assert trees.contents(rig.base) == {"replaced": "new\n", "renamed/moved": "old", "renamed/x": "x\n", "twin": "x\n",
                                        "link": "x\n", "large": "y\n" * (3 << 19), "last": "last\n"}
    assert (rig.base / "twin").samefile(rig.base / "renamed/x") and (rig.base / "link").is_symlink()
    assert (rig.base / "renamed").stat().st_mode & 0o777 == 0o500 and not rig.tier_litter()


def test_dead_run_is_pointed_out_with_its_cure(rig):
    dead_run(rig, "echo x > unsaved")
    assert [(run["state"], run["backlog"]["files"]) for run in rig.status()] == [("dead", 1)]
    assert f"sea recover --tier {rig.ram}" in rig.sea("echo x > next").err


def test_recover_leaves_a_live_run_alone(rig):
    job = rig.start_sea("echo early > f; pause; cached early; echo late >> f", DEFER).reach_pause()
    rig.recover()
    assert not trees.files_in(rig.base)
    job.resume().finish()
    assert trees.contents(rig.base) == {"f": "early\nlate\n"}


@pytest.mark.parametrize("existed", [False, True])
def test_recover_keeps_both_versions_of_a_file_that_has_changed_since(rig, existed):
    if existed:
        rig.put("result", "first\n")
    dead_run(rig, "echo crashed > next; mv next result")
    rig.put("result", "a later run's\n")
    assert "result" in rig.recover().err
    found = trees.contents(rig.base)
    assert found.pop("result") == "a later run's\n" and list(found.values()) == ["crashed\n"]


def test_recover_does_not_delete_a_file_that_has_changed_since(rig):
    rig.put("input", "first\n")
    dead_run(rig, "gzip input")
    rig.put("input", "a later run's\n")
    rig.recover()
    assert rig.shell("cat input; zcat input.gz").out == "a later run's\nfirst\n"


def test_input_outlasts_its_deletion_until_what_replaces_it_has_arrived(rig):
    rig.put("input", "irreplaceable\n")
    rig.start_sea("gzip input; echo x > marker; pause", AT_ONCE + '[[rule]]\nglob = "*.gz"\naction = "defer"\n')
    wait_for((rig.base / "marker").exists)
    rig.kill_everything()
    assert rig.shell("cat input || zcat input.gz").out == "irreplaceable\n"


def test_job_outlives_its_supervisor(rig):
    for name in "ab":
        rig.put(name, name)
    job = rig.start_sea("""echo early > early; cached early; pause
        mkdir d; mv a d/moved; rm b; cat early > late; mv late "$OUTSIDE/"; cp early last; : > ~/done""", DEFER)
    job.reach_pause()
    rig.kill(rig.sea_processes())
    job.resume()
    wait_for(lambda: (rig.home / "done").exists() or not rig.processes())
    assert (rig.home / "done").exists(), job.err
    wait_for(lambda: not rig.processes())
    rig.recover()
    assert trees.contents(rig.base) == {"early": "early\n", "last": "early\n", "d/moved": "a"}
    assert trees.contents(rig.outside) == {"late": "early\n"} and not rig.tier_litter()


@pytest.mark.parametrize("next_tier", [False, True])
def test_holder_of_a_file_that_moved_outlives_its_supervisor(rig, next_tier):
    job = rig.start_sea(["python3", "-c", """import os, signal, subprocess
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
with open("big", "wb", buffering=0) as held:
    held.write(b"first")
    subprocess.Popen("yes | head -c 20M | dd of=big bs=1M seek=1 conv=notrunc status=none; : > $PAUSE", shell=True)
    signal.sigwait([signal.SIGUSR1])
    held.write(b"second")
open(os.path.expanduser("~/done"), "w").close()"""], DEFER, tiers=[f"{rig.ram}:4M", *([rig.disk] * next_tier)])
    job.reach_pause()
    rig.kill(rig.sea_processes())
    os.killpg(job.pid, signal.SIGUSR1)
    wait_for(lambda: not rig.processes())
    assert (rig.home / "done").exists(), job.err
    rig.recover()
    content = (rig.base / "big").read_bytes()
    assert content.startswith(b"firstsecond\0") and len(content) == 21 << 20


def test_mover_that_dies_in_mid_flush_is_replaced(rig, engine):
    slow = rig.make_slow(1000, 4)
    job = rig.start_sea(OUTPUTS, DEFER)
    wait_for(lambda: slow["bytes_written"] > 0)
    rig.kill([mover_of(rig, job)])
    slow["mb_per_s"] = 0
    assert "mover has died" in job.finish().err
    rig.assert_outputs_in(rig.backing)
    assert len(trees.files_in(rig.backing)) == 20


def test_second_interrupt_leaves_the_rest_to_recover(rig):
    slow = rig.make_slow(1000, 1)
    job = rig.start_sea(OUTPUTS, DEFER)
    wait_for(lambda: slow["bytes_written"] > 0)
    os.kill(job.pid, signal.SIGINT)
    wait_for(lambda: "interrupt again" in job.err)
    os.kill(job.pid, signal.SIGINT)
    assert "sea recover" in job.finish(74).err
    slow["mb_per_s"] = 0
    wait_for(lambda: not rig.processes())
    rig.recover()
    rig.assert_outputs_in(rig.backing)


@pytest.mark.parametrize("wiped", [".sea-*", ".sea-*/files/*"], ids=["everything", "files-only"])
def test_wiped_tier_is_a_loud_error_and_never_a_deletion(rig, wiped):
    for name in ("input", "replaced"):
        rig.put(name, "irreplaceable")
    job = rig.start_sea("echo saved > saved; sea flush; gzip input; echo new > next; mv next replaced; pause", DEFER,
                        env={"SEA_PATIENCE": "2s"}).reach_pause()
    trees.remove(*rig.ram.glob(wiped))
    assert "input.gz" in job.resume().wait(74).err and "tier" in job.err
    rig.start(["sea", "recover", "--tier", rig.ram]).process.wait(60)
    assert trees.contents(rig.base) == {"input": "irreplaceable", "replaced": "irreplaceable", "saved": "saved\n"}


def test_only_copy_of_an_input_outlasts_its_rename_to_a_deferred_name(rig):
    rig.put("in", "irreplaceable\n")
    job = rig.start_sea("gzip in; pause; mv in.gz out.gz; echo x > marker; pause",
                        AT_ONCE + '[[rule]]\nglob = "out.gz"\naction = "defer"\n').reach_pause()
    wait_for(lambda: not (rig.base / "in").exists())
    job.resume()
    wait_for((rig.base / "marker").exists)
    rig.kill_everything()
    assert rig.shell("zcat in.gz || zcat out.gz").out == "irreplaceable\n"


def test_process_that_is_stopped_with_the_tables_lock_is_named(rig):
    job = rig.start_sea("echo x > f; echo $SEA_RUN; pause", DEFER).reach_pause()
    holder = rig.start(["stop_in_table", job.out.strip()])
    wait_for(lambda: f"kill -CONT {holder.pid}`" in job.err)
    assert f"process {holder.pid} (stop_in_table)" in rig.run(["sea", "status", "--tier", rig.ram], cwd=rig.home).err
    os.kill(holder.pid, signal.SIGCONT)
    holder.wait()
    assert job.resume().finish().err.count("kill -CONT") == 1
    assert trees.contents(rig.base) == {"f": "x\n"}
