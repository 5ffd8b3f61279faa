"""`sea policy check`, `explain`, `simulate` and `tune`, on real traces."""
import json
import os

import pytest
from rig import IS_ROOT, rule

MIB = 1 << 20
USER = {"user": 0} if IS_ROOT else {}
SPEED = ["--latency", "2ms", "--bandwidth", "100M"]
PIPELINE = """mkdir -p work/$1 out; cat raw/* > work/$1/joined; head -c 1M work/$1/joined > work/$1/kept
for n in $(seq 30); do echo $n > out/$n; done; rm work/$1/joined"""


def policy(rig, *words, status=0, **options):
    return rig.run(["sea", "policy", *words], status, **USER, **options)


def answer(rig, *words, **options):
    return json.loads(policy(rig, words[0], "--json", *words[1:], **options).out)


def trace(rig, script, **options):
    path = rig.home / "job.trace"
    job = rig.start(["sea", "trace", "-o", path, "--", "bash", "-ec", script, "job", "sub-01"], **USER, **options)
    if job.process.wait() == 125:
        pytest.skip(f"no collector works here: {job.err}")
    job.wait()
    return path


def put_inputs(rig, count=4):
    for n in range(count):
        rig.put(f"raw/{n}", "x" * MIB)


def test_check_names_the_line_of_a_mistake(rig):
    faulty = rig.policy_file(rule("a", "scrach"))
    assert ':4: unknown action "scrach"' in policy(rig, "check", faulty, status=1).err
    found = answer(rig, "check", "--policy", faulty, status=1)
    assert (found["valid"], found["findings"][0]["line"]) == (False, 4)


def test_check_compares_rules_with_each_other_and_with_a_trace(rig):
    put_inputs(rig)
    rules = rig.policy_file(rule("work/${4}/**", "scratch") + rule("work/${4}/*.tmp", "defer")
                            + rule("logs/**", "move") + rule("${UNSET}/**", "defer") + rule("out/**", "flush"))
    found = answer(rig, "check", rules, trace(rig, PIPELINE))["findings"]
    assert [(each["line"], each["kind"]) for each in found] == [
        (3, "drops_kept_files"), (6, "shadowed"), (9, "unmatched"), (12, "unset_variable")]
    assert '1 file (1.0 MiB) that the traced job kept, such as "work/sub-01/kept"' in found[0]["message"]
    assert "the rule on line 3" in policy(rig, "check", "--strict", rules, status=1).out


def test_explain_takes_a_path_however_it_is_spelled(rig):
    rules = rig.policy_file(rule("**/*.tmp", "defer") + rule("work/${1}/**", "scratch"))
    (rig.home / "link").symlink_to(rig.base)
    paths = ["work/s/a.tmp", "./work//s/a.tmp", rig.base / "x/../work/s/a.tmp", rig.home / "link/work/s/a.tmp"]
    found = answer(rig, "explain", "--policy", rules, "--dir", rig.base, *paths, "--", "job", "s", cwd=rig.home)
    assert len(found["paths"]) == len(paths)
    for each in found["paths"]:
        assert (each["path"], each["action"], each["rule"]["line"]) == ("work/s/a.tmp", "defer", 3)
        assert [later["line"] for later in each["later_rules"]] == [6]
    assert answer(rig, "explain", rules, "work/s/b/", "--", "job", "s")["action"] == "scratch"
    assert "No rule matches" in policy(rig, "explain", rules, os.fsdecode(b"\xff"), "--", "job", "s").out
    assert "--dir" in policy(rig, "explain", rules, rig.outside / "a", "--", "job", "s", status=2).err
    assert "no argument ${1}" in policy(rig, "explain", rules, "a", status=2).err


def test_simulated_traffic_is_that_of_real_runs(rig):
    slow = rig.make_slow(2000, 100)
    put_inputs(rig)
    rules = rule("raw/*", "flush") + "prefetch = true\n" + rule("work/**", "scratch")
    path = trace(rig, PIPELINE)
    direct = {field: slow[field] for field in ("requests", "bytes_read", "bytes_written")}
    rig.run(["rm", "-r", "work", "out"], **USER)
    before = {field: slow[field] for field in direct}
    rig.sea(["bash", "-ec", PIPELINE, "job", "sub-01"], rules)
    found = answer(rig, "simulate", path, "--policy", rig.policy_file(rules), "--tier", "ram:1G", *SPEED)

    assert found["without_sea"]["round_trips"] == pytest.approx(direct["requests"], rel=0.4)
    for field in ("bytes_read", "bytes_written"):
        assert found["without_sea"][field] == pytest.approx(direct[field], rel=0.05)
    assert found["with_sea"]["round_trips"] == pytest.approx(slow["requests"] - before["requests"], rel=0.4)
    assert found["with_sea"]["bytes_written"] == slow["bytes_written"] - before["bytes_written"]
    (tier,) = found["with_sea"]["tiers"]
    assert tier["name"] == "ram" and 5 * MIB <= tier["peak_bytes"] < 10 * MIB


