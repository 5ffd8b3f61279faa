"""What libc, the loader and the kernel do to files by themselves, and the calls that only newer systems have."""
import os
import platform
import resource
import subprocess
from pathlib import Path

import pytest
import trees
from comparison import compare
from rig import DEFER, need

# Each script in same/, and the programs and files that it needs.
SCRIPTS = {
    "allocation": [],
    "libc_opens": ["gencat", "/usr/share/zoneinfo/Asia/Tokyo", "/usr/lib/locale/C.utf8"],
    "loader_search": ["cc"],
    "openat2": [],
    "proc_links": ["flock"],
    "sanitizers": ["cc"],
    "text_busy": [],
    "ulimits": ["prlimit"],
    "written_by_libc": ["cc"],
}
QUICK = {(name, "deferred") for name in SCRIPTS} | {("text_busy", "raced"), ("allocation", "tiny")}


@pytest.mark.parametrize("name, mode", [
    pytest.param(name, mode, marks=[] if (name, mode) in QUICK else [pytest.mark.slow])
    for name in SCRIPTS for mode in ("default", "deferred", "raced", "tiny")])
def test_script_gives_the_same_results(rig, name, mode):
    need(*(each for each in SCRIPTS[name] if "/" not in each))
    for path in SCRIPTS[name]:
        if "/" in path and not os.path.exists(path):
            pytest.skip(f"{path} is not installed")
    if name == "sanitizers" and not (rig.prefix.programs / "copy_asan").exists():
        pytest.skip("the toolchain cannot link AddressSanitizer")
    compare(rig, f"bash -e {rig.prefix.same}/{name}.sh", mode)


def test_open_file_cannot_run_while_another_is_moving_and_a_moved_one_can(rig):
    script = """exec 3> moved 4< moved; sleep 60 3>&- & head -c 2M /dev/zero | cat /bin/true - >&3; exec 3>&- 4<&-
        chmod +x moved; ./moved; cp /bin/true open; exec 3>> open; ./open 2> /dev/null || echo $?; kill $!"""
    assert rig.sea(script, DEFER, tiers=[f"{rig.ram}:1M", rig.disk]).out == "126\n"


def build(rig, name, source, *options):
    need("cc")
    subprocess.run(["cc", "-w", "-x", "c", "-", "-x", "none", "-o", rig.home / name, *options],
                   input=source, text=True, check=True)


def test_variables_that_name_nothing_of_the_jobs_cost_nothing(rig):
    job = rig.start_sea("""mkdir new; echo x > new/f; cd new
        TZ=Asia/Tokyo LD_LIBRARY_PATH=/nowhere: NLSPATH=%N LOCPATH=/usr/lib/locale date; pause""", DEFER).reach_pause()
    assert not os.listdir(rig.base)
    assert job.resume().finish().stats["stepped_aside_for"] == []


def need_core_dumps():
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if not pattern.startswith("core") or "/" in pattern or resource.getrlimit(resource.RLIMIT_CORE)[1] == 0:
        pytest.skip("this system writes no core dumps in the working directory")


@pytest.mark.parametrize("directory", ["new", "."])
@pytest.mark.parametrize("crash", [
    "{0} || true",
    """python3 -c 'import os; os.system("exec {0}")'""",
    """python3 -c 'import os; os.waitid(os.P_PID, os.spawnlp(os.P_NOWAIT, "{0}", "c"), os.WEXITED)'""",
], ids=["wait", "system", "waitid"])
def test_core_dump_is_seen_at_once_and_saved(rig, directory, crash):
    need_core_dumps()
    build(rig, "crash", "int main(void) { abort(); }")
    crash = crash.format(rig.home / "crash")
    job = rig.sea(f"""ulimit -c hard; mkdir new; echo x > new/f; cd {directory}; ls > /dev/null
        {crash}; head -c 4 core* | tail -c 3; rm core*; {crash}; {crash}; cat core* > ~/seen""", DEFER)
    assert job.out == "ELF" and "SEA_STEP_ASIDE" not in job.err
    assert b"".join(path.read_bytes() for path in sorted((rig.base / directory).glob("core*"))) == \
        (rig.home / "seen").read_bytes()


def test_core_dump_of_the_job_itself_is_saved(rig):
    need_core_dumps()
    build(rig, "crash", "int main(void) { abort(); }")
    job = rig.sea("ulimit -c hard; mkdir new; echo x > new/f; cd new; exec ~/crash", DEFER, status=134)
    assert [path.read_bytes()[:4] for path in rig.base.glob("new/core*")] == [b"\x7fELF"]
    assert "SEA_STEP_ASIDE" not in job.err and not rig.tier_litter()


def test_socket_from_an_unnoticed_program_does_not_fail_the_run(rig):
    number = {"x86_64": 49, "aarch64": 200}[platform.machine()]
    rig.sea(f"""mkdir new; echo x > new/f; cd new; python3 -c 'import ctypes, socket
s = socket.socket(socket.AF_UNIX)
assert ctypes.CDLL(None).syscall({number}, s.fileno(), b"\\1\\0s", 4) == 0'""", DEFER)
    assert (rig.base / "new/s").is_socket()


