"""The eBPF collector beside a real client. Under on-nfs the kernel is the distribution's, and so an older one."""
import json

import pytest
from rig import USER, needs_root


@needs_root
def test_ebpf_loads_and_follows_a_run(rig):
    trace = rig.home / "trace"
    job = rig.start_sea("echo abc > a; mv a b", arguments=["--trace", trace, "--trace-backend", "ebpf"], user=0)
    if job.process.wait() == 125 and "does not accept" not in job.err:
        pytest.skip(job.err)
    job.finish()
    report = json.loads(rig.run(["sea", "report", "--json", trace], user=0).out)
    assert [(file["path"], file["bytes_written"]) for file in report["files"] if file["managed"]] == [
        (f"{rig.base}/b", 4)]
    assert (report["lost_events"], report["around_view"]) == (0, [])


@needs_root
def test_capabilities_are_enough_on_a_kernel_that_lacks_some_of_the_types(rig, granted):
    def trace(user):
        return rig.start([granted / "bin/sea", "trace", "--backend", "ebpf", "-o", rig.home / str(user), "--", "true"],
                         user=user)

    if trace(0).process.wait() != 0:
        pytest.skip("eBPF is refused even to root")
    trace(USER).wait()
