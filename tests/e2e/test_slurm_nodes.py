"""Tasks that a real Slurm or Open MPI launched together share their files, on nodes that are apart."""
import re

import pytest
import trees
from nodes import FUNCTIONS, processes_with
from rig import DEFER, need, rule, wait_for
from slurm_nodes import OPEN_MPI, rig_on_slurm_nodes, started_slurm_nodes  # noqa: F401 (the last two are fixtures)
from test_slurm import letters, mpi

TASK = "#!/bin/bash -e\nRANK=${OMPI_COMM_WORLD_RANK:-$SLURM_PROCID} NODES=3\nexec > ~/out-$RANK" + FUNCTIONS
WAYS = {"srun sea": "srun --kill-on-bad-exit=0 {sea}", "sea srun": "{sea} srun --kill-on-bad-exit=0",
        "mpirun sea": OPEN_MPI + " {sea}", "sea mpirun": "{sea} " + OPEN_MPI}
# Each of these launchers starts its tasks through srun here, and must do without the variables that this leaves.
WITHOUT_SLURM = " env -u SLURM_STEP_NUM_NODES -u SLURM_STEP_NUM_TASKS "
OTHER_WAYS = {"Open MPI": OPEN_MPI + WITHOUT_SLURM + "{sea}",
              "Hydra": "mpirun.mpich -localhost 10.0.0.254" + WITHOUT_SLURM + "{sea}"}
each_way = pytest.mark.parametrize("way", [
    way if way == "srun sea" else pytest.param(way, marks=pytest.mark.slow) for way in WAYS])


def start_step(rig, way, script, policy=DEFER):
    line = {**WAYS, **OTHER_WAYS}[way]
    need(*re.findall(r"mpirun\.\w+", line))
    rig.directory("home/met")
    (rig.home / "task").write_text(TASK + script)
    (rig.home / "task").chmod(0o755)
    command = line.format(sea=f"sea run --tier {rig.ram} --policy {rig.policy_file(policy)} --")
    return rig.start(["salloc", "-Q", "-N3", "--ntasks-per-node=1", *command.split(), rig.home / "task"])


def outputs(rig):
    return [(rig.home / f"out-{rank}").read_text() for rank in range(3)]


def run_step(rig, way, script, policy=DEFER):
    """Gives what each task printed."""
    job = start_step(rig, way, script, policy).wait()
    assert "SEA_NODES=apart" not in job.err  # the advice for nodes that could not meet
    return outputs(rig)


@pytest.mark.slow
@each_way
def test_nodes_are_apart(rig, way):
    script = "echo $(hostname) $(readlink /proc/self/ns/net) $(env -u LD_PRELOAD stat -c '%d %i' . $RAM | xargs)"
    hosts, networks, clients, _, _, tiers = zip(*map(str.split, run_step(rig, way, script)))
    assert [len(set(each)) for each in (hosts, networks, clients, tiers)] == [3] * 4


@each_way
def test_closed_file_is_there_for_every_node(rig, cluster, way):
    script = """mkdir -p shards; ls shards > /dev/null; meet listed
                echo "shard $RANK" > shards/$RANK; meet written; cat shards/*"""
    assert run_step(rig, way, script) == ["shard 0\nshard 1\nshard 2\n"] * 3
    assert trees.contents(rig.backing) == {f"shards/{rank}": f"shard {rank}\n" for rank in range(3)}
    assert cluster.tier_litter() == []


