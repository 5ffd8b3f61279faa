"""Time for each file and the supervisor's memory, as the number of files grows."""
import contextlib
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from results import Figures, Skipped, Table, Trial, WrongOutput, run_interleaved
from settings import Settings
from workspace import MEMORY, Workspace, program

COLUMNS = {"µs a file, in the job": "job", "In the final flush": "flush", "In all": "all", "Peak memory, MB": "memory",
           "Peak resident, MB": "resident"}
BYTES_FOR_A_FILE = 2 * (4096 + 1024)  # a page and an inode, in the tier and on the base


def process_sizes(pid: int, sea: Path) -> list[Counter[bytes]]:
    """The sizes in /proc/PID/status, in bytes, of the supervisor and its mover."""
    process = Path("/proc", str(pid))
    with contextlib.suppress(OSError):
        if (process / "exe").samefile(sea):
            fields = re.findall(rb"(\w+):\s*(\d+) kB", (process / "status").read_bytes())
            children = [child for task in (process / "task").iterdir()
                        for child in (task / "children").read_text().split()]
            return [Counter({name: int(size) * 1024 for name, size in fields}),
                    *(sizes for child in children for sizes in process_sizes(int(child), sea))]
    return []


def stored_bytes(tier: Path) -> int:
    """The table's and the journal's pages, whether or not any process has touched them."""
    with contextlib.suppress(OSError):
        return sum((run / name).stat().st_blocks * 512 for run in tier.iterdir() for name in ("table", "journal"))
    return 0


def check(base: Path, files: int) -> None:
    found = 0
    for directory, _, names in os.walk(base):
        found += len(names)
        for name in names:
            with open(os.path.join(directory, name), "rb", buffering=0) as file:
                if file.read() != os.fsencode(name):
                    raise WrongOutput(f"the file {name!a} differs")
    if found != files:
        raise WrongOutput(f"the base has {found} files of {files}")


def measure(settings: Settings, files: int) -> Figures:
    if shutil.disk_usage(MEMORY).free < files * BYTES_FOR_A_FILE:
        raise Skipped(f"{MEMORY} needs {files * BYTES_FOR_A_FILE / 1e9:.1f} GB free; lower --scale")
    with Workspace(settings) as space:
        base, tier, memory, resident = space.directory("base"), space.directory("tier"), 0, 0
        sea = space.start(space.under_sea(program("many_files.py", files)), base)

        def has_ended() -> bool:
            nonlocal memory, resident
            sizes = process_sizes(sea.child.pid, settings.sea)
            code = max((each[b"RssFile"] for each in sizes), default=0)
            memory = max(memory, stored_bytes(tier) + code + sum(each[b"RssAnon"] for each in sizes))
            resident = max(resident, sum(each[b"VmHWM"] for each in sizes))
            return not sea.is_running()

        space.wait_for(has_ended, "Sea", interval=0.02)
        sea.finish(settings.timeout)
        check(base, files)
        job, flush = (space.sea_stats()[key] * 1e6 / files for key in ("job_seconds", "final_flush_seconds"))
    return {"job": job, "flush": flush, "all": job + flush, "memory": memory / 1e6, "resident": resident / 1e6}


def tables(settings: Settings) -> Iterator[Table]:
    trials = [Trial(f"{files:,}", partial(measure, settings, files), settings.rounds_for("scaling"))
              for files in (settings.scaled(100_000), settings.scaled(1_000_000))]
    run_interleaved(trials)
    yield Table("scaling", "Scaling", "Tiny files, a thousand to a directory, written under Sea and flushed to tmpfs. "
                "Memory is the table, the journal, Sea's code, and the private pages of the supervisor and its mover. "
                "Resident is the sum of `VmHWM` for those two.", "Files",
                {trial.label: {column: trial.cell(figure) for column, figure in COLUMNS.items()} for trial in trials},
                decimals=1)
