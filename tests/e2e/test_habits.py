"""Real shared file systems are not ext4: they refuse links, cache attributes, round times and have attributes."""
import os
import time

import pytest
import trees
from quirky_mount import attribute, serve
from rig import DEFER, RACED, SECOND_GROUP, USER, rule, wait_for

ACL, LAYOUT = "system.nfs4_acl", "lustre.lov"
SET_STRIPE = """set_stripe() { python3 -Sc 'import fcntl, os, sys
flags = os.O_RDONLY if os.path.isdir(sys.argv[1]) else os.O_CREAT | os.O_WRONLY | int(sys.argv[2])
fcntl.ioctl(os.open(sys.argv[1], flags), 0x4008669a, bytes(8))' "$1" "${2:-0}"; }
"""


@pytest.mark.parametrize("quirk, expected", [("links", "2 1"), ("nolinks", "1 1"), ("seconds", "3 3")])
def test_job_hears_of_a_refused_link_from_its_own_call(rig, quirk, expected):
    serve(rig, quirk)
    job = rig.sea("""mkdir a b; echo result > a/r; cached result
        for name in a/twin b/r; do ln a/r $name 2> /dev/null || cp a/r $name; done
        echo $(stat -c %h a/r b/r)""", DEFER)
    assert job.out.strip() == expected and "warning" not in job.err
    assert trees.contents(rig.backing) == dict.fromkeys(["a/r", "a/twin", "b/r"], "result\n")


def test_link_that_a_rename_makes_impossible_is_saved_as_a_copy(rig):
    serve(rig, "links")
    job = rig.sea("mkdir a b; echo result > a/r; ln a/r a/s; mv a/s b/s; sea flush; chmod 600 a/r", DEFER)
    assert "separate copies" in job.err
    assert trees.contents(rig.backing) == {"a/r": "result\n", "b/s": "result\n"}
    assert {(rig.backing / name).stat().st_mode & 0o777 for name in ("a/r", "b/s")} == {0o600}


def test_cached_attributes_do_not_cost_another_node_its_file(rig):
    serve(rig, "stale")
    rig.put("part", "old\n")
    job = rig.start_sea("echo start > log; stat part > /dev/null; rm part; pause", DEFER).reach_pause()
    rig.put("next", "from another node\n").rename(rig.backing / "part")
    job.resume().finish()
    assert (rig.backing / "part").read_text() == "from another node\n"


def test_cached_attributes_do_not_save_a_file_that_the_job_removed(rig):
    serve(rig, "stale")
    rig.put("part", "old\n")
    job = rig.start_sea("echo start > log; stat part > /dev/null; pause; rm part", DEFER).reach_pause()
    rig.put("part", "a newer and longer one\n")
    assert "warning" not in job.resume().finish().err
    assert trees.files_in(rig.backing) == ["log"]


def test_cached_attributes_do_not_hide_a_rewrite(rig):
    serve(rig, "stale")
    job = rig.start_sea("""echo first > state; sea flush; sleep 2; stat state > /dev/null; pause
        for _ in $(seq 200); do grep -q other state && exit; sleep 0.1; done; exit 1""").reach_pause()
    rig.put("state", "other\n")
    job.resume().finish()


def test_output_is_never_older_than_its_input_where_times_are_whole_seconds(rig):
    serve(rig, "seconds")
    time.sleep(1.05 - time.time() % 1)
    job = rig.sea("""mkdir d; echo a > in; cat in >> appended; cat in > shared
        for name in appended shared; do [ ! in -nt $name ]; [ ! d -nt $name ]; done; stat -c %.9Y in""",
                  rule("shared", "direct"))
    assert job.out.endswith(".000000000\n")


def test_layouts_can_be_set_on_new_things(rig):
    serve(rig, "stripes")
    delayed = os.O_NOCTTY | os.O_ASYNC
    rig.sea(SET_STRIPE + f"""mkdir d; echo early > d/early; set_stripe d; test -e "$BACKING/d/early"
        set_stripe new; echo data > new; set_stripe delayed {delayed}; echo later > plain; cached later""", DEFER)
    assert {attribute(rig, name, LAYOUT) for name in ("d", "new", "delayed")} == {"32 stripes"}
    assert attribute(rig, "plain", LAYOUT) == "default"


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("quirk, key", [("stripes", LAYOUT), ("acl", ACL)])
def test_attribute_that_every_file_has_is_kept_and_does_not_stop_caching(rig, quirk, key, killed):
    serve(rig, quirk)
    for name in ("input", "rewritten", "renamed"):
        os.setxattr(rig.put(name, name + "\n"), "trusted." + key, b"chosen")
    job = rig.start_sea(f"""echo one > rewritten; cached one; echo two > renamed; mv renamed moved; cached two
        echo three > copy; setfattr -n {key} -v chosen copy; cached three; getfattr --only-values -n {key} copy
        cp copy second; getfattr -d -m - copy | sed 's/file: copy/file: second/' | setfattr --restore=-
        rm copy; cached three; test ! -e "$BACKING/second"; pause""", DEFER)
    job.reach_pause()
    if killed:
        rig.kill_everything()
        rig.recover()
    else:
        job.resume().finish()
    assert job.out == "chosen"
    assert [attribute(rig, name, key) for name in ("rewritten", "moved", "second")] == ["chosen"] * 3


