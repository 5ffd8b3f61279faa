"""A watcher hears what it would in a plain directory, and only what it watches loses its cache."""
import errno

import pytest
import trees
from comparison import compare, need_user_attributes
from rig import DEFER, needs_root, rule, wait_for
from test_random_calls import RANDOM_CALLS


def steps(text):
    return f"""python3 "$JOBS/watched_steps.py" <<'END'\n{text}\nEND\n"""


STEPS = {
    "children": """
        mkdir -p w/early cached/tree; echo a > w/local; echo b > w/removed; rm w/removed; ln -s local w/link
        for name in in over linked tree/leaf; do echo $name > cached/$name; done; seq 100000 > cached/large
        watch w
        echo new > w/new
        echo more >> w/local
        echo again > w/local
        chmod 600 w/new; touch w/local; chmod 700 w/early
        mv w/new w/renamed
        mv cached/in cached/large w
        mv cached/over w/local
        mv cached/tree w
        ln cached/linked w; ln -s in w/pointer; mkfifo w/pipe
        mv w/renamed cached/out
        mkdir w/sub; echo deep > w/sub/f; echo deep > w/early/f; sea flush 2> /dev/null || true
        mv w/sub cached
        rm w/local w/link w/linked w/pipe
        rm -r w/early w/tree
        ls w cached""",
    "inputs": """
        mkdir -p w/gone; for name in a b c gone/d; do echo $name > w/$name; done; sea flush 2> /dev/null || true
        rm -r w/gone; echo changed > w/c; chmod +x w/b
        watch w
        echo new > w/b
        gzip -n w/a
        sed -n w\\ fixed w/c; mv fixed w/c""",
    "file": """
        mkdir w; for name in a b c; do echo $name > w/$name; done
        watch w/a
        watch w/b
        watch w/c
        watch w/missing
        watch w/a/
        echo more >> w/a; echo anew > w/a; chmod 600 w/a
        mv w/a w/moved
        echo anew > w/moved
        echo other > w/other; mv w/other w/b
        rm w/c""",
    "renamed": """
        mkdir -p top/w
        watch top/w
        mv top/w top/v
        echo a > top/v/a
        mv top other; cd other/v
        mv a b; cd ../..
        rm -r other
        mkdir -p other/v; echo unheard > other/v/a""",
    "recursive": """
        mkdir w
        watch w
        mkdir -p w/a/b; echo early > w/a/f; echo early > w/a/b/f
        watch w/a
        watch w/a/b
        echo late > w/a/b/g; mv w/a/f w/a/b/f
        mv w/a/b w
        rm w/b/f; rm -r w/a w/b""",
    "open": """
        mkdir w; exec 3> w/written 4> w/idle 5> lone; echo a >&3; echo a >&4; echo a >&5
        watch w
        watch lone
        echo b >&3
        exec 3>&- # await w close_write written
        exec 5>&- # await lone close_write
        cat w/written w/idle""",
    "closed": """
        mkdir w; exec 3> w/f; echo a >&3
        watch w
        exec 3>&- # await w close_write f""",
}


@pytest.mark.parametrize("name, mode", [(name, "deferred") for name in STEPS] + [("children", "raced")])
def test_events_are_those_of_a_plain_directory(rig, name, mode):
    assert compare(rig, steps(STEPS[name]), mode).stats["stepped_aside_for"] == []


# Seeds are fixed, since a few others meet the differences that docs/interception.md lists.
@pytest.mark.parametrize("seed, mode", [(1, "deferred"), (2, "raced")])
def test_random_calls_make_the_same_events(rig, seed, mode):
    need_user_attributes(rig.base)
    compare(rig, f"{RANDOM_CALLS} {seed} 1000 watching", mode)


WATCH = """
watch() {
    python3 "$JOBS/watched_steps.py" "$1" > ~/events & watcher=$!
    trap 'kill $watcher 2> /dev/null || true' EXIT
    until_heard established
}
until_heard() { until grep -qs "$1" ~/events; do sleep 0.01; done; }
"""


@pytest.mark.sanitize
def test_rest_of_the_run_stays_cached_and_so_does_the_directory_once_its_watch_has_ended(rig):
    job = rig.start_sea(WATCH + """
        mkdir -p w/early; echo early > w/early/f; watch w
        mkdir -p w/late/tmp; echo late > w/late/tmp/f; echo beside > f; echo heard > w/f; until_heard close_write
        pause; cached early; cached late; cached beside
        kill $watcher; until in_tier again; do rm -f w/g; echo again > w/g; sleep 0.05; done""", DEFER).reach_pause()
    assert trees.files_in(rig.base) == ["w/f"]
    assert job.resume().finish().stats["stepped_aside_for"] == []


@pytest.mark.parametrize("directory", ["w", "."])
def test_watch_lasts_while_a_child_has_its_descriptor(rig, directory):
    # The second watch ends at once, so its directory's return to the cache shows that Sea has looked.
    job = rig.sea("""mkdir w brief; mkfifo ~/go; python3 -c 'if 1:
            import ctypes, os
            libc = ctypes.CDLL(None)
            watcher = libc.inotify_init()
            libc.inotify_add_watch(watcher, os.environb[b"WATCHED"], 0x100)
            brief = libc.inotify_init()
            libc.inotify_rm_watch(brief, libc.inotify_add_watch(brief, b"brief", 0x100))
            if os.fork() == 0:
                print(os.read(watcher, 100)[16:].rstrip(b"\\0").decode(), file=open(os.path.expanduser("~/go"), "w"))'
        until in_tier again; do rm -f brief/f; echo again > brief/f; sleep 0.05; done
        echo x > $WATCHED/heard; cat ~/go""", DEFER, env={"WATCHED": directory})
    assert job.out == "heard\n"


