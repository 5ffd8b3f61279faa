"""Jobs in Apptainer containers, with images that are put together from this machine's own programs."""
import os
import re
import shutil
import subprocess

import pytest
import trees
from prefix import SOURCE
from rig import DEFER, need, need_built, need_trap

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


@pytest.mark.parametrize("case", ["no glibc", "mount inside", "--writable", "base hidden", "writable elsewhere"])
def test_sea_steps_aside_where_it_cannot_be_right_and_says_so(rig, image, case):
    need("busybox")
    if case == "no glibc":
        image = make_image(rig, [shutil.which("busybox")])
    options, reason = {
        "no glibc": ("", "cannot load"),
        "mount inside": (f"-B {rig.base}:/data -B {rig.outside}:/data/x", "/data/x"),
        "--writable": (f"--writable --no-home -B {rig.base}:/tmp --pwd /tmp", "--writable"),
        "base hidden": (f"-B {rig.outside}:{rig.base} -B {rig.base}:/data --pwd /data", "hides"),
        "writable elsewhere": (f"-B {rig.base}:{rig.base}:ro -B {rig.base}:/data --pwd /data", "may write to /data"),
    }[case]
    job = rig.sea(f"mkdir x; echo local > a; apptainer -q exec {options} {image} /bin/sh -c 'read l < a; echo $l > b'\n"
                  "cat b", DEFER, env={"SEA_TRAP": "off"} if case == "no glibc" else {})
    assert job.out == "local\n" and job.stats["stepped_aside_for"] == ["apptainer"]
    assert reason in job.err and list(rig.outside.iterdir()) == []


@pytest.mark.parametrize("options, env, objection", [
    ("--tmpdir /tmp --sharens", {}, "the option --sharens"),
    ("--containlibs /dev/null --writable=true", {}, "the option --writable=true"),
    ("-wB /usr/share:/mnt", {}, "the option -wB"),
    ("--mount type=bind,src=/usr/share,dst={root}", {}, "binds hides"),
    ("", {"APPTAINER_WRITABLE": "1"}, "the variable APPTAINER_WRITABLE"),
    ("", {"SINGULARITY_FAKEROOT": "true"}, "the variable SINGULARITY_FAKEROOT"),
])
def test_option_is_recognised_however_it_is_given(rig, image, options, env, objection):
    job = rig.sea(f"echo > a; apptainer -q exec {options.format(root=rig.root)} {image} /bin/ls || true", env=env)
    assert objection in job.err and job.stats["stepped_aside_for"] == ["apptainer"]


@pytest.mark.parametrize("option, first", [("--pid", "True"), ("--contain", "False"), ("--containall", "True"),
                                           ("--compat", "True")])
def test_isolated_container_keeps_its_speed_and_its_isolation(rig, image, option, first):
    (rig.ram / "beside").touch()
    script = f"cd /data; {WORK}; [ $PPID -gt 1 ] && echo False || echo True; ls {rig.ram} 2> /dev/null || true"
    job = rig.sea(contained(image, script, option, "-B", f"{rig.base}:/data"))
    (rig.ram / "beside").unlink()
    check_cached(rig, job)
    assert job.out.split()[0] == first and (option == "--pid" or "beside" not in job.out)


def test_first_program_may_be_quicker_than_the_engines_init_is_to_name_itself(rig, image):
    need("strace")
    slow_to_rename = ["strace", "-f", "-o", "/dev/null", "-e", "trace=prctl", "-e", "inject=prctl:delay_enter=100ms"]
    check_cached(rig, rig.sea(contained(image, WORK, "--pid"), launcher=slow_to_rename,
                              env={"SEA_TRAP": "off", **rig.under_ptrace}))


