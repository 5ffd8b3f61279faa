"""Random calls have the same outcomes in a plain directory and under Sea, while the mover races them.

SEA_TEST_SEEDS=100-200 tries other seeds.
"""
import os

import pytest
import trees
from comparison import assert_same_lines, assert_same_trees, compare, need_user_attributes
from rig import RACED

FIRST, LAST = map(int, os.environ.get("SEA_TEST_SEEDS", "1-4").split("-"))
SEEDS = range(FIRST, LAST + 1)
RANDOM_CALLS = 'python3 "$JOBS/random_calls.py"'


@pytest.mark.parametrize("mode", ["deferred", pytest.param("raced", marks=pytest.mark.sanitize), "tiny"])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_calls_on_a_local_base(rig, seed, mode):
    need_user_attributes(rig.base)
    compare(rig, f"{RANDOM_CALLS} {seed} 2500", mode)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_random_calls_on_a_slow_base(rig, seed, engine):
    script = f"{RANDOM_CALLS} {seed} 1200 portable"
    plain = rig.shell(script, cwd=rig.outside)
    rig.make_slow(300, 50)
    job = rig.sea(script, RACED)
    assert_same_lines(job.out, plain.out, job.err)
    found, expected = trees.snapshot(rig.backing), trees.snapshot(rig.outside)
    for tree, root in ((found, rig.base), (expected, rig.outside)):
        for entry in tree.values():
            entry["target"] = entry.get("target", "").replace(str(root), "")
    assert_same_trees(found, expected)


@pytest.mark.parametrize("mode", [pytest.param("raced", marks=pytest.mark.sanitize), "tiny"])
def test_random_calls_from_several_processes_at_once(rig, mode):
    need_user_attributes(rig.base)
    compare(rig, f"""
        for n in 1 2 3 4; do mkdir w$n; (cd w$n; {RANDOM_CALLS} {FIRST}0$n 1000 > "$OUTSIDE/$n") & done; wait
        cat "$OUTSIDE"/[1-4]""", mode)


@pytest.mark.parametrize("mode", ["deferred", "raced", "tiny"])
def test_processes_that_want_the_same_name_get_one_winner(rig, mode):
    compare(rig, 'python3 "$JOBS/contend.py"', mode)
