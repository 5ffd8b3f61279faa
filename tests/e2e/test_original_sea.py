"""Set-ups for the original Sea run unchanged: sea_launch.sh, sea.ini, the lists and a mount directory."""
import os
import shlex
import subprocess

import pytest
import trees
from comparison import assert_same_lines, assert_same_trees, reseed
from prefix import BUILD
from rig import FUNCTIONS, need, need_trap, rule


class Setup:
    """A SEA_HOME. The mount directory is deeper than the base, so that their parents differ."""

    def __init__(self, rig):
        self.rig, self.above = rig, rig.directory("above")
        self.mount = rig.directory("above/mount")
        rig.env.update(SEA_HOME=str(rig.home), M=str(self.mount), BASE=str(rig.base))
        self.ini()

    def ini(self, **changes):
        keys = {"mount_dir": self.mount, "n_levels": 2, "cache_0": "RAM", "cache_1": "BASE", "max_fs": 1024, **changes}
        (self.rig.home / "sea.ini").write_text("[Sea]\n" + "".join(f"{key} = {keys[key]} ;\n" for key in keys))

    def lists(self, **texts):
        for name, text in texts.items():
            (self.rig.home / f".sea_{name}list").write_text(text)

    def start(self, script, **options):
        return self.rig.start(["sea_launch.sh", f"set -e; {FUNCTIONS}{script}"], **{"cwd": self.mount, **options})

    def launch(self, script, status=0, **options):
        return self.start(script, **options).wait(status)


@pytest.fixture(name="setup")
def setup_fixture(rig):
    return Setup(rig)


@pytest.fixture(name="saving")
def saving_fixture(setup):
    setup.lists(flush=".*\n")
    return setup


def left_in(tier):
    return {name: text for name, text in trees.contents(tier).items() if name != ".sea-left"}


SORTED_BY_LISTS = "mkdir -p out/deep; for n in a.nii a.nii.bak moved x.tmp; do echo $n > out/$n; done"


def assert_sorted_by_lists(rig, job):
    assert trees.contents(rig.base) == {"out/a.nii": "a.nii\n", "out/moved": "moved\n"}
    assert (rig.base / "out/deep").is_dir()
    assert left_in(rig.ram) == {"out/a.nii.bak": "a.nii.bak\n"}
    assert str(rig.ram / "out/a.nii.bak") in job.err


def test_lists_flush_move_drop_and_leave_even_if_the_job_fails(rig, setup):
    setup.ini(log_level=0)
    setup.lists(flush="\ufeff.*\\.nii\r\n\r\nout/**/moved\r\n*.bak\r\n", evict="out/**/moved\n.*\\.tmp")
    job = setup.launch(SORTED_BY_LISTS + "; sea flush; until_evicted moved; cached a.nii; cached x.tmp; exit 3", 3)
    assert_sorted_by_lists(rig, job)
    assert '.sea_flushlist:4: "*.bak" never matches' in job.err
    assert not os.listdir(setup.mount)


def test_imported_policy_and_its_command_line_do_the_same(rig, setup):
    setup.lists(flush=".*\\.nii\nout/**/moved\n", evict="out/**/moved\n.*\\.tmp\n")
    line = rig.run(["sea", "policy", "import", rig.home, "-o", rig.home / "p.toml"], env={"SEA_HOME": ""}).out
    job = rig.run([*shlex.split(line)[:-1], "bash", "-ec", f"cd $M; {SORTED_BY_LISTS}"])
    assert_sorted_by_lists(rig, job)
    assert "both read and written" in rig.run(["sea", "policy", "import", "-o", rig.home / "sea.ini"], 2).err


def test_prefetch_list_fetches_and_leaves_the_action_to_the_other_lists(rig, setup):
    rig.put("in/wanted", "wanted\n")
    rig.put("other", "other\n")
    setup.lists(prefetch="in/.*\n", flush=".*\\.nii\n")
    setup.launch("until in_tier wanted; do sleep 0.02; done; in_tier other && exit 9; echo 1 > in/a.nii; echo 2 > in/b")
    assert sorted(os.listdir(rig.base / "in")) == ["a.nii", "wanted"]
    assert left_in(rig.ram) == {"in/b": "2\n"}


def test_next_run_sees_left_files_and_may_change_remove_or_save_them(rig, setup):
    setup.launch("mkdir d; for n in kept grown gone renamed 'to save'; do echo 1 > \"d/$n\"; done; ln -s d/kept link")
    job = setup.launch("cat link; ls d; echo 2 >> d/grown; rm d/gone link; mv d/renamed new")
    assert job.out == "1\ngone\ngrown\nkept\nrenamed\nto save\n"
    assert str(rig.ram / "d/kept") in job.err
    setup.lists(flush="d/to save\n")
    setup.launch("true")
    assert left_in(rig.ram) == {"d/kept": "1\n", "d/grown": "1\n2\n", "new": "1\n"}
    assert trees.contents(rig.base) == {"d/to save": "1\n"}
    setup.launch("rm -r d new")
    assert not rig.tier_litter()


