"""Sea steps aside for programs that the preload library cannot enter, so that their results are right."""
import os
import shutil

import pytest
import trees
from rig import DEFER, GROUP, OTHER_USER, need, need_built, needs_root, wait_for

pytestmark = pytest.mark.sanitize


@pytest.fixture(autouse=True)
def without_trap(rig):
    """As on a kernel that has none."""
    rig.env["SEA_TRAP"] = "off"


@pytest.mark.parametrize("program", ["copy_static", "copy_go", "copy_unmarked", "copy_rustix", "copy_ring"])
def test_visitor_reads_and_writes_the_jobs_files(rig, program):
    need_built(rig, program)
    rig.put("removed", "stale")
    job = rig.sea(f"""
        mkdir new; echo local > new/a; echo stale > new/b; rm removed; cached local; cd new
        {program} a b; {program} b c; cat b c; {program} ../removed d || ls""", DEFER,
                  env={"SEA_STEP_ASIDE": "other,copy_unmarked"})
    assert job.out == "local\nlocal\na\nb\nc\n"
    assert trees.contents(rig.base) == {f"new/{name}": "local\n" for name in "abc"}
    assert job.stats["stepped_aside_for"] == [program] and program in job.err


@pytest.mark.parametrize("launch", [
    "exec copy_go a b",
    "env -i $PROGRAMS/copy_go a b",
    """python3 -c 'import os; os.waitpid(os.posix_spawnp("copy_go", ["copy_go", "a", "b"], {}), 0)'""",
    """python3 -c 'import subprocess; subprocess.run(["copy_go", "a", "b"])'""",
    """python3 -c 'import os; os.system("copy_go a b")'""",
    """python3 -c 'import os; os.execve(os.open("/'$PROGRAMS'/copy_go", os.O_RDONLY), ["copy_go", "a", "b"], {})'""",
], ids=["exec", "bare", "spawn", "vfork", "system", "fexecve"])
def test_visitor_is_noticed_however_it_is_started(rig, launch):
    rig.sea("echo local > a; cached local; " + launch, DEFER)
    assert trees.contents(rig.base) == {"a": "local\n", "b": "local\n"}


def test_script_with_a_static_interpreter_is_a_visitor(rig):
    need("busybox")
    job = rig.sea("""echo local > a; cached local
        printf '#!%s sh\\nread line < a; echo $line\\n' "$(command -v busybox)" > script; chmod +x script; ./script""",
                  DEFER)
    assert job.out == "local\n"


def test_visitor_can_be_the_job_itself(rig):
    rig.put("a", "given")
    job = rig.start_sea(["copy_go", "a", "b"]).wait()
    assert trees.contents(rig.base) == {"a": "given", "b": "given"} and job.stats["stepped_aside_for"] == ["copy_go"]


@needs_root
def test_set_uid_program_sees_the_jobs_files(rig):
    program = shutil.copy(shutil.which("cat"), rig.home / "others-cat")
    os.chown(program, OTHER_USER, GROUP)
    os.chmod(program, 0o4750)
    job = rig.sea("mkdir new; echo local > new/a; cached local; cd new; ~/others-cat a", DEFER)
    assert job.out == "local\n" and job.stats["stepped_aside_for"] == ["others-cat"]


def test_run_writes_through_while_a_visitor_lives_and_caches_again_afterwards(rig):
    job = rig.start_sea("""
        echo first > first; mkfifo ~/pipe; copy_go ~/pipe piped & exec 3> ~/pipe
        echo during > during; pause; echo sent >&3; exec 3>&-; wait; pause
        echo after > after; cached after; cat piped""", DEFER).reach_pause()
    assert trees.holds(rig.base / "first", "first\n") and trees.holds(rig.base / "during", "during\n")
    job.resume().reach_pause()
    wait_for(lambda: not rig.status()[0]["writes_through"])
    assert job.resume().finish().out == "sent\n"


