"""Real programs print the same, and leave the same tree, under Sea as in a plain directory."""
import pytest
from comparison import MODES, compare, need_user_attributes
from rig import need

# Each script in same/, the programs that it needs, and its modes: the slow ones get those that try them hardest.
SCRIPTS = {
    "archives": (["tar", "rsync"], MODES),
    "build": (["make", "cc"], ["deferred", "raced"]),
    "coreutils": ([], MODES),
    "databases": (["sqlite3"], ["default", "raced", "tiny"]),
    "deep": ([], ["deferred", "raced"]),
    "existing": ([], MODES),
    "git": (["git"], ["default", "raced", "tiny"]),
    "holes": (["fallocate"], ["deferred", "raced", "tiny"]),
    "imaging": (["mrconvert"], ["default", "raced", "tiny"]),
    "names": ([], ["deferred", "raced"]),
    "permissions": (["setfattr"], MODES),
    "python": ([], MODES),
    "repeated_paths": ([], ["deferred", "raced"]),
    "static": (["busybox"], ["deferred", "raced"]),
    "symlinks": ([], MODES),
}
SANITIZED = {("coreutils", "tiny"), ("existing", "raced"), ("permissions", "deferred"), ("holes", "raced")}


@pytest.mark.parametrize("name, mode", [
    pytest.param(name, mode, marks=[pytest.mark.sanitize] if (name, mode) in SANITIZED else [])
    for name, (_, modes) in SCRIPTS.items() for mode in modes])
def test_script_gives_the_same_results(rig, name, mode):
    need(*SCRIPTS[name][0])
    if name == "permissions":
        need_user_attributes(rig.base)
    compare(rig, f"bash -e {rig.prefix.same}/{name}.sh", mode)


@pytest.mark.parametrize("mode", ["deferred", "raced"])
def test_walkers_globs_and_temporary_names_give_the_same_results(rig, mode):
    compare(rig, "composites --deep", mode)
