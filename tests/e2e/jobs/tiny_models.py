"""Writes a tiny model with random weights for each decoder that Sea converts, in a folder named for its type."""
import tokenizers
import torch
import transformers

torch.manual_seed(0)
words = tokenizers.ByteLevelBPETokenizer()
words.train_from_iterator([open(__file__).read(), "bwa mem -t 16 | samtools sort"], 400, 1, special_tokens=["<|end|>"])
for kind in ("qwen2", "llama"):
    # Weights this large make attention matter, so that a wrong rotation shows.
    config = transformers.AutoConfig.for_model(kind, vocab_size=416, hidden_size=128, intermediate_size=128,
                                               num_hidden_layers=2, num_attention_heads=2, num_key_value_heads=1,
                                               initializer_range=0.12, tie_word_embeddings=True)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weights in model.named_parameters():
        if name.endswith(".bias"):
            torch.nn.init.normal_(weights)
    model.save_pretrained(kind)
    transformers.PreTrainedTokenizerFast(tokenizer_object=words._tokenizer, eos_token="<|end|>").save_pretrained(kind)