@pytest.mark.parametrize("loss", ["rm w/input", "echo other > new; mv new w/input", ": > w/input"])
def test_input_in_a_watched_directory_goes_only_after_what_was_made_of_it(rig, loss):
    rig.put("w/input", "irreplaceable")
    rig.put("w/reference", "irreplaceable")
    rig.start_sea(WATCH + f"""watch w; mkdir w/sub; cp w/reference w/sub/output; {loss}
        echo later > w/sub/later; pause""", DEFER).reach_pause()
    rig.kill_everything()
    assert trees.holds(rig.base / "w/sub/output", "irreplaceable")
    assert not trees.holds(rig.base / "w/input", "irreplaceable")
    rig.recover()
    assert trees.holds(rig.base / "w/sub/later", "later\n")


def test_heir_in_a_watched_directory_is_truncated_only_after_what_was_made_of_it(rig):
    rig.put("input", "irreplaceable")
    rig.start_sea(WATCH + """mkdir w; watch w; cp input w/heir; rm input; sea flush
        cp w/heir output; : > w/heir; pause""", DEFER).reach_pause()
    rig.kill_everything()
    assert trees.contents(rig.base) == {"output": "irreplaceable", "w/heir": ""}


def test_input_is_removed_late_if_what_was_made_of_it_cannot_be_flushed(rig):
    slow = rig.make_slow()
    rig.put("w/input", "irreplaceable")
    slow["write_errno"] = errno.EACCES
    job = rig.start_sea(WATCH + "watch w; cp w/input output; rm w/input; test ! -e w/input; pause", DEFER,
                        env={"SEA_PATIENCE": "200ms"}).reach_pause()
    assert trees.holds(rig.backing / "w/input", "irreplaceable")
    slow["write_errno"] = 0
    job.resume().finish()
    assert trees.contents(rig.backing) == {"output": "irreplaceable"}


def test_file_from_outside_the_run_is_there_as_soon_as_it_is_heard_of(rig):
    job = rig.start_sea(WATCH + """mkdir w; echo x > f; watch w; ls w; test ! -e w/a; test ! -e w/a
        pause; until_heard 'close_write a'; cat w/a; ls w""").reach_pause()
    rig.put("w/a", "given\n")
    assert job.resume().finish().out == "given\na\n"


@pytest.mark.parametrize("action, left", [("scratch", ["kept"]), ("pack", ["kept", "w.tar.zst"])])
def test_rules_still_decide_what_is_left_of_a_watched_directory(rig, action, left):
    rig.sea(WATCH + """echo x > kept; mkdir -p w/sub; echo a > w/a; watch w
        echo b > w/b; echo c > w/sub/c; until_heard 'close_write b'""",
            rule("w" if action == "pack" else "w/**", action))
    assert trees.files_in(rig.base) == left
    if action == "pack":
        assert rig.start_sea("cat w/a w/b w/sub/c", rule("w", action)).wait().out == "a\nb\nc\n"


@pytest.mark.sanitize
def test_file_that_cannot_leave_its_tier_is_named_and_arrives_once_it_is_closed(rig):
    job = rig.start_sea(WATCH + """mkdir w; exec 3> w/locked; flock 3; watch w 3>&-
        echo written >&3; exec 3>&-; pause""", DEFER).reach_pause()
    wait_for(lambda: trees.holds(rig.base / "w/locked", "written\n"))
    assert "w/locked is in use" in job.resume().finish().err


def test_f_notify_signals_a_change_in_a_new_directory(rig):
    job = rig.sea(["python3", "-c", """if 1:
        import fcntl, os, signal
        os.mkdir("w")
        open("w/early", "w").close()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        fd = os.open("w", os.O_RDONLY)
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGUSR1)
        fcntl.fcntl(fd, fcntl.F_NOTIFY, fcntl.DN_CREATE | fcntl.DN_MULTISHOT)
        print(len(signal.sigpending()))
        open("w/f", "w").close()
        print(len(signal.sigpending()), sorted(os.listdir(fd)))"""], DEFER)
    assert job.out == "0\n1 ['early', 'f']\n" and job.stats["stepped_aside_for"] == []


@needs_root
@pytest.mark.parametrize("subject", ['-100, b"w"', 'os.open("w", os.O_RDONLY), None'], ids=["path", "descriptor"])
def test_fanotify_hears_of_a_directorys_files(rig, subject):
    rig.base.chmod(0o777)
    job = rig.start_sea(["python3", "-c", f"""if 1:
        import ctypes, os, struct
        libc = ctypes.CDLL(None)
        os.mkdir("w")
        open("w/early", "w").close()
        watcher = libc.fanotify_init(2, 0)
        if watcher < 0:
            raise SystemExit(print("refused"))
        print(libc.fanotify_mark(watcher, 1, ctypes.c_uint64(0x08000008), {subject}))
        open("w/f", "w").close()
        for event in struct.iter_unpack("IBBHQii", os.read(watcher, 4096)):
            print(os.path.relpath(os.readlink(f"/proc/self/fd/{{event[5]}}")))"""], DEFER, user=0).wait()
    if job.out == "refused\n":
        pytest.skip("this kernel refuses fanotify")
    assert job.out == "0\nw/f\n" and job.stats["stepped_aside_for"] == []
