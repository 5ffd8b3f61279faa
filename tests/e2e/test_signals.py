"""A signal reaches the job once, however it was sent, and Ctrl-C stops the script around `sea run`."""
import fcntl
import os
import pty
import resource
import shutil
import signal
import sys
import termios
from pathlib import Path

import pytest
import trees
from prefix import LIBRARY
from rig import DEFER, wait_for

WITNESS = "signal-witness"
DEFAULT_SIGNALS = ["env", "--default-signal"]

# Prints a line for each SIGTERM or SIGINT. Sea passes signals on in order, so by SIGRTMIN every copy has arrived.
COUNTER = """
import os, signal, sys
awaited = {signal.SIGINT, signal.SIGTERM, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
if "own-group" in sys.argv:
    os.setpgid(0, 0)
open(os.environ["PAUSE"], "w").close()
while (number := signal.sigwait(awaited)) != signal.SIGRTMIN:
    print(signal.Signals(number).name, flush=True)
"""
SLEEPER = 'echo saved > f; : > "$PAUSE"; exec sleep 600'


@pytest.fixture
def witness_program(prefix):
    """Its path. A test may remove it."""
    yield prefix.library.with_name(WITNESS)
    shutil.copy(LIBRARY.with_name(WITNESS), prefix.library.parent)


@pytest.fixture
def terminal():
    """The keyboard's descriptor, and the options that start a command on that terminal."""
    keyboard, line = pty.openpty()
    yield keyboard, {"stdin": line, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    os.close(keyboard)
    os.close(line)


def start_counter(rig, *arguments, **options):
    return rig.start_sea([sys.executable, "-c", COUNTER, *arguments], **options).reach_pause()


def signals_counted(job):
    os.kill(job.pid, signal.SIGRTMIN)
    return job.wait().out.split()


def witnesses(rig):
    return [pid for pid in rig.processes() if Path(f"/proc/{pid}/cmdline").read_text() == WITNESS + "\0"]


def send_with_sea_held(job, send):
    """The job takes its own copy before Sea can act, since the kernel would merge two that were both pending."""
    os.kill(job.pid, signal.SIGSTOP)
    wait_for(lambda: "\nState:\tT" in Path(f"/proc/{job.pid}/status").read_text())
    send()
    wait_for(lambda: job.out)
    os.kill(job.pid, signal.SIGCONT)


@pytest.mark.sanitize
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_signal_to_the_group_arrives_once(rig, name):
    job = start_counter(rig)
    send_with_sea_held(job, lambda: os.killpg(job.pid, getattr(signal, name)))
    assert signals_counted(job) == [name]


def test_signal_to_each_process_as_from_slurm_arrives_once(rig):
    job = start_counter(rig)
    send_with_sea_held(job, lambda: [os.kill(pid, signal.SIGTERM) for pid in rig.processes()])
    assert signals_counted(job) == ["SIGTERM"]


def test_signal_to_sea_alone_still_arrives_after_one_to_the_group(rig):
    job = start_counter(rig)
    send_with_sea_held(job, lambda: os.killpg(job.pid, signal.SIGTERM))
    os.kill(job.pid, signal.SIGINT)
    assert signals_counted(job) == ["SIGTERM", "SIGINT"]


def test_signal_to_every_process_called_sea_is_passed_on(rig):
    job = start_counter(rig)
    [witness] = witnesses(rig)
    assert "sea" not in Path(f"/proc/{witness}/comm").read_text()
    for pid in rig.sea_processes():
        os.kill(pid, signal.SIGTERM)
    assert signals_counted(job) == ["SIGTERM"]


def test_signal_to_the_group_follows_a_job_that_has_left_it(rig):
    job = start_counter(rig, "own-group")
    os.killpg(job.pid, signal.SIGTERM)
    assert signals_counted(job) == ["SIGTERM"]


@pytest.mark.parametrize("arguments", [[], ["own-group"]], ids=["same-group", "own-group"])
def test_ctrl_c_arrives_once(rig, terminal, arguments):
    keyboard, on_terminal = terminal
    job = start_counter(rig, *arguments, **on_terminal)
    os.write(keyboard, b"\x03")
    wait_for(lambda: job.out)
    assert signals_counted(job) == ["SIGINT"]


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP", "not-installed"])
def test_signal_is_not_lost_without_the_witness(rig, witness_program, fate):
    if fate == "not-installed":
        witness_program.unlink()
    job = start_counter(rig)
    for witness in witnesses(rig):
        os.kill(witness, getattr(signal, fate))
    os.kill(job.pid, signal.SIGTERM)
    assert signals_counted(job) == ["SIGTERM"]
    assert not rig.processes()


def test_witness_does_not_outlive_a_killed_sea(rig):
    job = start_counter(rig)
    [witness] = witnesses(rig)
    rig.kill(rig.sea_processes())
    job.wait(-signal.SIGKILL)
    wait_for(lambda: witness not in rig.processes())


def test_ctrl_c_stops_a_shell_loop_after_the_flush(rig, terminal):
    keyboard, on_terminal = terminal
    loop = 'for subject in 1 2; do echo $subject; sea run --tier "$RAM" -- sh -c "$0"; done'
    shell = rig.start([*DEFAULT_SIGNALS, "bash", "-c", loop, SLEEPER], **on_terminal).reach_pause()
    os.write(keyboard, b"\x03")
    assert shell.wait(-signal.SIGINT).out == "1\n"
    assert trees.contents(rig.base) == {"f": "saved\n"} and not rig.tier_litter()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT], ids=lambda number: number.name)
def test_sea_dies_of_the_groups_interrupt_without_a_core(rig, number):
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    job = rig.start_sea("ulimit -c 0; " + SLEEPER, DEFER, launcher=DEFAULT_SIGNALS,
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (most, most))).reach_pause()
    os.killpg(job.pid, number)
    wait_for(lambda: not rig.processes())
    assert os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_KILLED
    assert job.finish(-number).stats["exit_status"] == 128 + number
    assert trees.contents(rig.base) == {"f": "saved\n"}


def test_interrupt_to_sea_alone_gives_an_exit_status(rig):
    job = rig.start_sea(SLEEPER, launcher=DEFAULT_SIGNALS).reach_pause()
    os.kill(job.pid, signal.SIGINT)
    job.finish(128 + signal.SIGINT)


def test_job_that_handles_the_groups_interrupt_keeps_its_status(rig):
    job = rig.start_sea("trap 'exit 130' INT; echo x > f; pause", launcher=DEFAULT_SIGNALS).reach_pause()
    os.killpg(job.pid, signal.SIGINT)
    job.finish(130)


@pytest.mark.parametrize("ending, told", [("kill -KILL $$", True), ("exit 137", False)])
def test_signal_that_killed_the_job_is_named(rig, ending, told):
    assert ("the job was killed by SIGKILL" in rig.sea("echo x > f; " + ending, status=137).err) == told
