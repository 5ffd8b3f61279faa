"""Takes a pretrained model from Hugging Face or a folder, so that nothing later needs the network."""
from pathlib import Path

from conversion import check_architecture, convert
from encoder import Encoder
from refusal import Refusal
from safetensors import SafetensorError
from transformers import AutoConfig


def fetch(name: str, target: Path, inference: Path) -> None:
    try:
        check_architecture(AutoConfig.from_pretrained(name, trust_remote_code=False))
        encoder = Encoder.load(name)
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise Refusal(f"cannot load {name}: {cause}; name a model that Hugging Face serves to this machine, "
                      "or a folder with config.json, a tokenizer and safetensors weights") from error
    encoder.model.save_pretrained(target)
    encoder.tokenizer.save_pretrained(target)
    convert(encoder, target / "weights.gguf", inference)
