"""A real PyTorch trains under Sea, saves checkpoints, and resumes from them."""
import os

import pytest
import trees
from rig import needs_root
from test_slurm import cluster  # noqa: F401 (cluster is a fixture)
from workflows import ENGINES, assert_all_cached, image_for, need_engine, watch_runs
from workflows import slurm_without_network  # noqa: F401 (a fixture)

pytestmark = [pytest.mark.slow, needs_root]


@pytest.fixture(name="train")
def training_script(rig):
    need_engine(rig, "torchrun")
    rig.env.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", PET_LOCAL_ADDR="127.0.0.1", TMPDIR=str(rig.disk))
    for number in range(8):
        rig.put(f"data/{number}", str(number))
    return rig.prefix.jobs / "train.py"


def check_resumed(rig, command):
    """Two epochs under Sea and a third without give what three without it do."""
    rig.run([*command, "3"])
    resumed = trees.files_in(rig.base), (rig.base / "weights.txt").read_text()
    rig.shell("rm -r checkpoints weights.txt")
    rig.run([*command, "3"])
    assert (trees.files_in(rig.base), (rig.base / "weights.txt").read_text()) == resumed


@pytest.mark.parametrize("container", [False, True], ids=["plain", "container"])
def test_one_node(rig, train, container):
    command = [ENGINES / "bin/torchrun", "--standalone", "--nproc-per-node=2", train]
    engine = []
    if container:
        libraries = f"/lib/{os.uname().machine}-linux-gnu"
        engine = ["apptainer", "-q", "exec", "-B", f"{ENGINES},{train.parent},{rig.disk},{libraries}", image_for(rig)]
    job = rig.start_sea([*engine, *command, "2"], arguments=["--policy", "pytorch"]).finish()
    assert job.stats["stepped_aside_for"] == [], job.err
    check_resumed(rig, command)


def test_two_nodes(rig, train):
    runs = watch_runs(rig)
    rig.run(["sbatch", "--wait", "-N2", "-o", rig.home / "slurm.out", rig.home / "examples/train.sbatch", train, "2"])
    assert_all_cached(runs(), 2)
    check_resumed(rig, ["torchrun", "--standalone", "--nproc-per-node=4", train])
