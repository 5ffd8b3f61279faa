"""The ways to run a job. Each returns the seconds from its launch until all its outputs are on the base."""
from collections.abc import Callable

from mounts import RcloneMount, SlowMount, mount_overlay
from trees import parallel_copy
from workloads import Workload
from workspace import Workspace


def in_memory(space: Workspace, mount: SlowMount, job: Workload) -> float:
    return space.run(job.command, mount.backing)


def direct(space: Workspace, mount: SlowMount, job: Workload) -> float:
    return space.run(job.command, mount.path)


def staged(space: Workspace, mount: SlowMount, job: Workload) -> float:
    stage = space.directory("stage")
    return (space.run(parallel_copy(mount.path, stage)) + space.run(job.command, stage)
            + space.run(parallel_copy(stage, mount.path, "out")))


def overlay(space: Workspace, mount: SlowMount, job: Workload) -> float:
    merged, upper = mount_overlay(space, mount.path)
    return space.run(job.command, merged) + space.run(parallel_copy(upper, mount.path, "out"))


def rclone(space: Workspace, mount: SlowMount, job: Workload) -> float:
    cache = RcloneMount(space, mount.path)
    return space.run(job.command, cache.path) + cache.wait_for_uploads()


def sea(space: Workspace, mount: SlowMount, job: Workload) -> float:
    return space.run(space.under_sea(job.command), mount.path)


def second_run(space: Workspace, mount: SlowMount, job: Workload) -> float:
    """The first run, which only teaches the history, is on a copy in memory."""
    command, directory = job.copy_inputs(space, "first")
    space.run(space.under_sea(command), directory)
    return sea(space, mount, job)


def learned(space: Workspace, mount: SlowMount, job: Workload) -> float:
    return space.run(space.under_sea(job.command, job.learned_policy), mount.path)


WAYS: dict[str, tuple[str, Callable[[Workspace, SlowMount, Workload], float]]] = {
    "memory": ("In memory", in_memory),
    "direct": ("Direct", direct),
    "staged": ("Staged by hand", staged),
    "overlay": ("overlayfs", overlay),
    "rclone": ("rclone mount", rclone),
    "sea": ("Sea", sea),
    "second": ("Sea, second run", second_run),
    "learned": ("Sea, learned", learned),
}
