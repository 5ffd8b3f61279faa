"""Sea steps aside for programs that the preload library cannot enter, so that their results are right."""
import os
import shutil

import pytest
import trees
from rig import DEFER, GROUP, OTHER_USER, need, needs_root, wait_for

pytestmark = pytest.mark.sanitize


def need_built(rig, program):
    if not (rig.prefix.programs / program).exists():
        pytest.skip(f"the toolchain cannot link {program}")


@pytest.mark.parametrize("program", ["copy_static", "copy_go", "copy_unmarked"])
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
