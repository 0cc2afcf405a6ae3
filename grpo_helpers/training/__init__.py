"""One trainer for every policy and task. Begin with `trainer.py`."""

from grpo_helpers.training import moved

moved.install()
