"""The cache that outlives a run serves only what the base has now, and costs only speed when it fails."""
import json
import os
import shutil
import time

import pytest
from rig import OTHER_USER, USER, needs_root

KIB, MIB = 1 << 10, 1 << 20
READ = "cat data/* | cksum"


def put_data(rig, files=40, size=16 * KIB, directory="data"):
    for n in range(files):
        rig.put(f"{directory}/{n}", f"{n:07}\n" * (size // 8))
    time.sleep(0.05)


def run(rig, script=READ, size=""):
    job = rig.start_sea(script, arguments=["--no-history", "--cache", f"{rig.disk}{size}"]).wait()
    assert job.out == rig.shell(script).out
    return job.stats["files_from_cache"]


def cache(rig, *words, **options):
    return rig.run(["sea", "cache", *words, "--cache", rig.disk], **options)


def entries(rig):
    return list(rig.disk.glob("sea-cache-*/??/*"))


@pytest.mark.sanitize
def test_second_run_takes_small_and_large_files_from_the_cache(rig, engine):
    rig.make_slow(100)
    rig.put("data/large", "x" * 6 * MIB)
    put_data(rig)
    assert (run(rig), run(rig)) == (0, 41)


def test_file_that_the_job_read_ahead_of_its_prefetch_is_stored(rig):
    rig.make_slow()
    put_data(rig, 1, 3 * MIB)
    policy = '[limits]\nbandwidth = "2M"\n[[rule]]\nglob = "data/*"\nprefetch = true\n'
    rig.start_sea(f"sleep 0.2; {READ}", policy, arguments=["--no-history", "--cache", rig.disk]).wait()
    assert run(rig) == 1


def test_file_that_changed_with_its_size_and_time_put_back_is_not_served(rig):
    rig.make_slow()
    put_data(rig, 3)
    run(rig)
    rig.shell("touch -r data/1 time; printf changed | dd of=data/1 conv=notrunc status=none; touch -r time data/1")
    assert run(rig) == 2


def test_file_is_not_stored_while_a_change_could_share_its_second(rig):
    rig.make_slow()["whole_seconds"] = 1
    second = int(time.time())
    put_data(rig, 3)
    run(rig)
    if time.time() > second + 1.9:
        pytest.skip("the machine is so busy that the files were old enough to store")
    assert not entries(rig)


@pytest.mark.parametrize("damage", ["flipped", "cut", "index", "wiped"])
def test_damage_costs_only_speed_and_heals(rig, damage):
    rig.make_slow()
    put_data(rig)
    run(rig)
    for path in entries(rig)[::2] if damage in ("flipped", "cut") else []:
        with open(path, "r+b") as file:
            file.write(b"?") if damage == "flipped" else file.truncate(100)
    if damage == "index":
        next(rig.disk.glob("*/index")).write_bytes(b"\xff" * 3000)
    if damage == "wiped":
        shutil.rmtree(next(rig.disk.iterdir()))
    assert (run(rig), run(rig)) == ({"index": 40, "wiped": 0}.get(damage, 20), 40)


def test_full_cache_keeps_its_part_until_a_whole_run_has_not_wanted_it(rig):
    rig.make_slow()
    put_data(rig)
    put_data(rig, 15, directory="other")
    assert [run(rig, size=":400K") for _ in range(3)] == [0, 20, 20]
    assert [run(rig, "cat other/* | cksum") for _ in range(3)] == [0, 0, 15]
    assert sum(path.stat().st_size for path in entries(rig)) <= 400 * KIB


def test_runs_at_once_fetch_each_file_once(rig):
    rig.make_slow(3000)
    put_data(rig)
    jobs = [rig.start_sea(READ, arguments=["--cache", rig.disk]) for _ in range(4)]
    assert len({job.wait().out for job in jobs}) == 1
    assert sum(job.stats["files_from_cache"] for job in jobs) >= 3 * 40 - 4


def test_warm_status_and_clear(rig):
    rig.make_slow()
    put_data(rig)
    assert "stored 40 files" in cache(rig, "warm", "data").out and run(rig) == 40
    assert json.loads(cache(rig, "warm", "data/1", "--json").out)["already_there"]["files"] == 1
    assert json.loads(cache(rig, "--json").out)["files"] == 40
    assert "removed 40 files" in cache(rig, "clear").out and not entries(rig)


@pytest.mark.parametrize("words, cure", [
    (["run", "--cache", "8G", "--", "true"], "name a directory before the size"),
    (["run", "--cache", "/tmp:big", "--", "true"], "such as 512M"),
    (["run", "--cache", ".", "--", "true"], "this node's own disk"),
    (["run", "--stable", "missing", "--", "true"], "--stable missing"),
    (["cache"], "SEA_CACHE"), (["cache", "empty"], "status, warm"), (["cache", "warm"], "warm PATH")])
def test_mistake_names_its_cure(rig, words, cure):
    rig.make_slow()
    job = rig.start(["sea", *words])
    assert job.process.wait() != 0 and cure in job.err


@needs_root
def test_directory_that_another_user_has_planted_is_not_used(rig):
    rig.make_slow()
    put_data(rig, 2)
    planted = rig.disk / f"sea-cache-{USER}"
    planted.mkdir()
    planted.chmod(0o777)
    os.chown(planted, OTHER_USER, OTHER_USER)
    job = rig.start_sea(READ, arguments=["--cache", rig.disk]).wait()
    assert "not yours alone" in job.err and not list(planted.iterdir())


def test_neither_status_nor_a_size_without_its_unit_empties_it(rig):
    rig.make_slow()
    put_data(rig)
    run(rig)
    rig.run(["sea", "cache", "status", "--cache", f"{rig.disk}:64K"])
    refused = rig.start_sea("true", arguments=["--cache", f"{rig.disk}:200"]).wait(125)
    assert "such as 512M" in refused.err and len(entries(rig)) == 40