@pytest.mark.parametrize("action", ["exec", "run"])
@pytest.mark.parametrize("shell", ["static", "glibc"])
def test_image_with_static_and_musl_programs(rig, image, shell, action):
    need("busybox")
    need_trap(rig)
    need_built(rig, "own_ways_musl")
    programs = [shutil.which("busybox"), rig.prefix.programs / "own_ways_musl", *map(shutil.which, PROGRAMS)]
    image = make_image(rig, programs[2:] + programs[:2] if shell == "glibc" else programs)
    shutil.copy(f"/lib/ld-musl-{os.uname().machine}.so.1", image / "lib")
    script = f"{WORK}; echo local > given; busybox cat given; own_ways_musl children; env -i /bin/cat given; rm given"
    command = ["apptainer", "-q", action, "--containall", "-B", rig.base, "--pwd", rig.base, image,
               *(["sh"] if action == "exec" else []), "-ec", script]
    job = rig.sea(command, DEFER)
    check_cached(rig, job)
    assert job.out == rig.run(command).out


def test_image_with_no_shell(rig, image):
    need_trap(rig)
    need_built(rig, "copy_static")
    image = make_image(rig, [rig.prefix.programs / "copy_static"])
    (image / "bin/sh").unlink()
    job = rig.sea(f"""apptainer -q exec {image} copy_static input copy; cached kept
        apptainer -q exec {image} missing || echo $?""", DEFER)
    assert job.out == "255\n" and "missing: the container has no such program" in job.err
    assert job.stats["stepped_aside_for"] == [] and (rig.base / "copy").read_text() == "kept\n"


@pytest.mark.parametrize("options", [
    "-B $PWD/in:$PWD/in:ro", "--containall -B in:/data:ro -B out:/out", "--no-mount cwd,tmp -B .:/data:ro -B out:/out",
    "--contain -B $PWD:$PWD:ro", "--compat --mount type=bind,src=$PWD/in,dst=/data,ro -B out:/out"])
def test_what_the_user_binds_read_only_stays_so_by_every_path(rig, image, options):
    rig.put("in/data", "kept\n")
    inside = """for d in $BASE/in /data /data/in; do
          for c in "touch $d/new" "rm $d/data" "mv $d/data /out" "ln $d/data /out/link" "chmod 0 $d/data"; do
            ! $c 2> /dev/null || echo "$c"; done; done; ! [ -d /out ] || echo made > /out/result
        grep " $BASE\\(/in\\)\\? " /proc/mounts | while read a b c options rest; do echo ${options%%,*}; done"""
    job = rig.sea(f"""mkdir out; apptainer -q exec {options} --env BASE=$PWD {image} /bin/sh -c "$INSIDE"
        rm -f out/data; echo later > in/later; cached later""", DEFER, env={"INSIDE": inside})
    assert job.out.split()[-1:] == ["ro"] and set(job.out.split()) <= {"ro", "rw"}, job.err
    assert job.stats["stepped_aside_for"] == []
    assert trees.contents(rig.base / "in") == {"data": "kept\n", "later": "later\n"}
    assert trees.files_in(rig.base / "out") == (["result"] if "/out" in options else [])


def test_descriptor_from_a_read_only_bind_changes_nothing(rig, image):
    inside = "touch /out/ready; until [ -e /data/new ]; do sleep 0.02; done; " \
             "! touch -d 2001-02-03 - 1< /data/new; exec 3< /data/new; ! echo more >> /proc/self/fd/3"
    job = rig.sea(f"""mkdir in out; apptainer -q exec --containall -B 'in:/data:ro, out:/out' {image} \\
        /bin/sh -c "$INSIDE" & until [ -e out/ready ]; do sleep 0.02; done; echo local > t; mv t in/new; wait $!
        cached local""", DEFER, env={"INSIDE": inside})
    assert job.stats["stepped_aside_for"] == [] and job.err.count("Read-only") == 2
    assert (rig.base / "in/new").read_text() == "local\n" and (rig.base / "in/new").stat().st_mtime > 1e9


def test_file_that_is_bound_alone_is_one_file_by_both_paths(rig, image):
    script = f"echo x > {rig.base}/input; echo y >> /db; cat {rig.base}/input; echo z > /out/z"
    rig.shell("mkdir 'a:b'")
    job = rig.sea(contained(image, script, "-B", f"{rig.base}/input,input:/db", "-B", r"a\:b:/out"), DEFER)
    assert job.out == (rig.base / "input").read_text() == "x\ny\n" and job.stats["stepped_aside_for"] == []