def test_new_files_attribute_is_the_bases_answer(rig):
    serve(rig, "acl")
    assert rig.sea(f"echo x > f; getfattr --only-values -n {ACL} f", DEFER).out == "inherited"


@pytest.mark.parametrize("policy", [DEFER, RACED])
def test_inherited_acl_is_replaced_only_by_the_jobs_own_chmod(rig, policy):
    serve(rig, "acl")
    project = rig.put("project/old", "").parent
    os.chown(project, USER, SECOND_GROUP)
    project.chmod(0o2775)
    rig.sea("""cd project; echo x > f; mkdir d; touch empty; (umask 002; echo x > d/g); echo x > noted
        setfattr -n user.note -v 1 noted; echo x > dated; sea flush; touch -d 2001-01-01 dated
        echo x > private; chmod 644 private; mkdir closed; chmod 700 closed""", policy)
    for name in ("f", "d", "empty", "d/g", "noted", "dated"):
        assert attribute(rig, "project/" + name, ACL) == "inherited", name
    for name in ("private", "closed"):
        assert attribute(rig, "project/" + name, ACL) == "from the mode alone", name
    assert [(project / name).stat().st_mode & 0o7777 for name in ("f", "d", "d/g")] == [0o644, 0o2755, 0o664]


def test_question_to_a_directory_leaves_its_files_local(rig):
    serve(rig, "stripes")
    rig.sea("""mkdir d; echo x > d/f
        python3 -Sc 'import fcntl, os; fcntl.ioctl(os.open("d", os.O_RDONLY), 0x801c581f, bytes(28))' 2> /dev/null || :
        test -d "$BACKING/d"; test ! -e "$BACKING/d/f" """, DEFER)


def test_copy_has_its_group_before_its_data(rig):
    rig.make_slow(0, 1)
    job = rig.start_sea("umask 027; : > f; chgrp $SECOND_GROUP f; head -c 1M /dev/zero >> f", DEFER)
    wait_for(lambda: (copies := [path.stat() for path in rig.backing.iterdir()]) and copies[0].st_size > 0)
    assert {path.stat().st_gid for path in rig.backing.iterdir()} == {SECOND_GROUP}
    job.finish()


def test_passing_refusal_to_remove_a_directory_is_retried(rig):
    serve(rig, "busy")
    rig.put("d/f", "")
    assert "warning" not in rig.sea("echo start > log; rm -r d", DEFER).err
    assert os.listdir(rig.backing) == ["log"]


def test_snapshots_can_be_looked_up_and_are_never_listed(rig):
    serve(rig, "hidden")
    rig.put("d/.snap/monday/f", "old\n")
    job = rig.sea("""echo x > d/new; ls -A d; before=$(stat -c %.9Y d); cat d/.snap/monday/f; ls -A d
        cd d/.snap/monday; sleep 2; ls -A ../..; cat f; [ $(stat -c %.9Y ../..) = $before ]""", DEFER)
    assert job.out.split() == ["new", "old", "new", "new", "old"]


def test_hidden_directory_that_another_node_makes_or_removes_is_noticed(rig):
    rig.put("d/.gone/f", "")
    job = rig.start_sea("""echo x > d/new; ls -A d/.gone d > /dev/null; pause
        until [ -d d/.made ] && [ ! -e d/.gone ] && [ "$(echo $(ls -A d))" = ".made new" ]; do sleep 0.1; done""",
                        DEFER).reach_pause()
    (rig.base / "d/.gone").rename(rig.base / "d/.made")
    job.resume().finish()


@pytest.mark.parametrize("command", ["sync", "sync -f ."])
def test_sync_hurries_the_flush(rig, command):
    rig.make_slow()
    rig.sea(f'echo x > f; cached x; {command}; until [ -e "$BACKING/f" ]; do sleep 0.02; done',
            '[flush]\ndelay = "1h"\n')
