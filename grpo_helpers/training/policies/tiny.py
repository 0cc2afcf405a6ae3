"""A random Llama of a few thousand parameters, for what needs a real model's shape and no skill."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from grpo_helpers.training.device import seeded
from grpo_helpers.training.errors import require
from grpo_helpers.training.policies.pretrained import quiet

SYMBOLS = ["<end>", "<stop>", "<turn>", "?", *"0123456789+ "]
TEMPLATE = (
    "{% for message in messages %}<turn>{{ message.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<turn>{% endif %}"
)


def save_tiny_model(
    folder: str | Path, architecture: str = "llama", words: Sequence[str] = (), **config: Any
) -> str:
    """Write the model and its tokenizer as the hub would hold them, and return the folder.

    Like many real models it has two EOS ids, and pads with one of them. `words` are extra tokens,
    and further keywords go into the model's configuration.
    """
    require("transformers")
    from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    characters = Tokenizer(models.WordLevel({s: i for i, s in enumerate(SYMBOLS)}, unk_token="?"))
    characters.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    characters.decoder = decoders.Fuse()
    characters.add_special_tokens(SYMBOLS[:3])
    characters.add_tokens(list(words))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=characters, eos_token="<end>", pad_token="<end>", chat_template=TEMPLATE
    )
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "head_dim": 8}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.2}
    ids = {"vocab_size": len(tokenizer), "bos_token_id": None, "eos_token_id": [0, 1]}
    with seeded(0), quiet():
        described = AutoConfig.for_model(architecture, **sizes | heads | ids | config)
        AutoModelForCausalLM.from_config(described).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return str(folder)
