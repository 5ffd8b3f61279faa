"""The preload collector sees programs that make their own system calls as the eBPF one does, and never changes them."""
import os
import shutil

import pytest
import trees
from comparison import assert_same_lines
from rig import DEFER, GROUP, IS_ROOT, OTHER_USER, each_debugger, need, need_built, needs_root, wait_for
from test_trace_preload import Report, start, traced
from test_trapped import GIVEN, LINKINGS, go_programs, need_trap, python  # noqa: F401

SCENES = "blocked own_handler interrupted threads children identity descriptors mild_filter " \
         "stale_stack small_stack bad_address robust_mutex long_command"
PIPELINE = """busybox sh -ec '
    mkdir -p work/deep; ln -s work/deep short; seq 5000 > in; cat in in > short/twice; /bin/cp in copy
    { dd bs=1000 skip=1 count=1; dd bs=500 count=1; } < in > parts 2> /dev/null
    exec 5> log; echo one >&5; (echo two >&5); /bin/echo three >&5; echo four >&5
    gzip < in | gunzip > short/part; (cd short; mv part ../final; rm twice); ln copy hard; mv work out
    copy_go in by-go; sh -c "exit 3" || sh -c "kill -9 \\$\\$" || true'"""


def facts_of(report):
    files = {name: [file[key] for key in ("role", "bytes_read", "bytes_written", "size_bytes")]
             for name, file in report.files.items() if file["managed"]}
    names = {process["pid"]: process["program"] for process in report["processes"]}
    return files, sorted((process["program"], names.get(process["parent"], ""), process["wait_status"])
                         for process in report["processes"])


def assert_same_as_with_ebpf(rig, script):
    probe = rig.start(["sea", "trace", "--backend", "ebpf", "-o", "/dev/null", "true"], user=0)
    if not IS_ROOT or probe.process.wait() != 0:
        pytest.skip(f"eBPF programs cannot be loaded here: {probe.err}")
    report = traced(rig, script)
    trees.remove(*rig.base.iterdir())
    rig.run(["sea", "trace", "--backend", "ebpf", "-o", rig.home / "kernels", "--", "bash", "-ec", script], user=0)
    (rig.home / "kernels").chmod(0o644)
    files, processes = facts_of(Report(rig, "kernels"))
    assert files and report.unseen == set()
    assert facts_of(report)[0] == files
    assert facts_of(report)[1] == processes


@pytest.mark.parametrize("linking", LINKINGS)
def test_program_keeps_its_signals_threads_children_and_name(rig, linking):
    need_built(rig, f"own_ways_{linking}")
    script = GIVEN + f"for scene in {SCENES}; do echo $scene; own_ways_{linking} $scene; done"
    plain = rig.shell(script)
    trees.remove(rig.base / "new")
    assert_same_lines(start(rig, "exec 2>&1; " + script).wait().out, plain.out)
    report = Report(rig)
    assert report.unseen == set() and report.moved("new/given")[0] > 50


@pytest.mark.parametrize("linking", LINKINGS[1:])
def test_each_linking_is_seen_as_with_ebpf(rig, linking):
    need_built(rig, f"own_ways_{linking}")
    scenes = "own_handler threads children descriptors"
    assert_same_as_with_ebpf(rig, GIVEN + f"for scene in {scenes}; do own_ways_{linking} $scene; done")


def test_static_shell_and_its_children_are_seen_as_with_ebpf(rig):
    need("busybox")
    assert_same_as_with_ebpf(rig, PIPELINE)


@pytest.mark.slow
@pytest.mark.parametrize("linking", ["static", "dynamic"])
def test_goroutines_are_seen_as_with_ebpf(rig, go_programs, linking):  # noqa: F811
    assert_same_as_with_ebpf(rig, f"goroutines_{linking}")


def test_go_program_that_is_linked_to_glibc_is_seen_as_with_ebpf(rig):
    need("mlr")
    assert_same_as_with_ebpf(rig, """{ echo k,v; seq 50 | sed 's/.*/a&,&/'; } > t.csv
        mlr --csv --from t.csv put -q 'tee > "by-".($v % 3).".csv", $*'; mlr -I --csv head -n 2 t.csv
        mlr -n put 'end { print system("cat by-1.csv t.csv") }'""")


def test_position_is_right_after_a_static_programs_child_moves_it(rig):
    need("busybox")
    rig.put("in", "a\nb\nc\n")
    report = traced(rig, ["busybox", "sh", "-c", "exec < in; read a; (read b); read c"])
    assert report.files["in"]["ranges_read"] == [[0, 6]] and report.moved("in") == (6, 0)


@pytest.mark.parametrize("program", ["copy_go", "copy_unmarked", "copy_linked"])
def test_inline_calls_are_seen(rig, program):
    rig.put("in", "text")
    report = traced(rig, [program, "in", "out"])
    assert (report.unseen, report.files["out"]["role"], report.moved("out")) == (set(), "output", (0, 4))
    report = traced(rig, [program, "missing", "out"], 1)
    assert next(each for each in report["directories"] if each["path"] == str(rig.base))["failed_lookups"] == 1


