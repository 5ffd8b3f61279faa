"""`sea run` is as easy to put in front of a command as `time` is."""
import os
import signal
import subprocess

import pytest
import trees
from rig import DEFER, OUTPUTS, rule, wait_for


@pytest.mark.sanitize
@pytest.mark.parametrize("ending, status", [("exit 0", 0), ("exit 3", 3), ("kill -KILL $$", 128 + signal.SIGKILL)])
def test_exit_status_is_the_jobs_and_outputs_arrive_however_it_ends(rig, ending, status):
    rig.sea(f"{OUTPUTS}; {ending}", status=status)
    rig.assert_outputs_in(rig.base)
    assert not rig.tier_litter()


@pytest.mark.parametrize("command, status", [("no-such-program", 127), ("./none", 127), ("./text", 126), ("./", 126)])
def test_command_that_cannot_start_gets_the_shells_status(rig, command, status):
    rig.put("text", "not a program")
    assert command in rig.start_sea([command]).wait(status).err
    assert not rig.tier_litter()


@pytest.mark.sanitize
@pytest.mark.parametrize("named, options", [
    (["no-such-dir"], {"arguments": ["--dir", "no-such-dir"]}),
    (["cannot manage /"], {"arguments": ["--dir", "/"]}),
    (["no-such-tier"], {"tiers": ["no-such-tier"]}),
    (["12parsecs"], {"tiers": ["../disk:12parsecs"]}),
    (["twice"], {"tiers": ["../disk", "../disk/"]}),
    (["--teir"], {"arguments": ["--teir", "x"]}),
    (["no-such.toml"], {"arguments": ["--policy", "no-such.toml"]}),
    ([":4:", "flsuh", '"flush"'], {"policy": rule("*", "flsuh")}),
    ([":3:", "golb", '"glob"'], {"policy": '[[rule]]\ngolb = "*"\naction = "flush"\n'}),
    (["SUBJECT"], {"policy": rule("work/${SUBJECT}/**", "scratch")}),
    (["SEA_ENGINE"], {"env": {"SEA_ENGINE": "steam"}}),
    (["SEA_PATIENCE"], {"env": {"SEA_PATIENCE": "ages"}}),
], ids=lambda value: value[0] if isinstance(value, list) else "")
def test_mistake_is_named_before_the_job_starts(rig, named, options):
    refusal = rig.start_sea("touch ~/ran", **options).wait(125)
    assert [word for word in named if word not in refusal.err] == []
    assert not refusal.out and not (rig.home / "ran").exists() and not rig.tier_litter()


def test_stats_file_that_cannot_be_written_is_refused_at_the_start(rig):
    assert "none/stats" in rig.run(["sea", "run", "--tier", rig.ram, "--stats", "none/stats", "--", "true"], 125).err


def test_run_without_a_command_says_how_to_give_one(rig):
    assert "COMMAND" in rig.run(["sea", "run"], 125).err


def test_standard_streams_are_the_jobs(rig):
    with open(rig.put("input", "typed\n")) as typed:
        job = rig.sea("tee copy; echo complaint >&2", stdin=typed)
    assert job.out == "typed\n" and "complaint\n" in job.err
    assert (rig.base / "copy").read_text() == "typed\n"


def test_reader_sees_the_end_of_output_when_the_job_closes_it(rig):
    job = rig.start_sea("echo all | tee copy; exec >&-; pause", stdout=subprocess.PIPE).reach_pause()
    os.set_blocking(job.process.stdout.fileno(), False)
    assert os.read(job.process.stdout.fileno(), 100) == b"all\n"
    wait_for(lambda: job.process.stdout.read() == b"")
    job.resume().finish()


def test_job_inherits_its_arguments_descriptors_umask_and_signals_unchanged(rig):
    script = 'printf "[%s]" "$@"; ls /proc/self/fd; umask; grep -E "^Sig(Blk|Ign)" /proc/self/status; echo x > f'
    command = ["sh", "-c", script, "sh", "", "--", "--tier", "[a,b]", "two words"]
    assert rig.sea(command).out == rig.run(command).out


@pytest.mark.parametrize("name", ["HUP", "INT", "TERM", "USR1"])
def test_signal_is_passed_to_the_job(rig, name):
    job = rig.start_sea(f"trap 'echo {name} > caught; exit 7' {name}; pause", launcher=["env", "--default-signal"])
    os.kill(job.reach_pause().pid, getattr(signal, "SIG" + name))
    job.finish(7)
    assert trees.contents(rig.base) == {"caught": name + "\n"}


def test_summary_and_stats_count_what_travelled_and_what_did_not(rig):
    rig.put("obsolete", "x")
    job = rig.sea("head -c 3000 /dev/zero | tee a b brief > c; rm brief obsolete; exit 4", DEFER, status=4)
    expected = {"exit_status": 4, "job_status": 4, "files_created": 4, "files_flushed": 3, "bytes_flushed": 9000,
                "files_never_sent": 1, "deletions": 1, "errors": 0, "bases": [str(rig.base)]}
    assert {key: job.stats[key] for key in expected} == expected
    assert "flushed 3 files" in job.err and "never had to travel" in job.err and not job.out


