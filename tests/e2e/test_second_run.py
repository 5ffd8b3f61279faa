"""What a run teaches the next one, and that this never costs it much."""
import os
import shutil

import pytest
import trees
from rig import FUNCTIONS, wait_for
from slow_mount import SlowMount

MIB = 1 << 20
SEEDS = range(int(os.environ.get("SEA_GENERATED_JOBS", 8)))


def mount_afresh(rig):
    """As another node would, with nothing cached and no request counted."""
    rig.slow.unmount()
    (rig.root / "control").unlink()
    rig.slow = SlowMount(rig.backing, rig.base, rig.root / "control", 500, 0, ())


def shown(rig, *command):
    return rig.run(["sea", "policy", "show", "--", *command]).out


def rules(rig, *command):
    """The rules that are in force, each as one line."""
    lines = [line for line in shown(rig, *command).splitlines() if line and not line.startswith("#")]
    return [" ".join(rule.split()) for rule in " ".join(lines).split("[[rule]]")[1:]]


def script(rig, text):
    (rig.home / "job.sh").write_text(FUNCTIONS + text)
    return ["bash", "-e", str(rig.home / "job.sh")]


@pytest.mark.parametrize("seed", SEEDS)
def test_second_run_makes_at_most_a_tenth_more_requests_and_the_same_files(rig, seed):
    rig.make_slow()
    job, requests, results = ["python3", "-S", rig.prefix.jobs / "generated_job.py"], [], []
    for subject in ("sub-01", "sub-02" if seed % 3 == 0 else "sub-01"):
        for path in rig.backing.iterdir():
            shutil.rmtree(path)
        for each in ("sub-01", "sub-02"):
            rig.run([*job, "seed", str(seed), each], cwd=rig.backing)
        mount_afresh(rig)
        history = rig.sea([*job, "run", str(seed), subject]).stats["history"]
        requests.append(rig.slow["requests"])
        results.append(trees.snapshot(rig.backing))
    assert history["learned_policy"]
    assert requests[1] <= 1.1 * requests[0], shown(rig, *job, "run", str(seed), subject)
    assert seed % 3 == 0 or results[0] == results[1]


@pytest.mark.parametrize("reader", ["od -j 0 -An -N 6291456 -w65536 -tx8 {} | tail -1", "python3 -S -c 'import mmap; "
                         "f = open(\"{}\"); mmap.mmap(f.fileno(), 0, mmap.MAP_PRIVATE, 1)[:]'"], ids=["stdio", "mmap"])
def test_large_input_is_learned_however_it_is_read_and_a_header_as_a_range(rig, reader):
    rig.make_slow()
    rig.shell("yes | head -c 6M > whole; yes | head -c 30M > skimmed.img", cwd=rig.backing)
    job = script(rig, reader.format("whole") + " > out; head -c 100 skimmed.img >> out")
    rig.sea(job)
    whole, skimmed = rules(rig, *job)[:2]
    assert whole == 'glob = "whole" prefetch = true'
    assert skimmed.startswith('glob = "skimmed.img" prefetch = true ranges')


def test_first_two_fifths_of_each_large_input_is_learned_as_a_range(rig):
    rig.make_slow()
    rig.shell("for n in 1 2 3; do yes | head -c 4M > $n.img; done", cwd=rig.backing)
    job = script(rig, "for n in 1 2 3; do dd if=$n.img bs=4K count=400 status=none; done | cksum > out")
    rig.sea(job)
    assert "prefetch = true ranges" in rules(rig, *job)[0]


def test_no_rule_fetches_files_that_the_job_listed_and_left_alone(rig):
    rig.make_slow()
    for n in range(10, 99):
        rig.put(f"in/{n}.txt", "x")
    job = script(rig, "ls in > out; cat in/10.txt in/11.txt in/12.txt >> out")
    rig.sea(job)
    assert rules(rig, *job)[0] == 'glob = "in/1[0-2].txt" prefetch = true'


