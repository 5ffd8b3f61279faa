"""tests/programs/quirkfs.cpp, standing in for a shared file system that has one habit."""
import os
import subprocess
import time

import pytest
from rig import IS_ROOT


def serve(rig, quirk):
    """Mounts the base. Looking at `rig.backing` is then looking from another node."""
    program = rig.prefix.programs / "quirkfs"
    if not IS_ROOT or not program.is_file():
        pytest.skip("quirkfs needs root and libfuse 3")
    rig.backing = rig.directory("backing")
    rig.env["BACKING"] = str(rig.backing)
    # It ends when the rig unmounts it.
    server = subprocess.Popen([program, rig.backing, rig.base, quirk], stderr=subprocess.PIPE, text=True)
    while not os.path.ismount(rig.base):
        if server.poll() is not None:
            pytest.skip("FUSE cannot be mounted here: " + server.stderr.read().strip())
        time.sleep(0.005)
    rig.mounts.append(rig.base)


def attribute(rig, name, key):
    return os.getxattr(rig.backing / name, "trusted." + key).decode()
