"""What the job has read stays local, and is never older than promised."""
import os
import time

import pytest
from rig import wait_for

KIB, MIB = 1 << 10, 1 << 20
EXPIRY = "sleep 1.6"
SHUFFLED = """python3 -c 'import glob, random, sys, zlib
paths = sorted(glob.glob("set/*/*"))
random.Random(sys.argv[1]).shuffle(paths)
print(sum(zlib.crc32(open(path, "rb").read()) for path in paths))' """


def put_set(rig, files, size, directories=4):
    for n in range(files):
        rig.put(f"set/{n % directories}/{n}.jpg", f"{n:07}\n" * (size // 8))


def passes(rig, *scripts, **options):
    """Runs the scripts in one job. Gives the job, and for each the requests that it cost and the copies it made."""
    def counts():
        [run] = rig.status()
        return rig.slow["requests"], run["files_prefetched"] + run["files_copied_on_use"]

    job = rig.start_sea("pause\n" + "".join(f"{script}\npause\n" for script in scripts), **options).reach_pause()
    costs = []
    for _ in scripts:
        before = counts()
        job.resume().reach_pause()
        costs.append(tuple(now - then for now, then in zip(counts(), before)))
    return job.resume().wait(), costs


@pytest.mark.sanitize
def test_later_pass_costs_at_most_one_request_for_each_use(rig, engine):
    rig.make_slow(200)
    put_set(rig, 200, 4 * KIB)
    for n in range(0, 200, 2):
        os.link(rig.backing / f"set/{n % 4}/{n}.jpg", rig.backing / f"link-{n}")
    job, costs = passes(rig, SHUFFLED + "1", EXPIRY, SHUFFLED + "2")
    assert job.out == rig.shell(SHUFFLED + "1", cwd=rig.backing).out * 2
    assert job.stats["prefetched_files_used"] > 50
    requests, copies = costs[2]
    # Where the job overtakes the mover both ask, and a busy machine or a sanitizer makes that common. A lookup followed
    # by a question would cost two requests for every file.
    assert copies == 0 and requests <= 200 * (2.2 if os.environ.get("SEA_TEST_SANITIZE") else 1.7)


def test_set_that_is_twice_the_room_keeps_a_fixed_part(rig):
    rig.make_slow(100)
    put_set(rig, 128, 128 * KIB)
    job, costs = passes(rig, *(SHUFFLED + str(seed) for seed in range(4)), tiers=[f"{rig.ram}:8M"])
    assert len(set(job.out.split())) == 1
    assert all(copies <= 128 * 0.63 for _, copies in costs[1:]), costs


def test_job_that_goes_on_to_another_set_comes_to_keep_that(rig):
    rig.make_slow()
    put_set(rig, 96, 128 * KIB, directories=2)
    again = "cat set/1/* > /dev/null"
    _, costs = passes(rig, "cat set/0/* > /dev/null", EXPIRY, *[again] * 8, tiers=[f"{rig.ram}:8M"])
    assert costs[-1][1] == 0, costs


def test_large_file_is_copied_only_once_the_job_has_read_much_of_it(rig):
    slow = rig.make_slow()
    for name in ("read.bin", "skimmed.dat"):
        rig.put(name, name[0] * 20 * MIB)
    job = rig.start_sea("head -c 1K skimmed.dat > /dev/null; cksum read.bin; pause; cksum read.bin").reach_pause()
    wait_for(lambda: rig.status()[0]["files_copied_on_use"] == 1)
    assert len(set(job.resume().wait().out.splitlines())) == 1
    assert job.stats["copies_opened"] == 1 and slow["bytes_read"] < 22 * MIB


def test_large_file_that_the_client_does_not_keep_is_copied_only_when_it_is_read_again(rig):
    slow = rig.make_slow(options=["--close-to-open"])
    rig.put("read.bin", "payload\n" * (20 * MIB // 8))
    job = rig.start_sea("""cksum read.bin; sleep 0.5; pause
                           until in_tier payload; do cksum read.bin; sleep 0.2; done; cksum read.bin""").reach_pause()
    assert slow["bytes_read"] < 22 * MIB
    assert len(set(job.resume().wait().out.splitlines())) == 1 and job.stats["files_copied_on_use"] == 1


def test_look_at_the_header_of_a_huge_file_does_not_wait_for_its_copy(rig):
    slow = rig.make_slow(options=["--close-to-open"])
    rig.put("read.bin", "r" * 70 * MIB)
    rig.start_sea("cksum read.bin; sleep 0.5; head -c 1 read.bin").wait()
    assert slow["bytes_read"] < 75 * MIB


CHANGES = {
    "through-a-link": "echo more >> ../twin", "mode-of-a-link": "chmod 600 ../twin", "link-removed": "rm ../twin",
    "by-descriptor": "python3 -c 'import os; os.fchmod(os.open(\"../twin\", os.O_NOATIME), 0o600)'",
    "mapped": """python3 -c 'import mmap; m = mmap.mmap(3, 0, prot=mmap.PROT_READ)
with open("../twin", "r+") as f: f.write("X")
print(m[:3])'""",
}


@pytest.mark.parametrize("change", CHANGES)
def test_copy_shows_what_the_job_does_to_its_inode_by_another_way(rig, change):
    rig.make_slow()
    outputs = []
    for run, top in ((rig.shell, "plain"), (lambda script: rig.start_sea(script).wait(), "sea")):
        rig.put(f"{top}/d/f", "first\nsecond\n")
        os.link(rig.backing / top / "d/f", rig.backing / top / "twin")
        job = run(f"cd {top}/d; exec 3< f; read -u 3\n{CHANGES[change]}\n{EXPIRY}; stat -c '%a %h' f; cat f")
        outputs.append(job.out)
    assert outputs[0] == outputs[1] and job.stats["files_copied_on_use"] >= 1


def test_copy_gives_way_to_another_nodes_change_even_with_the_same_size_and_time(rig):
    rig.make_slow()
    path = rig.put("f", "old\n")
    time.sleep(0.05)
    job = rig.start_sea(f"cat f; pause; {EXPIRY}; cat f").reach_pause()
    before = path.stat()
    rig.shell("echo new > f")
    os.utime(rig.base / "f", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert job.resume().wait().out == "old\nnew\n"


def test_jobs_that_take_turns_under_a_lock_see_each_others_version(rig):
    rig.make_slow(200)
    rig.put("lock", "")
    rig.put("count", "0\n")
    turn = "flock lock bash -c 'read n < count; echo $((n + 1)) > count'"
    for job in [rig.start_sea(f"cat count > /dev/null; for n in $(seq 15); do {turn}; done") for _ in range(2)]:
        job.wait()
    assert (rig.backing / "count").read_text() == "30\n"


@pytest.mark.parametrize("how", ["option", "rule"])
def test_base_is_asked_nothing_twice_about_what_is_stable(rig, how):
    rig.make_slow()
    put_set(rig, 40, KIB, directories=1)
    rig.put("set/0/unread.txt", "x")
    look = "cat set/0/*.jpg | cksum; stat -c '%s %a %Y %h' set set/0 set/0/*; test ! -e set/0/missing"
    options = ({"arguments": ["--stable", "set"]} if how == "option"
               else {"policy": '[[rule]]\nglob = "set/**"\nstable = true\n'})
    job, costs = passes(rig, look, EXPIRY, look, **options)
    assert job.out == rig.shell(look).out * 2 and costs[2][0] < 10


def test_auto_manages_every_network_mount_but_not_the_dot_files(rig):
    rig.make_slow()
    script = f'cd {rig.base}; echo kept > out; echo own > .config; cached kept; grep -q own "$BACKING/.config"'
    rig.put("keep", "")
    job = rig.start_sea(script, arguments=["--dir", "auto"], cwd=rig.outside, env={"HOME": str(rig.base)}).wait()
    assert str(rig.base) in job.stats["bases"] and (rig.backing / "out").read_text() == "kept\n"


def test_summary_names_another_network_mount_that_the_job_used(rig):
    rig.make_slow()
    job = rig.start_sea(f"for n in $(seq 30); do echo > {rig.base}/$n; done", cwd=rig.outside).wait()
    assert f"--dir {rig.base}" in job.err and job.stats["other_network_mounts"][0]["path"] == str(rig.base)


def test_another_nodes_change_of_mode_shows_even_if_the_client_keeps_the_old_ctime(rig):
    rig.make_slow()
    file = rig.put("f", "text\n")
    job = rig.start_sea("sleep 0.05; cat f; pause; sleep 3; stat -c %a f").reach_pause()
    file.chmod(0o600)
    assert job.resume().wait().out == "text\n600\n"
