"""Reasoning models' own chat templates, as TRL ships them."""

from importlib.resources import files

import pytest

from grpo_helpers.datasets.problems import sums
from grpo_helpers.reference.rewards import format_compliance_reward
from grpo_helpers.training.policies.templates import render, replies

pytestmark = pytest.mark.slow


def tokenizer_with(template, special_tags):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    symbols = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(symbols)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    (core.add_special_tokens if special_tags else core.add_tokens)(["<think>", "</think>"])
    source = (files("trl") / "chat_templates" / f"{template}.jinja").read_text(encoding="utf-8")
    ends = {"bos_token": "<s>", "eos_token": "</s>"}
    return PreTrainedTokenizerFast(tokenizer_object=core, chat_template=source, **ends)


@pytest.mark.parametrize("special_tags", [False, True])
@pytest.mark.parametrize(
    ("template", "opens"),
    [
        ("qwen2_5", False),
        ("qwen3", False),
        ("gemma3", False),
        ("deepseek_r1_distill", True),
        ("qwen3_5_think", True),
        ("qwen3_thinking_2507", True),
        ("olmo3_think", True),
        ("qwen3_5_nothink", True),
    ],
)
def test_a_perfect_reply_earns_the_whole_format_reward(template, opens, special_tags):
    tokenizer, problems = tokenizer_with(template, special_tags), sums()
    prompt = render(tokenizer, problems.chat(problems.train[0]))
    assert problems.example[1] in prompt
    assert prompt.rstrip().endswith("<think>") == opens

    def earns(written):
        ids = tokenizer.encode(written + "</s>")
        (text,) = replies(tokenizer, [prompt], [ids], [tokenizer.eos_token_id])
        assert text.endswith(written)
        return format_compliance_reward(text)

    assert earns("<think>" * (not opens) + "1 + 1</think><answer>2</answer>") == 0.2
    assert earns("1 + 1, and so on") == 0


@pytest.mark.parametrize("template", ["qwen3", "qwen3_5_nothink", "deepseek_r1_distill"])
def test_a_chat_without_tags_is_rendered_as_the_template_alone_would(template):
    tokenizer, chat = tokenizer_with(template, False), [{"role": "user", "content": "Hello"}]
    plain = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    assert render(tokenizer, chat) == plain
