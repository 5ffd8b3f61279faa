"""Sea under a real Slurm with two nodes on loopback, and under Open MPI."""
import importlib.util
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import trees
from prefix import DISK, SOURCE
from rig import DEFER, need, needs_root, rule, wait_for

pytestmark = needs_root
WORK = 'mkdir -p out/$1; echo temporary > out/$1/tmp; mv out/$1/tmp out/$1/result; echo $1 >> log'
UNTIL_STOPPED = 'echo "run ${SLURM_RESTART_COUNT:-0}" > result-${SLURM_RESTART_COUNT:-0}; touch ~/started; sleep 500'


def private_slurm(tracking, configure=lambda home: None):
    need("sbatch")
    home = tempfile.mkdtemp(prefix="sea-slurm-", dir=DISK)
    configure(Path(home))
    subprocess.run([SOURCE / "tools/slurm.sh", "start", home, tracking], check=True)
    yield f"{home}/slurm.conf"
    subprocess.run([SOURCE / "tools/slurm.sh", "stop", home], check=True)
    shutil.rmtree(home)


@pytest.fixture(name="configuration", scope="module")
def usual_slurm():
    yield from private_slurm("linuxproc")


@pytest.fixture(autouse=True)
def cluster(rig, configuration):
    rig.env.update(SLURM_CONF=configuration, OMPI_MCA_btl="self,tcp", OMPI_MCA_btl_tcp_if_include="lo",
                   OMPI_MCA_oob_tcp_if_include="lo", OMPI_MCA_mpi_yield_when_idle="1", OMPI_MCA_pml="ob1")
    shutil.copytree(SOURCE / "examples", rig.home / "examples")
    rig.own(rig.home / "examples")
    yield
    rig.shell("squeue -h -o %A | xargs -r scancel -f -s KILL || true")  # one may have ended in between


def sbatch(rig, example, *command, options=()):
    """Returns the job's id."""
    return rig.run(["sbatch", "--parsable", "-o", rig.home / "slurm.out", "--open-mode=append", *options,
                    rig.home / "examples" / example, *command]).out.strip()


def wait_for_end(rig):
    wait_for(lambda: rig.run(["squeue", "-h"]).out == "")
    return (rig.home / "slurm.out").read_text()


def srun(rig, options, *command, status=0, sea=()):
    return rig.run(["srun", *options.split(), "sea", "run", "--tier", rig.ram, *sea, "--", *command], status)


def test_batch_script(rig):
    job = sbatch(rig, "job.sbatch", "bash", "-c", WORK, "work", "sub-01")
    assert "flushed 1 file" in wait_for_end(rig) and "COMPLETED" in rig.run(["scontrol", "show", "job", job]).out
    assert trees.contents(rig.base) == {"out/sub-01/result": "temporary\n", "log": "sub-01\n"}
    [run] = json.loads(rig.run(["sea", "history", "--json"]).out)["runs"]
    assert run["requested_memory_bytes"] == 2 << 30


def test_array_into_one_directory(rig):
    sbatch(rig, "array.sbatch", "bash", "-c", WORK, "work", options=["--array=1-8"])
    wait_for_end(rig)
    subjects = [f"sub-{n:02}" for n in range(1, 9)]
    assert trees.files_in(rig.base) == ["log", *(f"out/{subject}/result" for subject in subjects)]
    assert sorted((rig.base / "log").read_text().split()) == subjects


def test_tasks_on_a_node_share_one_view_and_one_budget(rig):
    script = """echo $SLURM_PROCID > $SLURM_PROCID; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep .05; done
                sleep .$SLURM_PROCID; cat 0 1 2 > sum-$SLURM_PROCID; echo $SEA_RUN"""
    job = srun(rig, "-N1 -n3", "bash", "-c", script, sea=["--policy", rig.policy_file(DEFER)])
    assert len(set(job.out.split())) == 1 and job.err.count("wrote 6 files") == 1
    assert (rig.base / "sum-2").read_text() == "0\n1\n2\n" and rig.tier_litter() == []


def test_each_task_has_its_own_status_and_ends_only_after_the_flush(rig):
    script = 'sea run --tier "$RAM" -- bash -c "echo x > $SLURM_PROCID; sleep .5; exit $SLURM_PROCID"\n' \
             'echo $? $(cat $SLURM_PROCID)'
    assert sorted(rig.run(["srun", "-N1", "-n3", "bash", "-c", script]).out.splitlines()) == ["0 x", "1 x", "2 x"]


