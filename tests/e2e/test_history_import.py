"""Past jobs come into the history from Slurm's accounting and from Nextflow's trace files."""
import json

import pytest

MIB = 1 << 20
HEADER = "JobID JobName State ExitCode End Elapsed Timelimit ReqMem AllocCPUS MaxRSS".split()
ROWS = [row.split("|") for row in """\
7_1|fit.sh|COMPLETED|0:0|2026-12-01T10:00:00|1-00:00:30|2-00:00:00|1000Mc|4|
7_1.batch|batch|COMPLETED|0:0|2026-12-01T10:00:00|1-00:00:30||1000Mc|4|1.50G
7_1.extern|extern|COMPLETED|0:0|2026-12-01T10:00:00|1-00:00:30||1000Mc|4|0
8|two words|OUT_OF_MEMORY|0:125|2026-12-02T10:00:00|00:01:00|UNLIMITED|2G|1|
8.0|python|OUT_OF_MEMORY|0:125|2026-12-02T10:00:00|00:01:00|||1|2097152K
9|fit.sh|RUNNING|0:0|Unknown|00:05:00|01:00:00|2G|1|
10_[2-9]|fit.sh|CANCELLED by 1000|0:0|2026-12-03T10:00:00|00:00:00|01:00:00|2G|1|""".splitlines()]
EXPECTED = [("fit.sh", "7_1", 0, 86430, 1536 * MIB, 4000 * MIB), ("two words", "8", 253, 60, 2048 * MIB, 2048 * MIB)]
SCRIPT = "#!/bin/bash\n#SBATCH --mem=4G\npython3 -c 'print(1)' | sort\n"


def separated(separator, end=""):
    return "".join(separator.join(row) + end + "\n" for row in [HEADER, *ROWS])


def quoted(separator, rows=ROWS):
    return "".join(separator.join('"' + cell.replace('"', '""') + '"' for cell in row) + "\n"
                   for row in [HEADER, *rows])


def in_columns():
    return "".join("".join(cell.rjust(20) + " " for cell in row) + "\n" for row in [HEADER, ["-" * 20] * 10, *ROWS])


def imported(rig, *texts, option="--sacct", status=0, arguments=()):
    files = [word for index, text in enumerate(texts) for word in (option, rig.put(f"file-{index}", text))]
    return rig.run(["sea", "history", "import", *files, *arguments], status)


def runs(rig):
    keys = "name batch_job job_status job_seconds peak_memory_bytes requested_memory_bytes".split()
    return [tuple(run[key] for key in keys) for run in json.loads(rig.run(["sea", "history", "--json"]).out)["runs"]]


@pytest.mark.sanitize
@pytest.mark.parametrize("text", [
    separated("|"), separated("|", "|"), separated("\t"), in_columns(),
    "\ufeffMy jobs\r\n\r\n" + separated(";").replace("\n", "\r\n").replace("two words", '"two words"'),
    separated("|") + separated("|"), quoted("|"), quoted("\t"), quoted(" | ", [[""] * 10, *ROWS])],
    ids=["-P", "-p", "--delimiter", "columns", "spreadsheet", "twice", "quoted", "quoted-tabs", "quoted-padded"])
def test_each_form_of_sacct_gives_the_same_jobs_however_often_it_is_imported(rig, text):
    assert "Imported 2 jobs, 2 with their memory" in imported(rig, text).out
    assert "had 2 of them already" in imported(rig, text).out and runs(rig) == EXPECTED


@pytest.mark.parametrize("number, state", [(lambda value: value, "COMPLETED"), (
    lambda value: {"set": True, "infinite": False, "number": value}, ["COMPLETED"])], ids=["22.05", "23.11"])
def test_json_of_sacct(rig, number, state):
    step = {"tres": {"requested": {"max": [{"type": "mem", "name": None, "count": 1536 * MIB}]}}}
    imported(rig, json.dumps({"jobs": [{
        "job_id": 11, "name": "fit.sh", "array": {"job_id": 7, "task_id": number(1)}, "state": {"current": state},
        "exit_code": {"return_code": number(0)}, "time": {"elapsed": 86430, "end": 1796119200, "limit": number(9)},
        "tres": {"requested": [{"type": "mem", "name": "", "count": 4000}]}, "steps": [step]}]}))
    assert runs(rig) == EXPECTED[:1]


def test_separator_may_be_in_a_jobs_name_and_in_its_submit_line_at_once(rig):
    imported(rig, "JobID|JobName|State|ExitCode|End|Elapsed|MaxRSS|SubmitLine\n"
                  "4|A|B|FAILED|3:0|2026-12-01T10:00:00|00:00:02||sbatch -J A|B --wrap true |\nexit 3\n"
                  "4.batch|batch|FAILED|3:0|2026-12-01T10:00:00|00:00:02|1M|\n")
    assert [run[:5] for run in runs(rig)] == [("A|B", "4", 3, 2, MIB)]


@pytest.mark.parametrize("separator", "|,")
def test_quoted_cell_may_hold_separators_quotes_and_newlines(rig, separator):
    name = '"a"|b,\nc'
    imported(rig, quoted(separator, [[ROWS[0][0], name, *ROWS[0][2:]], *ROWS[1:]]))
    assert runs(rig) == [(name.replace("\n", r"\x0a"), *EXPECTED[0][1:]), EXPECTED[1]]


def test_quote_in_what_sacct_printed_is_a_part_of_the_text(rig):
    imported(rig, separated("|").replace("two words", '"two words'))
    assert runs(rig)[1][0] == '"two words'


