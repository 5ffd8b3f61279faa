"""`sbatch --sea` and `srun --sea`, under a real Slurm that warns only the process that it started."""
import json
import shutil
import subprocess

import pytest
import trees
from prefix import SOURCE
from rig import DEFER, FUNCTIONS, need, needs_root, rule, wait_for
from test_slurm import cluster, private_slurm, wait_for_end  # noqa: F401 (cluster is a fixture)

pytestmark = needs_root
UNWARNED = "Slurm did not start Sea itself"


def plugin_of(prefix):
    plugin = prefix.library.parent / "slurm/spank_sea.so"
    if not plugin.exists():
        pytest.skip("the Slurm plug-in was not built: it needs libslurm-dev")
    return plugin


@pytest.fixture(name="configuration", scope="module")
def slurm_with_plugin(prefix):
    line = f"required {plugin_of(prefix)}\n"
    yield from private_slurm("pgid", lambda home: (home / "plugstack.conf").write_text(line))


def script(rig, text, directives=""):
    path = rig.home / "script"
    path.write_text(f"#!/bin/bash -e\n{directives}\n{FUNCTIONS}\n{text}\n")
    return path


def sbatch(rig, *words, status=0):
    """Waits for the job, and returns its output."""
    rig.run(["sbatch", "--parsable", "-o", rig.home / "slurm.out", *words])
    log = wait_for_end(rig)
    assert f"ExitCode={status}:0" in rig.run(["scontrol", "-o", "show", "job"]).out.splitlines()[-1], log
    return log


def test_sea_is_the_process_that_slurm_signals(rig):
    path = script(rig, """trap 'echo warned >> log' USR1; echo done > result; cached done; echo $PPID $SLURM_TASK_PID
                          touch ~/started; while :; do sleep 0.05; done""",
                  f'#SBATCH --sea="--tier $RAM --policy {rig.policy_file(DEFER)} --stats ~/stats-$SLURM_JOB_ID"')
    job = rig.run(["sbatch", "--parsable", "-o", rig.home / "slurm.out", path]).out.strip()
    wait_for((rig.home / "started").exists)
    rig.run(["scancel", "--batch", "--signal=USR1", job])
    wait_for((rig.base / "log").exists)
    rig.run(["scancel", "--batch", "--signal=TERM", job])
    log = wait_for_end(rig)
    stats = json.loads((rig.home / f"stats-{job}").read_text())
    assert f"{stats['pid']} {stats['pid']}\n" in log and UNWARNED not in log and stats["exit_status"] == 143
    assert trees.contents(rig.base) == {"result": "done\n", "log": "warned\n"} and rig.tier_litter() == []


def test_task_gets_all_that_it_would_without_sea(rig):
    rig.put("prolog", "#!/bin/sh\necho export FROM_PROLOG=yes").chmod(0o755)
    rig.put("task", """#!/bin/bash
        f; printf '[%s]' "${0##*/}" "$@" "$FROM_PROLOG" "$(ulimit -Sc)"; env | grep -a 'odd\\|_SEA_\\|SPANK'; cat
        echo ${SEA_RUN:+in a run} >&2; exit 3""").chmod(0o755)
    line = """f() { echo f; }; export -f f; ulimit -Sc 12
              echo input | env odd.name=1 srun --task-prolog=$PWD/prolog "$@" task 'a  b' '' '$x' --dir $'\\xff'"""
    plain, with_sea = (rig.run(["bash", "-c", line, "-", *option], 3) for option in ([], ["--sea"]))
    assert with_sea.out == plain.out and "[yes][12]odd.name=1\ninput" in plain.out
    assert "in a run" in with_sea.err and "in a run" not in plain.err


def test_tasks_on_a_node_share_a_run(rig):
    task = """echo $SEA_RUN > $SLURM_PROCID; until [ -s 0 -a -s 1 ]; do sleep .05; done; cat 0 1"""
    runs = rig.run(["srun", f"--sea=--tier {rig.ram}", "-N1", "-n2", "bash", "-c", task]).out.split()
    assert len(runs) == 4 and len(set(runs)) == 1 and runs[0].startswith(str(rig.ram))


