from grpo_helpers.exercises.kit import (
    Check,
    Edit,
    Exercise,
    Fn,
    Layout,
    Mistake,
    instead,
    kind,
    worked,
)
from grpo_helpers.exercises.l06_rewards.texts import (
    BROKEN_VERIFIER,
    UNREADABLE_TRUTH,
    asked,
    filled,
    on_texts,
    swallowing,
)
from grpo_helpers.reference.rewards import (
    combined_reward,
    format_compliance_reward,
    math_accuracy_reward,
)
from grpo_helpers.verifiers import VerifierError

THINK = "<think>$m+1</think>"

SUM = on_texts(
    "adds the accuracy and format rewards",
    asked(THINK + "<answer>$n</answer>"),
    asked(THINK + "<answer>$n.0</answer>"),
    asked("It is $n."),
    asked(THINK + "<answer>$n</answer> Done."),
    asked("<answer>$m</answer>" + THINK + "<answer>$n</answer>"),
)
UNTIDY = on_texts(
    "pays for accuracy when the format is imperfect",
    asked("<answer>$n</answer>"),
    asked("<answer>$n</answer>" + THINK),
    asked("$m</think><answer>$n</answer>"),
    asked("In <answer> tags: <answer>$n</answer>"),
)
WRONG = on_texts(
    "pays for format when the answer is wrong or missing",
    asked(THINK + "<answer>$m</answer>"),
    asked("<answer>$m or $n</answer>"),
    asked(THINK),
    asked(THINK + "<ANSWER>$n</ANSWER>"),
    part="edges",
)
FLOAT = Check(
    "returns a float", lambda rng: filled(rng, asked("<answer>$n</answer>"), asked("$n")), kind
)


def joining(join: Fn) -> Edit:
    """`join(accuracy, format)` takes the place of the sum."""
    return instead(lambda c, a: join(math_accuracy_reward(c, a), format_compliance_reward(c)))


EXERCISE = Exercise(
    __file__,
    combined_reward,
    [
        worked(
            (asked("<think>3+4</think><answer>7</answer>", "7"), 1.2),
            (asked("<answer>7</answer>", "7"), 1.1),
            (asked("<think>3+4</think><answer>8</answer>", "7"), 0.2),
        ),
        *(SUM, UNTIDY, FLOAT, WRONG, UNREADABLE_TRUTH, BROKEN_VERIFIER),
    ],
    [
        Mistake("capped", SUM, joining(lambda a, f: min(a + f, 1.0))),
        Mistake("accuracy_only", SUM, joining(lambda a, f: a)),
        Mistake(
            "arguments_swapped",
            SUM,
            instead(lambda c, a: math_accuracy_reward(a, c) + format_compliance_reward(c)),
        ),
        Mistake("format_only", SUM, joining(lambda a, f: f)),
        Mistake("product", SUM, joining(lambda a, f: a * f)),
        Mistake(
            "rescaled", SUM, joining(lambda a, f: (a + f) / 2), joining(lambda a, f: (a + f) / 1.2)
        ),
        Mistake(
            "weighted_again",
            SUM,
            joining(lambda a, f: a + 0.2 * f),
            joining(lambda a, f: 0.8 * a + 0.2 * f),
        ),
        Mistake("both_parts", FLOAT, joining(lambda a, f: (a, f))),
        Mistake(
            "accuracy_needs_format",
            UNTIDY,
            joining(lambda a, f: a * (f == 0.2) + f),
            joining(lambda a, f: (a + f) * (f == 0.2)),
        ),
        Mistake("format_needs_accuracy", WRONG, joining(lambda a, f: a * (a + f))),
        Mistake("hides_errors", UNREADABLE_TRUTH, swallowing(Exception), swallowing(ValueError)),
        Mistake("hides_broken_verifier", BROKEN_VERIFIER, swallowing(VerifierError)),
    ],
    imports="from grpo_helpers.reference.rewards import "
    "format_compliance_reward, math_accuracy_reward",
    builds_on=[math_accuracy_reward, format_compliance_reward],
    layout=Layout(texts=["completion"]),
    search_budget=400,
)
