"""Files travel when the policy says, on either engine."""
import contextlib
import os
import signal

import pytest
import trees
from rig import AT_ONCE, DEFER, OUTPUTS, RACED, rule, wait_for

pytestmark = pytest.mark.sanitize


def test_many_small_files_and_a_large_one_arrive_whole(rig, engine):
    rig.make_slow(500)
    job = rig.sea("""
        for d in $(seq 10); do mkdir -p out/$d; for n in $(seq 15); do echo $d $n > out/$d/$n; done; done
        head -c 20000003 /dev/urandom > out/large; sha256sum out/large out/*/* > ~/sums""", DEFER)
    rig.assert_outputs_in(rig.backing)
    assert job.stats["engine"] == engine
    assert job.stats["files_flushed"] == len(trees.files_in(rig.backing)) == 151


def test_flush_action_sends_a_closed_file_and_keeps_serving_it(rig, engine):
    slow = rig.make_slow()
    job = rig.start_sea("echo result > f; pause; cached result; cat f", AT_ONCE).reach_pause()
    wait_for(lambda: trees.holds(rig.backing / "f", "result\n"))
    assert job.resume().finish().out == "result\n"
    assert slow["bytes_read"] == 0


def test_move_action_evicts_and_changes_nothing_that_the_job_can_see(rig, engine):
    rig.make_slow()
    look = "echo $(stat -c '%d %i %.9Y %a' d/f; stat -c '%d %i' d; ls -i d; cat d/f)"
    job = rig.sea(f"""
        mkdir d; exec 3> d/f; echo travels >&3; cached travels; {look}; exec 3>&-; until_evicted travels; {look}""",
                  RACED)
    before, after = job.out.splitlines()
    assert before == after and job.stats["files_evicted"] == 1


def test_defer_action_waits_for_the_end(rig, engine):
    job = rig.start_sea("echo 1 > late; echo 2 > soon; pause", AT_ONCE + rule("late", "defer")).reach_pause()
    wait_for((rig.base / "soon").exists)
    assert not (rig.base / "late").exists()
    job.resume().finish()
    assert trees.contents(rig.base) == {"late": "1\n", "soon": "2\n"}


def test_scratch_and_short_lived_files_never_touch_the_base(rig, engine):
    slow = rig.make_slow()
    rig.sea("""mkdir work; for n in $(seq 100); do echo $n > work/$n; echo $n > tmp$n; done; rm tmp*
               cat work/* | wc -l > count""", '[flush]\ndelay = "1h"\n' + rule("work/**", "scratch"))
    assert trees.contents(rig.backing) == {"count": "100\n"}
    assert slow["creates"] <= 3


def test_action_follows_the_current_name_and_scratch_spares_what_was_there(rig):
    rig.put("work/earlier", "precious")
    rig.put("input", "given")
    rig.sea("echo a > work/a; mv work/a kept; echo b > b; mv b work/b; mv input work/; cat work/earlier > work/new",
            rule("work/**", "scratch") + DEFER)
    assert trees.contents(rig.base) == {"kept": "a\n", "work/earlier": "precious", "work/input": "given"}


def test_direct_action_writes_to_the_base_at_once(rig):
    job = rig.start_sea("echo 1 > held; mkdir shared; exec 3> shared/state; echo now >&3; pause",
                        rule("shared/**", "direct") + DEFER).reach_pause()
    assert trees.contents(rig.base) == {"shared/state": "now\n"}
    job.resume().finish()


def test_rules_can_name_variables_and_arguments(rig):
    rig.sea(["sh", "-c", "touch a b c", "b"], rule("${SUBJECT}", "scratch") + rule("${3}", "scratch"),
            env={"SUBJECT": "a"})
    assert trees.files_in(rig.base) == ["c"]


def test_open_file_is_checkpointed_each_time_it_changes(rig, engine):
    job = rig.start_sea("exec 3> log; echo one >&3; cached one; pause; echo two >&3; pause; echo three >&3",
                        AT_ONCE + 'checkpoint = "100ms"\n')
    for text in ("one\n", "one\ntwo\n"):
        job.reach_pause()
        wait_for(lambda: trees.holds(rig.base / "log", text))
        job.resume()
    job.finish()
    assert trees.contents(rig.base) == {"log": "one\ntwo\nthree\n"}


def test_fsync_hurries_the_flush(rig):
    job = rig.start_sea("echo 1 > idle; echo 2 > urgent; sync urgent; pause", '[flush]\ndelay = "1h"\n').reach_pause()
    wait_for((rig.base / "urgent").exists)
    assert not (rig.base / "idle").exists()
    job.resume().finish()


def test_sea_flush_returns_once_everything_is_on_the_base(rig, engine):
    rig.make_slow(1000, 100)
    rig.put("obsolete", "x")
    job = rig.start_sea(f"{OUTPUTS}; rm obsolete; pause; sea flush; pause", DEFER).reach_pause()
    assert trees.files_in(rig.backing) == ["obsolete"]
    job.resume().reach_pause()
    rig.assert_outputs_in(rig.backing)
    assert not (rig.backing / "obsolete").exists()
    job.resume().finish()


