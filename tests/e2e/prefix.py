"""A copy of what the jobs need, where any user can read it: the checkout may be private."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BUILD = Path(os.environ.get("SEA_TEST_BUILD", SOURCE / "build"))
PROGRAM = Path(os.environ.get("SEA_TEST_PROGRAM", BUILD / "bin/sea"))
LIBRARY = Path(os.environ.get("SEA_TEST_LIBRARY", BUILD / "lib/sea/libsea.so"))
SLOWFS = Path(os.environ.get("SEA_TEST_SLOWFS", BUILD / "bin/sea-slowfs"))
TEST_PROGRAMS = Path(os.environ.get("SEA_TEST_PROGRAMS", BUILD / "tests/programs/bin"))
# /tmp is often a tmpfs, and the tests want a disk.
DISK = "/var/tmp"


class Prefix:
    def __init__(self):
        self.root = Path(tempfile.mkdtemp(prefix="sea-prefix-", dir=DISK)).resolve()
        self.sea, self.library = self.root / "bin/sea", self.root / "lib/sea/libsea.so"
        self.programs, self.jobs, self.same = self.root / "programs", self.root / "jobs", self.root / "same"
        self.sea.parent.mkdir()
        shutil.copy(PROGRAM, self.sea)
        self.sea.with_name("sea-trace").symlink_to("sea")
        shutil.copy(PROGRAM.with_name("sea_launch.sh"), self.sea.parent)
        shutil.copytree(LIBRARY.parent, self.library.parent)
        for source, copy in ((TEST_PROGRAMS, self.programs), (HERE / "jobs", self.jobs), (HERE / "same", self.same)):
            shutil.copytree(source, copy)
        subprocess.run(["chmod", "-R", "a+rX", self.root], check=True)

    def remove(self):
        shutil.rmtree(self.root)
