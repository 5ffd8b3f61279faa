#!/usr/bin/env python3
"""Kills runs of Sea at random moments, recovers them, and checks that nothing is lost or seen in part.

Each run's job makes seeded changes on the slow mount. Before each change it logs, outside the base, what the
names that it touches will then hold. The log tells the checks what the base may and must contain.

With --schedules it runs the deterministic simulation instead, which needs no mount.
"""
import argparse
import contextlib
import fcntl
import gzip
import hashlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

SCRIPT = Path(__file__).resolve()
UNPRIVILEGED = 65534
# The job's user may not be able to reach the caller's own Python.
PYTHON = shutil.which("python3", path="/usr/bin") or sys.executable
DIRECTORIES = ["out", "out/a", "out/a/b", "work", "inputs", "samples"]
INPUTS = [f"inputs/scan{number}" for number in range(5)]
SIZES = [1, 300, 5_000, 70_000, 70_000, 1_300_000]
STEPS = 400
LOG, TABLE, SAMPLES = "shared.log", "table", [f"samples/{number}" for number in range(6)]
TABLE_SIZE = 200_000
PATIENCE_SECONDS = 60
POLICIES = {
    "default": "",
    "at once": '[flush]\ndelay = "0s"\n',
    "soon": '[flush]\ndelay = "20ms"\n',
    "move": '[flush]\ndelay = "0s"\n[[rule]]\nglob = "**"\naction = "move"\n',
    "defer": '[[rule]]\nglob = "**"\naction = "defer"\n',
    "mixed": '[flush]\ndelay = "0s"\n[[rule]]\nglob = "**/*.gz"\naction = "defer"\n',
}
TIERS = [["ram:64M"], ["ram:64M"], ["ram:4M"], ["ram:1M", "disk:64M"], ["ram:256K", "disk:3M"]]

Tree = dict[str, str]  # the checksum under each name
Change = dict[str, Optional[str]]  # None removes the name


class BrokenPromise(Exception):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise BrokenPromise(complaint)


def checksum(data: bytes) -> str:
    return f"{len(data)}:{hashlib.sha256(data).hexdigest()[:16]}"


def input_data(name: str) -> bytes:
    return random.Random(name).randbytes(40_000)


def log_line(number: int) -> bytes:
    return f"{number} {'-' * (number * 37 % 5000)}\n".encode()


def place_in_table(number: int) -> int:
    return number * 7919 % TABLE_SIZE


def packed(data: bytes) -> bytes:
    return gzip.compress(data, 1, mtime=0)


def apply(tree: Tree, change: Change) -> Tree:
    merged = dict(itertools.chain(tree.items(), change.items()))
    return {name: value for name, value in merged.items() if value is not None}


def first_tree() -> Tree:
    return {name: checksum(input_data(name)) for name in INPUTS}


