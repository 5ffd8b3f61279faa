"""The library stands in for every name by which libc takes a path, and asks nothing of its host."""
import platform
import re
import subprocess

import pytest
from prefix import HERE, LIBRARY, SOURCE
from rig import need

EXCUSED = SOURCE / "userspace/intercept/libc/excused.txt"


def names_in(text):
    return re.sub(r"#.*", "", text).split()


def symbols_of(library):
    """Each defined symbol as (name, version)."""
    need("nm")
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    rows = [line.split() for line in listing.splitlines()]
    return {(row[2].split("@")[0], row[2].partition("@")[2].lstrip("@")) for row in rows if row[1] != "A"}


@pytest.fixture(name="wrapped")
def wrapped_names():
    return {name for name, _ in symbols_of(LIBRARY)}


@pytest.fixture(name="libc")
def libc_symbols():
    with open("/proc/self/maps") as maps:
        return symbols_of(re.search(r"/\S*/libc[.-][^/\s]*so\S*", maps.read())[0])


LISTED = set(names_in((HERE / "libc-paths.txt").read_text()))


def test_each_name_is_wrapped_or_excused(wrapped):
    assert LISTED - wrapped - set(names_in(EXCUSED.read_text())) == set()


def test_no_excuse_is_stale(wrapped):
    excused = names_in(EXCUSED.read_text())
    assert [name for name in excused if name in wrapped or name not in LISTED or excused.count(name) > 1] == []


def test_each_excuse_has_a_reason():
    assert [group for group in EXCUSED.read_text().split("\n\n") if not re.match(r"# \w+ \S+", group)] == []


def test_a_name_that_is_wrapped_by_version_is_wrapped_in_all_of_libcs(libc):
    ours = symbols_of(LIBRARY)
    versioned = {name for name, version in ours if version}
    assert {"glob", "posix_spawn"} <= versioned
    assert "realpath" in versioned or platform.machine() == "aarch64"  # whose glibc has only one
    assert {symbol for symbol in libc if symbol[0] in versioned} - ours == set()


def test_library_exports_none_of_its_internals(wrapped, libc):
    allowed = {name for name, _ in libc} | LISTED | {"dlsym", "__gmon_start__"}
    allowed |= {"sea_run_directory", "sea_run_lacks", "sea_run_path"}
    assert wrapped - allowed == set()


def test_library_needs_only_libc():
    need("readelf")
    dynamic = subprocess.check_output(["readelf", "-d", LIBRARY], text=True, env={"LC_ALL": "C"})
    # Before 2.34, glibc came in several parts.
    parts = {"libdl.so.2", "libpthread.so.0"}
    assert set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)) - parts == {"libc.so.6"}


@pytest.mark.parametrize("name", ["libsea.so", "libsea-trace.so"])
def test_library_takes_one_mapping_for_code_and_one_for_data(name):
    need("readelf")
    for library in LIBRARY.parent.rglob(name):
        layout = subprocess.check_output(["readelf", "-lW", library], text=True, env={"LC_ALL": "C"})
        code, data = (line.split() for line in layout.splitlines() if line.startswith("  LOAD"))
        assert (code[6:-1], data[6:-1]) == (["R", "E"], ["RW"])
        start, in_file, in_memory = (int(data[column], 16) for column in (2, 4, 5))
        # Zeros past the file's last page would need a third. A linker that cannot lay the library out leaves them.
        assert (start + in_file) // 4096 == (start + in_memory - 1) // 4096 or ".bss.first" not in layout
