"""PPO and DPO as steps of the trainer, and their comparison with GRPO."""
