"""The import paths of release 0.1, which notebooks and saved answers still use."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = "grpo_helpers.training"
MOVED = {
    "abc_task": [".tasks.abc"],
    "bandit_tasks": [".tasks.bandits"],
    "comparison": [".methods.comparison"],
    "digit_sums": [".tasks.digit_sums"],
    "enumeration": [".analysis.enumeration"],
    "held_out": [".tasks.reasoning_exam"],
    "llm": [],
    "llm.checkpoint": [".checkpoint"],
    "llm.errors": [".errors"],
    "llm.evaluation": [".tasks.chat_evaluation", ".tasks.chat"],
    "llm.files": ["..datasets.files"],
    "llm.in_trl": [".trl.config"],
    "llm.loop": [".fine_tuning"],
    "llm.model": [".policies.pretrained"],
    "llm.parity": [".trl.parity"],
    "llm.problems": ["..datasets.problems"],
    "llm.settings": [".settings"],
    "llm.tiny": [".policies.tiny"],
    "loop": [".trainer"],
    "memory_budget": [".analysis.memory_budget"],
    "peak_memory": [".analysis.peak_memory"],
    "phrasing_task": [".tasks.phrasing"],
    "policy": [".policies.base"],
    "ppo": [".methods.ppo"],
    "preferences": [".methods.dpo"],
    "rambling_task": [".tasks.rambling"],
    "reasoning_task": [".tasks.reasoning"],
    "sampling": [".samplers"],
    "sums_task": [".tasks.sums"],
    "table_task": [".tasks.tables"],
    "transformer": [".policies.transformer"],
    "variants": [".objectives"],
    "warm_start": [".tasks.warm_start"],
}
"""Each old module, and where its names are now. With one successor, it is that very module."""


class _Redirect(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        old = name.removeprefix(PACKAGE + ".")
        if old == name or old not in MOVED:
            return None
        return ModuleSpec(name, self, loader_state=MOVED[old], is_package=not MOVED[old])

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        homes = [import_module(home, PACKAGE) for home in module.__spec__.loader_state]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]
        for home in homes:
            vars(module).update({k: v for k, v in vars(home).items() if k[0] != "_"})


def install() -> None:
    sys.meta_path.insert(0, _Redirect())
