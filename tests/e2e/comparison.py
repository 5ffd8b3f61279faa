"""Runs a script in a plain directory and again under Sea, and compares what it prints and leaves."""
import errno
import os

import pytest
import trees
from rig import DEFER, RACED, need

MODES = ["default", "deferred", "raced", "tiny"]


def options_for(rig, mode):
    return {
        "default": {},
        "deferred": {"policy": DEFER},
        "raced": {"policy": RACED},
        "tiny": {"tiers": [f"{rig.ram}:256K", f"{rig.disk}:1M"]},
    }[mode]


def need_user_attributes(directory):
    try:
        os.setxattr(directory, "user.probe", b"")
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        pytest.skip(f"the file system of {directory} has no user attributes")
    os.removexattr(directory, "user.probe")


def reseed(rig):
    need("setfacl")
    trees.remove(*rig.base.iterdir(), *rig.outside.iterdir())
    rig.shell('. "$JOBS/seed.sh"')


def assert_same_lines(found, expected, remark=""):
    """Shows the first difference, which is the cause of those that follow."""
    found, expected = found.splitlines() + ["(the end)"], expected.splitlines() + ["(the end)"]
    for index, (ours, theirs) in enumerate(zip(found, expected)):
        before = "\n".join(expected[max(index - 5, 0):index])
        assert ours == theirs, f"after:\n{before}\nplain: {theirs}\nSea:   {ours}\n{remark}"


def assert_same_trees(found, expected):
    differences = [f"{name[-200:]}\n  plain: {expected.get(name)}\n  Sea:   {found.get(name)}"
                   for name in sorted({*found, *expected}) if found.get(name) != expected.get(name)]
    assert not differences, "\n".join(differences[:5])


def compare(rig, script, mode, **options):
    """Returns the finished run under Sea."""
    reseed(rig)
    plain = rig.shell(script, env=options.get("env"))
    assert plain.out and not plain.err, "the script itself is broken: " + plain.err
    expected = trees.snapshot(rig.base)
    reseed(rig)

    job = rig.start_sea("exec 2>&1; " + script, **options_for(rig, mode), **options)
    job.process.wait(300)
    assert_same_lines(job.out, plain.out, job.err)
    job.finish()
    assert_same_trees(trees.snapshot(rig.base), expected)
    assert not rig.tier_litter()
    return job
