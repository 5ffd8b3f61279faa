"""Learned policies and presets, on real traces and real tools."""
import importlib.util
import shutil

import pytest
from prefix import SOURCE
from rig import IS_ROOT, USER, need, wait_for

PIPELINE = """
[ -z "$PAUSES" ] || { : > "$PAUSE"; while [ -e "$PAUSE" ]; do sleep 0.02; done; }
who=${1#--subject=}; work=$(mktemp -d "$who.XXXXXX"); mkdir -p out
for run in 1 2; do cat "raw/$who/${who}_run-$run.nii" > "$work/$run.part"; mv "$work/$run.part" "$work/$run.done"; done
head -c 10 "raw/$who/${who}_large.nii" > "out/$who.head.$$"; mv "out/$who.head.$$" "out/$who.head"
stage=$(mktemp -d out/stage.XXXXXX); cat "$work"/*.done > "$stage/all"
sleep 0.3
mv "$stage" "out/$who"; rm -r "$work"
"""
SNAKEFILE = """
rule all:
    input: "results/b.txt"
rule a:
    output: temp("results/a.txt")
    shadow: "minimal"
    shell: "seq 3 > {output}; ls $BACKING/.snakemake/locks > $OUTSIDE/locks"
rule b:
    input: "results/a.txt"
    output: "results/b.txt"
    shell: "tac {input} > {output}"
"""
OFFLINE = {"NO_ET": "1", "NIPYPE_NO_ET": "1"}  # or Nipype asks a server for its latest version

needs_nipype = pytest.mark.skipif(not importlib.util.find_spec("nipype"), reason="Nipype is not installed")


def learn(rig, command, status=0, **options):
    """Traces a job in the other directory. Returns the policy's path, and what learning said."""
    trace, policy, user = rig.home / "trace", rig.home / "learned.toml", 0 if IS_ROOT else USER
    rig.run(["sea", "trace", "-o", trace, "--", *command], status, cwd=rig.outside, user=user, **options)
    said = rig.run(["sea", "policy", "learn", trace, "-o", policy], user=user).err
    return policy, said


def put_everywhere(rig, name, text):
    rig.put(name, text)
    (rig.outside / name).parent.mkdir(parents=True, exist_ok=True)
    (rig.outside / name).write_text(text)


def test_next_subject_gets_its_own_inputs_and_no_temporary_travels(rig):
    slow = rig.make_slow()
    for who in ("sub-01", "sub-02", "sub-03"):
        for name, size in {"run-1": 1000, "run-2": 1000, "unused": 1000, "large": 1 << 20}.items():
            put_everywhere(rig, f"raw/{who}/{who}_{name}.nii", "x" * size)
    command = ["bash", "-ec", PIPELINE, "pipeline"]
    policy, said = learn(rig, [*command, "--subject=sub-01"])
    assert said == "" and 'delay = "0s"' in policy.read_text()

    job = rig.start_sea([*command, "--subject=sub-02"], arguments=["--policy", policy], env={"PAUSES": "1"})
    job.reach_pause()
    wait_for(lambda: [run["files_prefetched"] for run in rig.status()] == [2])
    stats = job.resume().finish().stats
    assert stats["files_prefetched"] == stats["prefetched_files_used"] == 2
    assert slow["bytes_written"] == 2010, policy.read_text()
    assert slow["creates"] == 4, "out, out/sub-02 and two files"
    assert (rig.backing / "out/sub-02/all").read_text() == "x" * 2000


def test_links_that_the_job_removes_are_deferred(rig):
    policy, _ = learn(rig, ["bash", "-ec", "echo > a.new; ln a.new a; ln -s a a.link; rm a.new a.link"])
    assert all(f'glob = "*.{ending}"\naction = "defer"' in policy.read_text() for ending in ("new", "link"))


