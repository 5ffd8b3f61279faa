"""Appends and changes in place are local at once, and only they travel."""
import errno

import pytest
import trees
from rig import rule, wait_for

MIB = 1 << 20
STABLE = ["--stable", "."]


def text_of(path):
    return path.read_text() if path.exists() else ""


@pytest.mark.sanitize
def test_runs_share_a_log_whole_and_in_order_with_few_requests(rig, engine):
    slow = rig.make_slow(300)
    jobs = [rig.start_sea(f"for n in $(seq 300); do echo {task} $n >> log; done") for task in "abc"]
    assert all(job.wait().stats["bytes_appended"] > 0 for job in jobs) and slow["requests"] < 300
    lines = [line.split() for line in (rig.backing / "log").read_text().splitlines()]
    for task in "abc":
        assert [int(n) for owner, n in lines if owner == task] == list(range(1, 301))


def test_open_log_reaches_the_base_while_the_job_goes_on_and_keeps_its_inode(rig):
    rig.make_slow()
    log = rig.put("log", "old\n")
    inode = log.stat().st_ino
    job = rig.start_sea("exec 3>> log; echo one >&3; pause; echo two >&3; cat log").reach_pause()
    wait_for(lambda: text_of(log) == "old\none\n")
    rig.shell("echo other >> log")
    assert job.resume().wait().out == "old\none\nother\ntwo\n" and log.stat().st_ino == inode


def test_long_writes_are_never_cut_by_another_runs(rig):
    rig.make_slow(200)
    write = """python3 -c 'import os, sys, time
fd = os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
for n in range(150): os.write(fd, sys.argv[1].encode() * 70000); time.sleep(0.008)' """
    for job in [rig.start_sea(write + letter) for letter in "ab"]:
        job.wait()
    data = (rig.backing / "log").read_bytes()
    assert len(data) == 300 * 70000 and all(len(set(data[at:at + 70000])) == 1 for at in range(0, len(data), 70000))


AFTERWARDS = {
    "read": "exec 4< f; echo late >&3; cat <&4", "status": "stat -c '%s %a %h' f; stat -c %s - <&3",
    "rename": "mv f g", "remove": "rm f", "replace": "echo new > g; mv g f", "link": "ln f ../g",
    "mode": "chmod 600 f",
    "truncate": "echo new > f", "shorten": "truncate -s 2 f", "in-place": "printf X | dd of=f conv=notrunc status=none",
    "lock": "flock 3; flock -n f true || echo held", "time": "touch -d 2001-02-03 f; stat -c %y f",
    "directory": "cd ..; mv d e; cd e",
    "by-descriptor": "python3 -c 'import os; os.ftruncate(3, 1); os.fchmod(3, 0o640)'",
    "not-this-time": "python3 -c 'import os; os.pwritev(3, [b\"X\"], 0, 0x20)' 2> /dev/null",
    "no-more-appending": "python3 -c 'import fcntl, os; fcntl.fcntl(3, fcntl.F_SETFL, 0); os.pwrite(3, b\"X\", 0)'",
}
OPENINGS = {"new": ("exec 3>> f", []), "old": ("exec 3>> f", []), "patched": ("exec 3<> f", STABLE)}


@pytest.mark.parametrize("opening", OPENINGS)
def test_whatever_the_job_does_next_to_an_updated_file_is_as_in_a_plain_directory(rig, opening):
    rig.make_slow()
    command, arguments = OPENINGS[opening]
    script = "".join(f"(echo {name}; cd {name}/d; {command}; echo one >&3; {then}; echo two >&3; tail -v *) || true\n"
                     for name, then in AFTERWARDS.items())
    for name in AFTERWARDS:
        rig.put(f"{name}/d/{'other' if opening == 'new' else 'f'}", "there before\n")
    rig.shell('cp -a . "$OUTSIDE"', cwd=rig.backing)
    job = rig.start_sea(script, arguments=arguments).wait()
    assert job.out == rig.shell(script, cwd=rig.outside).out, job.err
    assert trees.contents(rig.backing) == trees.contents(rig.outside)
    assert job.stats["bytes_patched" if arguments else "bytes_appended"] > 0


