"""Real architectures, a few thousand random weights each, and a tokenizer of single characters."""

import string
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

CHATML = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
CONTEXT = 2048
_SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": CONTEXT,
    # Large enough for every token of the prompt to sway the answer.
    "initializer_range": 0.3,
}
_OWN_SHAPE = {
    "mistral": {"sliding_window": 16},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 16},
    "mamba": {"state_size": 4},
    "mixtral": {"num_local_experts": 4, "sliding_window": None},
}


def save(architecture: str, folder: Path, template: str | None = CHATML) -> str:
    symbols = ["<s>", "</s>", "<unk>", *string.ascii_letters, *string.digits, *" \n.,:?{}\"'_<>/"]
    vocabulary = {symbol: number for number, symbol in enumerate(symbols)}
    characters = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    characters.decoder = decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=characters, bos_token="<s>", eos_token="</s>", unk_token="<unk>"
    )
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    shape = _SHAPE | _OWN_SHAPE.get(architecture, {})
    config = AutoConfig.for_model(
        architecture, vocab_size=len(symbols), bos_token_id=0, eos_token_id=1, **shape
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)
