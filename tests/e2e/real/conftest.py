"""The tests in this folder put the base on a real shared file system, which the scripts in tests/bases provide.

SEA_TEST_MOUNTS lists the directories to test, with colons between them. SEA_TEST_OTHER_CLIENT is the same directory
through a second client.
"""
import os
from pathlib import Path

import pytest
from shared_rig import PATIENCE, SharedRig

MOUNTS = [Path(path) for path in os.environ.get("SEA_TEST_MOUNTS", "").split(":") if path]


@pytest.fixture(params=[pytest.param(path, id=path.name, marks=[pytest.mark.slow] * (path != MOUNTS[0]))
                        for path in MOUNTS] or [None])
def mount(request):
    if not request.param or "SEA_TEST_OTHER_CLIENT" not in os.environ:
        pytest.skip("needs a shared file system; run it through a script in tests/bases")
    return request.param


@pytest.fixture
def rig(prefix, mount, monkeypatch):
    monkeypatch.setattr("rig.PATIENCE", PATIENCE)
    made = SharedRig(prefix, mount, Path(os.environ["SEA_TEST_OTHER_CLIENT"]))
    yield made
    made.close()