def test_output_that_is_first_opened_to_append_is_then_an_ordinary_local_file(rig):
    slow = rig.make_slow()
    job = rig.start_sea(": >> out.gz; echo whole > out.gz; sleep 0.7; pause").reach_pause()
    assert slow["creates"] == 0
    assert job.resume().wait().stats["files_written_through"] == 0 and text_of(rig.backing / "out.gz") == "whole\n"


def test_appends_that_the_base_refused_arrive_once(rig):
    slow = rig.make_slow()
    rig.put("log", "old\n")
    slow["write_errno"] = errno.ENOSPC
    job = rig.start_sea("echo one >> log; pause; echo two >> log").reach_pause()
    wait_for(lambda: rig.status()[0]["errors"] > 0)
    slow["write_errno"] = 0
    job.resume().wait()
    assert text_of(rig.backing / "log") == "old\none\ntwo\n"


@pytest.mark.parametrize("is_run_again", [False, True])
def test_recovery_sends_only_what_the_base_lacks_and_spares_newer_work(rig, is_run_again):
    slow = rig.make_slow()
    rig.put("log", "old\n")
    rig.put("table", "." * 9)
    script = "echo one >> log; pause; printf X | dd of=table conv=notrunc status=none; echo two >> log; pause"
    job = rig.start_sea(script, arguments=STABLE).reach_pause()
    wait_for(lambda: text_of(rig.backing / "log") == "old\none\n")
    slow["write_errno"] = errno.EIO
    job.resume().reach_pause()
    rig.kill_everything()
    slow["write_errno"] = 0
    rig.shell("echo other >> log" + "; printf Y | dd of=table bs=1 seek=8 conv=notrunc status=none" * is_run_again)
    rig.recover()
    assert text_of(rig.backing / "log") == "old\none\nother\ntwo\n"
    tables = [path.read_text() for path in sorted(rig.backing.glob("table*"))]
    assert tables == ["........Y"] * is_run_again + ["X........"]


def test_log_can_be_copied_as_the_first_thing_after_an_append(rig):
    rig.make_slow()
    rig.put("d/log", "old\n")
    assert rig.start_sea("echo a >> d/log; cp d/log copy; cat copy").wait().out == "old\na\n"


def test_log_that_was_truncated_does_not_overwrite_another_nodes_lines(rig):
    rig.make_slow()
    job = rig.start_sea("exec 3>> log; : > log; pause; echo b >&3").reach_pause()
    rig.shell("echo other >> log")
    job.resume().wait()
    assert sorted("".join(path.read_text() for path in rig.backing.glob("log*")).split()) == ["b", "other"]


@pytest.mark.parametrize("arguments", [[], STABLE], ids=["shared", "stable"])
def test_list_that_is_read_and_extended_by_turns_is_not_sent_each_time(rig, arguments):
    slow = rig.make_slow()
    script = "for n in $(seq 60); do echo $n >> {0}; wc -l {0}; done"
    rig.shell(script.format("direct"))
    direct = slow["requests"]
    rig.start_sea(script.format("list"), arguments=arguments).wait()
    assert text_of(rig.backing / "list") == text_of(rig.backing / "direct")
    assert slow["requests"] - direct < direct * (0.5 if arguments else 1.25)


def test_log_that_is_larger_than_the_tier_keeps_all_its_bytes(rig):
    rig.make_slow()
    rig.start_sea("seq 3000000 >> log", tiers=[f"{rig.ram}:8M"]).wait()
    rig.shell("seq 3000000 | cmp - log", cwd=rig.backing)


