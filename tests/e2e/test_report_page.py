"""`sea report --html` and `--perfetto` show what a trace holds, whatever its names and however large it is."""
import collections
import functools
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from browser import TWO_FRAMES, Browser
from prefix import SOURCE

CHARTS = ("timeline", "footprint", "treemap", "flow")
PATHS = "tr.file .path"
# The share of a canvas that has a colour, which its grey text and grid do not.
COLOURED = """(id => {
  const canvas = document.getElementById(id);
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  let count = 0;
  for (let at = 0; at < pixels.length; at += 4)
    count += pixels[at + 3] > 30 && Math.abs(pixels[at] - pixels[at + 2]) > 50;
  return count / (pixels.length / 4);
})"""


class Report:
    def __init__(self, prefix, trace):
        self.sea, self.trace, self.page = prefix.sea, trace, trace.with_suffix(".html")
        self.run("--html", self.page)

    def run(self, *options):
        return subprocess.run([self.sea, "report", *options, self.trace], check=True, capture_output=True).stdout

    @functools.cached_property
    def facts(self):
        return json.loads(self.run("--json"))

    @functools.cached_property
    def files(self):
        return {file["path"].removeprefix("/lustre/project/study/"): file for file in self.facts["files"]}

    def events(self, phase):
        return [event for event in json.loads(self.run("--perfetto", "-"))["traceEvents"] if event["ph"] == phase]


