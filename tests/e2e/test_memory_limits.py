"""A memory tier counts against the job's limit, so its budget follows that limit. The limits here are fake files."""
import os

import pytest
import trees
from rig import DEFER, wait_for

MIB = 1 << 20
NODE = {"proc/meminfo": "MemTotal: 67108864 kB\nMemAvailable: 60000000 kB\n"}
V1 = "sys/fs/cgroup/memory/slurm/job_1"
V2 = "sys/fs/cgroup/slurm/job_1"


def describe_system(rig, files):
    rig.env["SEA_SYSTEM_ROOT"] = str(rig.root / "system")
    for name, text in files.items():
        path = rig.root / "system" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_name("next").write_text(str(text))
        os.replace(path.with_name("next"), path)
    for path in [rig.root / "system", *(rig.root / "system").rglob("*")]:
        rig.own(path)


def cgroup_v2(limit, current=0, statistics=""):
    return {**NODE, "proc/self/cgroup": "0::/slurm/job_1/step_0\n", f"{V2}/step_0/memory.max": "max\n",
            f"{V2}/memory.max": limit, f"{V2}/memory.current": current, f"{V2}/memory.stat": statistics}


def budget_of_a_run(rig):
    return rig.sea("echo x > f").stats["tiers"][0]["budget_bytes"]


@pytest.mark.sanitize
@pytest.mark.parametrize("source, files, variables", [
    ("cgroup v2", cgroup_v2(64 * MIB), {}),
    ("cgroup v2", {**cgroup_v2("max"), f"{V2}/memory.high": 64 * MIB}, {}),
    ("cgroup v1", {**NODE, "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/slurm/job_1/step_0\n",
                   f"{V1}/step_0/memory.limit_in_bytes": 9223372036854771712,
                   f"{V1}/memory.limit_in_bytes": 64 * MIB}, {}),
    ("Slurm", NODE, {"SLURM_MEM_PER_NODE": "64"}),
    ("Slurm", NODE, {"SLURM_MEM_PER_CPU": "16", "SLURM_CPUS_ON_NODE": "4"}),
    ("the node", {"proc/meminfo": "MemTotal: 65536 kB\nMemAvailable: 60000 kB\n"}, {}),
], ids=["v2-max", "v2-high", "v1", "slurm-node", "slurm-cpu", "node"])
def test_budget_leaves_the_job_most_of_its_limit(rig, source, files, variables):
    describe_system(rig, files)
    rig.env.update(variables)
    assert 4 * MIB <= budget_of_a_run(rig) <= 32 * MIB
    assert any(finding.startswith("64") and source in finding for finding in rig.doctor()["memory"])


def test_page_cache_counts_as_spare_and_the_jobs_own_memory_does_not(rig):
    rig.env["SEA_HISTORY"] = "off"
    describe_system(rig, cgroup_v2(64 * MIB, 40 * MIB, f"active_file {20 * MIB}\ninactive_file {20 * MIB}\n"))
    with_cache = budget_of_a_run(rig)
    describe_system(rig, cgroup_v2(64 * MIB, 40 * MIB, f"anon {40 * MIB}\n"))
    assert budget_of_a_run(rig) < with_cache / 2


def test_unreadable_limits_are_ignored(rig):
    describe_system(rig, {**cgroup_v2("nonsense", "-5"), "proc/self/cgroup": "garbage\n0::/slurm/job_1\n"})
    rig.env["SLURM_MEM_PER_NODE"] = "lots"
    assert budget_of_a_run(rig) > 16 * MIB


def test_tier_gives_memory_back_when_the_job_or_another_run_takes_it(rig):
    describe_system(rig, cgroup_v2(256 * MIB))
    job = rig.start_sea("for n in $(seq 16); do yes $n | head -c 1M > $n; done; sha256sum * > ~/sums; pause", DEFER)
    job.reach_pause()
    assert not trees.files_in(rig.base)
    describe_system(rig, cgroup_v2(256 * MIB, 250 * MIB))
    wait_for(lambda: rig.status()[0]["tiers"][0]["used_bytes"] <= 8 * MIB)
    job.resume().finish()
    rig.assert_outputs_in(rig.base)
