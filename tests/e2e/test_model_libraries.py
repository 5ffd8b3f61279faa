"""`sea model` with the real llama.cpp, PyTorch and PEFT. SEA_TEST_MODEL_PYTHON names a Python that has the last two."""
import json
import os
import sys

import pytest
import rig as rigs
from model_tasks import MIB, model, prediction, write_tasks

pytestmark = pytest.mark.slow
PYTHON = os.environ.get("SEA_TEST_MODEL_PYTHON", sys.executable)
SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def libraries(rig, monkeypatch):
    if not rig.prefix.library.with_name("sea-model").exists():
        pytest.skip("Sea was built without llama.cpp")
    monkeypatch.setattr(rigs, "PATIENCE", 900)
    rig.env.update({name: value for name, value in os.environ.items()
                    if name.startswith(("HF_HUB_", "HF_ENDPOINT", "SSL_CERT_")) or name.lower().endswith("_proxy")})
    rig.env.update(PATH=f"{os.path.dirname(PYTHON)}:{rig.env['PATH']}", OMP_NUM_THREADS="1")
    if rig.run(["python3", "-c", "from importlib.util import find_spec; print(find_spec('peft'))"]).out == "None\n":
        pytest.skip("PyTorch and PEFT are not installed; name a Python that has them in SEA_TEST_MODEL_PYTHON")


def test_model_from_hugging_face_learns_what_the_sketch_cannot_see(rig):
    fetched = rig.start(["sea", "model", "fetch", SMALL_MODEL])
    if fetched.process.wait() != 0 and "cannot load" in fetched.err:
        pytest.skip(f"{SMALL_MODEL} cannot be had: {fetched.err}")
    fetched.wait()
    write_tasks(rig)
    assert "Adapting: 100%" in model(rig, "train", "tasks.jsonl", "--epochs", "2").err
    assert (rig.home / ".local/state/sea/model/trained-v1/adapter/adapter_model.safetensors").exists()
    new = json.loads(model(rig, "evaluate", "--json", "tasks.jsonl").out)["needs"]["memory"]["new_scripts"]
    assert new["won"] and max(new["frozen"], new["adapted"], new["fusion"]) < new["sketch"] / 2
    big, small = (prediction(rig, word)["peak_memory_bytes"] for word in ("assemble_genome-x", "count_lines-x"))
    assert small < 256 * MIB and big > 1024 * MIB


def test_decoders_from_a_folder_give_the_same_vectors_in_llama_cpp(rig):
    """Fetching and training each end by comparing llama.cpp with PyTorch, and fail if those differ."""
    rig.run(["python3", rig.prefix.jobs / "tiny_models.py"])
    model(rig, "fetch", "llama")
    model(rig, "fetch", "qwen2")
    write_tasks(rig)
    model(rig, "train", "tasks.jsonl", "--epochs", "1", "--device", "cpu")
    assert json.loads(model(rig, "evaluate", "--json", "tasks.jsonl").out)["needs"]["memory"]["all"]["tasks"] == 30
    assert "cannot load ./nowhere" in model(rig, "fetch", "./nowhere", status=2).err
    assert "disagree" in model(rig, "fetch", "foreign", status=2).err
    assert json.loads(model(rig, "--json").out)["name"] == "qwen2"
