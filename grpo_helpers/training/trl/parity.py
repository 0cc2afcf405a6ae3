"""Holding a loss of ours against TRL's own, inside a real `GRPOTrainer` run."""

from collections.abc import Callable
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from grpo_helpers.datasets.problems import Problem, Problems
from grpo_helpers.reference.batches import positions, response_logprobs
from grpo_helpers.reference.tokens import completion_mask
from grpo_helpers.training.device import seeded
from grpo_helpers.training.errors import require
from grpo_helpers.training.policies.pretrained import load_pretrained, lora_config, quiet
from grpo_helpers.training.policies.tiny import save_tiny_model
from grpo_helpers.training.settings import LlmSettings
from grpo_helpers.training.trl.config import run_keywords, train_quietly, trl_dataset


def against_trl(
    keywords: dict[str, Any], loss_fn: Callable[..., Tensor], max_length: int = 12
) -> dict[str, float]:
    """Train a tiny Llama in TRL with `keywords`, and compute `loss_fn` beside its last loss.

    `loss_fn(logp, old_logp, ref_logp, rewards, mask)` gets TRL's tokens and nothing else of its
    making. It is the fourth update on one rollout, so that the clip and the KL term both act.
    """
    require("trl")
    from trl import GRPOConfig, GRPOTrainer

    size, cpu = keywords.get("num_generations", 8), torch.device("cpu")
    settings = LlmSettings(
        steps=1,
        prompts=2,
        updates=4,
        schedule=None,
        lr=0.02,
        max_new_tokens=max_length,
        group_size=size,
    )
    problems = Problems([Problem("1 + 2", ""), Problem("30 + 400", "")], [], system="")
    past: dict[str, Tensor] = {}
    found: dict[str, float] = {}

    class Watched(GRPOTrainer):
        def compute_loss(self, model: Any, inputs: Any, *args: Any, **named: Any) -> Tensor:
            theirs = super().compute_loss(model, inputs, *args, **named)
            order = inputs["prompt_mask"].sum(1).argsort(stable=True)  # TRL shuffles the rows
            tokens = inputs["completion_ids"][order]
            mask = completion_mask(tokens, [0, 1])
            logp = _plain_scores(model, inputs["prompt_ids"], inputs["prompt_mask"], order, tokens)
            # A fresh adapter changes nothing, so the first scores are both old and reference.
            first = past.setdefault("logp", logp.detach())
            rewards = torch.tensor(_made_up_reward([*map(torch.masked_select, tokens, mask)]))
            ours = loss_fn(logp, first, first, rewards, mask)
            a, b = _gradient(theirs, model), _gradient(ours, model)
            outside = ((logp - first).exp() - 1).abs() > 0.2
            found.update(
                trl=theirs.item(),
                ours=ours.item(),
                gradient_gap=((a - b).norm() / a.norm()).item(),
                clipfrac=outside[mask].float().mean().item(),
            )
            return theirs

    with TemporaryDirectory() as folder, seeded(0), quiet():
        settings = replace(settings, model=save_tiny_model(folder), micro_batch_size=2 * size)
        model, tokenizer = load_pretrained(settings, cpu)
        options = {**run_keywords(settings, cpu), **keywords}
        trainer = Watched(
            model,
            reward_funcs=_made_up_reward,
            args=GRPOConfig(output_dir=folder, disable_tqdm=True, **options),
            train_dataset=trl_dataset(problems),
            processing_class=tokenizer,
            peft_config=lora_config(settings, model.config),
        )
        train_quietly(trainer)
    return found


def _made_up_reward(completion_ids: list[Any], **_: Any) -> list[Any]:
    return [int(sum(ids)) % 5 / 4 for ids in completion_ids]


def _plain_scores(model: Any, ids: Tensor, mask: Tensor, order: Tensor, tokens: Tensor) -> Tensor:
    width, ids = ids.shape[1], torch.cat([ids[order], tokens], 1)
    mask = torch.cat([mask[order], torch.ones_like(tokens)], 1)
    logits = model(input_ids=ids, attention_mask=mask, position_ids=positions(mask)).logits
    return response_logprobs(logits, ids, width)


def _gradient(loss: Tensor, model: Any) -> Tensor:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, weights, retain_graph=True)])
