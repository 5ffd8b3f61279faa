"""An installed Sea works wherever its prefix is moved."""
import os
import re
import shutil
import subprocess

import pytest
import trees
from prefix import BUILD, SOURCE
from rig import need


@pytest.fixture(name="installed")
def installed_prefix(rig):
    subprocess.run([os.environ.get("SEA_TEST_CMAKE", "cmake"), "--install", BUILD, "--prefix", rig.root / "installed"],
                   check=True, stdout=subprocess.DEVNULL, umask=0o022)
    return rig.root / "installed"


@pytest.mark.parametrize("place", ["moved", "with a space:and a colon"])
def test_moved_prefix_works_through_a_link(rig, installed, place):
    moved = installed.rename(rig.root / place)
    (rig.home / "sea").symlink_to(moved / "bin/sea")
    job = rig.sea("echo local > f; cached local; cat /proc/self/maps", env={"PATH": f"{rig.home}:/usr/bin:/bin"})
    assert re.search(re.escape(str(moved)) + "/lib/sea/(glibc-2.34/)?libsea.so", job.out)
    assert trees.contents(rig.base) == {"f": "local\n"}


def test_program_without_its_library_refuses_to_start(rig, installed):
    (installed / "lib/sea/libsea.so").unlink()
    assert "libsea.so" in rig.run([installed / "bin/sea", "run", "--tier", rig.ram, "--", "touch", "ran"], 125).err
    assert not trees.files_in(rig.base)


@pytest.fixture(name="packages", scope="module")
def built_packages(tmp_path_factory):
    need("cpack", "dpkg-deb", "dpkg-shlibdeps")
    directory = tmp_path_factory.mktemp("packages")
    subprocess.run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", directory], check=True, umask=0o022)
    return directory


@pytest.mark.parametrize("pattern, unpack, inside", [("*.tar.gz", ["tar", "-C", "{to}", "-xf", "{package}"], "sea-*"),
                                                     ("*.deb", ["dpkg-deb", "-x", "{package}", "{to}"], "usr")])
def test_package_works_where_it_is_unpacked_and_moved(rig, packages, pattern, unpack, inside):
    [package] = packages.glob(pattern)
    subprocess.run([word.format(to=rig.outside, package=package) for word in unpack], check=True, umask=0o022)
    moved = next(rig.outside.glob(inside)).rename(rig.root / "moved")
    job = rig.sea("echo local > f; cached local; sea --version", env={"PATH": f"{moved}/bin:/usr/bin:/bin"})
    assert trees.contents(rig.base) == {"f": "local\n"}
    assert (moved / "share/modulefiles/sea" / job.out.split()[1]).exists()


@pytest.mark.slow
def test_rpm_installs_works_and_leaves_nothing_behind(rig):
    need("cpack", "rpmbuild", "rpm")
    subprocess.run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "RPM", "-B", rig.outside], check=True,
                   umask=0o022)
    [package] = rig.outside.glob("*.rpm")
    rpm, moved = ["rpm", "--dbpath", rig.outside / "database"], rig.root / "moved"

    def query(option):
        return subprocess.check_output([*rpm, "-qp", option, package], text=True)

    assert ".so" not in query("--provides") and "libc.so.6" in query("--requires")
    assert not {"/usr/bin", "/usr/share/man/man1", "/usr/share/modulefiles"} & set(query("--list").split())
    subprocess.run([*rpm, "--install", "--nodeps", "--prefix", moved, package], check=True, umask=0o022)
    job = rig.sea("echo local > f; cached local; cat /proc/self/maps", env={"PATH": f"{moved}/bin:/usr/bin:/bin"})
    assert f"{moved}/lib/sea/" in job.out and trees.contents(rig.base) == {"f": "local\n"}
    subprocess.run([*rpm, "--erase", "sea"], check=True)
    assert trees.files_in(moved) == []


def test_conda_recipe_has_this_version(rig):
    version = rig.run(["sea", "--version"]).out.split()[1]
    assert f"version: {version}\n" in (SOURCE / "packaging/conda/recipe.yaml").read_text()


@pytest.mark.parametrize("name", ["libsea.so", "libsea-trace.so"])
def test_libraries_need_no_glibc_after_2_28(installed, name):
    need("readelf")
    needs = subprocess.check_output(["readelf", "-V", installed / "lib/sea" / name], text=True)
    needs = needs.partition("Version needs section")[2]  # and not those that it defines
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28


def test_library_for_old_glibc_works_on_this_one(rig, installed):
    shutil.rmtree(installed / "lib/sea/glibc-2.34", ignore_errors=True)
    rig.sea("echo local > f; cached local; python3 -c 'import ctypes; open(\"f\")'",
            env={"PATH": f"{installed}/bin:/usr/bin:/bin"})


def test_manual_page_and_completion_know_every_subcommand(rig, installed):
    need("man")

    def complete(*words):
        return rig.shell(f". {installed}/share/bash-completion/completions/sea; COMP_WORDS=(sea {' '.join(words)})\n"
                         f'COMP_CWORD={len(words)}; _sea; echo "${{COMPREPLY[@]}}"').out.split()

    page = rig.run(["man", "--warnings", "-l", installed / "share/man/man1/sea.1"])
    assert page.err == "" and "predict" in complete("''")
    assert [name for name in complete("''") if not re.search(rf"^ +{name}\b", page.out, re.M)] == []
    assert complete("policy", "le") == ["learn"] and complete("run", "--dir", ".", "--st") == ["--stable", "--stats"]
