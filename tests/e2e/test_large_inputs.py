"""Large inputs that several nodes of a step read. Each leaves the base once, if the tasks want all of it."""
import hashlib
import os
import random
import time
import zlib

import pytest
from nodes import processes_with, started_nodes  # noqa: F401 (started_nodes is a fixture)
from rig import wait_for

BIG = 24 << 20
# The first node is past the middle before the others start, so that no test depends on how soon it reads.
LEAD = f"on 0 'head -c {BIG * 5 // 8} big > /dev/null'"
PYTHON_ON_BIG = "python3 -c \"import mmap, os, zlib; file = open('big', 'rb'); rank = int(os.environ['RANK']); {}\""


def share_big_input(rig, nodes, command, count=3, is_own=True, mount_options=(), **options):
    """Gives what each node printed, and how many times the file's size they read from the base."""
    data = random.Random(17).randbytes(BIG)
    (rig.backing / "big").write_bytes(data)
    if is_own:
        rig.own(rig.backing / "big")
    nodes.add_clients(count, mount_options)
    for client in nodes.clients:
        client["mb_per_s"] = 100
    time.sleep(0.05)
    return nodes.run(f"meet start; {command}", count=count, **options), data, nodes.total("bytes_read") / BIG


@pytest.mark.parametrize("reading, is_own", [
    (f"file.read({BIG * 5 // 8})", False), (f"[file.read(5000) for _ in range({BIG // 8000})]", False),
    (f"mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)[:{BIG * 5 // 8}]", True)],
    ids=["at once", "in pieces", "mapped"])
def test_large_input_that_one_node_reads_through_leaves_the_base_once(rig, nodes, reading, is_own):
    """With five nodes, some get it from a node that is itself still getting it. Each has two readers."""
    command = f"""if [ $RANK = 0 ]; then {PYTHON_ON_BIG.format(reading)}; fi; meet led
                  if [ $RANK != 0 ]; then sha256sum < big & sha256sum < big; wait; fi; meet end"""
    seen, data, times = share_big_input(rig, nodes, command, 5, is_own)
    assert seen == ["", *[f"{hashlib.sha256(data).hexdigest()}  -\n" * 2] * 4] and times < 2
    assert [task.stats["input_bytes_from_nodes"] for task in rig.jobs] == [0, *[BIG] * 4]
    assert all("24.0 MiB of inputs came from other nodes" in task.err for task in rig.jobs[1:])


def test_large_input_is_shared_on_a_mount_that_drops_its_pages_at_each_open(rig, nodes):
    seen, data, times = share_big_input(rig, nodes, f"{LEAD}; [ $RANK = 0 ] || sha256sum < big; meet end", 4,
                                        mount_options=["--close-to-open"])
    assert seen == ["", *[f"{hashlib.sha256(data).hexdigest()}  -\n"] * 3] and times < 3


