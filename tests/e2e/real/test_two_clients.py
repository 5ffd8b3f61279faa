"""Another node works in the base, behind the caches of this node's client."""

import pytest
import trees
from rig import DEFER, OUTPUTS, rule, wait_for

# Longer than the 3 seconds in which a job is promised to see another node's change.
SETTLE = "sleep 3.5"


def left_on(rig):
    """The files and their contents, read from the server."""
    rig.base.rename(rig.shared / "left")
    return trees.contents(rig.backing.with_name("left"))


def put_old(rig, **files):
    rig.shell("".join(f"echo {text} > {name}; touch -d 2001-02-03 {name}; " for name, text in files.items()))


@pytest.mark.slow
def test_other_node_reads_what_was_flushed(rig):
    job = rig.start_sea(f"{OUTPUTS}; sea flush; pause", DEFER).reach_pause()
    rig.assert_outputs_in(rig.backing)
    job.resume().finish()


@pytest.mark.parametrize("publish", [
    pytest.param("echo new > part", id="rewritten"),
    pytest.param("echo new > next; mv next part", id="renamed", marks=pytest.mark.slow)])
def test_other_nodes_newer_file_is_not_removed(rig, mount, publish):
    put_old(rig, part="old")
    job = rig.start_sea("echo start > log; stat part; rm part; pause", DEFER).reach_pause()
    rig.on_other_node(publish)
    job.resume().finish()
    assert left_on(rig) == {"log": "start\n", "part": "new\n"}


def test_other_nodes_rewrite_is_read(rig):
    put_old(rig, input="first")
    job = rig.start_sea(f"""
        echo first > rewritten; echo first > replaced; sea flush; sleep 1.1
        names="input rewritten replaced"; cat $names > /dev/null; stat $names > /dev/null; pause
        {SETTLE}; cat $names""").reach_pause()
    rig.on_other_node("echo other > input; echo other > rewritten; echo other > next; mv next replaced")
    assert job.resume().finish().out == "other\n" * 3


def test_two_runs_that_start_one_table_lose_no_row_in_silence(rig):
    script = "[ -e t.csv ] || echo head > t.csv; echo {} >> t.csv; pause"
    runs = [rig.start_sea(script.format(row), DEFER, cwd=node).reach_pause()
            for row, node in (("a", rig.base), ("b", rig.backing))]
    runs[1].resume().finish()
    assert "t.csv" in runs[0].resume().finish(74).err
    found = left_on(rig)
    assert found.pop("t.csv") == "head\nb\n" and list(found.values()) == ["head\na\n"]


@pytest.mark.slow
def test_runs_on_two_nodes_share_new_directories(rig):
    runs = [rig.start_sea(f"mkdir -p out/all out/{name}; echo {name} | tee out/all/{name} > out/{name}/f; pause",
                          DEFER, cwd=node).reach_pause() for name, node in (("a", rig.base), ("b", rig.backing))]
    for run in runs:
        run.resume().finish()
    assert left_on(rig) == {"out/all/a": "a\n", "out/all/b": "b\n", "out/a/f": "a\n", "out/b/f": "b\n"}


@pytest.mark.slow
def test_removing_a_directory_spares_what_the_other_node_has_put_there(rig):
    rig.shell("mkdir shared; : > shared/ours")
    job = rig.start_sea("echo x > result; rm -r shared; pause", DEFER).reach_pause()
    rig.on_other_node("mkdir -p shared; echo precious > shared/theirs")
    job.resume().finish()
    assert left_on(rig) == {"result": "x\n", "shared/theirs": "precious\n"}


@pytest.mark.slow
@pytest.mark.parametrize("change", ["rm -r out; mkdir out", "rm -r out"], ids=["replaced", "removed"])
def test_file_is_saved_although_its_directory_has_gone_stale(rig, change):
    rig.shell("mkdir out")
    job = rig.start_sea("echo first > out/first; sea flush; echo second > out/second; pause", DEFER).reach_pause()
    rig.on_other_node(change)
    job.resume().finish()
    assert left_on(rig)["out/second"] == "second\n"


@pytest.mark.slow
def test_file_that_the_other_node_has_removed_can_be_written_again(rig):
    job = rig.start_sea("echo first > f; sea flush; echo second > f; pause", DEFER).reach_pause()
    rig.on_other_node("rm f")
    job.resume().finish()
    assert left_on(rig) == {"f": "second\n"}


@pytest.mark.slow
def test_direct_paths_exclude_a_run_on_the_other_node(rig):
    rig.shell("mkdir locks")
    runs = [rig.start_sea(f"""
        echo x > {name}; ls locks; pause; set -C
        if mkdir locks/directory; then echo won; fi; if true > locks/file; then echo won; fi""",
                          rule("locks/**", "direct"), cwd=node).reach_pause()
            for name, node in (("a", rig.base), ("b", rig.backing))]
    assert "".join(run.finish().out for run in [run.resume() for run in runs]) == "won\nwon\n"


def test_killed_run_is_recovered_and_spares_the_other_nodes_work(rig, mount):
    put_old(rig, input="first", stale="first", result="first")
    rig.start_sea("mkdir out; echo new > out/new; gzip input; rm stale; echo crashed > next; mv next result; pause",
                  DEFER).reach_pause()
    rig.kill_everything()
    rig.on_other_node("echo later > stale; echo later > result")
    assert "result" in rig.recover().err
    assert rig.shell("zcat input.gz; rm input.gz").out == "first\n"
    found = left_on(rig)
    assert [found.pop(name, None) for name in ("out/new", "stale", "result")] == ["new\n", "later\n", "later\n"]
    assert list(found.values()) == ["crashed\n"] and not rig.tier_litter()


@pytest.mark.slow
@pytest.mark.parametrize("arrived", [1, 10])
def test_run_that_is_killed_in_mid_flush_is_recovered(rig, engine, arrived):
    rig.start_sea(f"{OUTPUTS}; sea flush; pause", DEFER)
    wait_for(lambda: len(list(rig.base.glob("out/*"))) >= arrived)
    rig.kill_everything()
    whole = {f"out/{first}.txt": "".join(f"{n}\n" for n in range(first, 40001)) for first in range(1, 21)}
    assert all(trees.holds(rig.backing / name, text) for name, text in whole.items() if (rig.backing / name).exists())
    rig.recover()
    assert left_on(rig) == whole and not rig.tier_litter()
