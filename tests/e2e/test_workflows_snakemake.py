"""A current Snakemake, with Sea around the whole workflow and around each task."""
import pytest
from rig import needs_root
from test_slurm import cluster  # noqa: F401 (a fixture)
from test_workflows_conda import make_channel
from workflows import assert_all_cached, image_for, need_engine, watch_runs
from workflows import slurm_without_network  # noqa: F401 (a fixture)

pytestmark = [pytest.mark.slow, needs_root]
RULES = """
rule join:
    input: "parts/a", "parts/b"
    output: "results/all"
    {software}
    shell: "cat {{input}} > {{output}}.tmp; mv {{output}}.tmp {{output}}"
rule make:
    output: temp("parts/{{name}}")
    shadow: "minimal"
    {software}
    shell: "{check}; echo {{wildcards.name}} > temporary; cat temporary > {{output}}; rm temporary"
"""


@pytest.fixture(name="snakemake", params=["plain", "container", "conda"])
def snakemake_command(rig, cluster, request):  # noqa: F811
    need_engine(rig, "snakemake")
    software, check, options = "", "true", []
    if request.param == "container":
        software, options = f'container: "{image_for(rig)}"', ["--sdm", "apptainer"]
        check = "test ! -e /usr/bin/python3"
    if request.param == "conda":
        rig.put("env.yaml", f"channels: [{make_channel(rig)}]\ndependencies: [greet]\n")
        software, check, options = 'conda: "env.yaml"', "greet", ["--sdm", "conda"]
    rig.put("Snakefile", RULES.format(software=software, check=check))
    return ["snakemake", "--cores", "2", *options]


def check_results(rig, snakemake):
    assert (rig.base / "results/all").read_text() == "a\nb\n" and not (rig.base / "parts/a").exists()
    assert "Nothing to be done" in rig.run(snakemake).err and rig.tier_litter() == []


def test_whole_workflow(rig, snakemake):
    job = rig.start_sea(snakemake, arguments=["--policy", "snakemake"]).finish()
    # Sea steps aside for Snakemake's `apptainer --version`.
    assert set(job.stats["stepped_aside_for"]) <= {"apptainer"} and "straight on the base" not in job.err
    check_results(rig, snakemake)


@pytest.mark.parametrize("executor", ["local", "slurm"])
def test_each_task(rig, snakemake, executor):
    runs = watch_runs(rig)
    # The executor removes Slurm's variables, and with them the way to this private cluster.
    (rig.outside / "srun").write_text(f'#!/bin/sh\nSLURM_CONF={rig.env["SLURM_CONF"]} exec /usr/bin/srun "$@"\n')
    (rig.outside / "srun").chmod(0o755)
    rig.env["PATH"] = f"{rig.outside}:{rig.env['PATH']}"
    on_slurm = ["--executor", "slurm", "--jobs", "2", "--slurm-init-seconds-before-status-checks", "1",
                "--slurm-status-command", "squeue", "--slurm-no-account", "--seconds-between-status-checks", "1"]
    rig.run([*snakemake, *(on_slurm if executor == "slurm" else []), "--default-resources",
             f"shell_exec={rig.home}/examples/snakemake/bash", "mem_mb=500", "disk_mb=1"])
    assert_all_cached(runs(), 3)
    check_results(rig, snakemake)
