"""A killed job's files are saved before a real Slurm, or the site's own epilog, wipes the node."""
import os
import subprocess
from pathlib import Path

import pytest
import trees
from rig import DEFER, USER, needs_root, wait_for
from test_slurm import cluster, private_slurm, wait_for_end  # noqa: F401 (cluster is a fixture)
from test_slurm_plugin import plugin_of

pytestmark = needs_root
UNTIL_KILLED = "mkfifo ~/never; : > ~/started; read < ~/never"  # with no process in mid-exec, which a kill could miss


def with_site_epilogs(prefix, home):
    """Each job has a directory that the site makes and wipes."""
    (home / "epilog.d").mkdir()
    tier = f"{home}/local/$SLURM_JOB_ID"
    scripts = {"prolog": f"install -d -m 700 -o $SLURM_JOB_UID {tier}", "epilog.d/10-wipe": f"rm -rf {tier}",
               # Other tests' runs in /dev/shm are of the same user.
               "epilog.d/90-sea": "exec unshare --mount sh -c 'mount -t tmpfs x /dev/shm; mount -t tmpfs x /tmp; "
                                  f"exec {prefix.library.parent}/slurm/epilog --tier {tier}' >> {home}/epilog.log"}
    for name, line in scripts.items():
        (home / name).write_text(f"#!/bin/sh\nexport PATH=/usr/bin:/bin\n{line}\n")
        (home / name).chmod(0o755)
    (home / "site.conf").write_text(f"Prolog={home}/prolog\nEpilog={home}/epilog.d/*\n")
    (home / "plugstack.conf").write_text(f"required {plugin_of(prefix)}\n")


def with_private_tmp(prefix, home):
    for node in ("n1", "n2"):
        (home / "local" / node).mkdir(parents=True)
    (home / "site.conf").write_text("JobContainerType=job_container/tmpfs\nPrologFlags=Contain\n")
    (home / "job_container.conf").write_text(f"BasePath={home}/local\n")
    (home / "plugstack.conf").write_text(f"required {plugin_of(prefix)} epilog --seconds 20 --basepath {home}/local\n")


@pytest.fixture(name="configuration", scope="module")
def slurm_that_wipes(prefix, request):
    plugin_of(prefix)
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
        pytest.skip("this machine refuses mount name spaces")
    yield from private_slurm("linuxproc", lambda home: request.param(prefix, home))


def end_job(rig, tier, script, cancel=False):
    """Cancels the job, or kills all of it as the kernel does for lack of memory. Returns its output."""
    job = rig.run(["sbatch", "--parsable", "-o", rig.home / "slurm.out",
                   f"--sea=--tier {tier} --policy {rig.policy_file(DEFER)}",
                   "-w", "n1", "--wrap", f"echo saved > result; {script}"]).out.strip()
    wait_for((rig.home / "started").exists)
    assert trees.files_in(rig.base) == []
    rig.run(["scancel", job]) if cancel else rig.kill(rig.processes())
    log = wait_for_end(rig)
    assert trees.contents(rig.base) == {"result": "saved\n"} and (rig.base / "result").stat().st_uid == USER, log
    assert rig.run(["sinfo", "-h", "-t", "drain", "-o", "%N"]).out.strip() == ""
    return log


@pytest.mark.parametrize("configuration", [with_site_epilogs], indirect=True)
def test_epilog_comes_before_the_sites_own(rig, configuration):
    local = configuration.replace("slurm.conf", "local")
    end_job(rig, f"{local}/$SLURM_JOB_ID", UNTIL_KILLED)
    assert os.listdir(local) == [] and "sea: recovered" in Path(configuration).with_name("epilog.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("configuration", [with_private_tmp], indirect=True)
@pytest.mark.parametrize("tier", ["/tmp", "/dev/shm"])
def test_plugin_recovers_from_a_private_directory(rig, configuration, tier):
    end_job(rig, tier, f"test ! -e $RAM && {UNTIL_KILLED}")
    assert f"in {rig.base}: flushed 1 file" in Path(configuration).with_name("slurmd-n1.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("configuration", [with_private_tmp], indirect=True)
def test_private_directory_lasts_until_a_cancelled_job_has_flushed(rig, configuration):
    script = "trap 'sleep 3; echo saved > t; mv t result; echo [$(cat result)]; exit' TERM; echo no > result; " \
             "touch ~/started; while :; do sleep 0.1; done"
    assert "[saved]" in end_job(rig, "/tmp", script, cancel=True)


@pytest.mark.slow
@pytest.mark.parametrize("configuration", [with_private_tmp], indirect=True)
def test_recovery_that_fails_does_not_drain_the_node(rig, configuration):
    rig.put("out/old", "")
    rig.run(["sbatch", "-Q", "-o", "/dev/null", "-w", "n1", f"--sea=--tier /tmp --policy {rig.policy_file(DEFER)}",
             "--wrap", f"echo lost > out/result; {UNTIL_KILLED}"])
    wait_for((rig.home / "started").exists)
    (rig.base / "out").chmod(0o555)
    os.chown(rig.base / "out", 0, 0)
    rig.kill(rig.processes())
    wait_for(lambda: rig.run(["squeue", "-h"]).out == "")
    assert trees.files_in(rig.base) == ["out/old"], "the recovery ran as root"
    log = Path(configuration).with_name("slurmd-n1.log").read_text()
    assert "out/result" in log, log
    assert rig.run(["sinfo", "-h", "-t", "drain", "-o", "%N"]).out.strip() == ""