def test_failed_job_and_cut_trace_are_learned_with_a_warning(rig):
    policy, said = learn(rig, ["bash", "-c", "echo > a; exit 3"], status=3)
    assert "failed with status 3" in said and "failed with status 3" in policy.read_text()
    (rig.home / "cut").write_bytes((rig.home / "trace").read_bytes()[:-5])
    result = rig.run(["sea", "policy", "learn", rig.home / "cut"])
    assert "cut short" in result.err and "learned = true" in result.out


def test_learning_needs_a_trace_and_does_not_write_over_it(rig):
    assert "name a trace" in rig.run(["sea", "policy", "learn"], 2).err
    policy, _ = learn(rig, ["true"])
    before = policy.read_text()
    user = 0 if IS_ROOT else USER
    rig.run(["sea", "policy", "learn", policy, "-o", rig.home / "new"], 2, user=user)
    rig.run(["sea", "policy", "learn", rig.home / "trace", "-o", rig.home / "trace"], 2, user=user)
    assert not (rig.home / "new").exists()
    assert rig.run(["sea", "policy", "learn", rig.home / "trace"], user=user).out == before


def test_preset_is_chosen_by_name_unless_a_file_has_that_name(rig):
    def run(name, status=0):
        return rig.start_sea("echo > rm.a", arguments=["--policy", name]).wait(status)

    assert 'did you mean "fmriprep"' in run("fmri-prep", 125).err
    (rig.base / "afni").mkdir()
    assert run("afni").stats["files_flushed"] == 1
    rig.put("spm", "nonsense")
    assert "spm:1:" in run("spm", 125).err
    names = [line.split()[0] for line in rig.run(["sea", "policy", "presets"]).out.splitlines()]
    assert names == "afni conda fmriprep freesurfer fsl nextflow nipype pytorch snakemake spm task".split()
    rig.put("mine.toml", rig.run(["sea", "policy", "presets", "FSL"]).out)
    run("mine.toml")


@needs_nipype
@pytest.mark.parametrize("policy", ["nipype", "learned"])
def test_nipype_leaves_its_results_and_its_cache(rig, policy):
    for who in ("sub-01", "sub-02"):
        for number in range(3):
            put_everywhere(rig, f"raw/{who}/{number}.txt", "words")
    command = ["python3", rig.prefix.jobs / "nipype_workflow.py"]
    if policy == "learned":
        policy, _ = learn(rig, [*command, "sub-01"], env=OFFLINE)
    stats = rig.start_sea([*command, "sub-02"], arguments=["--policy", policy], env=OFFLINE).finish().stats
    assert (rig.base / "out/sub-02/total.txt").read_text() == "15"
    assert (rig.base / "work/sub-02/count/total/result_total.pklz").exists()
    assert stats["deletions"] == 0 and stats["files_never_sent"] >= 3


@pytest.mark.parametrize("shell", ["snakemake/bash", "bash-in-sea.sh"])
def test_snakemake_with_sea_around_each_task(rig, shell):
    need("snakemake")
    executable = shutil.copy(SOURCE / "examples" / shell, rig.home)
    rig.put("Snakefile", f"""shell.executable("{executable}")
rule second:
    input: "a"
    output: "b"
    shell: "tac {{input}} > t; cat t > {{output}}; rm t"
rule first:
    output: "a"
    shell: "seq 3 > {{output}}"
""")
    job = rig.run(["snakemake", "--cores", "1"])
    assert (rig.base / "b").read_text() == "3\n2\n1\n" and job.err.count("sea: flushed 1 file") == 2
    assert "Nothing to be done" in rig.run(["snakemake", "--cores", "1"]).err


def test_snakemake_shares_its_locks(rig):
    need("snakemake")
    rig.make_slow()
    rig.put("Snakefile", SNAKEFILE)
    rig.start_sea(["snakemake", "--cores", "1"], arguments=["--policy", "snakemake"]).finish()
    assert (rig.backing / "results/b.txt").read_text() == "3\n2\n1\n"
    assert "0.output.lock" in (rig.outside / "locks").read_text()
    assert not list((rig.backing / ".snakemake/locks").iterdir())
