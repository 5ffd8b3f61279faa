"""Programs that make their own system calls see the job's files, and the run goes on caching."""
import errno
import os
import shutil
import subprocess

import pytest
import trees
from comparison import MODES, compare
from rig import DEFER, GROUP, OTHER_USER, RACED, each_debugger, need, need_built, need_trap, needs_root, rule, wait_for

LINKINGS = ["glibc", "static", "static_pie", "musl", "musl_static"]
IS_X86 = os.uname().machine == "x86_64"
GIVEN = "mkdir new; cd new; echo local > given; "


@pytest.fixture(autouse=True)
def only_with_trap(rig):
    need_trap(rig)


def assert_stayed_cached(job):
    assert job.stats["stepped_aside_for"] == []


def python(code):
    return f"python3 - <<'END'\nimport ctypes, os\n{code}\nEND\n"


@pytest.mark.parametrize("linking", LINKINGS)
def test_program_keeps_its_signals_threads_children_and_name(rig, linking):
    need_built(rig, f"own_ways_{linking}")
    scenes = "blocked own_handler interrupted threads children identity descriptors mild_filter " \
             "stale_stack small_stack stack_given_up bad_address robust_mutex long_command"
    script = GIVEN + f"for scene in {scenes}; do echo $scene; own_ways_{linking} $scene; done"
    assert_stayed_cached(compare(rig, script, "deferred"))


@pytest.mark.parametrize("linking", ["glibc", "static"])
def test_filter_that_would_hinder_the_trap_is_obeyed(rig, linking):
    need_built(rig, f"own_ways_{linking}")
    job = compare(rig, GIVEN + f"own_ways_{linking} strict_filter", "deferred")
    assert job.stats["stepped_aside_for"] == [f"own_ways_{linking}"]


@pytest.mark.parametrize("linking", ["glibc", "static"])
def test_child_survives_a_filter_that_would_kill_it_for_starting_the_trap(rig, linking):
    need_built(rig, f"own_ways_{linking}")
    compare(rig, GIVEN + f"own_ways_{linking} deadly_filter", "deferred")


def test_static_program_is_busy_while_it_runs_and_follows_its_own_name(rig):
    need_built(rig, "own_ways_static")
    rig.put("given", "local\n")
    shutil.copy(rig.prefix.programs / "own_ways_static", rig.base / "made")
    rig.own(rig.base / "made").chmod(0o755)
    job = rig.sea("echo > a; ./made renamed", RACED + rule("m*", "direct"))
    assert job.out == f"{-errno.ETXTBSY}\n/moved\n"


INLINE_OPEN = """
static long open_inline(const char* path) {
  long result = 257;
  __asm__ volatile("syscall" : "+a"(result) : "D"(-100L), "S"(path), "d"(0L) : "rcx", "r11", "memory");
  return result;
}
"""


@pytest.mark.parametrize("library, program, options", [
    ('__attribute__((constructor)) void start() { if (open_inline("given") < 0) _exit(3); } int run() { return 0; }',
     "int main() { return run(); }", []),
    ('int run() { return open_inline("given") < 0; }',
     "unsigned long strlen(const char*); int main() { void* volatile taken = strlen; return run(); }",
     ["-no-pie", "-fno-pie"]),
    ('int run() { return open_inline("given") < 0; }',
     "int main() { static char action[256]; __sigaction(31, action, 0); return run(); }", []),
], ids=["constructor", "address of strlen", "alias of sigaction"])
@pytest.mark.skipif(not IS_X86, reason="its assembly is for x86-64")
def test_inline_call_is_served_in_an_unusual_program(rig, library, program, options):
    need("cc")
    for name, source, more in [("libinline.so", INLINE_OPEN + library, ["-shared", "-fPIC"]),
                               ("program", program, [rig.home / "libinline.so", *options])]:
        subprocess.run(["cc", "-w", "-x", "c", "-", "-x", "none", "-o", rig.home / name, *more], input=source,
                       text=True, check=True, umask=0o022)
    assert_stayed_cached(rig.sea(GIVEN + "~/program", DEFER))


def test_static_program_watches_a_directory(rig):
    need_built(rig, "own_ways_static")
    assert_stayed_cached(compare(rig, GIVEN + "own_ways_static watcher; echo more > ../other", "deferred"))