@pytest.mark.parametrize("reading, part", [
    ("file.read(100)", lambda rank: slice(100)),
    (f"os.pread(file.fileno(), {BIG // 8}, rank * {BIG // 8})",
     lambda rank: slice(rank * BIG // 8, (rank + 1) * BIG // 8))
], ids=["header", "own part"])
def test_large_input_of_which_each_node_wants_a_part_is_not_passed_around(rig, nodes, reading, part):
    read = PYTHON_ON_BIG.format(f"print(zlib.crc32({reading}))")
    seen, data, times = share_big_input(rig, nodes, f"{read}; meet end", is_own=False)
    assert seen == [f"{zlib.crc32(data[part(rank)])}\n" for rank in range(3)] and times < 0.6


def test_large_input_is_not_passed_around_for_a_mapping_that_would_not_use_the_copy(rig, nodes):
    read = PYTHON_ON_BIG.format("print(zlib.crc32(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))")
    seen, data, _ = share_big_input(rig, nodes, f"{read}; meet end")
    assert seen == [f"{zlib.crc32(data)}\n"] * 3 and not any(task.stats["files_copied_on_use"] for task in rig.jobs)


def test_nodes_that_seek_to_their_parts_of_a_large_input_do_not_fetch_all_of_it(rig, nodes):
    """The first task to open it is the one whose part is its start."""
    command = "on 0 'dd if=big bs=1M count=2 status=none'; dd if=big bs=1M count=2 skip=$((RANK * 2)) status=none"
    seen, data, times = share_big_input(rig, nodes, f"{{ {command}; }} | tail -c 2M | sha256sum; meet end")
    assert seen == [f"{hashlib.sha256(data[rank << 21:rank + 1 << 21]).hexdigest()}  -\n" for rank in range(3)]
    assert times < 0.75


@pytest.mark.slow  # it needs idle processors
def test_large_input_is_shared_after_the_header_of_another_was_read(rig, nodes):
    (rig.backing / "other").write_bytes(b"x" * (2 << 20))
    _, _, times = share_big_input(rig, nodes, "head -c 1 other; meet skimmed; sha256sum big; meet end")
    assert times < 1.25


@pytest.mark.slow  # it needs idle processors
def test_large_inputs_in_a_row_are_shared_while_sea_also_guesses_at_them(rig, nodes):
    for number in range(5):
        (rig.backing / f"{number}.bin").write_bytes(bytes([number + 1]) * (BIG // 2))
    seen, _, times = share_big_input(rig, nodes, "for f in *.bin; do cksum < $f; done; meet end")
    assert len(set(seen)) == 1 and times < 1.5 * 2.5


def test_large_input_is_shared_long_after_its_header_was_read(rig, nodes):
    command = f"for rank in 0 1 2; do on $rank 'head -c 1 big'; done; {LEAD}; [ $RANK = 0 ] || sha256sum big; meet end"
    share_big_input(rig, nodes, command)
    assert [task.stats["input_bytes_from_nodes"] for task in rig.jobs] == [0, BIG, BIG]


def test_nodes_give_up_on_a_large_input_of_which_the_first_reads_nearly_half(rig, nodes):
    _, _, times = share_big_input(rig, nodes, "on 0 'head -c 11M big > /dev/null'; head -c 1 big | wc -c; meet end")
    assert times < 1.2


def test_early_look_at_a_file_does_not_cancel_its_rule(rig, nodes):
    for number in range(4):
        (rig.backing / f"{number}.h5").write_bytes(b"h" * (BIG // 4))
    command = """for f in *.h5; do head -c 8 $f; done
        until [ $(find $RAM/node-$RANK -type f -size 6M ! -name 'peer-*' | wc -l) -ge 4 ]; do sleep 0.05; done
        meet end"""
    seen, _, _ = share_big_input(rig, nodes, command, policy='[[rule]]\nglob = "*.h5"\nprefetch = true\n')
    assert seen == ["h" * 32] * 3


def test_large_input_that_is_newer_than_the_step_is_shared(rig, nodes):
    command = f"on 0 'touch $BACKING/big; sleep 0.05'; {LEAD}; [ $RANK = 0 ] || sha256sum big; meet end"
    share_big_input(rig, nodes, command, env={"BACKING": rig.backing})
    assert [task.stats["input_bytes_from_nodes"] for task in rig.jobs] == [0, BIG, BIG]


def test_large_input_is_not_mixed_with_the_file_that_had_its_path_and_its_ctime(rig, nodes):
    for name in ("cur", "new"):
        rig.put(f"{name}/big", f"{name}\n" * (BIG // 4))
    os.utime(rig.backing / "new/big", (1e9, 1e9))
    while len({(rig.backing / name / "big").stat().st_ctime_ns // 10 ** 9 for name in ("cur", "new")}) > 1:
        rig.shell("chmod 644 cur/big new/big", cwd=rig.backing)
    nodes.add_clients(4, ["--close-to-open", "--whole-seconds"])
    time.sleep(2.1)
    nodes.clients[0]["mb_per_s"] = 30
    script = f"""{LEAD.replace("big", "cur/big")}
                 if [ $RANK = 1 -o $RANK = 2 ]; then cksum cur/big > /dev/null 2>&1 & fi
                 on 0 'sleep 0.2; mv cur old; mv new cur'; on 3 'uniq cur/big'; wait"""
    assert nodes.run(script, count=4)[3] == "new\n"


def test_large_input_that_no_other_node_wants_is_not_asked_about_at_each_open(rig, nodes):
    command = "for n in $(seq 100); do : < big; done"
    share_big_input(rig, nodes, f"on 0 '{command}'", count=2)
    assert nodes.total("requests") < 150


def test_large_input_arrives_whole_if_its_source_ends_meanwhile(rig, nodes):
    seen, data, _ = share_big_input(rig, nodes, f"{LEAD}; [ $RANK = 0 ] || sha256sum < big")
    assert seen == ["", *[f"{hashlib.sha256(data).hexdigest()}  -\n"] * 2]


def test_node_that_dies_while_it_passes_on_an_input_costs_the_others_only_time(rig, nodes):
    rig.put("big", "payload\n" * (2 << 20))
    nodes.add_clients(2)
    time.sleep(0.05)
    tasks = nodes.start("on 0 'head -c 10M big > /dev/null; pause'; on 1 'uniq big; exit'", count=2,
                        env={"SEA_PATIENCE": "3s"})
    tasks[0].reach_pause()
    nodes.clients[0]["mb_per_s"] = 1
    tasks[0].resume()
    wait_for(lambda: list(nodes.tiers[1].rglob("peer-*")))
    rig.kill(processes_with(rig, "RANK=0"))
    assert tasks[1].wait().out == "payload\n" and "has died" not in tasks[1].err


def test_large_input_without_room_is_read_from_the_base(rig, nodes):
    seen, data, times = share_big_input(rig, nodes, "sha256sum < big; meet end", size=":40M")
    assert seen == [f"{hashlib.sha256(data).hexdigest()}  -\n"] * 3 and times >= 3