def test_date_in_another_form_gets_one_warning(rig):
    assert "date" not in imported(rig, separated("|").replace("2026-12-02T10:00:00", "Unknown")).err
    warnings = imported(rig, separated("|").replace("2026-12-0", "12/2026/0")).err
    assert warnings.count("the date") == 1 and 'file-0:2: the date "12/2026/01T10:00:00"' in warnings


def test_job_with_its_script_is_that_scripts_own_history(rig):
    table = "JobID|SubmitLine|JobName|State|Elapsed|MaxRSS\n" + "".join(
        f"{n}|sbatch --comment a|b fit.sh|fit.sh|COMPLETED|00:30:00|\n{n}.batch||batch|COMPLETED|00:30:00|3G\n"
        for n in (1, 2, 3))
    scripts = "".join(f"Batch Script for {n}\n{'-' * 80}\n{SCRIPT}\n" for n in (1, 2, 3))
    assert "3 with their scripts" in imported(rig, scripts, table).out
    rig.put("renamed.sh", SCRIPT)
    answer = json.loads(rig.run(["sea", "predict", "--json", "sbatch", "renamed.sh"]).out)
    assert [answer[key] for key in ("source", "peak_memory_bytes", "seconds", "slurm_time", "slurm_tmp")] == [
        "history", 3072 * MIB, 1800, "00:50:00", None]
    stored = [path for path in rig.home.rglob("*") if path.is_file()]
    assert stored and not any(b"print" in path.read_bytes() for path in stored)
    imported(rig, table + scripts, arguments=["--keep-scripts"])
    assert rig.run(["sea", "history", "export"]).out.count("print(1)") == 3


@pytest.mark.parametrize("cell, processors", [("4", 4), ("", None), ("n/a", None), ("0", None)])
def test_processors_that_sacct_does_not_give_are_unknown(rig, cell, processors):
    table = f"JobID|JobName|State|Elapsed|AllocCPUS|MaxRSS\n1|fit.sh|COMPLETED|00:30:00|{cell}|3G\n"
    imported(rig, f"{table}Batch Script for 1\n{'-' * 80}\n{SCRIPT}\n", arguments=["--keep-scripts"])
    assert json.loads(rig.run(["sea", "history", "export"]).out)["requested_cpus"] == processors


def test_job_without_its_script_is_known_by_its_name_among_many_others(rig):
    for number in range(3):
        rig.put(f"small{number}.sh", "echo small > f; sleep 0")
        rig.sea(["bash", f"small{number}.sh"])
    imported(rig, separated("|"))
    imported(rig, "".join(line for line in separated("|").splitlines(True) if "." not in line.split("|")[0]))
    assert set(EXPECTED) < set(runs(rig))

    def predict(*words):
        return json.loads(rig.run(["sea", "predict", "--json", "sbatch", *words]).out)

    rig.put("fit.sh", "#!/bin/bash\nexec sea run -- python3 fit.py\n")
    assert predict("fit.sh")["peak_memory_bytes"] in range(1500 * MIB, 1600 * MIB)
    assert "of jobs with this name" in rig.run(["sea", "predict", "sbatch", "fit.sh"]).out
    assert predict("-J", "two words", "fit.sh")["peak_memory_bound_bytes"] >= 4096 * MIB


@pytest.mark.sanitize
@pytest.mark.parametrize("text, words", [
    (separated("|").split("\n", 1)[1], "--noheader"), ("", "no header"), ('{"jobs": [', "whole JSON"),
    ("JobID|JobName|State\n1|a|COMPLETED\n", "nothing to learn"), ('{"a":' * 99, "nests"),
    (separated("|") + "12|cut|COMPL", "file-0:9: the row has 3 fields"),
    (quoted("|")[:-2], "file-0:8: the row opens a quote"),
    (separated("|").replace("1.50G", "lots"), 'file-0:3: maxrss is "lots"'),
    (separated("|").replace("COMPLETED", "Completed"), "file-0:2: state is Completed"),
    (in_columns().replace("    7_1 ", "123456+ "), "not a whole job id")], ids=lambda value: value[:12])
def test_mistake_is_named_and_nothing_is_imported(rig, text, words):
    assert words in imported(rig, text, status=2).err and runs(rig) == []


@pytest.mark.parametrize("realtime, memory, rss", [("1h 2m 3s", "8 GB", "1.5 GB"), (3723000, 8 << 30, 1536 * MIB)],
                         ids=["usual", "raw"])
@pytest.mark.parametrize("script_is_last", [True, False])
def test_nextflow_trace(rig, realtime, memory, rss, script_is_last):
    script = "\n    STAR --runThreadN 4 \\\n\t--in a.fq\n    "
    rows = [["hash", "name", "status", "exit", "script", "realtime", "memory", "peak_rss"],
            ["ab/12", "RNASEQ:ALIGN:STAR (sample 1)", "COMPLETED", 0, script, realtime, memory, rss],
            ["cd/34", "INDEX", "ABORTED", "-", "index", "-", "-", "-"]]
    if script_is_last:
        rows = [row[:4] + row[5:] + row[4:5] for row in rows]
    job = imported(rig, "".join("\t".join(map(str, row)) + "\n" for row in rows), option="--nextflow")
    assert "1 with their scripts" in job.out and "Left out 1 job" in job.out
    assert runs(rig) == [("STAR", "ab/12", 0, 3723, 1536 * MIB, 8 << 30)]
