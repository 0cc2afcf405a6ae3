"""What a policy is trained on: prompts, a reward and metrics."""
