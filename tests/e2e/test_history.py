"""The history of runs, what is predicted from it, and what `sea run` does with that."""
import json
import shutil

import pytest
from prefix import SOURCE
from rig import need, wait_for

MIB = 1 << 20
HOLD = "import time\nheld = b'x' * (120 << 20)\nopen('result', 'wb').write(memoryview(held)[:20 << 20])\ntime.sleep(.2)"
READ_HALF = "cat in/*[02468] > sum; for n in 1 2 3; do seq 9999 > part$n.tmp; rm part$n.tmp; done"


def directory(rig):
    return rig.home / ".local/state/sea/history"


def runs(rig, **options):
    return json.loads(rig.run(["sea", "history", "--json"], **options).out)["runs"]


def predict(rig, *command):
    return json.loads(rig.run(["sea", "predict", "--json", "--", *command]).out)


def peak_of(rig, program):
    return rig.start_sea(["python3", "-c", program]).wait().stats["peak_memory_bytes"] / MIB


@pytest.mark.sanitize
def test_answer_goes_from_nothing_to_the_scripts_own_history(rig):
    rig.put("job.py", HOLD)
    sources = []
    for _ in range(3):
        sources.append(predict(rig, "python3", "job.py")["source"])
        rig.sea(["python3", "job.py"])
    answer = predict(rig, "python3", "job.py")
    assert [*sources, answer["source"]] == ["none", "fused", "fused", "history"]
    assert 120 * MIB < answer["peak_memory_bytes"] < answer["peak_memory_bound_bytes"] < 200 * MIB
    assert answer["footprint_bytes"] == 20 * MIB and answer["peak_gpu_memory_bytes"] is None
    assert "--mem=300M --tmp=100M" in rig.run(["sea", "predict", "python3", "job.py"]).out
    rig.put("renamed.py", "\ufeff# tidied\r\n\r\n" + HOLD.replace("\n", "  \r\n"))
    assert predict(rig, "python3", "renamed.py")["source"] == "history"
    assert predict(rig, "python3", "job.py", "--more")["source"] == "model"
    rig.put("job.py", "print('another job')")
    assert predict(rig, "python3", "job.py")["source"] == "model"


def test_memory_leaves_out_files_and_counts_shared_pages_once(rig):
    mapped = "import mmap, time\nf = open('f', 'w+b')\nf.truncate(200 << 20)\nm = mmap.mmap(f.fileno(), 0)\n"
    touch = "for at in range(0, len(m), 4096): m[at] = 1\ntime.sleep(.4)"
    assert peak_of(rig, mapped + touch) < 50
    assert 200 < peak_of(rig, "import mmap, time\nm = mmap.mmap(-1, 200 << 20)\n" + touch) < 250
    assert 100 < peak_of(rig, "import os, time\nx = b'x' * (100 << 20)\nos.fork(); os.fork()\ntime.sleep(.6)") < 150
    assert 200 < peak_of(rig, "import os, time\nos.fork()\nx = b'x' * (100 << 20)\ntime.sleep(1)") < 250
    assert 400 < peak_of(rig, "import os, time\nos.fork(); os.fork()\nx = b'x' * (100 << 20)\ntime.sleep(2)") < 470


def test_footprint_is_the_peak_wherever_the_files_were(rig):
    script = "for n in 1 2 3 4 5 6; do head -c 4M /dev/zero > $n; done; rm [1-5]; head -c 4M /dev/zero > 7"
    assert rig.sea(script).stats["footprint_bytes"] == 24 * MIB
    # A file that is written on the base counts only from when its size is next seen.
    cramped = rig.sea("mkdir d; cd d; " + script, tiers=[f"{rig.ram}:10M"])
    assert 16 * MIB <= cramped.stats["footprint_bytes"] <= 25 * MIB
    assert rig.sea("echo > a; head -c 3M /dev/zero >> log").stats["footprint_bytes"] >= 3 * MIB