@pytest.mark.parametrize("program", ["copy_static", "copy_go", "copy_unmarked", "copy_rustix", "copy_linked"])
def test_program_reads_and_writes_local_files(rig, program):
    need_built(rig, program)
    rig.put("removed", "stale")
    job = rig.start_sea(f"""mkdir new; echo local > new/a; echo stale > new/b; rm removed; cd new
        {program} a b; {program} b c; cat b c; {program} ../removed d || ls; pause""", DEFER).reach_pause()
    assert not (rig.base / "new").exists()
    assert_stayed_cached(job.resume().finish())
    assert job.out == "local\nlocal\na\nb\nc\n"
    assert trees.contents(rig.base) == {f"new/{name}": "local\n" for name in "abc"}


@pytest.mark.parametrize("launch", [
    "exec copy_static a b",
    "env -i $PROGRAMS/copy_static a b",
    "busybox env -i /bin/cp a b",
    "cp $PROGRAMS/copy_static made; ./made a b; rm made",
    """printf '#!%s sh\\ncp $1 b\\n' "$(command -v busybox)" > ~/s; chmod +x ~/s; ~/s a""",
    python('import shutil; shutil.copy(os.environ["PROGRAMS"] + "/copy_static", "../home/made")\n'
           'child = os.posix_spawn("../home/made", ["made", "a", "b"], {}); os.unlink("../home/made"); os.wait()'),
    python('os.execve(os.open(os.environ["PROGRAMS"] + "/copy_static", os.O_RDONLY), ["copy", "a", "b"], {})'),
], ids=["exec", "bare", "bare-child", "made", "script", "removed", "fexecve"])
def test_static_program_is_served_however_it_is_started(rig, launch):
    need("busybox")
    need_built(rig, "copy_static")
    assert_stayed_cached(rig.sea("echo local > a; cached local; " + launch, DEFER))
    assert trees.contents(rig.base) == {"a": "local\n", "b": "local\n"}


def test_static_program_can_be_the_job_itself(rig):
    need("busybox")
    job = rig.sea(["busybox", "sh", "-c", "echo x > a; cp a b; exit 3"], DEFER, status=3)
    assert_stayed_cached(job)
    assert trees.contents(rig.base) == {"a": "x\n", "b": "x\n"}


def test_static_program_that_cannot_run_fails_as_usual(rig):
    need_built(rig, "copy_static")
    compare(rig, """cp $PROGRAMS/copy_static made; chmod -x made; ./made 2> /dev/null || echo $?
        head -c 5000 $PROGRAMS/copy_static > short; chmod +x short; { ./short || echo $?; } 2> /dev/null""", "deferred")


@pytest.mark.parametrize("writer", ["dd if=/dev/zero of=big bs=1M count=30", "sh -c 'cat ~/big > big'"])
def test_static_programs_file_outgrows_its_device(rig, writer):
    need("busybox")
    rig.mount(rig.ram, "tmpfs", "size=16m")
    assert_stayed_cached(rig.sea(f"head -c 30M /dev/zero > ~/big; busybox {writer}; busybox cmp big ~/big", DEFER))
    assert (rig.base / "big").read_bytes() == bytes(30 << 20)


def test_static_program_outlives_sea(rig):
    need("busybox")
    job = rig.start_sea("""echo early > f; busybox sh -c ': > $PAUSE; while [ -e $PAUSE ]; do sleep 0.02; done
        mkdir d; cp f d/g; mv d/g h; /bin/cat h; chmod +x h; ln h i; cat i'""", DEFER).reach_pause()
    rig.kill(rig.sea_processes())
    job.resume()
    wait_for(lambda: job.out == "early\nearly\n" and not rig.processes())
    rig.recover()
    assert trees.contents(rig.base) == {name: "early\n" for name in "fhi"}


@needs_root
def test_set_uid_program_below_a_static_one_keeps_its_privilege(rig):
    need("busybox")
    program = shutil.copy(shutil.which("id"), rig.home / "others-id")
    os.chown(program, OTHER_USER, GROUP)
    os.chmod(program, 0o4750)
    assert rig.sea("echo x > f; busybox sh -c '~/others-id -u; true'").out == f"{OTHER_USER}\n"


