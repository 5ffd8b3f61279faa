"""A job that fits its quota without Sea is saved with it, and nothing is given up sooner than that needs."""
import pytest
import trees
from rig import AT_ONCE, DEFER, rule

MAKE = 'make() { head -c "$1" /dev/urandom | base64 -w 0 | head -c "$1"; }\n'
REMEMBER = "\nsha256sum * > ~/sums; ls > ~/names\n"
JOBS = {
    "rewrite": "make 2M > old",
    "rewrite and rename": "make 2M > old; mv old new",
    "remove, then write": "echo start > log; rm old; make 2M > new",
    "remove, then write the same name": "echo start > log; rm old; make 2M > old",
    "rewrite a flushed file": "rm old; make 2M > state; sea flush; make 2M > state",
    "append to a flushed file": "rm old; make 2M > state; sea flush; make 500K >> state",
    "remove, then append": "echo start > log; rm old; make 2M >> new",
    "remove while a file is open in place": "echo start > log; { rm old; make 2M; } >> new",
    "remove after making the name": "echo head > new; rm old; make 2M >> new",
    "convert in turn": """rm old; for n in 1 2 3 4; do make 600K > $n; done; sea flush
                          for n in 1 2 3 4; do rev $n > $n.out; rm $n; done""",
    "with a temporary file later": "echo start > log; rm old; make 2M > new; echo x > temporary; rm temporary",
}


@pytest.fixture
def full(rig):
    rig.mount(rig.base, "tmpfs", "size=3200K")
    rig.put("old", "o" * (2 << 20))
    return rig


def assert_saved(rig):
    rig.assert_outputs_in(rig.base)
    assert trees.files_in(rig.base) == (rig.home / "names").read_text().split()


@pytest.mark.parametrize("policy", [DEFER, AT_ONCE], ids=["deferred", "at once"])
@pytest.mark.parametrize("name", JOBS)
def test_job_that_fits_is_saved(full, name, policy):
    full.sea(MAKE + JOBS[name] + REMEMBER, policy)
    assert_saved(full)


@pytest.mark.parametrize("name", ["rewrite and rename", "remove, then write", "convert in turn"])
def test_killed_job_that_fits_is_recovered(full, name):
    full.start_sea(MAKE + JOBS[name] + REMEMBER + "pause", DEFER).reach_pause()
    full.kill_everything()
    full.recover()
    assert_saved(full)


@pytest.mark.parametrize("job", ["rev old > new; rm old", "cp old work; rm old; rev work > new; rm work",
                                 "rev old > work; mv work old"])
def test_input_is_not_given_up_to_make_room_for_what_was_made_of_it(full, job):
    full.sea(job, DEFER, status=74, env={"SEA_PATIENCE": "700ms"})
    assert trees.contents(full.base) == {"old": "o" * (2 << 20)}


def test_file_that_outgrows_its_tier_gets_the_room_of_a_removed_one(full):
    full.sea(MAKE + "exec 3> log; echo start >&3; rm old; make 2500K > new" + REMEMBER, tiers=[f"{full.ram}:512K"])
    assert_saved(full)


def test_update_that_does_not_fit_leaves_the_flushed_version_whole(full):
    full.sea(MAKE + """rm old; make 2M | tee ~/flushed > f; sea flush
        echo new | dd of=f conv=notrunc status=none; make 2M >> f""", DEFER, status=74, env={"SEA_PATIENCE": "700ms"})
    assert (full.base / "f").read_text() == (full.home / "flushed").read_text()


def test_input_that_lives_on_only_in_scratch_is_not_given_up_to_make_room(full):
    job = full.sea(MAKE + "rev old > x.tmp; rm old; make 2M > other; sea flush other || echo $?",
                   rule("*.tmp", "scratch"), status=74, env={"SEA_PATIENCE": "700ms"})
    assert job.out == "74\n" and trees.files_in(full.base) == ["old"]
