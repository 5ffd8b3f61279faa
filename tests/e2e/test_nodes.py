"""The tasks of a step see one tree, whichever nodes they are on."""
import difflib
import os
import subprocess
import time

import pytest
import trees
from nodes import processes_with, started_nodes, wait_for_all  # noqa: F401 (started_nodes is a fixture)
from rig import AT_ONCE, DEFER, need, rule, wait_for

SCRATCH = rule("work/**", "scratch")
each_pace = pytest.mark.parametrize("policy", [DEFER, AT_ONCE], ids=["held", "flushed"])


def assert_same(seen, wanted):
    assert not "".join(difflib.unified_diff(wanted.splitlines(True), seen.splitlines(True), n=0))


# Each line is one node's turn. All three nodes then describe the tree.
TURNS = """0 mkdir -p d/e; echo one > d/e/a; echo two > b
1 echo over > b; echo more >> d/e/a
2 mv b d/b; chmod 600 d/e/a; touch -d 2001-02-03 d/b
0 rm d/e/a; ln -s ../b d/e/link; echo new > t; mv t d/b
1 mkdir d/f; echo in > d/f/x; ln d/b hard; cp d/b d/f/y
2 rmdir d/f 2> /dev/null || echo full; mv d/f d/g; echo after > d/g/z
0 mv d top; echo again > top/g/x; rm old/gone; echo changed > old/kept
1 rm -r top/g; mkdir top/g; echo fresh > top/g/x; mv old/kept old/renamed
2 printf '#!/bin/sh\\necho ran\\n' > tool; chmod +x tool; truncate -s 2 top/g/x
0 ./tool; mkdir tool 2> /dev/null || echo taken; (set -C; : > tool) 2> /dev/null || echo there; cp -p tool copy
1 rm -r old top/e hard; head -c 2500000 /dev/zero | tr '\\0' x > large; test -x copy""".splitlines()
DESCRIBE = """find . -mindepth 1 \\( -type d -printf '%p %m\\n' -o -printf '%p %y %m %s\\n' \\) | sort
find . -type f | sort | xargs cksum; find . -type f -mtime +999"""


@each_pace
def test_each_node_sees_at_once_what_another_did(rig, nodes, policy):
    def lay_out(root):
        rig.shell("mkdir old; echo gone > old/gone; echo kept > old/kept", cwd=root)

    lay_out(rig.backing)
    lay_out(rig.outside)
    (rig.home / "describe").write_text(DESCRIBE)
    expected, script = [""] * 3, ""
    for number, line in enumerate(TURNS):
        rank, command = line.split(" ", 1)
        (rig.home / f"turn-{number}").write_text(command)
        script += f"on {rank} '. ~/turn-{number}'; . ~/describe; meet seen{number}\n"
        expected[int(rank)] += rig.shell(command, cwd=rig.outside).out
        tree = rig.shell(DESCRIBE, cwd=rig.outside).out
        expected = [text + tree for text in expected]
    for seen, wanted in zip(nodes.run(script, policy), expected):
        assert_same(seen, wanted)
    assert trees.contents(rig.backing) == trees.contents(rig.outside)


def test_only_one_node_wins_each_name(rig, nodes):
    script = """meet start; for n in $(seq 30); do
                  if mkdir d$n 2> /dev/null; then echo d$n; fi; echo $RANK > d$n/$RANK
                  if (set -C; echo $RANK > f$n) 2> /dev/null; then echo f$n; fi
                done"""
    assert sorted("".join(nodes.run(script)).split()) == sorted(f"{kind}{n}" for kind in "df" for n in range(1, 31))
    assert len(trees.files_in(rig.backing)) == 30 * 4


@each_pace
def test_file_that_nodes_keep_replacing_is_never_missing_or_mixed(rig, nodes, policy):
    (rig.home / "replace.py").write_text("""import os
rank = os.environ["RANK"]
for turn in range(60):
    with open(f"new-{rank}", "w") as file:
        file.write(f"{rank}{turn:03}" * 500)
    os.replace(f"new-{rank}", "state")
    text = open("state").read()
    assert text == text[:4] * 500 and "state" in os.listdir(), text
""")
    nodes.run("python3 ~/replace.py", policy)
    assert trees.files_in(rig.backing) == ["state"] and (rig.backing / "state").read_text()[1:4] == "059"


