"""The commands of the tutorial and of a guide work as they are written, from an installed Sea."""
import random
import re

from rig import SEARCH_PATH, need
from test_install import installed_prefix  # noqa: F401


def follow(rig, installed, page):
    """Runs the page's `sh` blocks in order, and gives their output and their errors."""
    (rig.outside / "sea").symlink_to(installed / "bin/sea")
    env = {"PATH": f"{rig.outside}:{SEARCH_PATH}", "TMPDIR": str(rig.disk), "LOCAL": str(rig.directory("local")),
           "SEA_VERBOSE": ""}
    jobs, directory = [], rig.base
    # One at a time, so that each has all of the rig's patience on a busy machine.
    for block in re.findall(r"```sh\n(.*?)```", (installed / "share/doc/sea/docs" / page).read_text(), re.DOTALL):
        jobs.append(rig.shell(block + "pwd > ~/directory", env=env, cwd=directory))
        directory = (rig.home / "directory").read_text().strip()
    return "".join(job.out for job in jobs), "".join(job.err for job in jobs)


def test_tutorial_goes_from_a_first_run_to_a_tuned_one(rig, installed):
    need("mrcalc")
    out, err = follow(rig, installed, "tutorial.md")
    assert 'glob = "raw/${1}/bold.nii"' in out and "work/sub-02/mean.nii: defer" in out
    # The script itself may be fetched in time too.
    assert re.search(r"prefetched (1 file|2 files) \(6.8 MiB\)", err) and "flushed 5 files" in err
    assert len(list((rig.base / "study/derivatives").glob("*/*"))) == 10 and not (rig.base / "study/work").exists()


def test_bioinformatics_guide_keeps_the_results_and_spares_the_rest(rig, installed):
    need("bwa", "samtools", "bcftools", "wgsim")
    rig.put("ref/genome.fa", ">chr1\n" + "".join(random.Random(1).choices("ACGT", k=5000)) + "\n")
    rig.shell("bwa index ref/genome.fa; samtools faidx ref/genome.fa; mkdir reads\n"
              "for each in A B; do wgsim -N 200 -S 1 ref/genome.fa reads/${each}_{1,2}.fq; done")
    _, err = follow(rig, installed, "guides/bioinformatics.md")
    assert len(re.findall(r"; 3 files \(.*\) never had to travel", err)) == 2
    assert {path.name for path in (rig.base / "results").iterdir()} == {
        "part.bam", *(sample + ending for sample in "AB" for ending in (".bam", ".bam.bai", ".vcf.gz"))}
    assert rig.run(["samtools", "view", "-c", "results/B.bam"]).out == "400\n"
