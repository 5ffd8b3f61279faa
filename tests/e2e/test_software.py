"""Software starts from copies, wherever it is installed, and cannot tell."""
import pytest
from rig import DEFER, need, need_trap, wait_for

MODULES = 60
IMPORT = "python3 -c 'import package; print(package.total, package.__file__)'"
LIBRARY = """#define _GNU_SOURCE
#include <dlfcn.h>
int inner(void);
const char* where(void) { Dl_info info; dladdr((void*)inner, &info); return info.dli_fname; }
"""


def put_package(rig, compiled=True):
    for n in range(MODULES):
        rig.put(f"env/package/m{n}.py", f"value = {n}\n")
        rig.put(f"env/package/unused{n}.py", "raise SystemExit(1)\n")
    names = [f"m{n}" for n in range(MODULES)]
    rig.put("env/package/__init__.py", f"from . import ({', '.join(names)})\n"
                                       f"total = {' + '.join(name + '.value' for name in names)}\n")
    if compiled:
        rig.shell("python3 -m compileall -q env", cwd=rig.backing)
    return f"{sum(range(MODULES))} {rig.base}/env/package/__init__.py\n"


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("inside", [True, False])
def test_imports_are_fetched_ahead_and_nothing_else(rig, inside, compiled):
    rig.make_slow(2000)
    expected = put_package(rig, compiled)
    job = rig.start_sea(f"PYTHONPATH={rig.base}/env {IMPORT}", cwd=rig.base if inside else rig.outside).wait()
    assert job.out == expected and job.stats["software_trees"] == ([] if inside else [f"{rig.base}/env"])
    assert job.stats["prefetched_files_used"] > MODULES / 2 and job.stats["files_prefetched"] <= 2 * MODULES + 2


@pytest.mark.parametrize("variable", ["CONDA_PREFIX", "VIRTUAL_ENV", "R_LIBS", "R_LIBS_USER", "JULIA_DEPOT_PATH",
                                      "MODULEPATH"])
def test_directory_that_a_variable_names_is_a_tree(rig, variable):
    rig.make_slow()
    rig.put("env/lib/code.jl", "1\n")
    job = rig.start_sea(f"{variable}={rig.base}/env cat {rig.base}/env/lib/code.jl", cwd=rig.outside).wait()
    assert job.out == "1\n" and job.stats["software_trees"] == [f"{rig.base}/env"]


def test_new_virtual_environment_is_used_before_the_base_has_it(rig):
    need_trap(rig)
    slow = rig.make_slow()
    script = """python3 -m venv --without-pip env; echo 'value = 7' > $(echo env/lib/*/site-packages)/made.py
                env/bin/python -c 'import made, sys; print(made.value, sys.prefix)'; pause"""
    job = rig.start_sea(script, DEFER, tiers=[rig.disk]).reach_pause()
    assert job.out == f"7 {rig.base}/env\n" and slow["creates"] == 0
    job.resume().finish()
    assert rig.shell("env/bin/python -c 'import made; print(made.value)'").out == "7\n"


@pytest.mark.sanitize
def test_second_run_fetches_what_the_first_started_with_before_it_is_asked(rig):
    rig.make_slow(200)
    expected = put_package(rig)
    script = f"pause; PYTHONPATH={rig.base}/env {IMPORT}"
    rig.start_sea(script, cwd=rig.outside).reach_pause().resume().wait()
    before = rig.slow["requests"]
    job = rig.start_sea(script, cwd=rig.outside).reach_pause()
    wait_for(lambda: rig.slow["requests"] >= before + MODULES)
    assert job.resume().wait().out == expected


def test_writing_in_a_software_tree_goes_straight_there(rig):
    rig.make_slow()
    rig.put("env/old.py", "value = 1\n")
    script = """cd "$PYTHONPATH"; python3 -c 'import old'; echo value = 2 > old.py; mkdir new; echo x >> new/log
                echo y > "$OUTSIDE/f"; mv "$OUTSIDE/f" new/f; pause; python3 -c 'import old; print(old.value)'"""
    job = rig.start_sea(script, cwd=rig.outside, env={"PYTHONPATH": f"{rig.base}/env"}).reach_pause()
    assert [(rig.backing / "env" / name).read_text() for name in ("old.py", "new/log", "new/f")] == [
        "value = 2\n", "x\n", "y\n"]
    assert job.resume().wait().out == "2\n" and job.stats["software_trees"]


@pytest.mark.parametrize("inside", [True, False])
def test_status_of_a_listed_directory_is_its_own_and_follows_the_job(rig, inside):
    rig.make_slow()
    rig.put("env/old.py", "value = 1\n")
    program = """import os
env = os.environ["PYTHONPATH"]
import old
os.listdir(env)
before = os.stat(env)
print(before.st_blksize, before.st_blocks, before.st_mtime_ns)
os.mkdir(env + "/new")
assert os.stat(env).st_mtime_ns > before.st_mtime_ns and os.stat(env).st_nlink == before.st_nlink + 1"""
    plain = (rig.base / "env").stat()
    job = rig.start_sea(["python3", "-B", "-c", program], cwd=rig.base if inside else rig.outside,
                        env={"PYTHONPATH": f"{rig.base}/env"}).wait()
    assert job.out == f"{plain.st_blksize} {plain.st_blocks} {plain.st_mtime_ns}\n"


