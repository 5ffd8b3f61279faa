"""Kinds of fault that similar tools have had.

Three more kinds have files of their own: a missed entry point (test_entry_points.py, test_exports.py), a hidden
failure (test_failing_base.py, test_death.py) and a full tier (test_room.py).
"""
import ctypes.util
import os

import pytest
import trees
from comparison import compare
from rig import AT_ONCE, DEFER, RACED, wait_for

# Start-up and chaining.

ORDERS = ['"$OTHER:$LD_PRELOAD"', '"$LD_PRELOAD $OTHER"', '"$OTHER"']
ORDER_NAMES = ["before", "after", "instead"]


@pytest.mark.parametrize("preload", ORDERS, ids=ORDER_NAMES)
def test_another_preload_library_works_beside_ours(rig, preload):
    job = rig.sea(f"echo local > a; cached local; LD_PRELOAD={preload} INTERPOSER_NEEDS=a copy_plain a b; cat b", DEFER,
                  env={"OTHER": str(rig.prefix.programs / "libinterposer.so")})
    assert job.out.splitlines()[-1] == "local"
    if preload != ORDERS[1]:
        assert job.out == "interposer saw a\ninterposer saw b\nlocal\n"


def test_users_own_preload_library_is_kept_and_sees_the_jobs_paths(rig):
    job = rig.sea("echo local > a; cached local; copy_plain a b", DEFER,
                  launcher=["env", f"LD_PRELOAD={rig.prefix.programs}/libinterposer.so"])
    assert "interposer saw a\ninterposer saw b\n" in job.out
    assert trees.contents(rig.base) == {"a": "local\n", "b": "local\n"}


@pytest.mark.parametrize("preload", ORDERS[:2], ids=ORDER_NAMES[:2])
def test_another_allocator_works_beside_ours(rig, preload):
    found = filter(None, map(ctypes.util.find_library, ["jemalloc", "tcmalloc_minimal", "tbbmalloc_proxy"]))
    allocator = next(found, None) or pytest.skip("none of jemalloc, tcmalloc and tbbmalloc is installed")
    compare(rig, f"LD_PRELOAD={preload} bash {rig.prefix.same}/symlinks.sh", "deferred", env={"OTHER": allocator})


def test_program_built_with_address_sanitizer_runs_as_the_job(rig):
    if not (rig.prefix.programs / "copy_asan").exists():
        pytest.skip("the toolchain has no AddressSanitizer")
    job = rig.sea("echo local > a; copy_asan a b; cat b", DEFER)
    assert job.out == "local\n" and job.stats["files_created"] == 2


def test_library_does_nothing_once_its_run_is_over(rig):
    variables = rig.sea('echo x > f; echo "$LD_PRELOAD"; echo "$SEA_RUN"').out.splitlines()
    job = rig.shell("echo y > g; cat f g", env=dict(zip(["LD_PRELOAD", "SEA_RUN"], variables)))
    assert (job.out, job.err) == ("x\ny\n", "") and trees.files_in(rig.base) == ["f", "g"]


# A local path leaks.

@pytest.mark.parametrize("mode", ["deferred", "raced"])
def test_no_program_learns_a_tiers_path(rig, mode):
    job = compare(rig, r"""
        mkdir -p new/bin; cd new; echo x > f; exec 7< f 8< bin; cp /bin/readlink bin/
        printf '#!/bin/bash\necho "$0" "$(realpath "$0")"\n' > bin/script; chmod +x bin/script
        bin/script; PATH=$PWD/bin:$PATH script; bin/readlink /proc/self/exe /proc/self/cwd /dev/fd/7 /proc/self/fd/8
        realpath f /dev/fd/7 /proc/self/cwd/f; /bin/pwd -P; env -u PWD sh -c 'echo "$PWD"'; df --output=target . f
        find /proc/self/fd/ -name '[78]' -printf '%l\n'
        python3 -c 'import os; print(os.getcwd(), os.path.realpath("/dev/fd/7"))'""", mode)
    assert str(rig.ram) not in job.out


# A flush races with the job.

