"""The build refuses an include that cmake/SeaArrows.cmake does not allow."""
import os
import subprocess

import pytest
from prefix import SOURCE


def check(root, file, written, header):
    """Checks a tree in which `file` includes `header`."""
    for name in filter(None, [file, header]):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"#include {written}\n" if name == file else "")
    command = [os.environ.get("SEA_TEST_CMAKE", "cmake"), f"-DROOT={root}", "-P", SOURCE / "cmake/CheckArrows.cmake"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("file, written, header", [
    ("userspace/view/a.cpp", '"table/b.h"', "userspace/table/b.h"),
    ("userspace/cli/a.cpp", '"uring_flusher/mover.h"', "uring_flusher/mover.h"),
    ("userspace/trace/report/a.cpp", '"support/b.h"', "userspace/support/b.h"),
    ("policies/rules/a.cpp", '"support/text.h"', "userspace/support/text.h"),
    ("policies/rules/a.cpp", "<vector>", None),
    ("bpf/a.cpp", '"generated.h"', None),
])
def test_an_include_along_the_arrows_passes(tmp_path, file, written, header):
    result = check(tmp_path, file, written, header)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("file, written, header, cause", [
    ("userspace/table/a.cpp", '"view/b.h"', "userspace/view/b.h", "goes against the arrows"),
    ("userspace/table/a.h", '"../view/b.h"', "userspace/view/b.h", "goes against the arrows"),
    ("userspace/table/a.h", "<view/b.h>", "userspace/view/b.h", "goes against the arrows"),
    ("bpf/a.c", '"support/b.h"', "userspace/support/b.h", "goes against the arrows"),
    ("userspace/cli/a.cpp", '"uring_flusher/io/b.h"', "uring_flusher/io/b.h", "goes against the arrows"),
    ("userspace/trace/format/a.h", '"trace/report/b.h"', "userspace/trace/report/b.h", "goes against the arrows"),
    ("policies/rules/a.cpp", '"support/files.h"', "userspace/support/files.h", "is not pure"),
    ("policies/rules/a.cpp", "<fstream>", None, "is not pure"),
    ("userspace/support/text.h", '"support/log.h"', "userspace/support/log.h", "is not pure"),
])
def test_a_wrong_include_is_refused_with_its_file_and_the_cure(tmp_path, file, written, header, cause):
    result = check(tmp_path, file, written, header)
    assert result.returncode != 0
    first = result.stderr.splitlines()[0]
    assert first.startswith(f"{file}: error: #include {written} {cause}; ") and "cmake/SeaArrows.cmake" in first


def test_a_new_folder_needs_a_row(tmp_path):
    result = check(tmp_path, "userspace/new/a.cpp", "<vector>", None)
    assert result.returncode != 0 and "userspace/new/a.cpp: error: its folder has no row" in result.stderr