def test_steps_of_a_batch_job_have_one_run_and_keep_scratch_for_the_next(rig):
    if not (rig.prefix.library.parent / "sea-peer").exists():
        pytest.skip("sea-peer was not built: it needs ZeroMQ")
    path = script(rig, """srun -N2 sh -c 'echo $SEA_RUN > tmp-$SLURM_PROCID; [ $PPID = $SLURM_TASK_PID ]'
                          srun -N1 -n1 cat tmp-0 tmp-1 > runs-of-$1; :""")
    options = f"--sea=--tier {rig.ram} --policy {rig.policy_file(rule('tmp-*', 'scratch'))} --stats ~/stats"
    log = sbatch(rig, "-N2", options, path, "steps")
    runs = (rig.base / "runs-of-steps").read_text().split()
    assert len(set(runs)) == 2 and all(run.startswith(str(rig.ram)) for run in runs), log
    stats = json.loads((rig.home / "stats").read_text())
    assert stats["command"].endswith("slurm_script steps") and stats["stepped_aside_for"] == []


@pytest.mark.parametrize("command, message", [
    ("sbatch --sea=nipype --wrap true", "--sea='--policy nipype'"),
    ("sbatch '--sea=--dir $(touch ran)' --wrap true", "cannot run a command"),
    ("srun '--sea=--dir a;b' true", "put quotes around"),
    ("srun '--sea=--dir \"a' true", "not closed"),
    ("srun '--sea=--dir . touch ran' true", "'touch' is not one"),
    ("salloc --sea true", "srun --sea")])
def test_mistake_is_refused_before_the_job_is_queued(rig, command, message):
    job = rig.shell(f"! {command}; squeue -h")
    assert message in job.err and job.out == "" and trees.files_in(rig.base) == []


@pytest.mark.slow
@pytest.mark.parametrize("options, message", [("--dirs .", "--dirs"), ("--dir $UNSET", "is not set")])
def test_wrong_option_runs_nothing(rig, options, message):
    assert message in rig.run(["srun", f"--sea={options}", "touch", "ran"], 125).err
    assert trees.files_in(rig.base) == []


@pytest.mark.slow
@pytest.mark.parametrize("export", ["ALL", "NONE", "HOME"])
def test_batch_job_has_sea_whatever_it_exports(rig, export):
    sbatch(rig, "--sea", f"--export={export}", "--wrap", 'test -n "$SEA_RUN" && exit 3', status=3)


@pytest.mark.slow
def test_job_without_the_option_is_left_alone(rig):
    assert sbatch(rig, "--wrap", "echo [$SEA_RUN]; srun sh -c 'echo [$SEA_RUN]'") == "[]\n[]\n"


@pytest.mark.slow
@pytest.mark.parametrize("line", ["srun --sea", "srun sea run --", "exec sea run --"])
def test_script_that_asks_for_sea_again_gets_right_results(rig, line):
    sbatch(rig, f"--sea=--tier {rig.ram} --policy {rig.policy_file(DEFER)}",
           script(rig, f"echo first > a; {line} sh -c 'test -n \"$SEA_RUN\" && cp a b'; cp b c"))
    assert trees.contents(rig.base) == dict.fromkeys("ab" if line.startswith("exec") else "abc", "first\n")


@pytest.mark.slow
def test_task_that_sea_cannot_be_put_before_runs_and_is_told(rig):
    rig.put("programs", "0 echo zero\n1 echo one\n")
    job = rig.run(["srun", "--sea", "-N1", "-n2", "--multi-prog", "programs"])
    version = tuple(map(int, rig.run(["srun", "--version"]).out.split()[1].split(".")[:2]))
    assert sorted(job.out.split()) == ["one", "zero"] and ("--multi-prog needs" in job.err) == (version < (23, 11))
    job = rig.run(["srun", "--sea", f"--bcast={rig.outside}/", "/bin/echo", "sent"])
    assert job.out == "sent\n" and "runs without Sea" in job.err


@pytest.mark.slow
def test_site_can_compile_the_plugin_alone(rig, prefix):
    plugin_of(prefix)
    need("cc")
    shutil.copytree(SOURCE / "packaging/slurm", rig.outside / "slurm")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "spank_sea.so", "slurm/spank_sea.c"], cwd=rig.outside, check=True)
    (rig.outside / "plugstack.conf").write_text(f"required {rig.outside}/spank_sea.so\n")
    shutil.copy(rig.env["SLURM_CONF"], rig.outside)
    assert "--sea" in rig.run(["sbatch", "--help"], env={"SLURM_CONF": f"{rig.outside}/slurm.conf"}).out
