"""The nodes of a job, on one machine. Each has a tier and a client of the slow mount of its own."""
import contextlib
import itertools
import subprocess
from pathlib import Path

import pytest
from rig import FUNCTIONS as RIG_FUNCTIONS
from rig import GROUP, IS_ROOT, SECOND_GROUP, USER, Job, need
from slow_mount import SlowMount

# `meet NAME` is a barrier that the base has no part in, as MPI's is. `on RANK COMMAND` has one node run the command.
FUNCTIONS = """
meet() { : > ~/met/$1.$RANK; until set -- $1 ~/met/$1.*; [ $# -gt $NODES ]; do sleep 0.005; done; }
on() { if [ $RANK = $1 ]; then eval "$2"; fi; meet turn$((++TURN)); }
"""


class Nodes:
    def __init__(self, rig):
        if not IS_ROOT:
            pytest.skip("giving each node a mount of its own needs root")
        if not (rig.prefix.library.parent / "sea-peer").exists():
            pytest.skip("sea-peer was not built: it needs ZeroMQ")
        need("unshare", "setpriv")
        self.rig, self.clients, self.tiers, self.steps = rig, [], [], itertools.count()
        rig.backing = rig.directory("backing")
        rig.directory("home/met")

    def add_clients(self, count, options=("--close-to-open",)):
        for rank in range(len(self.clients), count):
            self.clients.append(SlowMount(self.rig.backing, self.rig.directory(f"mount-{rank}"),
                                          self.rig.root / f"control-{rank}", 0, 0, options))
            self.tiers.append(self.rig.ram / f"node-{rank}")
            self.tiers[-1].mkdir()
            self.rig.own(self.tiers[-1])

    def start(self, script, policy=None, count=3, ranks=None, env=None, arguments=(), size="", before=":"):
        """Starts a task under `sea run` on each node, as srun would. The shell runs `before` first."""
        rig, step, tasks = self.rig, next(self.steps), []
        self.add_clients(count)
        for path in (rig.home / "met").iterdir():
            path.unlink()
        options = [*arguments, *(["--policy", rig.policy_file(policy)] if policy else [])]
        for rank in range(count) if ranks is None else ranks:
            files = rig.directory(f"job-{next(rig.serials)}")
            variables = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": step, "SLURM_NODEID": rank, "SLURM_JOB_NUM_NODES": count,
                         "SLURM_STEP_NUM_NODES": count, "SLURM_STEP_NUM_TASKS": count, "RANK": rank, "NODES": count,
                         "SEA_TIME_LIMIT": "unlimited", "SEA_LOG": "info", **(env or {})}
            command = ["unshare", "-m", "sh", "-ec", f'{before}; mount --bind "$0" "$1"; cd "$1"; shift; exec "$@"',
                       self.clients[rank].path, rig.base,
                       "setpriv", f"--reuid={USER}", f"--regid={GROUP}", f"--groups={SECOND_GROUP}",
                       "sea", "run", "--stats", files / "stats.json", "--tier", f"{self.tiers[rank]}{size}", *options,
                       "--", "bash", "-ec", RIG_FUNCTIONS + FUNCTIONS + script]
            tasks.append(Job(command, files, {**rig.env, **{name: str(value) for name, value in variables.items()}}))
        rig.jobs += tasks
        return tasks

    def run(self, script, policy=None, **options):
        """Gives what each task printed."""
        tasks = self.start(script, policy, **options)
        wait_for_all(tasks)
        assert not [path for tier in self.tiers for path in tier.iterdir()]
        return [task.out for task in tasks]

    def total(self, field):
        return sum(client[field] for client in self.clients)

    def close(self):
        self.rig.kill_everything()
        for client in self.clients:
            client.unmount()


@pytest.fixture(name="nodes")
def started_nodes(rig):
    cluster = Nodes(rig)
    yield cluster
    cluster.close()


def processes_with(rig, variable):
    found = []
    for pid in rig.processes():
        with contextlib.suppress(OSError):
            found += [pid] * (variable.encode() in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))
    return found


def wait_for_all(tasks):
    """A task that has failed leaves the others at a barrier, so its error must come first."""
    waiting = list(tasks)
    for _ in range(6000):
        for task in waiting[:]:
            try:
                task.process.wait(0.01 / len(waiting))
            except subprocess.TimeoutExpired:
                continue
            assert task.process.returncode == 0, "\n".join(f"--- {each.out[-500:]}\n{each.err}" for each in tasks)
            waiting.remove(task)
        if not waiting:
            return
    raise AssertionError("\n".join(f"--- {each.out[-500:]}\n{each.err}" for each in tasks))