@pytest.mark.parametrize("failing", [0, 1])
def test_task_that_fails_is_flushed_and_ends_the_step(rig, failing):
    script = f"echo > $SLURM_PROCID; [ $SLURM_PROCID = {failing} ] || sleep 500; sleep .5; exit 3"
    job = rig.start(["srun", "-K", "-N1", "-n2", "sea", "run", "--tier", rig.ram, "--", "bash", "-c", script])
    wait_for(lambda: job.process.poll() is not None)
    assert job.process.returncode != 0 and trees.files_in(rig.base) == ["0", "1"]


def test_task_does_not_wait_for_one_that_is_waiting_for_it(rig):
    script = """if [ $SLURM_PROCID = 0 ]; then sea run --tier "$RAM" -- sh -c 'sleep .5; echo x > a'; touch ~/done
                else sea run --tier "$RAM" -- sh -c 'until [ -e ~/done ]; do sleep .1; done; cat a'; fi"""
    assert rig.run(["srun", "-N1", "-n2", "bash", "-c", script]).out == "x\n"


def test_each_node_has_a_run_of_its_own(rig):
    sbatch(rig, "tasks.sbatch", "bash", "-c", "echo $SEA_RUN > $SLURM_PROCID; sleep 1")
    wait_for_end(rig)
    runs = trees.contents(rig.base)
    assert runs["0"] == runs["1"] != runs["2"] == runs["3"]


def test_srun_and_sbatch_from_inside_a_run_see_its_files(rig):
    job = rig.sea("""echo first > a; srun -N2 sh -c 'cat a > b-$SLURM_PROCID'; cat b-0 b-1; echo second > c
                     sbatch --wait -Q -o /dev/null --wrap 'sea run -- cp c d'; cat d""", DEFER)
    assert job.out == "first\nfirst\nsecond\n" and job.stats["stepped_aside_for"] == ["sbatch"]


@pytest.mark.parametrize("command, reason", [("scancel {}", "CANCELLED"),
                                             ("scontrol update JobId={} EndTime=now+1", "TIME LIMIT")])
def test_files_survive_scancel_and_the_time_limit(rig, command, reason):
    job = sbatch(rig, "job.sbatch", "bash", "-c", UNTIL_STOPPED)
    wait_for((rig.home / "started").exists)
    rig.run(command.format(job).split(), user=0)
    assert reason in wait_for_end(rig)
    assert trees.contents(rig.base) == {"result-0": "run 0\n"}


def test_requeued_job_finds_what_it_wrote(rig):
    job = sbatch(rig, "job.sbatch", "bash", "-c", f"cp result-0 resumed 2> /dev/null || {{ {UNTIL_STOPPED}; }}")
    wait_for((rig.home / "started").exists)
    rig.run(["scontrol", "requeue", job])
    wait_for_end(rig)
    assert trees.contents(rig.base) == {"result-0": "run 0\n", "resumed": "run 0\n"}


def test_nipype_with_sea_around_each_task(rig):
    if not importlib.util.find_spec("nipype"):
        pytest.skip("Nipype is not installed")
    rig.put("raw/sub-01/a.txt", "12345")
    rig.run(["python3", rig.prefix.jobs / "nipype_workflow.py", "sub-01"],
            env={"NO_ET": "1", "NIPYPE_NO_ET": "1", "LOGNAME": "nobody",
                 "TASK_TEMPLATE": str(rig.home / "examples/nipype-task.sh")})
    assert (rig.base / "out/sub-01/total.txt").read_text() == "5"
    assert len(json.loads(rig.run(["sea", "history", "--json"]).out)["runs"]) >= 3


def mpi(rig, mode, status=0, sea=()):
    if not (rig.prefix.programs / "ranks").exists():
        pytest.skip("Open MPI was not installed when the tests were built")
    return rig.run(["salloc", "-Q", "-N2", "--ntasks-per-node=2", "mpirun", "--bind-to", "none", "sea", "run", "--tier",
                    rig.ram, *sea, "--", "ranks", mode], status)


def letters(path):
    return path.read_bytes().replace(b"\0", b"")


def test_sharing_by_nodes_said_to_be_apart_is_an_error_with_its_cure(rig):
    rig.env["SEA_NODES"] = "apart"
    assert 'glob = "out/shared"' in mpi(rig, "truncate", 74).err
    assert sorted(map(letters, (rig.base / "out").iterdir())) == [b"ab", b"cd"]
    mpi(rig, "truncate", sea=["--policy", rig.policy_file(rule("out/shared", "direct"))])
    assert letters(rig.base / "out/shared") == b"abcd"
