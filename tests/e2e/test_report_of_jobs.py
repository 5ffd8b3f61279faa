"""The verdict on real jobs, its command, and the page's account of who wrote what."""
import json

import pytest
from browser import Browser
from test_report_page import keyed

ODD_WORDS = ["it's", "two\nlines", "$HOME *", "", "photo\u202egnp", "caf\udce9"]


def traced(rig, command, *options, **where):
    rig.run(["sea", "trace", "-o", rig.home / "job.trace", *options, "--", *command], **where)
    return facts(rig)


def facts(rig):
    return json.loads(rig.run(["sea", "report", "--json", rig.home / "job.trace"]).out)


def paste(rig, *lines):
    return rig.run(["bash", "-ec", "\n".join(lines)], cwd=rig.home)


def finding(report, kind):
    [found] = [each for each in report["findings"] if each["kind"] == kind]
    return found


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as started:
        yield started


def page_of(rig, browser, script):
    traced(rig, ["bash", "-ec", script])
    rig.run(["sea", "report", "--html", rig.home / "page.html", rig.home / "job.trace"])
    browser.open(rig.home / "page.html")
    return " ".join(rig.run(["sea", "report", rig.home / "job.trace"]).out.split())


@pytest.mark.parametrize("command", [["true"], ["awk", "BEGIN { while (++n < 1e6); }"]])
def test_job_that_uses_no_shared_file_gains_nothing(rig, command):
    verdict = traced(rig, command)["verdict"]
    assert verdict["kind"] == "no_gain" and verdict["sentence"].startswith("Sea will not help")
    assert "sea run" not in verdict["command"]
    paste(rig, verdict["command"])
    assert "100%" not in rig.run(["sea", "report", rig.home / "job.trace"]).out.split("Space")[1]


def test_job_on_a_local_disk_is_sent_to_the_simulator(rig):
    report = traced(rig, ["bash", "-c", "echo x > f; rm f"])
    assert report["verdict"]["kind"] == "local" and not report["storage"][0]["network"]
    assert "With Sea the job would be" in paste(rig, report["verdict"]["command"]).out


def test_command_runs_the_same_job_under_sea_whatever_its_words(rig):
    rig.make_slow(latency_us=20_000)
    script = 'for n in {1..12}; do echo $n > t$n; done; rm t*; printf "%s\\0" "$PWD" "$@" >> ~/words'
    report = traced(rig, ["bash", "-c", script, "-", *ODD_WORDS])
    words = (rig.home / "words").read_bytes()
    assert report["storage"][0] == {"path": str(rig.base), "type": "FUSE", "network": True}
    assert report["verdict"]["kind"] == "helps" and "\u202e" not in report["verdict"]["command"]
    assert finding(report, "slow_writes")["lines"] == [report["verdict"]["command"]]
    assert " && sea run -- bash " in report["verdict"]["command"]
    paste(rig, report["verdict"]["command"])
    assert (rig.home / "words").read_bytes() == 2 * words


@pytest.mark.slow
@pytest.mark.parametrize("is_traced", [True, False])
def test_python_that_starts_from_a_slow_mount(rig, is_traced):
    rig.make_slow(latency_us=20_000)
    for number in range(30):
        rig.put(f"env/module{number}.py", "x = 1\n")
    command = ["env", f"PYTHONPATH={rig.base}/env", "python3", "-c", "for n in range(30): __import__(f'module{n}')"]
    report = traced(rig, command, cwd=rig.base if is_traced else rig.outside)
    assert report["verdict"]["kind"] in ("helps", "may_help") and finding(report, "slow_start")
    assert (f"--dir {rig.base}/env " in report["verdict"]["command"]) != is_traced
    paste(rig, report["verdict"]["command"])


@pytest.mark.slow
def test_cures_can_be_pasted(rig):
    rig.make_slow(latency_us=20_000)
    rig.put("db/table", "x" * 1000)
    report = traced(rig, ["bash", "-ec", """
        for n in {1..20}; do dd if=/dev/zero of=db/table count=1 conv=notrunc,fsync status=none; done
        for n in 1 2 3 4; do head -c 6M /dev/zero > t; mv t "last [it's] \\"{a}"; done"""])
    assert f"--stable {rig.base}/db " in finding(report, "slow_updates")["lines"][0]
    paste(rig, *finding(report, "slow_updates")["lines"])
    paste(rig, *finding(report, "written_never_read")["lines"])
    assert ": defer" in paste(rig, f"cd {rig.base}; sea policy explain defer.toml last*").out


def test_trace_of_a_run_claims_no_saving(rig):
    rig.sea("echo x > f", arguments=["--trace", rig.home / "job.trace"])
    verdict = facts(rig)["verdict"]
    assert (verdict["kind"], verdict["seconds_with_sea"]) == ("in_run", None)
    paste(rig, verdict["command"])
    assert (rig.base / "without-sea.trace").exists()
    verdict = traced(rig, ["sea", "run", "--tier", rig.ram, "--", "touch", "g"])["verdict"]
    assert verdict["kind"] == "in_run"
    paste(rig, verdict["command"])
    assert (rig.base / "with-sea.trace").exists()


def test_top_writer_is_not_the_one_whose_file_is_read_most(rig, browser):
    screen = page_of(rig, browser, """head -c 1M /dev/zero > atlas; for n in {1..13}; do cksum atlas; done
        dd if=/dev/zero of=debug bs=1M count=6 status=none; rm debug; echo end >> atlas""")
    assert "dd wrote the most, 6.0 MiB" in screen
    assert browser.rows("tr.program")[0][:4] == ["dd", "1", "–", "6.0 MiB"]
    assert [row[:3] for row in browser.rows("tr.file")[:2]] == [
        ["debug", "temporary", "dd"], ["atlas", "intermediate", "head (1.0 MiB)\nbash (4 B)"]]
    assert keyed(browser, "#treemap", "Home").startswith("debug")
    assert browser.value("(link => [link.from.name, link.to.name])(parts.flow.links[0])") == ["dd", "Deleted unread"]


def test_mapping_is_never_given_as_a_fact(rig, browser):
    screen = page_of(rig, browser, """python3 -c 'import mmap, os
f = os.open("sparse", os.O_RDWR | os.O_CREAT); os.ftruncate(f, 4 << 30); mmap.mmap(f, 0)[:4] = b"four"'""")
    assert "took up to 4.0 GiB" in screen and "count in full" in screen
    assert any("count in full" in notice for notice in browser.texts(".notice"))
    shown = [browser.on("main", "innerText"), *(keyed(browser, chart, "End") for chart in ("#footprint", "#treemap")),
             keyed(browser, "#timeline", "End"), keyed(browser, "#flow", "Home"), keyed(browser, "#flow", "ArrowDown")]
    assert all("≤ 4.0 GiB" in " ".join(text.split()) for text in shown), shown
    assert [row[6] for row in browser.rows("tr.file") if row[0] == "sparse"] == ["≤\xa04.0 GiB"]