def test_footprint_keeps_what_the_rest_of_the_job_wrote_when_sea_steps_aside(rig):
    job = rig.sea("head -c 3M /dev/zero > a; dd if=/dev/zero bs=1M count=4 > b; head -c 2M /dev/zero > c",
                  env={"SEA_STEP_ASIDE": "dd"})
    assert job.stats["stepped_aside_for"] == ["dd"] and job.stats["footprint_bytes"] == 9 * MIB


@pytest.mark.parametrize("record_bytes", ["16", "24", "32"])
def test_gpu_memory_is_the_jobs_own_over_all_devices(rig, record_bytes):
    env = {"LD_LIBRARY_PATH": str(rig.prefix.programs), "GPU_USERS": str(rig.home / "users"),
           "GPU_RECORD_BYTES": record_bytes}
    job = rig.start_sea('printf "1 999\n$$ 5000\n" > "$GPU_USERS"; echo > a; pause', env=env).reach_pause()
    wait_for(lambda: rig.status()[0]["peak_gpu_memory_bytes"])
    job.resume().finish()
    assert runs(rig)[0]["peak_gpu_memory_bytes"] == 10000


@pytest.mark.sanitize
def test_second_run_prefetches_and_defers_what_the_first_showed(rig):
    rig.make_slow(latency_us=500)
    for n in range(40):
        rig.put(f"in/{n:02}", f"{n}\n")
    first = rig.sea("sleep .3; " + READ_HALF)
    expected = (rig.backing / "sum").read_text()
    second = rig.sea("sleep .3; " + READ_HALF)
    assert not first.stats["history"]["learned_policy"] and "policy learned" in second.err
    assert second.stats["prefetched_files_used"] == 20
    assert second.stats["files_flushed"] == 1 and (rig.backing / "sum").read_text() == expected
    assert not rig.sea("sleep .3; " + READ_HALF, "[flush]\n").stats["history"]["learned_policy"]


def test_second_run_sends_no_more_short_lived_files_than_the_first(rig):
    rig.make_slow(latency_us=200)
    script = """for n in 1 2 3 4; do mkdir -p out/sub-$n/tmp; for m in $(seq 10); do seq 999 > out/sub-$n/tmp/$m; done
                sleep 0.1; cat out/sub-$n/tmp/* > out/sub-$n/merged; rm -r out/sub-$n/tmp; done"""
    for is_second in (False, True):
        rig.shell("rm -rf out")
        job = rig.sea(script)
        assert job.stats["files_flushed"] == 4 and job.stats["history"]["learned_policy"] == is_second


def test_input_fetched_by_a_remembered_policy_still_shows_another_nodes_change(rig):
    rig.make_slow()
    script = "sleep .3; cat signal > seen; pause; until grep -q go signal; do sleep .1; done"
    for _ in range(2):
        rig.shell("echo wait > signal")
        job = rig.start_sea(script).reach_pause()
        rig.shell("echo go > signal")
        job.resume().finish()
    assert job.stats["prefetched_files_used"] >= 1


def test_remembered_policy_holds_nothing_back_for_longer_than_usual(rig):
    for _ in range(2):
        job = rig.start_sea("head -c 1M /dev/zero > step.checkpoint; pause; rm step.checkpoint; echo > model")
        job.reach_pause()
        if list(directory(rig).glob("policies/*")):
            wait_for((rig.base / "step.checkpoint").exists)
        job.resume().finish()
    assert "defer" in next(directory(rig).glob("policies/*")).read_text()


def test_stored_policy_that_could_drop_files_is_not_obeyed(rig):
    rig.sea("echo x > kept")
    [policy] = directory(rig).glob("policies/*")
    policy.write_text('learned = true\n[[rule]]\nglob = "**"\naction = "scratch"\n')
    (rig.base / "kept").unlink()
    assert "damaged policy" in rig.sea("echo x > kept").err and (rig.base / "kept").exists()
    assert "damaged" not in rig.sea("echo x > kept").err


