"""Sending less: packed directories, partial prefetch and narrowed arrays, each beside the same job without it."""
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial

import trees
from mounts import BASES, BYTES_READ, BYTES_WRITTEN, SlowMount
from results import Figures, Skipped, Table, Trial, run_interleaved
from settings import Settings
from workspace import Command, Workspace, need, program

NOTE = "Whole runs of Sea, with the final flush. Outputs are checked, and narrowed arrays against NumPy's conversion."
COLUMNS = {"Seconds": "seconds", "Megabytes moved": "megabytes", "Requests": "requests"}


def rule(glob: str, effect: str) -> str:
    return f'version = 1\n[[rule]]\nglob = "{glob}"\n{effect}\n'


def figures_of(space: Workspace, mount: SlowMount, command: Command, policy: str) -> Figures:
    seconds = space.run(space.under_sea(command, policy), mount.path)
    return {"seconds": seconds, "megabytes": (mount.count(BYTES_READ) + mount.count(BYTES_WRITTEN)) / 1e6,
            "requests": mount.count()}


def small_files(packed: bool, space: Workspace) -> Figures:
    need("zstd")
    job: Command = ["sh", "-c", 'mkdir work && cd work && exec "$@"', "sh",
                    *program("many_files.py", space.settings.scaled(20_000))]
    mount = SlowMount(space, BASES["slow"])
    figures = figures_of(space, mount, job, rule("work", 'action = "pack"') if packed else "version = 1\n")
    if packed:
        space.run(["sh", "-c", "tar -xf work.tar.zst && rm work.tar.zst"], mount.backing)
    space.run(job, space.directory("plain"))
    trees.check(mount.backing, trees.snapshot(space.root / "plain"))
    return figures


def skimmed_inputs(policy: str, space: Workspace) -> Figures:
    job, sea, mount = program("skim.py"), space.settings.sea, SlowMount(space, BASES["slow"])
    trees.write_random_files(mount.backing, {f"images/{n}": space.settings.scaled(50_000_000) for n in range(20)})
    space.run([sea, "trace", "-o", space.root / "trace", "--", *job], mount.backing)
    space.run([sea, "policy", "learn", space.root / "trace", "-o", space.root / "learned"])
    expected = trees.snapshot(mount.backing)
    (mount.backing / "total").unlink()
    figures = figures_of(space, mount, job, policy or (space.root / "learned").read_text())
    trees.check(mount.backing, expected)
    return figures


def arrays(narrowed: bool, space: Workspace) -> Figures:
    if not importlib.util.find_spec("numpy"):
        raise Skipped("NumPy is not installed; run tools/setup.sh bench")
    length, mount = space.settings.scaled(8_000_000), SlowMount(space, BASES["slow"])
    policy = rule("*.npy", 'narrow = "float16"') if narrowed else "version = 1\n"
    figures = figures_of(space, mount, program("arrays.py", length, "float32"), policy)
    space.run(program("arrays.py", length, "float16" if narrowed else "float32"), space.directory("plain"))
    trees.check(mount.backing, trees.snapshot(space.root / "plain"))
    return figures


ROWS: dict[str, Callable[[Workspace], Figures]] = {
    "20,000 small files, one by one": partial(small_files, False),
    "20,000 small files, packed": partial(small_files, True),
    "5% of 1 GB read, no prefetch": partial(skimmed_inputs, "version = 1\n[prefetch]\nautomatic = false\n"),
    "5% of 1 GB read, whole files prefetched": partial(skimmed_inputs, rule("images/*", "prefetch = true")),
    "5% of 1 GB read, learned ranges": partial(skimmed_inputs, ""),
    "256 MB of float32 arrays": partial(arrays, False),
    "256 MB of float32 arrays, narrowed": partial(arrays, True),
}


def measure(settings: Settings, run: Callable[[Workspace], Figures]) -> Figures:
    with Workspace(settings) as space:
        return run(space)


def tables(settings: Settings) -> Iterator[Table]:
    trials = {row: Trial(row, partial(measure, settings, run), settings.rounds) for row, run in ROWS.items()}
    run_interleaved(trials.values())
    yield Table("less", f"Sending less: {BASES['slow'].description}", NOTE, "Job",
                {row: {title: trial.cell(figure) for title, figure in COLUMNS.items()}
                 for row, trial in trials.items()})
