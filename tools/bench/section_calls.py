"""System calls and round trips for each kind of operation."""
from collections.abc import Iterator
from functools import cache, partial

import trees
from mounts import BASES, SlowMount
from results import Figures, Table, Trial, run_interleaved
from settings import Settings
from workspace import Command, Workspace, need, program

OPERATIONS = ["create", "stat", "rename", "unlink", "mkdir", "list", "failed lookup"]
PLACES = {"given": "the base's", "own": "the job's own"}


def count(settings: Settings, files: int, operation: str, place: str, traced: str) -> tuple[int, int]:
    """Returns the calls and the requests. `traced` is `plain`, or under Sea the `job` or `all` processes."""
    need("strace")
    with Workspace(settings) as space:
        contents, summary = space.directory("contents"), space.root / "summary"
        trees.write_random_files(contents, {f"given/{number}": 4 for number in range(files)})
        mount = SlowMount(space, BASES["healthy"], contents)
        strace: Command = ["strace", "-f", "-c", "-U", "calls,name", "-o", summary]
        job = program("operations.py", operation, place, files)
        if traced == "all":
            space.run([*strace, *space.under_sea(job)], mount.path)
        else:
            space.run(space.under_sea([*strace, *job]) if traced == "job" else [*strace, *job], mount.path)
        return int(summary.read_text().split()[-2]), mount.count()


def tables(settings: Settings) -> Iterator[Table]:
    files = settings.scaled(200, least=10)
    counted = cache(partial(count, settings, files))

    def measure(operation: str, place: str) -> Figures:
        def each(traced: str, which: int) -> float:
            return (counted(operation, place, traced)[which] - counted("nothing", place, traced)[which]) / files

        return {"Calls without Sea": each("plain", 0), "Calls with Sea, in the job": each("job", 0),
                "With the supervisor's": each("all", 0),
                "Round trips without Sea": each("plain", 1), "Round trips with Sea": each("job", 1)}

    trials = [Trial(f"{operation}, {owner}", partial(measure, operation, place), rounds=1)
              for place, owner in PLACES.items() for operation in OPERATIONS]
    run_interleaved(trials)
    columns = next((list(trial.figures[0]) for trial in trials if trial.figures), ["Calls"])
    yield Table("calls", "System calls and round trips for each operation",
                f"What one operation adds to a run, final flush included, in a directory of {files} files that the "
                "base had or that the job has just written. A negative count is work saved. *create* is `open`, "
                "`write` and `close`. Calls are from `strace -c`, which does not see inside io_uring. The "
                "supervisor's calls depend on how its work falls into batches, so they vary between runs.",
                "Operation, directory",
                {trial.label: {column: trial.cell(column) for column in columns} for trial in trials}, decimals=1)
