"""Moving a file changes none of the times that the job sees, and the job's own changes still do."""
import pytest
from rig import DEFER, need, rule

LOOK = "look() { stat -c '%n %d %i %s %h %.9X %.9Y %.9Z' \"$@\"; }\n"
MOVE = '[flush]\ndelay = "1h"\n' + rule("**", "move")
# Reading the tier's file, as `until_evicted` does, would change its time of access.
EVICT = 'sea flush; while [ "$(ls $RAM/.sea-*/files)" ]; do sleep 0.02; done\n'


@pytest.mark.parametrize("base", ["disk", "tmpfs", "slow"])
@pytest.mark.parametrize("history", ["", "chmod 600 d/f", "ln d/f d/g", "mv d/f d/g; mv d/g d/f", "sea flush; cat d/f",
                                     "seq 99999 >> d/f; exec 3< d/f; sea flush; sleep 0.1; mv d/f d/g; mv d/g d/f"])
def test_eviction_changes_nothing(rig, base, history):
    if base == "tmpfs":
        rig.mount(rig.base, "tmpfs", "size=8M")
    if base == "slow":
        rig.make_slow(500)
    rig.sea(LOOK + f"""mkdir d; echo marker > d/f; exec 3< d/f; {history}
        look d d/f > ~/before; sleep 0.05; exec 3<&-; {EVICT} look d d/f | diff ~/before -""", MOVE)


@pytest.mark.parametrize("change", ["chmod 644 f", "ln f g", "mv f g; mv g f", "echo more >> f"])
def test_jobs_own_change_shows_after_an_eviction(rig, change):
    rig.sea(f"""echo marker > f; before=$(stat -c %.9Z f); sleep 0.05; {EVICT} {change}
        [ $(stat -c %.9Z f) != $before ]""", MOVE)


def test_pass_through_changes_no_time(rig):
    rig.pass_through_for_busybox()
    rig.sea(LOOK + """mkdir d; echo x > d/f; look d d/f | cut -d ' ' -f 1-3,5,7- > ~/before; sleep 0.05; busybox true
        look d d/f | cut -d ' ' -f 1-3,5,7- | diff ~/before -""", DEFER)


def test_move_to_another_tier_changes_no_ctime(rig):
    job = rig.sea(["python3", "-c", """
import os, time
fd = os.open("f", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
os.write(fd, b"marker")
before = os.fstat(fd)
time.sleep(0.05)
try:
    os.pwrite(fd, bytes(8 << 20), -1)  # asks for room, and then writes nothing
except OSError:
    after = os.fstat(fd)
print(after.st_ctime_ns == before.st_ctime_ns, os.system("grep -rqs marker $DISK"))"""],
                  DEFER, tiers=[f"{rig.ram}:2M", rig.disk])
    assert job.out == "True 0\n"


def test_git_finds_its_index_fresh(rig):
    need("git")
    job = rig.sea(f"""git init -q .; echo marker > f; sleep 1.1; git add f; {EVICT} git diff-files --name-only""", MOVE)
    assert job.out == ""
