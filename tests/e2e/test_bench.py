"""The benchmark, on tiny inputs."""
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from prefix import SLOWFS

BENCH = Path(__file__).resolve().parents[2] / "tools/bench"


def test_it_times_right_outputs_and_refuses_wrong_ones(prefix, tmp_path):
    def bench(sea, ways):
        results = tmp_path / "results.json"
        done = subprocess.run([sys.executable, "-B", BENCH, "--sea", sea, "--slowfs", SLOWFS, "--sections", "jobs",
                               "--jobs", "outputs", "--bases", "slow", "--ways", ways, "--scale", "0.02", "--rounds",
                               "2", "--json", results, "--chart", tmp_path / "chart.svg"],
                              capture_output=True, text=True)
        assert done.returncode in (0, 1) and results.exists(), done.stderr
        return done, json.loads(results.read_text())["tables"][0]["rows"]["Many small outputs"]

    done, cells = bench(prefix.sea, "direct,staged,sea")
    if cells["Direct"]["status"] == "skipped":
        pytest.skip(cells["Direct"]["reason"])
    assert done.returncode == 0, done.stderr
    assert {way: len(cell["samples"]) for way, cell in cells.items()} == {"Direct": 1, "Staged by hand": 2, "Sea": 2}
    assert f"| {cells['Sea']['median']:.2f} |" in done.stdout
    assert "emulated" in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())

    corrupting = tmp_path / "corrupting-sea"
    corrupting.write_text(f'#!/bin/sh\n"{prefix.sea}" "$@" && echo extra >> out/sub-0/7.tsv\n')
    corrupting.chmod(0o755)
    done, cells = bench(corrupting, "sea")
    assert done.returncode == 1
    assert cells["Sea"]["median"] is None
    assert "wrong output: 'out/sub-0/7.tsv' differs" in done.stdout


def test_chart_has_the_jobs_of_every_section_on_the_slow_base(tmp_path):
    def saved(name, job, scale=1):
        path = tmp_path / f"{job}.json"
        table = {"name": name, "title": "", "note": "", "corner": "", "rows": {job: {"Sea": {"median": 1}}}}
        path.write_text(json.dumps({"version": 1, "conditions": "", "scale": scale, "tables": [table]}))
        return path

    def draw(*files):
        return subprocess.run([sys.executable, "-B", BENCH, "--chart", tmp_path / "chart.svg", "--from-json", *files],
                              capture_output=True, text=True)

    assert draw(saved("jobs/busy", "busy"), saved("real", "torch"), saved("jobs/slow", "slices")).returncode == 0
    chart = ElementTree.parse(tmp_path / "chart.svg")
    assert [each.text for each in chart.iterfind(".//*[@class='job']")] == ["slices", "torch"]
    refused = draw(saved("jobs/slow", "slices"), saved("real", "torch", scale=0.5))
    assert refused.returncode == 2 and "different scales" in refused.stderr
