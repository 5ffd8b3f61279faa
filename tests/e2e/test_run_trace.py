"""`sea run --trace` records a job by the paths that it sees, and eBPF audits the run and advises its mover."""
import json
import os
import signal

import pytest
from comparison import compare
from rig import IS_ROOT, USER, need, need_trap, wait_for

MIB = 1 << 20


class TracedRun:
    def __init__(self, rig, backend):
        self.rig, self.backend, self.path = rig, backend, rig.home / "job.trace"
        self.user = 0 if backend == "ebpf" else USER
        self.arguments = ["--trace", self.path, "--trace-backend", backend]

    def start(self, script, arguments=(), **options):
        return self.rig.start_sea(script, arguments=[*self.arguments, *arguments], user=self.user, **options)

    def show(self, *options, path=None):
        return self.rig.run(["sea", "report", *options, path or self.path], user=self.user)

    def report(self, path=None):
        report = json.loads(self.show("--json", path=path).out)
        assert (report["backend"], report["lost_events"], report["warning"]) == (self.backend, 0, None)
        report["named"] = {file["path"].removeprefix(report["bases"][0] + "/"):
                           (file["role"], file["bytes_read"], file["bytes_written"])
                           for file in report["files"] if file["managed"]}
        return report

    def __call__(self, script, status=0, **options):
        self.job = self.start(script, **options).wait(status)
        return self.report()


@pytest.fixture(name="ebpf")
def traced_with_ebpf(rig):
    [finding] = rig.doctor(user=0)["eBPF"]
    if not IS_ROOT or not finding.startswith("yes"):
        pytest.skip(f"eBPF: {finding}")
    return TracedRun(rig, "ebpf")


@pytest.fixture(name="traced", params=["ebpf", "preload"])
def traced_either_way(request, rig):
    return request.getfixturevalue("ebpf") if request.param == "ebpf" else TracedRun(rig, "preload")


@pytest.mark.sanitize
def test_files_go_by_the_jobs_names_and_each_place_has_its_share(rig, traced):
    rig.put("raw/in", "x" * MIB)
    report = traced("""
        mkdir -p work/deep; ln -s work/deep short
        cat raw/in raw/in > short/twice; head -c 1000 short/../deep/twice > work/head; tr x y < work/head > short/part
        (cd short; mv part ../$'fin\\xe9'; rm twice; ls; [ ! -e missing ]); mv work out; exit 3""", status=3)
    assert report["named"] == {"raw/in": ("input", 2 * MIB, 0), "out/deep/twice": ("temporary", 1000, 2 * MIB),
                               "out/head": ("intermediate", 1000, 1000), "out/fin\\xe9": ("output", 0, 1000)}
    assert [(each["tier"], each["files"], each["bytes_read"], each["bytes_written"]) for each in report["served"]] == [
        (None, 1, 2 * MIB, 0), (str(rig.ram), 3, 2000, 2 * MIB + 2000)]
    directories = {directory["path"]: directory for directory in report["directories"]}
    assert directories[f"{rig.base}/out/deep"]["failed_lookups"] > 0
    assert not [path for path in directories if path.startswith(f"{rig.ram}/")]
    assert report["exit_status"] == 3 and report["around_view"] == ([] if traced.backend == "ebpf" else None)
    assert "the tiers served 2.0 MiB of 4.0 MiB" in traced.show().out and not rig.tier_litter()


def test_copies_and_a_second_tier_are_told_apart(rig, traced):
    rig.make_slow()
    rig.put("small", "x" * 5000)
    report = traced("cat small > /dev/null; fallocate -l 3M large; echo more >> large",
                    tiers=[f"{rig.ram}:1M", rig.disk])
    base, ram, disk = report["served"]
    assert (base["bytes_read"], ram["bytes_read"], disk["bytes_written"]) == (0, 5000, 5)
    assert report["named"]["small"] == ("input", 5000, 0)


def test_a_mount_directory_gives_the_paths(rig, traced):
    rig.put("in", "x" * 10)
    mount = rig.directory("mount")
    report = traced(f"cd {mount}; mkdir d; cd d; cat ../in > part; mv part {mount}/out", arguments=["--mount", mount])
    assert (report["bases"], report["named"]) == ([str(mount)], {"in": ("input", 10, 0), "out": ("output", 0, 10)})


@pytest.mark.parametrize("name", ["coreutils", "symlinks"])
def test_a_users_results_stay_the_same_and_the_audit_raises_no_false_alarm(rig, request, traced, name):
    if traced.backend == "ebpf":
        rig.env["PATH"] = f"{request.getfixturevalue('granted')}/bin:{rig.env['PATH']}"
    compare(rig, f"bash -e {rig.prefix.same}/{name}.sh", "default", arguments=traced.arguments)
    report = traced.report()
    assert report["named"] and not report["around_view"]


def test_static_program_is_seen_or_named(rig, traced):
    need("busybox")
    need_trap(rig)
    report = traced(["busybox", "sh", "-c", "mkdir d; echo abc > d/a; mv d/a d/b"])
    if traced.backend == "ebpf":
        assert (report["named"], report["around_view"]) == ({"d/b": ("output", 0, 4)}, [])
    else:
        assert "(here: busybox" in report["blind_spots"]


