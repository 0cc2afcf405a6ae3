import numpy as np

from grpo_helpers.exercises.kit import Check, Exercise, Mistake, after, instead, worked
from grpo_helpers.exercises.l02_kl_estimators.shared import (
    CHECKS,
    LAYOUT,
    case,
    formula,
    shared_mistakes,
    vectors,
)
from grpo_helpers.reference.kl import kl_k2

EXAMPLE = worked((case([-1, -2, -0.5], [-1, -1.5, -3.5]), [0, 0.125, 4.5]))
VALUES = Check("gives d² / 2, where d = ref_logp - logp", vectors)

EXERCISE = Exercise(
    __file__,
    kl_k2,
    [EXAMPLE, VALUES, *CHECKS],
    [
        Mistake("no_half", VALUES, after(lambda k: 2 * k)),
        Mistake("half_squared", VALUES, after(lambda k: k / 2)),
        Mistake(
            "not_squared",
            VALUES,
            formula(lambda d: d / 2),
            formula(lambda d: -d / 2),
            formula(lambda d: abs(d) / 2),
            formula(np.abs),
            formula(lambda d: d),
        ),
        Mistake(
            "squares_subtracted",
            VALUES,
            instead(lambda logp, ref_logp: (ref_logp**2 - logp**2) / 2),
            instead(lambda logp, ref_logp: (logp**2 - ref_logp**2) / 2),
            instead(lambda logp, ref_logp: (ref_logp - logp**2) / 2),
            instead(lambda logp, ref_logp: ref_logp - logp**2 / 2),
        ),
        Mistake(
            "signed",
            VALUES,
            after(np.negative),
            formula(lambda d: d * abs(d) / 2),
            formula(lambda d: -d * abs(d) / 2),
        ),
        Mistake(
            "ratio_squared",
            VALUES,
            formula(lambda d: np.expm1(d) ** 2 / 2),
            formula(lambda d: np.expm1(-d) ** 2 / 2),
            formula(lambda d: np.exp(d) ** 2 / 2),
        ),
        Mistake("floor_division", VALUES, after(np.floor)),
        Mistake("is_k1", VALUES, formula(np.negative)),
        Mistake("is_k3", VALUES, formula(lambda d: np.expm1(d) - d)),
        *shared_mistakes(VALUES),
    ],
    imports="import numpy as np",
    layout=LAYOUT,
)
