"""Tasks that a launcher starts, each with a `sea run` of its own, and launchers that a job starts.

Most launchers are imitated by their variables. A node is then a tier of its own, which no other task's run looks in.
"""
import sys

import pytest
import trees
from rig import DEFER, need, rule

TASKS = 3
# No task ends, and so flushes, before all have written.
MEET = f"touch ~/met.$N; until [ $(ls ~ | grep -c '^met') = {TASKS} ]; do sleep 0.02; done"
PART = f"printf $N$N | dd of=shared bs=2 seek=$N conv=notrunc status=none; {MEET}; echo $SEA_RUN"
WRAPPER = ["bash", "-c", '"$@"; exit $?', "wrapper"]
SLURM = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID={rank} SLURM_JOB_NUM_NODES={nodes} SLURM_STEP_NUM_NODES={nodes} "
LAUNCHERS = {
    "srun": SLURM + "SLURM_STEP_NUM_TASKS={tasks}",
    "srun --mpi=pmix": SLURM + "SLURM_STEP_NUM_TASKS={tasks} PMIX_RANK={rank} PMIX_NAMESPACE=slurm.pmix.7.0",
    "Open MPI": "OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE={tasks} OMPI_COMM_WORLD_LOCAL_SIZE={here} "
                "PMIX_RANK={rank} PMIX_NAMESPACE=9",
    "Hydra": "PMI_RANK={rank} PMI_SIZE={tasks} MPI_LOCALRANKID={local} MPI_LOCALNRANKS={here}",
    "mpirun_rsh": "MV2_COMM_WORLD_RANK={rank} MV2_COMM_WORLD_SIZE={tasks} MV2_COMM_WORLD_LOCAL_SIZE={here}",
    "jsrun": "JSM_NAMESPACE_RANK={rank} JSM_NAMESPACE_SIZE={tasks} JSM_NAMESPACE_LOCAL_SIZE={here} PMIX_RANK={rank}",
    "flux": "FLUX_JOB_ID=f1 FLUX_TASK_RANK={rank} FLUX_JOB_SIZE={tasks} FLUX_JOB_NNODES={nodes} PMI_RANK={rank} "
            "PMI_SIZE={tasks}",
    "torchrun": "RANK={rank} LOCAL_RANK={local} WORLD_SIZE={tasks} LOCAL_WORLD_SIZE={here}",
}
# These do not say how many nodes there are.
VAGUE_LAUNCHERS = {
    "Hydra -pmi-port": "PMI_ID={rank} PMI_PORT=node:1 MPI_LOCALRANKID={local} MPI_LOCALNRANKS={here}",
    "PALS": "PALS_RANKID={rank} PALS_LOCAL_SIZE={here} PALS_APID=a1",
    "aprun": "ALPS_APP_PE={rank} ALPS_APP_ID=5",
    "PMIx": "PMIX_RANK={rank} PMIX_NAMESPACE=prte@1",
    "pbsdsh": "PBS_JOBID=7.s PBS_NODENUM=0 PBS_TASKNUM=0000001{rank}",
    "blaunch": "LSB_JOBID=7 LSF_PM_TASKID=1{rank}",
    "qrsh": "SGE_JOB_SPOOL_DIR=/spool/n/active_jobs/7.1/1{rank}.n",
}
NESTED_LAUNCHERS = {
    "torchrun in srun": SLURM + "SLURM_STEP_NUM_TASKS={tasks} LOCAL_RANK=0 WORLD_SIZE=1 LOCAL_WORLD_SIZE=1",
    "Hydra in a shell from srun": "SLURM_JOB_ID=7 SLURM_STEP_NUM_NODES=1 SLURM_STEP_NUM_TASKS=1 "
                                  + VAGUE_LAUNCHERS["Hydra -pmi-port"],
}
ALL_LAUNCHERS = {**LAUNCHERS, **VAGUE_LAUNCHERS, **NESTED_LAUNCHERS}


