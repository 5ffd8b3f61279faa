"""A real Nextflow, with Sea around the whole workflow and around each task."""
import json
import os

import pytest
from rig import needs_root, wait_for
from test_slurm import cluster  # noqa: F401 (a fixture)
from workflows import assert_all_cached, image_for, need_engine, watch_runs
from workflows import slurm_without_network  # noqa: F401 (a fixture)

pytestmark = [pytest.mark.slow, needs_root]
WORKFLOW = """
process make {
    input: val name
    output: path "${name}.d"
    script: "mkdir ${name}.d; echo $name > temporary; cat temporary > ${name}.d/text; rm temporary"
}
process join {
    publishDir 'results'
    input: path parts
    output: path 'all'
    script: 'cat *.d/text > all'
}
workflow { Channel.of('a', 'b') | make | collect | join }
"""
NEXTFLOW = ["nextflow", "run", "main.nf", "-ansi-log", "false"]


@pytest.fixture(autouse=True)
def workflow(rig, cluster):  # noqa: F811
    need_engine(rig, "nextflow")
    rig.put("main.nf", WORKFLOW)


def configure(rig, container=False, each_task=True, more=""):
    text = "executor.pollInterval = '200ms'\n" + more + "\n"
    if each_task:
        text += f"process.beforeScript = 'source {rig.home}/examples/nextflow/task.bash'\n"
    if container:
        text += f"apptainer.enabled = true\nprocess.container = 'file://{image_for(rig)}'\n"
    rig.put("nextflow.config", text)


def check_results(rig):
    assert (rig.base / "results/all").read_text() == "a\nb\n" and rig.tier_litter() == []
    assert rig.run([*NEXTFLOW, "-resume"]).out.count("Cached process") == 3


@pytest.mark.parametrize("container", [False, True], ids=["plain", "container"])
def test_whole_workflow(rig, container):
    configure(rig, container, each_task=False)
    job = rig.start_sea(NEXTFLOW, arguments=["--policy", "nextflow"]).finish()
    assert job.stats["stepped_aside_for"] == [], job.err
    check_results(rig)


@pytest.mark.parametrize("container, more", [
    (False, ""), (True, ""), (False, "process.scratch = true; trace.enabled = true; trace.overwrite = true"),
    (False, "process.executor = 'slurm'"), (True, "process.executor = 'slurm'")],
    ids=["plain", "container", "scratch and trace", "Slurm", "Slurm and container"])
def test_each_task(rig, container, more):
    runs = watch_runs(rig)
    configure(rig, container, more=more)
    rig.run(NEXTFLOW)
    wait_for(lambda: rig.run(["squeue", "-h"]).out == "")
    assert_all_cached(runs(), 3)
    logs = "".join(path.read_text() for path in rig.base.glob("work/*/*/.command.log"))
    assert "Slurm did not start Sea" not in logs
    check_results(rig)


def test_output_that_cannot_be_flushed_fails_its_task(rig):
    # Under Slurm, Nextflow goes by .exitcode alone. The preset holds back a file of this name.
    script = "mkdir d; sea flush; echo > d/.command.env; touch ~/made; until [ -e ~/shut ]; do sleep 0.05; done"
    rig.put("main.nf", f"process stuck {{\nscript: '{script}'\n}}\nworkflow {{ stuck() }}")
    configure(rig, more="process.executor = 'slurm'")
    job = rig.start(NEXTFLOW, env={"SEA_PATIENCE": "1s"})
    wait_for((rig.home / "made").exists)
    [task] = rig.base.glob("work/*/*")
    os.chown(task / "d", 0, 0)
    (rig.home / "shut").touch()
    assert "exit status (74)" in job.wait(1).out


def test_failed_task_keeps_its_status(rig):
    rig.put("main.nf", "process fail {\nscript: 'echo why > log; exit 3'\n}\nworkflow { fail() }")
    configure(rig)
    assert "exit status (3)" in rig.run(NEXTFLOW, 1).out
    [task] = rig.base.glob("work/*/*")
    assert (task / ".exitcode").read_text() == "3" and (task / "log").read_text() == "why\n"


@pytest.mark.parametrize("more", ["", "trace.raw = true; trace.fields = 'hash,name,script,status,realtime,peak_rss'",
                                  "trace.fields = 'process,hash,status,memory,cpus,time,complete,realtime,script'"],
                         ids=["usual", "raw", "more fields"])
def test_trace_file_is_imported(rig, more):
    configure(rig, each_task=False, more=more)
    rig.run([*NEXTFLOW, "-with-trace", "trace.txt"])
    out = rig.run(["sea", "history", "import", "--nextflow", "trace.txt"]).out
    assert f"{3 if more else 0} with their scripts" in out
    runs = json.loads(rig.run(["sea", "history", "--json"]).out)["runs"]
    assert sorted((run["name"], run["job_status"]) for run in runs) == [("join", 0), ("make", 0), ("make", 0)]
    assert all(0 <= run["job_seconds"] < 60 for run in runs)
