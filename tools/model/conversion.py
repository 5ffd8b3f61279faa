"""Writes a model as GGUF, which is what llama.cpp reads, and checks that it still gives the same vectors."""
import json
import subprocess
from pathlib import Path
from typing import Any

import gguf
import torch
from encoder import Encoder
from refusal import Refusal

# For each architecture, llama.cpp's name for the way that its tokenizer splits words.
WORD_SPLITTERS = {"qwen2": "qwen2", "llama": "smollm", "bert": "default"}
PROBES = ["bwa mem -t 16 ref.fa reads_01.fq.gz | samtools sort -m 2G > \"$OUT/a.bam\"\n",
          "import torch\nmodel = Net(depth=152).cuda()\nfor x, y in loader: model(x)\n"]
PROBE_TOKENS = 64
# Rounding to 8 bits moves a vector by less than this part of the distance between the probes.
TOLERANCE = 0.2


def check_architecture(config: Any) -> None:
    if config.model_type not in WORD_SPLITTERS:
        raise Refusal(f"Sea cannot convert a model of type {config.model_type}; "
                      f"choose one of type {', '.join(WORD_SPLITTERS)}")


def add_shape(writer: Any, config: Any) -> None:
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    if config.model_type == "bert":
        writer.add_layer_norm_eps(config.layer_norm_eps)
        writer.add_causal_attention(False)
        writer.add_token_type_count(config.type_vocab_size)
    else:
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(float(config.rope_parameters["rope_theta"]))


def add_vocabulary(writer: Any, config: Any, tokenizer: Any) -> None:
    known = {number: word for word, number in tokenizer.get_vocab().items()}
    special = set(tokenizer.added_tokens_decoder)
    words = [known.get(number, f"[PAD{number}]") for number in range(config.vocab_size)]
    if config.model_type == "bert":
        # WordPiece marks the pieces that continue a word, and llama.cpp those that start one.
        words = [word if number in special else word[2:] if word.startswith("##") else "\u2581" + word
                 for number, word in enumerate(words)]
        writer.add_tokenizer_model("bert")
        writer.add_bos_token_id(tokenizer.cls_token_id)
        writer.add_sep_token_id(tokenizer.sep_token_id)
        writer.add_unk_token_id(tokenizer.unk_token_id)
    else:
        merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"].get("merges", [])
        writer.add_tokenizer_model("gpt2")
        writer.add_token_merges([" ".join(pair) for pair in merges])
        writer.add_add_bos_token(False)
    writer.add_tokenizer_pre(WORD_SPLITTERS[config.model_type])
    writer.add_token_list(words)
    writer.add_token_types([gguf.TokenType.CONTROL if number in special else
                            gguf.TokenType.NORMAL if number in known else gguf.TokenType.UNUSED
                            for number in range(len(words))])


def add_weights(writer: Any, model: Any) -> None:
    config = model.config
    is_decoder = config.model_type != "bert"
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA if is_decoder else gguf.MODEL_ARCH.BERT,
                                     config.num_hidden_layers)
    packed = gguf.GGMLQuantizationType.Q8_0
    for own_name, weights in model.state_dict().items():
        if own_name.startswith("pooler."):
            continue
        name = names.get_name(("model." if is_decoder else "") + own_name, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise Refusal(f"llama.cpp has no place for the weights {own_name}; choose another model")
        if is_decoder and (".attn_q." in name or ".attn_k." in name):
            # llama.cpp rotates neighbouring pairs of a head's rows, and Transformers its two halves.
            half = config.hidden_size // config.num_attention_heads // 2
            weights = weights.unflatten(0, (-1, 2, half)).transpose(1, 2).reshape(weights.shape)
        array = weights.cpu().numpy()
        is_large = array.ndim == 2 and name.startswith(("blk.", "token_embd."))
        if is_large and array.shape[1] % gguf.GGML_QUANT_SIZES[packed][0] == 0:
            writer.add_tensor(name, gguf.quantize(array, packed), raw_dtype=packed)
        else:
            writer.add_tensor(name, array)


def check_agreement(encoder: Encoder, path: Path, inference: Path) -> None:
    answer = subprocess.run([str(inference), str(path), str(PROBE_TOKENS)], input=json.dumps(PROBES).encode(),
                            stdout=subprocess.PIPE)
    if answer.returncode != 0:
        raise Refusal("llama.cpp cannot run this model; choose another")
    with torch.no_grad():
        wanted = encoder.vectors(encoder.tokens(PROBES, PROBE_TOKENS)).cpu()
    moved = (torch.tensor(json.loads(answer.stdout)) - wanted).norm(dim=1).max() / (wanted[0] - wanted[1]).norm()
    if not moved <= TOLERANCE:
        raise Refusal(f"llama.cpp and PyTorch disagree about this model by {moved:.0%}, as when its tokenizer is of "
                      "another kind; choose another model")


def convert(encoder: Encoder, path: Path, inference: Path) -> None:
    config = encoder.model.config
    # Qwen2 is Llama with biases. As llama-embed, neither scores the whole vocabulary for each token, which would take a
    # third of the time.
    writer = gguf.GGUFWriter(path, "bert" if config.model_type == "bert" else "llama-embed")
    add_shape(writer, config)
    add_vocabulary(writer, config, encoder.tokenizer)
    add_weights(writer, encoder.model)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    encoder.model.eval()
    check_agreement(encoder, path, inference)
