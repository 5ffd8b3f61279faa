"""Sea keeps ahead of a job that goes through a tree, wastes little, and changes nothing that the job sees."""
import os
import shutil

import pytest
import trees
from rig import rule

FILES = [f"t/sub-{subject}/{part}/{number}.{suffix}" for subject in range(8) for part in ("anat", "func")
         for number in range(4) for suffix in ("json", "tsv", "txt")]


def make_tree(rig, latency_us=1000, options=()):
    rig.make_slow(latency_us, options=options)
    for name in FILES:
        os.utime(rig.put(name, name + "\n"), (1e9, 1e9))


@pytest.mark.sanitize
@pytest.mark.parametrize("is_old", ["os.stat(name).st_mode & 0o77 != 0", "open(name).read() == name + '\\n'"],
                         ids=["stat", "read"])
def test_job_that_names_its_files_in_order_finds_those_of_the_next_subject_ready(rig, is_old):
    """The job changes each subject's files behind Sea's back, so only what Sea has got ahead of it is still old."""
    make_tree(rig)
    program = f"""import itertools, os, time
for subject, group in itertools.groupby({sorted(FILES)}, lambda name: name.split("/")[1]):
    names = list(group)
    for path in (os.environ["BACKING"] + "/" + name for name in names):
        os.chmod(path, 0o600)
        with open(path, "r+") as file: file.write("new")
    for name in names:
        print({is_old})
        time.sleep(0.005)"""
    job = rig.start_sea(["python3", "-I", "-c", program], arguments=["--stable", rig.base]).wait()
    assert "True" in job.out


def test_task_that_reads_one_subject_fetches_nothing_of_the_others(rig):
    make_tree(rig)
    job = rig.start_sea("""ls t > /dev/null; grep -rq nothing t/sub-3 || sleep 0.3
                           cached 't/sub-3.*'; in_tier 't/sub-[^3].*' || echo none""")
    assert job.wait().out == "none\n"


@pytest.mark.sanitize
@pytest.mark.parametrize("change", [
    "os.rename(name, name + '.old')", "os.remove(name)", "open(name, 'a').write('more')", "os.chmod(name, 0o600)",
    "os.truncate(name, 3)", "open(name + '.new', 'w').close(); os.rename(name + '.new', name)"],
    ids=["rename", "remove", "append", "chmod", "truncate", "replace"])
def test_job_may_change_the_files_that_sea_is_asking_about(rig, change):
    make_tree(rig, 300)
    plain = rig.directory("plain")
    shutil.copytree(rig.backing / "t", plain / "t")
    for path in plain.rglob("*"):
        rig.own(path)
    program = ["python3", "-I", "-c", f"""import os
def show(name):
    print(name, os.path.exists(name) and (os.stat(name).st_size, os.stat(name).st_mode, os.stat(name).st_mtime > 1e9))
names = {sorted(FILES)}
for turn, current in enumerate(names):
    show(current)
    for name in names[turn + 9::len(names)] if turn % 4 == 0 else []:
        {change}
for top, directories, files in os.walk("t"):
    directories.sort()
    for name in sorted(files): show(f"{{top}}/{{name}}")"""]
    assert rig.start_sea(program).wait().out == rig.run(program, cwd=plain).out
    assert trees.snapshot(rig.backing) == trees.snapshot(plain)


def test_another_nodes_change_shows_in_the_files_that_sea_may_have_asked_about(rig):
    make_tree(rig, options=["--close-to-open"])
    job = rig.start_sea("stat t/sub-[0-3]/*/* > /dev/null; pause; sleep 3; stat -c %s t/sub-4/*/* | sort -u")
    job.reach_pause()
    for path in rig.backing.glob("t/sub-4/*/*"):
        path.write_text("1234")
    assert job.resume().wait().out == "4\n"


def test_jobs_change_through_a_link_outside_the_base_shows_in_a_file_that_sea_has_asked_about(rig):
    """The client itself takes a second to notice. Sea would never ask again, since the base is stable."""
    make_tree(rig, options=["--close-to-open"])
    for number, path in enumerate(rig.backing.glob("t/sub-4/*/*")):
        os.link(path, rig.outside / str(number))
    script = """stat t/sub-[0-3]/*/* > /dev/null; sleep 0.2; chmod 600 "$OUTSIDE"/*; sleep 2.5
                stat -c %a t/sub-4/*/* | sort -u"""
    assert rig.start_sea(script, arguments=["--stable", rig.base]).wait().out == "600\n"


def test_listing_is_in_the_bases_order_whichever_names_were_known_before(rig):
    make_tree(rig, 100)
    listings = "ls -U t t/sub-3/anat; find t -type f"
    script = f"cat t/sub-3/anat/{{2.tsv,0.json,3.txt}} t/sub-{{5,1}}/func/1.tsv > /dev/null; {listings}"
    expected = rig.shell(listings).out
    assert [rig.start_sea(script).wait().out for run in ("first", "second")] == [expected] * 2


def requests_without_and_with_sea(rig, names, script, policy=None):
    slow = rig.make_slow(500)
    counts = []
    for top, run in (("plain", rig.shell), ("with-sea", lambda text: rig.start_sea(text, policy).wait())):
        for name in names:
            rig.put(f"{top}/{name}", "data")
        before = slow["requests"]
        run(f"cd {top}; {script}")
        counts.append(slow["requests"] - before)
    return counts


def test_directories_are_not_listed_ahead_of_a_job_that_must_list_them_itself(rig):
    names = [f"{number}/file" for number in range(200)]
    plain, with_sea = requests_without_and_with_sea(rig, names, "find", rule("*.lock", "direct"))
    assert with_sea < 1.5 * plain


def test_renaming_the_bases_files_asks_it_little_more_than_without_sea(rig):
    plain, with_sea = requests_without_and_with_sea(rig, range(60), "for n in {0..59}; do mv $n $n.old; done")
    assert with_sea < 1.22 * plain
