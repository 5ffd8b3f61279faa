"""`sea model`, with stand-ins for llama.cpp and PyTorch. test_model_libraries.py has the real ones."""
import fcntl
import json
import os
import shutil
import subprocess
import sys

import pytest
from model_tasks import MIB, model, predict, prediction, write_tasks
from prefix import SOURCE
from rig import GROUP, USER

SAMPLE = SOURCE / "tests/formats/model-v1"
# Its vectors have one element, which the sample's output layers turn into 64 MiB or 4 GiB.
INFERENCE = f"""#!{sys.executable} -S
import json, os, sys
open(os.environ["HOME"] + "/started", "a").close()
print([[int("genome" in text)] for text in json.load(sys.stdin.buffer)])
"""
PYTHON = """#!/bin/sh
cat > ~/request
[ "$2" = fetch ] || cp ~/sample/trained-v1/frozen.json ~/sample/trained-v1/adapted.json "$4"
"""


def copy_for_user(source, target):
    shutil.copytree(source, target)
    for path in [target, *target.rglob("*")]:
        path.chmod(0o755)
        os.chown(path, USER, GROUP)


@pytest.fixture(name="own", autouse=True)
def prefix_with_stand_ins(rig):
    own = rig.root / "own"
    shutil.copytree(rig.prefix.root / "bin", own / "bin", copy_function=os.link)
    shutil.copytree(rig.prefix.root / "lib", own / "lib", copy_function=os.link,
                    ignore=shutil.ignore_patterns("sea-model"))
    for path, text in ((own / "lib/sea/sea-model", INFERENCE), (own / "bin/python3", PYTHON)):
        path.write_text(text)
        path.chmod(0o755)
    copy_for_user(SAMPLE, rig.home / "sample")
    rig.env["PATH"] = f"{own}/bin:{rig.env['PATH']}"
    return own


@pytest.fixture(name="sample")
def sample_in_force(rig):
    rig.env["SEA_MODEL"] = str(rig.home / "sample")
    return rig.home / "sample"


def train(rig, *options):
    model(rig, "fetch")
    model(rig, "train", "tasks.jsonl", *options)
    return json.loads((rig.home / "request").read_text())["tasks"]


def evaluate(rig):
    return json.loads(model(rig, "evaluate", "--json", "tasks.jsonl").out)["needs"]


def was_started(rig):
    started = (rig.home / "started").exists()
    (rig.home / "started").unlink(missing_ok=True)
    return started


def test_model_is_used_only_once_it_has_won_and_only_for_what_it_won(rig):
    write_tasks(rig)
    train(rig)
    assert "not used" in model(rig).out and not prediction(rig, "assemble_genome")["code_model"]
    needs = evaluate(rig)
    new = needs["memory"]["new_scripts"]
    assert new["won"] and new["tasks"] == 30 and new["fusion"] < 0.1 and new["sketch"] > 1
    assert not needs["footprint"]["new_scripts"]["won"] and "time" not in needs
    assert "uses the model for new scripts: Memory.\n" in model(rig, "status").out
    answer = prediction(rig, "assemble_genome")
    assert answer["code_model"] and answer["peak_memory_bytes"] == 4096 * MIB
    assert prediction(rig, "count_lines")["peak_memory_bytes"] == 64 * MIB
    assert "code model" in predict(rig, "count_lines", options=()).out
    model(rig, "train", "tasks.jsonl")
    assert not prediction(rig, "assemble_genome")["code_model"]


def test_model_that_lost_is_never_started(rig):
    write_tasks(rig, clue_holds=False)
    train(rig)
    assert "won nowhere" in model(rig, "evaluate", "tasks.jsonl").out and was_started(rig)
    assert not prediction(rig, "assemble_genome")["code_model"] and not was_started(rig)


def test_gpu_memory_is_predicted_where_it_was_measured(rig):
    tasks = [{**task, "peak_gpu_memory_bytes": (8192 * MIB if "genome" in task["script"] else 0)}
             for task in write_tasks(rig)]
    rig.put("tasks.jsonl", "".join(json.dumps(task) + "\n" for task in tasks))
    assert {task["levels"]["gpu_memory"] for task in train(rig)} == {20, 33}
    assert evaluate(rig)["gpu_memory"]["new_scripts"]["won"]
    assert prediction(rig, "assemble_genome")["peak_gpu_memory_bytes"] == 8192 * MIB
    assert prediction(rig, "count_lines")["peak_gpu_memory_bytes"] == 0


def test_split_by_time_keeps_the_latest_quarter_back(rig):
    tasks = write_tasks(rig)
    seen = train(rig)
    assert [task["text"].strip() for task in seen] == [task["script"] for task in tasks[:90]]
    assert [task["validates"] for task in seen] == [False] * 72 + [True] * 18


