"""Jobs in Apptainer containers, with images that are put together from this machine's own programs."""
import os
import re
import shutil
import subprocess

import pytest
import trees
from prefix import SOURCE
from rig import DEFER, need

APPTAINER = os.environ.get("SEA_TEST_APPTAINER") or shutil.which("apptainer")
PROGRAMS = ["bash", "cat", "ls", "mkdir", "mv", "rm", "ln", "env", "chmod", "realpath", "touch", "grep", "sleep"]
WORK = "mkdir -p out/d; echo temporary > out/t; cat out/t input > out/d/r; rm out/t; mv out/d/r out/result"


def make_image(rig, programs):
    image = rig.directory(f"image-{next(rig.serials)}")
    for name in ("bin", "etc", "tmp", "var/tmp", "proc", "sys", "dev"):
        (image / name).mkdir(parents=True)
    for program in programs:
        shutil.copy(program, image / "bin")
        listed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        for library in re.findall(r"(/\S+) \(", listed):
            parts = ["libdl.so.2", "libpthread.so.0"] if library.endswith("/libc.so.6") else []
            for path in [library, *(f"{os.path.dirname(library)}/{part}" for part in parts)]:
                (image / path[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, image / path[1:])
    (image / "bin/sh").symlink_to(os.path.basename(programs[0]))
    subprocess.run(["chmod", "-R", "a+rX", image], check=True)
    return image


@pytest.fixture(name="image")
def usual_image(rig):
    if not APPTAINER:
        pytest.skip("Apptainer is not installed; name it in SEA_TEST_APPTAINER")
    rig.env["PATH"] += ":" + os.path.dirname(APPTAINER)
    image = make_image(rig, [*map(shutil.which, PROGRAMS), rig.prefix.sea])
    probe = rig.start(["apptainer", "-q", "exec", image, "/bin/ls"])
    if probe.process.wait() != 0:
        pytest.skip("this machine refuses to run containers: " + probe.err.strip())
    rig.put("input", "kept\n")
    return image


def contained(image, script, *options):
    return ["apptainer", "-q", "exec", "--cleanenv", *options, image, "/bin/sh", "-ec", script]


def check_cached(rig, job):
    assert job.stats["stepped_aside_for"] == [] and job.stats["files_never_sent"] >= 1, job.err
    assert (rig.base / "out/result").read_text() == "temporary\nkept\n" and rig.tier_litter() == []


def test_container_keeps_its_speed(rig, image):
    check_cached(rig, rig.sea(contained(image, WORK)))


@pytest.mark.parametrize("bind, directory", [("{base}:/data", "/data"), ("{root}:/mnt", "/mnt/base")])
def test_base_that_is_bound_elsewhere_looks_as_it_would(rig, image, bind, directory):
    script = f"""cd {directory}; {WORK}; cd out/d; pwd -P; realpath ../result ../../..; ls ../../.. {directory}/out
                 env -i /bin/cat {directory}/out/result; echo 'echo $0' > s; chmod +x s; {directory}/out/d/s; rm s"""
    command = contained(image, script, "-B", bind.format(base=rig.base, root=rig.root))
    job = rig.sea(command, DEFER)
    check_cached(rig, job)
    shutil.rmtree(rig.base / "out")
    ignored = re.compile(r"^(job-\d+|var)\n", re.M)
    assert ignored.sub("", rig.run(command).out) == ignored.sub("", job.out)


def test_parts_of_the_base_are_bound_as_for_a_bids_app(rig, image):
    inside = "cat /data/T1 > /out/result; cat /data/derivatives/result; for c in 'touch /data/x' 'rm /data/T1' " \
             "'chmod 600 /data/T1' 'mv /out/result /data' 'mkdir /data/d'; do $c 2>&1 | grep -c Read-only; done"
    job = rig.sea(f"""mkdir -p bids/derivatives; echo voxels > bids/T1
        apptainer -q exec --cleanenv -B bids:/data:ro -B bids/derivatives:/out {image} /bin/sh -c "$INSIDE"
        cached voxels; cat bids/derivatives/result""", DEFER, env={"INSIDE": inside})
    assert job.out.split() == ["voxels", *"11111", "voxels"] and job.stats["stepped_aside_for"] == []
    assert trees.files_in(rig.base) == ["bids/T1", "bids/derivatives/result", "input"]


@pytest.mark.parametrize("case", ["no glibc", "--pid", "mount inside", "--contain", "--writable", "tier hidden"])
def test_sea_steps_aside_where_it_cannot_be_right_and_says_so(rig, image, case):
    need("busybox")
    if case == "no glibc":
        image = make_image(rig, [shutil.which("busybox")])
    nested = f"-B {rig.base}:/data -B {rig.outside}:/data/x"
    options = {"no glibc": "", "mount inside": nested, "tier hidden": f"-B {rig.outside}:{rig.disk}",
               "--contain": f"--contain -B {rig.base} --pwd {rig.base}",
               "--writable": f"--writable --no-home -B {rig.base}:/tmp --pwd /tmp"}.get(case, case)
    job = rig.sea(f"mkdir x; echo local > a; apptainer -q exec {options} {image} /bin/sh -c 'read l < a; echo $l > b'\n"
                  "cat b", DEFER, tiers=[rig.ram, rig.disk])
    assert job.out == "local\n" and job.stats["stepped_aside_for"] == ["apptainer"]
    assert {"no glibc": "cannot load", "mount inside": "/data/x"}.get(case, "straight on the base") in job.err
    assert list(rig.outside.iterdir()) == []


@pytest.mark.parametrize("options, env, objection", [
    ("--tmpdir /tmp --pid", {}, "the option --pid"),
    ("--containlibs /dev/null --pid=true", {}, "the option --pid=true"),
    ("-pB /usr/share:/mnt", {}, "the option -pB"),
    ("--mount type=bind,src=/usr/share,dst={disk}", {}, "binds hides"),
    ("", {"APPTAINER_CONTAINALL": "1"}, "the variable APPTAINER_CONTAINALL"),
    ("", {"APPTAINER_COMPAT": "true"}, "the variable APPTAINER_COMPAT"),
    ("", {"SINGULARITY_UNSHARE_PID": "1"}, "the variable SINGULARITY_UNSHARE_PID"),
])
def test_option_is_recognised_however_it_is_given(rig, image, options, env, objection):
    job = rig.sea(f"""echo local > a; apptainer -q exec {options.format(disk=rig.disk)} -B $PWD {image} \\
                      /bin/cat $PWD/a""", DEFER, tiers=[rig.disk], env=env)
    assert job.out == "local\n" and objection in job.err and job.stats["stepped_aside_for"] == ["apptainer"]


def test_what_only_resembles_such_an_option_costs_no_speed(rig, image):
    command = ["apptainer", "-q", "exec", "--containlibs", "/dev/null", "--pid=false", "--cleanenv", image,
               "/bin/sh", "-fec", WORK]
    check_cached(rig, rig.sea(command, env={"APPTAINER_WRITABLE": "0", "APPTAINER_WRITABLE_TMPFS": "false"}))


def test_snakemake_recipe_works_for_a_rule_with_a_container(rig, image):
    need("snakemake")
    executable = shutil.copy(SOURCE / "examples/snakemake/bash", rig.home)
    rig.put("Snakefile", f"""shell.executable("{executable}")
rule work:
    output: "out/result"
    container: "{image}"
    shell: "test ! -e /usr/bin/snakemake; {WORK}"
""")
    job = rig.run(["snakemake", "--cores", "1", "--use-singularity"])
    assert (rig.base / "out/result").read_text() == "temporary\nkept\n" and "never had to travel" in job.err


def test_contained_container_keeps_its_speed_with_a_tier_on_disk(rig, image):
    check_cached(rig, rig.sea(contained(image, WORK, "--contain", "--pwd", rig.base), tiers=[rig.disk]))


def test_sea_run_inside_an_image(rig, image):
    job = rig.run(["apptainer", "-q", "exec", "--cleanenv", "-B", f"{rig.prefix.root}:/opt/sea,{rig.base}:/data",
                   "--pwd", "/data", image, "/opt/sea/bin/sea", "run", "--tier", rig.ram, "--", "sh", "-ec", WORK])
    assert "1 file (4.0 KiB) never had to travel" in job.err
    assert (rig.base / "out/result").read_text() == "temporary\nkept\n"
