"""Two runs write one name. Sea keeps both versions if the last write alone is not what a plain directory could hold."""
import pytest
import trees
from rig import DEFER

pytestmark = pytest.mark.sanitize

START_OR_APPEND = "[ -e t ] || echo head > t; echo $ME >> t"


def overlap(rig, script, status):
    """Run `b` begins and ends while `a` holds its file back."""
    first = rig.start_sea(script + "; pause", DEFER, env={"ME": "a"}).reach_pause()
    rig.sea(script, DEFER, env={"ME": "b"})
    return first.resume().finish(status)


@pytest.mark.parametrize("script, status", [
    (START_OR_APPEND, 74),
    ("ls | grep -qx t || echo head > t; echo $ME >> t", 74),
    ("printf $ME | dd of=t conv=notrunc status=none", 74),
    ("{ cat t 2> /dev/null || true; echo $ME; } > new$ME; mv new$ME t", 0),
    ("set -C; echo $ME > t", 0),
    ("echo $ME > new$ME; mv -n new$ME t", 0),
    ("echo $ME > new$ME; ln new$ME t; rm new$ME", 0),
])
def test_both_versions_of_a_new_file_are_kept(rig, script, status):
    job = overlap(rig, script, status)
    found = trees.contents(rig.base)
    assert found.pop("t").split()[-1] == "b"
    [(name, text)] = found.items()
    assert text.split()[-1] == "a" and name in job.err


def test_both_edits_of_an_old_file_are_kept(rig):
    rig.put("t", "head\n")
    overlap(rig, 'sed -i "\\$a $ME" t', 74)
    assert sorted(trees.contents(rig.base).values()) == ["head\na\n", "head\nb\n"]


def test_row_that_another_node_appends_to_an_edited_file_is_kept(rig):
    rig.put("t", "head\n")
    job = rig.start_sea("echo a >> t; sed -i s/head/HEAD/ t; pause", DEFER).reach_pause()
    with open(rig.base / "t", "a") as table:
        table.write("b\n")
    job.resume().finish(74)
    assert sorted(trees.contents(rig.base).values()) == ["HEAD\na\n", "head\na\nb\n"]


def test_row_that_another_node_appends_to_a_rotated_log_is_kept(rig):
    rig.put("log", "old\n")
    job = rig.start_sea("mv log log.1; echo new > log; pause", DEFER).reach_pause()
    rig.put("log", "row\n")
    job.resume().finish()
    assert sorted(trees.contents(rig.base).values()) == ["new\n", "old\n", "row\n"]


def test_jobs_own_writes_to_a_file_that_it_has_replaced_are_no_conflict(rig):
    rig.put("t", "head\n")
    rig.sea("exec 3>> t; sed -i s/head/HEAD/ t; echo lost >&3; exec 3>&-", DEFER)
    assert trees.contents(rig.base) == {"t": "HEAD\n"}


def test_row_that_another_node_appends_to_a_flushed_file_is_kept(rig):
    job = rig.start_sea("echo head > t; sea flush; echo a >> t; pause", DEFER).reach_pause()
    with open(rig.base / "t", "a") as table:
        table.write("b\n")
    assert "Both are kept" in job.resume().finish().err
    assert sorted(trees.contents(rig.base).values()) == ["head\na\n", "head\nb\n"]


@pytest.mark.parametrize("script, left", [
    ("echo $ME > t", "a\n"),
    ("echo head > t; echo $ME >> t", "head\na\n"),
    ("echo $ME > new$ME; mv -T new$ME t", "a\n"),
    ("[ -e t ] || echo head > t; echo same >> t", "head\nsame\n"),
])
def test_blind_or_equal_overwrite_stays_as_it_is(rig, script, left):
    assert "warning" not in overlap(rig, script, 0).err
    assert trees.contents(rig.base) == {"t": left}


def test_equal_symbolic_links_are_no_conflict(rig):
    overlap(rig, "echo $ME > $ME; [ -L latest ] || ln -s results latest", 0)
    assert sorted(path.name for path in rig.base.iterdir()) == ["a", "b", "latest"]


def test_runs_that_end_together_lose_no_row(rig):
    rig.make_slow(5000)
    tasks = [rig.start_sea(START_OR_APPEND + "; pause", DEFER, env={"ME": name}) for name in "abcde"]
    for task in [task.reach_pause() for task in tasks]:
        task.resume()
    assert sorted(task.process.wait(60) for task in tasks) == [0] + [74] * 4
    assert sorted(trees.contents(rig.backing).values()) == [f"head\n{name}\n" for name in "abcde"]
