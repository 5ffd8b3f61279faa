"""`sea report --html` and `--perfetto` show what a trace holds, whatever its names and however large it is."""
import collections
import decimal
import functools
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from browser import Browser
from prefix import SOURCE
from rig import wait_for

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


def keyed(browser, chart, key):
    browser.press(chart, key)
    return "" if browser.on("#tooltip", "hidden") else " ".join(browser.on("#tooltip", "innerText").split())


def labels(browser, chart):
    """What the chart writes on its canvas."""
    return browser.value(f"""(chart => {{
      const texts = [];
      chart.pen.fillText = text => texts.push(text);
      chart.redraw();
      return texts;
    }})(parts.{chart})""")


def size(count):
    """As the page writes it, where a half is rounded up."""
    unit = max(count.bit_length() - 1, 0) // 10
    value = decimal.Decimal(count) / 1024 ** unit
    digits = decimal.Decimal("1" if unit == 0 or value >= 100 else "0.1")
    return f"{value.quantize(digits, decimal.ROUND_HALF_UP)} {['B', 'KiB', 'MiB', 'GiB'][unit]}"


def byte_cells(items):
    return [size(total) if (total := sum(each[key] for each in items)) else "–"
            for key in ("bytes_read", "bytes_written")]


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
    assert browser.texts(".finding pre") == ["\n".join(finding["lines"]) for finding in findings]
    assert all(line in screen or line == pipeline.facts["verdict"]["command"]
               for finding in findings for line in finding["lines"])


def test_figures_agree_with_the_json(browser, pipeline):
    facts, files = pipeline.facts, pipeline.files
    verdict = facts["verdict"]
    assert browser.texts("#verdict :is(h2, p, pre)") == [verdict["sentence"], verdict["reason"], verdict["command"]]
    assert browser.texts("#traced") == ["Traced directories: /lustre/project/study (Lustre, shared)"]
    moved = [each["bytes_read"] + each["bytes_written"]
             for each in (facts["avoidable"], facts["managed"], *facts["roles"].values())]
    assert browser.texts("#figures .value strong")[1:] == [*map(size, [facts["peak_footprint_bytes"], *moved[:2]])]
    assert browser.texts("#figures .legend > span") == [
        f"{role} {size(count)}" for role, count in zip(facts["roles"], moved[2:])]
    assert {row[0]: row[1:4] for row in browser.rows("tr.program")} == {
        each["name"]: [str(each["processes"]), *byte_cells([each["managed"]])] for each in facts["programs"]}
    assert {row[0]: [row[2], *row[4:8]] for row in browser.rows("tr.file")} == {
        path: [file["writers"][0]["program"] if file["writers"] else "–", size(file["size_bytes"]),
               *byte_cells([file]), f"{file['calls']:,}"] for path, file in files.items()}
    directories = {row[0].removeprefix("/lustre/project/study/"): row[1:4] for row in browser.rows("tr.directory")}
    assert directories.keys() == {"", "atlas/", "derivatives/", "raw/", "work/"}
    for name, cells in directories.items():
        inside = [file for path, file in files.items() if file["managed"] and path.startswith(name)]
        assert cells == [str(len(inside)), *byte_cells(inside)]
    links = browser.value("parts.flow.links.map(link => [link.from.name, link.to.name, link.bytes])")
    assert sorted(link for link in links if link[1] != "Deleted unread") == sorted(
        [flow["from"] or "Files from before", flow["to"] or "Files left behind", flow["bytes"]]
        for flow in facts["flows"])


def test_panels_that_do_not_follow_the_zoom_say_so(browser, pipeline):
    def unlabelled():
        return browser.value("[...document.querySelectorAll('main h2')].filter(each => !each.closest('#verdict') && "
                             "!each.innerText.endsWith('whole job')).map(each => each.innerText)")

    assert "Files" in unlabelled()
    for _ in range(5):
        browser.press("#timeline", "+")
    assert unlabelled() == ["Processes", "Footprint"]
    start, end = map(float, re.findall(r"[\d.]+", browser.texts("#period")[0]))
    assert end - start == pytest.approx(pipeline.facts["seconds"] / 32, abs=0.02)


def test_keyboard_reaches_the_figures_of_every_chart(browser, pipeline):
    assert browser.value("[...document.querySelectorAll('canvas')].every(each => each.tabIndex === 0)")
    processes = pipeline.facts["processes"]
    for key, process in (("ArrowDown", processes[0]), ("ArrowDown", processes[1]), ("End", processes[-1])):
        assert keyed(browser, "#timeline", key).startswith(f"{process['command']} Process {process['pid']}, exit")
    assert keyed(browser, "#footprint", "End").startswith(size(pipeline.facts["footprint"][-1][1]))
    assert keyed(browser, "#flow", "ArrowDown").startswith("Files from before Read")
    assert keyed(browser, "#flow", "ArrowDown").startswith("Files from before → mrconvert Bytes")
    assert keyed(browser, "#treemap", "ArrowRight").startswith("/lustre/project/study/work/ Files")
    browser.press("#treemap", "Enter")
    assert browser.texts("#treemap-path button")[-1] == "work"
    assert keyed(browser, "#treemap", "End").startswith("work/sub-")
    assert keyed(browser, "#treemap", "Escape") == ""
    browser.press("#treemap", "Backspace")
    assert browser.texts("#treemap-path button")[-1] == "study"


