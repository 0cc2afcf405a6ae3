import numpy as np

from grpo_helpers.exercises.kit import (
    Check,
    Edit,
    Exercise,
    Mistake,
    after,
    around,
    instead,
    swap,
    worked,
)
from grpo_helpers.exercises.l02_kl_estimators.shared import (
    CHECKS,
    LAYOUT,
    case,
    formula,
    shared_mistakes,
    vectors,
)
from grpo_helpers.reference.kl import kl_k3

EXAMPLE = worked((case([-1, -2, -0.5], [-1, -1.5, -1]), [0, 0.14872127, 0.10653066]))
VALUES = Check("gives exp(d) - d - 1, where d = ref_logp - logp", vectors)


def _probabilities_divided(eps: float) -> Edit:
    return instead(lambda logp, ref: np.exp(ref) / (np.exp(logp) + eps) - (ref - logp) - 1)


EXERCISE = Exercise(
    __file__,
    kl_k3,
    [EXAMPLE, VALUES, *CHECKS],
    [
        Mistake("flipped", VALUES, around(lambda fn, a: fn(a["ref_logp"], a["logp"]))),
        Mistake(
            "signs_disagree",
            VALUES,
            formula(lambda d: np.expm1(d) + d),
            swap(control_variate=lambda d: np.expm1(-d)),
            swap(control_variate=lambda d: -np.expm1(d)),
        ),
        Mistake("no_minus_one", VALUES, after(lambda k: k + 1), after(lambda k: k + 2)),
        Mistake("minus_one_twice", VALUES, after(lambda k: k - 1)),
        Mistake("control_variate_alone", VALUES, formula(np.expm1)),
        Mistake("negated", VALUES, after(np.negative)),
        Mistake("halved", VALUES, after(lambda k: k / 2)),
        Mistake(
            "other_power",
            VALUES,
            swap(control_variate=lambda d: 2**d - 1),
            swap(control_variate=lambda d: 10**d - 1),
            formula(lambda d: np.expm1(d) - d / np.log(2)),
            formula(lambda d: np.expm1(d) - d / np.log(10)),
            after(lambda k: k / np.log(2)),
        ),
        Mistake(
            "absolute_gap",
            VALUES,
            swap(log_ratio=lambda logp, ref_logp: abs(ref_logp - logp)),
            swap(log_ratio=lambda logp, ref_logp: -abs(ref_logp - logp)),
        ),
        Mistake(
            "missing_brackets",
            VALUES,
            instead(lambda logp, ref_logp: np.exp(ref_logp - logp) - ref_logp - logp - 1),
            formula(lambda d: np.exp(d - 1) - d),
        ),
        Mistake(
            "times_ratio",
            VALUES,
            formula(lambda d: np.exp(d) * d - np.expm1(d)),
            formula(lambda d: np.exp(-d) * -d - np.expm1(-d)),
        ),
        Mistake("is_k1", VALUES, formula(np.negative)),
        Mistake("is_k2", VALUES, formula(lambda d: d**2 / 2)),
        *shared_mistakes(
            VALUES,
            signs=[1],
            leaving_logs=(_probabilities_divided(0),),
            guarded=[_probabilities_divided(eps) for eps in (1e-8, 1e-12, 1e-300)],
        ),
    ],
    imports="import numpy as np",
    layout=LAYOUT,
)