def test_other_files_in_a_tier_are_not_shown_or_replaced(rig, setup):
    rig.shell('echo mine > "$RAM/f"')
    job = setup.launch("ls; echo job > f")
    aside, = rig.ram.glob("sea-*-left/f")
    assert (job.out, (rig.ram / "f").read_text(), aside.read_text()) == ("", "mine\n", "job\n")
    assert str(aside) in job.err


def test_left_files_stay_private_in_a_shared_tier_and_belong_to_their_base(rig):
    rig.ram.chmod(0o1777)
    policy = rule("*", "leave")
    rig.sea("echo 1 > f", policy)
    shelf, = rig.ram.iterdir()
    assert shelf.stat().st_mode & 0o77 == 0 and left_in(shelf) == {"f": "1\n"}
    assert rig.start_sea("ls", policy, cwd=rig.outside).wait().out == ""
    assert rig.sea("cat f", policy).out == "1\n"


def test_base_wins_over_a_left_file_and_the_user_hears_of_it(rig, setup):
    setup.launch("echo left > f")
    rig.put("f", "base\n")
    job = setup.launch("cat f")
    assert job.out == "base\n" and str(rig.ram / "f") in job.err
    assert left_in(rig.ram) == {"f": "left\n"}


def test_recovery_leaves_and_names_the_unlisted_files_of_a_killed_run(rig, setup):
    setup.lists(flush=".*\\.nii\nout/moved\n", evict="out/moved\n.*\\.tmp\n")
    setup.start(SORTED_BY_LISTS + "; pause").reach_pause()
    rig.kill_everything()
    assert_sorted_by_lists(rig, rig.recover())


def test_what_the_base_had_is_saved_whatever_the_lists_say(rig, setup):
    for name in ("a", "b.tmp", "c"):
        rig.put(name, "old\n")
    setup.lists(evict=".*\\.tmp\n")
    setup.launch("sed -i s/old/new/ a; echo new > b.tmp; mv c d")
    assert trees.contents(rig.base) == {"a": "new\n", "b.tmp": "new\n", "d": "old\n"}
    assert not rig.tier_litter()


def test_comma_level_spreads_files_and_a_missing_tier_is_skipped(rig, setup):
    setup.ini(n_levels=3, cache_0=rig.root / "missing", cache_1="DISKS", cache_2="BASE")
    job = setup.launch("touch 1 2 3 4", env={"DISKS": f"RAM,{rig.disk}"})
    assert len(left_in(rig.ram)) == len(left_in(rig.disk)) == 2
    assert "sea.ini:4: cache_0" in job.err


@pytest.mark.parametrize("changes", [{"max_fs": 1 << 40, "n_threads": 1 << 10}, {"cache_0": "UNSET"}])
def test_file_that_no_tier_takes_goes_to_the_base(rig, setup, changes):
    setup.ini(**changes)
    setup.launch("echo 1 > f")
    assert trees.contents(rig.base) == {"f": "1\n"}


def test_log_file_gets_the_messages_of_its_level(rig, setup):
    log = rig.home / "sea.log"
    setup.ini(log_level=2, log_file="LOG")
    setup.launch("touch f", env={"LOG": str(log)})
    assert "not saved" in log.read_text() and "flushed" not in log.read_text()
    setup.ini(log_level=3, log_file=log)
    assert "flushed" in setup.launch("true").err and "flushed" in log.read_text()


@pytest.mark.parametrize("changes, lists, message", [
    ({"n_levels": "two"}, {}, "sea.ini:3: n_levels"),
    ({"cache_1": "UNSET"}, {}, "sea.ini:5: cache_1 UNSET"),
    ({"mount_dir": "$M"}, {}, "sea.ini:2: mount_dir"),
    ({}, {"evict": "a\n\n(b\n"}, ".sea_evictlist:3:")])
def test_mistake_names_its_line_and_nothing_runs(rig, setup, changes, lists, message):
    setup.ini(**changes)
    setup.lists(**lists)
    job = setup.launch("echo ran", 125)
    assert message in job.err and not job.out


def test_launcher_joins_its_words_passes_input_on_and_works_from_any_prefix(rig, saving):
    subprocess.run([os.environ.get("SEA_TEST_CMAKE", "cmake"), "--install", BUILD, "--prefix", rig.root / "a prefix"],
                   check=True, stdout=subprocess.DEVNULL, umask=0o022)
    (rig.home / "link").symlink_to(rig.root / "a prefix/bin/sea_launch.sh")
    rig.shell("greet() { echo hello; }; export -f greet; echo input | ~/link cat '>' '$M/f;' greet '>>' '$M/f'",
              env={"PATH": "/usr/bin:/bin"})
    assert trees.contents(rig.base) == {"f": "input\nhello\n"}
    assert "SEA_HOME" in rig.run(["sea_launch.sh", "true"], 125, env={"SEA_HOME": ""}).err


def test_script_may_preload_the_original_library_by_hand(saving):
    job = saving.launch("echo 1 > f; LD_PRELOAD=sea.so cat $M/f; export LD_PRELOAD=/old/sea.so:$LD_PRELOAD; cat $M/f")
    assert (job.out, job.err) == ("1\n1\n", "")


