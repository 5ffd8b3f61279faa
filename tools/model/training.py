"""Fits an output layer to the frozen model, and then a LoRA adapter and that layer together."""
import copy
import json
import math
import random
import sys
from pathlib import Path
from typing import Any

import output_layer
import peft
import torch
from conversion import convert
from encoder import Encoder
from output_layer import Examples, OutputLayer
from refusal import Refusal
from tqdm import tqdm

BATCH = 16
RANK = 8
ADAPTER_RATE = 5e-4
LAYER_RATE = 3e-3


def device_named(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise Refusal("PyTorch finds no GPU; write --device cpu, or install a PyTorch that suits this node's driver")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def progress(description: str, total: int) -> Any:
    # A batch job's log gets a line now and then.
    return tqdm(desc=description, total=total, unit="task", mininterval=0.2 if sys.stderr.isatty() else 30,
                maxinterval=60)


class Trainer:
    def __init__(self, request: dict[str, Any], encoder: Encoder) -> None:
        tasks = request["tasks"]
        self.encoder = encoder
        self.rows = encoder.tokens([task["text"] for task in tasks], request["tokens"])
        self.training = [index for index, task in enumerate(tasks) if not task["validates"]]
        self.validation = [index for index, task in enumerate(tasks) if task["validates"]]
        self.needs = sorted({need for index in self.training for need in tasks[index]["levels"]})
        levels = [[task["levels"].get(need, math.nan) for need in self.needs] for task in tasks]
        self.examples = Examples(*(torch.tensor(table, dtype=torch.float32, device=encoder.model.device)
                                   for table in ([task["features"] for task in tasks], levels)))
        self.random = random.Random(0)

    def batches(self, indices: list[int]) -> list[list[int]]:
        """In a random order, but each of about one length, since padding costs as much as text."""
        ordered = sorted(indices, key=lambda index: len(self.rows[index]) * self.random.uniform(1, 1.3))
        batches = [ordered[start:start + BATCH] for start in range(0, len(ordered), BATCH)]
        self.random.shuffle(batches)
        return batches

    def vectors(self, indices: list[int], bar: Any) -> torch.Tensor:
        self.encoder.model.eval()
        found: dict[int, torch.Tensor] = {}
        with torch.no_grad():
            for batch in self.batches(indices):
                found.update(zip(batch, self.encoder.vectors([self.rows[index] for index in batch])))
                bar.update(len(batch))
        return torch.stack([found[index] for index in indices])

    def fit_frozen(self) -> tuple[OutputLayer, float]:
        with progress("Reading", len(self.rows)) as bar:
            vectors = self.vectors(list(range(len(self.rows))), bar)
        layer = output_layer.fit(vectors, self.examples, self.training, self.validation)
        return layer, float(layer.error(vectors[self.validation], self.examples[self.validation]).detach())

    def adapt(self, layer: OutputLayer, epochs: int) -> tuple[OutputLayer, list[float]]:
        """Leaves the adapter of the epoch that did best on the validation tasks. Gives its layer, and each error."""
        model = peft.get_peft_model(self.encoder.model,
                                    peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear"))
        self.encoder.model = model
        adapter = [weights for weights in model.parameters() if weights.requires_grad]
        optimiser = torch.optim.AdamW([{"params": adapter, "lr": ADAPTER_RATE},
                                       {"params": layer.parameters(), "lr": LAYER_RATE, "weight_decay": 0}])
        steps = epochs * math.ceil(len(self.training) / BATCH)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1, (step + 1) / 10, 1 - step / steps))
        errors: list[float] = []
        with progress("Adapting", epochs * len(self.rows)) as bar:
            for _ in range(epochs):
                # The model stays in evaluation mode, since dropout would blur the vectors that the layer was fitted to.
                for batch in self.batches(self.training):
                    optimiser.zero_grad()
                    vectors = self.encoder.vectors([self.rows[index] for index in batch])
                    layer.loss(vectors, self.examples[batch]).backward()
                    torch.nn.utils.clip_grad_norm_(adapter, 1)
                    optimiser.step()
                    schedule.step()
                    bar.update(len(batch))
                error = float(layer.error(self.vectors(self.validation, bar), self.examples[self.validation]).detach())
                if not errors or error < min(errors):
                    best = copy.deepcopy((layer, peft.get_peft_model_state_dict(model)))
                errors.append(error)
                bar.set_postfix_str(f"validation error {error:.2f}")
        peft.set_peft_model_state_dict(model, best[1])
        return best[0], errors


def train(request: dict[str, Any], base: Path, target: Path, inference: Path) -> None:
    torch.manual_seed(0)
    device = device_named(request["device"])
    encoder = Encoder.load(str(base))
    if request["tokens"] > (most := encoder.model.config.max_position_embeddings):
        raise Refusal(f"this model reads at most {most} tokens; write --tokens {most}")
    try:
        encoder.model.to(device)
        trainer = Trainer(request, encoder)
        frozen, frozen_error = trainer.fit_frozen()
        adapted, errors = trainer.adapt(copy.deepcopy(frozen), request["epochs"])
    except torch.cuda.OutOfMemoryError as error:
        raise Refusal("the GPU ran out of memory; write a smaller --tokens, or --device cpu") from error
    if not math.isfinite(min(errors)):
        raise Refusal("training diverged; check the tasks' figures, or choose another model")
    encoder.model.save_pretrained(target / "adapter")
    encoder.model = encoder.model.merge_and_unload()
    convert(encoder, target / "weights.gguf", inference)
    for name, layer in (("frozen", frozen), ("adapted", adapted)):
        (target / f"{name}.json").write_text(json.dumps(layer.as_json(trainer.needs)))
    print(f"Validation error: {frozen_error:.2f} frozen, and after each epoch",
          ", ".join(f"{error:.2f}" for error in errors), file=sys.stderr)
