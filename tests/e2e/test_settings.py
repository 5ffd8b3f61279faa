"""Settings come from files, variables and options, and `sea config` says which won."""
import json
import shutil
import time
from pathlib import Path

import pytest
from rig import AT_ONCE, DEFER, rule, wait_for

MIB = 1 << 20
SAMPLE = Path(__file__).parent.parent / "formats/config-v1.toml"


def put_settings(rig, whose, text, name="config.toml"):
    rig.env["SEA_SYSTEM_ROOT"] = str(rig.root / "system")
    (rig.root / "system/proc").mkdir(parents=True, exist_ok=True)
    (rig.root / "system/proc/meminfo").write_text("MemTotal: 67108864 kB\nMemAvailable: 60000000 kB\n")
    path = {"site": rig.root / "system/etc/sea", "user": rig.home / ".config/sea"}[whose] / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def settings(rig, program="sea", **options):
    return json.loads(rig.run([program, "config", "--json"], **options).out)["settings"]


@pytest.mark.sanitize
def test_each_source_wins_over_the_one_before(rig):
    def budget(**options):
        return rig.sea("echo x > f", **{"tiers": [], **options}).stats["tiers"][0]["budget_bytes"] // MIB

    put_settings(rig, "site", 'tier = "${RAM}:10M"')
    assert budget() == 10
    users = put_settings(rig, "user", '\ntier = ["${RAM}:20M"]')
    assert budget() == 20 and settings(rig)["tier"]["origin"] == f"{users}:2: tier"
    assert f"{users}:2" in rig.run(["sea", "config"]).out
    rig.env["SEA_TIER"] = f"{rig.ram}:30M:{rig.disk}:1G"
    assert budget() == 30 and settings(rig)["tier"]["values"] == [f"{rig.ram}:30M", f"{rig.disk}:1G"]
    assert budget(tiers=[f"{rig.ram}:40M"]) == 40
    assert settings(rig, env={"SEA_TIER": "none"})["tier"]["values"] == []


def test_installation_has_the_weakest_file(rig):
    (rig.root / "installed/bin").mkdir(parents=True)
    (rig.root / "installed/etc/sea").mkdir(parents=True)
    program = shutil.copy(rig.prefix.sea, rig.root / "installed/bin")
    (rig.root / "installed/etc/sea/config.toml").write_text('engine = "threads"\npatience = "1s"\n')
    put_settings(rig, "site", 'patience = "2s"')
    found = settings(rig, program)
    assert (found["engine"]["values"], found["patience"]["values"]) == (["threads"], ["2s"])


def test_every_option_of_run_is_a_setting(rig):
    lines = rig.run(["sea", "help", "run"]).out.split("Options:")[1].split("\n\n")[0].splitlines()
    options = {line.split()[0].split("--")[1].removeprefix("no-") for line in lines if line.startswith("  -")}
    assert len(options) > 10 and options - {"help"} <= set(settings(rig))


def test_file_sets_a_whole_run(rig):
    put_settings(rig, "user", f'''dir = "{rig.base}"\ntier = "{rig.ram}"\nstats = "~/stats.json"\nquiet = true
        policy = "{rig.policy_file(rule("work/**", "scratch"))}"\nhistory = "off"\nengine = "threads"''')
    job = rig.run(["sea", "run", "bash", "-c", f"cd {rig.base}; mkdir work; echo > work/a; echo > b"], cwd=rig.home,
                  env={"SEA_VERBOSE": ""})
    assert not job.err and (rig.base / "b").exists() and not (rig.base / "work/a").exists()
    assert json.loads((rig.home / "stats.json").read_text())["engine"] == "threads"
    assert not (rig.home / ".local").exists()


@pytest.mark.parametrize("saved", [
    lambda text: text, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
    lambda text: text.replace(b"time-limit", b"Time_Limit").replace(b"false", b'"No"')])
def test_sample_reads_the_same_however_it_is_saved(rig, saved):
    put_settings(rig, "site", saved(SAMPLE.read_bytes()).replace(b'"/tmp', b'"${DISK}'))
    assert {name: each["values"] for name, each in settings(rig).items() if each["source"] == "file"} == {
        "tier": ["/dev/shm:32G"], "cache": [f"{rig.disk}:200G"], "history": ["off"], "time-limit": ["2h"],
        "limits.bandwidth": ["200M"], "limits.requests": ["500"]}


@pytest.mark.parametrize("text, words", [
    ('\nteir = "/tmp"', [":2:", '"tier"']), ("tier = /tmp", [":1:", "not valid TOML"]),
    ('cache = ["/a", "/b"]', [":1:", "one value"]), ('engine = "steam"', [":1:", "io_uring or threads"]),
    ('[limits]\ntier = "/tmp"', [":2:", "above [limits]"]), ('[limits]\nbandwidth = "fast"', [":2:", "200M"]),
    (DEFER, [":1:", "policy file"]), ("version = 2\nnew = 1", [":1:", "newer Sea"]), ('dir = "${HOME"', ["${NAME}"]),
    ('stats = "/no/s.json"', [":1:", "No such file"]),
    ('policy = "nosuch"', [":1:", "fmriprep"]), ("a = " + "[" * 99, ["deep"])], ids=lambda value: str(value)[:12])
def test_mistake_names_its_file_line_and_cure(rig, text, words):
    path = put_settings(rig, "site", text)
    for job in rig.run(["sea", "run", "touch", "ran"], 125), rig.run(["sea", "config"], 2):
        assert all(word in job.err for word in [str(path), *words]), job.err
    assert not (rig.base / "ran").exists()


