"""Jobs on several nodes. Each node is a network name space, with its own tier and its own client of the slow mount."""
import os
import random
import re
import time
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from mounts import BASES, BYTES_READ, SlowMount, serve_fuse
from results import Cell, Figures, NoResult, Skipped, Table, Trial, WrongOutput, cells_of, run_grid
from settings import Settings
from workloads import imports
from workspace import Command, Workspace, need, program

NODES = 8
NETWORK = Path(__file__).resolve().parents[1] / "network.sh"
Task = Callable[[int], Command]


class Cluster:
    def __init__(self, space: Workspace, nodes: int, prepare: Callable[[Path], object]) -> None:
        if os.geteuid() != 0:
            raise Skipped("name spaces for the nodes need root")
        need("ip")
        self.space, self.nodes, self.mount = space, nodes, SlowMount(space, BASES["slow"])
        prepare(self.mount.backing)
        self.names = [f"{space.root.name}-{rank + 1}" for rank in range(nodes)]
        self.add_network()
        base = self.mount.base
        self.clients = [space.directory(f"client-{rank}") for rank in range(nodes)]
        for client in self.clients:
            serve_fuse(space, [space.settings.slowfs, self.mount.backing.parent, client, self.mount.control,
                               str(base.latency_us), str(base.mb_per_s)], client)

    def add_network(self) -> None:
        space = self.space
        try:
            space.run([NETWORK, "start", space.root.name, str(self.nodes)])
        except NoResult as refusal:
            raise Skipped(f"the nodes' network cannot be made here: {refusal}") from refusal
        space.run_on_leaving([NETWORK, "stop", space.root.name, str(self.nodes)])

    def under_sea(self, rank: int, as_step: bool, log: str) -> Command:
        step = [f"SLURM_NODEID={rank}", "SLURM_STEP_ID=0", f"SLURM_STEP_NUM_NODES={self.nodes}",
                f"SLURM_STEP_NUM_TASKS={self.nodes}", "SEA_INTERFACE=fabric"]
        return ["env", *step * as_step, f"SEA_LOG={log}", self.space.settings.sea, "run", "--no-history", "--tier",
                f"{self.space.directory(f'tier-{rank}')}:1G", "--"]

    def run(self, task: Task, way: str, log: str = "warning") -> Figures:
        start, tasks = time.monotonic(), []
        for rank, (name, client) in enumerate(zip(self.names, self.clients)):
            sea = [] if way == "direct" else self.under_sea(rank, way == "step", log)
            tasks.append(self.space.start(
                ["ip", "netns", "exec", name, "sh", "-ec", 'mount --bind "$0" "$1"; cd "$2"; shift 2; exec "$@"',
                 client, self.mount.path.parent, self.mount.path, *sea, *task(rank)]))
        for each in tasks:
            each.finish(self.space.settings.timeout)
        seconds, logs = time.monotonic() - start, "".join(each.log.read_text(errors="replace") for each in tasks)
        if "warning" in logs:
            raise WrongOutput(next(line for line in logs.splitlines() if "warning" in line))
        messages = sum(int(count.replace(",", "")) for count in re.findall(r"sent ([\d,]+) message", logs))
        return {"seconds": seconds, "megabytes": self.mount.count(BYTES_READ) / 1e6, "messages": messages,
                "to meet": sum(map(int, re.findall(r"(\d+) to meet them", logs)))}


def run_steps(settings: Settings, steps: list[str], way: str, nodes: int = NODES, log: str = "warning") -> Figures:
    with Workspace(settings) as space:
        cluster = Cluster(space, nodes, lambda root: (root / "exchange").mkdir())
        barriers, files = space.directory("barriers"), settings.scaled(40)
        figures = cluster.run(lambda rank: program("nodes.py", barriers, rank, nodes, files, *steps), way, log)
        left = sum(len(names) for _, _, names in os.walk(cluster.mount.backing))
        if "alone" in steps and left != nodes * nodes * files or "remove" in steps and left != 0:
            raise WrongOutput(f"the base has {left} files")
        return figures


def run_imports(settings: Settings, way: str, nodes: int = NODES) -> Figures:
    with Workspace(settings) as space:
        commands: list[Command] = []
        cluster = Cluster(space, nodes, lambda root: commands.append(imports(root, settings)))
        (cluster.mount.backing / "out").mkdir(exist_ok=True)
        return cluster.run(lambda _: commands[0], way)


def run_large_input(settings: Settings, step: str, way: str) -> Figures:
    data = random.Random(1).randbytes(settings.scaled(200_000_000))
    with Workspace(settings) as space:
        cluster = Cluster(space, NODES, lambda root: (root / "weights").write_bytes(data))
        barriers = space.directory("barriers")
        return cluster.run(lambda rank: program("nodes.py", barriers, rank, NODES, zlib.crc32(data), step), way)


def message_table(settings: Settings) -> Table:
    steps = ["create", "list", "stat", "read", "remove"]
    runs = [run_steps(settings, steps[:count], "step", log="debug") for count in range(len(steps) + 1)]
    totals = [run["messages"] for run in runs]
    files = NODES * (NODES - 1) * settings.scaled(40)
    rows = {"Starting, for all nodes": runs[0]["to meet"], "Ending, for each node": totals[0] / NODES,
            **{step: (after - before) / (NODES if step == "list" else files)
               for step, before, after in zip(steps, totals, totals[1:])}}
    return Table("messages", "Messages between nodes", f"Requests and replies for each call, among {NODES} nodes "
                 "that all work in one directory. The last three calls are on another node's file.", "Call",
                 {row: {"Messages": Cell(median=count, samples=[count])} for row, count in rows.items()}, decimals=1)


def tables(settings: Settings) -> Iterator[Table]:
    ways = {"Direct": "direct", "Separate runs": "separate", "One step": "step"}
    readers: dict[str, Callable[[str], Figures]] = {
        "Python's imports": partial(run_imports, settings),
        "All read one large file": partial(run_large_input, settings, "load"),
        "Each reads its part of it": partial(run_large_input, settings, "load-part")}
    jobs: dict[str, Callable[[str], Figures]] = {
        "All-to-all exchange": partial(run_steps, settings, ["create", "list", "read", "remove"]),
        "Tasks that share nothing": partial(run_steps, settings, ["alone"]), **readers}

    def trial_for(job: str, column: str) -> Trial:
        def measure() -> Figures:
            if job == "All-to-all exchange" and ways[column] == "separate":
                raise Skipped("separate runs do not see each other's files in time")
            return jobs[job](ways[column])
        return Trial(f"{job}, {column}", measure, settings.rounds_for(ways[column]))

    grid = run_grid(jobs, ways, trial_for)
    yield Table("nodes", f"{NODES} nodes", "Seconds, with one slow link for all.", "Job", cells_of(grid, "seconds"))
    alone = Trial("One node's imports", partial(run_imports, settings, "separate", 1), 1)
    alone.run()
    reads = {job: cells for job, cells in cells_of(grid, "megabytes").items() if job in readers}
    yield Table("node-reads", f"What {NODES} nodes read", "Megabytes from the base.", "Job",
                {**reads, "One node's imports": {"Separate runs": alone.cell("megabytes")}}, decimals=1)
    if not grid["All-to-all exchange"]["One step"].problem:
        yield message_table(settings)