def test_final_files_are_learned_as_early_and_rewritten_ones_are_not(rig):
    job = script(rig, """for n in 1 2; do echo > $n.log; echo > new; mv new state; echo > gone.tmp; sleep .03; done
                         echo again >> 1.log; rm gone.tmp; echo > result.csv""")
    rig.sea(job)
    assert "# Wrote 1 file (1 B) once, and kept it.\n[[rule]]" in shown(rig, *job)
    (rig.home / "shown.toml").write_text(shown(rig, *job))
    early = [name for name in ("1.log", "state", "gone.tmp", "result.csv")
             if "as soon as" in rig.run(["sea", "policy", "explain", "--policy", rig.home / "shown.toml", name]).out]
    assert early == ["result.csv"]


def test_early_rule_skips_the_delay_until_it_has_been_wrong(rig):
    policy = '[flush]\ndelay = "1h"\n[[rule]]\nglob = "*.csv"\nearly = true\n'
    job = rig.start_sea("echo > other; echo > a.csv; pause; rm a.csv; echo > b.csv; sleep .2; pause", policy)
    job.reach_pause()
    wait_for((rig.base / "a.csv").exists)
    job.resume().reach_pause()
    assert not (rig.base / "b.csv").exists() and not (rig.base / "other").exists()
    job.resume().finish()


def test_rule_that_did_not_help_is_dropped_until_it_would_have(rig):
    rig.make_slow()
    job = script(rig, 'sleep .1; cat common "$(cat ~/subject)"/scan > out')
    rig.put("common", "x")
    prefetched = []
    for subject in ("ann", "bob", "cyd", "cyd", "cyd"):
        rig.put(f"{subject}/scan", subject)
        (rig.home / "subject").write_text(subject)
        stats = rig.sea(job).stats
        prefetched.append((stats["files_prefetched"], stats["prefetched_files_used"]))
        if subject == "bob":
            assert 'did not foresee' in shown(rig, *job) and '#~ glob = "bob/scan"' in shown(rig, *job)
    assert prefetched == [(0, 0), (2, 1), (1, 1), (1, 1), (2, 2)]


def test_show_says_when_there_is_no_policy_and_reads_version_1(rig):
    assert "has no policy" in shown(rig, "touch", "a")
    assert "no command" in rig.run(["sea", "policy", "show"], 2).err
    rig.sea(["touch", "a"])
    [policy] = rig.home.glob(".local/state/sea/history/policies/*.v2")
    policy.unlink()
    old = 'version = 1\nlearned = true\n\n[flush]\ndelay = "0s"\n\n[[rule]]\nglob = "w/**"\naction = "defer"\n'
    policy.with_suffix(".toml").write_text(old)
    assert rules(rig, "touch", "a") == ['glob = "w/**" action = "defer"'] and "delay" not in shown(rig, "touch", "a")
    assert rig.start_sea(["touch", "a"]).wait().stats["history"]["learned_policy"]
    rig.run(["sea", "history", "forget", "--", "touch", "a"])
    assert not list(policy.parent.iterdir())


