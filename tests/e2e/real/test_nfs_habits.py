"""What only NFS does: it renames a file that is removed while open, and it distrusts root."""
import os
from pathlib import Path

import pytest
import trees
from rig import DEFER, RACED
from shared_rig import compare


@pytest.fixture
def nfs(rig):
    if rig.run(["stat", "-f", "-c", "%T", "."]).out != "nfs\n":
        pytest.skip("the base is not on NFS")


@pytest.mark.parametrize("mode", ["raced", pytest.param("deferred", marks=pytest.mark.slow)])
def test_files_that_are_removed_while_open_leave_no_silly_name(rig, nfs, mode):
    rig.shell("mkdir d; echo removed > d/removed; echo replaced > d/replaced")
    job = rig.sea("""
        echo flushed > d/flushed; sea flush; exec 3< d/removed 4< d/replaced 5< d/flushed
        echo new > d/next; mv d/next d/replaced; rm d/removed d/flushed; sea flush
        cat <&3; cat <&4; cat <&5; exec 3<&- 4<&- 5<&-
        mv d/replaced kept; until rmdir d; do sleep 0.1; done""", {"raced": RACED, "deferred": DEFER}[mode])
    assert job.out == "removed\nreplaced\nflushed\n"
    assert os.listdir(rig.backing) == ["kept"] and trees.contents(rig.backing) == {"kept": "new\n"}


@pytest.mark.slow
def test_movers_descriptors_do_not_keep_a_directory_from_being_removed(rig, nfs):
    compare(rig, """for n in $(seq 15); do mkdir d; seq 300000 > d/f; cp d/f d/g; sleep 0.0$n; ls -A d; rm -r d; done
                    echo done > kept""", ["raced"], seed=False)


@pytest.mark.slow
def test_directory_whose_file_is_still_open_goes_once_that_is_closed(rig, nfs):
    rig.shell("mkdir d; echo held > d/f")
    job = rig.sea("""echo x > kept; exec 3< d/f; rm -r d || true; sea flush || true; cat <&3; exec 3<&-
                     until rm -rf d; do sleep 0.1; done""", DEFER)
    assert job.out == "held\n" and os.listdir(rig.backing) == ["kept"]


def compare_as_squashed_root(rig, script, policy):
    if "SEA_TEST_SQUASHED" not in os.environ:
        pytest.skip("SEA_TEST_SQUASHED names no export with root_squash")
    plain, cached = (Path(os.environ["SEA_TEST_SQUASHED"], f"{rig.shared.name}-{name}") for name in ("plain", "sea"))
    for path in (plain, cached):
        path.mkdir()
    assert plain.stat().st_uid != 0
    expected = rig.shell(script, user=0, cwd=plain).out
    job = rig.start_sea(script, policy, user=0, cwd=cached, env={"HOME": str(rig.root)}).finish()
    assert job.out == expected
    assert trees.snapshot(cached) == trees.snapshot(plain)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [DEFER, RACED], ids=["deferred", "raced"])
def test_squashed_root_leaves_what_it_would_without_sea(rig, nfs, policy):
    compare_as_squashed_root(rig, """
        mkdir d sealed; echo x > d/f; ln -s f d/link; echo y > next; mv next moved; echo z > sealed/f
        chmod 500 sealed d/f; cat d/link moved sealed/f""", policy)


@pytest.mark.slow
@pytest.mark.xfail(strict=True, reason="a local file belongs to root, who may give it away, until it leaves the tier")
def test_squashed_root_is_told_what_it_would_be_without_sea(rig, nfs):
    compare_as_squashed_root(rig, "echo x > f; stat -c '%u %g' f; chown 1234 f || echo refused", DEFER)