def test_bind_follows_its_directory_through_a_rename(rig, image):
    inside = "echo $0; ! rm -r /o; touch /o/ready; until [ -e /o/go ]; do sleep 0.02; done; echo x > /o/x"
    job = rig.sea(f"""mkdir o; apptainer -q exec -C -B o:/o {image} sh -c "$INSIDE" &
        until [ -e o/ready ]; do sleep 0.02; done; echo local > a; cached local; mv o done; mkdir o; touch done/go; wait
        """, DEFER, env={"INSIDE": inside})
    assert job.out == "/bin/sh\n" and trees.files_in(rig.base) == ["a", "done/go", "done/ready", "done/x", "input"]


def test_engine_that_the_user_names_is_stepped_aside_for(rig, image):
    job = rig.sea(f"echo a > a; apptainer -q exec {image} /bin/cat a", env={"SEA_STEP_ASIDE": "apptainer"})
    assert job.out == "a\n" and job.stats["stepped_aside_for"] == ["apptainer"]


def test_pass_through_lasts_for_an_orphan_in_a_pid_namespace(rig, image):
    rig.pass_through_for_busybox()
    image = make_image(rig, [*map(shutil.which, [*PROGRAMS, "busybox"])])
    script = """echo early > e; busybox sh -c '(until [ -e f ]; do :; done; echo appended >> f; : > done) &'
        sleep 0.5; echo new > t; mv t f; until [ -e done ]; do sleep 0.02; done"""
    rig.sea(contained(image, script, "--pid"), DEFER)
    assert (rig.base / "f").read_text() == "new\nappended\n"


def test_file_outgrows_its_tier_in_a_container_with_process_numbers_of_its_own(rig, image):
    rig.mount(rig.ram, "tmpfs", "size=16m")
    (rig.outside / "big").write_bytes(data := os.urandom(30 << 20))
    job = rig.sea(contained(image, "cat /in/big > /data/big", "--compat", "-B", f"{rig.outside}:/in,{rig.base}:/data"))
    assert job.stats["stepped_aside_for"] == [] and (rig.base / "big").read_bytes() == data


def test_containers_whose_processes_have_the_same_numbers_are_killed_side_by_side(rig, image):
    inside = "cd /data; for n in 1 2 3 4 5 6 7 8; do while :; do echo $1 > t$1; rm t$1; done & sleep 0.05; " \
             "kill -9 $!; done; wait; rm -f t$1; echo $1 > done$1"
    job = rig.sea(f"""for name in a b c; do
        apptainer -q exec --compat -B .:/data {image} /bin/sh -c "$INSIDE" sh $name & done; wait""",
                  env={"INSIDE": inside})
    assert job.stats["stepped_aside_for"] == []
    assert trees.contents(rig.base) == {"input": "kept\n", **{f"done{name}": f"{name}\n" for name in "abc"}}


def test_sif_image(rig, image):
    sif = rig.home / "image.sif"
    user = {} if os.path.exists("/dev/fuse") and os.stat("/dev/fuse").st_mode & 0o002 else {"user": os.geteuid()}
    rig.base.chmod(0o777)  # root has no special rights in a user namespace
    for command in ["build", sif, image], ["exec", "--userns", sif, "/bin/ls"]:
        probe = rig.start(["apptainer", "-q", *command], **user)
        if probe.process.wait() != 0:
            pytest.skip("this user cannot run a SIF image here: " + probe.err.strip())
    check_cached(rig, rig.sea(contained(sif, f"cd /data; {WORK}", "--userns", "--containall", "-B", ".:/data"), **user))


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


def test_sea_run_inside_an_image(rig, image):
    job = rig.run(["apptainer", "-q", "exec", "--cleanenv", "-B", f"{rig.prefix.root}:/opt/sea,{rig.base}:/data",
                   "--pwd", "/data", image, "/opt/sea/bin/sea", "run", "--tier", rig.ram, "--", "sh", "-ec", WORK])
    assert "1 file (4.0 KiB) never had to travel" in job.err
    assert (rig.base / "out/result").read_text() == "temporary\nkept\n"
