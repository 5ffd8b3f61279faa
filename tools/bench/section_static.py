"""What a static program pays for each call and each start, beside proot, which redirects paths by ptrace."""
from collections.abc import Iterator
from functools import partial

from results import Figures, Table, Trial, cells_of, run_grid
from settings import Settings
from workspace import PROGRAMS, Command, Workspace, need

WAYS = ["Plain", "Sea", "proot"]
# A script with room for a count, and the count.
LOOPS = {
    "`stat` of a local file": ("../repeat stat {} a/b/c/f", 100_000),
    "A call that names no file": ("../repeat getppid {} -", 500_000),
    "Starting the program": ("for ((n = 0; n < {}; ++n)); do ../repeat stat 0 -; done", 1500),
}


def measure(settings: Settings, loop: str, way: str) -> Figures:
    need("cc")
    with Workspace(settings) as space:
        space.run(["cc", "-O2", "-static", PROGRAMS / "repeat.c", "-o", "repeat"])
        base = space.directory("base")

        def seconds(times: int) -> float:
            command: Command = ["bash", "-ec", "mkdir -p a/b/c; : > a/b/c/f; " + script.format(times) + "; rm -r a"]
            if way == "proot":
                need("proot")
                command = ["proot", "-b", f"{space.directory('tier')}:{base}", "-w", base, *command]
            return space.run(space.under_sea(command) if way == "Sea" else command, base)

        script, count = LOOPS[loop]
        count = settings.scaled(count)
        return {"microseconds": (seconds(count) - seconds(0)) / count * 1e6}


def tables(settings: Settings) -> Iterator[Table]:
    grid = run_grid(LOOPS, WAYS, lambda loop, way: Trial(f"{loop}, {way}", partial(measure, settings, loop, way),
                                                         settings.rounds_for("static")))
    yield Table("static", "A static program on tmpfs", "Microseconds each, after taking off the time of an empty loop.",
                "What", cells_of(grid, "microseconds"))