def test_mount_directory_may_be_the_base(rig, saving):
    saving.ini(mount_dir="BASE")
    assert saving.launch("echo 1 > f; cached 1; pwd -P", cwd=rig.base).out == f"{rig.base}\n"


def test_job_is_told_only_of_the_mount_directory(rig, saving):
    rig.put("old/f", "old\n")
    (rig.outside / "g").write_text("outside\n")
    (rig.base / "link").symlink_to("../outside/g")
    (rig.outside / "to-base").symlink_to(rig.base)
    job = saving.launch("""
        pwd -P; mkdir new; echo new > new/f
        for d in old new; do
          (cd $M/$d; /bin/pwd; realpath f ../..; readlink /proc/self/cwd /proc/self/fd/3 3< f; ls ../..)
        done
        cat link; readlink $OUTSIDE/to-base; cat $BASE/new/f $BASE/../outside/g; find $M/.. -name f | sort""")
    mount = saving.mount
    expected = [mount]
    for name in ("old", "new"):
        expected += [mount / name, mount / name / "f", saving.above, mount / name, mount / name / "f", "mount"]
    expected += ["outside", rig.base, "new", "outside", f"{mount}/../mount/new/f", f"{mount}/../mount/old/f"]
    assert job.out.splitlines() == list(map(str, expected))
    assert not os.listdir(mount)


def test_programs_scripts_libraries_and_sockets_work_in_the_mount_directory(rig, saving):
    need("cc")
    job = saving.launch(r"""
        mkdir bin lib; cp /bin/dash bin/shell
        printf '#!%s -e\necho $0 $1 $-\n' $M/bin/shell > bin/script; chmod +x bin/script
        echo 'int answer() { return 42; }' | cc -shared -fPIC -xc - -o lib/libanswer.so
        echo 'int answer(); int main() { return answer(); }' | cc -xc - -o bin/ask -Llib -lanswer
        cd /; $M/bin/script one; PATH=$M/bin script two
        LD_LIBRARY_PATH=$M/lib $M/bin/ask || echo $?
        chmod -x $M/bin/script; $M/bin/script 2> /dev/null || echo $?
        python3 -c '
import ctypes, os, socket
print(ctypes.CDLL(os.environ["M"] + "/lib/libanswer.so").answer())
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind(os.environ["M"] + "/socket"), server.listen(), client.connect(os.environ["M"] + "/socket")'""")
    script = saving.mount / "bin/script"
    assert job.out == f"{script} one e\n{script} two e\n42\n126\n42\n"
    assert (rig.base / "socket").is_socket() and not os.listdir(saving.mount)
    direct = rig.start_sea(["shell", "-c", "echo ran"], arguments=["--mount", saving.mount],
                           env={"PATH": f"{saving.mount}/bin:{rig.env['PATH']}"})
    assert direct.wait().out == "ran\n"


def test_static_program_gets_the_base_in_its_arguments_and_is_caught_writing_elsewhere(rig, saving):
    need("busybox")
    need_trap(rig)
    assert saving.launch("echo 1 > $M/e; busybox sh -c 'cd $M; cat e; pwd -P; rm $M/e'").out == f"1\n{saving.mount}\n"
    rig.pass_through_for_busybox()
    job = saving.launch("echo 1 > f; busybox cp $M/f g; busybox sh -c 'cat g > $M/h'; cat h")
    assert job.out == "1\n" and "busybox" in job.err and not os.listdir(saving.mount)
    job = saving.launch("echo \"echo 2 > $M/stray\" > script; busybox sh script", 74)
    assert "stray" in job.err


def test_mount_directory_outlasts_the_caching(rig, saving):
    assert saving.launch("cd /; rmdir $M; mkdir $M; cd $M; echo 1 > $M/f; /bin/pwd").out == f"{saving.mount}\n"
    assert trees.contents(rig.base) == {"f": "1\n"} and not os.listdir(saving.mount)


@pytest.mark.parametrize("name", ["coreutils", "existing", "symlinks", "python", "deep"])
def test_script_gives_the_same_results_in_a_mount_directory(rig, saving, name):
    script = f"exec 2>&1; bash -e {rig.prefix.same}/{name}.sh"
    mount = rig.directory("seen")
    saving.ini(mount_dir=mount)
    reseed(rig)
    plain, expected = rig.shell(script), trees.snapshot(rig.base)
    reseed(rig)
    job = saving.launch(script, cwd=mount)
    assert_same_lines(job.out.replace("seen", "base"), plain.out.replace("seen", "base"), job.err)
    found = trees.snapshot(rig.base)
    assert_same_trees({name: str(found[name]).replace(str(mount), str(rig.base)) for name in found},
                      {name: str(expected[name]) for name in expected})
    assert not os.listdir(mount)


def test_unlisted_file_is_saved_if_it_may_have_replaced_an_input(rig, setup):
    rig.put("raw.nii", "irreplaceable")
    assert "will be saved" in setup.launch("gzip raw.nii; echo x > later").err
    assert os.listdir(rig.base) == ["raw.nii.gz"]