def test_split_by_workflow_puts_none_in_two_parts(rig):
    workflow = {task["script"] + "\n": task["workflow"] for task in write_tasks(rig)}
    seen = train(rig, "--split", "workflow")
    training, validation = ({workflow[task["text"]] for task in seen if task["validates"] == part}
                            for part in (False, True))
    assert (len(training), len(validation), len(seen)) == (5, 1, 90) and not training & validation
    assert evaluate(rig)["memory"]["all"]["tasks"] == 30


def test_evaluation_refuses_tasks_that_were_all_trained_on(rig):
    write_tasks(rig)
    train(rig)
    write_tasks(rig, count=90)
    assert "has not seen" in model(rig, "evaluate", "tasks.jsonl", status=2).err


def test_version_1_is_read(rig, sample):
    status = json.loads(model(rig, "status", "--json").out)
    assert status["name"] == "sample" and status["trained"] == {"split": "time", "tasks": 90, "tokens": 128}
    assert status["evaluation"] == json.loads((sample / "trained-v1/evaluation.json").read_text())
    assert prediction(rig, "assemble_genome", b"\xff")["peak_memory_bytes"] == 4096 * MIB
    write_tasks(rig)
    assert evaluate(rig)["memory"]["all"]["tasks"] == 30


def test_neither_a_run_nor_a_reliable_history_starts_the_model(rig, sample):
    evaluation = sample / "trained-v1/evaluation.json"
    scores = json.loads(evaluation.read_text())
    scores["needs"]["memory"]["known_scripts"] = scores["needs"]["memory"]["new_scripts"]
    evaluation.write_text(json.dumps(scores))
    for _ in range(3):
        assert prediction(rig, "job")["code_model"] and was_started(rig)
        rig.start_sea(["./job"]).wait()
        assert not was_started(rig)
    assert prediction(rig, "job")["source"] == "history" and not was_started(rig)


@pytest.mark.parametrize("name, text", [("evaluation.json", "{"), ("model.json", "{}"), ("adapted.json", "[1]"),
                                        ("adapted.json", '{"memory": [[1]]}')])
def test_damaged_model_costs_a_warning(rig, sample, name, text):
    (sample / "trained-v1" / name).write_text(text)
    job = predict(rig, "assemble_genome")
    assert "without the code model" in job.err and name in job.err and not json.loads(job.out)["code_model"]


def test_inference_that_dies_costs_a_warning(rig, own, sample):
    (own / "lib/sea/sea-model").write_text("#!/bin/sh\nkill -KILL $$")
    assert "Killed" in predict(rig, "assemble_genome").err


def test_failed_training_keeps_the_model_before_it(rig, own, sample):
    (own / "bin/python3").write_text("#!/bin/sh\nkill -KILL $$")
    write_tasks(rig)
    assert "Killed" in model(rig, "train", "tasks.jsonl", status=2).err
    assert prediction(rig, "assemble_genome")["code_model"] and not list(sample.glob("*.part"))


def test_two_changes_at_once_are_refused(rig, sample):
    (sample / "lock").touch()
    with open(rig.own(sample / "lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another `sea model`" in model(rig, "fetch", status=2).err


def test_missing_parts_are_named_with_their_cure(rig, own):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", rig.root / "bare"], check=True, umask=0o022)
    message = model(rig, "fetch", status=2, env={"PATH": f"{rig.root}/bare/bin:{rig.env['PATH']}"}).err
    assert "lacks torch" in message and f"pip install -r {own}/lib/sea/model/requirements.txt" in message
    (own / "lib/sea/sea-model").unlink()
    assert "SEA_LLAMA_PREFIX" in model(rig, "fetch", status=2).err
    assert not json.loads(model(rig, "--json").out)["can_run"]


def test_bad_input_is_refused_with_its_cure(rig):
    write_tasks(rig, workflow="only")
    write_tasks(rig, count=5, name="few.jsonl")
    for words, cure in [("train tasks.jsonl", "sea model fetch"), ("evaluate tasks.jsonl", "sea model train"),
                        ("train few.jsonl", "40 tasks"), ("train", "keep-scripts"), ("train nowhere", "No such file"),
                        ("train tasks.jsonl --split workflow", "3 workflows"), ("train --split x", "time or workflow"),
                        ("train --epochs 0", "from 1 to"), ("train --tokens 9x", "from 8 to"),
                        ("train --device tpu", "cpu or cuda"), ("fetch a b", "one model")]:
        assert cure in model(rig, *words.split(), status=2).err, words


def test_history_with_kept_scripts_can_be_trained_on(rig):
    rig.env["SEA_KEEP_SCRIPTS"] = "on"
    rig.start_sea(["true"]).wait()
    assert "not 1;" in model(rig, "train", status=2).err
