"""A program written against release 0.1.0. It prints a short seeded run of every task as JSON."""

import json
import sys
from dataclasses import replace

from grpo_helpers.training.abc_task import Abc
from grpo_helpers.training.bandit_tasks import ManyAnswers, MixedBag, TugOfWar
from grpo_helpers.training.comparison import LEARNING_RATES, Comparison
from grpo_helpers.training.held_out import examine
from grpo_helpers.training.llm.loop import LlmTrainer
from grpo_helpers.training.llm.model import load
from grpo_helpers.training.llm.problems import Problem, Problems
from grpo_helpers.training.llm.settings import LlmParts, LlmSettings
from grpo_helpers.training.loop import train
from grpo_helpers.training.phrasing_task import Phrasing
from grpo_helpers.training.rambling_task import Rambling
from grpo_helpers.training.sums_task import Sums
from grpo_helpers.training.table_task import over_seeds
from grpo_helpers.training.variants import VARIANTS

from grpo_helpers.exercises.l09_debugging import caseload
from grpo_helpers.training import reasoning_task

runs = {}
for variant in ("grpo", "dr_grpo", "dapo", "gspo"):
    for task in Abc(), Sums(), Phrasing():
        runs[f"{task.name} {variant}"] = train(task, variant=variant, steps=4, device="cpu").metrics
    for task in Rambling(), TugOfWar(), MixedBag(), ManyAnswers():
        runs[f"{task.name} {variant}"] = over_seeds(task, None, 1, variant=variant, steps=4)[
            0
        ].metrics

reasoning_task.PRESETS["small"] = replace(reasoning_task.PRESETS["small"], warm_limit=40)
task = reasoning_task.Reasoning()
base = task.base_model(0, "cpu")
runs["exam"] = [examine(task, base, 50, 2, slip).summary() for slip in (False, True)]
for method in LEARNING_RATES:
    runs[method] = (
        Comparison(task).train(Comparison(task).parts_for(method, base), base, steps=3).metrics
    )
for number in range(1, 5):
    runs[f"practice case {number}"] = caseload.practice_case(number).run().metrics

problems = Problems([Problem(prompt, "7") for prompt in ("1 + 6", "3 + 4", "7")], [], "123")
parts = LlmParts(reward_fn=lambda text, answer: text.count(answer) / 8)
for variant in ("grpo", "dr_grpo", "gspo"):
    sizes = {"steps": 3, "updates": 2, "lora_layers": 2, "max_new_tokens": 8, "top_p": 0.9}
    settings = LlmSettings(model=sys.argv[1], micro_batch_size=5, **sizes, **VARIANTS[variant])
    trainer = LlmTrainer(load(settings, "cpu"), problems, settings, parts)
    trainer.train()
    runs[f"llm {variant}"] = trainer.metrics
print(json.dumps(runs))
