"""The ways to run a job. Each returns the seconds from its launch until all its outputs are on the base."""
from collections.abc import Callable
from typing import Optional

from mounts import RcloneMount, SlowMount, mount_overlay, serve_fuse
from trees import parallel_copy
from workloads import Workload
from workspace import Command, Workspace, need


def in_memory(space: Workspace, mount: SlowMount, work: Workload) -> float:
    return space.run(work.in_tasks(work.command), mount.backing)


def direct(space: Workspace, mount: SlowMount, work: Workload) -> float:
    return space.run(work.in_tasks(work.command), mount.path)


def staged(space: Workspace, mount: SlowMount, work: Workload) -> float:
    stage = space.directory("stage")
    return (space.run(parallel_copy(mount.path, stage)) + space.run(work.in_tasks(work.command), stage)
            + space.run(parallel_copy(stage, mount.path, "out")))


def overlay(space: Workspace, mount: SlowMount, work: Workload) -> float:
    merged, upper = mount_overlay(space, mount.path)
    return space.run(work.command, merged) + space.run(parallel_copy(upper, mount.path, "out"))


def rclone(space: Workspace, mount: SlowMount, work: Workload) -> float:
    cache = RcloneMount(space, mount.path)
    return space.run(work.command, cache.path) + cache.wait_for_uploads()


def image(space: Workspace, mount: SlowMount, work: Workload) -> float:
    need("squashfuse_ll")
    (mount.backing.parent / "image").hardlink_to(work.image)
    software = space.directory("software")
    serve_fuse(space, ["squashfuse_ll", "-f", mount.path.parent / "image", software], software)
    return space.run(["env", f"SOFTWARE={software}", *work.command], mount.path)


def sea(space: Workspace, mount: SlowMount, work: Workload, options: Command = (),
        policy: Optional[str] = None) -> float:
    return space.run(work.in_tasks(space.under_sea(work.command, policy, options, work.job.room)), mount.path)


def second_run(space: Workspace, mount: SlowMount, work: Workload, options: Command = ()) -> float:
    sea(space, mount, work, options)
    work.reset_outputs(mount.backing)
    mount.mount_afresh()
    return sea(space, mount, work, options)


def learned(space: Workspace, mount: SlowMount, work: Workload) -> float:
    return sea(space, mount, work, policy=work.learned_policy)


def stable(space: Workspace, mount: SlowMount, work: Workload) -> float:
    return sea(space, mount, work, ["--stable", mount.path])


def empty_cache(space: Workspace, mount: SlowMount, work: Workload) -> float:
    return sea(space, mount, work, ["--cache", space.directory("cache")])


def cached(space: Workspace, mount: SlowMount, work: Workload) -> float:
    return second_run(space, mount, work, ["--cache", space.directory("cache")])


def stable_and_cached(space: Workspace, mount: SlowMount, work: Workload) -> float:
    return second_run(space, mount, work, ["--cache", space.directory("cache"), "--dir", mount.path,
                                           "--stable", mount.path / "samples"])


WAYS: dict[str, tuple[str, Callable[[Workspace, SlowMount, Workload], float]]] = {
    "memory": ("In memory", in_memory),
    "direct": ("Direct", direct),
    "staged": ("Staged by hand", staged),
    "overlay": ("overlayfs", overlay),
    "rclone": ("rclone mount", rclone),
    "image": ("squashfs image", image),
    "sea": ("Sea", sea),
    "second": ("Sea, second run", second_run),
    "learned": ("Sea, learned", learned),
    "stable": ("Sea, stable", stable),
    "empty-cache": ("Sea, empty cache", empty_cache),
    "cached": ("Sea, cached", cached),
    "stable-cached": ("Sea, cached and stable", stable_and_cached),
}
