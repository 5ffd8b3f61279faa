"""Measures Sea beside what a user would do instead, and prints Markdown tables.

Exits with 1 if a run failed or left wrong outputs, and with 2 on a wrong argument.
"""
import argparse
import math
import os
import platform
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from pathlib import Path

import chart
import section_calls
import section_engines
import section_jobs
import section_less
import section_mover
import section_nodes
import section_overhead
import section_real
import section_scaling
import section_static
import section_tracer
from mounts import BASES
from report import Report, markdown, paragraph
from results import NoResult, Table, WrongOutput
from settings import Settings
from ways import WAYS
from workloads import JOBS

BINARIES = Path(__file__).resolve().parents[2] / "build/bin"
SECTIONS: dict[str, Callable[[Settings], Iterator[Table]]] = {
    "jobs": section_jobs.tables,
    "real": section_real.tables,
    "mover": section_mover.tables,
    "engines": section_engines.tables,
    "less": section_less.tables,
    "nodes": section_nodes.tables,
    "overhead": section_overhead.tables,
    "static": section_static.tables,
    "tracer": section_tracer.tables,
    "advice": section_tracer.tables_in_runs,
    "calls": section_calls.tables,
    "scaling": section_scaling.tables,
}
SLOW_TO_MEASURE = ["direct", "overlay", "rclone", "cp", "rsync", "rclone-copy", "strace", "scaling"]


def names_among(valid: Iterable[str], may_be_empty: bool = False) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.replace(",", " ").split()))
        for name in names or ([] if may_be_empty else [text]):
            if name not in valid:
                raise argparse.ArgumentTypeError(f"unknown name '{name}'; choose from {', '.join(valid)}")
        return names
    return parse


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number above zero")
        return kind(text)
    return number


def absolute(text: str) -> Path:
    return Path(text).absolute()


def output_file(text: str) -> Path:
    path = absolute(text)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text}; name a file in a directory that you can write to")
    return path


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools/bench.sh", description=__doc__)
    add = parser.add_argument
    for option, names in (("sections", list(SECTIONS)), ("jobs", list(JOBS)), ("ways", list(WAYS)),
                          ("bases", list(BASES)), ("movers", list(section_mover.MOVERS))):
        add(f"--{option}", type=names_among(names), default=names, metavar="A,B",
            help=f"any of {', '.join(names)} (default: all)")
    add("--rounds", type=positive(int), default=3, metavar="N", help="runs behind each median (default: 3)")
    add("--once", type=names_among([*WAYS, *section_mover.MOVERS, "strace", "scaling"], may_be_empty=True),
        default=SLOW_TO_MEASURE, metavar="A,B",
        help=f"what gets a single run, or '' for nothing (default: {', '.join(SLOW_TO_MEASURE)})")
    add("--scale", type=positive(float), default=1, metavar="X", help="multiplies every size (default: 1)")
    add("--timeout", type=positive(float), default=600, metavar="SECONDS", help="for one command (default: 600)")
    add("--json", type=output_file, metavar="FILE", help="also write the results here, with every sample")
    add("--chart", type=output_file, metavar="FILE", help="draw the sections `jobs` and `real` as SVG")
    add("--from-json", type=Path, nargs="+", metavar="FILE",
        help="measure nothing, and show these earlier results together")
    add("--sea", type=absolute, default=BINARIES / "sea", metavar="PROGRAM", help="(default: the one in build/)")
    add("--slowfs", type=absolute, default=BINARIES / "sea-slowfs", metavar="PROGRAM", help="(default: likewise)")
    add("--conda", type=absolute, metavar="DIR",
        help="a conda environment with pytorch-cpu, h5py and zarr, for the section `real`")
    return parser


def conditions(settings: Settings) -> str:
    return (f"Measured on {len(os.sched_getaffinity(0))} {platform.machine()} cores under Linux {platform.release()}, "
            f"with a load average of {os.getloadavg()[0]:.1f} at the start"
            + ("" if settings.scale == 1 else f", at {settings.scale:g} of the full sizes")
            + ". Shared storage is emulated by `sea-slowfs`, mounted afresh for each run.")


def measure(options: argparse.Namespace) -> Report:
    settings = Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})
    if not shutil.which(settings.sea):
        raise ValueError(f"{settings.sea} is not a program; run tools/bench.sh, which builds it, or correct --sea")
    if options.chart and "jobs" not in options.sections:
        raise ValueError("--chart draws the section `jobs`; add it to --sections")
    report = Report(conditions(settings), settings.scale)
    print(paragraph(report.conditions), flush=True)
    for section in options.sections:
        # Table by table, so that an interrupted run keeps what it has.
        for table in SECTIONS[section](settings):
            report.tables.append(table)
            print(markdown(table), flush=True)
            if options.json:
                report.save(options.json)
    return report


def show_saved(paths: list[Path]) -> Report:
    reports = [Report.load(path) for path in paths]
    if len({report.scale for report in reports}) > 1:
        raise ValueError("these results were measured at different scales; give --from-json one of them at a time")
    for report in reports:
        print(paragraph(report.conditions), *map(markdown, report.tables), sep="\n")
    return Report(reports[0].conditions, reports[0].scale, [table for report in reports for table in report.tables])


def main() -> int:
    options = make_parser().parse_args()
    # Exiting by an exception unmounts and removes everything on the way out.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        report = show_saved(options.from_json) if options.from_json else measure(options)
        if options.chart:
            options.chart.write_text(chart.svg(report), encoding="utf-8")
    except (ValueError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    statuses = {cell.status for table in report.tables for cells in table.rows.values() for cell in cells.values()}
    return 1 if statuses & {NoResult.status, WrongOutput.status} else 0


if __name__ == "__main__":
    sys.exit(main())
