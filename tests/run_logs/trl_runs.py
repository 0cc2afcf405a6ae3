"""Real runs of TRL's trainer on a tiny model: healthy ones, and ones with one planted fault."""

from dataclasses import dataclass, field

from grpo_helpers.training.policies.tiny import save_tiny_model
from grpo_helpers.training.trl.config import train_quietly


def low_digit(completions, **_):
    return [float(text[:1] in tuple("01234")) for text in completions]


def near_four(completion_ids, **_):
    return [1 / (1 + abs(len(ids) - 4)) for ids in completion_ids]


def short_and_low(completions, **_):
    return [
        low * (len(text) < 8) for low, text in zip(low_digit(completions), completions, strict=True)
    ]


def variety(completions, **_):
    return [len(set(text[:6])) / 6 for text in completions]


def longer(completion_ids, **_):
    return [len(ids) / 64 for ids in completion_ids]


def by_prompt(prompts, **_):
    return [int(prompt[0]) / 8 for prompt in prompts]


def boxed(completions, **_):
    return [float("\\boxed" in text) for text in completions]


def unparsed(completions, **_):
    return [None] * len(completions)


def judge(completions, trainer_state, **_):
    """Stands for a service that goes down, behind a handler that returns 0."""
    return variety(completions) if trainer_state.global_step < 20 else [0.0] * len(completions)


@dataclass(frozen=True)
class Case:
    alarm: str | None
    rewards: tuple = (low_digit, near_four)
    options: dict = field(default_factory=dict)
    may_follow: tuple = ()
    """Other alarms that the fault can truly cause."""


COLLAPSED = ("truncation", "growing_length", "no_signal", "reward_falls", "dead_reward")
DROPOUT = {"model_init_kwargs": {"attention_dropout": 0.5}, "num_iterations": 2}
CASES = {
    "healthy": Case(None),
    "healthy_zero_loss": Case(None, options={"loss_type": "grpo"}),
    "healthy_two_updates": Case(None, options={"num_iterations": 2, "beta": 0.04}),
    "healthy_solved": Case(None, (short_and_low,), {"learning_rate": 1e-2, "logging_steps": 2}),
    "truncation": Case("truncation", (low_digit,), {"max_completion_length": 3}),
    "no_signal": Case("no_signal", (by_prompt,)),
    "constant_reward": Case("dead_reward", (low_digit, near_four, boxed)),
    "missing_reward": Case("dead_reward", (low_digit, near_four, unparsed)),
    "reward_dies": Case("dead_reward", (low_digit, near_four, judge)),
    "entropy_collapse": Case(
        "entropy_collapse", options={"learning_rate": 0.2}, may_follow=COLLAPSED
    ),
    "growing_length": Case(
        "growing_length", (longer,), {"max_completion_length": 64}, ("truncation",)
    ),
    "dropout": Case("ratio_off", options=DROPOUT),
}


def run(case, folder, seed=0, steps=40):
    """Train, and return the path of the trainer_state.json that TRL writes."""
    import trl
    from datasets import Dataset

    options = {
        "per_device_train_batch_size": 32,
        "num_generations": 8,
        "max_completion_length": 24,
        "learning_rate": 3e-3,
        "lr_scheduler_type": "constant",
        "logging_steps": 1,
    }
    plain = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}
    config = trl.GRPOConfig(
        str(folder),
        max_steps=steps,
        seed=seed,
        disable_tqdm=True,
        **plain,
        **options | case.options,
    )
    trainer = trl.GRPOTrainer(
        model=save_tiny_model(folder / "model"),
        reward_funcs=list(case.rewards),
        args=config,
        train_dataset=Dataset.from_dict(
            {"prompt": [f"{a}+{b}" for a in range(9) for b in range(9)]}
        ),
    )
    train_quietly(trainer)
    trainer.save_state()
    return folder / "trainer_state.json"