@pytest.mark.parametrize("program", ["copy_static", "copy_go"])
@each_debugger
def test_program_runs_under_a_debugger(rig, debugger, program):
    need(debugger.split()[0])
    need_built(rig, program)
    job = rig.sea(f"echo local > a; cached local; {debugger} $PROGRAMS/{program} a b", DEFER)
    assert trees.contents(rig.base) == {"a": "local\n", "b": "local\n"} and "SIGSYS" not in job.out


def test_container_runtime_gets_the_files_on_the_base(rig):
    need_built(rig, "copy_go")
    job = rig.sea("cp $PROGRAMS/copy_go ~/docker; echo local > a; ~/docker a b", DEFER)
    assert job.stats["stepped_aside_for"] == ["docker"]


@pytest.mark.parametrize("load", [
    'ctypes.CDLL(programs + "/librustix.so").open_file',
    'ctypes.CDLL(programs + "/librust.so", os.RTLD_LAZY | os.RTLD_DEEPBIND).open_file',
    'ctypes.CDLL("", handle=libc.dlmopen(ctypes.c_long(-1), (programs + "/librust.so").encode(), 2)).open_file',
    'ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)(libc.dlvsym(None, b"open", first_glibc))',
], ids=["inline", "deepbind", "dlmopen", "dlvsym"])
def test_library_is_served_on_a_thread_that_is_older_than_it(rig, load):
    job = rig.sea(GIVEN + python(f"""import concurrent.futures
libc, programs = ctypes.CDLL(None), os.environ["PROGRAMS"]
first_glibc = b"GLIBC_2.2.5" if os.uname().machine == "x86_64" else b"GLIBC_2.17"
libc.dlmopen.restype = libc.dlvsym.restype = ctypes.c_void_p
pool = concurrent.futures.ThreadPoolExecutor(1)
pool.submit(print, "started").result()
print(os.read(pool.submit({load}, b"given", 0).result(), 5), os.path.realpath("given") == os.getcwd() + "/given")
"""), DEFER)
    assert job.out == "started\nb'local' True\n"
    assert job.stats["stepped_aside_for"] == (["dlmopen"] if "dlmopen" in load and not IS_X86 else [])


@pytest.fixture(scope="module")
def go_programs(prefix):
    for name, options in ("static", []), ("dynamic", ["-buildmode=pie"]):
        if (prefix.programs / f"goroutines_{name}").exists():  # as in an emulated machine
            continue
        need("go")
        subprocess.run(["go", "build", *options, "-o", prefix.programs / f"goroutines_{name}", "goroutines.go"],
                       cwd=prefix.jobs, check=True, umask=0o022,
                       env={"PATH": "/usr/bin:/bin", "GOCACHE": prefix.root / "go-cache"})


@pytest.mark.parametrize("linking, mode", [
    pytest.param(linking, mode, marks=[] if (linking, mode) == ("static", "raced") else [pytest.mark.slow])
    for linking in ("static", "dynamic") for mode in MODES])
def test_random_calls_from_many_goroutines(rig, go_programs, linking, mode):
    assert_stayed_cached(compare(rig, f"goroutines_{linking}", mode))


def test_go_program_that_is_linked_to_glibc(rig):
    need("mlr")
    assert_stayed_cached(compare(rig, """mkdir new; cd new; { echo k,v; seq 50 | sed 's/.*/a&,&/'; } > t.csv
        mlr --csv --from t.csv put -q 'tee > "by-".($v % 3).".csv", $*'; mlr -I --csv head -n 2 t.csv
        mlr -n put 'end { print system("cat by-1.csv t.csv") }'""", "deferred"))


def test_trap_can_be_turned_off(rig):
    need("busybox")
    assert rig.sea("echo x > a; busybox cat a", env={"SEA_TRAP": "off"}).stats["stepped_aside_for"] == ["busybox"]
    assert rig.doctor(env={"SEA_TRAP": "off"})["trap"][0].startswith("no")
    assert "set it to on or off" in rig.start_sea("true", env={"SEA_TRAP": "maybe"}).wait(125).err
