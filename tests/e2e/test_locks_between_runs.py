"""Runs that take turns through a lock on the base get the same results as without Sea."""
import sqlite3

import pytest
from rig import AT_ONCE, rule, wait_for

TURNS = 20
CHANGES = {
    "counter": ("with open('data', 'r+') as file: n = int(file.read(4)); file.seek(0); file.write('%04d' % (n + 1))",
                "0000", "%04d" % (2 * TURNS)),
    "list": ("n = len(open('data').readlines()); print(n, file=open('data', 'a'), flush=True)",
             "", "".join(f"{n}\n" for n in range(2 * TURNS))),
    "rename": ("n = int(open('data').read()); open('new', 'w').write(str(n + 1)); os.rename('new', 'data')",
               "0", str(2 * TURNS)),
    "held-log": ("print(len(open('data').readlines()), file=early, flush=True)",
                 "", "".join(f"{n}\n" for n in range(2 * TURNS))),
}
LOCKS = {
    "flock": ("lock = open('guard'); fcntl.flock(lock, fcntl.LOCK_EX)", "lock.close()"),
    "posix": ("lock = open('guard', 'a'); fcntl.lockf(lock, fcntl.LOCK_EX)", "lock.close()"),
    "truncating": ("lock = open('guard', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)", "lock.close()"),
    "new": ("lock = os.open('turn', os.O_RDONLY | os.O_CREAT); fcntl.flock(lock, fcntl.LOCK_EX)", "os.close(lock)"),
    "mkdir": ("while os.system('mkdir turn 2> /dev/null'): pass", "os.rmdir('turn')"),
}


@pytest.mark.parametrize("lock, change", [("flock", "counter"), ("posix", "list"), ("flock", "held-log"),
                                          ("flock", "rename"), ("truncating", "counter"), ("new", "counter"),
                                          ("mkdir", "counter")])
def test_change_that_a_lock_on_another_name_guards_is_on_the_base_when_the_lock_is_released(rig, lock, change):
    rig.make_slow(200)
    step, before, after = CHANGES[change]
    take, release = LOCKS[lock]
    rig.put("data", before)
    rig.put("guard", "")
    early = "early = open('data', 'a')" if change == "held-log" else ""
    (rig.outside / "turns.py").write_text(
        f"import fcntl, os, time\n{early}\nfor _ in range({TURNS}):\n {take}\n {step}\n {release}\n time.sleep(0.01)")
    policy = rule("turn", "direct") if lock == "mkdir" else ""
    jobs = [rig.start_sea('pause; python3 "$OUTSIDE/turns.py"', policy).reach_pause() for _ in range(2)]
    for job in [job.resume() for job in jobs]:
        job.wait()
    assert (rig.backing / "data").read_text() == after


def test_held_log_is_sent_before_an_exclusive_lock_is_got_but_not_for_a_shared_one(rig):
    rig.make_slow()
    rig.put("guard", "")
    for mode, is_gathered in (("--shared", True), ("--exclusive", False)):
        job = rig.start_sea(f"exec 3>> log 4< guard; flock {mode} 4; echo line >&3; echo line >> other").wait()
        assert job.stats["bytes_appended"] == 10 * is_gathered


def make_database(rig, mode):
    database = sqlite3.connect(rig.put("db", ""))
    database.executescript(f"pragma journal_mode = {mode}; create table t (n)")
    database.close()


def rows_in(rig):
    return sqlite3.connect(rig.backing / "db").execute("select count(*) from t").fetchone()[0]


CONNECT = """import os, sqlite3, subprocess
def pause(): subprocess.run(['bash', '-c', 'pause'], check=True)
db = sqlite3.connect('db', isolation_level=None, timeout=60)
"""


def test_runs_share_a_database_with_a_write_ahead_log(rig):
    rig.make_slow(200)
    make_database(rig, "wal")
    insert = "for n in range(10): db.execute('insert into t values (1)')\n"
    (rig.outside / "add.py").write_text(CONNECT + insert + "pause()\n" + insert + "db.close()")
    jobs = [rig.start_sea('export -f pause; python3 "$OUTSIDE/add.py"').reach_pause() for _ in range(2)]
    for job in jobs:
        job.resume().wait()
    assert rows_in(rig) == 40


@pytest.mark.parametrize("earlier", [0, 30], ids=["first", "after-many"])
def test_journal_of_a_long_transaction_has_left_the_base_when_it_commits(rig, earlier):
    rig.make_slow()
    make_database(rig, "delete")
    (rig.outside / "add.py").write_text(CONNECT + f"""for n in range({earlier}): db.execute('insert into t values (1)')
db.execute('begin'); db.execute('insert into t values (1)'); pause()
db.execute('commit'); print(os.path.exists('{rig.backing}/db-journal'))""")
    policy = AT_ONCE + 'checkpoint = "100ms"\n'
    job = rig.start_sea('export -f pause; python3 "$OUTSIDE/add.py"', policy).reach_pause()
    wait_for((rig.backing / "db-journal").exists)
    assert job.resume().wait().out == "False\n"
    assert rows_in(rig) == earlier + 1


def test_appends_are_still_gathered_between_a_databases_commits(rig):
    rig.make_slow()
    make_database(rig, "delete")
    job = rig.start_sea(["python3", "-c", CONNECT + "db.execute('insert into t values (1)')\n"
                         "open('log', 'a').write('line')"]).wait()
    assert job.stats["bytes_appended"] == 4