def test_memory_tier_gets_the_limit_less_the_bound(rig):
    rig.put("job.py", HOLD)
    env = {"SLURM_MEM_PER_NODE": "400"}
    assert rig.sea(["python3", "job.py"], env=env).stats["history"]["memory_budget_bytes"] == 0
    job = rig.sea(["python3", "job.py"], env=env)
    history = job.stats["history"]
    assert history["memory_budget_bytes"] == 375 * MIB - history["peak_memory_bound_bytes"] > 100 * MIB
    assert "from the history" in job.err
    named = rig.sea(["python3", "job.py"], env=env, tiers=[f"{rig.ram}:30M"])
    assert named.stats["history"]["memory_budget_bytes"] == 0


def test_scripts_are_kept_only_on_request_and_go_with_their_runs(rig):
    rig.put("job.sh", "echo confidential > out")
    rig.sea(["bash", "job.sh"])
    assert not rig.run(["sea", "history", "export"]).out
    rig.sea(["bash", "job.sh"], env={"SEA_KEEP_SCRIPTS": "on"})
    exported = rig.run(["sea", "history", "export"]).out
    assert [json.loads(line)["script"] for line in exported.splitlines()] == ["bash\necho confidential > out\n"] * 2
    assert '"fused"' in rig.run(["sea", "predict", "--replay", rig.put("tasks", exported)]).out
    rig.run(["sea", "history", "forget", "--", "bash", "job.sh"])
    assert not list(directory(rig).glob("scripts/*"))


def test_version_1_is_merged_into_todays(rig):
    shutil.copytree(SOURCE / "tests/formats/history-v1", directory(rig))
    for path in rig.home.rglob("*"):
        rig.own(path)
    before = runs(rig)
    rig.run(["sea", "history", "forget", before[0]["id"]])
    assert runs(rig) == before[1:] and [path.suffix for path in directory(rig).glob("*.runs-*")] == [".runs-v3"]


def test_no_idea_of_a_script_that_is_missing_or_like_no_other(rig):
    rig.put("job.sh", "seq 1000 | sort > sorted")
    rig.put("other.py", "import json\nprint(json.dumps(dict(quite='unlike')))")
    rig.sea(["bash", "job.sh"])
    rig.sea(["bash", "-c", "echo hi > f"])
    for command, why in (("bash nosuch.sh", "nosuch.sh does not exist"), ("./nosuch", "does not exist"),
                         ("sbatch nosuch", "does not exist"), ("python3 other.py", "resembles no job"),
                         ("bash -c STAR", "resembles no job")):
        text = rig.run(["sea", "predict", *command.split()]).out
        assert text.startswith("No idea") and why in text and predict(rig, *command.split())["source"] == "none"
    assert "--time=" in rig.run(["sea", "predict", "bash", "job.sh"]).out


def test_script_that_another_calls_is_a_part_of_the_job(rig):
    rig.put("bin/job.sh", 'bash "$(dirname "$0")/step.sh"')
    rig.put("bin/step.sh", "python3 inner.py")
    inner = rig.put("inner.py", "open('out', 'w')")
    rig.sea(["bash", "bin/job.sh"])
    assert predict(rig, "bash", "bin/job.sh")["own_runs"] == 1
    inner.write_text("open('other', 'w')")
    assert predict(rig, "bash", "bin/job.sh")["own_runs"] == 0


def test_batch_script_is_predicted_by_its_run_and_compared_with_its_request(rig):
    rig.put("job.py", HOLD)
    rig.sea(["python3", "job.py", "a b"])
    rig.put("job.sbatch", """#!/bin/bash\r
#SBATCH --mem-per-cpu 25 -c2   # little\r
#SBATCH -t 1-02:00\r
module load python\r
#SBATCH --mem=9G\r
exec sea run --tier /dev/shm -- python3 job.py "$1" > log 2>&1\r
""")
    text = rig.run(["sea", "predict", "job.sbatch", "a b"]).out
    assert "1 recent run of this very command" in text and "50.0 MiB (probably too little)" in text
    assert "Time asked for now: 26" in text
    assert "now: 2.0 GiB\n" in rig.run(["sea", "predict", "sbatch", "-J", "x", "--mem=2G", "job.sbatch", "c"]).out


