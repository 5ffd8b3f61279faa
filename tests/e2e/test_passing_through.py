"""A pass-through costs little more than having no Sea, keeps the copies of inputs, and says only what it knows."""
import shutil
import time
from pathlib import Path

import pytest
import trees
from comparison import compare, need_user_attributes
from rig import AT_ONCE, DEFER, FUNCTIONS, need, rule, wait_for
from test_random_calls import RANDOM_CALLS, SEEDS

PREFETCH = '[[rule]]\nglob = "in/*"\nprefetch = true\n'
BEGIN = "exec 9> >(aside -c ': > ~/begun; read -r || true'); aside=$!\n" \
        "until rm ~/begun 2> /dev/null; do sleep 0.01; done\n"
# Making a name has Sea look at once whether the pass-through has ended.
END = "exec 9>&-; wait $aside; mkdir probe; rmdir probe\n"


@pytest.fixture(autouse=True)
def aside(rig):
    """A shell for which Sea steps aside."""
    shutil.copy(shutil.which("bash"), rig.home / "aside")
    rig.env.update(SEA_STEP_ASIDE="aside", PATH=f"{rig.env['PATH']}:{rig.home}")


WORK = {
    "write": "for n in {1..40}; do echo $n > $n; done",
    "append": "for n in {1..40}; do echo $n >> log; done",
    "read": "cat {1..40} log > /dev/null; ls -l > /dev/null",
    "rename": "for n in {1..40}; do mv $n $n.done; done",
    "replace": """python3 -c 'import os
for n in range(40): open("new", "x").close(); os.replace("new", f"{n}.last")'""",
    "directories": "mkdir -p tree/{1..20}/below; ln -s x tree/link; cp -a tree copy",
    "remove": "rm -r *",
}


def test_base_gets_hardly_more_requests_than_without_sea(rig):
    slow = rig.make_slow()
    script = BEGIN + "pause\n" + "".join(f"{work}\npause\n" for work in WORK.values())

    def requests(job):
        counts = {}
        for name in WORK:
            job.reach_pause()
            before = slow["requests"]
            job.resume().reach_pause()
            counts[name] = slow["requests"] - before
        job.resume().wait()
        return counts

    # Names expire from the client's cache after a second, so a busy machine adds requests to either side.
    for _ in range(3):
        plain = requests(rig.start(["bash", "-ec", FUNCTIONS + script]))
        ratios = {name: count / plain[name] for name, count in requests(rig.start_sea(script)).items()}
        if max(ratios.values()) <= 1.1:
            return
    pytest.fail(str(ratios))


def test_calls_give_the_same_answers_on_names_that_the_view_has_not_seen(rig):
    rig.shell("mkfifo ~/order ~/obeyed")
    rig.start(["bash", "-c", "while :; do . ~/order; : > ~/obeyed; done"])  # outside the run
    compare(rig, "echo x > local\n" + BEGIN + """
        echo 'for n in {a..k}; do echo $n > $n; done; mkdir -p empty full/below shut/d; ln -s target link
            ln j twin' > ~/order; cat ~/obeyed
        try() { "$@" 2>&1 && echo done || true; }
        call() { try python3 -c "import os
try: os.$1
except OSError as error: print(error)"; }
        try mkdir a; try ln -s x b; try ln c d; try mkfifo e; try rmdir full; try rmdir f; try rm missing
        call 'open("f", os.O_CREAT | os.O_EXCL)'; call 'rename("g", "h")'; call 'rename("i", "empty")'
        call 'rename("empty", "full")'; call 'rename("j", "twin")'; echo through > link
        chmod a-w shut; try mkdir shut/d; try mkdir shut/e; call 'unlink("shut/d")'; chmod u+w shut; try rm -r shut
        """ + END + "ls; cat h target", "deferred")


@pytest.mark.parametrize("visits", [BEGIN, "while aside -c 'sleep 0.02'; do sleep 0.02; done & trap 'kill $!' EXIT\n"],
                         ids=["throughout", "on-and-off"])
@pytest.mark.parametrize("seed", SEEDS[::4])
def test_random_calls_have_the_same_outcomes(rig, seed, visits):
    need_user_attributes(rig.base)
    compare(rig, f"echo x > local\n{visits}{RANDOM_CALLS} {seed} 1200", "deferred")


@pytest.mark.parametrize("replace", ["echo new > next; mv -f next $1", "echo new > $1",
                                     """echo new > next; python3 -c 'import os; os.rename("next", "input")'"""])
def test_input_that_is_replaced_in_a_pass_through_is_still_protected(rig, replace):
    rig.put("input", "old")
    job = rig.start_sea(f"set input\n{BEGIN}{replace}\n{END}cp input output; cached new; rm input; pause",
                        AT_ONCE + rule("output", "defer")).reach_pause()
    rig.kill_everything()
    assert trees.holds(rig.base / "input", "new\n") or trees.holds(rig.base / "output", "new\n"), job.err