def test_place_that_this_node_lacks_is_left_out(rig):
    put_settings(rig, "site", 'tier = ["/no/nvme", "${UNSET}/x", "${RAM}"]\ncache = "/no/such/cache"\ndir = "/no/dir"')
    job = rig.sea("echo x > f", tiers=[])
    assert [tier["path"] for tier in job.stats["tiers"]] == [str(rig.ram)] and job.stats["bases"] == [str(rig.base)]
    assert all(path in job.err for path in ("/no/nvme", "/no/such/cache", "/no/dir")) and "UNSET}/x" not in job.err


@pytest.mark.parametrize("directory", ["/no/dir", "${UNSET}/study"])
def test_scratch_rules_are_not_applied_in_place_of_a_directory_that_was_left_out(rig, directory):
    put_settings(rig, "site", f'dir = "{directory}"')
    assert "name one with --dir" in rig.start_sea("touch ran", rule("**", "scratch")).wait(125).err
    assert "manages the working directory" in rig.sea("echo > f", DEFER).err


def test_recovery_looks_in_the_settings_tiers_and_survives_broken_settings(rig):
    put_settings(rig, "site", 'tier = "${RAM}:10M"')
    rig.start_sea("echo x > f; pause", DEFER, tiers=[]).reach_pause()
    rig.kill_everything()
    broken = put_settings(rig, "user", "tier = ")
    assert str(broken) in rig.run(["sea", "status"]).err
    runs = json.loads(rig.run(["sea", "status", "--json"]).out)["runs"]
    assert [run["state"] for run in runs if run["bases"] == [str(rig.base)]] == ["dead"]
    put_settings(rig, "user", 'patience = "soon"\nengine = "steam"')
    assert str(broken) in rig.run(["sea", "recover", "--tier", rig.ram, "--unattended"]).err
    assert (rig.base / "f").read_text() == "x\n"


def test_sites_presets_are_listed_and_used(rig):
    put_settings(rig, "site", "# Our pipeline.\nversion = 1\n" + rule("work/**", "scratch"), "presets/Lab.toml")
    assert "Our pipeline." in rig.run(["sea", "policy", "presets"]).out
    rig.sea("mkdir work; echo > work/a; echo > b", arguments=["--policy", "lab"])
    assert not (rig.base / "work/a").exists()
    refusal = rig.start_sea("true", arguments=["--policy", "lob"]).wait(125).err
    assert 'did you mean "lab"' in refusal and "fmriprep" in refusal


def test_sites_limit_holds_under_a_looser_policy(rig):
    put_settings(rig, "site", '[limits]\nbandwidth = "64K"')
    job = rig.start_sea("head -c 64M /dev/zero > big; pause", AT_ONCE + '[limits]\nbandwidth = "100G"\n').reach_pause()
    wait_for(lambda: any(rig.base.iterdir()))
    time.sleep(0.5)  # of the quarter of an hour that the copy needs
    assert not (rig.base / "big").exists() and job.process.poll() is None


def test_each_run_adds_a_line_to_the_sites_log(rig):
    put_settings(rig, "site", 'site-log = "${HOME}/runs.jsonl"')
    rig.sea("echo secret > f", env={"SLURM_JOB_ID": "9", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "2",
                                    "SEA_TIME_LIMIT": "unlimited"})
    rig.sea("echo > g; exit 3", status=3)
    text = (rig.home / "runs.jsonl").read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    assert [(line["job"], line["exit_status"], line["files_flushed"]) for line in lines] == [
        ("7_2", 0, 1), (None, 3, 1)]
    assert "secret" not in text and lines[0]["node"] and "uid" in lines[0]
    assert "site's log" in rig.sea("echo > h", env={"SEA_SITE_LOG": "/no/such/log"}).err


@pytest.mark.sanitize
@pytest.mark.parametrize("sized", [True, False], ids=["size in a file", "device"])
def test_runs_on_one_node_share_the_room(rig, sized):
    room = 64 * MIB if sized else 56 * MIB
    if not sized:
        rig.mount(rig.ram, "tmpfs", "size=64M")
    put_settings(rig, "site", 'tier = "${RAM}%s"' % (":64M" if sized else ""))

    def tiers():
        return {run["pid"]: run["tiers"][0] for run in rig.status()}

    first = rig.start_sea("head -c 40M /dev/zero > a; pause", DEFER, tiers=[]).reach_pause()
    wait_for(lambda: tiers()[first.pid]["budget_bytes"] > room * 0.7)
    second = rig.start_sea("pause; for n in $(seq 30); do head -c 1M /dev/zero > b$n; done; pause", DEFER, tiers=[])
    second.reach_pause()
    wait_for(lambda: sum(tier["budget_bytes"] for tier in tiers().values()) <= room)
    wait_for(lambda: tiers()[second.pid]["budget_bytes"] >= room // 12)
    second.resume().reach_pause()
    rig.kill([first.pid])
    wait_for(lambda: tiers()[second.pid]["budget_bytes"] > room // 8 if not sized else
             tiers()[second.pid]["budget_bytes"] == room)
    second.resume().finish()
    assert len(list(rig.base.glob("b*"))) == 30


def test_size_alone_is_not_a_tier(rig):
    assert "/dev/shm:8G" in rig.start_sea("true", tiers=["8G"]).wait(125).err