def test_runs_that_keep_reopening_one_file_each_send_only_their_own_bytes(rig):
    slow = rig.make_slow(200)
    rig.put("matrix", "." * 600)
    fill = """python3 -c 'import sys, time
for at in range(int(sys.argv[1]), 600, 3):
    with open("matrix", "r+b", 0) as file: file.seek(at); file.write(sys.argv[1].encode())' """
    rig.start_sea(fill + "0").wait()
    assert slow["requests"] < 200
    jobs = [rig.start_sea(fill + task) for task in "12"]
    assert sum(job.wait().stats["bytes_patched"] for job in jobs) > 0
    assert text_of(rig.backing / "matrix") == "012" * 200


@pytest.mark.parametrize("arguments", [[], STABLE], ids=["shared", "stable"])
def test_small_change_to_a_huge_file_does_not_fetch_it(rig, arguments):
    slow = rig.make_slow()
    rig.put("huge", "x" * 40 * MIB)
    rig.start_sea("for n in $(seq 12); do printf y | dd of=huge bs=1 seek=$n conv=notrunc status=none; done",
                  arguments=arguments).wait()
    assert slow["bytes_read"] + slow["bytes_written"] < MIB and text_of(rig.backing / "huge").count("y") == 12


def test_stable_database_is_changed_and_locked_locally_and_only_its_changed_pages_travel(rig):
    slow = rig.make_slow()
    connect = "import sqlite3; db = sqlite3.connect('db', isolation_level=None, timeout=60)\n"
    tables = "db.executescript('create table t (n); create table big as select zeroblob(4000000)')"
    rig.run(["python3", "-c", connect + tables], cwd=rig.backing)
    insert = "for n in range(100): db.execute('insert into t values (?)', (n,))"
    (rig.outside / "insert.py").write_text(connect + insert)
    rig.start_sea('python3 "$OUTSIDE/insert.py" & python3 "$OUTSIDE/insert.py"; wait $!', arguments=STABLE).wait()
    assert slow["bytes_written"] < MIB / 4 and slow["requests"] < 200
    count = "print(*db.execute('select count(*) from t').fetchone())"
    assert rig.run(["python3", "-c", connect + count], cwd=rig.backing).out == "200\n"


def test_mapping_and_lock_of_a_stable_copy_see_the_jobs_later_change(rig):
    rig.make_slow()
    rig.put("f", "first\n")
    job = rig.start_sea(["python3", "-c", """import fcntl, mmap
reader = open("f"); fcntl.flock(reader, fcntl.LOCK_SH); view = mmap.mmap(reader.fileno(), 0, prot=mmap.PROT_READ)
with open("f", "r+") as writer:
    try: fcntl.flock(writer, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError: print("held")
    writer.write("X")
print(view[:3].decode())"""], arguments=STABLE).wait()
    assert (job.out, text_of(rig.backing / "f")) == ("held\nXir\n", "Xirst\n")


def test_bytes_that_the_job_puts_back_after_a_sending_has_died_are_sent_too(rig):
    slow = rig.make_slow()
    rig.put("table", "." * 9)
    put = "printf {} | dd of=table conv=notrunc status=none; pause; "
    job = rig.start_sea("cat table; pause; " + put.format("X") + put.format("."), arguments=STABLE).reach_pause()
    slow["write_errno"] = errno.EIO
    job.resume().reach_pause()
    wait_for(lambda: rig.status()[0]["errors"] > 0)
    (rig.backing / "table").write_text("X........")  # as if the write had arrived after all
    job.resume().reach_pause()
    slow["write_errno"] = 0
    job.resume().wait()
    assert text_of(rig.backing / "table") == "." * 9


def test_appends_arrive_after_another_node_has_made_the_file_read_only(rig):
    rig.make_slow()
    log = rig.put("log", "old\n")
    job = rig.start_sea("exec 3>> log; pause; echo one >&3").reach_pause()
    log.chmod(0o444)
    job.resume().wait()
    assert (text_of(log), log.stat().st_mode & 0o777) == ("old\none\n", 0o444)