RANDOM_CALLS = """import os, random, sys
from pathlib import Path
pick = random.Random(sys.argv[1]).randrange
directory = lambda: f"d{pick(3)}"
file = lambda: Path(f"{directory()}/f{pick(3)}")
def append():
    with file().open("a") as log:
        log.write("y")
calls = [lambda: os.mkdir(directory()), lambda: os.rename(directory(), directory()), lambda: os.rmdir(directory()),
         lambda: file().write_text(sys.argv[1]), lambda: file().read_text(), lambda: file().rename(file()),
         lambda: file().unlink(), lambda: os.listdir(directory()), append]
for _ in range(400):
    try:
        calls[pick(len(calls))]()
    except OSError as error:
        assert error.strerror in ("No such file or directory", "File exists", "Directory not empty"), error
"""


@pytest.mark.slow
@each_pace
@pytest.mark.parametrize("seed", range(8))
def test_nodes_agree_after_random_calls(rig, nodes, policy, seed):
    (rig.home / "calls.py").write_text(RANDOM_CALLS)
    seen = nodes.run(f"python3 ~/calls.py {seed}$RANK; meet done\n{DESCRIBE}; meet seen", policy)
    for tree in seen:
        assert_same(tree, rig.shell(DESCRIBE, cwd=rig.backing).out)


def test_scratch_and_short_lived_files_never_touch_the_base(rig, nodes):
    script = """mkdir -p work; head -c 3M /dev/urandom > work/$RANK; echo $RANK > passing-$RANK; meet written
                cat work/* | cksum; cat passing-*; meet read
                next=$(((RANK + 1) % NODES)); mv work/$next work/from-$next; rm passing-$next; meet moved
                cat work/* | cksum; echo $RANK > kept-$RANK; meet done"""
    assert len(set(nodes.run(script, SCRATCH + DEFER))) == 1
    assert trees.files_in(rig.backing) == ["kept-0", "kept-1", "kept-2"] and nodes.total("bytes_written") < 100


def test_copy_has_the_status_of_the_file(nodes):
    script = """on 0 'echo text > f; chmod 640 f'; stat -c '%d' . f | uniq | wc -l
                stat -c '%i %s %a %h %y %z' f; stat -c '%i %s %a %h %y %z' - < f; meet done"""
    lines = "".join(nodes.run(script, DEFER)).splitlines()
    assert set(lines[0::3]) == {"1"} and len(set(lines[1::3] + lines[2::3])) == 1


def test_file_that_several_nodes_hold_open_is_one_file(rig, nodes):
    script = """on 0 'exec 3> parts; printf aa >&3'
                on 1 'printf bb | dd of=parts bs=2 seek=2 conv=notrunc status=none'
                on 0 'printf AA >&3; exec 3>&-'"""
    nodes.run(script, DEFER)
    assert trees.contents(rig.backing) == {"parts": "aaAAbb"}


