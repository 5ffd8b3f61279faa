"""The tutorial's commands work as they are written."""
import re
import shutil

from prefix import SOURCE
from rig import need


def test_tutorial_goes_from_trace_to_run(rig):
    need("mrcalc")
    shutil.copytree(SOURCE / "tools/demo", rig.outside / "tools/demo")
    commands = "".join(re.findall(r"```sh\n(.*?)```", (SOURCE / "docs/tutorial.md").read_text(), re.DOTALL))
    job = rig.shell(commands, env={"SEA": str(rig.outside), "TMPDIR": str(rig.disk)})
    assert 'glob = "raw/${1}/bold.nii"' in job.out and "work/sub-02/mean.nii: defer" in job.out
    # The script itself may be fetched in time too.
    assert re.search(r"prefetched (1 file|2 files) \(6.8 MiB\)", job.err) and "flushed 5 files" in job.err
    assert len(list((rig.base / "study/derivatives").glob("*/*"))) == 10 and not (rig.base / "study/work").exists()
