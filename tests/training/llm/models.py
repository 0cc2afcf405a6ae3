"""Tiny random models, and the plain computations that the trainer's shortcuts must agree with."""

import atexit
import tempfile
from dataclasses import replace
from functools import cache

import torch

from grpo_helpers.datasets.problems import Problem, Problems
from grpo_helpers.reference.batches import left_pad, response_logprobs
from grpo_helpers.reference.nucleus import top_p_filter
from grpo_helpers.training.device import seeded
from grpo_helpers.training.policies.pretrained import load
from grpo_helpers.training.policies.tiny import save_tiny_model
from grpo_helpers.training.samplers import nucleus, sample
from grpo_helpers.training.settings import LlmParts, LlmSettings
from grpo_helpers.training.tasks.chat import Chat

PROBLEMS = Problems(
    [Problem(prompt, "7") for prompt in ("1 + 6", "3 + 4", "10 + 200 + 3000", "7", "0 + 7")],
    [Problem("2 + 5", "7"), Problem("5 + 2 + 0", "7")],
    system="123",
)
SEVENS = LlmParts(reward_fn=lambda text, answer: text.count(answer) / 8)


TEXT = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "head_dim": 8}
TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.2}
TEXT |= {"vocab_size": 16, "eos_token_id": [0, 1], "sliding_window": 6}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2}
VISION |= {"num_attention_heads": 1, "image_size": 8, "patch_size": 4}
CONFIGS = {
    "gemma3_text": {"sliding_window": 6},
    "gemma3": {"text_config": TEXT, "vision_config": VISION, "mm_tokens_per_image": 4},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention", "linear_attention"],
        **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim"], 8),
        **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads"], 2),
    },
    "qwen2": {"hidden_size": 256, "intermediate_size": 256, "initializer_range": 0.05},
}
"""Qwen2 is wide enough for its weights to be prepacked."""


@cache
def folder(architecture="llama"):
    home = tempfile.TemporaryDirectory()
    atexit.register(home.cleanup)
    return save_tiny_model(home.name, architecture, **CONFIGS.get(architecture, {}))


def tiny_settings(architecture="llama", **changes):
    usual = {"lora_layers": 2, "steps": 2, "prompts": 3, "group_size": 4, "max_new_tokens": 8}
    return replace(LlmSettings(model=folder(architecture), schedule=None), **usual | changes)


def moved(settings):
    """A model whose adapter is far from zero, as after training."""
    llm = load(settings, "cpu")
    with seeded(1), torch.no_grad():
        for weight in llm.adapter_weights().values():
            weight.normal_(std=0.1)
    return llm


def plain_scores(llm, chats, tokens, temperature=1.0):
    """One whole forward pass for each response, with no padding before it and no cache."""
    size, scores = len(tokens) // len(chats), []
    for row, response in enumerate(tokens):
        prompt = left_pad(llm.encode([chats[row // size]]), llm.pad_id)[0]
        ids = torch.cat([prompt, response[None]], 1)
        scores.append(response_logprobs(llm.model(ids).logits, ids, prompt.shape[1], temperature))
    return torch.cat(scores)


def draw_batch(llm, settings, problems=PROBLEMS.train[:3], **options):
    """The policy, and a seeded batch of its responses."""
    task = Chat(llm, PROBLEMS, settings)
    policy, prompts = task.make_policy(llm.device), [*map(task.prompt, problems)]
    options = nucleus(top_p_filter, settings.top_p) | options
    with seeded(0):
        return policy, sample(policy, prompts, settings.group_size, settings.temperature, **options)


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])
