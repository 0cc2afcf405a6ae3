TITLE = "Training a policy"
EXERCISES = ("completion_mask", "token_logprobs", "grpo_step")