OUT_OF_SIGHT = {
    "directory-made-again": ("""on 0 'mkdir d; echo a > d/a'; on 1 'cat d/a > /dev/null'; on 0 'mv d e'
                                on 1 'test ! -d d; mkdir d; echo b > d/b'; on 0 'echo c > d/c'""",
                             {"e/a": "a\n", "d/b": "b\n", "d/c": "c\n"}),
    "open-in-a-renamed-directory": ("""on 0 'mkdir d; exec 3>> d/log'; on 1 'mv d e; : > e/log'
                                       on 0 'echo c >&3; exec 3>&-'""", {"e/log": "c\n"}),
    "held-idle-in-a-renamed-directory": ("""mkfifo ~/go-$RANK; meet start
        on 0 'mkdir d; exec 3> d/log 4<> ~/go-0'
        if [ $RANK = 0 ]; then read -u 4; echo c >&3; exit; fi
        sleep 0.2; mv d e; stat -c %i $BACKING/e/log > ~/inode; : > e/log; sea flush e/log
        stat -c %i $BACKING/e/log | cmp - ~/inode; mv e d; echo > ~/go-0""", {"d/log": "c\n"}),
    "read-while-written": ("""on 0 'exec 3> log; echo a >&3'; on 1 'cat log > first'; on 0 'echo c >&3; exec 3>&-'
                              on 1 'cat log > second'""", {"log": "a\nc\n", "first": "a\n", "second": "a\nc\n"}),
    "removed-while-written": ("""on 0 'exec 3> log; echo a >&3'; on 1 'cat log > seen; rm log'
                                 on 0 'echo c >&3; exec 3>&-'""", {"seen": "a\n"}),
    "replaced-while-written": ("""on 0 'exec 3> log; echo a >&3'; on 1 'cat log > t; mv t log'
                                  on 0 'echo c >&3; exec 3>&-'""", {"log": "a\n"}),
    "reopened-by-descriptor": ("""on 0 'echo old > f'; on 1 'exec 3< f; echo new > /dev/fd/3'""", {"f": "new\n"}),
    "changed-by-descriptor": ("""on 0 'echo > f'; on 1 'python3 -c "import os; os.fchmod(0, 0o600)" < f'
                                 on 0 'stat -c %a f > mode'""", {"f": "\n", "mode": "600\n"}),
    "linked-by-two-nodes": ("""on 0 'echo > f; stat -c %i f > ~/inode'; on 1 'ln f g'; on 0 'ln f h'
                               stat -c %i f g h | uniq | cmp - ~/inode""", dict.fromkeys("fgh", "\n")),
    "directory-removed": ("""on 1 'mkdir -p t/d'; on 0 'rmdir t/d'
                             on 1 'test -z "$(ls t)"; mkdir t/d; rm -r t'""", {}),
    "directory-replaced": ("""on 1 'mkdir -p t/old'; on 0 'ls t; rm -r t; mkdir t; echo > t/f'
                              on 1 'test "$(ls t)" = f; test $(stat -c %i t) = $(stat -c %i - < t)'""", {"t/f": "\n"}),
    "listed-after-its-directory-was-taken": ("""on 0 'mkdir d; echo a > d/f; sea flush'
        on 1 'echo b >> d/f; stat d/f'; on 0 'echo c >> d/f'
        on 1 'perl -e "rename q(d), q(d) or die"; find d -type f -printf %s > size'""",
                                             {"d/f": "a\nb\nc\n", "size": "6"}),
    "flushed-by-another": ("""on 0 'echo > f'; on 1 'sea flush f; ls $BACKING > ~/listed; cp ~/listed seen'""",
                           {"f": "\n", "seen": "f\n"}),
}


@pytest.mark.parametrize("case", OUT_OF_SIGHT)
def test_change_that_goes_around_a_name_is_not_lost(rig, nodes, case):
    script, expected = OUT_OF_SIGHT[case]
    nodes.run(script, DEFER, count=2, env={"BACKING": rig.backing})
    assert trees.contents(rig.backing) == expected


def test_library_from_another_node_is_found_by_the_loader(rig, nodes):
    need("cc")
    script = """on 0 'mkdir lib; echo "int f() { return 7; }" | cc -xc -shared -fPIC - -o lib/libf.so.1'
                call='import ctypes; print(ctypes.CDLL("libf.so.1").f())'
                on 1 'LD_LIBRARY_PATH=$PWD/lib python3 -c "$call"'"""
    assert nodes.run(script, DEFER, count=2) == ["", "7\n"]


def test_node_that_ends_early_hands_over_its_scratch(rig, nodes):
    script = """if [ $RANK = 0 ]; then
                  mkdir -p work/deep; for n in $(seq 10); do echo scratch > work/deep/$n; done; echo kept > result; exit
                fi
                until [ -e ~/go-$RANK ]; do sleep 0.01; done; cat work/deep/* result; ls . work"""
    tasks = nodes.start(script, SCRATCH)
    for rank in (1, 2):
        tasks[rank - 1].wait()
        (rig.home / f"go-{rank}").touch()
        assert tasks[rank].wait().out == "scratch\n" * 10 + "kept\n.:\nresult\nwork\n\nwork:\ndeep\n"
    # A file that the mover has open at that instant changes hands through the base.
    assert trees.contents(rig.backing) == {"result": "kept\n"} and nodes.total("bytes_written") < len("scratch\n") * 10
    assert not (rig.backing / "work/deep").exists()


