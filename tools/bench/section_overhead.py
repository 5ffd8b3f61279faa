"""What Sea costs where it has nothing to gain: tight loops on tmpfs."""
import shlex
from collections.abc import Iterator
from functools import partial

from results import Figures, Table, Trial, run_interleaved
from settings import Settings
from workspace import Workspace, program

COLUMNS = {"Seconds without Sea": "plain", "With Sea": "sea", "Ratio": "ratio"}


def scripts(settings: Settings) -> dict[str, str]:
    def open_and_stat(path: str) -> str:
        return shlex.join(map(str, program("open_and_stat.py", path, settings.scaled(300_000))))

    return {
        "`open` and `stat` of a local file": "mkdir -p a/b/c; : > a/b/c/f; " + open_and_stat("a/b/c/f"),
        "`open` and `stat` of an unmanaged file": open_and_stat("/usr/bin/env"),
        "Starting a process": f"for n in $(seq {settings.scaled(1500)}); do /bin/true; done",
        "4 KiB `read` and `write`": f"dd if=/dev/zero of=f bs=4k count={settings.scaled(200_000)} status=none; "
                                    "dd if=f of=/dev/null bs=4k status=none; rm f",
    }


def measure(settings: Settings, script: str) -> Figures:
    command = ["bash", "-ec", script]
    with Workspace(settings) as space:
        plain = space.run(command, space.directory("plain"))
        sea = space.run(space.under_sea(command), space.directory("base"))
    return {"plain": plain, "sea": sea, "ratio": sea / plain}


def tables(settings: Settings) -> Iterator[Table]:
    trials = [Trial(name, partial(measure, settings, script), settings.rounds_for("overhead"))
              for name, script in scripts(settings).items()]
    run_interleaved(trials)
    yield Table("overhead", "Overhead on tmpfs", "Sea's start and end are included. Ratios are taken within a round.",
                "Loop", {trial.label: {column: trial.cell(figure) for column, figure in COLUMNS.items()}
                         for trial in trials})
