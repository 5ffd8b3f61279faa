"""Draws the jobs as a self-contained SVG: a group of bars for each job."""
from collections.abc import Iterator
from html import escape

from mounts import BASES
from report import Report
from results import Cell

MARGIN, HEADER, FOOTER = 24, 72, 34
GROUPS_ACROSS, GROUP_WIDTH, GROUP_GAP = 3, 340, 36
LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, BAR_HEIGHT = 148, 140, 20, 14

# It has a background of its own, since a page's theme need not be the one that the browser reports.
STYLE = """
svg { --paper: #fff; --edge: #d1d9e0; --ink: #1f2328; --faint: #59636e; --peer: #9aa4af; --sea: #0969da }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --edge: #3d444d; --ink: #f0f6fc; --faint: #9fa7b1; --peer: #656c76; --sea: #4493f8 }
}
text { font: 12px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: var(--faint) }
.card { fill: var(--paper); stroke: var(--edge) }
.title, .job, .sea text { font-weight: 600; fill: var(--ink) }
.title { font-size: 17px }
.job { font-size: 13px }
.peer rect { fill: var(--peer) }
.sea rect { fill: var(--sea) }
"""


def jobs_to_draw(report: Report) -> tuple[str, list[tuple[str, dict[str, Cell]]]]:
    """The slow base, or else the first one measured, and every job that was run on it."""
    bases = [table.name.removeprefix("jobs/") for table in report.tables if table.name.startswith("jobs/")]
    if not bases:
        raise ValueError("the chart needs results from the section `jobs`")
    base = "slow" if "slow" in bases else bases[0]
    names = ("jobs/slow", "real") if base == "slow" else (f"jobs/{base}",)
    jobs = {job: {way: cell for way, cell in cells.items() if cell.status}
            for name in names for table in report.tables if table.name == name for job, cells in table.rows.items()}
    return base, list(jobs.items())


def group(job: str, cells: dict[str, Cell]) -> Iterator[str]:
    longest = max((cell.median or 0 for cell in cells.values()), default=0)
    yield f'<text class="job" y="14">{escape(job)}</text>'
    for row, (way, cell) in enumerate(cells.items()):
        yield (f'<g class="{"sea" if way.startswith("Sea") else "peer"}" '
               f'transform="translate({LABEL_WIDTH} {26 + row * ROW_HEIGHT})">'
               f'<text x="-8" y="11" text-anchor="end">{escape(way)}</text>')
        if cell.median is None:
            yield f'<text y="11">{escape(cell.status)}</text></g>'
            continue
        length = max(1, BAR_WIDTH * cell.median / longest)
        yield (f'<rect width="{length:.1f}" height="{BAR_HEIGHT}" rx="2"/>'
               f'<text x="{length + 5:.1f}" y="11">{cell.median:.{1 if cell.median >= 10 else 2}f}</text></g>')


def svg(report: Report) -> str:
    base, jobs = jobs_to_draw(report)
    groups: list[str] = []
    top = HEADER
    for first in range(0, len(jobs), GROUPS_ACROSS):
        line = jobs[first:first + GROUPS_ACROSS]
        for across, (job, cells) in enumerate(line):
            groups += [f'<g transform="translate({MARGIN + across * GROUP_WIDTH} {top})">', *group(job, cells), "</g>"]
        top += GROUP_GAP + ROW_HEIGHT * max(len(cells) for _, cells in line)
    width = 2 * MARGIN + GROUPS_ACROSS * GROUP_WIDTH
    height = top + FOOTER
    title = "Seconds until every output is on shared storage (shorter is better)"
    storage = f"The storage is an emulated network mount, with {BASES[base].description}."
    scale = "" if report.scale == 1 else f" Jobs are at {report.scale:g} of their full size."
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             f'viewBox="0 0 {width} {height}" role="img">',
             f"<title>{title}</title>", f"<style>{STYLE}</style>",
             f'<rect class="card" x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="8"/>',
             f'<text class="title" x="{MARGIN}" y="34">{title}</text>', f'<text x="{MARGIN}" y="54">{storage}</text>']
    parts += groups
    parts += [f'<text x="{MARGIN}" y="{height - 18}">Each job has its own scale. “In memory” copies nothing, and is '
              f"the lower bound.{scale}</text>", "</svg>\n"]
    return "\n".join(parts)
