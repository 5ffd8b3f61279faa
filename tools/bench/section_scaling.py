"""Time for each file and the supervisor's memory, as the number of files grows."""
import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from results import Figures, Skipped, Table, Trial, WrongOutput, run_interleaved
from settings import Settings
from workspace import MEMORY, Workspace, program

COLUMNS = {"µs a file, in the job": "job", "In the final flush": "flush", "In all": "all", "Peak memory, MB": "memory"}
BYTES_FOR_A_FILE = 2 * (4096 + 1024)  # a page and an inode, in the tier and on the base


def peak_bytes(pid: int, sea: Path, depth: int = 0) -> int:
    """The high-water marks of the supervisor and its mover, plus what the mover's forks do not share with it."""
    process = Path("/proc", str(pid))
    source, field = ("status", rb"VmHWM") if depth < 2 else ("smaps_rollup", rb"Private_Dirty")
    with contextlib.suppress(OSError):
        if (process / "exe").samefile(sea):
            size = re.search(field + rb":\s*(\d+) kB", (process / source).read_bytes())
            children = [child for task in (process / "task").iterdir()
                        for child in (task / "children").read_text().split()]
            own = int(size[1]) * 1024 if size else 0
            return own + sum(peak_bytes(int(child), sea, depth + 1) for child in children)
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
        base, memory = space.directory("base"), 0
        sea = space.start(space.under_sea(program("many_files.py", files)), base)

        def has_ended() -> bool:
            nonlocal memory
            memory = max(memory, peak_bytes(sea.child.pid, settings.sea))
            return not sea.is_running()

        space.wait_for(has_ended, "Sea", interval=0.02)
        sea.finish(settings.timeout)
        check(base, files)
        job, flush = (space.sea_stats()[key] * 1e6 / files for key in ("job_seconds", "final_flush_seconds"))
    return {"job": job, "flush": flush, "all": job + flush, "memory": memory / 1e6}


def tables(settings: Settings) -> Iterator[Table]:
    trials = [Trial(f"{files:,}", partial(measure, settings, files), settings.rounds_for("scaling"))
              for files in (settings.scaled(100_000), settings.scaled(1_000_000))]
    run_interleaved(trials)
    yield Table("scaling", "Scaling", "Tiny files, a thousand to a directory, written under Sea and flushed to tmpfs. "
                "Memory is the sum of `VmHWM` for the supervisor and its mover, plus the private pages of the fork "
                "that writes the history.", "Files",
                {trial.label: {column: trial.cell(figure) for column, figure in COLUMNS.items()} for trial in trials},
                decimals=1)
