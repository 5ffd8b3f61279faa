"""Directories that the base holds as archives."""
import io
import os
import signal
import subprocess
import tarfile

import pytest
import trees
from prefix import SOURCE
from rig import need, rule, wait_for

PACK = rule("work/*", "pack")
FILL = "mkdir -p work/s/a; for n in $(seq 50); do seq $n > work/s/a/$n; done"
ODD = r"""mkdir -p work/s/{closed,empty,deep/er}; cd work/s; seq 99999 > text; head -c 300K /dev/urandom > noise
          ln text deep/twin; ln -s /etc/passwd out; ln -s deep/er in; echo x > $'\xff\n odd'; echo y > é; : > nothing
          echo z > closed/secret; chmod 0 closed/secret; chmod 550 closed; chmod 4750 noise
          truncate -s 50M holes; echo data | dd of=holes bs=1M seek=7 conv=notrunc status=none; truncate -s 9M hollow
          touch -h -d '2001-02-03 04:05:06.789' text out deep .; """
DESCRIBE = r"""find . -printf '%p %y %m %T@ %l\n' | sort; find . -type f -printf '%p %s %n\n' | sort
               cksum text noise holes hollow; du -m holes"""


@pytest.fixture(autouse=True)
def tools():
    need("tar", "zstd")


def run(rig, script, status=0, policy=PACK, **options):
    return rig.start_sea(script, policy, **options).wait(status)


def members(rig, name="work/s.tar.zst"):
    return sorted(subprocess.check_output(["tar", "-tf", rig.backing / name], text=True).split())


def put_archive(rig, entries):
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        for name, kind, target in entries:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, target, 0o755
            tar.addfile(member)
    packed = subprocess.run(["zstd"], input=plain.getvalue(), capture_output=True, check=True).stdout
    rig.put("work/s.tar.zst", "").write_bytes(packed)


@pytest.mark.sanitize
@pytest.mark.parametrize("engine", ["auto", "threads"])
def test_tar_and_a_later_run_both_see_what_the_job_left(rig, engine):
    job = run(rig, ODD + DESCRIBE, env={"SEA_ENGINE": engine})
    assert os.listdir(rig.base / "work") == ["s.tar.zst"] and job.stats["saved"]["files"] == 15
    assert (rig.base / "work/s.tar.zst").stat().st_mode & 0o777 == 0o600
    assert rig.shell("tar -C ~ -xpf work/s.tar.zst 2> /dev/null; cd ~/s; " + DESCRIBE).out == job.out
    before = (rig.base / "work/s.tar.zst").stat()
    again = run(rig, "cd work/s; " + DESCRIBE, env={"SEA_ENGINE": engine})
    assert again.out == job.out and (rig.base / "work/s.tar.zst").stat().st_ino == before.st_ino
    assert os.listdir(rig.base / "work") == ["s.tar.zst"] and rig.tier_litter() == []


def test_only_a_directory_that_the_job_looks_into_is_unpacked(rig):
    run(rig, "for s in a b c; do mkdir -pm 750 work/$s; echo $s > work/$s/f; touch -d @1000 work/$s; done; : > work/n")
    job = run(rig, "stat -c '%n %a %Y' work/[a-c]; ls work; cat work/b/f")
    assert job.out == "work/a 750 1000\nwork/b 750 1000\nwork/c 750 1000\na\nb\nc\nn\nb\n"
    assert job.stats["saved"]["packing"]["archives_unpacked"] == 1 and job.stats["files_flushed"] == 0


@pytest.mark.parametrize("change, probe, expected", [
    ("rm work/s/a/1", "ls work/s/a | wc -l", "49"),
    ("cp -p work/s/a/1 ~/t; echo 7 > work/s/a/1; touch -r ~/t work/s/a/1", "cat work/s/a/1", "7"),
    ("chmod 700 work/s", "stat -c %a work/s", "700"),
    ("chmod 600 work/s/a/1", "stat -c %a work/s/a/1", "600"),
    ("mv work/s work/t", "ls work; cat work/t/a/1", "t 1"),
    ("mv work/s final", "ls work; cat final/a/1", "1"),
    ("mv work/s/a/1 one", "cat one; ls work/s/a | wc -l", "1 49"),
    ("rm -r work", "ls", ""),
    ("rm -r work/s; mkdir work/s; echo 8 > work/s/b", "ls work/s", "b"),
    ("mkdir t; echo 9 > t/f; sea flush; rm -r work/s; mv t work/s", "ls work/s", "f"),
])
def test_every_kind_of_change_is_there_in_the_next_run(rig, change, probe, expected):
    run(rig, FILL)
    assert "warning" not in run(rig, change).err
    assert run(rig, probe).out.split() == expected.split()
    assert all(name.endswith(".tar.zst") for name in trees.files_in(rig.base) if name.startswith("work"))


