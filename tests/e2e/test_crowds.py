"""Many files on their way to one directory of a slow base."""
import os

import pytest
import trees
from rig import DEFER, SECOND_GROUP, need, wait_for

FILES = 40
AS_IF_SLOW = "[prefetch]\nautomatic = true\n"
EDIT = 'for n in $NAMES; do { cat out/$n; echo $ME; } > out/$n.$ME; mv out/$n.$ME out/$n; done'


def names(numbers):
    return " ".join(map(str, numbers))


def seed(rig, count, mode=0o755, latency_us=0):
    mount = rig.make_slow(latency_us)
    for n in range(count):
        rig.put(f"out/{n}", "old\n")
    os.chown(rig.backing / "out", -1, SECOND_GROUP)
    os.chmod(rig.backing / "out", mode)
    return mount


def test_file_in_a_new_directory_needs_no_rename(rig):
    mount = rig.make_slow()
    rig.sea("mkdir first; : > first/file", DEFER)
    fixed = mount["requests"]
    rig.sea(f"mkdir new; for n in $(seq {FILES}); do echo $n > new/$n; done", DEFER)
    assert trees.contents(rig.backing / "new") == {str(n): f"{n}\n" for n in range(1, FILES + 1)}
    # The client may send the time of a write on its own, which takes two more.
    assert mount["requests"] - 2 * fixed <= 9 * FILES + 10


def test_staged_files_inherit_the_directorys_group_and_leave_nothing_behind(rig):
    seed(rig, 1, 0o2775)
    rig.sea(f"for n in $(seq {FILES}); do echo $n > out/$n; done", DEFER)
    found = [path.stat() for path in (rig.backing / "out").iterdir() if path.name != "0"]
    assert [(status.st_gid, status.st_nlink) for status in found] == [(SECOND_GROUP, 1)] * FILES


@pytest.mark.parametrize("mode, others", [(0o755, FILES), (0o755, 3), (0o1777, 3)])
def test_runs_that_replace_files_of_one_directory_at_once_lose_none(rig, mode, others):
    seed(rig, FILES + others - 1, mode, latency_us=500)
    shared = FILES - 1
    jobs = [rig.start_sea(EDIT + "; pause", DEFER, env={"ME": me, "NAMES": names(numbers)}).reach_pause()
            for me, numbers in (("a", range(FILES)), ("b", range(shared, shared + others)))]
    for job in jobs:
        job.resume()
    assert sorted(job.process.wait() for job in jobs) == [0, 74]
    found = sorted(trees.contents(rig.backing / "out").values())
    assert found == ["old\na\n"] * FILES + ["old\nb\n"] * others


def test_killed_runs_lock_and_staging_directory_hold_nobody_up_for_good(rig):
    mount = seed(rig, FILES + 1, latency_us=5000)
    rig.start_sea(EDIT, DEFER, env={"ME": "a", "NAMES": names(range(FILES))})
    wait_for(lambda: any(path.is_symlink() for path in (rig.backing / "out").iterdir()))
    rig.kill_everything()
    mount["latency_us"] = 0
    rig.sea(EDIT, DEFER, env={"ME": "b", "NAMES": str(FILES)}, tiers=[rig.directory("other")])
    rig.recover()
    assert trees.contents(rig.backing / "out") == {**{str(n): "old\na\n" for n in range(FILES)}, str(FILES): "old\nb\n"}


def test_library_that_cannot_be_staged_still_reaches_the_loader(rig):
    need("cc", "setfacl")
    rig.shell("""echo 'int f() { return 0; }' | cc -shared -fPIC -xc - -o libf.so
                 echo 'int f(); int main() { return f(); }' | cc -xc - -L. -lf -o program""", cwd=rig.outside)
    rig.shell("setfacl -d -m u::rw .", cwd=rig.base)  # nothing can be made in a new subdirectory
    rig.sea(f"""for n in "" $(seq {FILES}); do cp $OUTSIDE/libf.so libf$n.so; done
                LD_LIBRARY_PATH=$PWD $OUTSIDE/program""", DEFER + AS_IF_SLOW)
    assert len(os.listdir(rig.base)) == FILES + 1


def test_files_that_were_linked_in_show_one_link_at_once(rig):
    rig.make_slow()
    rig.shell("mkdir a b c", cwd=rig.base)
    rig.sea(f"for d in a b c; do seq {FILES} | split -l1 - $d/; done", DEFER)
    assert [path.stat().st_nlink for path in rig.base.glob("*/*")] == [1] * 3 * FILES
