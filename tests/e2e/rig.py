"""What every test runs in: a base, a memory tier, a disk tier, a user and, on request, a slow mount."""
import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import trees
from prefix import DISK
from slow_mount import SlowMount

IS_ROOT = os.geteuid() == 0
USER, GROUP = (65534, 65534) if IS_ROOT else (os.geteuid(), os.getegid())
SECOND_GROUP = 100 if IS_ROOT else max(os.getgroups(), key=lambda group: group != GROUP, default=GROUP)
OTHER_USER = 65533
SEARCH_PATH = f"{os.path.dirname(sys.executable)}:/usr/bin:/bin"
PATIENCE = 60  # seconds; reached only by a test that is about to fail
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: ")

# Policies.
AT_ONCE = '[flush]\ndelay = "0s"\n'
DEFER = '[[rule]]\nglob = "**"\naction = "defer"\n'
RACED = AT_ONCE + '[[rule]]\nglob = "**"\naction = "move"\n'

# A script's way to write outputs that `Rig.assert_outputs_in` can check.
OUTPUTS = "mkdir -p out; for n in $(seq 20); do seq $n 40000 > out/$n.txt; done; sha256sum out/* > ~/sums"

# Shell functions that every script can call. `pause` waits between `Job.reach_pause` and `Job.resume`.
FUNCTIONS = """
in_tier() { grep -rqsx --exclude=table --exclude=journal -- "$1" "$RAM" "$DISK"; }
cached() { in_tier "$1" || { echo "no tier holds the line '$1'" >&2; exit 99; }; }
until_evicted() { while in_tier "$1"; do sleep 0.02; done; }
pause() { : > "$PAUSE"; while [ -e "$PAUSE" ]; do sleep 0.02; done; }
"""

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")
each_debugger = pytest.mark.parametrize("debugger", [
    "strace -o /dev/null", pytest.param("gdb -q -batch -ex run --args", marks=pytest.mark.slow),
    pytest.param("valgrind -q --tool=none", marks=pytest.mark.slow)], ids=lambda words: words.split()[0])


def rule(glob, action):
    return f'[[rule]]\nglob = "{glob}"\naction = "{action}"\n'


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=SEARCH_PATH):
            pytest.skip(f"{program} is not installed")


def need_trap(rig):
    [finding] = rig.doctor()["trap"]
    if not finding.startswith("yes"):
        pytest.skip(f"no trap: {finding}")


def need_built(rig, program):
    if not (rig.prefix.programs / program).exists():
        pytest.skip(f"the toolchain cannot link {program}")


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {PATIENCE} s"
        time.sleep(0.01)


class Job:
    """A started command. Its output goes to files, so that it never waits for the test to read."""

    def __init__(self, command, files, env, **options):
        self.files, self.pause_file = files, files / "pause"
        with open(files / "out", "ab") as out, open(files / "err", "ab") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **options}
            self.process = subprocess.Popen(command, env={**env, "PAUSE": str(self.pause_file)}, umask=0o022,
                                            start_new_session=True, **options)
        self.pid = self.process.pid

    @property
    def out(self):
        return (self.files / "out").read_text(errors="backslashreplace")

    @property
    def err(self):
        return (self.files / "err").read_text(errors="backslashreplace")

    @property
    def stats(self):
        return json.loads((self.files / "stats.json").read_text())

    def reach_pause(self):
        wait_for(lambda: self.pause_file.exists() or self.process.poll() is not None)
        assert self.pause_file.exists(), f"status {self.process.returncode}\n{self.err}"
        return self

    def resume(self):
        self.pause_file.unlink()
        return self

    def wait(self, status=0):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE)
        assert self.process.returncode == status, \
            f"status {self.process.returncode}\n{self.out[-1000:]}\n{self.err[-3000:]}"
        return self

    def finish(self, status=0):
        """Waits for a `sea run`, and checks that it did cache."""
        assert self.wait(status).stats["files_created"] > 0, f"nothing was written to a tier\n{self.err[-3000:]}"
        return self


