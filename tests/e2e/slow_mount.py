"""sea-slowfs, standing in for a shared file system."""
import os
import struct
import subprocess
import time

import pytest
from prefix import SLOWFS

# As in `struct Control`.
FIELDS = ["latency_us", "mb_per_s", "write_errno", "requests", "creates", "bytes_read", "bytes_written",
          "whole_seconds", "hang"]


class SlowMount:
    """Index it by a control field's name to read a count, change the speed or inject a fault."""

    def __init__(self, backing, path, control, latency_us, mb_per_s, options):
        if not SLOWFS.is_file():
            pytest.skip("sea-slowfs was not built: it needs libfuse 3")
        self.path, self.control = path, control
        options = [*options, *(["--allow-other"] if os.geteuid() == 0 else [])]
        self.server = subprocess.Popen([SLOWFS, backing, path, control, str(latency_us), str(mb_per_s), *options],
                                       stderr=subprocess.PIPE, text=True)
        while not os.path.ismount(path):
            if self.server.poll() is not None:
                pytest.skip("FUSE cannot be mounted here: " + self.server.stderr.read().strip())
            time.sleep(0.005)

    def __getitem__(self, field):
        return struct.unpack_from("q", self.control.read_bytes(), 8 * FIELDS.index(field))[0]

    def __setitem__(self, field, value):
        with open(self.control, "r+b") as control:
            os.pwrite(control.fileno(), struct.pack("q", value), 8 * FIELDS.index(field))

    def unmount(self):
        subprocess.run(["umount", "-l", self.path] if os.geteuid() == 0 else ["fusermount3", "-uz", self.path],
                       check=True)
        self.server.kill()
        self.server.communicate()