@pytest.mark.parametrize("trap", ["on", "off"])
def test_musl_program_starts_beside_the_preload_collector(rig, trap):
    need("musl-gcc")
    rig.shell("""echo 'int puts(const char*); int main() { return puts("ran") < 0; }' | musl-gcc -o ~/musl -xc -""")
    assert TracedRun(rig, "preload").start("~/musl; true", env={"SEA_TRAP": trap}).wait().out == "ran\n"


def test_killed_job_has_a_whole_trace(traced):
    report = traced("echo x > early; kill -9 $$", status=128 + signal.SIGKILL)
    assert report["processes"][0]["wait_status"] == signal.SIGKILL and "early" in report["named"]


def test_run_outlives_its_recorder(rig, traced):
    job = traced.start("echo x > early; pause; echo y > late").reach_pause()
    [recorder] = [pid for pid in rig.sea_processes() if pid != job.pid and os.getsid(pid) == pid]
    rig.kill([recorder])
    assert "recorder has died" in job.resume().wait(74).err
    assert (rig.base / "late").read_text() == "y\n" and not rig.tier_litter()


def test_each_task_of_a_step_has_a_trace(rig, traced):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_NODES": "1", "SLURM_STEP_NUM_TASKS": "2"}
    tasks = [traced.start(f"echo x > {rank}; pause", env={**step, "SLURM_PROCID": rank}).reach_pause() for rank in "01"]
    for task in tasks:
        task.resume().wait()
    assert sorted(list(traced.report(path)["named"]) for path in rig.home.glob("job.trace.*")) == [["0"], ["1"]]


@pytest.mark.parametrize("words, status, message", [
    ("--trace missing/t", 125, "missing/t"),
    ("--trace -", 125, "standard output is the job's"),
    ("--trace t --trace-backend bpf", 125, "auto, ebpf or preload"),
    ("--trace-backend preload", 125, "add --trace FILE"),
    ("--trace t --trace-backend ebpf", 125, "BPF"),
    ("--trace /dev/full", 74, "No space left"),
])
def test_mistakes_are_named(rig, words, status, message):
    job = rig.start_sea("touch ran", arguments=words.split()).wait(status)
    assert message in job.err and "wiped" not in job.err
    assert os.listdir(rig.base) == (["ran"] if status == 74 else [])
    wait_for(lambda: not rig.tier_litter())


def test_trace_neither_overwrites_another_file_nor_is_overwritten_in_silence(rig):
    script = rig.put("job.sh", "echo precious\n")
    assert "not a trace" in rig.start_sea("true", arguments=["--trace", script]).wait(125).err
    assert script.read_text() == "echo precious\n"
    for _ in range(2):
        rig.start_sea("true", arguments=["--trace", "t"]).wait()
    assert "written over the trace" in rig.start_sea("echo result > t", arguments=["--trace", "t"]).wait(74).err


def test_audit_names_what_went_around_the_view(rig, ebpf):
    rig.put("in", "x")
    (rig.base / "away").symlink_to(rig.outside)
    rig.pass_through_for_busybox()
    report = ebpf("echo a > seen; ls away/ .. > /dev/null; busybox cp in copy")
    assert [(os.path.basename(each["path"]), each["program"], each["changes"]) for each in report["around_view"]] == [
        ("copy", "busybox", True), ("in", "busybox", False)]
    assert "went around Sea's view" in ebpf.job.err and 'busybox changed "copy"' in " ".join(ebpf.show().out.split())


LOOK_UPS = """python3 -c 'import mmap, random, sys
index = mmap.mmap((file := open("index")).fileno(), 0, prot=mmap.PROT_READ); index.madvise(mmap.MADV_RANDOM)
print(sum(index[page << 12] for page in random.Random(1).sample(range(4096), int(sys.argv[1]))))'"""


def test_mapping_that_keeps_missing_is_read_ahead(rig, ebpf):
    slow = rig.make_slow(latency_us=500)
    rig.put("index", "x" * 16 * MIB)
    job = ebpf.start(f"{LOOK_UPS} 10; pause; {LOOK_UPS} 100; pause").reach_pause()
    assert slow["bytes_read"] < MIB
    job.resume()
    wait_for(lambda: slow["bytes_read"] >= 16 * MIB)
    job.reach_pause().resume().wait()
    assert job.out == "1200\n12000\n" and ebpf.report()["served"][0]["page_misses"] >= 32


def test_reading_ahead_does_not_keep_a_removed_directory_busy(rig, ebpf):
    rig.make_slow(latency_us=500, mb_per_s=20)
    rig.put("d/index", "x" * 16 * MIB)
    ebpf.start(f"(cd d; {LOOK_UPS} 40); rm -r d; mkdir d; echo new > d/file").wait()
    assert os.listdir(rig.backing / "d") == ["file"]


def test_what_only_the_loader_opens_leads_the_read_ahead(rig, ebpf):
    need("cc")
    rig.make_slow()
    rig.shell("""for name in a b c; do echo "int $name;" | cc -shared -fPIC -o "$BACKING/$name.plugin" -xc -; done
        echo 'extern int a, b; int main() { return a + b; }' | cc -o ~/program -xc - -xnone "$PWD"/[ab].plugin""")
    job = ebpf.start("~/program; pause").reach_pause()
    wait_for(lambda: rig.status(user=0)[0]["files_prefetched"] > 0)
    job.resume().wait()
    assert [(os.path.basename(each["path"]), each["program"]) for each in ebpf.report()["around_view"]] == [
        ("a.plugin", "program"), ("b.plugin", "program")]