def test_killed_run_with_a_software_tree_is_recovered(rig):
    rig.make_slow()
    put_package(rig, compiled=False)
    job = rig.start_sea(f"PYTHONPATH={rig.base}/env {IMPORT} > out; pause", cwd=rig.outside).reach_pause()
    rig.kill_everything()
    job.process.wait()
    rig.recover()
    assert (rig.outside / "out").read_text().startswith(str(sum(range(MODULES)))) and not rig.tier_litter()


def test_library_is_loaded_from_its_copy_under_its_own_path_and_only_once(rig):
    need("cc")
    need_trap(rig)
    rig.make_slow()
    rig.put("lib/outer.c", LIBRARY)
    rig.put("lib/inner.c", "int calls; int inner(void) { return ++calls; }")
    rig.shell("""cd lib; cc -shared -fPIC inner.c -o libinner.so
                 cc -shared -fPIC outer.c -o libouter.so -L. -linner -Wl,-rpath,'$ORIGIN'""", cwd=rig.backing)
    script = """LD_PRELOAD="$LD_PRELOAD:$1" python3 -c 'import ctypes, os
outer = ctypes.CDLL(os.path.abspath("lib/libouter.so")); outer.where.restype = ctypes.c_char_p
print(outer.where().decode(), outer.inner(), ctypes.CDLL("./lib/../lib/libinner.so").inner())'"""
    for preloaded in ("", f"{rig.base}/lib/libinner.so"):
        job = rig.start_sea(["bash", "-c", script, "-", preloaded], tiers=[rig.disk]).wait()
        assert job.out == f"{rig.base}/lib/libinner.so 1 2\n" and job.stats["copies_opened"] >= 2


def test_second_run_fetches_only_the_parts_of_a_large_library_that_the_first_used(rig):
    need("cc")
    need_trap(rig)
    slow = rig.make_slow()
    rig.put("big.c", "const char bulk[40 << 20] = {1}; int middle(int at) { return bulk[at]; }")
    rig.shell("cc -shared -fPIC big.c -o libbig.so", cwd=rig.backing)
    job = ["python3", "-c", "import ctypes, time; time.sleep(0.5); ctypes.CDLL('./libbig.so').middle(20 << 20)"]
    rig.start_sea(job).wait()
    rig.shell("dd if=libbig.so iflag=nocache count=0 status=none")
    before = slow["bytes_read"]
    second = rig.start_sea(job).wait()
    assert second.stats["saved"]["ranges"]["files"] == 1 and slow["bytes_read"] - before < 20 << 20


TREE_CHANGES = {
    "moved-into-the-base": 'mv build/lib "$OUTSIDE/lib"; cat "$OUTSIDE/lib/a.py"',
    "parent-moved": "mv build old; cat old/lib/a.py",
    "removed": "rm -r build",
    "replaced": "rm build/lib/a.py; mkdir stage; mv -T stage build/lib",
    "relinked-by-another-node": "pause; sleep 3",
}


@pytest.mark.parametrize("change", TREE_CHANGES)
def test_tree_can_be_moved_or_removed_and_the_run_goes_on_caching(rig, change):
    rig.make_slow()
    rig.put("build/lib/a.py", "old\n")
    script = f"""cd {rig.base}; cat build/lib/a.py; {TREE_CHANGES[change]}
                 mkdir -p build/lib; echo new > build/lib/b.py; cat build/lib/b.py; echo x > "$OUTSIDE/late" """
    job = rig.start_sea(script, cwd=rig.outside, env={"PYTHONPATH": f"{rig.base}/build/lib"})
    if "pause" in script:
        job.reach_pause()
        rig.shell("mv build/lib build/v1; mkdir build/v2; ln -s v2 build/lib")
        job.resume()
    assert job.wait().out.endswith("old\nnew\n") and job.stats["software_trees"]
    assert job.stats["files_created"] >= 1 and (rig.backing / "build/lib/b.py").read_text() == "new\n"


def test_data_on_a_search_path_is_read_afresh_and_so_is_code_that_was_already_open_to_write(rig):
    rig.make_slow()
    rig.put("project/counter", "1\n")
    rig.put("project/made.py", "old\n")
    script = f"""cd {rig.base}/project; exec 3>> made.py; export PYTHONPATH=$PWD
                 cat counter made.py; pause; echo new >&3; cat counter made.py"""
    job = rig.start_sea(script, cwd=rig.outside).reach_pause()
    rig.shell("echo 2 > project/counter")
    assert job.resume().wait().out == "1\nold\n2\nold\nnew\n" and job.stats["software_trees"]