@pytest.mark.parametrize("is_rerun", [False, True])
def test_input_outlasts_what_another_node_made_of_it(rig, nodes, is_rerun):
    if is_rerun:
        rig.put("output", "old\n")
    rig.put("input", "data\n")
    script = """on 0 'cat input > output'
                if [ $RANK = 1 ]; then rm input; else until [ -e ~/go ]; do sleep .01; done; fi"""
    tasks = nodes.start(script, DEFER, count=2)
    tasks[1].wait()
    assert trees.contents(rig.backing) == {"output": "data\n"}
    (rig.home / "go").touch()
    tasks[0].wait()


def test_inputs_are_read_from_the_base_about_once(rig, nodes):
    for n in range(40):
        rig.put(f"set/{n}", f"{n:07}\n" * 4096)
    time.sleep(0.05)  # a file that has only just changed is not passed on
    script = "for rank in 0 1 2; do on $rank 'cat set/* | cksum'; done"
    assert nodes.run(script) == [rig.shell("cat set/* | cksum", cwd=rig.backing).out] * 3
    assert nodes.total("bytes_read") <= 1.25 * 40 * 32768


def test_task_that_waits_for_a_large_input_from_another_node_leaves_the_base_alone(rig, nodes):
    rig.put("big", "payload\n" * (2 << 20))
    nodes.add_clients(2)
    for client in nodes.clients:
        client["mb_per_s"] = 50
    time.sleep(0.05)
    script = "until grep -rqsx payload $RAM/node-$RANK; do sleep 0.01; done; wc -l < big; meet end"
    assert nodes.run(script, '[[rule]]\nglob = "big"\nprefetch = true\n', count=2) == [f"{2 << 20}\n"] * 2
    assert min(client["bytes_read"] for client in nodes.clients) == 0


def test_input_that_has_changed_is_not_passed_on_as_it_was(rig, nodes):
    for n in range(8):
        rig.put(f"set/{n}", "old\n")
    time.sleep(0.05)
    script = """on 0 'cat set/* > /dev/null
                      for f in $BACKING/set/*; do touch -r $f ~/t; echo new > $f; touch -r ~/t $f; done; sleep 0.05'
                on 1 'cat set/*'"""
    assert nodes.run(script, count=2, env={"BACKING": rig.backing})[1] == "new\n" * 8


def test_node_that_is_making_many_files_leaves_other_names_as_they_are(rig, nodes):
    rig.put("input", "input\n")
    script = """many() { for n in 1 2 3 4; do echo > own-$1-$n; done; }
                on 1 'echo theirs > file; mkdir directory; echo > directory/f; echo > gone; rm gone'
                on 0 'many a; read a < file; many b; read b < input; many c; test -f directory/f; many d; test ! -e gone
                      many e; test ! -e later; many f; set -C; ! : 2> /dev/null > file; echo $a $b'
                on 1 'ls $BACKING | grep -cx file || true; (set -C; echo made > later; echo again > gone)'
                on 0 'cat later gone'"""
    assert nodes.run(script, DEFER, count=2, env={"BACKING": rig.backing}) == ["theirs input\nmade\nagain\n", "0\n"]


def test_dead_node_gives_an_error_and_the_others_files_are_saved(rig, nodes):
    script = """mkdir own-$RANK; echo $RANK > shard-$RANK; echo $RANK > own-$RANK/f; meet written; : > ~/ready-$RANK
                until [ -e ~/go ]; do sleep 0.01; done; cat shard-2 || true; ls || true"""
    tasks = nodes.start(script, DEFER, env={"SEA_PATIENCE": "4s"})
    wait_for(lambda: len(list(rig.home.glob("ready-*"))) == 3)
    rig.kill(processes_with(rig, "RANK=2"))
    (rig.home / "go").touch()
    for task in tasks[:2]:
        task.wait(74)
        assert task.err.count("Input/output error") == 2 and "has died" in task.err and task.out == ""
    assert trees.files_in(rig.backing) == ["own-0/f", "own-1/f", "shard-0", "shard-1"]


@pytest.mark.parametrize("variables", [
    "PMI_RANK=$RANK PMI_SIZE=2 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1 I_MPI_HYDRA_UUID=e6",
    "PALS_RANKID=$RANK PALS_LOCAL_SIZE=1 PALS_APID=a1 PMI_RANK=$RANK PMI_SIZE=2 PMI_LOCAL_SIZE=1",
    "JSM_NAMESPACE_RANK=$RANK JSM_NAMESPACE_SIZE=2 JSM_NAMESPACE_LOCAL_SIZE=1 PMIX_RANK=$RANK PMIX_NAMESPACE=5"
], ids=["Intel MPI", "PALS", "jsrun"])
def test_nodes_meet_under_other_launchers(rig, nodes, variables):
    script = "echo $RANK > shard-$RANK; meet written; cat shard-*; ls $BACKING; meet read"
    launcher = f"unset SLURM_STEP_NUM_NODES SLURM_STEP_NUM_TASKS; export {variables}"
    assert nodes.run(script, DEFER, count=2, env={"BACKING": rig.backing}, before=launcher) == ["0\n1\n"] * 2