def test_sea_flush_with_paths_sends_those_files_and_directories_only(rig, engine):
    rig.make_slow(1000)
    job = rig.start_sea("mkdir -p d/e; touch a b d/e/c; (cd d; sea flush ../a e); pause", DEFER).reach_pause()
    assert trees.files_in(rig.backing) == ["a", "d/e/c"]
    job.resume().finish()


def test_sea_flush_names_a_path_that_does_not_exist(rig):
    assert "flush mistyped: No such file" in rig.sea("touch a; ! sea flush mistyped").err


def test_sea_flush_outside_a_run_is_harmless(rig):
    assert "nothing to flush" in rig.run(["sea", "flush"]).err


@pytest.mark.parametrize("cap", ['bandwidth = "64K"', "requests = 1"])
def test_cap_holds_the_flush_back_until_the_job_is_about_to_be_killed(rig, cap):
    job = rig.start_sea("trap '' TERM; for n in $(seq 200); do head -c 100K /dev/zero > $n; done; pause",
                        f"[limits]\n{cap}\n" + AT_ONCE).reach_pause()
    wait_for(lambda: os.listdir(rig.base))
    assert len([name for name in os.listdir(rig.base) if name.isdigit()]) < 100
    os.kill(job.pid, signal.SIGTERM)
    wait_for(lambda: len([name for name in os.listdir(rig.base) if name.isdigit()]) == 200)
    job.resume().finish()


def test_large_file_under_a_cap_does_not_keep_a_small_one_waiting(rig):
    job = rig.start_sea("trap '' TERM; head -c 64M /dev/zero > large; pause; mkdir new; echo x > new/small; "
                        "sea flush new/small; pause", '[limits]\nbandwidth = "1M"\n' + AT_ONCE).reach_pause()
    wait_for(lambda: os.listdir(rig.base))
    job.resume().reach_pause()
    assert (rig.base / "new/small").read_text() == "x\n" and not (rig.base / "large").exists()
    os.kill(job.pid, signal.SIGTERM)
    job.resume().finish()
    assert (rig.base / "large").stat().st_size == 64 << 20


def test_large_result_goes_before_a_small_one_and_one_that_was_read_back(rig):
    job = rig.start_sea("""echo x > small; head -c 9M /dev/zero > reread; sleep 0.05; cksum reread
                           head -c 9M /dev/zero > large; sleep 0.05; echo >> large; pause""").reach_pause()
    wait_for(lambda: any(not name.startswith(".") for name in os.listdir(rig.base)))
    assert os.listdir(rig.base) == ["large"]
    job.resume().finish()


def test_learned_policy_does_not_hide_a_small_file_from_other_nodes_for_good(rig):
    job = rig.start_sea("head -c 1M /dev/zero > work; echo go > request; pause",
                        'learned = true\n[flush]\ncheckpoint = "300ms"\n' + DEFER).reach_pause()
    wait_for((rig.base / "request").exists)
    assert not (rig.base / "work").exists()
    job.resume().finish()


@pytest.mark.parametrize("kept, rewritten", [(6, 0), (0, 12)], ids=["cut", "rewritten"])
def test_truncation_during_a_checkpoint_never_puts_a_mixed_file_on_the_base(rig, kept, rewritten):
    job = rig.start_sea(["python3", "-c", f"""import os, time
def pause():
    open(os.environ["PAUSE"], "w").close()
    while os.path.exists(os.environ["PAUSE"]): time.sleep(0.01)
fd = os.open("state", os.O_RDWR | os.O_CREAT); os.write(fd, b"a" * (12 << 20)); pause()
os.pwrite(fd, b"b", 0); pause()
os.ftruncate(fd, {kept} << 20); os.pwrite(fd, b"c" * ({rewritten} << 20), 0); pause()"""],
                        '[limits]\nbandwidth = "8M"\n' + AT_ONCE + 'checkpoint = "100ms"\n').reach_pause()
    state, first = rig.base / "state", b"a" * (12 << 20)
    second = b"b" + first[1:]
    last = second[:kept << 20] + b"c" * (rewritten << 20)

    def is_sending_second():
        with contextlib.suppress(FileNotFoundError):
            return any(path.read_bytes().startswith(b"b") for path in rig.base.iterdir())

    def has_last():
        found = state.read_bytes()
        is_one_version = found in (first, second) or last.startswith(found)
        assert is_one_version, f"{len(found)} bytes, from {found[:1]} to {found[-1:]}"
        return found == last

    wait_for(lambda: state.exists() and state.read_bytes() == first)
    job.resume().reach_pause()
    wait_for(is_sending_second)
    job.resume().reach_pause()
    wait_for(has_last)
    job.resume().finish()