def variables(text, rank=0, nodes=1, tasks=TASKS):
    here = tasks // nodes
    text = text.format(rank=rank, nodes=nodes, tasks=tasks, here=here, local=rank % here)
    return {"N": str(rank), "SEA_TIME_LIMIT": "unlimited", **dict(word.split("=") for word in text.split())}


def launch(rig, launcher, nodes, own_tiers, wrapper=WRAPPER):
    """Returns the runs that the tasks were in."""
    tasks = []
    for rank in range(TASKS):
        tier = rig.directory(f"tier-{rank}") if own_tiers else rig.ram
        tasks.append(rig.start_sea(PART, tiers=[tier], launcher=wrapper, env=variables(launcher, rank, nodes)))
    return {task.wait().out for task in tasks}


@pytest.mark.parametrize("launcher", ALL_LAUNCHERS)
def test_parts_from_several_nodes_all_arrive(rig, launcher):
    launch(rig, ALL_LAUNCHERS[launcher], nodes=TASKS, own_tiers=True)
    assert trees.contents(rig.base) == {"shared": "001122"}


@pytest.mark.parametrize("launcher", [*LAUNCHERS, *VAGUE_LAUNCHERS])
def test_parts_from_one_node_all_arrive_through_one_run(rig, launcher):
    runs = launch(rig, ALL_LAUNCHERS[launcher], nodes=1, own_tiers=False)
    assert trees.contents(rig.base) == {"shared": "001122"}
    assert len(runs) == (TASKS if launcher in ("pbsdsh", "blaunch", "qrsh") else 1)


@pytest.mark.parametrize("launcher", ["srun", "Open MPI"])
def test_parts_arrive_when_each_task_of_a_node_has_a_tier_of_its_own(rig, launcher):
    assert len(launch(rig, LAUNCHERS[launcher], nodes=1, own_tiers=True)) == TASKS
    assert trees.contents(rig.base) == {"shared": "001122"}


def test_parts_arrive_when_each_task_of_a_node_has_process_ids_of_its_own(rig):
    container = ["unshare", "--map-current-user", "--pid", "--fork", "--mount-proc"]
    if rig.start([*container, "true"]).process.wait() != 0:
        pytest.skip("this machine gives users no name spaces")
    launch(rig, LAUNCHERS["srun"], nodes=1, own_tiers=False, wrapper=[*container, *WRAPPER])
    assert trees.contents(rig.base) == {"shared": "001122"}


def test_file_that_is_open_when_a_second_run_of_the_step_starts_is_shared(rig):
    first = rig.start_sea("exec 3<> shared; printf AA >&3; cached AA; pause; printf aa >&3", DEFER,
                          env=variables(LAUNCHERS["srun"], 0)).reach_pause()
    rig.start_sea("printf BB | dd of=shared bs=2 seek=2 conv=notrunc", tiers=[rig.disk],
                  env=variables(LAUNCHERS["srun"], 1)).wait()
    first.resume().wait()
    assert trees.contents(rig.base) == {"shared": "AAaaBB"} and rig.tier_litter() == []


def test_tasks_with_bases_of_their_own_keep_caching(rig):
    script = "printf kept$N | dd of=f conv=notrunc; pause; cached kept$N; printf more$N | dd of=g; cached more$N"
    tasks = [rig.start_sea(script, DEFER, cwd=rig.directory(f"base/{rank}"),
                           env=variables(LAUNCHERS["srun"], rank)).reach_pause() for rank in range(2)]
    assert trees.files_in(rig.base) == []
    for task in tasks:
        task.resume().wait()


