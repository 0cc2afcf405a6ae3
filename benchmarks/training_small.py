"""The contest at about 105,000 parameters: our transformer against a Llama of the same size.

Neither model can produce the EOS id, so every response on both sides has exactly 16 tokens.
That leaves our loop no finished rows to drop. TRL's logging, saving and gradient checkpointing
are off, since each would only slow it down.
"""

from functools import partial
from pathlib import Path

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor, nn
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer
from turns import Clock, Contest

from grpo_helpers.training.batch import Batch
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.policies.transformer import Transformer
from grpo_helpers.training.settings import Settings
from grpo_helpers.training.task import Task
from grpo_helpers.training.trainer import train

VOCAB, PROMPT_LENGTH, NEW_TOKENS = 32, 8, 16
WIDTH, LAYERS, HEADS = 64, 2, 4
SETTINGS = Settings(prompts=8, group_size=8, updates=1, lr=1e-3, beta=0.04, max_grad_norm=1.0)


class EvenTokens(Task):
    """Pays the share of a response's tokens that are even."""

    name = "even"
    symbols = [f"t{token}" for token in range(VOCAB)]
    settings = SETTINGS

    def __init__(self, counts: list[int]) -> None:
        self.counts = counts

    def make_policy(self, device: torch.device) -> Policy:
        return Transformer(VOCAB, VOCAB, PROMPT_LENGTH, NEW_TOKENS, WIDTH, LAYERS, HEADS).to(device)

    def prompts(self, count: int, device: torch.device) -> Tensor:
        return torch.randint(1, VOCAB, (count, PROMPT_LENGTH), device=device)

    def reward(self, rollout: Batch) -> Tensor:
        self.counts.append(int(rollout.lengths.sum()))
        return (rollout.tokens % 2 == 0).float().mean(1)


def run_ours(device: torch.device, steps: int, clock: Clock) -> None:
    train(EvenTokens(clock.tokens), steps=steps, device=device, on_step=clock.tick)


def run_trl(folder: Path, device: torch.device, steps: int, clock: Clock) -> None:
    def reward(completion_ids: list[list[int]], **_: object) -> list[float]:
        clock.tokens.append(sum(map(len, completion_ids)))
        return [sum(token % 2 == 0 for token in ids) / len(ids) for ids in completion_ids]

    task = EvenTokens([])
    prompts = task.prompts(steps * SETTINGS.prompts, torch.device("cpu")).tolist()
    texts = [" ".join(task.symbols[token] for token in prompt) for prompt in prompts]
    config = GRPOConfig(
        output_dir=str(folder / "out"),
        max_steps=steps,
        per_device_train_batch_size=SETTINGS.prompts * SETTINGS.group_size,
        num_generations=SETTINGS.group_size,
        num_iterations=SETTINGS.updates,
        max_completion_length=NEW_TOKENS,
        learning_rate=SETTINGS.lr,
        max_grad_norm=SETTINGS.max_grad_norm,
        beta=SETTINGS.beta,
        loss_type="grpo",
        use_bias_correction_kl=False,
        use_cpu=device.type == "cpu",
        bf16=False,
        activation_checkpointing=False,
        logging_strategy="no",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = GRPOTrainer(
        model=str(folder),
        reward_funcs=reward,
        args=config,
        train_dataset=Dataset.from_dict({"prompt": texts}),
        processing_class=tokenizer(),
    )
    clock.time_trl(trainer)


def tokenizer() -> PreTrainedTokenizerFast:
    ids = {symbol: token for token, symbol in enumerate([*EvenTokens.symbols, "<eos>"])}
    words = Tokenizer(models.WordLevel(ids, unk_token="t0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=words, pad_token="t0", eos_token="<eos>")


def llama() -> LlamaForCausalLM:
    return LlamaForCausalLM(
        LlamaConfig(
            vocab_size=VOCAB,
            hidden_size=WIDTH,
            intermediate_size=176,
            num_hidden_layers=LAYERS,
            num_attention_heads=HEADS,
            max_position_embeddings=PROMPT_LENGTH + NEW_TOKENS,
            bos_token_id=None,
            eos_token_id=None,
        )
    )


def size(model: nn.Module) -> int:
    return sum(weight.numel() for weight in model.parameters())


def contest(folder: Path, device: torch.device) -> Contest:
    theirs = llama()
    theirs.save_pretrained(folder)  # TRL loads its reference model by path
    conditions = {
        "parameters": {"ours": size(EvenTokens([]).make_policy(device)), "trl": size(theirs)},
        "responses": SETTINGS.prompts * SETTINGS.group_size,
        "beta": SETTINGS.beta,
        "precision": "float32",
    }
    ours, trl = partial(run_ours, device), partial(run_trl, folder, device)
    return Contest(ours, trl, conditions, steps=30, rounds=7, warm_up=3)