def test_simulate_counts_inputs_that_the_job_never_opened(rig):
    put_inputs(rig, 6)
    words = ["simulate", trace(rig, "sleep 0.3; cat raw/0 > copy"), rig.policy_file(rule("raw/**", "flush")
                                                                                    + "prefetch = true\n"), *SPEED]
    assert answer(rig, *words)["with_sea"]["bytes_prefetched_in_vain"] == 5 * MIB
    (rig.base / "raw").rename(rig.base / "elsewhere")
    assert "could be listed" in policy(rig, *words).err


def test_measuring_leaves_nothing_and_finds_the_bases_limits(rig):
    rig.make_slow(5000, 20)
    base = answer(rig, "simulate", trace(rig, "true"), "--measure", rig.base)["base"]
    assert base["source"] == "measured" and base["latency_seconds"] > 0.004 and base["bytes_per_second"] < 42e6
    rig.slow["write_errno"] = 28
    assert "--measure" in policy(rig, "simulate", rig.home / "job.trace", "--measure", rig.base, status=2).err
    assert not os.listdir(rig.backing)


def test_tune_keeps_the_users_text_and_its_gain_is_simulated_again(rig):
    path = trace(rig, "for n in 1 2 3 4; do head -c 2M /dev/zero > $n; sleep 0.25; done")
    text = '[flush]\ndelay = "5s"  # mine\n\n# Why.\n' + rule("work/**", "scratch")
    options, tuned = ["--tier", "1G", "--latency", "300us", "--bandwidth", "10MB/s"], rig.home / "tuned.toml"
    found = answer(rig, "tune", path, "--policy", rig.policy_file(text), *options, "-o", tuned)
    (change,) = found["changes"]
    assert tuned.read_text() == "version = 1\n" + text.replace("5s", change["to"])
    assert found["after"]["seconds"] < found["before"]["seconds"]
    assert answer(rig, "simulate", path, "--policy", tuned, *options)["with_sea"] == found["after"]
    assert "as it was" in policy(rig, "tune", path, tuned, *options, "-o", rig.home / "again.toml").out
    assert "both read and written" in policy(rig, "tune", path, tuned, *options, "-o", tuned, status=2).err


def test_tune_writes_the_usual_delay_to_stop_large_temporary_files_from_going_early(rig):
    path = trace(rig, "head -c 8M /dev/zero > large; sleep 2.2; rm large")
    options, tuned = ["--tier", "1G", "--latency", "2ms", "--bandwidth", "100K"], rig.home / "tuned.toml"
    found = answer(rig, "tune", path, *options, "-o", tuned)
    assert found["before"]["bytes_written"] > 0 == found["after"]["bytes_written"]
    assert "delay = " in tuned.read_text()
    assert answer(rig, "simulate", path, "--policy", tuned, *options)["with_sea"] == found["after"]


@pytest.mark.parametrize("words, cause", [
    (["--tier", "/dev/shm"], "has no size"), (["--tier", "0"], "has no size"), (["--latency", "2"], "as in 2ms"),
    (["--bandwidth", "10Gb/s"], "bytes a second"), (["--measure", ".", "--latency", "1ms"], "either"),
    (["a", "b"], "name one trace"), ([], "No such file")])
def test_simulate_refuses_bad_input(rig, words, cause):
    assert cause in policy(rig, "simulate", "missing.trace", *words, status=2).err


def test_rule_that_only_adds_to_a_later_one_shadows_nothing(rig):
    policy = rig.policy_file('[[rule]]\nglob = "**"\nalso = "evict"\n[[rule]]\nglob = "*.tmp"\naction = "leave"\n')
    rig.run(["sea", "policy", "check", "--strict", policy])
    assert "adds to" in (answer := rig.run(["sea", "policy", "explain", "--policy", policy, "a.tmp"]).out)
    assert "scratch" in answer
