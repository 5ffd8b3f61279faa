"""What Sea costs in memory follows the files that exist, not the calls that were made."""
import json
import re
from pathlib import Path

from rig import rule


def test_jobs_memory_does_not_grow_with_its_calls(rig):
    early, late = json.loads(rig.sea('python3 "$JOBS/many_calls.py"').out)
    assert late["own"] - early["own"] < 256 << 10
    assert late["table"] - early["table"] < 1 << 20
    assert late["descriptors"] == early["descriptors"]


def test_supervisor_stays_under_100_mb_at_100000_files(rig):
    job = rig.start_sea("for d in $(seq 100); do mkdir -p work/$d; (cd work/$d; seq 1000 | xargs touch); done; pause",
                        rule("work/**", "scratch")).reach_pause()
    peaks = [int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10
             for pid in rig.sea_processes()]
    assert job.resume().finish().stats["files_created"] == 100_000
    assert len(peaks) == 2 and sum(peaks) < 100e6
