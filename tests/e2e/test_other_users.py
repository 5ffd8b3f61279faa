"""A run's files are private, and a name that another user has put in a shared tier is never trusted."""
import os

import pytest
import trees
from rig import DEFER, OTHER_USER, USER, need, needs_root


def test_run_directories_are_private_whatever_the_umask_or_the_tiers_acl(rig):
    need("setfacl")
    rig.shell('setfacl -d -m "u:12345:rwx,o::rwx" "$DISK"')
    job = rig.start_sea("echo secret > f; pause", DEFER, tiers=[rig.disk, rig.ram],
                        launcher=["sh", "-c", 'umask 0; exec "$@"', "sh"]).reach_pause()
    assert [(path.stat().st_mode & 0o777, os.listxattr(path)) for path in rig.tier_litter()] == [(0o700, [])] * 2
    job.resume().finish()
    assert os.listxattr(rig.base / "f") == []


def test_run_listens_on_no_address_outside_its_private_directory(rig):
    job = rig.start_sea('echo x > f; exec 3> big; yes | head -c 8M >&3; pause', DEFER, tiers=[f"{rig.ram}:1M"])
    job.reach_pause()
    held = {os.readlink(f"/proc/{pid}/fd/{fd}") for pid in rig.sea_processes() for fd in os.listdir(f"/proc/{pid}/fd")}
    with open("/proc/net/unix") as table:
        ours = [row for row in map(str.split, table) if f"socket:[{row[6]}]" in held]
    assert len(ours) == sum(name.startswith("socket:") for name in held) > 0
    assert [row[7] for row in ours if row[7:] and not row[7].startswith((f"{rig.ram}/.sea-", "/proc/self/fd/"))] == []
    job.resume().finish()


@needs_root
def test_another_user_can_neither_read_nor_list_nor_recover_a_run(rig):
    rig.ram.chmod(0o1777)
    rig.start_sea("echo secret > f; cached secret; pause", DEFER).reach_pause()
    rig.kill_everything()
    assert rig.shell("in_tier secret || echo hidden", user=OTHER_USER).out == "hidden\n"
    assert rig.status(user=OTHER_USER) == [] and "nothing to recover" in rig.recover(user=OTHER_USER).err
    rig.recover()
    assert trees.contents(rig.base) == {"f": "secret\n"}


@needs_root
def test_planted_names_are_neither_followed_nor_removed(rig):
    rig.ram.chmod(0o1777)
    (rig.home / "private").mkdir(0o700)
    (rig.home / "private/thesis").write_text("precious")
    os.chown(rig.home / "private", USER, -1)
    stem = f"{rig.ram}/.sea-{USER}-" + "0" * 15
    rig.shell(f"mkdir -m 777 {stem}1 {stem}1/files; ln -s ~/private {stem}1/first; ln -s ~/private {stem}2; "
              f"mkfifo {stem}3", user=OTHER_USER)
    planted = trees.snapshot(rig.ram)
    assert "died" not in rig.sea("echo x > f", arguments=["--no-history"]).err
    assert "nothing to recover" in rig.recover().err and rig.status() == []
    assert trees.snapshot(rig.ram) == planted and trees.contents(rig.home) == {"private/thesis": "precious"}


@needs_root
def test_recover_refuses_a_later_tier_that_another_user_has_replaced(rig):
    rig.start_sea("yes | head -c 3M > large; echo genuine > f; pause", DEFER,
                  tiers=[f"{rig.ram}:1M", rig.disk]).reach_pause()
    rig.kill_everything()
    [later] = rig.disk.iterdir()
    for path in [later, *later.rglob("*")]:
        os.lchown(path, OTHER_USER, OTHER_USER)
    later.chmod(0o755)
    assert "no longer yours" in rig.recover(74).err
    assert not trees.files_in(rig.base)


def test_tier_where_anyone_could_swap_the_runs_directory_is_refused(rig):
    rig.ram.chmod(0o777)
    assert "chmod +t" in rig.start_sea("touch ran").wait(125).err
    assert not trees.files_in(rig.base)


@needs_root
@pytest.mark.parametrize("mode, expected", [(0o666, "ours\n"), (0o644, "theirs")])
def test_another_users_file_keeps_its_owner_and_its_protection(rig, mode, expected):
    theirs = rig.put("theirs", "theirs")
    os.chown(theirs, OTHER_USER, OTHER_USER)
    theirs.chmod(mode)
    assert rig.sea("echo x > f; echo ours > theirs || true; cat theirs", DEFER).out == expected
    assert (theirs.read_text(), theirs.stat().st_uid) == (expected, OTHER_USER)
