import numpy as np

from grpo_helpers.exercises.kit import (
    Check,
    Exercise,
    Mistake,
    after,
    changed_inputs,
    kind,
    realistic,
    swap,
    worked,
)
from grpo_helpers.exercises.l03_clipped_objective import batches, formula
from grpo_helpers.reference.objective import grpo_objective

CLAUSES = formula.clauses(Check)
PADDING = Check("ignores what lies under the mask", batches.huge_padding, part="edges")
KIND = Check("returns a Python float", batches.default_options, kind)
UNTOUCHED = Check("leaves its inputs unchanged", batches.averaging, changed_inputs)


def _indexed_by_mask(terms: np.ndarray, mask: np.ndarray) -> float:
    return float(np.mean([row[keep].mean() for row, keep in zip(terms, mask, strict=True)]))


LAYOUT = batches.layout(empty_rows=False)
REALISTIC = realistic(LAYOUT, lambda rng: [batches.random(rng, 3, 4, beta=0.5)])

EXERCISE = Exercise(
    __file__,
    grpo_objective,
    [worked(*batches.EXAMPLES), *CLAUSES.all(), PADDING, REALISTIC, KIND, UNTOUCHED],
    [
        *formula.formula_mistakes(CLAUSES),
        Mistake("negated", CLAUSES.penalty, after(lambda objective: -objective)),
        Mistake("multiplied_by_mask", PADDING, formula.multiplied_by_mask(), sole=True),
        Mistake(
            "mask_as_index", CLAUSES.masks, swap(response_mean=_indexed_by_mask) + formula.UNMASKED
        ),
        Mistake(
            "not_a_float", KIND, after(np.array), after(np.float32), after(np.atleast_1d), sole=True
        ),
        Mistake("in_place", UNTOUCHED, formula.overwrites("logp"), sole=True),
    ],
    imports="import numpy as np",
    layout=LAYOUT,
)
