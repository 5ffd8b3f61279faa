"""Programs print the same, and leave the same tree for both clients, under Sea as on the bare file system."""
import subprocess

import pytest
from comparison import MODES
from rig import need
from shared_rig import compare

# The scripts in same/, and the programs that they need.
SCRIPTS = {
    "archives": ["tar", "rsync"], "build": ["make", "cc"], "coreutils": [], "databases": ["sqlite3"], "deep": [],
    "existing": [], "git": ["git"], "holes": ["fallocate"], "names": [], "permissions": ["setfattr"], "python": [],
    "static": ["busybox"], "symlinks": [],
}
WRONG_WITHOUT_SEA = {
    ("deep", "glusterfs"): "GlusterFS refuses to make directories that deep",
    ("git", "moosefs"): "MooseFS changes a file's time after it is closed, so git merge sometimes fails without Sea",
    ("permissions", "glusterfs"): "GlusterFS opens a cached name in a directory that may not be searched",
}


def test_changes_to_existing_files_give_the_same_results(rig):
    compare(rig, f"bash -e {rig.prefix.same}/existing.sh", ["raced"])


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS)
def test_script_gives_the_same_results(rig, mount, name):
    need(*SCRIPTS[name])
    if (name, mount.name) in WRONG_WITHOUT_SEA:
        pytest.skip(WRONG_WITHOUT_SEA[name, mount.name])
    if name in ("archives", "build") and rig.has_whole_seconds():
        pytest.skip("with whole seconds, what make and rsync do depends on the moment, even without Sea")
    if name == "holes" and subprocess.run(["fallocate", "-l", "1", rig.outside / "probe"]).returncode != 0:
        pytest.skip("this file system has no fallocate")
    compare(rig, f"{rig.without_missing_features()} bash -e {rig.prefix.same}/{name}.sh", MODES[1:])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_random_calls_give_the_same_results(rig, mount, seed):
    if mount.name == "moosefs":
        pytest.skip("MooseFS gives stale sizes and times for its own client's changes, so two runs without Sea differ")
    compare(rig, f'python3 "$JOBS/random_calls.py" {seed} 1200 portable', MODES[1:])


@pytest.mark.slow
def test_processes_that_want_the_same_name_get_one_winner(rig):
    compare(rig, 'python3 "$JOBS/contend.py"', ["raced"])
