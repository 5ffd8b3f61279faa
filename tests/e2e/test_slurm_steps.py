"""One name space across the nodes of a real Slurm, with Sea inside the launcher or around it."""
import pytest
import trees
from rig import DEFER, FUNCTIONS, need, rule, wait_for
from slurm_nodes import OPEN_MPI, rig_on_slurm_nodes, started_slurm_nodes  # noqa: F401 (the last two are fixtures)
from test_slurm import wait_for_end

ALLOCATION = ["salloc", "-Q", "-N2", "--ntasks-per-node=1"]
each_launcher = pytest.mark.parametrize("launcher", ["srun", f"{OPEN_MPI} -n 2"], ids=["srun", "Open MPI"])
# The barriers are outside the base. While the first task pauses, neither can end and flush.
EXCHANGE = f"""#!/bin/bash -e
{FUNCTIONS}
rank=${{OMPI_COMM_WORLD_RANK:-$SLURM_PROCID}}
meet() {{ : > ~/$1.$rank; until [ -e ~/$1.0 -a -e ~/$1.1 ]; do sleep 0.02; done; }}
mkdir -p shards; echo $1$rank > shards/$1$rank; meet written-$1
echo $(cat shards/*); echo $SEA_RUN >> ~/runs
if [ $rank = 0 ]; then pause; fi; meet read-$1
"""


@pytest.fixture(autouse=True)
def exchange(rig, cluster):
    rig.put("exchange", EXCHANGE).chmod(0o755)


def check_two_steps(rig, cluster, job):
    for flushed in ([], ["shards/a0", "shards/a1"]):
        job.reach_pause()
        assert trees.files_in(rig.backing) == ["exchange", *flushed], job.err
        job.resume()
    assert job.wait().out == "a0 a1\n" * 2 + "a0 a1 b0 b1\n" * 2
    assert trees.contents(rig.backing / "shards") == {name: f"{name}\n" for name in ("a0", "a1", "b0", "b1")}
    assert len(set((rig.home / "runs").read_text().split())) == 4 and rig.tier_litter() == cluster.tier_litter() == []


@each_launcher
def test_sea_inside_the_launcher(rig, cluster, launcher):
    need(launcher.split()[0])
    step = f"{launcher} sea run --tier {rig.ram} --policy {rig.policy_file(DEFER)} -- ./exchange"
    check_two_steps(rig, cluster, rig.start([*ALLOCATION, "bash", "-ec", f"{step} a; {step} b"]))


@each_launcher
def test_sea_around_a_script_of_steps(rig, cluster, launcher):
    need(launcher.split()[0])
    job = rig.start_sea(f"{launcher} exchange a; {launcher} ./exchange b; :", DEFER, launcher=ALLOCATION)
    check_two_steps(rig, cluster, job)
    assert job.stats["stepped_aside_for"] == [] and job.err.count("files locally") == 1


@pytest.mark.slow
def test_scratch_is_discarded_if_the_launcher_is_the_job(rig):
    job = rig.start_sea(["srun", "-N2", "exchange", "a"], rule("shards/${3}*", "scratch")).reach_pause()
    assert job.resume().wait().out == "a0 a1\n" * 2 and trees.files_in(rig.backing) == ["exchange"]


@pytest.mark.slow
def test_scratch_is_kept_for_a_later_step(rig):
    job = rig.start_sea("srun -N2 sh -c 'echo x > tmp-$SLURM_PROCID'; srun -N1 -n1 cat tmp-0 tmp-1; :",
                        rule("tmp-*", "scratch"), launcher=ALLOCATION)
    assert job.wait().out == "x\nx\n" and job.stats["stepped_aside_for"] == []


@pytest.mark.slow
@pytest.mark.parametrize("allocation", [[], [*ALLOCATION, "-J", "mine"]], ids=["a new job", "in a job"])
def test_tasks_keep_their_status_directory_and_variables(rig, allocation):
    rig.put("in/task", '#!/bin/bash\nf; echo "$SLURM_JOB_NAME $PWD" "$@"; exit 3').chmod(0o755)
    command = ["bash", "-c", "f() { echo f; }; export -f f; srun -N1 -n1 -D in task 'a  b' '' '$x'; echo $?"]
    job = rig.start_sea(command, launcher=allocation).wait()
    assert job.out == rig.run([*allocation, *command]).out and job.stats["stepped_aside_for"] == []


@pytest.mark.slow
def test_batch_script_that_ends_in_srun(rig):
    line = f"exec sea run --tier {rig.ram} --policy {rig.policy_file(DEFER)} -- srun exchange a"
    job = rig.start(["sbatch", "--wait", "-Q", "-N2", "-o", rig.home / "out", "--wrap", line]).reach_pause()
    assert trees.files_in(rig.backing) == ["exchange"]
    job.resume().wait()
    assert (rig.home / "out").read_text().count("a0 a1\n") == 2 and len(trees.files_in(rig.backing)) == 3


@pytest.mark.slow
def test_tasks_whose_script_starts_sea_itself(rig):
    rig.put("own", '#!/bin/sh\nexec sea run --tier "$RAM" -- ./exchange a').chmod(0o755)
    job = rig.start_sea(["srun", "-N2", "./own"]).reach_pause()
    assert job.resume().wait().out == "a0 a1\n" * 2


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--stable", "."]], ids=["plain", "stable"])
def test_script_sees_what_its_step_changed(rig, options):
    script = """echo old > a; echo > b; ls > /dev/null; test ! -e c; cat a
                srun -N2 sh -c '[ $SLURM_PROCID = 0 ] || { echo new > a; mv b c; }'; cat a; ls"""
    assert rig.sea(script, DEFER, arguments=options).out == "old\nnew\na\nc\nexchange\n"


@pytest.mark.slow
def test_tasks_flush_when_the_job_is_cancelled(rig):
    task = "echo x > $SLURM_PROCID; touch ~/started-$SLURM_PROCID; sleep 500"
    line = f"exec sea run --tier {rig.ram} --policy {rig.policy_file(DEFER)} -- srun bash -c '{task}'"
    job = rig.run(["sbatch", "--parsable", "-N2", "-o", rig.home / "slurm.out", "--wrap", line]).out.strip()
    wait_for(lambda: len(list(rig.home.glob("started-*"))) == 2)
    rig.run(["scancel", job])
    log = wait_for_end(rig)
    assert trees.files_in(rig.backing) == ["0", "1", "exchange"], log
