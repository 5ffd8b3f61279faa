"""Prefetching changes where bytes are read from, and nothing else."""
import os

import pytest
import trees
from comparison import assert_same_lines
from rig import wait_for

MIB = 1 << 20


def prefetch(glob, extra=""):
    return f'[[rule]]\nglob = "{glob}"\nprefetch = true\n{extra}\n'


def fetched(rig, count):
    wait_for(lambda: [run["files_prefetched"] for run in rig.status()] == [count])


def run_once_fetched(rig, script, policy, count, **options):
    job = rig.start_sea("pause\n" + script, policy, **options).reach_pause()
    fetched(rig, count)
    return job.resume().wait()


@pytest.mark.sanitize
def test_rules_fetch_what_they_decide_and_the_job_reads_nothing_more(rig, engine):
    slow = rig.make_slow(300)
    for name in ("raw/a/1.nii", "raw/a/deep/2.nii", "raw/a/skip.nii", "raw/a/notes", "raw/b/1.nii", "store/object"):
        rig.put(name, name * 100)
    rig.put("raw/a/large.nii", "0123456789" * 900_000)
    (rig.backing / "raw/a/link.nii").symlink_to("../../store/object")
    script = "cd raw/a; cksum 1.nii deep/2.nii large.nii link.nii"
    job = rig.start_sea("pause; " + script, '[[rule]]\nglob = "**/skip.*"\naction = "flush"\n'
                        + prefetch("raw/${WHO}/**/*.nii"), env={"WHO": "a"}).reach_pause()
    fetched(rig, 4)
    before = slow["bytes_read"]
    assert before < 9_100_000
    assert job.resume().wait().out == rig.shell(script, cwd=rig.backing).out
    assert slow["bytes_read"] == before and job.stats["prefetched_files_used"] == 4 and not rig.tier_litter()


CHANGES = {
    "status": "stat -c '%i %a %U %G %s %y %z %h' f; stat -c '%i %a %s %y' - < f; readlink /proc/self/fd/3; test ! -x f",
    "append": "echo more >> f", "truncate": "echo new > f", "shorten": "truncate -s 2 f",
    "in-place": "printf X | dd of=f conv=notrunc status=none", "remove": "rm f", "replace": "echo new > g; mv g f",
    "rename": "mv f g; echo more >> g", "link": "ln f g; echo more >> g", "leave": 'mv f ../g; echo more >> ../g',
    "mode": "chmod 600 f", "mode-by-descriptor": "python3 -c 'import os; os.fchmod(3, 0o600)'",
    "time": "touch -d 2001-02-03 f; stat -c %y f", "visitor": "busybox sh -c 'echo more >> f'",
    "attribute": "getfattr -d f; cp -a f g; getfattr -d g",
    "lock": "flock 3; flock -n f true || echo held; python3 -c 'import fcntl; fcntl.flock(open(\"f\", \"r+\"), 6)' "
            "2> /dev/null || echo held",
    "mapped": """python3 -c 'import mmap; m = mmap.mmap(3, 0, prot=mmap.PROT_READ)
with open("f", "r+") as f: f.write("X")
print(m[:3])'""",
}


@pytest.mark.parametrize("change", CHANGES)
def test_reader_of_a_copy_sees_what_the_job_does_to_the_file(rig, change):
    rig.pass_through_for_busybox()
    script = f"cd d; exec 3< f; read -u 3 first\n{CHANGES[change]}\n" \
             "stat -c '%a %s %h' - <&3; cat <&3; cat * 2> /dev/null || true"

    def seed():
        trees.remove(*rig.base.iterdir())
        path = rig.put("d/f", "first\nsecond\n")
        os.setxattr(path, "user.origin", b"scanner")

    seed()
    plain = rig.shell(script).out
    expected = trees.contents(rig.base)
    if change != "status":
        seed()
    job = run_once_fetched(rig, script, prefetch("**"), 1)
    assert_same_lines(job.out, plain, job.err)
    assert job.stats["prefetched_files_used"] == 1 and trees.contents(rig.base) == expected


@pytest.mark.sanitize
def test_job_may_change_files_that_are_on_their_way(rig, engine):
    rig.make_slow(1000, 60)
    for n in range(10):
        rig.put(f"d/in{n}", str(n) * 5 * MIB)
    rig.shell('cp "$BACKING"/d/* "$OUTSIDE"')
    script = "echo new > in1; rm in2; mv in3 moved; mv in4 in5; echo more >> in6; chmod 600 in7; cksum *; stat -c %a *"
    job = rig.start_sea(f"mv d e; mv e d; cd d; {script}", prefetch("**")).wait()
    assert job.out == rig.shell(script, cwd=rig.outside).out
    assert trees.contents(rig.backing / "d") == trees.contents(rig.outside)


