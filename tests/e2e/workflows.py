"""What the tests of workflow engines share. `tools/setup.sh workflows` installs the engines."""
import ctypes
import json
import os
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest
from prefix import SOURCE
from rig import need
from test_containers import APPTAINER, PROGRAMS, make_image
from test_slurm import private_slurm

ENGINES = Path(os.environ.get("SEA_TEST_WORKFLOWS", f"/var/tmp/sea-workflows-{os.geteuid()}"))
CLONE_NEWNET = 0x40000000


@pytest.fixture(name="configuration", scope="module")
def slurm_without_network():
    """Moves the tests into a network of their own, since PyTorch listens on every address and engines download."""
    need("ip")
    libc, usual = ctypes.CDLL(None), os.open("/proc/self/ns/net", os.O_RDONLY)
    if libc.unshare(CLONE_NEWNET) != 0:
        pytest.skip("this machine refuses network name spaces")
    try:
        # Name look-ups for IPv4 fail where there is no address but 127.0.0.1.
        subprocess.run("ip link set lo up && ip address add 127.0.0.2/8 dev lo", shell=True, check=True)
        with mock.patch("rig.PATIENCE", 600):  # an engine can take a minute to find that its jobs have ended
            yield from private_slurm("linuxproc")
    finally:
        libc.setns(usual, CLONE_NEWNET)


def need_engine(rig, program):
    if not (ENGINES / "bin" / program).exists():
        pytest.skip(f"{ENGINES} has no {program}; run tools/setup.sh workflows")
    rig.env.update(PATH=f"{ENGINES}/bin:{rig.env['PATH']}", USER="nobody", LC_ALL="C.UTF-8")
    if not (rig.home / "examples").exists():
        shutil.copytree(SOURCE / "examples", rig.home / "examples")


def image_for(rig, *programs):
    """One without Sea."""
    if not APPTAINER:
        pytest.skip("Apptainer is not installed; name it in SEA_TEST_APPTAINER")
    rig.env["PATH"] += ":" + os.path.dirname(APPTAINER)
    image = make_image(rig, [*map(shutil.which, [*PROGRAMS, *programs])])
    probe = rig.start(["apptainer", "-q", "exec", image, "/bin/ls"])
    if probe.process.wait() != 0:
        pytest.skip("this machine refuses to run containers: " + probe.err.strip())
    return image


def watch_runs(rig):
    """Gives every `sea run` of a recipe the test's tier and a file for its --stats. Returns what reads those."""
    directory = rig.directory("watched")
    (directory / "sea").write_text(f"""#!/bin/sh
        [ "$1" != run ] || {{ shift; set -- run --tier {rig.ram} --stats {directory}/$$.json "$@"; }}
        exec {rig.prefix.sea} "$@"
    """)
    (directory / "sea").chmod(0o755)
    rig.env["PATH"] = f"{directory}:{rig.env['PATH']}"
    return lambda: [json.loads(path.read_text()) for path in directory.glob("*.json")]


def assert_all_cached(runs, count):
    assert [(run["exit_status"], run["stepped_aside_for"]) for run in runs] == [(0, [])] * count
    assert all(run["files_created"] > 0 for run in runs)