def test_nodes_that_cannot_meet_write_through(rig, nodes):
    script = """NODES=2; mkdir -p work; ls work; cat work/0 work/1 2> /dev/null || true; meet looked
                echo $RANK > work/$RANK; meet written; cat work/*; meet read"""
    tasks = nodes.start(script, SCRATCH, ranks=[0, 1], env={"SEA_PATIENCE": "1s"})
    wait_for_all(tasks)
    assert all(task.out == "0\n1\n" and "straight to the base" in task.err for task in tasks)
    assert not list((rig.home / ".local/state/sea/steps").iterdir())


def test_node_that_keeps_apart_spares_a_file_that_its_client_remembers_as_missing(rig, nodes):
    tasks = nodes.start("on 0 'echo first > f'; on 1 'echo second >> f'", DEFER, count=2, env={"SEA_NODES": "apart"})
    assert 74 in [task.process.wait() for task in tasks]
    assert sorted(path.read_text() for path in rig.backing.glob("f*")) == ["first\n", "second\n"]


def test_nodes_that_are_told_to_keep_apart_wait_for_nobody(nodes):
    [task] = nodes.start("echo x > f", ranks=[0], env={"SEA_NODES": "apart"})
    assert task.finish().stats["files_created"] == 1 and "straight to the base" not in task.err
    assert "shared or apart" in nodes.start("true", ranks=[0], env={"SEA_NODES": "no"})[0].wait(125).err


def listening_ports(pids):
    need("ss")
    lines = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split()[3] for line in lines if any(f"pid={pid}," in line for pid in pids)]


def test_nodes_share_files_without_encryption_only_if_all_agree(rig, nodes):
    script = 'on 0 "echo x > f"; cat f; meet end'
    (rig.home / ".config/sea").mkdir(parents=True)
    (rig.home / ".config/sea/config.toml").write_text("encryption = false\n")
    tasks = nodes.start(script, DEFER, count=2)
    wait_for_all(tasks)
    assert all(task.out == "x\n" and "straight to the base" not in task.err for task in tasks)
    nodes.start("true", count=2, ranks=[0], env={"SEA_PATIENCE": "60s"})
    wait_for(lambda: list(rig.home.glob(".local/state/sea/steps/*/card")))
    [careful] = nodes.start("true", count=2, ranks=[1], env={"SEA_ENCRYPTION": "on", "SLURM_STEP_ID": 1})
    assert "turned encryption off" in careful.wait().err


def test_job_on_one_node_opens_no_port(rig):
    job = rig.start_sea("pause").reach_pause()
    assert listening_ports(rig.processes()) == []
    job.resume().wait()


def test_secret_is_for_the_user_alone_and_goes_once_the_nodes_have_met(rig, nodes):
    first = nodes.start("true", count=2, ranks=[0])
    wait_for(lambda: list(rig.home.glob(".local/state/sea/steps/*/card")))
    [card] = rig.home.glob(".local/state/sea/steps/*/card")
    assert card.stat().st_mode & 0o077 == card.parent.stat().st_mode & 0o077 == 0
    assert [port.rsplit(":", 1)[0] for port in listening_ports(rig.processes())] == ["127.0.0.1"]
    second = nodes.start("true", count=2, ranks=[1], env={"SLURM_STEP_ID": 0})
    wait_for_all(first + second)
    assert not os.path.exists(card.parent) and "straight to the base" not in first[0].err


@pytest.mark.slow
def test_sixty_four_nodes_exchange_files(rig, nodes):
    script = """mkdir -p shards; echo $RANK > shards/$RANK; meet written; cat shards/* | sort -n | cksum; meet read"""
    assert len(set(nodes.run(script, count=64, size=":64M"))) == 1 and len(trees.files_in(rig.backing)) == 64
