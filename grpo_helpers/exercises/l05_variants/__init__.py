TITLE = "Dr. GRPO, DAPO and GSPO"
EXERCISES = (
    "aggregate_loss",
    "decoupled_surrogate",
    "informative_groups",
    "overlong_penalty",
    "sequence_ratio",
)
