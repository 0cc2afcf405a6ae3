TITLE = "Group advantages"
EXERCISES = ("group_advantages", "grpo_advantages", "rloo_advantages")
