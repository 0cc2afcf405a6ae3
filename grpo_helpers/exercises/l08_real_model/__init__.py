TITLE = "A real model, and TRL"
EXERCISES = ("left_pad", "top_p_filter", "response_logprobs", "accumulate_gradients", "trl_config")