@pytest.mark.parametrize("start", ["cd sub\n", "cd sub && ", "#SBATCH --chdir=sub\n", "#SBATCH -D sub/in\ncd ..\n",
                                   'cd "$SLURM_SUBMIT_DIR/sub" || exit\n',
                                   'cd "$UNKNOWN/x"\ncd "$SLURM_SUBMIT_DIR/$1"; '])
def test_batch_script_is_predicted_in_the_directory_that_it_moves_to(rig, start):
    rig.put("job.sh", "echo wrong > out")
    rig.put("sub/job.sh", "echo right > out")
    rig.put("sub/in/data", "")
    rig.sea(["bash", "job.sh"])
    for _ in range(2):
        rig.sea(["bash", "sub/job.sh"])
    rig.put("batch", f"#!/bin/bash\n{start}exec sea run -- bash job.sh\n")
    text = rig.run(["sea", "predict", "batch", "sub"]).out
    assert "2 recent runs of this very command" in text and text.endswith(f"in {rig.base}/sub:\n  bash job.sh\n")


@pytest.mark.parametrize("start", ["mkdir ref\ncd ref\ncd ..", 'cd "$WORK/$NAME"', "cd sub\ncd -", "f() (\ncd sub\n)",
                                   'cd "${WORK:?set it}"'])
def test_batch_script_whose_moves_cannot_be_followed_is_predicted_where_it_starts(rig, start):
    rig.put("job.sh", "echo right > out")
    rig.put("sub/data", "")
    rig.sea(["bash", "job.sh"])
    rig.put("batch", f"#!/bin/bash\n{start}\nsea run -- bash job.sh\n")
    job = rig.run(["sea", "predict", "sbatch", "batch"])
    assert "1 recent run of this very command" in job.out and job.err == ""


@pytest.mark.parametrize("command, text", [("python3 big.py", '"""Try:\nsea run -- bash job.sh\n"""\nopen("out", "w")'),
                                           ("bash big.sh", "cat > out << END\nsea run -- bash job.sh\nEND")])
def test_script_that_only_mentions_sea_run_is_itself_the_job(rig, command, text):
    rig.put("job.sh", "echo other > out")
    rig.put(command.split()[1], text)
    for each in ("bash job.sh", command, command):
        rig.sea(each.split())
    assert predict(rig, *command.split())["own_runs"] == 2
    rig.run(["sea", "history", "forget", "--", *command.split()])
    assert len(runs(rig)) == predict(rig, "bash", "job.sh")["own_runs"] == 1


def test_prediction_says_what_makes_it_doubtful(rig):
    rig.put("small", "x" * 1000)
    rig.put("large", "x" * 8 * MIB)
    rig.put("job.sh", 'sleep .1; cat "$1" > copy && test ! -e broken')
    rig.sea(["bash", "job.sh", "small"])
    assert "Its input is 8389 times the largest" in rig.run(["sea", "predict", "bash", "job.sh", "large"]).out
    assert predict(rig, "bash", "job.sh", "large")["footprint_bound_bytes"] > 8 * MIB
    rig.put("broken", "")
    rig.sea(["bash", "job.sh", "small"], status=1)
    assert "Its last run failed" in rig.run(["sea", "predict", "bash", "job.sh", "small"]).out
    rig.put("batch", "sea run -- bash job.sh small\nsea run -- bash job.sh large\n")
    assert "has 2 `sea run` lines" in rig.run(["sea", "predict", "sbatch", "batch"]).out


def test_no_script_text_or_variable_value_is_stored(rig):
    rig.put("job.sh", 'echo confidential > "$NAME.tmp"; rm "$NAME.tmp"; echo > out')
    rig.sea(["bash", "job.sh", "--password=hunter2"], env={"NAME": "patientname", "TOKEN": "s3cr3t"})
    stored = b"".join(path.read_bytes() for path in directory(rig).rglob("*") if path.is_file())
    assert b"job.sh" in stored and directory(rig).stat().st_mode & 0o77 == 0
    assert [word for word in (b"confidential", b"hunter2", b"patientname", b"s3cr3t") if word in stored] == []