@pytest.mark.sanitize
@pytest.mark.parametrize("change", [
    "echo newer > next; mv next d/f", "mv d/f d/g", "rm d/f", "mv d/f d/g; rm d/g", "rm d/f; echo reborn > d/f",
    "mv d e", "rm -r d", "rm -r d; echo file > d", "echo more >> d/f", "echo short > d/f", "ln d/f twin; rm d/f",
    "chmod 400 d/f; touch -d @1000 d/f", "printf X | dd of=d/f conv=notrunc status=none",
])
def test_change_during_a_files_flush_is_what_the_base_ends_with(rig, change):
    first = "mkdir d; seq 500000 > d/f"
    look = "find . -type f | sort | xargs -r cksum"
    expected = rig.shell(f"{first}; {change}; {look}", cwd=rig.outside).out
    slow = rig.make_slow(0, 10)
    job = rig.start_sea(f"{first}; pause; {change}; {look}", RACED).reach_pause()
    wait_for(lambda: slow["bytes_written"] > 0)
    assert job.resume().finish().out == expected
    assert trees.snapshot(rig.backing) == trees.snapshot(rig.outside)


@pytest.mark.sanitize
def test_file_that_is_written_through_many_checkpoints_arrives_whole(rig):
    rig.make_slow(500)
    job = rig.start_sea("""
        exec 3> log; n=0; until [ -e ~/stop ]; do echo $((n += 1)) >&3; sleep 0.005; done
        mv log final; echo $((n += 1)) >&3; echo $n""", AT_ONCE + 'checkpoint = "20ms"\n')
    versions = set()
    wait_for(lambda: versions.add(os.path.exists(rig.backing / "log") and (rig.backing / "log").read_text())
             or len(versions) > 5)
    (rig.home / "stop").touch()
    expected = "".join(f"{n}\n" for n in range(1, int(job.finish().out) + 1))
    assert trees.contents(rig.backing) == {"final": expected}
    assert all(expected.startswith(version) for version in versions if version)


# The seam shows.

def test_no_rename_or_link_inside_the_base_crosses_a_device(rig):
    rig.put("old/given", "")
    job = rig.sea("""
        mkdir new; echo x > new/memory; yes | head -c 2M > new/disk
        python3 -c 'import os
for path in ["old/given", "new/memory", "new/disk"]:
    for directory in ["old", "new", "."]:
        os.link(path, directory + "/link"), os.rename(directory + "/link", "link2"), os.unlink("link2")
        os.rename(path, directory + "/away"), os.rename(directory + "/away", path)
os.rename("new", "old/new"), os.rename("old", "renamed")'
        find . -printf '%D\\n' | sort -u""", DEFER, tiers=[f"{rig.ram}:1M", rig.disk])
    assert job.out == f"{rig.base.stat().st_dev}\n"
    assert trees.files_in(rig.base) == ["renamed/given", "renamed/new/disk", "renamed/new/memory"]


def test_whole_tree_keeps_its_identity_through_flush_and_eviction(rig):
    rig.make_slow()
    job = rig.sea("""
        look() { find top -printf '%p %D %i %T@ %m\\n' | sort | tr '\\n' ' '; echo; }
        mkdir -p top/d; echo travels > top/d/f; ln -s d/f top/link; ln top/d/f top/twin; look; cached travels
        sea flush; look; copy_go top/twin /dev/null; look""", DEFER)
    assert len(job.out.splitlines()) == 3 and len(set(job.out.splitlines())) == 1, job.out


def test_deleted_open_file_keeps_its_identity_however_many_follow_it(rig):
    job = rig.sea("""python3 -c 'import os, tempfile
held = [tempfile.TemporaryFile(dir="."), open("named", "w")]
before = [os.fstat(file.fileno()) for file in held]
os.unlink("named")
for _ in range(6000):
    tempfile.TemporaryFile(dir=".").close(), open("other", "w").close(), os.unlink("other")
print([os.path.samestat(os.fstat(file.fileno()), old) for file, old in zip(held, before)])'""")
    assert job.out == "[True, True]\n"


def test_rename_between_two_names_of_one_file_needs_no_permission(rig):
    rig.put("shut/file", "given")
    job = rig.sea("""echo local > new; ln shut/file twin; chmod 555 shut
        python3 -c 'import os; os.rename("twin", "shut/file"); os.rename("shut/file", "twin")'; cat twin shut/file""")
    assert job.out == "givengiven"