ASKS_FOR_RING = """#include <stdio.h>
#include <unistd.h>
int main(void) { char parameters[120] = {0}; printf("%s %d\\n", MARK, syscall(425, 256, parameters) >= 0); }"""


def need_rings(rig):
    if "yes" not in rig.doctor()["io_uring"][0].split(":")[0]:
        pytest.skip("this kernel refuses io_uring")


@pytest.mark.parametrize("mark, gets_ring", [("UV_USE_IO_URING", False), ("other", True)])
def test_only_libuv_is_refused_a_ring(rig, mark, gets_ring):
    need_rings(rig)
    build(rig, "asks", ASKS_FOR_RING, f'-DMARK="{mark}"')
    job = rig.sea("echo x > f; ~/asks", DEFER)
    assert job.out == f"{mark} {gets_ring:d}\n" and job.stats["stepped_aside_for"] == ["asks"] * gets_ring


def test_node_is_cached(rig):
    need("node")
    job = rig.sea("""echo local > a; node -e 'require("fs").promises.rename("a", "b")'; cat b""", DEFER,
                  env={"UV_USE_IO_URING": "1"})
    assert job.out == "local\n" and job.stats["stepped_aside_for"] == []


def test_fio_writes_and_verifies_through_its_ring(rig):
    need("fio")
    need_rings(rig)
    job = rig.sea("""mkdir new; echo x > new/other; fio --name=new/f --filename=new/f --size=2M --ioengine=io_uring \\
        --iodepth=64 --rw=randwrite --verify=crc32c --verify_state_save=0 > /dev/null; cat new/f > ~/seen""", DEFER)
    assert (rig.base / "new/f").read_bytes() == (rig.home / "seen").read_bytes() != b""
    assert job.stats["stepped_aside_for"] == ["fio"]


NEWER = ["pidfd_spawn", "pidfd_spawnp", "openat2"]


def test_program_that_asks_for_a_newer_function_gets_glibcs_answer(rig):
    source = "#include <dlfcn.h>\n#include <stdio.h>\n" + "".join(
        f"extern void {name}(void) __attribute__((weak));\n" for name in NEWER) + "int main(void) {\n" + "".join(
        f'printf("%d %d %d\\n", !{name}, !dlsym(0, "{name}"), !dlsym(dlopen(0, RTLD_LAZY), "{name}"));\n'
        for name in NEWER) + "}"
    build(rig, "asks", source, "-ldl")
    assert rig.sea("echo x > f; ~/asks").out == rig.shell("~/asks").out


def build_for_newer_glibc(rig, name, source, version, functions):
    """Links a program to functions that glibc has in `version`. Where it is older, a library has their likenesses."""
    (rig.home / "versions").write_text(f"{version} {{ {'; '.join(functions)}; }};")
    likenesses = "".join(f"int {function}(void) {{ return 38; }}" for function in functions)
    build(rig, "libnewer.so", likenesses, "-shared", "-fPIC", f"-Wl,--version-script={rig.home}/versions")
    build(rig, name, source, "-lc", rig.home / "libnewer.so")


def test_pidfd_spawn_starts_a_new_program_in_a_new_directory(rig):
    build_for_newer_glibc(rig, "spawns", """#define _GNU_SOURCE
        #include <fcntl.h>
        #include <spawn.h>
        #include <stdio.h>
        #include <sys/wait.h>
        int main(void) {
          char* words[] = {"cat", "new/in", 0};
          posix_spawn_file_actions_t actions;
          posix_spawn_file_actions_init(&actions);
          posix_spawn_file_actions_addopen(&actions, 1, "new/out", O_WRONLY | O_CREAT | O_TRUNC, 0644);
          int child = -1;
          siginfo_t ended;
          if (pidfd_spawn(&child, "new/none", 0, 0, words, words + 2) != 2 || dup(0) != 3) return 1;
          if (pidfd_spawn(&child, "new/cat", &actions, 0, words, words + 2)) return 2;
          if (waitid(3, child, &ended, WEXITED)) return 3;
          words[1] = "new/out";
          return pidfd_spawnp(&child, "cat", 0, 0, words, words + 2) || waitid(3, child, &ended, WEXITED);
        }""", "GLIBC_2.39", ["pidfd_spawn", "pidfd_spawnp"])
    job = rig.sea("mkdir new; echo local > new/in; cp /bin/cat new; ~/spawns", DEFER)
    assert job.out == "local\n" and job.stats["stepped_aside_for"] == []


def test_openat2_function_opens_the_jobs_files(rig):
    build_for_newer_glibc(rig, "opens", """int main(void) {
          unsigned long how[] = {0, 0, 8};
          char text[9];
          return write(1, text, read(openat2(-100, "new/f", how, sizeof how), text, sizeof text)) < 0;
        }""", "GLIBC_2.43", ["openat2"])
    job = rig.sea("mkdir new; echo local > new/f; ~/opens", DEFER)
    assert job.out == "local\n" and trees.contents(rig.base) == {"new/f": "local\n"}