@pytest.fixture(scope="module")
def reports(prefix, tmp_path_factory):
    """Gives the report on a kind of trace that make_trace knows, or on one that is `cut` short."""
    directory = tmp_path_factory.mktemp("reports")

    @functools.cache
    def report(kind):
        trace = directory / kind
        if kind == "cut":
            whole = report("million").trace.read_bytes()
            trace.write_bytes(whole[:len(whole) // 100])
        else:
            subprocess.run([prefix.programs / "make_trace", kind, trace], check=True)
        return Report(prefix, trace)
    return report


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def pipeline(browser, reports):
    browser.open(reports("pipeline").page)
    return reports("pipeline")


def tooltip(browser, chart, x, y):
    browser.mouse(chart, ("Moved", x, y))
    return "" if browser.on("#tooltip", "hidden") else browser.on("#tooltip", "innerText")


def assert_charts_are_drawn(browser):
    shares = {chart: browser.value(f"{COLOURED}('{chart}')") for chart in CHARTS}
    assert min(shares.values()) > 0.01, shares


@pytest.mark.parametrize("width, scheme", [(1280, "light"), (380, "dark")])
def test_page_draws_every_chart_and_needs_nothing_else(browser, reports, width, scheme):
    page = reports("pipeline").page
    browser.open(page, width, scheme)
    assert_charts_are_drawn(browser)
    assert browser.requests() == [page.as_uri()]
    assert browser.on("html", "scrollWidth") <= width


def test_page_of_a_run_shows_what_each_place_served_and_the_audit(browser, prefix, tmp_path):
    browser.open(Report(prefix, Path(shutil.copy(SOURCE / "tests/formats/trace-v1-in-run", tmp_path))).page)
    assert "/tmp: 0 B read and 7.8 KiB written, in 1 file." in browser.texts("#figures p")
    assert 'changed "gmon.out"' in browser.texts(".notice")[0]


def test_top_of_the_page_agrees_with_the_terminal(browser, pipeline):
    screen = " ".join(pipeline.run().decode().split())
    share, peak, avoidable, moved = browser.texts("#figures .value strong")
    assert f"in I/O ({share})" in screen and f"took {peak} at" in screen and f"{avoidable} of {moved}" in screen
    assert screen.startswith(browser.texts("h1")[0])
    assert "0 events lost" in browser.texts("#facts span") and not browser.texts(".notice")
    findings = pipeline.facts["findings"]
    assert findings and browser.texts(".finding p") == [
        text for finding in findings for text in (finding["evidence"], "Cure: " + finding["cure"].replace("`", ""))]


def test_timeline_zooms_moves_and_explains(browser, pipeline):
    def moment(x):
        return float(re.search(r"At\s+([\d.]+) s", tooltip(browser, "#footprint", x, 0.5))[1])

    seconds = pipeline.facts["seconds"]
    assert tooltip(browser, "#timeline", 0.01, 0.25).startswith("mrconvert raw/sub-01/dwi.nii.gz")
    assert moment(0.1) == pytest.approx(0.1 * seconds, abs=0.5)
    browser.press("#timeline", "+")
    assert moment(0.1) == pytest.approx(0.3 * seconds, abs=0.5)
    browser.mouse("#timeline", ("Pressed", 0.6, 0.5), ("Moved", 0.4, 0.5), ("Released", 0.4, 0.5))
    assert moment(0.1) == pytest.approx(0.4 * seconds, abs=0.5)
    browser.press("#zoom-all", "Enter", "\r")
    assert moment(0.1) == pytest.approx(0.1 * seconds, abs=0.5)


def test_treemap_opens_directories_and_weighs_by_bytes_or_time(browser, pipeline):
    def assert_largest_is_first(directory, weigh):
        inside = [path for path in pipeline.files if path.startswith(directory)]
        largest = max(inside, key=lambda path: weigh(pipeline.files[path]))
        assert tooltip(browser, "#treemap", 0.02, 0.02).startswith(largest)
        return largest

    browser.mouse("#treemap", ("Pressed", 0.1, 0.5), ("Released", 0.1, 0.5))
    assert browser.texts("#treemap-path button") == ["/", "lustre", "project", "study", "work"]
    browser.press("#treemap-path button:nth-last-child(2)", "Enter", "\r")
    for name in ("derivatives", "sub-03"):
        browser.fill("#treemap-open", name)
    by_bytes = assert_largest_is_first("derivatives/sub-03", lambda file: file["bytes_read"] + file["bytes_written"])
    browser.fill("#treemap-measure", "time")
    assert assert_largest_is_first("derivatives/sub-03", lambda file: file["io_seconds"]) != by_bytes


def test_flow_keeps_cycles_and_loops(browser, reports):
    def links(kind):
        browser.open(reports(kind).page)
        return browser.value("parts.flow.links.map(link => [link.from.name, link.to.name])")

    assert ["__proto__", "__proto__"] in links("hostile")
    found = links("pipeline")
    assert ["mrregister", "mrtransform"] in found and ["mrtransform", "mrregister"] in found
    assert tooltip(browser, "#flow", 0.4, 0.02).startswith("Files from before")


def test_table_sorts_from_the_keyboard(browser, pipeline):
    browser.press("th:first-child button", "Enter", "\r")
    assert browser.texts(PATHS)[:20] == sorted(pipeline.files)[:20]
    browser.press("th:first-child button", "Enter", "\r")
    assert browser.texts(PATHS)[:20] == sorted(pipeline.files, reverse=True)[:20]
    browser.press("th:nth-child(6) button", "Enter", "\r")
    assert browser.texts("th[aria-sort=descending]") == ["Read"]
    assert [pipeline.files[path]["bytes_read"] for path in browser.texts(PATHS)[:20]] == \
        sorted((file["bytes_read"] for file in pipeline.files.values()), reverse=True)[:20]


def test_table_filters_by_words_and_role(browser, pipeline):
    browser.fill("#files-filter", "SUB-02 .mif")
    expected = {path for path in pipeline.files if "sub-02" in path and ".mif" in path}
    assert set(browser.texts(PATHS)) == expected
    browser.fill("#files-role", "3")
    assert set(browser.texts(PATHS)) == {path for path in expected if pipeline.files[path]["role"] == "temporary"}
    browser.fill("#files-filter", "no such name")
    assert not browser.texts(PATHS) and browser.texts("#files-count")[0].startswith("0 files")


def test_names_and_commands_stay_text(browser, reports):
    report = reports("hostile")
    source = report.page.read_text()
    assert "<img" not in source and source.count("</script>") == len(re.findall("<script[ >]", source)) == 2
    browser.open(report.page)
    assert set(browser.texts(PATHS)) == set(report.files) and "bad-\\xe9/bad-\\xe9" in report.files
    markup = "<img src=x onerror=alert(1)>"
    assert markup in browser.texts("h1")[0] and markup in tooltip(browser, "#timeline", 0.5, 0.1)
    browser.fill("#treemap-open", markup)
    assert browser.texts("#treemap-path button")[-1] == markup and markup in tooltip(browser, "#treemap", 0.1, 0.1)
    assert not browser.texts("img") and len(browser.texts("script")) == 2


def test_page_says_what_the_trace_lacks(browser, reports):
    browser.open(reports("hostile").page)
    lost, unseen = browser.texts(".notice")
    assert lost.startswith("1,234 events lost") and "preload collector cannot see" in unseen
    browser.open(reports("cut").page)
    assert f"{reports('cut').trace} is cut short" in browser.texts(".notice")[0]
    assert "trace incomplete" in browser.texts("#facts span")


def test_job_that_did_nothing_gets_a_page(browser, reports):
    browser.open(reports("empty").page)
    assert browser.texts("#figures .value strong") == ["0%", "0 B", "0 B", "0 B"]
    assert [tooltip(browser, f"#{chart}", 0.5, 0.5).split("\n")[0] for chart in CHARTS] == ["", "0 B", "", ""]
    assert not re.search("NaN|undefined|Infinity", browser.on("body", "innerText"))


def test_page_of_a_million_events_is_bounded_and_keeps_its_totals(browser, reports):
    page = reports("million").page
    assert page.stat().st_size < 12 << 20
    browser.open(page)
    assert_charts_are_drawn(browser)
    assert {"300,000 files", "25,001 processes"} <= set(browser.texts("#facts span"))
    notes = " ".join(browser.texts(".note strong"))
    assert "20,000 longest of 25,001" in notes and "20,000 busiest of" in notes and "50,000 busiest of 300,000" in notes
    assert browser.value("job.directories[0].bytes") == browser.value("job.totals[0].bytes + job.totals[1].bytes")

    browser.press("th:first-child button", "Enter", "\r")
    browser.on("#files", "scrollTop = 1e9")
    browser.value(TWO_FRAMES)
    rows = browser.texts(PATHS)
    assert len(rows) < 100 and rows[-1] == browser.value("job.files.map(file => file.path).sort().at(-1)")


@pytest.mark.parametrize("kind", ["pipeline", "hostile", "empty", "cut"])
def test_perfetto_has_a_track_for_each_process_and_its_slices_nest(reports, kind):
    report = reports(kind)
    slices = report.events("X")
    lifetimes = [each for each in slices if each["cat"] == "process"]
    assert len({each["pid"] for each in lifetimes}) == len(lifetimes) == len(report.facts["processes"])
    tracks = collections.defaultdict(list)
    for each in slices:
        tracks[each["pid"], each["tid"]].append((each["ts"], each["ts"] + each["dur"]))
    assert len({thread for _, thread in tracks}) == len(tracks)
    assert set(tracks) == {(each["pid"], each["tid"]) for each in report.events("M")}
    for track in tracks.values():
        open_until = []
        for start, end in sorted(track, key=lambda times: (times[0], -times[1])):
            open_until = [until for until in open_until if until > start]
            assert start <= end <= min(open_until, default=end)
            open_until.append(end)


def test_perfetto_has_every_byte_the_footprint_and_the_lost_events(reports):
    report = reports("hostile")
    job, *slices = report.events("X")
    assert job["name"].startswith("1,234 events lost") and job["args"]["lost_events"] == 1234
    written = collections.Counter()
    for each in slices:
        if each["cat"] != "process":
            written[each["name"]] += each["args"]["bytes_written"]
    assert dict(written) == {path: file["bytes_written"] for path, file in report.files.items()}
    assert max(each["args"]["bytes"] for each in report.events("C")) == report.facts["peak_footprint_bytes"]