def test_script_on_a_pipe_is_left_for_the_job(rig):
    need("bash")
    assert rig.shell('echo "echo ran > out" | sea run --tier "$RAM" -- bash /dev/stdin; cat out').out == "ran\n"


def test_runs_that_end_at_once_are_all_kept_in_few_files(rig):
    rig.shell('for n in $(seq 40); do sea run --tier "$RAM:8M" -- touch $n & done; wait; sea run -- true')
    assert len(runs(rig)) == 41 and len(list(directory(rig).glob("*.runs-v3"))) <= 17


@pytest.mark.sanitize
def test_damaged_record_is_skipped_with_a_warning_and_then_dropped(rig):
    for _ in range(2):
        rig.sea("echo > a")
    victim = min(directory(rig).glob("*.runs-v3"))
    victim.write_bytes(victim.read_bytes()[:100])
    assert victim.name in rig.run(["sea", "history"]).err
    assert "damaged record" in rig.sea("echo > a").err
    assert rig.run(["sea", "history"]).err == "" and len(runs(rig)) == 2


def test_runs_can_be_forgotten_by_id_by_command_or_all(rig):
    for name in "aabc":
        rig.start_sea(["touch", name]).wait()
    assert rig.run(["sea", "history", "forget", runs(rig)[-1]["id"]]).out == "Forgot 1 run.\n"
    assert rig.run(["sea", "history", "forget", "--", "touch", "a"]).out == "Forgot 2 runs.\n"
    assert "no run has the ID" in rig.run(["sea", "history", "forget", "nope"], 2).err
    assert "say what to forget" in rig.run(["sea", "history", "forget"], 2).err and len(runs(rig)) == 1
    rig.run(["sea", "history", "forget", "--all"])
    assert [path for path in directory(rig).rglob("*") if path.is_file()] == []


def test_history_can_be_turned_off_and_never_fails_a_job(rig):
    rig.sea("echo > a", env={"SEA_HISTORY": "off"})
    rig.sea("echo > a", arguments=["--no-history"])
    assert not directory(rig).exists()
    assert "on or off" in rig.start_sea("true", env={"SEA_HISTORY": "of"}).wait(125).err
    assert "XDG_STATE_HOME" in rig.sea("echo > a", env={"XDG_STATE_HOME": "/proc/none"}).err


def test_replay_looks_only_backwards_and_leaves_the_history_alone(rig):
    def replay(tasks, status=0):
        rig.put("tasks", "".join((json.dumps(task) if isinstance(task, dict) else task) + "\n" for task in tasks))
        return rig.run(["sea", "predict", "--replay", "tasks"], status)

    tasks = [{"script": f"sort part{n % 7}", "input_bytes": 9, "peak_memory_bytes": (50 + n % 7) * MIB,
              "footprint_bytes": 0} for n in range(30)]
    lines = replay(tasks).out.splitlines()
    assert [json.loads(lines[n])["source"] for n in (0, 1, 7, 29)] == ["none", "model", "fused", "history"]
    assert replay([*tasks[:9], {**tasks[9], "peak_memory_bytes": 1 << 45}]).out.splitlines() == lines[:10]
    assert not directory(rig).exists()
    for line, cause in [("{", "not a JSON object"), ("[" * 99999, "nests"), ({"script": 1}, '"script"'),
                        ({**tasks[0], "footprint_bytes": -1}, "footprint_bytes"), ("x" * (5 * MIB), "longer than")]:
        error = replay([tasks[0], line], 2).err
        assert "tasks:2: " in error and cause in error


@pytest.mark.sanitize
def test_every_one_of_many_short_runs_reaches_the_history(rig):
    """A child that is forked beside a busy thread can inherit a held lock, such as that of ASan's allocator."""
    script = 'for n in {1..15}; do sea run --tier "$RAM" -- touch $0-$n-{1..60}; done'
    lanes = [rig.start(["bash", "-ec", script, lane]) for lane in "abc"]
    for lane in lanes:
        lane.wait()
    assert len(runs(rig)) == 45
