from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from torch import Tensor

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Exercise,
    Layout,
    Mistake,
    Rng,
    before,
    changed_inputs,
    instead,
    swap,
    worked,
)
from grpo_helpers.exercises.l05_variants import shared
from grpo_helpers.exercises.tensors import tensor
from grpo_helpers.reference.nucleus import top_p_filter
from grpo_helpers.reference.off_policy import ROUNDING, agree, gap_cause, one_sided

NOISE, CLEAR = ROUNDING * 0.9, ROUNDING * 1.5
"""Every step of a case is within the first or passes the second, so no gap decides by a tie."""
TOKENS, VOCABULARY = 24, 12


def run(rows: Any) -> Case:
    return {"gaps": tensor(rows)}


def sampled_gaps(rng: Rng, logits: Tensor, sampler_probs: Tensor) -> np.ndarray:
    """The gap of one token drawn from each row of sampler_probs [tokens, V]."""
    tokens = (sampler_probs.cumsum(1)[:, :-1] < tensor(rng.random((len(logits), 1)))).sum(1)
    gaps = (logits.log_softmax(1) - sampler_probs.log()).gather(1, tokens[:, None])
    return gaps[:, 0].numpy()


def perturbed(rng: Rng, size: float) -> np.ndarray:
    """One step of a sampler whose logits are off by about `size`."""
    while True:
        logits = tensor(rng.normal(0, 2, (TOKENS, VOCABULARY)))
        off = logits + tensor(rng.normal(0, size, logits.shape))
        gaps = sampled_gaps(rng, logits, off.softmax(1))
        if not size or min((gaps > CLEAR).sum(), (gaps < -CLEAR).sum()) >= TOKENS // 4:
            return gaps


def filtered(rng: Rng, top_p: float) -> np.ndarray:
    """One step of a sampler that reports its probabilities after top-p."""
    logits = tensor(rng.normal(0, 2, (TOKENS, VOCABULARY)))
    gaps = sampled_gaps(rng, logits, top_p_filter(logits.softmax(1), top_p))
    gaps[rng.permutation(TOKENS)[:4]] = 0  # where the filter removed nothing
    return gaps


def rounded(rng: Rng, rows: Any) -> Case:
    return run(np.array(rows) + rng.uniform(-NOISE / 2, NOISE / 2, np.shape(rows)))


def by_size(rng: Rng, *sizes: float) -> Case:
    return rounded(rng, [perturbed(rng, size) for size in sizes])


def sparse(*gaps: float) -> Case:
    """Each step has only these, and a mean size that is less than rounding."""
    return run([[*gaps, *[0] * round(sum(map(abs, gaps)) / (0.7 * ROUNDING))]] * 2)


def nothing(rng: Rng) -> Iterator[Case]:
    yield run([[0, 0, 0, 0], [0, 0, 0, 0]])
    yield run([[2e-6, -1e-6, 0, 1e-6], [-3e-6, 0, 1e-6, 2e-6]])
    yield by_size(rng, 0, 0, 0, 0)
    yield rounded(rng, np.zeros((40, 200)))
    yield run([[8e-5, -8e-5, 0, 0], [0, 0, -8e-5, 8e-5]])


def precision(rng: Rng) -> Iterator[Case]:
    yield run([[0.02, -0.02, 0.01, -0.01], [0.03, -0.03, 0, 0]])
    yield run([[0, 0.01, -0.05, -0.02], [-0.2, 0.1, -0.3, 0]])
    yield run([[0.01, -0.02, -0.01, -0.03, -0.01, -0.02]] * 2)
    for sizes in ([0.01] * 4, [1.0] * 3, [0.01, 0.03, 0.1, 0.3]):
        yield by_size(rng, *sizes)
    yield sparse(2e-4, -2e-4)
    yield sparse(0.002, -0.002)


def lag(rng: Rng) -> Iterator[Case]:
    yield run([[0, 0, 0, 0], [0.2, -0.1, 0.1, -0.2]])
    yield run([[1e-6, -2e-6, 0, 1e-6], [0.01, -0.03, -0.02, 0], [0, 0, 0, 0]])
    yield by_size(rng, 0, 0, 0, 0.2)  # The first updates changed nothing, as in a warm-up.
    for sizes in ([0.01, 0.01], [0.3, 0.6, 1.0, 1.0], [0.5, 0.1, 0.01]):
        yield by_size(rng, 0, *sizes)


def top_p(rng: Rng) -> Iterator[Case]:
    yield run([[-0.05, -0.02, -0.04, -0.01], [-0.03, -0.05, -0.01, -0.02]])
    yield run([[-0.05, 0, 0, 1e-6], [2e-6, -0.03, 0, 0]])
    for p in (0.99, 0.9, 0.5):
        yield rounded(rng, [filtered(rng, p) for _ in range(3)])
    yield sparse(-2e-4)


