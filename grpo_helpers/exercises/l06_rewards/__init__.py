"""Lesson 06: rewards and reward hacking."""

TITLE = "Rewards and reward hacking"
EXERCISES = (
    "blind_baseline",
    "extract_answer",
    "math_accuracy_reward",
    "format_compliance_reward",
    "combined_reward",
    "code_execution_reward",
)
