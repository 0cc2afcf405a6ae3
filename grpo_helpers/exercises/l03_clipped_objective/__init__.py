TITLE = "The clipped objective"
EXERCISES = ("clipped_surrogate", "grpo_objective", "grpo_loss")