@pytest.mark.parametrize("change, probe, expected", [
    ("ls work/s; busybox sh -c 'echo 7 > work/s/a/1'; cat work/s/a/1", "cat work/s/a/1", "7"),
    ("ls work/s; busybox mv work/s/a/1 work/s/one", "ls work/s/a | wc -l; cat work/s/one", "49 1"),
    ("ls work/s; busybox rm -r work/s", "ls work", ""),
    ("rm work/s.tar.zst", "cat work/s/a/1", "1"),
    ("mv work/s.tar.zst backup", "ls . work; cat work/s/a/1", ".: backup work work: s 1"),
    ("tar --zstd -cf work/s.tar.zst -C work s", "cat work/s/a/1", "1"),
    ("mv work old; cat old/s/a/1", "ls old; cat old/s/a/1", "s 1"),
    ("rm work/s/a/1; mv work old; sea flush; mv old work", "ls work/s/a | wc -l", "49"),
    ("mkdir work/t; sea flush; mv -T work/s work/t", "ls work; cat work/t/a/1", "t 1"),
    ("mv work/s/a/1 one.tmp", "cat one.tmp", "1"),
])
def test_change_that_goes_around_the_directory_loses_nothing(rig, change, probe, expected):
    rig.pass_through_for_busybox()
    run(rig, FILL)
    run(rig, change, policy=rule("*.tmp", "scratch") + PACK)
    assert run(rig, probe).out.split() == expected.split()


def test_archive_outlives_a_plain_directory_that_another_node_removes(rig):
    run(rig, FILL)
    rig.shell("mkdir work/s")
    job = rig.start_sea("ls work; pause; sleep 1.6; mkdir -p work/s; echo > work/s/b", PACK).reach_pause()
    rig.shell("rmdir work/s")
    job.resume().finish()
    assert len(members(rig)) == 53


def test_run_that_may_lack_members_does_not_replace_the_archive(rig):
    run(rig, FILL)
    rig.put("work/s/a/1", "another run's copy")
    job = rig.start_sea("ls work/s/a > /dev/null; echo > work/s/b; pause", PACK).reach_pause()
    rig.shell("rm -r work/s")
    assert "Both are kept" in job.resume().finish().err and "s/a/1" in members(rig)


def test_later_rules_neither_drop_nor_narrow_old_members(rig):
    run(rig, "mkdir -p work/s; cd work/s; echo > a.tmp\n"
        "python3 -c 'import numpy; numpy.save(\"a\", numpy.ones(9, \"f4\"))'")
    policy = rule("**/*.tmp", "scratch") + '[[rule]]\nglob = "**/*.npy"\nnarrow = "float16"\n' + PACK
    run(rig, "echo > work/s/b", policy=policy)
    assert run(rig, "ls work/s; wc -c < work/s/a.npy").out.split() == ["a.npy", "a.tmp", "b", "164"]


@pytest.mark.parametrize("mode, expected", [("755", 0o644), ("744", 0o600), ("750", 0o640)])
def test_archive_is_no_more_readable_than_its_members(rig, mode, expected):
    run(rig, f"mkdir -pm {mode} work/s/d; echo > work/s/d/f")
    assert (rig.base / "work/s.tar.zst").stat().st_mode & 0o777 == expected


def test_earlier_rules_decide_within_a_packed_directory(rig):
    policy = rule("**/*.tmp", "scratch") + rule("**/*.log", "flush") + PACK
    run(rig, "mkdir -p work/s; touch work/s/{a,b.tmp,c.log}", policy=policy)
    assert trees.files_in(rig.base) == ["work/s.tar.zst", "work/s/c.log"] and members(rig) == ["s/", "s/a"]
    assert run(rig, "ls work/s", policy=policy).out == "a\nc.log\n"


def test_plain_files_stay_and_hide_their_members(rig):
    run(rig, FILL)
    rig.put("work/s/a/1", "newer\n")
    assert run(rig, "cat work/s/a/[12]; echo > work/s/b").out == "newer\n1\n2\n"
    assert trees.files_in(rig.base) == ["work/s.tar.zst", "work/s/a/1"] and len(members(rig)) == 53


@pytest.mark.sanitize
@pytest.mark.parametrize("detour", ["", "busybox cp work/s/1 work/s/2"])
def test_files_that_went_to_the_base_early_end_in_the_archive(rig, detour):
    rig.pass_through_for_busybox()
    run(rig, "mkdir -p work/s; for n in $(seq 12); do head -c 1M /dev/urandom > work/s/$n; done\n"
        f"{detour}\ncd work; sha256sum s/* > ~/sums", tiers=[f"{rig.ram}:5M"])
    rig.shell("tar -C ~ -xf work/s.tar.zst; cd; sha256sum -c sums")
    assert detour or os.listdir(rig.base / "work") == ["s.tar.zst"]