@pytest.mark.parametrize("launch", [
    ["copy_static", "a", "b"],
    "exec copy_static a b",
    "env copy_static a b",
    "env -i $PROGRAMS/copy_static a b",
    "busybox env -i /bin/cp a b",
    """printf '#!%s sh\\ncp $1 b\\n' "$(command -v busybox)" > ~/s; chmod +x ~/s; ~/s a""",
    python('os.posix_spawnp("copy_static", ["copy_static", "a", "b"], {}); os.wait()'),
    python('import shutil; shutil.copy(os.environ["PROGRAMS"] + "/copy_static", "../home/made")\n'
           'os.posix_spawn("../home/made", ["made", "a", "b"], {}); os.unlink("../home/made"); os.wait()'),
    python('os.execve(os.open(os.environ["PROGRAMS"] + "/copy_static", os.O_RDONLY), ["copy", "a", "b"], {})'),
    "sea trace --backend preload -o ~/inner true; copy_static a b",
], ids=["first", "exec", "execvp", "bare", "bare-child", "script", "spawnp", "removed", "fexecve", "after-sea"])
def test_static_program_is_seen_however_it_is_started(rig, launch):
    need("busybox")
    need_built(rig, "copy_static")
    rig.put("a", "text")
    report = traced(rig, launch)
    assert (report.moved("a"), report.moved("b"), report.unseen - {"true"}) == ((4, 0), (0, 4), set())


def test_first_program_is_not_mistaken_for_the_one_that_it_becomes(rig):
    rig.put("in", "x" * 50000)  # which keeps it busy until the collector has looked
    assert traced(rig, ["env", "copy_go", "in", "out"]).unseen == set()


def test_a_static_programs_cleared_environment_stays_clear(rig):
    need("busybox")
    assert start(rig, 'env -i A=1 "$(command -v busybox)" env').wait().out == "A=1\n"


def test_static_program_that_cannot_run_fails_as_usual(rig):
    need_built(rig, "copy_static")
    script = """cp $PROGRAMS/copy_static made; chmod -x made; ./made 2> /dev/null || echo $?
        head -c 5000 $PROGRAMS/copy_static > short; chmod +x short; { ./short || echo $?; } 2> /dev/null"""
    assert start(rig, script).wait().out == rig.shell(script).out


@pytest.mark.parametrize("linking", ["glibc", "static"])
def test_program_whose_filter_ends_the_trap_is_named(rig, linking):
    need_built(rig, f"own_ways_{linking}")
    assert start(rig, GIVEN + f"own_ways_{linking} strict_filter").wait().out == "1\n0\n-1\n"
    assert Report(rig).unseen == {f"own_ways_{linking}"}


@pytest.mark.parametrize("linking", ["glibc", "static"])
def test_child_survives_a_filter_that_would_kill_it_for_starting_the_trap(rig, linking):
    need_built(rig, f"own_ways_{linking}")
    script = f"echo local > given; own_ways_{linking} deadly_filter"
    assert start(rig, script).wait().out == rig.shell(script).out


@needs_root
@pytest.mark.parametrize("name", ["id", "busybox"])
def test_set_uid_program_keeps_its_privilege_and_is_named(rig, name):
    need("busybox")
    program = shutil.copy(shutil.which(name), rig.home / "id")
    os.chown(program, OTHER_USER, GROUP)
    os.chmod(program, 0o4750)
    script = "busybox sh -c '~/id -u; true'"
    assert start(rig, script).wait().out == rig.shell(script).out
    assert Report(rig).unseen == {"id"}


@pytest.mark.parametrize("program", ["copy_static", "copy_go"])
@each_debugger
def test_program_runs_under_a_debugger(rig, debugger, program):
    need(debugger.split()[0])
    need_built(rig, program)
    rig.put("a", "text")
    job = start(rig, f"{debugger} $PROGRAMS/{program} a b").wait()
    assert (rig.base / "b").read_text() == "text" and "SIGSYS" not in job.out
    assert Report(rig).unseen


def test_static_program_goes_on_after_the_trace(rig):
    need("busybox")
    job = start(rig, """busybox sh -c ': > $PAUSE; while [ -e $PAUSE ]; do sleep 0.02; done
        echo late > f; /bin/cp f g; copy_static g h; : > done' & while [ ! -e $PAUSE ]; do sleep 0.02; done""").wait()
    job.resume()
    wait_for((rig.base / "done").exists)
    assert (rig.base / "h").read_text() == "late\n"


def test_run_inside_a_trace_keeps_its_trap(rig):
    need_built(rig, "own_ways_musl")
    script = GIVEN + """copy_static given a; copy_go a b; copy_linked b c; own_ways_musl children > /dev/null
        own_ways_glibc threads; cat c; pause"""
    tracer = ["sea", "trace", "--backend", "preload", "-o", rig.home / "trace", "--"]
    job = rig.start_sea(script, DEFER, launcher=tracer).reach_pause()
    assert not list(rig.base.glob("new/*"))
    assert job.resume().wait().out == "32 1\nlocal\n" and job.stats["stepped_aside_for"] == []
    assert {"copy_static", "copy_go"} <= Report(rig).unseen


def test_trace_inside_a_run_sees_static_programs(rig):
    need_built(rig, "copy_static")
    rig.sea("echo local > a; sea trace --backend preload -o ~/trace -- sh -c 'copy_static a b; copy_go b c'", DEFER)
    assert trees.contents(rig.base) == {name: "local\n" for name in "abc"}
    assert (Report(rig).moved("b"), Report(rig).unseen) == ((6, 6), set())