@pytest.mark.parametrize("environment", [
    *LAUNCHERS.values(),
    "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_JOB_NUM_NODES=2",
    "SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=1 SLURM_STEP_NUM_NODES=4 SLURM_STEP_NUM_TASKS=4",
    "PBS_JOBID=7.s PBS_NODENUM=0 PBS_VNODENUM=0 PBS_TASKNUM=1", "LSB_JOBID=7",
    "SGE_JOB_SPOOL_DIR=/spool/n/active_jobs/7.1", "LOCAL_RANK=0",
], ids=[*LAUNCHERS, "sbatch", "sbatch from a step", "PBS", "LSF", "Grid Engine", "a script for one GPU"])
def test_job_of_one_task_is_not_slowed_by_the_care_for_others(rig, environment):
    rig.sea("mkdir d; printf kept | dd of=d/f conv=notrunc; cached kept; mv d/f d/g; cached kept", DEFER,
            env=variables(environment, tasks=1))


@pytest.mark.parametrize("launcher, rank", [
    ("mpirun.openmpi --oversubscribe --bind-to none", "OMPI_COMM_WORLD_RANK"),
    ("mpirun.mpich", "PMI_RANK"), ("mpirun.mpich -pmi-port", "PMI_ID")])
def test_real_launcher_behind_a_wrapper(rig, launcher, rank):
    need(launcher.split()[0])
    job = rig.run([*launcher.split(), "-n", str(TASKS), *WRAPPER, "sea", "run", "--tier", rig.ram, "--", "bash", "-c",
                   f"N=${rank}; {PART}"], env={"OMPI_MCA_oob_tcp_if_include": "lo"})
    assert trees.contents(rig.base) == {"shared": "001122"} and len(set(job.out.split())) == 1


def test_tasks_share_a_run_although_their_wrapper_sets_variables_for_pytorch(rig):
    need("mpirun.openmpi")
    wrapper = f'export LOCAL_RANK=$OMPI_COMM_WORLD_RANK WORLD_SIZE={TASKS} LOCAL_WORLD_SIZE={TASKS}; "$@"; exit $?'
    job = rig.run(["mpirun.openmpi", "--oversubscribe", "--bind-to", "none", "-n", str(TASKS), "bash", "-c", wrapper,
                   "-", "sea", "run", "--tier", rig.ram, "--", "bash", "-c", f"N=$LOCAL_RANK; {PART}"],
                  env={"OMPI_MCA_oob_tcp_if_include": "lo"})
    assert len(set(job.out.split())) == 1


def put_launcher(rig, name):
    (rig.outside / name).write_text("#!/bin/sh\n")
    (rig.outside / name).chmod(0o755)


def test_launcher_that_the_job_starts_finds_everything_on_the_base(rig):
    names = ["aprun", "blaunch", "flux", "jsrun", "mpiexec", "mpirun.mpich", "mpirun_rsh", "pbsdsh", "qrsh", "torchrun"]
    for name in names:
        put_launcher(rig, name)
    job = rig.start_sea(f"for name in {' '.join(names)}; do echo > $name; $OUTSIDE/$name run; done; pause", DEFER)
    job.reach_pause()
    assert trees.files_in(rig.base) == names
    assert job.resume().wait().stats["stepped_aside_for"][:1] == names[:1]


@pytest.mark.parametrize("command, steps_aside", [
    ("torchrun --nproc-per-node 4 train.py", False), ("torchrun --standalone train.py", False),
    ("torchrun --nnodes=1 train.py", False), ("torchrun --nproc_per_node=4 --nnodes 2 train.py", True),
    ("torchrun --nnodes=1:4 train.py", True), ("env PET_NNODES=2 torchrun --nproc-per-node 4 train.py", True)])
def test_torchrun_on_one_node_stays_in_the_run(rig, command, steps_aside):
    put_launcher(rig, "torchrun")
    job = rig.sea(f"echo > a; PATH=$OUTSIDE:$PATH; {command}")
    assert job.stats["stepped_aside_for"] == ["torchrun"] * steps_aside


HYDRA = "mpiexec.hydra -iface lo -n 1"
SHOW_RUN = "printenv SEA_RUN"


