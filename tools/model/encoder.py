"""A pretrained model as Sea uses it: a text goes in, and the mean of its tokens' vectors comes out."""
from dataclasses import dataclass
from typing import Any, Sequence

import torch
from transformers import AutoModel, AutoTokenizer


@dataclass
class Encoder:
    model: Any
    tokenizer: Any

    @staticmethod
    def load(name: str) -> "Encoder":
        # Neither a model's own code nor a pickle is ever run.
        model = AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32)
        return Encoder(model, AutoTokenizer.from_pretrained(name, trust_remote_code=False))

    def tokens(self, texts: Sequence[str], most: int) -> list[list[int]]:
        """Cut as sea-model cuts them."""
        return [row[:most] for row in self.tokenizer(list(texts), split_special_tokens=True)["input_ids"]]

    def vectors(self, rows: Sequence[list[int]]) -> torch.Tensor:
        def padded(tensors: list[torch.Tensor]) -> torch.Tensor:
            return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True).to(self.model.device)

        mask = padded([torch.ones(len(row), dtype=torch.long) for row in rows])
        states = self.model(input_ids=padded([torch.tensor(row) for row in rows]), attention_mask=mask)[0]
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