def test_fetching_keeps_within_its_budget_and_goes_on_as_the_job_reads(rig):
    slow = rig.make_slow(100)
    for n in range(10, 40):
        rig.put(f"in/{n}", "x" * MIB)
    job = rig.start_sea("pause; cat in/1* | wc -c; pause", '[prefetch]\nbudget = "4500K"\n' + prefetch("in/*"),
                        tiers=[f"{rig.ram}:24M"]).reach_pause()
    fetched(rig, 4)
    assert slow["bytes_read"] == 4 * MIB
    job.resume()
    wait_for(lambda: job.out and rig.status()[0]["files_prefetched"] - rig.status()[0]["prefetched_files_used"] == 4)
    # The ten that the job has read may stay too.
    assert job.reach_pause().resume().wait().stats["tiers"][0]["peak_bytes"] <= 14 * MIB


def test_copies_make_way_for_what_the_job_writes(rig):
    for n in range(5):
        rig.put(f"in/{n}", "x" * MIB)
    job = run_once_fetched(rig, "for n in $(seq 10); do head -c 1M /dev/zero > $n; done; cat in/* | wc -c",
                           prefetch("in/*") + '[[rule]]\nglob = "*"\naction = "defer"\n', 5, tiers=[f"{rig.ram}:12M"])
    assert (job.out, job.stats["files_created"], job.stats["files_evicted"]) == (f"{5 * MIB}\n", 10, 0)


def test_expected_size_starts_a_file_in_a_tier_that_can_hold_it(rig):
    rig.sea('echo large > large; echo small > small; grep -rqx large "$DISK"/.sea*/files; grep -rqx small "$RAM"',
            '[[rule]]\nglob = "large"\nsize = "64M"\n', tiers=[f"{rig.ram}:8M", rig.disk])


def test_hung_prefetch_does_not_hold_up_the_end(rig):
    slow = rig.make_slow(0, 1)
    rig.put("large", "x" * 50 * MIB)
    job = rig.start_sea("pause", prefetch("large")).reach_pause()
    wait_for(lambda: slow["bytes_read"] > 0)
    slow["hang"] = 1
    assert job.resume().wait().stats["files_prefetched"] == 0


@pytest.mark.sanitize
def test_with_no_policy_a_job_that_reads_through_directories_is_followed(rig, engine):
    rig.make_slow(1000)
    for n in range(120):
        rig.put(f"d{n % 6}/{n}.dcm", f"{n}\n")
    script = "for f in d*/*.dcm; do cat $f; done"
    job = rig.start_sea(script).wait()
    assert job.out == rig.shell(script, cwd=rig.backing).out and job.stats["prefetched_files_used"] > 60


@pytest.mark.parametrize("size, count", [(100, 600), (20 * MIB, 8)])
def test_wrong_guesses_waste_little(rig, size, count):
    slow = rig.make_slow(100)
    for n in range(count):
        rig.put(f"{n:03}.nii", "x" * size)
    job = rig.start_sea("head -qc 1 00[0-3].nii; sleep 0.5").wait()
    assert job.stats["files_prefetched"] <= 40 and slow["bytes_read"] < 10 * MIB


@pytest.mark.parametrize("size, part", [(16 * MIB, 9 * MIB), (16 * MIB, 4 * MIB), (3 * MIB, 2 * MIB)])
def test_large_files_of_which_the_job_reads_only_a_part_are_not_fetched(rig, size, part):
    rig.make_slow(100)
    for n in range(12):
        rig.put(f"{n:03}.nii", "x" * size)
    job = rig.start_sea(f"for f in *.nii; do head -c {part} $f > /dev/null; sleep 0.06; done").wait()
    assert job.stats["files_prefetched"] == 0


def test_mapping_a_file_does_not_pass_for_reading_it_whole(rig):
    rig.make_slow(100)
    for n in range(6):
        rig.put(f"{n}.nii", "x" * 6 * MIB)
    program = """import mmap, sys, time
for name in sys.argv[1:]:
    file = open(name, "rb"); file.read(4 << 20); mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, 1); time.sleep(0.06)"""
    job = rig.start_sea(["python3", "-c", program, *(f"{n}.nii" for n in range(6))]).wait()
    assert job.stats["files_prefetched"] == 0


@pytest.mark.parametrize("small_ones", [0, 3])
def test_large_files_are_fetched_ahead_once_the_job_has_read_one_whole(rig, small_ones):
    rig.make_slow(100)
    for n in range(8):
        rig.put(f"{n}.nii", "x" * (100 if n < small_ones else 6 * MIB))
    job = rig.start_sea(f"cat [0-{small_ones + 1}].nii > /dev/null; pause").reach_pause()
    wait_for(lambda: rig.status()[0]["bytes_prefetched"] >= 18 * MIB)
    job.resume().wait()


def test_holder_of_a_guessed_copy_sees_another_nodes_change(rig):
    rig.make_slow(100)
    for n in range(4):
        rig.put(f"{n}.log", "first\n")
    job = rig.start_sea("""cat 0.log 1.log; until in_tier first; do sleep 0.02; done; sleep 0.2
                           exec 3< 3.log; read -u 3; pause; until read -u 3 line; do sleep 0.1; done; echo $line""")
    job.reach_pause()
    with open(rig.base / "3.log", "a") as log:
        log.write("second\n")
    assert job.resume().wait().out.split()[-1] == "second" and job.stats["prefetched_files_used"] == 1