def test_long_names_can_be_told_apart(browser, reports):
    report = reports("fmriprep")
    browser.open(report.page)
    assert set(browser.texts(PATHS)) == set(report.files)
    assert browser.value("[...document.querySelectorAll('td, td *')].every(each => "
                         "each.scrollWidth <= each.clientWidth + 1)")
    for chart, start in (("timeline", "mcflirt"), ("timeline", "python3"), ("treemap", "sin")):
        assert len({text for text in labels(browser, chart) if text.startswith(start)}) == 16
    for table in report.run().decode().split("\n\n"):
        if table.startswith("Top "):
            names = [line.split()[0] for line in table.splitlines()]
            assert len(set(names)) == len(names) > 2


def test_timeline_zooms_moves_and_explains(browser, pipeline):
    def moment(x):
        return float(re.search(r"At\s+([\d.]+) s", tooltip(browser, "#footprint", x, 0.5))[1])

    seconds = pipeline.facts["seconds"]
    assert tooltip(browser, "#timeline", 0.01, 0.23).startswith("mrconvert raw/sub-01/dwi.nii.gz")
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
    by_bytes = assert_largest_is_first("derivatives/sub-03", lambda file: file["bytes_written"])
    browser.fill("#treemap-measure", "time")
    assert assert_largest_is_first("derivatives/sub-03", lambda file: file["io_seconds"]) != by_bytes


def test_flow_keeps_cycles_and_loops(browser, reports):
    def links(kind):
        browser.open(reports(kind).page)
        return browser.value("parts.flow.links.map(link => [link.from.name, link.to.name])")

    assert ["__proto__", "__proto__"] in links("hostile")
    found = links("pipeline")
    assert ["mrregister", "mrtransform"] in found and ["mrtransform", "mrregister"] in found
    assert tooltip(browser, "#flow", 0.4, 0.06).startswith("Files from before")


def test_table_sorts_from_the_keyboard(browser, pipeline):
    browser.press("#files th:first-child button", "Enter", "\r")
    assert browser.texts(PATHS)[:20] == sorted(pipeline.files)[:20]
    browser.press("#files th:first-child button", "Enter", "\r")
    assert browser.texts(PATHS)[:20] == sorted(pipeline.files, reverse=True)[:20]
    browser.press("#files th:nth-child(6) button", "Enter", "\r")
    assert browser.texts("#files th[aria-sort=descending]") == ["Read"]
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


def test_table_filters_by_paths_and_patterns(browser, pipeline):
    for text, wanted in {"/lustre/project/study/raw/sub-01/dwi.nii.gz": "raw/sub-01/", "/usr/lib": "/usr",
                         "./atlas/template.nii": "atlas/", "../study/raw/": "raw/", "*.nii": r".*\.nii$",
                         "./work/sub-0[12]/w*": "work/sub-0[12]/warp", "/lustre/**/f?.csv": r".*/fa\.csv",
                         "sub-*3 *.mif": r".*sub-03.*\.mif"}.items():
        browser.fill("#files-filter", text)
        assert set(browser.texts(PATHS)) == {path for path in pipeline.files if re.match(wanted, path)} != set(), text
    for text in ("./template.nii", "[z-a]*", "(*"):
        browser.fill("#files-filter", text)
        assert not browser.texts(PATHS)


def test_view_matches_the_controls_after_back(browser, pipeline, reports):
    controls = {"#files-filter": "*.mif", "#files-role": "3", "#treemap-measure": "time"}
    for control, value in controls.items():
        browser.fill(control, value)
    rows = browser.texts(PATHS)
    browser.leave_and_come_back(reports("empty").page)
    wait_for(lambda: browser.texts(PATHS) == rows and browser.value("parts.treemap.measure") == "time")
    assert {control: browser.on(control, "value") for control in controls} == controls


def test_direction_marks_are_escaped_and_a_missing_end_has_no_status(browser, reports):
    report = reports("hostile")
    for form in (report.run(), report.run("--json"), report.run("--perfetto", "-"), report.page.read_bytes()):
        assert "\u202e".encode() not in form and b"xaegnp.sh" in form
    command = report.facts["processes"][0]["command"].split(" www")[0]
    words = subprocess.run(["bash", "-c", "printf '%s\\0' " + command], check=True, capture_output=True).stdout
    assert "\0photo\u202egnp.sh\0".encode() in words
    assert [each["program"] for each in report.facts["processes"] if each["wait_status"] is None] == ["left-running"]
    assert [each["name"] for each in report.events("X")
            if each["cat"] == "process" and "wait_status" not in each["args"]] == ["left-running"]
    browser.open(report.page)
    assert "whose end was not recorded" in keyed(browser, "#timeline", "End")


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

    for number, share in enumerate(reports("million").facts["roles"].values()):
        browser.fill("#files-role", str(number))
        assert browser.texts("#files-count")[0].startswith(
            f"{share['files']:,} files, {size(share['bytes_read'])} read, {size(share['bytes_written'])} written")
        assert len(browser.texts(PATHS)) == min(share["files"], 100)
    browser.fill("#files-role", "")
    browser.press("#files th:first-child button", "Enter", "\r")
    browser.press("#files .pager button:last-child", "Enter", "\r")
    assert browser.texts(PATHS) == browser.value("job.files.map(file => file.path).sort().slice(100, 200)")
    browser.fill("#files-filter", "slice-1.nii")
    assert "among the 50,000 that are listed of 300,000" in browser.texts("#files-count")[0]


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
