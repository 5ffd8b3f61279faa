import os
import shutil
import subprocess

import pytest
from prefix import Prefix
from rig import Rig

ALL_SKIPPED = 77  # CTest's SKIP_RETURN_CODE


@pytest.fixture(scope="session")
def prefix():
    made = Prefix()
    yield made
    made.remove()


@pytest.fixture
def rig(prefix):
    made = Rig(prefix)
    yield made
    made.close()


@pytest.fixture(params=["io_uring", "threads"])
def engine(request, rig):
    """Runs a test once on each of the mover's engines."""
    if request.param == "io_uring" and "yes" not in rig.doctor()["io_uring"][0].split(":")[0]:
        pytest.skip("this kernel refuses io_uring")
    rig.env["SEA_ENGINE"] = request.param
    return request.param


@pytest.fixture(name="granted")
def copy_with_capabilities(rig):
    """The prefix of a Sea whose collector an administrator has given its capabilities."""
    setcap = shutil.which("setcap") or pytest.skip("setcap is not installed")
    if os.statvfs(rig.root).f_flag & os.ST_NOSUID:
        pytest.skip(f"{rig.root} is mounted nosuid")
    for part in ("bin", "lib"):
        shutil.copytree(rig.prefix.root / part, rig.root / "granted" / part, symlinks=True)
    subprocess.run([setcap, "cap_bpf,cap_perfmon=ep", rig.root / "granted/lib/sea/sea-collector"], check=True)
    return rig.root / "granted"


def pytest_sessionfinish(session, exitstatus):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == 0 and outcomes.get("skipped") and not outcomes.get("passed"):
        session.exitstatus = ALL_SKIPPED
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and session.config.option.markexpr == "not slow" \
            and outcomes.get("deselected"):
        session.exitstatus = ALL_SKIPPED