@pytest.mark.parametrize("existed", [False, True])
def test_another_nodes_archive_is_kept_beside_this_runs(rig, existed):
    if existed:
        run(rig, FILL)
    slow = rig.start_sea("mkdir -p work/s; echo > work/s/slow; pause; ls work work/s; sea flush", PACK).reach_pause()
    run(rig, "mkdir -p work/s; echo > work/s/quick")
    assert "Both are kept" in slow.resume().finish().err
    theirs, ours = sorted(os.listdir(rig.base / "work"))
    assert "s/quick" in members(rig, f"work/{theirs}") and "s/slow" in members(rig, f"work/{ours}")


@pytest.mark.sanitize
@pytest.mark.parametrize("entries, cause", [
    ([("s/../../escape", tarfile.REGTYPE, "")], "points outside"),
    ([("/tmp/escape", tarfile.REGTYPE, "")], "points outside"),
    ([("other/f", tarfile.REGTYPE, "")], "points outside"),
    ([("s/f", tarfile.LNKTYPE, "/etc/passwd")], "points outside"),
    ([("s/l", tarfile.SYMTYPE, ".."), ("s/l/escape", tarfile.REGTYPE, "")], "below a link"),
    ([("s/null", tarfile.CHRTYPE, "")], "not a file"),
])
def test_archive_with_a_bad_member_is_refused_and_left(rig, entries, cause):
    put_archive(rig, entries)
    before = trees.snapshot(rig.base / "work")
    job = run(rig, "ls work/s || echo > work/s/f || true", 74)
    assert cause in job.err and "s.tar.zst" in job.err
    assert trees.snapshot(rig.base / "work") == before and list(rig.root.rglob("escape")) == []


@pytest.mark.sanitize
@pytest.mark.parametrize("damage", [lambda b: b[:-3], lambda b: b[:len(b) // 2], lambda b: b"", lambda b: b"text",
                                    lambda b: b[:-1] + bytes([b[-1] ^ 1])])
def test_damaged_archive_is_refused_and_left(rig, damage):
    run(rig, FILL)
    archive = rig.base / "work/s.tar.zst"
    damaged = damage(archive.read_bytes())
    archive.write_bytes(damaged)
    assert "cannot unpack" in run(rig, "rm -rf work/s", 1).err and archive.read_bytes() == damaged


def test_archive_that_does_not_fit_is_refused_and_left(rig):
    run(rig, "mkdir -p work/s; head -c 20M /dev/zero > work/s/f")
    assert "larger --tier" in run(rig, "ls work/s", 2, tiers=[f"{rig.ram}:5M"]).err
    assert run(rig, "wc -c < work/s/f", tiers=[f"{rig.ram}:5M", rig.disk]).out == "20971520\n"


def test_archive_of_the_first_release_opens(rig):
    rig.put("work/archive-v1.tar.zst", "").write_bytes((SOURCE / "tests/formats/archive-v1.tar.zst").read_bytes())
    job = run(rig, "cd work/archive-v1; cat link; stat -c '%a %h %Y' d/f; stat -c %s holes")
    assert job.out == "voxels\n640 2 1000\n1048576\n"


def test_archive_made_by_tar_opens(rig):
    rig.shell("mkdir -p work ~/s/d; echo 1 > ~/s/d/f; tar -C ~ --zstd -cf work/s.tar.zst ./s/d/f")
    assert run(rig, "cat work/s/d/f").out == "1\n"


@pytest.mark.sanitize
def test_recover_finishes_a_pack_and_the_input_waits_for_it(rig):
    rig.put("input", "irreplaceable")
    rig.start_sea("mkdir -p work/s; cp input work/s/copy; rm input; sleep .3; pause", PACK).reach_pause()
    assert rig.status()[0]["backlog"]["files"] >= 1
    rig.kill_everything()
    assert trees.files_in(rig.base) == ["input"]
    rig.recover()
    assert trees.files_in(rig.base) == ["work/s.tar.zst"] and members(rig) == ["s/", "s/copy"]


def test_flush_and_sigterm_write_the_archive_while_the_job_runs(rig):
    job = rig.start_sea("trap '' TERM; mkdir -p work/s; exec 3> work/s/a; sea flush work/s/a; tar -tf work/s.tar.zst\n"
                        "echo > work/s/b; pause; echo late >&3", PACK).reach_pause()
    assert job.out == "s/\ns/a\n"
    job.process.send_signal(signal.SIGTERM)
    wait_for(lambda: "s/b" in members(rig))
    job.resume().finish()
    assert run(rig, "cat work/s/a").out == "late\n"


def test_full_base_keeps_the_old_archive_and_the_local_files(rig):
    slow = rig.make_slow()
    run(rig, FILL)
    slow["write_errno"] = 122
    assert "quota" in run(rig, "echo > work/s/b", 74, env={"SEA_PATIENCE": "200ms"}).err
    assert os.listdir(rig.backing / "work") == ["s.tar.zst"] and "s/b" not in members(rig)
    slow["write_errno"] = 0
    rig.recover()
    assert "s/b" in members(rig)