def test_job_that_goes_slowly_through_a_large_file_is_read_ahead_of(rig):
    """It stops after a megabyte, so whatever else the base has served was asked for by Sea."""
    rig.make_slow(latency_us=1000)
    rig.shell("yes | head -c 40M > large", cwd=rig.backing)
    job = rig.start_sea("exec 3< large; for n in $(seq 16); do head -c 64K <&3; sleep .02; done > out; pause")
    job.reach_pause()
    wait_for(lambda: rig.slow["bytes_read"] >= 2 * MIB)
    job.resume().finish()
    assert rig.slow["bytes_read"] < 8 * MIB and (rig.backing / "out").read_bytes() == b"y\n" * (MIB // 2)


def test_delay_of_a_file_that_was_written_through_a_mapping_counts_from_its_close(rig):
    program = """import mmap, os, time
with open("work", "w+b") as file:
    file.truncate(4096)
    with mmap.mmap(file.fileno(), 0) as pages:
        pages[0] = 1
        time.sleep(1.1)
        pages[0] = 2
time.sleep(.4)
os.remove("work")"""
    assert rig.sea(["python3", "-S", "-c", program], '[flush]\ndelay = "1s"\n').stats["files_flushed"] == 0


def test_small_inputs_that_are_needed_late_are_fetched_once_the_job_comes_to_them(rig):
    rig.make_slow()
    for n in range(10, 50):
        rig.put(f"in/{n}", "x")
    job = script(rig, """if [ -e ~/later ]; then pause; cat in/49 > out; pause; else sleep 1.1; fi
                         cat in/* > out""")
    rig.sea(job)
    assert rules(rig, *job)[0].endswith("prefetch = true lazy = true")
    (rig.home / "later").touch()
    second = rig.start_sea(job).reach_pause()
    assert rig.status()[0]["files_prefetched"] == 0
    second.resume().reach_pause()
    wait_for(lambda: rig.status()[0]["files_prefetched"] == 39)
    second.resume().finish()


@pytest.mark.parametrize("layout", ["in/{}", "in/s{}/anat/T1"], ids=["flat", "nested"])
def test_set_that_does_not_fit_is_fetched_in_the_order_in_which_the_job_read_it(rig, layout):
    rig.make_slow()
    for n in range(100, 400):
        rig.put(layout.format(n), f"file {n}\n" + "x" * 200_000)
    job = script(rig, "if [ -e ~/later ]; then pause; fi; cat $(find in -type f | sort -r) > /dev/null; echo > out")
    rig.sea(job)
    (rig.home / "later").touch()
    second = rig.start_sea(job, tiers=[f"{rig.ram}:16M"]).reach_pause()
    wait_for(lambda: rig.status()[0]["files_prefetched"] >= 30)
    # Up to 128 fetches are under way at once, and may end in any order.
    assert rig.shell('grep -rhs "^file " --exclude=table --exclude=journal "$RAM" | sort').out.split()[1] > "200"
    second.resume().finish()


def test_guesses_go_on_where_the_history_foresaw_nothing(rig):
    rig.make_slow()
    for n in range(10, 20):
        rig.put(f"old/{n}", "x")
        rig.put(f"new/{n}", "x")
    job = script(rig, "cat old/* > out; [ ! -e ~/more ] || for n in $(seq 10 19); do cat new/$n; sleep .03; done")
    rig.sea(job)
    (rig.home / "more").touch()
    assert rig.sea(job).stats["files_prefetched"] > 10


def test_early_and_lazy_are_refused_where_they_mean_nothing(rig):
    for keys, cure in [('action = "defer"\nearly = true', "remove one"), ("lazy = true", "add prefetch = true")]:
        assert cure in rig.start_sea("true", f'[[rule]]\nglob = "a"\n{keys}\n').wait(125).err


def test_learned_policy_file_leaves_the_guesses_on_for_what_it_did_not_foresee(rig):
    rig.make_slow()
    for n in range(10, 20):
        rig.put(f"old/{n}", "x")
        rig.put(f"new/{n}", "x")
    policy = 'learned = true\n[[rule]]\nglob = "old/1[0-4]"\nprefetch = true\n'
    job = rig.start_sea("pause; cat old/1[0-4] > out; cat new/1[01] > out; pause", policy).reach_pause()
    wait_for(lambda: rig.status()[0]["files_prefetched"] == 5)
    job.resume().reach_pause()
    wait_for(lambda: rig.status()[0]["files_prefetched"] >= 13)
    assert job.resume().finish().stats["files_prefetched"] == 13


def test_rules_are_dropped_when_the_job_has_nothing_left_to_do(rig):
    rig.make_slow()
    for n in range(30):
        rig.put(f"in/{n}", "data")
    job = script(rig, "[ -e done ] || cat in/* > done; sleep 0.3")
    rig.sea(job)
    assert any("prefetch" in rule for rule in rules(rig, *job))
    rig.start_sea(job).wait()
    assert not rules(rig, *job)


def test_early_files_of_a_new_directory_still_go_with_it(rig):
    rig.make_slow()
    job, requests = script(rig, "mkdir out; seq 100 | split -l1 - out/; sleep 0.3"), []
    for _ in range(2):
        shutil.rmtree(rig.backing / "out", ignore_errors=True)
        mount_afresh(rig)
        rig.sea(job)
        requests.append(rig.slow["requests"])
    assert requests[1] <= 1.1 * requests[0]
