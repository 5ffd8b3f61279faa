"""The epilog on its own. test_slurm_wiping.py has Slurm start it."""
import fcntl
import os
import pwd

import pytest
import trees
from rig import DEFER, GROUP, USER, needs_root, wait_for

pytestmark = needs_root
WORK = "echo $1 > $1; pause"


@pytest.fixture(name="epilog")
def epilog_by_hand(rig):
    """Starts it as Slurm does, where the only runs in /dev/shm and /tmp are the test's and the user has a home."""
    user = pwd.getpwuid(USER)
    (rig.root / "passwd").write_text(f"{user.pw_name}:x:{USER}:{GROUP}::{rig.home}:/bin/sh\n")
    apart = f"""mount --bind {rig.root}/passwd /etc/passwd; mount -t tmpfs tmpfs /tmp; mkdir /tmp/shm
                mount -t tmpfs tmpfs /tmp/shm; mkdir /tmp/shm/{rig.ram.name}
                mount --bind {rig.ram} /tmp/shm/{rig.ram.name}; mount --rbind /tmp/shm /dev/shm; exec "$@" """
    if rig.start(["unshare", "--mount", "sh", "-ec", apart, "-", "true"], user=0).process.wait() != 0:
        pytest.skip("this machine refuses mount name spaces")

    def start(*options, **variables):
        job = {"SLURM_JOB_ID": "7", "SLURM_JOB_UID": str(USER), "SLURM_JOB_GID": str(GROUP), **variables}
        return rig.start(["unshare", "--mount", "sh", "-ec", apart, "-", rig.prefix.library.parent / "slurm/epilog",
                          "--tier", rig.ram, *options], user=0, env=job)
    return start


def killed_run(rig, name):
    rig.start_sea(f"set -- {name}; {WORK}", DEFER).reach_pause()
    rig.kill_everything()


def test_files_are_saved_as_their_user_who_is_told(rig, epilog):
    killed_run(rig, "a")
    said = epilog().wait().out
    assert trees.contents(rig.base) == {"a": "a\n"} and (rig.base / "a").stat().st_uid == USER
    log = rig.home / ".local/state/sea/epilog.log"
    assert said.startswith("job 7: ") and said in log.read_text() and log.stat().st_uid == USER
    assert rig.tier_litter() == [] and epilog().wait().out == ""


def test_other_jobs_of_the_user_are_left_alone(rig, epilog):
    killed_run(rig, "dead")
    live = rig.start_sea(f"set -- live; {WORK}; cached live", DEFER).reach_pause()
    starting = rig.own(rig.directory("starting").rename(rig.disk / f".sea-{USER}-{'0' * 16}"))
    starting.chmod(0o700)
    epilog("--tier", rig.disk).wait()
    assert trees.files_in(rig.base) == ["dead"] and starting.exists()
    live.resume().finish()


@pytest.mark.slow
def test_job_that_outlives_its_supervisor_is_left_alone(rig, epilog):
    rig.start_sea(f"set -- a; {WORK}", DEFER).reach_pause()
    rig.kill(rig.sea_processes())
    assert epilog().wait().out == "" and trees.files_in(rig.base) == []


def test_it_waits_for_a_run_that_another_epilog_is_saving_but_not_for_ever(rig, epilog):
    killed_run(rig, "a")
    turn = os.open(next(rig.ram.glob("*/files")), os.O_RDONLY)
    fcntl.flock(turn, fcntl.LOCK_EX)
    assert "stopped after 1 seconds" in epilog("--seconds", "1").wait().out and trees.files_in(rig.base) == []
    os.close(turn)


@pytest.mark.slow
def test_hung_base_does_not_hold_it_up(rig, epilog):
    rig.make_slow()
    killed_run(rig, "a")
    rig.slow["hang"] = 1
    assert "stopped after 2 seconds" in epilog("--seconds", "2").wait().out


def test_run_that_cannot_be_saved_is_kept_and_tried_only_once(rig, epilog):
    killed_run(rig, "a")
    next(rig.ram.glob("*/manifest")).write_text("damaged")
    assert "damaged" in epilog().wait().out and epilog().wait().out == ""
    assert "damaged" in rig.recover(74).err


@pytest.mark.parametrize("options, variables, message", [
    (["--second", "1"], {}, "unknown option --second"), (["--seconds"], {}, "needs a value"),
    (["--seconds", "1m"], {}, "whole number"), ([], {"SLURM_JOB_UID": ""}, "must be set"),
    (["--basepath", "/nowhere"], {}, "BasePath"), ([], {"SLURM_JOB_UID": "64999"}, "not found")])
def test_mistake_is_named_and_does_not_drain_the_node(epilog, options, variables, message):
    assert message in epilog(*options, **variables).wait().out


@pytest.mark.slow
def test_epilogs_of_jobs_that_were_killed_together_each_wait_for_all(rig, epilog):
    rig.make_slow(latency_us=20_000)
    for name in "abc":
        rig.start_sea(f"set -- {name}; {WORK}", DEFER).reach_pause()
    rig.kill_everything()
    epilogs = [epilog()]
    wait_for(lambda: any(rig.backing.iterdir()))
    epilogs += [epilog(), epilog()]
    wait_for(lambda: any(each.process.poll() is not None for each in epilogs))
    assert trees.files_in(rig.backing) == ["a", "b", "c"]
    assert "".join(each.wait().out for each in epilogs).count("sea: recovered") == 3