def test_scratch_that_is_made_in_a_pass_through_goes_and_what_the_base_had_stays(rig):
    rig.put("given.tmp", "old")
    rig.start_sea(BEGIN + "echo a > made.tmp; echo b > b.tmp; mv b.tmp moved.tmp; echo new > c; mv c given.tmp",
                  rule("*.tmp", "scratch")).wait()
    assert trees.contents(rig.base) == {"given.tmp": "new\n"}


def start_with_copies(rig, script, count):
    # A file that has only just changed could change again within one tick of its clock, and so loses its copy.
    time.sleep(0.05)
    job = rig.start_sea("pause\n" + script, PREFETCH).reach_pause()
    wait_for(lambda: [run["files_prefetched"] for run in rig.status()] == [count])
    return job.resume()


# Only a process outside the run can tell that a descriptor is a tier's.
FROM_COPY = "from_copy() { exec 200< $1; pause; exec 200<&-; }\n"


def holds_a_copy(rig, job):
    job.reach_pause()
    found = any(Path(f"/proc/{pid}/fd/200").resolve().is_relative_to(rig.ram) for pid in rig.processes())
    job.resume()
    return found


def test_copies_outlast_it_and_serve_during_it_if_the_job_cannot_write_their_files(rig):
    rig.make_slow()
    for name in ("used", "unused", "fixed"):
        rig.put(f"in/{name}", name + "\n")
    (rig.backing / "in/fixed").chmod(0o444)
    job = start_with_copies(rig, FROM_COPY + f"""cat in/used\n{BEGIN} from_copy in/fixed; from_copy in/used\n{END}
        from_copy in/fixed; from_copy in/used; from_copy in/unused""", 3)
    assert [holds_a_copy(rig, job) for _ in range(5)] == [True, False, True, True, True]
    assert job.wait().stats["files_prefetched"] == 3


@pytest.mark.sanitize
def test_copy_never_hides_what_an_unintercepted_process_did(rig):
    for name in ("open", "rewritten", "disguised", "replaced", "removed", "mode"):
        rig.put(f"in/{name}", "old\n")
    rig.put("change.py", """import os
os.chdir("in")
before = os.stat("disguised")
for name in ("open", "rewritten", "disguised", "next"):
    with open(os.open(name, os.O_WRONLY | os.O_CREAT, 0o644), "w") as file:
        file.write("new")
os.utime("disguised", ns=(before.st_atime_ns, before.st_mtime_ns))
os.rename("next", "replaced")
os.remove("removed")
os.chmod("mode", 0o600)
""")
    job = start_with_copies(rig, f"""exec 3< in/open; cat in/* > /dev/null\n{BEGIN} pause; cat <&3\n{END}
        ls in; cd in; cat rewritten disguised replaced; stat -c %a mode""", 6).reach_pause()
    rig.run(["python3", "change.py"])  # outside the run, so that the view hears of none of it
    assert job.resume().wait().out.split() == ["new", "disguised", "mode", "open", "replaced", "rewritten",
                                               "new", "new", "new600"]


@pytest.mark.sanitize
def test_each_program_is_named_once_as_it_starts(rig):
    shutil.copy(rig.home / "aside", rig.home / "second")
    job = rig.start_sea("echo x > f; aside -c :\n" + BEGIN + "second -c :; second -c :; pause", DEFER,
                        env={"SEA_STEP_ASIDE": "aside,second"}).reach_pause()
    lines = [line for line in job.err.splitlines() if "stepping aside" in line]
    assert [line.split()[5] for line in lines] == ["aside:", "second:"] and "SEA_STEP_ASIDE" in lines[0]
    assert job.resume().finish().stats["stepped_aside_for"] == ["aside", "second"]


def test_removed_file_is_not_called_a_lost_write(rig):
    rig.make_slow()
    job = rig.start_sea("aside -c 'for n in {1..5}; do echo x > c; rm c; done'").wait()
    assert "lost" not in job.err and "sync" not in job.err


def test_error_that_names_no_file_is_passed_on_as_such(rig):
    need("strace")
    job = rig.start_sea("aside -c 'echo x > c'", env={"SEA_ENGINE": "threads", **rig.under_ptrace}, launcher=[
        "strace", "-f", "-o", rig.home / "calls", "-e", "trace=syncfs", "-e", "inject=syncfs:error=EIO"]).wait()
    assert "Input/output error. The file system does not say which file" in job.err and "lost" not in job.err


def test_descriptor_that_an_unintercepted_process_hands_on_still_writes_to_the_jobs_file(rig):
    rig.pass_through_for_busybox()
    rig.put("in/f", "old\n")
    job = rig.sea("""echo early > e; mkfifo ~/go ~/done; cat in/f
        busybox sh -c 'exec 3>> in/f; bash -c "echo > ~/done; read < ~/go; echo more >&3; echo > ~/done" &'
        read < ~/done; until echo probe > p && in_tier probe; do rm p; sleep 0.05; done
        cat in/f; echo new > in/f; echo > ~/go; read < ~/done; cat in/f""", DEFER + PREFETCH)
    assert job.out == "old\nold\nnew\nmore\n" and (rig.base / "in/f").read_text() == "new\nmore\n"
