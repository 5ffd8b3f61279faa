"""An installed Sea works wherever its prefix is moved."""
import os
import subprocess

import pytest
import trees
from prefix import BUILD


@pytest.fixture(name="installed")
def installed_prefix(rig):
    subprocess.run([os.environ.get("SEA_TEST_CMAKE", "cmake"), "--install", BUILD, "--prefix", rig.root / "installed"],
                   check=True, stdout=subprocess.DEVNULL, umask=0o022)
    return rig.root / "installed"


@pytest.mark.parametrize("place", ["moved", "with a space:and a colon"])
def test_moved_prefix_works_through_a_link(rig, installed, place):
    moved = installed.rename(rig.root / place)
    (rig.home / "sea").symlink_to(moved / "bin/sea")
    job = rig.sea("echo local > f; cached local; cat /proc/self/maps", env={"PATH": f"{rig.home}:/usr/bin:/bin"})
    assert str(moved / "lib/sea/libsea.so") in job.out
    assert trees.contents(rig.base) == {"f": "local\n"}


def test_program_without_its_library_refuses_to_start(rig, installed):
    (installed / "lib/sea/libsea.so").unlink()
    assert "libsea.so" in rig.run([installed / "bin/sea", "run", "--tier", rig.ram, "--", "touch", "ran"], 125).err
    assert not trees.files_in(rig.base)
