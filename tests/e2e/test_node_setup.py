"""Ways of setting up a node that decide whether a tier is safe: overlays, and systemd's RemoveIPC."""
import pwd
import subprocess

import pytest
from rig import USER

OFF, ON = "[Login]\nRemoveIPC=no\n", "[Login]\n  RemoveIPC = Yes\n"
MAIN = "etc/systemd/logind.conf"


@pytest.mark.parametrize("upper_is", ["a tmpfs", "a tmpfs that is out of sight", "a disk"])
def test_overlay_is_memory_if_its_upper_layer_is(rig, upper_is):
    lower, layer, tier = map(rig.directory, ("lower", "layer", "overlay"))
    if upper_is != "a disk":
        rig.mount(layer, "tmpfs", "size=64M")
    rig.mount(tier, "overlay", f"lowerdir={lower},upperdir={rig.directory('layer/upper')},"
                               f"workdir={rig.directory('layer/work')}")
    if "out of sight" in upper_is:
        subprocess.run(["umount", "-l", layer], check=True)
        rig.mounts.remove(layer)
    lines = rig.run(["sea", "doctor", "--dir", ".", "--tier", tier]).out.splitlines()
    [line] = [line for line in lines if line.startswith("tier")]
    assert ("less if the job needs the memory" in line) == (upper_is != "a disk"), line
    rig.sea("echo x > a", tiers=[tier])
    assert (rig.base / "a").read_text() == "x\n"


@pytest.mark.parametrize("files, warns", [
    ({}, True),
    ({MAIN: "[Login]\n#RemoveIPC=yes\n"}, True),
    ({MAIN: "[Login]\n#RemoveIPC=no\n"}, False),
    ({MAIN: OFF}, False),
    ({MAIN: "[Other]\nRemoveIPC=no\n"}, True),
    ({"usr/lib/systemd/logind.conf": OFF}, False),
    ({"usr/lib/systemd/logind.conf": OFF, MAIN: "[Login]\n"}, True),
    ({MAIN: OFF, "usr/lib/systemd/logind.conf.d/a.conf": ON}, True),
    ({MAIN + ".d/a.conf": ON, "run/systemd/logind.conf.d/b.conf": OFF}, False),
    ({MAIN + ".d/a.conf": "", "usr/lib/systemd/logind.conf.d/a.conf": OFF}, True),
    ({MAIN + ".d/a.conf.old": OFF}, True),
    ({f"var/lib/systemd/linger/{pwd.getpwuid(USER).pw_name}": ""}, False),
    ({"etc/login.defs": f"SYS_UID_MAX {USER}\n"}, False),
])
def test_doctor_warns_of_remove_ipc_where_it_applies(rig, files, warns):
    root = rig.directory("system")
    for name, text in {"run/systemd/system/unit": "", "etc/login.defs": "SYS_UID_MAX 1\n", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    env = {"SEA_SYSTEM_ROOT": str(root)}
    assert any("RemoveIPC" in line for line in rig.doctor(env=env).get("warning", [])) == warns
    assert "RemoveIPC" not in rig.run(["sea", "doctor", "--dir", ".", "--tier", rig.disk], env=env).out


def test_doctor_says_nothing_of_remove_ipc_without_systemd(rig):
    assert "warning" not in rig.doctor(env={"SEA_SYSTEM_ROOT": str(rig.directory("system"))})