class Job:
    """The work that runs under Sea."""

    def __init__(self, seed: int, log: str) -> None:
        self.rng, self.tree, self.serials = random.Random(seed), first_tree(), itertools.count()
        self.log = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        self.linked: set[str] = set()
        self.updates = os.open(log + ".updates", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        self.update_count = 0

    @contextlib.contextmanager
    def logged(self, change: Change) -> Iterator[None]:
        os.write(self.log, json.dumps(change).encode() + b"\n")
        yield
        os.write(self.log, b"done\n")
        self.tree = apply(self.tree, change)

    def new_name(self) -> str:
        directory = self.rng.choice(DIRECTORIES)
        os.makedirs(directory, exist_ok=True)
        return f"{directory}/f{next(self.serials)}"

    def write(self, name: str, data: bytes) -> None:
        with self.logged({name: checksum(data)}), open(name, "wb", buffering=0) as file:
            file.write(data[:len(data) // 2])
            file.write(data[len(data) // 2:])

    def remove(self, name: str) -> None:
        with self.logged({name: None}):
            os.unlink(name)

    def update(self) -> None:
        """Adds a line to the log and changes a byte of the table, and then notes outside the base that it has."""
        with open(LOG, "ab", buffering=0) as file:
            file.write(log_line(self.update_count))
        with open(TABLE, "r+b", buffering=0) as file:
            os.pwrite(file.fileno(), b"!", place_in_table(self.update_count))
        os.write(self.updates, b".")
        self.update_count += 1

    def step(self) -> None:
        sample = self.rng.choice(SAMPLES)
        require(Path(sample).read_bytes() == input_data(sample), f"the job read the wrong bytes from {sample}")
        if self.rng.random() < 0.5:
            self.update()
        kind = self.rng.choice(["create"] * 4 + ["overwrite", "replace", "rename", "link", "gzip", "gzip", "delete"])
        own = sorted(name for name in self.tree if "scan" not in name)
        data = self.rng.randbytes(self.rng.choice(SIZES))
        name = self.rng.choice(own) if own else ""
        if kind == "create" or not own or (kind == "overwrite" and self.tree[name] in self.linked):
            self.write(self.new_name(), data)
        elif kind == "overwrite":
            self.write(name, data)
        elif kind in ("replace", "rename"):
            target = self.rng.choice(own) if kind == "replace" else self.new_name()
            if self.tree.get(target) != self.tree[name]:
                with self.logged({name: None, target: self.tree[name]}):
                    os.rename(name, target)
        elif kind == "link":
            self.linked.add(self.tree[name])
            twin = self.new_name()
            with self.logged({twin: self.tree[name]}):
                os.link(name, twin)
        elif kind == "gzip":
            name = self.rng.choice([name, *(given for given in INPUTS if given in self.tree)])
            data = Path(name).read_bytes()
            require(checksum(data) == self.tree[name], f"the job read the wrong bytes from {name}")
            if name + ".gz" not in self.tree:
                self.write(name + ".gz", packed(data))
                self.remove(name)
        else:
            self.remove(name)


@dataclass
class History:
    """What the job's log says."""
    finished: Tree
    unfinished: Change
    versions: dict[str, set[str]]  # all that each name has ever held

    @staticmethod
    def read(log: Path) -> "History":
        history = History(first_tree(), {}, {name: {value} for name, value in first_tree().items()})
        for line in log.read_text().split("\n")[:-1]:
            if line == "done":
                history.finished, history.unfinished = apply(history.finished, history.unfinished), {}
                continue
            history.unfinished = json.loads(line)
            for name, value in history.unfinished.items():
                if value is not None:
                    history.versions.setdefault(name, set()).add(value)
        return history

    def being_written(self) -> Optional[str]:
        """The file that the job had open when it died, which may hold anything."""
        names = list(self.unfinished)
        return names[0] if len(names) == 1 and self.unfinished[names[0]] is not None else None


def read_tree(root: Path) -> Tree:
    return {str(path.relative_to(root)): checksum(path.read_bytes()) for path in root.rglob("*")
            if path.is_file() and str(path.relative_to(root)) not in (LOG, TABLE, *SAMPLES)}


def check_updates(root: Path, log: Path) -> None:
    """Each update that the job finished is there once, and at most one more."""
    noted = Path(f"{log}.updates")
    done = noted.stat().st_size if noted.exists() else 0
    lines = b"old\n" + b"".join(map(log_line, range(done)))
    found = (root / LOG).read_bytes()
    require(found.startswith(lines) and log_line(done).startswith(found[len(lines):]),
            f"after {done} appends, {LOG} has {len(found)} bytes and should have {len(lines)}")
    table = (root / TABLE).read_bytes()
    changed = {place for place, byte in enumerate(table) if byte != ord(".")} - {place_in_table(done)}
    require(len(table) == TABLE_SIZE and changed == set(map(place_in_table, range(done))),
            f"after {done} changes, {TABLE} has {len(changed)}")


def check_before_recovery(found: Tree, history: History) -> None:
    for name in INPUTS:
        data = input_data(name)
        require(found.get(name) == checksum(data) or found.get(name + ".gz") == checksum(packed(data)),
                f"before recovery, the base has neither {name} nor a whole {name}.gz")
    for name, value in found.items():
        # A name that the job never used is one of the mover's, and recovery must remove it.
        if name in history.versions and name != history.being_written():
            require(value in history.versions[name],
                    f"before recovery, {name} holds {value}, and the job wrote {sorted(history.versions[name])}")


def check_after_recovery(found: Tree, history: History) -> None:
    def differences(expected: Tree) -> list[str]:
        return [f"{name}: expected {expected.get(name)}, found {found.get(name)}"
                for name in sorted({*found, *expected})
                if found.get(name) != expected.get(name) and name != history.being_written()]

    wrong = min(differences(history.finished), differences(apply(history.finished, history.unfinished)), key=len)
    require(not wrong, f"after recovery (last change: {history.unfinished}):\n  " + "\n  ".join(wrong[:10]))


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        require(time.monotonic() < deadline, f"still waiting for {what} after {PATIENCE_SECONDS} s")
        time.sleep(0.002)


class Bench:
    """A slow mount, two tiers, and a copy of Sea that an unprivileged user can run."""

    def __init__(self, build: Path, cleanup: contextlib.ExitStack) -> None:
        self.user = UNPRIVILEGED if os.geteuid() == 0 else None
        self.root, memory = (Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sea-soak-", dir=place)))
                             for place in ("/var/tmp", "/dev/shm"))
        self.tiers = {"ram": memory, "disk": self.root / "disk"}
        self.mount, self.backing, self.sea = self.root / "mount", self.root / "backing", self.root / "bin/sea"
        for directory in (self.mount, self.backing, self.tiers["disk"], self.sea.parent, self.root / "lib/sea"):
            directory.mkdir(parents=True)
        for part in ("bin/sea", "lib/sea/libsea.so", "lib/sea/signal-witness"):
            shutil.copy(build / part, self.root / part)
        shutil.copy(SCRIPT, self.root)
        self.give_away(self.root)
        self.give_away(memory)
        server = subprocess.Popen([build / "bin/sea-slowfs", self.backing, self.mount, self.root / "control", "300",
                                   "200", *(["--allow-other"] if self.user else [])])
        cleanup.callback(server.wait)
        cleanup.callback(server.terminate)
        wait_for(lambda: os.path.ismount(self.mount) or server.poll() is not None, "the slow mount")
        if server.poll() is not None:
            print("soak: FUSE cannot be mounted here", file=sys.stderr)
            sys.exit(77)
        self.started: list[subprocess.Popen[bytes]] = []
        cleanup.callback(self.kill_everything)

    def give_away(self, top: Path) -> None:
        for path in [top, *top.rglob("*")] if self.user else []:
            os.chown(path, UNPRIVILEGED, UNPRIVILEGED)

    def start(self, arguments: list[str], engine: str) -> "subprocess.Popen[bytes]":
        environment = {"PATH": "/usr/bin:/bin", "SEA_SOAK": str(self.root), "SEA_ENGINE": engine, "SEA_PATIENCE": "10s"}
        with open(self.root / "messages", "ab") as messages:
            self.started.append(subprocess.Popen(
                [str(self.sea), *arguments], cwd=self.root, env=environment, stdin=subprocess.DEVNULL, stdout=messages,
                stderr=messages, user=self.user, group=self.user,
                extra_groups=[] if self.user else None, start_new_session=True))
        return self.started[-1]

    def processes(self, only_sea: bool = False) -> list[int]:
        """Those that this bench started, told by a variable that they inherit."""
        found = []
        for process in (Path("/proc", name) for name in os.listdir("/proc") if name.isdigit()):
            with contextlib.suppress(OSError):
                if f"SEA_SOAK={self.root}\0".encode() in (process / "environ").read_bytes():
                    if not only_sea or os.readlink(process / "exe") == str(self.sea):
                        found.append(int(process.name))
        return found

    def kill(self, only_sea: bool = False) -> list[int]:
        pids = self.processes(only_sea)
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return pids

    def kill_everything(self) -> None:
        while self.started:
            process = self.started.pop()
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        wait_for(lambda: not self.kill(), "killed processes to die")

    def run_is_let_go(self) -> bool:
        """A killed process keeps its locks until the base has answered its last request."""
        for directory in self.tiers["ram"].iterdir():
            fd = os.open(directory, os.O_RDONLY)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            finally:
                os.close(fd)
        return True


def soak_once(bench: Bench, seed: int) -> bool:
    """Returns whether the kill left anything to recover."""
    rng = random.Random(seed)
    policy, tiers, engine = rng.choice(list(POLICIES)), rng.choice(TIERS), rng.choice(["auto", "auto", "threads"])
    only_sea, recovery_is_killed = rng.random() < 0.2, rng.random() < 0.4
    steps = rng.choice([20, 60]) if only_sea else rng.choice([20, 60, STEPS])
    (bench.root / "messages").write_text(f"policy {policy}, tiers {tiers}, engine {engine}, {steps} steps, "
                                         f"only Sea killed: {only_sea}, recovery killed: {recovery_is_killed}\n")
    # A new name each time, since the kernel remembers the last run's.
    base, backing, log = bench.mount / str(seed), bench.backing / str(seed), bench.root / f"{seed}.log"
    (backing / "inputs").mkdir(parents=True)
    (backing / "samples").mkdir()
    for name in INPUTS + SAMPLES:
        (backing / name).write_bytes(input_data(name))
    (backing / LOG).write_bytes(b"old\n")
    (backing / TABLE).write_bytes(b"." * TABLE_SIZE)
    bench.give_away(backing)
    (bench.root / "policy.toml").write_text("version = 1\n" + POLICIES[policy])

    arguments = ["run", "--no-history", "--dir", str(base), "--policy", "policy.toml"]
    # The cache is small, and keeps whatever the killed runs leave in it.
    cache = ["--cache", f"{bench.root / 'cache'}:400K"]
    arguments += [*(["--stable", str(base)] if rng.random() < 0.4 else []), *(cache if rng.random() < 0.6 else [])]
    if "--cache" in arguments and rng.random() < 0.5:
        bench.start(["cache", "warm", *cache, str(base / "samples")], engine)
    for tier, _, size in (text.partition(":") for text in tiers):
        arguments += ["--tier", f"{bench.tiers[tier]}:{size}"]
    job = [PYTHON, "-IS", SCRIPT.name, "--job", str(base), str(log), str(steps), "--seed", str(seed)]
    run = bench.start([*arguments, "--", *job], engine)
    wait_for(lambda: log.exists() or run.poll() is not None, "the job to start")
    with contextlib.suppress(subprocess.TimeoutExpired):
        require(run.wait(rng.uniform(0, 0.1) + rng.uniform(0, steps / 1500)) == 0, "the run failed by itself")
    if only_sea:
        bench.kill(only_sea=True)
        wait_for(lambda: set(bench.processes()) <= set(bench.processes(only_sea=True)), "the job to end without Sea")
        require(log.with_suffix(".end").exists(), "the job did not outlive its supervisor")
    bench.kill_everything()
    wait_for(bench.run_is_let_go, "the dead run's lock")

    history, before = History.read(log), read_tree(backing)
    check_before_recovery(before, history)
    recover = ["recover", "--tier", str(bench.tiers["ram"])]
    if recovery_is_killed:
        bench.start(recover, engine)
        time.sleep(rng.uniform(0, 0.06))
        bench.kill_everything()
        wait_for(bench.run_is_let_go, "the dead recovery's lock")
        check_before_recovery(read_tree(backing), history)
    trees = []
    for _ in range(2):
        require(bench.start(recover, engine).wait(PATIENCE_SECONDS) == 0, "sea recover failed")
        trees.append(read_tree(backing))
        check_after_recovery(trees[-1], history)
        check_updates(backing, log)
    require(trees[0] == trees[1], "the second recovery changed the base")
    litter = [path for tier in bench.tiers.values() for path in tier.iterdir()]
    litter += [path for path in backing.rglob("*")
               if path.is_dir() and str(path.relative_to(backing)) not in DIRECTORIES]
    require(not litter, f"left behind: {litter}")
    cached = sum(path.stat().st_size for path in bench.root.glob("cache/*/??/*"))
    require(cached <= 400 << 10, f"the cache has outgrown its size, with {cached} bytes")
    shutil.rmtree(backing)
    return before != trees[0]


def run_job(base: str, log: str, steps: str, seed: int) -> None:
    os.chdir(base)
    job = Job(seed, log)
    for _ in range(int(steps)):
        job.step()
    Path(log).with_suffix(".end").touch()


def simulate(build: Path, first_seed: int, schedules: int) -> int:
    seeds = f"{first_seed}..{first_seed + schedules - 1}"
    jobs = min(len(os.sched_getaffinity(0)), 256)
    return subprocess.call([build / "bin" / "sea-simulation", "--seeds", seeds, "--jobs", str(jobs)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="how many runs to kill (default: 200)")
    parser.add_argument("--schedules", type=int, metavar="N", help="simulate N schedules on all cores instead")
    parser.add_argument("--seed", type=int, default=random.randrange(10 ** 6), help="the first run's (default: random)")
    parser.add_argument("--build", type=Path, default=SCRIPT.parent.parent / "build", help="Sea's build directory")
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        run_job(options.job[0], options.job[1], options.job[2], options.seed)
        return 0
    simulates = options.schedules is not None
    if options.runs < 1 or (simulates and options.schedules < 1):
        parser.error("--runs and --schedules must be at least 1")
    for program in ("sea-simulation",) if simulates else ("sea", "sea-slowfs"):
        if not (options.build / "bin" / program).exists():
            parser.error(f"{options.build}/bin/{program} is missing; run tools/test.sh first, or give --build")
    if simulates:
        return simulate(options.build, options.seed, options.schedules)

    os.umask(0o022)
    recovered = 0
    with contextlib.ExitStack() as cleanup:
        bench = Bench(options.build, cleanup)
        for seed in range(options.seed, options.seed + options.runs):
            try:
                recovered += soak_once(bench, seed)
            except BrokenPromise as broken:
                print(f"soak: seed {seed}: {broken}\n{(bench.root / 'messages').read_text()}", file=sys.stderr)
                return 1
    print(f"soak: {options.runs} runs from seed {options.seed}, {recovered} with work left to recover: "
          "no closed file lost, no partial file shown")
    return 0


if __name__ == "__main__":
    sys.exit(main())