def test_visitor_writes_through_a_descriptor_that_it_inherits(rig):
    need("busybox")
    job = rig.sea("{ echo before; cached before; busybox echo during; busybox cat log > copy; echo after; } > log; "
                  "cat log copy", DEFER)
    assert job.out == "before\nduring\nafter\nbefore\nduring\n"
    assert trees.contents(rig.base) == {"log": "before\nduring\nafter\n", "copy": "before\nduring\n"}


def test_files_are_flushed_before_work_is_handed_to_other_nodes(rig):
    rig.make_slow()
    (rig.home / "sbatch").write_text('#!/bin/sh\ncat "$BACKING/$1"\n')
    (rig.home / "sbatch").chmod(0o755)
    assert rig.sea("echo task > task.sh; cached task; ~/sbatch task.sh", DEFER).out == "task\n"


def test_programs_that_only_ask_a_question_cost_nothing(rig):
    job = rig.start_sea("echo x > f; mount > /dev/null; /sbin/ldconfig -p > /dev/null; pause", DEFER).reach_pause()
    assert not trees.files_in(rig.base)
    assert job.resume().finish().stats["stepped_aside_for"] == []


def test_file_from_an_unnoticed_visitor_is_saved_and_pointed_out(rig):
    job = rig.sea("echo x > ~/a; echo x > local; mkdir new; cd new; copy_unmarked ~/a stray", DEFER)
    assert trees.contents(rig.base) == {"local": "x\n", "new/stray": "x\n"}
    assert "SEA_STEP_ASIDE" in job.err


def python(code):
    return f"python3 - <<'END'\nimport ctypes, os\n{code}\nEND\n"


def test_rust_that_leaves_paths_to_libc_is_cached(rig):
    job = rig.sea("echo local > a; copy_rust a b; copy_rust b c; cat c; " + python(
        'print(os.read(ctypes.CDLL(os.environ["PROGRAMS"] + "/librust.so").open_file(b"c", 0), 5))'), DEFER)
    assert job.out == "local\nb'local'\n" and job.stats["stepped_aside_for"] == []


def test_program_is_examined_again_once_it_has_changed(rig):
    job = rig.sea("""echo local > a; cp $PROGRAMS/copy_rust ~/tool; ~/tool a b; cached local
        cat $PROGRAMS/copy_rustix > ~/tool; ~/tool b c; cat c""", DEFER)
    assert job.out == "local\n" and job.stats["stepped_aside_for"] == ["tool"]


@pytest.mark.parametrize("use", [
    "copy_linked a /dev/stdout",
    python('os.sendfile(1, ctypes.CDLL(os.environ["PROGRAMS"] + "/librustix.so").open_file(b"a", 0), 0, 9)'),
    "LD_LIBRARY_PATH=$PROGRAMS " + python('os.sendfile(1, ctypes.CDLL("librustix.so").open_file(b"a", 0), 0, 9)'),
], ids=["linked", "by-path", "by-name"])
def test_library_that_makes_its_own_calls_makes_its_process_a_visitor(rig, use):
    job = rig.sea(f"mkdir new; cd new; echo local > a; cached local; {{ {use}\n}} | cat", DEFER)
    assert job.out == "local\n" and job.stats["stepped_aside_for"] == ["librustix.so"]


def test_sea_is_no_visitor_in_its_own_run(rig):
    assert rig.sea("echo local > a; sea flush a; sea status", DEFER).stats["stepped_aside_for"] == []


@pytest.mark.parametrize("library", ["libc.so.6", "libm.so.6"])
def test_function_from_a_handle_to_libc_sees_the_jobs_files(rig, library):
    job = rig.sea("echo local > a; cached local; " + python(f"""
libc = ctypes.CDLL("{library}")
print(os.read(libc.open(b"a", 0), 5), libc.rename(b"a", b"b"), libc.strlen(b"abc"), hasattr(libc, "sea_run_directory"))
"""), DEFER)
    assert job.out == "b'local' 0 3 False\n" and job.stats["stepped_aside_for"] == []
    assert trees.contents(rig.base) == {"b": "local\n"}


