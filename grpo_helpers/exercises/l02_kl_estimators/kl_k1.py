import numpy as np

from grpo_helpers.exercises.kit import Check, Exercise, Mistake, after, worked
from grpo_helpers.exercises.l02_kl_estimators.shared import (
    CHECKS,
    LAYOUT,
    case,
    formula,
    shared_mistakes,
    vectors,
)
from grpo_helpers.reference.kl import kl_k1

EXAMPLE = worked((case([-1, -2, -0.5], [-1, -1.5, -1]), [0, -0.5, 0.5]))
VALUES = Check("gives -d, where d = ref_logp - logp", vectors)

EXERCISE = Exercise(
    __file__,
    kl_k1,
    [EXAMPLE, VALUES, *CHECKS],
    [
        Mistake("flipped", VALUES, after(np.negative)),
        Mistake("absolute", VALUES, after(np.abs)),
        Mistake("cut_at_zero", VALUES, after(lambda k: np.maximum(k, 0))),
        Mistake("ratio", VALUES, after(np.exp), formula(np.exp)),
        Mistake("is_k2", VALUES, formula(lambda d: d**2 / 2)),
        Mistake("is_k3", VALUES, formula(lambda d: np.expm1(d) - d)),
        *shared_mistakes(VALUES),
    ],
    imports="import numpy as np",
    layout=LAYOUT,
)