def has_run_of_its_own(rig, line, **options):
    need("mpiexec.hydra")
    outer, task = rig.start_sea(f"{SHOW_RUN}; {line}; :", **options).wait().out.split()
    return task != outer


@pytest.mark.parametrize("line", [
    "{}", "({}; :)", "sh -c '{}; :'", "timeout 100 {}",
    "python3 -Sc 'import subprocess; subprocess.run(\"{}\".split())'"])
def test_step_that_the_job_waits_for_has_runs_of_its_own(rig, line):
    assert has_run_of_its_own(rig, line.format(f"{HYDRA} {SHOW_RUN}"))


@pytest.mark.parametrize("line", [
    "{} & wait", "({}; :) & wait", "true && {} & while kill -0 $! 2> /dev/null; do :; done", "{} | cat",
    "echo $({})", "sleep 500 & {}; kill $!", "(sleep 500 & echo $! > ~/id); {}; kill $(cat ~/id)"])
def test_step_that_runs_beside_the_rest_of_the_job_is_left_as_it_is(rig, line):
    assert not has_run_of_its_own(rig, line.format(f"{HYDRA} {SHOW_RUN}"))


@pytest.mark.parametrize("options", [
    {"env": {"SEA_STEP_ASIDE": "mpiexec.hydra"}}, {"policy": rule("d", "pack")}, {"policy": rule("d", "leave")},
    {"policy": rule("d", "scratch")}, {"arguments": ["--trace", "/dev/null"]}],
    ids=["SEA_STEP_ASIDE", "pack", "leave", "scratch", "trace"])
def test_step_is_left_as_it_is_if_its_runs_could_not_do_as_asked(rig, options):
    assert not has_run_of_its_own(rig, f"{HYDRA} {SHOW_RUN}", **options)


def test_rules_keep_the_values_that_their_variables_had_at_the_start(rig):
    need("mpiexec.hydra")
    rig.start_sea(["env", "X=b", *HYDRA.split(), "touch", "a", "b"], rule("${X}", "scratch"), env={"X": "a"}).wait()
    assert trees.files_in(rig.base) == ["b"]


def run_torchrun(rig, first="", tiers=None, header=f"#!{sys.executable}"):
    """The stand-in for torchrun does `first`, and then starts one worker as the real one would."""
    (rig.outside / "torchrun").write_text(f"""{header}
import os, sys
{first}
assert sys.argv[1:3] == ["--nnodes=2", "--no_python"]
os.execv(sys.argv[3], sys.argv[3:])
""")
    (rig.outside / "torchrun").chmod(0o755)
    rig.put("train.py", "import os, sys; print(*sys.argv, os.environ.get('SEA_RUN'), file=open('out', 'w'))")
    rig.start_sea([rig.outside / "torchrun", "--nnodes=2", "train.py", "-m"], tiers=tiers).wait()
    *arguments, run = (rig.base / "out").read_text().split()
    assert arguments == ["train.py", "-m"]
    return run


@pytest.mark.parametrize("header", [f"#!{sys.executable}", f"#!/bin/sh\n'''exec' {sys.executable} \"$0\" \"$@\" #'''"],
                         ids=["pip", "conda"])
def test_workers_of_torchrun_run_under_sea(rig, header):
    assert run_torchrun(rig, header=header).startswith(str(rig.ram))


def test_task_starts_on_a_node_without_sea(rig):
    assert run_torchrun(rig, "sys.argv[sys.argv.index('task') - 1] = '/missing/sea'") == "None"


def test_task_finds_a_tier_on_a_node_without_the_named_one(rig):
    change = "sys.argv = [word.replace('tier=/', 'tier=/missing/') for word in sys.argv]"
    assert run_torchrun(rig, change, [rig.disk]).startswith("/dev/shm/.sea-")


def test_task_does_not_take_its_nodes_own_directory_for_the_base(rig):
    assert run_torchrun(rig, "sys.argv = [word.replace(',node=', ',node=other') for word in sys.argv]") == "None"
