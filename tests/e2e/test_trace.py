"""Both collectors tell the truth about jobs whose use of files is known, and the report explains it."""
import json
import os
import signal

import pytest
from rig import IS_ROOT, USER, wait_for

MIB = 1 << 20


class Tracer:
    def __init__(self, rig, backend):
        self.rig, self.backend, self.path = rig, backend, rig.home / "job.trace"
        self.user = 0 if backend == "ebpf" else USER

    def start(self, script, **options):
        command = ["sea", "trace", "--backend", self.backend, "-o", self.path, "--", "bash", "-ec", script]
        return self.rig.start(command, user=self.user, **options)

    def report(self, *options):
        return self.rig.run(["sea", "report", *options, self.path], user=self.user)

    def __call__(self, script, status=0, **options):
        self.start(script, **options).wait(status)
        report = json.loads(self.report("--json").out)
        assert (report["backend"], report["lost_events"], report["warning"]) == (self.backend, 0, None)
        report["named"] = {file["path"].removeprefix(f"{self.rig.base}/"): file
                           for file in report["files"] if file["managed"]}
        report["kinds"] = {finding["kind"] for finding in report["findings"]}
        return report


@pytest.fixture(params=["ebpf", "preload"])
def trace(request, rig):
    if request.param == "ebpf":
        probe = rig.start(["sea", "trace", "--backend", "ebpf", "-o", "/dev/null", "true"], user=0)
        if not IS_ROOT or probe.process.wait() != 0:
            pytest.skip(f"eBPF programs cannot be loaded here: {probe.err}")
    return Tracer(rig, request.param)


def python(code):
    return f"python3 - <<'END'\n{code}\nEND\n"


@pytest.mark.sanitize
def test_bytes_roles_and_final_names(rig, trace):
    rig.put("raw/in", "x" * MIB)
    report = trace("""
        mkdir -p work/deep; ln -s work/deep short
        cat raw/in raw/in > short/twice; head -c 1000 short/../deep/twice > work/head; tr x y < work/head > short/part
        (cd short; mv part ../final; rm twice); mv work out; exit 3""", status=3)
    facts = {name: (file["role"], file["bytes_read"], file["bytes_written"]) for name, file in report["named"].items()}
    assert facts == {"raw/in": ("input", 2 * MIB, 0), "out/deep/twice": ("temporary", 1000, 2 * MIB),
                     "out/head": ("intermediate", 1000, 1000), "out/final": ("output", 0, 1000)}
    assert (report["exit_status"], report["peak_footprint_bytes"]) == (3, 2 * MIB + 2000)
    assert {"from": "head", "to": "tr", "bytes": 1000, "files": 1} in report["flows"]


def test_ranges_and_order_of_reads(rig, trace):
    for name in ("whole", "parts"):
        rig.put(name, "x" * MIB)
    files = trace(python("""
import os
open("whole", "rb").read()
parts = os.open("parts", os.O_RDONLY)
os.pread(parts, 100, 500_000); os.read(parts, 348)"""))["named"]
    assert (files["whole"]["ranges_read"], files["whole"]["sequential"]) == ([[0, MIB]], True)
    assert (files["parts"]["ranges_read"], files["parts"]["sequential"]) == ([[0, 348], [500_000, 500_100]], False)


def test_roles_and_footprint_of_files_that_are_reopened_or_were_there_before(rig, trace):
    for name in ("log", "old"):
        rig.put(name, "x" * MIB)
    report = trace("echo a >> log; echo a >> old; rm old; truncate -s 1G sparse; echo row > db; read <> db")
    assert {name: file["role"] for name, file in report["named"].items()} == {
        "log": "output", "old": "output", "sparse": "output", "db": "intermediate"}
    assert report["peak_footprint_bytes"] < 100


def test_a_programs_first_files_go_by_their_real_names(rig, trace):
    rig.put("real/in", "abc")
    report = trace("""ln -s real short; ln -s real/in link; cat short/in link ./real//in real/../real/in > /dev/null
        exec 3> before; mv before after; cat real/in >&3; rm after; cat real/in > again""")
    assert {name: (file["bytes_read"], file["bytes_written"]) for name, file in report["named"].items()} == {
        "real/in": (18, 0), "after": (0, 3), "again": (0, 3)}


def test_process_that_never_sleeps_has_its_wait_for_a_core(trace):
    report = trace("for n in 1 2 3 4; do awk 'BEGIN { while (++n < 1e6); }' & done; wait",
                   preexec_fn=lambda: os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1]))
    workers = [process for process in report["processes"] if process["program"] == "awk"]
    assert sum(each["cpu_wait_seconds"] for each in workers) > sum(each["user_seconds"] for each in workers) > 0


