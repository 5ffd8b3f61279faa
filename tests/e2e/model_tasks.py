"""Tasks that a code model can tell apart and a sketch cannot: the clue is a part of a word that occurs only once."""
import json
import random
import shutil
import string

MIB = 1 << 20


def write_tasks(rig, count=120, clue_holds=True, name="tasks.jsonl", **fields):
    chance = random.Random(1)
    tasks = []
    for number in range(count):
        is_big = chance.random() < 0.5
        word = "".join(chance.choices(string.ascii_lowercase, k=4))
        needs_much = is_big if clue_holds else False
        tasks.append({"script": f"{'assemble_genome' if is_big else 'count_lines'}-{word}",
                      "workflow": f"flow{number % 8}", "input_bytes": number,
                      "peak_memory_bytes": (4096 if needs_much else 64) * MIB, "footprint_bytes": MIB, **fields})
    rig.put(name, "".join(json.dumps(task) + "\n" for task in tasks))
    return tasks


def model(rig, *words, status=0, **options):
    return rig.run(["sea", "model", *words], status, **options)


def predict(rig, program, *arguments, options=("--json",)):
    """For a program of this name, which is made first."""
    if not (rig.base / program).exists():
        (rig.base / program).symlink_to(shutil.which("true"))
    return rig.run(["sea", "predict", *options, "--", f"./{program}", *arguments])


def prediction(rig, *command):
    return json.loads(predict(rig, *command).out)
