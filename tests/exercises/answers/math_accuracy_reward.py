from grpo_helpers.reference.rewards import extract_answer
from grpo_helpers.verifiers import math_equal


def right_early_return(completion, answer):
    got = extract_answer(completion)
    if not got:
        return 0.0
    return 1.0 if math_equal(got, answer) else 0.0


def right_shortcut(text, truth):
    got = extract_answer(text)
    return float((truth.isdigit() and got == truth) or math_equal(candidate=got, truth=truth))


def wrong_same_text_is_enough(text, truth):
    got = extract_answer(text)
    return float(got == truth or math_equal(got, truth))


def wrong_hides_bad_truth(completion, answer):
    try:
        return float(math_equal(extract_answer(completion), answer))
    except Exception:
        return 0.0


def wrong_compares_strings(completion, answer):
    return float(extract_answer(completion) == answer)


def wrong_looks_for_the_truth(completion, answer):
    return float(answer in (extract_answer(completion) or ""))


def wrong_not_a_float(completion, answer):
    return math_equal(extract_answer(completion), answer)


def wrong_unknown(completion, answer):
    return 1.0