@pytest.mark.parametrize("way", OTHER_WAYS)
def test_nodes_meet_by_what_the_launcher_alone_says(rig, way):
    script = "echo $RANK > shard-$RANK; meet written; cat shard-*; ls $BACKING; meet read"
    rig.env["BACKING"] = str(rig.backing)
    assert run_step(rig, way, script) == ["0\n1\n2\n"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("command", [
    "ior -C -w -r -W -R -F -t 64k -b 4m -s 2 -i 2", "ior -C -w -r -W -R -t 64k -b 4m -s 2",
    "ior -C -w -r -W -R -a MPIIO -t 64k -b 4m", "mdtest -N 1 -n 50 -w 3901 -e 3901 -X -i 2",
    "mdtest -N 1 -n 50 -w 100 -e 100 -X -u"])
def test_ior_and_mdtest_verify_what_another_node_wrote(rig, command):
    need(command.split()[0])
    line = f"salloc -Q -N4 --ntasks-per-node=1 {OPEN_MPI} sea run --tier {rig.ram} -- {command}"
    job = rig.run(line.split())
    assert re.search("Summary of all tests|SUMMARY rate", job.out)
    assert not re.search("WARNING|ERROR|Incorrect|sea: error", job.out + job.err), job.out + job.err
    assert trees.files_in(rig.backing) == []


@pytest.mark.slow
@each_way
def test_parts_of_one_file_all_arrive(rig, way):
    run_step(rig, way, "meet start; printf $RANK$RANK | dd of=shared bs=2 seek=$RANK conv=notrunc status=none")
    assert trees.contents(rig.backing) == {"shared": "001122"}


@pytest.mark.slow
@each_way
def test_rewritten_file_is_read_anew(rig, way):
    script = """for round in 0 1 2; do on $round 'echo "round $round" > state'; cat state; meet read$round; done"""
    assert run_step(rig, way, script) == ["round 0\nround 1\nround 2\n"] * 3
    assert trees.contents(rig.backing) == {"state": "round 2\n"}


@pytest.mark.slow
@each_way
def test_scratch_goes_from_node_to_node_without_the_base(rig, cluster, way):
    before = cluster.total("bytes_written")
    script = "mkdir -p work; head -c 8M /dev/urandom > work/$RANK; meet written; cat work/* | cksum; meet read"
    [seen] = set(run_step(rig, way, script, rule("work/**", "scratch")))
    assert seen.split()[1] == str(24 << 20)
    assert trees.files_in(rig.backing) == [] and cluster.total("bytes_written") == before


@pytest.mark.slow
@pytest.mark.parametrize("way", ["srun sea", "sea srun"])  # mpirun ends all its tasks when one dies
def test_dead_node_is_never_taken_for_a_missing_file(rig, way):
    rig.env["SEA_PATIENCE"] = "8s"
    job = start_step(rig, way, """echo $RANK > shard$RANK; meet written; : > ~/ready-$RANK
                                  until [ -e ~/go ]; do sleep 0.02; done; cat shard2 2>&1 || true""")
    wait_for(lambda: len(list(rig.home.glob("ready-*"))) == 3)
    rig.kill(processes_with(rig, "SLURM_PROCID=2"))
    (rig.home / "go").touch()
    wait_for(lambda: job.process.poll() is not None)
    assert job.process.returncode != 0 and outputs(rig)[:2] == ["cat: shard2: Input/output error\n"] * 2
    assert trees.contents(rig.backing) == {"shard0": "0\n", "shard1": "1\n"}, job.err


@pytest.mark.parametrize("first, second, expected", [
    ("echo x > z; rm f", "echo new >> f", {"f": "new\n", "z": "x\n"}),
    ("echo new > t; mv t f", "cat f > seen", {"f": "new\n", "seen": "new\n"}),
    ("mkdir t; echo a > t/0", "mv t d", {"f": "old\n", "d/0": "a\n"}),
])
def test_node_sees_anothers_removal_or_rename(rig, first, second, expected):
    rig.put("f", "old\n")
    script = f"""if [ $SLURM_PROCID = 0 ]; then {first}; touch ~/first; until [ -e ~/second ]; do sleep .05; done
                 else until [ -e ~/first ]; do sleep .05; done; {second}; touch ~/second; fi"""
    rig.run(["srun", "-N2", "sea", "run", "--tier", rig.ram, "--", "bash", "-c", script])
    assert trees.contents(rig.backing) == expected


def test_file_for_each_rank_is_local(rig):
    # Both nodes write "settings", which need not travel from the one that wrote it first.
    assert len(re.findall("flushed [2-4] files", mpi(rig, "own").err)) == 2
    assert trees.contents(rig.backing / "out") == {**{letter: letter for letter in "abcd"}, "settings": "same"}


@pytest.mark.parametrize("mode", ["mpi-io", "pwrite"])
def test_file_that_nodes_share_is_written_through(rig, mode):
    mpi(rig, mode)
    assert trees.files_in(rig.backing) == ["out/shared"] and letters(rig.backing / "out/shared") == b"abcd"


def test_file_that_every_node_truncates_is_one_file(rig):
    mpi(rig, "truncate")
    assert trees.files_in(rig.backing) == ["out/shared"] and letters(rig.backing / "out/shared") == b"abcd"