def test_checkpoint_that_is_kept_is_not_called_deleted(trace):
    [finding] = trace("for n in 1 2 3 4; do head -c 8M /dev/zero > t; mv t state; done")["findings"]
    assert "replaced unread" in finding["evidence"] and "less often" in finding["cure"]


def test_processes_left_running_are_mentioned(trace):
    job = trace.start("""sh -c ': > started; exec sleep 600' & until [ -e started ]; do :; done; exit 3""").wait(3)
    assert "left 1 process running" in job.err
    assert [each["wait_status"] for each in json.loads(trace.report("--json").out)["processes"]] == [3 << 8, None]


# Each keeps `kept` open while `passing` comes and goes.
GROWING = {
    "early": "write(kept, 10 << 20, 8192); come_and_go(); write(kept, 1, 1)",
    "at_once": "write(kept, 10 << 20, 10 << 20); come_and_go()",
    "late": "write(kept, 1, 1); come_and_go(); write(kept, 6 << 20, 8192)",
    "allocated": "os.posix_fallocate(kept, 0, 10 << 20); come_and_go(); write(kept, 1, 1)",
}


@pytest.mark.parametrize("case", ["early", "allocated", *(pytest.param(case, marks=pytest.mark.slow)
                                                          for case in ("at_once", "late"))])
def test_peak_agrees_with_du_while_a_file_stays_open(rig, trace, case):
    report = trace(python("""
import os
def write(fd, size, piece):
    for _ in range(size // piece): os.write(fd, bytes(piece))
def come_and_go():
    passing = os.open("passing", os.O_WRONLY | os.O_CREAT)
    write(passing, 10 << 20, 1 << 20); os.close(passing); os.system("du -sk . > ~/du"); os.remove("passing")
kept = os.open("kept", os.O_WRONLY | os.O_CREAT)
""" + GROWING[case]))
    # A file's size is recorded in steps of 256 KiB at least.
    used = int((rig.home / "du").read_text().split()[0]) << 10
    assert report["peak_footprint_bytes"] == pytest.approx(used, abs=300 << 10)


def test_bytes_go_to_the_program_that_wrote_them(trace):
    report = trace("head -c 4M /dev/zero > t; echo end >> t; cksum t")
    assert report["named"]["t"]["writers"] == [{"program": "head", "bytes": 4 * MIB}, {"program": "bash", "bytes": 4}]
    assert {(flow["from"], flow["to"]): flow["bytes"] for flow in report["flows"]} == {
        ("head", "cksum"): 4 * MIB, ("head", None): 4 * MIB, ("bash", "cksum"): 4, ("bash", None): 4}


@pytest.mark.slow
@pytest.mark.parametrize("script", [
    python("import os; f = os.dup(os.open('f', 65)); os.write(f, bytes(1 << 20)); os.close(f)"),  # as NumPy does
    "printf %1048576s x > f"], ids=["duplicate", "redirection"])
def test_time_in_io_has_the_wait_for_writes_however_the_file_is_closed(rig, trace, script):
    rig.make_slow(mb_per_s=1)
    assert trace(script)["named"]["f"]["io_seconds"] > 0.1  # of the second that the link needs


def test_processes_have_their_commands_times_and_memory(trace):
    report = trace("""sleep 0.2; python3 -c 'import time
held = b"x" * (200 << 20)
while time.process_time() < 0.3: pass'; sh -c 'kill -9 $$' || true""")
    shell, sleep, hog, killed = report["processes"]
    assert (sleep["command"], sleep["parent"]) == ("sleep 0.2", shell["pid"])
    assert sleep["end"] - sleep["start"] >= 0.2 > sleep["user_seconds"]
    assert hog["user_seconds"] + hog["system_seconds"] > 0.25 > shell["user_seconds"] + shell["system_seconds"]
    assert 200 * MIB < hog["peak_memory_bytes"] < 260 * MIB and sleep["peak_memory_bytes"] < 50 * MIB
    assert killed["wait_status"] == signal.SIGKILL


SPIN = "python3 -c 'import sys, time\nwhile time.process_time() < float(sys.argv[1]): pass'"
GUILTY = {
    "skew": f"for n in 1.5 0.05 0.05; do {SPIN} $n & done; wait",
    "oversubscription": f"for n in $(seq 8); do {SPIN} 0.15 & done; wait",
    "lock_wait": "for n in 1 2 3; do flock lock sleep 0.4 & done; wait",
    "tiny_io": "dd if=/dev/zero of=f bs=16 count=20000 status=none",
    "failed_lookups": "for n in $(seq 5000); do [ ! -e missing$n ]; done",
    "written_never_read": "head -c 32M /dev/zero > debug; rm debug",
    "repeated_reads": "head -c 4M /dev/zero > atlas; for n in $(seq 12); do cksum atlas; done",
}


