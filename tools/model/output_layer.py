"""The output layer, which turns a script's vector and a job's request into the logarithm of each need.

A need is a sum over the request's features. Each feature's factor is linear in the vector, so that one script's memory
can grow with its input while another's does not. userspace/model/output_layer.cpp applies what this fits.
"""
from dataclasses import dataclass
from typing import Any

import torch

STEPS = 400
LEARNING_RATE = 0.05
PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1)


@dataclass
class Examples:
    features: torch.Tensor  # example, feature; the first is always 1
    levels: torch.Tensor  # example, need; NaN where it was not measured

    def __getitem__(self, rows: list[int]) -> "Examples":
        return Examples(self.features[rows], self.levels[rows])


class OutputLayer:
    def __init__(self, vectors: torch.Tensor, examples: Examples, penalty: float) -> None:
        """Starts at the median of each need. The vectors are centred and scaled, so one rate suits every model."""
        self.penalty = penalty
        self.centre = vectors.mean(0)
        self.scale = (vectors - self.centre).square().sum(1).mean().sqrt().clamp(min=1e-3)
        shape = (examples.levels.shape[1], examples.features.shape[1])
        self.weights = vectors.new_zeros(*shape, vectors.shape[1]).requires_grad_()
        self.biases = vectors.new_zeros(shape)
        self.biases[:, 0] = examples.levels.nanmedian(0).values
        self.biases.requires_grad_()

    def parameters(self) -> list[torch.Tensor]:
        return [self.weights, self.biases]

    def error(self, vectors: torch.Tensor, examples: Examples) -> torch.Tensor:
        factors = torch.einsum("nfv,ev->enf", self.weights, (vectors - self.centre) / self.scale) + self.biases
        levels = (factors * examples.features[:, None]).sum(2)
        known = ~examples.levels.isnan()
        return (levels[known] - examples.levels[known]).abs().mean()

    def loss(self, vectors: torch.Tensor, examples: Examples) -> torch.Tensor:
        return self.error(vectors, examples) + self.penalty * self.weights.square().sum() / len(self.weights)

    def as_json(self, needs: list[str]) -> dict[str, Any]:
        """For each need and feature, the weights of the vector as it comes from the model, and then the bias."""
        weights = self.weights / self.scale
        rows = torch.cat([weights, (self.biases - weights @ self.centre)[..., None]], 2)
        return dict(zip(needs, rows.tolist()))


def fit(vectors: torch.Tensor, examples: Examples, training: list[int], validation: list[int]) -> OutputLayer:
    """Fits a layer with each penalty, and keeps the one that does best on the validation examples."""
    inputs, wanted = vectors[training], examples[training]
    layers = [OutputLayer(inputs, wanted, penalty) for penalty in PENALTIES]
    for layer in layers:
        optimiser = torch.optim.Adam(layer.parameters(), LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
        for _ in range(STEPS):
            optimiser.zero_grad()
            layer.loss(inputs, wanted).backward()
            optimiser.step()
            schedule.step()
    return min(layers, key=lambda layer: float(layer.error(vectors[validation], examples[validation]).detach()))
