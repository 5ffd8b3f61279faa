"""The emulated shared storage, and the file systems that people put in front of such storage."""
import os
import struct
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from results import NoResult, Skipped
from workspace import Command, Process, Workspace, need, program

# rclone's defaults, 4 uploads and a wait of 5 s before each, would lose on jobs as short as these.
RCLONE_OPTIONS = ["--config", os.devnull, "--transfers", "16", "--checkers", "16"]
RCLONE_WRITE_BACK = "500ms"
# Positions in sea-slowfs's control file.
REQUESTS, BYTES_READ, BYTES_WRITTEN = 3, 5, 6


@dataclass(frozen=True)
class Base:
    description: str
    latency_us: int
    mb_per_s: int
    busy_writers: int = 0


BASES = {
    "healthy": Base("no added latency and no bandwidth limit", 0, 0),
    "slow": Base("2 ms a request and 100 MB/s", 2000, 100),
    "busy": Base("2 ms a request and 100 MB/s, shared with two busy writers", 2000, 100, busy_writers=2),
}


def serve_fuse(space: Workspace, server_command: Command, path: Path) -> Process:
    # A server unmounts as it stops. This is for one that was killed.
    space.run_on_leaving(["fusermount3", "-uzq", path])
    server = space.start(server_command)
    space.wait_for(lambda: os.path.ismount(path) or not server.is_running(), "a FUSE mount")
    if not server.is_running():
        raise Skipped(f"FUSE cannot be mounted here: {server.complaint()}")
    return server


class SlowMount:
    """A fresh, and so cold, mount. `path` is the job's directory in it, and `backing` is what the server holds."""

    def __init__(self, space: Workspace, base: Base, contents: Optional[Path] = None) -> None:
        if not space.settings.slowfs.exists():
            raise Skipped(f"{space.settings.slowfs} is missing; building it needs libfuse 3")
        need("fusermount3")
        self.space, self.base, self.backing = space, base, space.directory("backing/study", contents)
        self.path, self.control = space.directory("mount") / self.backing.name, space.root / "control"
        self.processes: list[Process] = []
        self.mount_afresh()

    def mount_afresh(self) -> None:
        space, base, top = self.space, self.base, self.path.parent
        while self.processes:
            self.processes.pop().stop()
        self.control.unlink(missing_ok=True)
        self.processes.append(serve_fuse(space, [space.settings.slowfs, self.backing.parent, top, self.control,
                                                 str(base.latency_us), str(base.mb_per_s)], top))
        self.processes += [space.start(program("busy_writer.py", top / f"writer-{n}"))
                           for n in range(base.busy_writers)]
        if base.busy_writers:
            space.wait_for(lambda: self.count(BYTES_WRITTEN), "the busy writers")

    def count(self, position: int = REQUESTS) -> int:
        return int(struct.unpack_from("q", self.control.read_bytes(), 8 * position)[0])


def mount_overlay(space: Workspace, lower: Path) -> tuple[Path, Path]:
    """Returns the merged directory and the upper one."""
    if os.geteuid() != 0:
        raise Skipped("mounting overlayfs needs root")
    merged, upper, work = map(space.directory, ("merged", "upper", "overlay-work"))
    try:
        space.run(["mount", "-t", "overlay", "-o", f"lowerdir={lower},upperdir={upper},workdir={work}", "none", merged])
    except NoResult as refusal:
        raise Skipped(f"overlayfs cannot be mounted here: {refusal}") from refusal
    space.run_on_leaving(["umount", "-l", merged])
    return merged, upper


class RcloneMount:
    def __init__(self, space: Workspace, remote: Path) -> None:
        need("rclone")
        self.space, self.path, self.cache = space, space.directory("rclone"), space.directory("rclone-cache")
        serve_fuse(space, ["rclone", "mount", *RCLONE_OPTIONS, "--vfs-cache-mode", "writes", "--vfs-write-back",
                           RCLONE_WRITE_BACK, "--cache-dir", self.cache, remote, self.path], self.path)

    def wait_for_uploads(self) -> float:
        """Returns the seconds that it took. rclone keeps a record of each cached file, marked dirty until sent."""
        start = time.monotonic()
        records = [path for path in (self.cache / "vfsMeta").rglob("*") if path.is_file()]

        def all_are_sent() -> bool:
            while records and is_sent(records[-1]):
                records.pop()
            return not records

        self.space.wait_for(all_are_sent, "rclone's uploads")
        return time.monotonic() - start


def is_sent(record: Path) -> bool:
    try:
        return b'"Dirty": false' in record.read_bytes()
    except FileNotFoundError:
        return True