@pytest.mark.parametrize("kind", GUILTY)
def test_each_finding_comes_with_evidence_and_a_cure(trace, kind):
    report = trace(GUILTY[kind], preexec_fn=lambda: os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:2]))
    [finding] = [each for each in report["findings"] if each["kind"] == kind]
    assert finding["evidence"] and finding["cure"] and kind in trace.report().out


def test_healthy_job_gets_no_finding(rig, trace):
    rig.put("raw", "voxel\n" * 500_000)
    # On a busy machine every thread queues for a core, so the job must have few of them.
    report = trace("""
        for n in 1 2; do (sort --parallel=1 raw | gzip -1 > $n.gz; cksum $n.gz > $n.sum; rm $n.gz) & done; wait
        python3 -c 'import json, concurrent.futures as f, time
list(f.ThreadPoolExecutor().map(time.sleep, [0.3] * 4))'""")
    assert report["findings"] == []


def test_report_fits_one_screen_whatever_the_names(trace):
    report = trace("""for n in $(seq 50); do mkdir $n; echo $n > $n/$(printf '%0200d' $n); done
        for name in $'bad-\\xe9' $'\\e[31m' $'two\\nlines' 'é"'; do head -c 1M /dev/zero > "$name"; done""")
    assert {"bad-\\xe9", "\\x1b[31m", "two\\x0alines", 'é"'} <= report["named"].keys()
    lines = trace.report().out.splitlines()
    [command] = [line for line in lines if line.strip() == report["verdict"]["command"]]
    assert len(lines) <= 45 and max(len(line) for line in lines if line != command) <= 100
    assert "\x1b" not in "".join(lines)
    assert "0 events lost" in " ".join(lines) and ("static" in " ".join(lines)) == (trace.backend == "preload")


def test_signal_reaches_the_job_and_the_trace_is_whole(trace):
    job = trace.start('echo x > early; : > "$PAUSE"; exec sleep 600').reach_pause()
    os.kill(job.pid, signal.SIGTERM)
    job.wait(128 + signal.SIGTERM)
    assert "early" in trace.report("--json").out and not trace.report().err


def test_job_outlives_a_killed_tracer_and_its_trace_is_read_as_far_as_it_goes(rig, trace):
    job = trace.start('echo x > early; : > "$PAUSE"; while [ -e "$PAUSE" ]; do sleep 0.02; done; echo y > late')
    job.reach_pause()
    wait_for(lambda: "early" in trace.report("--json").out.split('"files"')[-1])
    os.kill(job.pid, signal.SIGKILL)
    job.resume()
    wait_for((rig.base / "late").exists)
    assert f"{trace.path} is cut short" in trace.report().err


def test_unprivileged_user_gets_the_preload_collector_or_a_reason(rig):
    job = rig.run(["sea-trace", "-o", rig.home / "t", "cat"], stdin=open(rig.put("in", "through")))
    assert job.out == "through" and "preload" in job.err
    refusal = rig.run(["sea-trace", "--backend", "ebpf", "-o", rig.home / "t", "touch", "ran"], 125).err
    assert "CAP_BPF" in refusal and "CAP_PERFMON" in refusal and not (rig.base / "ran").exists()
    assert json.loads(rig.run(["sea", "report", "--json", rig.home / "t"]).out)["command"] == ["cat"]


@pytest.mark.parametrize("words, status, message", [
    ("trace -- true", 125, "no file for the trace"),
    ("trace -o t", 125, "no command"),
    ("trace -o missing/t true", 125, "missing/t"),
    ("trace --backend bpf -o t true", 125, 'did you mean "ebpf"'),
    ("trace -o t no-such-program", 127, "not found"),
    ("trace -o /dev/full true", 74, "No space left"),
    ("report", 2, "name one trace"),
    ("report missing", 2, "missing"),
    ("report .", 2, "Is a directory"),
    ("report /dev/null", 2, "/dev/null is empty"),
    ("report /dev/zero", 2, "/dev/zero is not a trace"),
])
def test_mistakes_are_named(rig, words, status, message):
    assert message in rig.run(["sea", *words.split()], status).err


def test_report_does_not_overwrite_its_trace(rig):
    rig.run(["sea", "trace", "-o", "t", "true"])
    assert "both read and written" in rig.run(["sea", "report", "--html", "./t", "t"], 2).err
    assert "exit status 0" in rig.run(["sea", "report", "t"]).out
