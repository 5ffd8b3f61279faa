"""A run shares its base with other tasks, other nodes, runs inside it and processes that it leaves behind."""
import json

import pytest
import trees
from rig import AT_ONCE, DEFER, rule, wait_for

pytestmark = pytest.mark.sanitize


def test_array_tasks_share_an_output_directory_and_a_log(rig):
    rig.make_slow(300)
    tasks = [rig.start_sea(f"""
        mkdir -p derivatives/sub-{task} derivatives/logs tmp/{task}; yes {task} | head -n 9999 > derivatives/description
        for n in $(seq 15); do echo {task} > derivatives/sub-{task}/$n; echo {task} $n >> derivatives/logs/all; done
        echo task{task} > tmp/{task}/f; cached task{task}; pause; rm -r tmp/{task}""") for task in range(5)]
    for task in [task.reach_pause() for task in tasks]:
        task.resume()
    for task in tasks:
        task.finish()
    found = trees.contents(rig.backing)
    assert len(set(found.pop("derivatives/logs/all").splitlines())) == 75
    assert found.pop("derivatives/description") in [f"{task}\n" * 9999 for task in range(5)]
    assert found == {f"derivatives/sub-{task}/{n}": f"{task}\n" for task in range(5) for n in range(1, 16)}


def test_another_nodes_changes_become_visible(rig):
    rig.make_slow()
    for name in ("inbox/state", "inbox/lock"):
        rig.put(name, "waiting\n")
    job = rig.start_sea("""
        ls inbox; cat inbox/state; mkdir mine; echo local > mine/x; echo ours > cached; sea flush cached; pause
        until [ -e inbox/go ] && [ ! -e inbox/lock ] && ls mine | grep -q reply && grep -q proceed inbox/state &&
            grep -q theirs cached; do sleep 0.1; done""", DEFER).reach_pause()
    for name in ("inbox/go", "mine/reply"):
        rig.put(name, "")
    (rig.base / "inbox/state").write_text("proceed\n")
    (rig.base / "cached").write_text("theirs\n")
    (rig.backing / "inbox/lock").unlink()
    job.resume().finish()
    assert trees.files_in(rig.backing) == ["cached", "inbox/go", "inbox/state", "mine/reply", "mine/x"]
    assert (rig.backing / "cached").read_text() == "theirs\n"


def test_removing_a_directory_spares_what_another_node_has_put_there(rig):
    rig.put("shared/ours", "")
    job = rig.start_sea("echo x > result; rm -r shared; pause", DEFER).reach_pause()
    rig.put("shared/theirs", "precious")
    job.resume().finish()
    assert trees.contents(rig.base) == {"result": "x\n", "shared/theirs": "precious"}


def test_direct_paths_exclude_other_runs(rig):
    rig.put("locks/present", "")
    tasks = [rig.start_sea(f"""
        echo x > result{task}; pause; set -C
        if mkdir locks/directory; then echo won; fi; if true > locks/file; then echo won; fi; pause""",
                           rule("locks/**", "direct")) for task in range(3)]
    for task in [task.reach_pause() for task in tasks]:
        task.resume()
    for task in [task.reach_pause() for task in tasks]:
        task.resume().finish()
    assert "".join(task.out for task in tasks) == "won\nwon\n"


def test_runs_nest(rig):
    job = rig.sea("""
        mkdir d; echo outer > d/a; cached outer; cd d
        sea run --tier "$DISK" --stats ~/inner.json -- sh -c 'cat a > b; rm a'; ls; cat b""", DEFER)
    assert json.loads((rig.home / "inner.json").read_text())["files_created"] == 1
    assert job.out == "b\nouter\n"
    assert trees.contents(rig.base) == {"d/b": "outer\n"} and not rig.tier_litter()


def test_writer_that_outlives_the_command_is_waited_for(rig):
    job = rig.start_sea("exec 3> late; echo one >&3; cached one; (pause; echo two >&3; echo three > later) &")
    job.reach_pause()
    wait_for(lambda: rig.status()[0]["state"] == "flushing")
    job.resume().finish()
    wait_for(lambda: not rig.processes())
    assert trees.contents(rig.base) == {"late": "one\ntwo\n", "later": "three\n"}


def test_idle_daemon_neither_holds_the_run_nor_loses_its_later_files(rig):
    job = rig.sea("mkdir new; cd new; echo early > early; (pause; cat early > late; touch ~/done) > /dev/null 2>&1 &")
    job.reach_pause().resume()
    wait_for((rig.home / "done").exists)
    assert trees.contents(rig.base) == {"new/early": "early\n", "new/late": "early\n"} and not rig.tier_litter()


def test_log_that_the_scheduler_opened_on_the_base_stays_one_file(rig):
    with open(rig.put("slurm.out", ""), "a") as log:
        rig.sea("echo x > f; echo one; echo two > slurm.out; echo three; echo four >> slurm.out", AT_ONCE, stdout=log)
    assert (rig.base / "slurm.out").read_text() == "two\nthree\nfour\n"