def each_cause(rng: Rng) -> Iterator[Case]:
    for cases in (nothing, precision, lag, top_p):
        yield list(cases(rng))[2]


EXAMPLES = worked(
    (run([[0, 1e-6, 0, -2e-6], [0, 0, -1e-6, 0]]), "nothing"),
    (run([[0.02, -0.01, 0, -0.03], [-0.02, 0.01, 0.02, 0]]), "precision"),
    (run([[0, 1e-6, 0, -2e-6], [-0.02, 0.01, 0.02, 0]]), "lag"),
    (run([[-0.02, -0.01, 0, -0.03], [-0.02, 1e-6, -0.04, 0]]), "top_p"),
)
NOTHING = Check('says "nothing" when only rounding parts the two', nothing)
PRECISION = Check('says "precision" for a coarser sampler, slightly off or far off', precision)
LAG = Check('says "lag" for a stale sampler, however its gaps develop', lag)
TOP_P = Check('says "top_p" for a filter, mild or harsh', top_p)
UNTOUCHED = Check("leaves its input unchanged", each_cause, changed_inputs)


def _lag_before_top_p(gaps: Tensor) -> str:
    return "lag" if agree(gaps[0]) else "top_p" if one_sided(gaps) else "precision"


def _top_p_before_nothing(gaps: Tensor) -> str:
    return "top_p" if one_sided(gaps) else "lag" if agree(gaps[0]) else "precision"


def _mean_after_lag(gaps: Tensor) -> str:
    if agree(gaps[0]):
        return "nothing" if agree(gaps) else "lag"
    return "top_p" if gaps.mean() < -ROUNDING else "precision"


def _test(holds: Callable[[Tensor], Tensor]) -> Callable[[Tensor], bool]:
    return lambda gaps: bool(holds(gaps))


def _grows(factor: float) -> Callable[[Tensor], bool]:
    return _test(lambda gaps: gaps[-1].abs().mean() > factor * gaps[0].abs().mean())


def _allowed(case: Case) -> bool:
    """Whether the gaps are plainly those of one cause."""
    gaps = case["gaps"]
    if gaps.shape[0] < 2 or gaps.shape[1] < 4:
        return False
    quiet, below = np.abs(gaps).max(1) < NOISE, gaps.min(1) < -CLEAR
    both = below & (gaps.max(1) > CLEAR)
    stale = quiet[0] and both.any() and (quiet | both).all()
    return bool(quiet.all() or both.all() or stale or (below.all() and gaps.max() < NOISE))


EXERCISE = Exercise(
    __file__,
    gap_cause,
    [EXAMPLES, NOTHING, PRECISION, LAG, TOP_P, UNTOUCHED],
    [
        Mistake("exact_zero", NOTHING, swap(agree=_test(lambda g: (g == 0).all()))),
        Mistake("signs_cancel", PRECISION, swap(agree=_test(lambda g: g.mean().abs() < ROUNDING))),
        Mistake("no_abs", TOP_P, swap(agree=_test(lambda g: g.max() < ROUNDING))),
        Mistake("too_tolerant", PRECISION, before(gaps=lambda gaps: gaps / 10)),
        Mistake("mean_size", PRECISION, swap(agree=_test(lambda g: g.abs().mean() < ROUNDING))),
        Mistake(
            "negative_mean",
            PRECISION,
            swap(one_sided=_test(lambda g: g.mean() < 0)),
            swap(one_sided=_test(lambda g: g.mean() < -ROUNDING)),
            swap(one_sided=_test(lambda g: g.mean() < ROUNDING)),
            instead(_mean_after_lag),
        ),
        Mistake(
            "strictly_negative",
            TOP_P,
            swap(one_sided=_test(lambda g: g.max() <= 0)),
            swap(one_sided=_test(lambda g: g.max() < 0)),
            swap(one_sided=_test(lambda g: g.max() < -ROUNDING)),
        ),
        Mistake("wrong_side", TOP_P, swap(one_sided=_test(lambda g: g.min() > -ROUNDING))),
        Mistake("growth_as_lag", PRECISION, *(swap(began_in_agreement=_grows(k)) for k in (1, 2))),
        Mistake("first_token", LAG, swap(began_in_agreement=lambda g: agree(g[:, 0]))),
        Mistake("first_step_only", LAG, swap(whole_run=lambda g: g[0])),
        Mistake("last_step_only", LAG, swap(whole_run=lambda g: g[-1])),
        Mistake(
            "nothing_too_late", NOTHING, instead(_lag_before_top_p), instead(_top_p_before_nothing)
        ),
        shared.writes_into("gaps", UNTOUCHED),
    ],
    layout=Layout({"gaps": "step token"}, _allowed),
)
