"""What the presets for workflow engines, PyTorch and conda do with those tools' files."""
import pytest
import trees

# For each preset: a file that goes straight to the base, one that waits for the end, and results.
FILES = {
    "nextflow": ("work/singularity/.image.img.lock", "work/ab/cdef/.exitcode", "work/ab/cdef/a.bam"),
    "snakemake": (".snakemake/metadata.db-journal", ".snakemake/shadow/tmp1/a", "results/a.vcf"),
    "pytorch": ("runs/1/events.out.tfevents.1.node", "torchinductor_me/ab/c.py", "out/checkpoint-5/model.safetensors"),
    "conda": ("conda/pkgs/urls.txt", "conda/pkgs/numpy-2.0-0/info/index.json", "env/bin/python"),
}


@pytest.mark.parametrize("preset", FILES)
def test_preset_shares_what_it_must_and_saves_everything(rig, preset):
    direct, deferred, result = FILES[preset]
    script = f"""for path in {direct} {deferred} {result}; do mkdir -p $(dirname $path); echo $path > $path; done
                 sea flush {result}; pause"""
    job = rig.start_sea(script, arguments=["--policy", preset]).reach_pause()
    assert trees.files_in(rig.base) == sorted([direct, result])
    assert job.resume().finish().stats["files_written_through"] == 1
    assert trees.contents(rig.base) == {path: f"{path}\n" for path in FILES[preset]}
