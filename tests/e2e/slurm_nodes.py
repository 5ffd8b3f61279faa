"""A real Slurm whose nodes are apart. Each has its own network name space, host name, client of the base and tier.

The test itself is on the login node, which has all those too. Home directories are shared as they are.
"""
import contextlib
import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
import trees
from prefix import DISK, SOURCE
from rig import need, wait_for
from slow_mount import SlowMount

NODES = range(1, 5)
OPEN_MPI = "mpirun.openmpi --bind-to none --map-by node"
ENTER = """
hostname n$1; mount --bind {root}/hosts /etc/hosts; mount --bind {root}/client-$1 {root}/client-0
shift; exec "$@"
"""


def join_network(name_space):
    if ctypes.CDLL(None, use_errno=True).setns(name_space.fileno(), 0) != 0:
        raise OSError(ctypes.get_errno(), "setns")


class SlurmNodes:
    def __init__(self, cleanup):
        self.root = root = Path(tempfile.mkdtemp(prefix="sea-slurm-", dir=DISK)).resolve()
        cleanup.callback(trees.remove, root)
        self.enter_network(cleanup)
        self.clients = []
        (root / "backing").mkdir()
        for node in (0, *NODES):
            (root / f"client-{node}").mkdir()
            self.clients.append(SlowMount(root / "backing", root / f"client-{node}", root / f"control-{node}", 0, 0,
                                          ["--close-to-open"]))
            cleanup.callback(self.clients[-1].unmount)
        (root / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"10.0.0.{node} n{node}\n" for node in NODES))
        (root / "enter").write_text(ENTER.format(root=root))
        (root / "nodes").write_text("10.0.0.254\n" + "".join(
            f"10.0.0.{node} nsenter --net=/run/netns/{root.name}-{node} unshare -m -u sh -e {root}/enter {node}\n"
            for node in NODES))
        subprocess.run([SOURCE / "tools/slurm.sh", "start", root], check=True)
        cleanup.callback(subprocess.run, [SOURCE / "tools/slurm.sh", "stop", root], check=True)

    def enter_network(self, cleanup):
        script, arguments = SOURCE / "tools/network.sh", [self.root.name, str(len(NODES))]
        made = subprocess.run([script, "start", *arguments], capture_output=True, text=True)
        if made.returncode != 0:
            pytest.skip(f"the nodes' network cannot be made here: {made.stderr.strip()}")
        cleanup.callback(subprocess.run, [script, "stop", *arguments], check=True)
        cleanup.callback(join_network, cleanup.enter_context(open("/proc/thread-self/ns/net")))
        with open(f"/run/netns/{self.root.name}-0") as switch:
            join_network(switch)

    def run_on(self, node, *command):
        daemon = (self.root / f"slurmd-n{node}.pid").read_text().strip()
        subprocess.run(["nsenter", "--mount", "--target", daemon, *command], check=True)

    def serve(self, rig):
        """Gives the rig a new base on the shared storage. `rig.backing` is what the server has."""
        rig.backing, rig.base = self.root / "backing" / rig.root.name, self.clients[0].path / rig.root.name
        rig.backing.mkdir()
        rig.own(rig.backing)
        self.tiers = [rig.own(Path(tempfile.mkdtemp(prefix="sea-test-", dir=rig.ram.parent))) for _ in NODES]
        for node, tier in zip(NODES, self.tiers):
            self.run_on(node, "mount", "--bind", tier, rig.ram)
        del rig.env["SEA_INTERFACE"]
        rig.env.update(SLURM_CONF=str(self.root / "slurm.conf"), OMPI_MCA_btl="self,tcp", OMPI_MCA_pml="ob1",
                       OMPI_MCA_mpi_yield_when_idle="1")

    def tier_litter(self):
        return [path for tier in self.tiers for path in tier.iterdir()]

    def total(self, field):
        """Of all tests so far."""
        return sum(client[field] for client in self.clients)


@pytest.fixture(name="slurm_nodes", scope="module")
def started_slurm_nodes():
    need("sbatch", "ip", "unshare", "nsenter")
    if os.geteuid() != 0:
        pytest.skip("name spaces for the nodes need root")
    with contextlib.ExitStack() as cleanup:
        yield SlurmNodes(cleanup)


@pytest.fixture(name="cluster", autouse=True)
def rig_on_slurm_nodes(rig, slurm_nodes):
    if not (rig.prefix.library.parent / "sea-peer").exists():
        pytest.skip("sea-peer was not built: it needs ZeroMQ")
    slurm_nodes.serve(rig)
    yield slurm_nodes
    rig.shell("squeue -h -o %A | xargs -r scancel -f -s KILL || true", cwd=rig.home)  # one may have ended in between
    rig.kill_everything()
    wait_for(lambda: rig.run(["squeue", "-h"], cwd=rig.home).out == "")
    trees.remove(*slurm_nodes.tiers)
