"""Results are the same on the kernels and file systems of older clusters, and `sea doctor` says what they lack."""
import pytest
import trees
from comparison import assert_same_lines, compare, need_user_attributes
from rig import AT_ONCE, DEFER, OUTPUTS, RACED, need, wait_for

NO_SECCOMP = 77
LINUX_4 = "linux5,statx"


def without(rig, features):
    if rig.start(["old_kernel", features, "true"]).process.wait() == NO_SECCOMP:
        pytest.skip("this kernel has no seccomp filters")
    return ["old_kernel", features]


@pytest.mark.sanitize
@pytest.mark.parametrize("feature, reason", [("io_uring", "not implemented"), ("io_uring_permission", "not permitted")])
def test_threads_take_over_from_io_uring(rig, feature, reason):
    launcher = without(rig, feature)
    assert rig.sea(OUTPUTS, launcher=launcher).stats["engine"] == "threads"
    rig.assert_outputs_in(rig.base)
    [finding] = rig.doctor(launcher)["io_uring"]
    assert finding.startswith("no") and reason in finding and "threads" in finding


@pytest.mark.parametrize("features, script, mode", [
    ("openat2", "symlinks", "deferred"), ("faccessat2", "permissions", "deferred"), ("statx", "coreutils", "raced"),
    (LINUX_4, "symlinks", "raced"), (LINUX_4, "permissions", "raced"), (LINUX_4, "python", "tiny"),
    (LINUX_4, "static", "deferred"), ("leases", "existing", "raced"), ("leases", "python", "raced"),
    ("leases", "databases", "raced")])
def test_results_are_the_same_without_newer_calls(rig, features, script, mode):
    need({"static": "busybox", "databases": "sqlite3", "permissions": "setfattr"}.get(script, "bash"))
    if script == "permissions":
        need_user_attributes(rig.base)
    compare(rig, f"bash {rig.prefix.same}/{script}.sh", mode, launcher=without(rig, features))


def test_statx_falls_back_as_in_glibc_and_the_raw_call_does_not(rig):
    job = rig.sea("""echo local > a; ln -s a link; mkdir new; cached local; python3 - <<'END'
import ctypes, errno, os, platform, struct
libc, out = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(256)
for path, flags in (b"a", 0), (b"link", 0), (b"link", 0x100), (b"new", 0):
    assert libc.statx(-100, path, flags, 0x7ff, out) == 0, os.strerror(ctypes.get_errno())
    plain = os.stat(path, follow_symlinks=not flags)
    assert struct.unpack_from("I12xIIIH2xQQ", out) == (
        0x7ff, plain.st_nlink, plain.st_uid, plain.st_gid, plain.st_mode, plain.st_ino, plain.st_size)
print(libc.statx(-100, b"missing", 0, 0x7ff, out), errno.errorcode[ctypes.get_errno()])
number = {"x86_64": 332, "aarch64": 291}[platform.machine()]
print(libc.syscall(number, -100, b"a", 0, 0x7ff, out), errno.errorcode[ctypes.get_errno()])
END""", DEFER, launcher=without(rig, "statx"))
    assert job.out == "-1 ENOENT\n-1 ENOSYS\n"


def test_random_calls_have_the_same_outcomes_on_the_oldest_kernel(rig):
    need_user_attributes(rig.base)
    compare(rig, 'python3 "$JOBS/random_calls.py" 2 2000', "raced", launcher=without(rig, LINUX_4 + ",leases"))


@pytest.mark.sanitize
def test_open_file_is_not_taken_for_finished_without_leases(rig):
    launcher = without(rig, "leases")
    job = rig.start_sea("""
        exec 3> open; echo one >&3; echo closed > closed; until_evicted closed; cached one; pause; echo two >&3""",
                        RACED, launcher=launcher).reach_pause()
    assert trees.contents(rig.base) == {"closed": "closed\n"}
    job.resume().finish()
    assert (rig.base / "open").read_text() == "one\ntwo\n"
    assert rig.doctor(launcher)["leases"][0].startswith("no") and rig.doctor()["leases"] == ["yes"]


def test_file_outgrows_its_device_on_the_oldest_kernel(rig):
    rig.mount(rig.ram, "tmpfs", "size=16m")
    rig.sea("{ yes | head -c 30M; echo end; } > big", DEFER, launcher=without(rig, LINUX_4 + ",leases"))
    assert (rig.base / "big").read_text() == "y\n" * (15 << 20) + "end\n"


@pytest.mark.parametrize("mode", ["deferred", "raced"])
def test_attributes_and_acls_survive_a_tier_that_has_neither(rig, mode):
    need("setfattr")
    need_user_attributes(rig.base)
    rig.mount(rig.ram, "ramfs", "mode=755")
    compare(rig, f"bash {rig.prefix.same}/permissions.sh", mode)
    findings = rig.doctor()
    assert [finding[:2] for finding in findings["attributes"] + findings["ACLs"]] == ["ye", "no", "no"]


def test_doctor_describes_a_base_like_lustre_and_leaves_nothing_there(rig):
    rig.make_slow(options=["--whole-seconds"])
    findings = rig.doctor()
    assert findings["times"][0].startswith("whole seconds") and findings["rename flags"][0].startswith("no")
    assert not trees.files_in(rig.backing) and not rig.tier_litter()


@pytest.mark.sanitize
def test_times_are_as_coarse_as_the_bases_before_and_after_a_move(rig):
    rig.make_slow(options=["--whole-seconds"])
    job = rig.sea("""
        exec 3> f; echo travels >&3; touch -d @1000000000.75 f; stat -c %.9Y f; exec 3>&-; until_evicted travels
        stat -c %.9Y f; sleep 2.2; stat -c %.9Y f""", RACED)  # by then Sea has asked the base again
    assert job.out == "1000000000.000000000\n" * 3
    assert (rig.backing / "f").stat().st_mtime == 1000000000


def test_rewrites_within_one_second_all_arrive(rig):
    rig.make_slow(options=["--whole-seconds"])
    job = rig.start_sea("for n in 1 2 3; do echo $n > f; pause; done", AT_ONCE)
    for text in ("1\n", "2\n", "3\n"):
        job.reach_pause()
        wait_for(lambda: trees.holds(rig.backing / "f", text))
        job.resume()
    job.finish()
    assert trees.contents(rig.backing) == {"f": "3\n"}


def test_programs_that_try_rename_flags_work_on_a_base_without_them(rig):
    rig.make_slow(options=["--whole-seconds"])
    script = "echo old > a; echo kept > b; sea flush 2> /dev/null; echo new > c; mv -n c b; mv -n a d; mv c a; grep . *"
    assert_same_lines(rig.sea(script, RACED).out, rig.shell(script, cwd=rig.outside).out)
    assert trees.contents(rig.backing) == trees.contents(rig.outside)
