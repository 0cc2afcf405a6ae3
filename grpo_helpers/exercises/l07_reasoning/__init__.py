TITLE = "Reasoning from reward alone"
EXERCISES = ("pass_at_k", "gae_advantages", "dpo_loss")