class Rig:
    def __init__(self, prefix):
        self.prefix, self.jobs, self.mounts, self.slow, self.serials = prefix, [], [], None, itertools.count()
        self.root = self.own(Path(tempfile.mkdtemp(prefix="sea-test-", dir=DISK)).resolve())
        self.ram = self.own(Path(tempfile.mkdtemp(prefix="sea-test-", dir="/dev/shm")).resolve())
        self.base, self.outside, self.disk, self.home = map(self.directory, ("base", "outside", "disk", "home"))
        self.backing = self.base  # the base as another node sees it
        self.reports = self.directory("sanitizer-reports")
        self.env = {
            "SEA_CHECK_INVARIANTS": "1", "SEA_INTERFACE": "127.0.0.1", "SEA_VERBOSE": "1",
            "PATH": f"{prefix.sea.parent}:{prefix.programs}:{SEARCH_PATH}", "HOME": str(self.home), "LC_ALL": "C",
            "TZ": "UTC", "PYTHONDONTWRITEBYTECODE": "1", "OUTSIDE": str(self.outside), "RAM": str(self.ram),
            "DISK": str(self.disk), "JOBS": str(prefix.jobs), "PROGRAMS": str(prefix.programs),
            "SECOND_GROUP": str(SECOND_GROUP),
            **{f"{name}_OPTIONS": f"log_path={self.reports}/{name}" for name in ("ASAN", "UBSAN", "TSAN")},
        }
        # The view is built without sanitizers, so TSan sees its pooled buffers being filled, but not changing hands.
        (self.root / "known-races").write_text("race:sea::view::stat_on_base\n")
        self.env["TSAN_OPTIONS"] += f":suppressions={self.root}/known-races"
        self.under_ptrace = {"ASAN_OPTIONS": self.env["ASAN_OPTIONS"] + ":detect_leaks=0"}  # which needs ptrace too

    @staticmethod
    def own(path):
        os.chown(path, USER, GROUP)
        path.chmod(0o755 if path.is_dir() else 0o644)
        return path

    def directory(self, name):
        (self.root / name).mkdir()
        return self.own(self.root / name)

    def put(self, name, text):
        """Writes a file on the base as the job's user would from another node."""
        path = self.backing
        for part in Path(name).parts[:-1]:
            path /= part
            path.mkdir(exist_ok=True)
            self.own(path)
        (self.backing / name).write_text(text)
        return self.own(self.backing / name)

    def pass_through_for_busybox(self):
        """Without the trap, a static program stands for any that Sea cannot serve."""
        need("busybox")
        self.env["SEA_TRAP"] = "off"

    def make_slow(self, latency_us=0, mb_per_s=0, options=()):
        self.backing = self.directory("backing")
        self.env["BACKING"] = str(self.backing)
        self.slow = SlowMount(self.backing, self.base, self.root / "control", latency_us, mb_per_s, options)
        return self.slow

    def mount(self, path, kind, options):
        if not IS_ROOT:
            pytest.skip(f"mounting a {kind} needs root")
        mounted = subprocess.run(["mount", "-t", kind, "-o", options, kind, path], capture_output=True, text=True)
        if mounted.returncode != 0:
            pytest.skip(f"a {kind} cannot be mounted here: {mounted.stderr.strip()}")
        self.mounts.append(path)
        self.own(path)

    def policy_file(self, text):
        path = self.root / f"policy-{next(self.serials)}.toml"
        path.write_text("version = 1\n" + text)
        return self.own(path)

    def start(self, command, user=USER, env=None, files=None, **options):
        if IS_ROOT:
            options.update(user=user, group=GROUP if user == USER else user, extra_groups=[SECOND_GROUP])
        files = files or self.directory(f"job-{next(self.serials)}")
        self.jobs.append(Job(command, files, {**self.env, **(env or {})}, **{"cwd": self.base, **options}))
        return self.jobs[-1]

    def run(self, command, status=0, **options):
        return self.start(command, **options).wait(status)

    def shell(self, script, **options):
        """Runs a script without Sea."""
        return self.run(["bash", "-ec", FUNCTIONS + script], **options)

    def start_sea(self, job, policy=None, tiers=None, launcher=(), arguments=(), **options):
        """Starts `sea run` on a script or a list of words."""
        files = self.directory(f"job-{next(self.serials)}")
        words = [*launcher, "sea", "run", "--stats", files / "stats.json", *arguments]
        for tier in [self.ram] if tiers is None else tiers:
            words += ["--tier", tier]
        if policy:
            words += ["--policy", self.policy_file(policy)]
        command = ["bash", "-ec", FUNCTIONS + job] if isinstance(job, str) else job
        return self.start([*words, "--", *command], files=files, **options)

    def sea(self, job, policy=None, status=0, **options):
        return self.start_sea(job, policy, **options).finish(status)

    def recover(self, status=0, **options):
        return self.run(["sea", "recover", "--tier", self.ram], status, cwd=self.home, **options)

    def status(self, **options):
        """What `sea status` says about this rig's runs. The user may have others."""
        runs = json.loads(self.run(["sea", "status", "--json", "--tier", self.ram], cwd=self.home, **options).out)
        return [run for run in runs["runs"] if run["bases"] == [str(self.base)]]

    def doctor(self, launcher=(), **options):
        """The findings of `sea doctor`, as a list for each topic."""
        findings = {}
        # Without --dir it would time the mounts of other tests, which count their requests.
        job = self.run([*launcher, "sea", "doctor", "--dir", ".", "--tier", self.ram], **options)
        for line in job.out.splitlines():
            findings.setdefault(line[:14].strip(), []).append(line[15:])
        return findings

    def assert_outputs_in(self, root):
        self.run(["sha256sum", "--quiet", "-c", self.home / "sums"], cwd=root)

    def tier_litter(self):
        return [*self.ram.iterdir(), *self.disk.iterdir()]

    def processes(self):
        """The live processes that this rig started, told by a variable that they inherit. Misses one in mid-exec."""
        mark, found = f"OUTSIDE={self.outside}\0".encode(), []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if mark in Path("/proc", pid, "environ").read_bytes():
                    found.append(int(pid))
        return found

    def sea_processes(self):
        found = []
        for pid in self.processes():
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{pid}/exe") == str(self.prefix.sea):
                    found.append(pid)
        return found

    @staticmethod
    def kill(pids):
        """Stops them all first, so that none lives to react to another's death."""
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

    def kill_everything(self):
        for job in self.jobs:
            if job.process.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)
                job.process.wait()
        wait_for(lambda: self.kill(pids := self.processes()) or not pids)

    def close(self):
        if self.slow:
            self.slow["hang"] = self.slow["mb_per_s"] = 0
        try:
            self.kill_everything()
            texts = [job.err for job in self.jobs] + [path.read_text() for path in self.reports.iterdir()]
        finally:
            if self.slow:
                self.slow.unmount()
            for path in self.mounts:
                subprocess.run(["umount", "-l", path], check=True)
            trees.remove(self.root, self.ram)
        reports = [text for text in texts if SANITIZER_REPORT.search(text)]
        assert not reports, reports[0]