@pytest.mark.sanitize
def test_status_follows_a_run_from_start_to_end(rig):
    job = rig.start_sea("head -c 8192 /dev/zero | tee a > b; pause", DEFER, tiers=[f"{rig.ram}:8M"]).reach_pause()
    wait_for(lambda: rig.status()[0]["backlog"] == {"files": 2, "bytes": 16384, "deletions": 0})
    [run] = rig.status()
    assert (run["state"], run["pid"], run["errors"]) == ("running", job.pid, 0)
    assert run["tiers"][0]["budget_bytes"] == 8 << 20
    assert str(rig.base) in rig.run(["sea", "status"]).out
    job.resume().finish()
    assert rig.status() == []


def test_run_needs_no_options(rig):
    job = rig.start_sea("echo local > f; pause", tiers=[]).reach_pause()
    [run] = rig.status()
    job.resume().finish()
    assert trees.contents(rig.base) == {"f": "local\n"}
    assert not os.path.exists(run["directory"])


def test_several_bases_are_managed_and_nothing_else(rig):
    job = rig.start_sea('echo 1 > a; echo 2 > "$OUTSIDE/b"; echo 3 > ~/c; mv a "$OUTSIDE/"; echo 4 > d; pause', DEFER,
                        arguments=["--dir", rig.base, "--dir", rig.outside]).reach_pause()
    assert (rig.home / "c").exists() and not (rig.outside / "b").exists() and not (rig.base / "d").exists()
    job.resume().finish()
    assert (trees.contents(rig.base), trees.contents(rig.outside)) == ({"d": "4\n"}, {"a": "1\n", "b": "2\n"})


def test_help_for_run_shows_the_command_an_example_and_the_variables(rig):
    text = rig.run(["sea", "run", "--help"]).out
    assert "Usage: sea run [OPTIONS] -- COMMAND...\n" in text and "Example:" in text
    assert all(name in text for name in ("SEA_LOG", "SEA_ENGINE", "SEA_PATIENCE", "SEA_STEP_ASIDE"))


@pytest.mark.parametrize("words, meant", [(["stauts"], "status"), (["rnu", "--", "true"], "run")])
def test_misspelt_subcommand_gets_the_nearest_one(rig, words, meant):
    refusal = rig.run(["sea", *words], 2).err
    assert f'did you mean "{meant}"?' in refusal and "assist" not in refusal


@pytest.mark.parametrize("command, cure", [
    (["echo a | cat"], "sea run -- bash -c 'echo a | cat'"),
    (["A=1 cat in/put"], "sea run -- bash -c 'A=1 cat in/put'"),
    (["A=/data", "printenv", "A"], "sea run -- env A=/data printenv A"),
    (["./sub=1/run.sh"], ""),
    (["no-such-program"], ""),
])
def test_shell_syntax_as_a_command_gets_its_cure(rig, command, cure):
    assert rig.start_sea(command).wait(127).err.partition("write: ")[2].strip() == cure


def test_doubtful_tier_gets_a_warning_and_is_used(rig):
    inner = rig.directory("base/inner")
    assert "its device has only" in rig.sea("echo x > a", tiers=[f"{rig.disk}:9000T"]).err
    assert "is inside the base" in rig.sea("echo x > b", tiers=[inner]).err
    assert "warning" not in rig.sea("echo x > c", tiers=[f"{rig.ram}:1M"]).err


def test_flush_says_which_paths_are_not_managed(rig):
    job = rig.sea('echo x | tee f > ~/apart; ln -s "$PWD/f" ~/link; sea flush f ~/apart ~/link ..')
    [remark] = [line for line in job.err.splitlines() if "is not managed" in line]
    assert str(rig.home / "apart") in remark


@pytest.mark.parametrize("flush", ["sea flush ..", "cd ..; sea flush .", 'sea flush "${PWD%/*}"'])
def test_flush_of_a_directory_above_the_base_saves_its_files(rig, flush):
    job = rig.start_sea(f"echo x > f; {flush}; pause", DEFER).reach_pause()
    assert trees.contents(rig.base) == {"f": "x\n"}
    job.resume().finish()


@pytest.mark.parametrize("action", ["flush", "direct"])
def test_wait_for_a_background_writer_names_it_and_the_way_out(rig, action):
    job = rig.start_sea("echo x > f; exec 3> log; sleep 600 & echo $!", rule("log", action))
    wait_for(lambda: "waiting for" in job.err)
    writer = int(job.out)
    assert f"process {writer} (sleep 600) to close {rig.base}/log" in job.err and f"`kill {writer}`" in job.err
    os.kill(writer, signal.SIGTERM)
    job.finish()


def test_interrupted_flush_does_not_blame_the_base(rig):
    job = rig.start_sea("trap '' INT; exec 3> log; echo x >&3; sleep 600 &", DEFER)
    wait_for(lambda: [run["state"] for run in rig.status()] == ["flushing"] or "waiting for" in job.err)
    os.kill(job.pid, signal.SIGINT)
    wait_for(lambda: "interrupt again" in job.err)
    os.kill(job.pid, signal.SIGINT)
    assert "sea recover --tier" in job.wait(74).err and "Once the base" not in job.err