@pytest.mark.parametrize("flags", ["os.O_TRUNC", "os.O_SYNC"])
def test_lock_and_mapping_of_a_stable_copy_outlast_any_way_of_opening_it_to_write(rig, flags):
    rig.make_slow()
    rig.put("f", "old")
    job = rig.start_sea(["python3", "-c", f"""import fcntl, mmap, os
reader = open("f"); fcntl.flock(reader, fcntl.LOCK_EX); view = mmap.mmap(reader.fileno(), 0, prot=mmap.PROT_READ)
writer = os.open("f", os.O_WRONLY | {flags}); os.write(writer, b"new")
try: fcntl.flock(writer, fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError: print("held", view[:].decode())"""], arguments=STABLE).wait()
    assert (job.out, text_of(rig.backing / "f")) == ("held new\n", "new")


def test_limit_on_the_size_of_files_lets_the_job_change_the_start_of_a_larger_one(rig):
    rig.make_slow()
    rig.put("f", "." * MIB)
    rig.start_sea("ulimit -f 100; printf X | dd of=f conv=notrunc status=none", arguments=STABLE).wait()
    assert text_of(rig.backing / "f") == "X" + "." * (MIB - 1)


def test_file_that_is_extended_by_a_huge_hole_is_sent_without_reading_that(rig):
    rig.make_slow()
    path = rig.put("f", "old")
    rig.start_sea(["python3", "-c", "f = open('f', 'r+b', 0); f.write(b'N'); f.seek(1 << 40); f.write(b'end')"],
                  arguments=STABLE).wait()
    with open(path, "rb") as file:
        assert (file.read(3), file.seek(-3, 2), file.read()) == (b"Nld", 1 << 40, b"end")


def test_few_changes_to_each_of_many_files_do_not_fetch_them_all(rig):
    slow = rig.make_slow()
    for name in range(6):
        rig.put(str(name), "." * 4 * MIB)
    rig.start_sea("for f in 0 1 2 3 4 5; do for n in $(seq 10); do printf X | dd of=$f conv=notrunc status=none; done; "
                  "done").wait()
    assert slow["bytes_read"] < 6 * MIB and text_of(rig.backing / "5")[:2] == "X."


def test_file_that_is_half_read_is_not_fetched(rig):
    rig.make_slow()
    rig.put("large", "." * 40 * MIB)
    job = rig.start_sea("head -c 22M large > /dev/null; sleep 0.7").wait()
    assert max(tier["peak_bytes"] for tier in job.stats["tiers"]) < MIB


def test_changed_file_that_outgrows_its_tiers_device_arrives_whole(rig):
    rig.make_slow()
    rig.mount(rig.ram, "tmpfs", "size=48M")
    rig.put("f", "." * MIB)
    rig.start_sea(["python3", "-c", """import subprocess
f = open("f", "r+b", 0)
for n in range(60):
    f.write(bytes([n + 1]) * 2**20)
    if n in (14, 22): subprocess.run(["sea", "flush"], check=True)
f.seek(20 << 20); f.write(bytes(2**20))"""], arguments=STABLE, tiers=[f"{rig.ram}:47M"]).wait()
    assert (rig.backing / "f").read_bytes() == b"".join(bytes([(n + 1) * (n != 20)]) * MIB for n in range(60))


def test_original_of_a_changed_copy_is_kept_in_the_copys_tier(rig):
    rig.make_slow()
    rig.put("f", "." * 8 * MIB)
    job = rig.start_sea("cat f f > /dev/null; printf X | dd of=f conv=notrunc status=none; pause",
                        rule("f", "flush") + "prefetch = true\n", arguments=STABLE,
                        tiers=[f"{rig.ram}:2M", f"{rig.disk}:64M"]).reach_pause()
    assert not list(rig.ram.glob("*/originals/*"))
    job.resume().wait()
    assert text_of(rig.backing / "f")[:2] == "X."
