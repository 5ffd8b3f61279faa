"""A run's directories in memory, and the processes that it starts."""
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Optional, Union

from results import NoResult, Skipped, TimedOut
from settings import Settings

MEMORY = "/dev/shm"
PROGRAMS = Path(__file__).resolve().parent / "programs"
GRACE_SECONDS = 5

Command = Sequence[Union[str, Path]]


def program(name: str, *arguments: object) -> Command:
    """The command that runs one of the scripts in programs/."""
    return [sys.executable if name.endswith(".py") else "bash", PROGRAMS / name, *map(str, arguments)]


def need(name: str) -> None:
    if not shutil.which(name):
        raise Skipped(f"{name} is not installed; run tools/setup.sh bench")


class Process:
    """A command in a process group of its own, with its messages kept in a file."""

    def __init__(self, command: Command, cwd: Path, log: Path) -> None:
        self.name, self.log = Path(command[0]).name, log
        with open(log, "wb") as messages:
            self.child = subprocess.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=messages, stderr=messages,
                                          env={**os.environ, "LC_ALL": "C", "XDG_STATE_HOME": str(log.parent)},
                                          start_new_session=True)

    def is_running(self) -> bool:
        return self.child.poll() is None

    def complaint(self) -> str:
        lines = self.log.read_text(errors="backslashreplace").strip().splitlines()
        return f"{self.name} exited with {self.child.returncode}: {' '.join(lines[-2:])[:300]}"

    def send(self, number: int) -> None:
        if self.is_running():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child.pid, number)

    def finish(self, timeout: float) -> None:
        # Popen.wait polls when given a timeout, which would add up to 50 ms to a time.
        deadline = time.monotonic() + timeout
        alarm = threading.Timer(timeout, self.send, [signal.SIGKILL])
        alarm.start()
        try:
            status = self.child.wait()
        finally:
            alarm.cancel()
        if status != 0 and time.monotonic() >= deadline:
            raise TimedOut(f"not done after {timeout:g} s; raise --timeout")
        if status != 0:
            raise NoResult(self.complaint())

    def stop(self) -> None:
        self.send(signal.SIGTERM)
        with contextlib.suppress(NoResult):
            self.finish(GRACE_SECONDS)


class Workspace:
    """Leaving it stops its processes and removes its mounts and files, newest first."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.started, self.cleanup = settings, 0, contextlib.ExitStack()
        self.root = Path(tempfile.mkdtemp(prefix="sea-bench-", dir=MEMORY)).resolve()
        self.run_on_leaving(["rm", "-rf", "--one-file-system", self.root])

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def run_on_leaving(self, command: Command) -> None:
        self.cleanup.callback(lambda: subprocess.run(command))

    def directory(self, name: str, copy_of: Optional[Path] = None) -> Path:
        path = self.root / name
        path.mkdir(parents=True, exist_ok=True)
        if copy_of:
            shutil.copytree(copy_of, path, dirs_exist_ok=True)
        return path

    def start(self, command: Command, cwd: Optional[Path] = None) -> Process:
        self.started += 1
        process = Process(command, cwd or self.root, self.root / f"{self.started}.log")
        self.cleanup.callback(process.stop)
        return process

    def run(self, command: Command, cwd: Optional[Path] = None) -> float:
        """Returns the seconds that it took."""
        start = time.monotonic()
        self.start(command, cwd).finish(self.settings.timeout)
        return time.monotonic() - start

    def output_of(self, command: Command) -> str:
        """Whatever its exit status."""
        process = self.start(command)
        with contextlib.suppress(NoResult):
            process.finish(self.settings.timeout)
        return process.log.read_text(errors="backslashreplace")

    def wait_for(self, condition: Callable[[], object], what: str, interval: float = 0.005) -> None:
        deadline = time.monotonic() + self.settings.timeout
        while not condition():
            if time.monotonic() > deadline:
                raise TimedOut(f"still waiting for {what} after {self.settings.timeout:g} s; raise --timeout")
            time.sleep(interval)

    def under_sea(self, command: Command, policy: Optional[str] = None, options: Command = (),
                  room: int = 0) -> Command:
        tier = f"{self.directory('tier')}:{room}" if room else str(self.directory("tier"))
        options = [*options, "--tier", tier, "--stats", self.root / "stats.json"]
        if policy is not None:
            (self.root / "policy.toml").write_text(policy)
            options = [*options, "--policy", self.root / "policy.toml"]
        return [self.settings.sea, "run", *options, "--", *command]

    def sea_stats(self) -> Any:
        return json.loads((self.root / "stats.json").read_text())
