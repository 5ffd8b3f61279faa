"""A real conda installs into the base, from a channel that the test makes."""
import hashlib
import io
import json
import tarfile

import pytest
import trees
from workflows import need_engine

pytestmark = pytest.mark.slow
PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


def make_channel(rig):
    """Its one package, `greet`, has a program that prints where it is installed."""
    index = {"name": "greet", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch",
             "noarch": "generic"}
    files = {"bin/greet": f"#!/bin/sh\ncat {PLACEHOLDER}/share/greeting\n", "share/greeting": "hello\n",
             "info/index.json": json.dumps(index), "info/files": "bin/greet\nshare/greeting\n",
             "info/has_prefix": "bin/greet\n"}
    directory = rig.outside / "channel/noarch"
    directory.mkdir(parents=True)
    with tarfile.open(directory / "greet-1-0.tar.bz2", "w:bz2") as package:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            package.addfile(member, io.BytesIO(text.encode()))
    packed = (directory / "greet-1-0.tar.bz2").read_bytes()
    listed = {"greet-1-0.tar.bz2": {**index, "size": len(packed), "sha256": hashlib.sha256(packed).hexdigest()}}
    (directory / "repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": listed}))
    (rig.home / ".condarc").write_text(f"channels: [file://{directory.parent}]\npkgs_dirs: [{rig.base}/pkgs]\n"
                                       "notify_outdated_conda: false\nnumber_channel_notices: 0\n")
    return f"file://{directory.parent}"


@pytest.mark.parametrize("then", ["true", "conda clean -q -y --force-pkgs-dirs"], ids=["cache kept", "cache cleaned"])
def test_environment_is_as_it_would_be_without_sea(rig, then):
    need_engine(rig, "conda")
    make_channel(rig)
    script = f"conda create -q -y -p ./env greet; env/bin/greet; {then}"
    rig.shell(script)
    expected = trees.files_in(rig.base), (rig.base / "env/share/greeting").stat().st_nlink
    rig.shell("rm -rf ./*")
    job = rig.sea(script, arguments=["--policy", "conda"])
    assert (trees.files_in(rig.base), (rig.base / "env/share/greeting").stat().st_nlink) == expected
    assert job.stats["stepped_aside_for"] == []
    assert rig.run(["conda", "run", "-p", "./env", "greet"]).out.split() == ["hello"]