@pytest.mark.parametrize("order", ["$OTHER:$SEA", "$SEA:$OTHER"])
@pytest.mark.parametrize("library", ["libinterposer.so", "libhandle_interposer.so"])
def test_other_preload_library_still_finds_the_real_function(rig, library, order):
    rig.sea(f"echo local > a; echo outside > ~/a; LD_PRELOAD={order} copy_plain ~/a ~/b", DEFER,
            env={"OTHER": str(rig.prefix.programs / library), "SEA": str(rig.prefix.library)})
    assert (rig.home / "b").read_text() == "outside\n"


FIND_LOADER = "loader=$(ldd /bin/sh | grep -o '/[^ ]*/ld-linux[^ ]*'); "


@pytest.mark.parametrize("options", ["", "--inhibit-cache --library-path /nowhere"])
@pytest.mark.parametrize("program, visitors", [("copy_plain", []), ("copy_go", ["made"]), ("copy_rustix", ["made"])])
def test_loader_runs_a_program_that_the_job_has_just_made(rig, options, program, visitors):
    job = rig.sea(FIND_LOADER + f"""mkdir new; cd new; cat $PROGRAMS/{program} > made; echo local > a; cached local
        $loader {options} ./made a b; cat b; $loader ./missing 2> /dev/null || echo $?""", DEFER)
    assert job.out == "local\n127\n" and job.stats["stepped_aside_for"] == visitors


def test_ldd_reads_what_the_job_has_just_made_and_costs_nothing(rig):
    job = rig.sea("""cp $PROGRAMS/copy_plain made; cp $PROGRAMS/librust.so made.so
        ldd made | grep -c libc.so; ldd made.so | grep -c libc.so""", DEFER)
    assert job.out == "1\n1\n" and job.stats["stepped_aside_for"] == []


def test_what_a_visitor_wrote_is_synced_before_an_input_is_removed(rig):
    need("busybox", "strace")
    rig.put("input", "irreplaceable")
    calls = rig.home / "calls"
    rig.sea("busybox cp input output; echo x > local; rm input", env={"SEA_ENGINE": "threads", **rig.under_ptrace},
            launcher=["strace", "-f", "-o", calls, "-e", "trace=syncfs,unlinkat"])
    assert -1 < calls.read_text().find("syncfs(") < calls.read_text().find('"input"')


def test_run_caches_again_after_hundreds_of_visitors_have_lived_at_once(rig):
    need("busybox")
    job = rig.start_sea("""
        echo first > first; mkfifo ~/pipe; exec 3<> ~/pipe 4< ~/pipe
        for n in $(seq 300); do busybox sh -c 'echo; read line' <&4 3>&- & done
        pause; exec 3>&-; wait; pause; echo after > after; cached after""", DEFER).reach_pause()
    wait_for(lambda: len(job.out) == 300)
    assert rig.status()[0]["writes_through"]
    job.resume().reach_pause()
    wait_for(lambda: not rig.status()[0]["writes_through"])
    job.resume().finish()


def test_musl_program_starts_without_the_library(rig):
    need_built(rig, "own_ways_musl")
    assert rig.sea("echo local > given; own_ways_musl", DEFER).stats["stepped_aside_for"] == ["own_ways_musl"]


@pytest.mark.slow
def test_library_that_is_written_in_go(rig):
    need("go", "cc")
    (rig.outside / "main.go").write_text("""package main
import "C"
import "os"
//export Size
func Size() C.int { bytes, _ := os.ReadFile("a"); return C.int(len(bytes)) }
func main() {}
""")
    rig.shell("cd $OUTSIDE; go build -buildmode=c-shared -o libsize.so main.go")
    job = rig.sea("""echo local > a; python3 -c "import ctypes; print(ctypes.CDLL('$OUTSIDE/libsize.so').Size())" """,
                  DEFER)
    assert job.out == "6\n" and job.stats["stepped_aside_for"] == ["libsize.so"]
