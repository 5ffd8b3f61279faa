"""`sea history import` reads what a real `sacct` prints."""
import contextlib
import json
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from prefix import DISK
from rig import needs_root, wait_for
from test_slurm import private_slurm

pytestmark = [needs_root, pytest.mark.slow]
PATH = "/usr/sbin:/usr/bin:/bin"
COLUMNS = "JobID,JobName,State,ExitCode,End,Elapsed,Timelimit,ReqMem,AllocCPUS,NNodes,NTasks,MaxRSS,WorkDir,SubmitLine"
SCRIPT = """#!/bin/bash
#SBATCH --mem=900M -t 10
python3 -c "import time; held = b'x' * (200 << 20); time.sleep(8)"
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextlib.contextmanager
def serving(home, is_ready, *command):
    with open(home / "log", "a") as log:
        server = subprocess.Popen(command, env={"PATH": PATH, "SLURM_CONF": str(home / "slurm.conf")}, stdout=log,
                                  stderr=log)
    try:
        wait_for(lambda: is_ready() or server.poll() is not None)
        assert server.poll() is None, (home / "log").read_text()
        yield
    finally:
        server.kill()
        server.wait()


@pytest.fixture(name="configuration")
def slurm_with_accounting():
    if not all(shutil.which(program, path=PATH) for program in ("slurmdbd", "mariadbd")):
        pytest.skip("slurmdbd or MariaDB is not installed; run tools/setup.sh accounting")
    database, port = free_port(), free_port()
    with tempfile.TemporaryDirectory(prefix="sea-slurm-", dir=DISK) as name, contextlib.ExitStack() as servers:
        home = Path(name)
        home.chmod(0o755)
        (home / "data").mkdir()
        (home / "key").write_bytes(bytes(range(64)))
        (home / "slurmdbd.conf").write_text(f"""AuthInfo=socket={home}/munge
DbdHost=localhost\nDbdAddr=127.0.0.1\nDbdPort={port}\nCommunicationParameters=NoInAddrAny\nSlurmUser=root
PidFile={home}/slurmdbd.pid\nStorageType=accounting_storage/mysql\nStorageHost=127.0.0.1\nStoragePort={database}
StorageUser=root\n""")
        for private in "key", "slurmdbd.conf":
            (home / private).chmod(0o600)
        servers.enter_context(serving(home, (home / "munge").exists, "munged", "-F", "--force", "--socket",
                                      home / "munge", "--key-file", home / "key", "--pid-file", home / "munged.pid",
                                      "--seed-file", home / "seed"))
        servers.enter_context(serving(home, lambda: is_listening(database), "mariadbd", "--no-defaults", "--user=root",
                                      "--skip-grant-tables", f"--datadir={home}/data", f"--socket={home}/sql",
                                      "--bind-address=127.0.0.1", f"--port={database}"))
        servers.enter_context(serving(home, lambda: is_listening(port), "slurmdbd", "-D"))
        settings = f"""AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=127.0.0.1
AccountingStoragePort={port}\nAccountingStoragePass={home}/munge\nAccountingStoreFlags=job_script
JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherFrequency=1\n"""
        yield from private_slurm("linuxproc", lambda slurm: (slurm / "site.conf").write_text(settings))


def test_each_form_that_sacct_prints(rig, configuration):
    rig.env["SLURM_CONF"] = configuration
    rig.put("fit.sh", SCRIPT)
    rig.run(["sbatch", "--wait", "--array=1-3", "fit.sh"])
    rig.run(["sbatch", "--wait", "-J", "a|b", "--wrap", "true |\nexit 3"], 3)
    wait_for(lambda: rig.run(["sacct", "-nXo", "State"]).out.split() == ["COMPLETED"] * 3 + ["FAILED"])
    # This Slurm shows scripts only to an administrator.
    rig.put("scripts", rig.shell("for job in $(sacct -anXo JobIDRaw); do sacct -B -j $job; done", user=0).out)
    short = COLUMNS.removesuffix(",SubmitLine")
    for form in (f"-P -o {short}", f"-p --units=G -o {short}", f"-o {short}", f"-P --noconvert -o {short}",
                 f"-P --delimiter=@ -o {COLUMNS}", f"-P -o {COLUMNS}", "-l", "--json"):
        rig.shell(f"""sea history forget --all; sacct {form} > table
                      sea history import --sacct table --sacct scripts""")
        runs = json.loads(rig.run(["sea", "history", "--json"]).out)["runs"]
        (name, status), *others = sorted((run["name"], run["job_status"]) for run in runs)
        # The JSON of Slurm 22.05 says that a job failed, but not with what status.
        assert name == "a|b" and status in ((1, 3) if form == "--json" else (3,)), form
        assert others == [("fit.sh", 0)] * 3, form
        answer = json.loads(rig.run(["sea", "predict", "--json", "sbatch", "fit.sh"]).out)
        assert answer["source"] == "history" and 190 < answer["peak_memory_bytes"] >> 20 < 260, form
        assert answer["seconds"] >= 3
