"""Writes tiny decoders with random weights: one of each type that Sea converts, and one with a tokenizer of its own."""
import torch
import transformers
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

torch.manual_seed(0)
words = Tokenizer(models.BPE())
words.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True),
                                               pre_tokenizers.ByteLevel(add_prefix_space=False)])
words.train_from_iterator(["bwa mem reads | samtools sort", "import torch; model = loader(depth)"],
                          trainers.BpeTrainer(special_tokens=["<|end|>"], show_progress=False,
                                              initial_alphabet=pre_tokenizers.ByteLevel.alphabet()))
for folder, kind in (("qwen2", "qwen2"), ("llama", "llama"), ("foreign", "llama")):
    if folder == "foreign":
        words.normalizer = normalizers.Replace(Regex("[a-z]"), "_")
    # Weights this large make attention matter, so that a wrong rotation shows.
    config = transformers.AutoConfig.for_model(kind, vocab_size=416, hidden_size=128, intermediate_size=128,
                                               num_hidden_layers=2, num_attention_heads=2, num_key_value_heads=1,
                                               initializer_range=0.12, tie_word_embeddings=True)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weights in model.named_parameters():
        if name.endswith(".bias"):
            torch.nn.init.normal_(weights)
    model.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<|end|>").save_pretrained(folder)
