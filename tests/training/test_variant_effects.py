"""Each effect that lesson 05 claims of a run, on the mean over ten seeds, with its settings."""

import numpy as np
import pytest

from grpo_helpers.training.tasks.bandits import ManyAnswers, MixedBag, TugOfWar, side_by_side
from grpo_helpers.training.tasks.rambling import Rambling
from grpo_helpers.training.tasks.tables import over_seeds
from grpo_helpers.views.variants import at_samples

pytestmark = pytest.mark.slow


def mean(runs, metric):
    assert len(runs) == 10
    return np.mean([run[metric] for run in runs], axis=0)


def test_grpo_lengthens_wrong_answers_and_shortens_right_ones():
    runs = over_seeds(Rambling())
    assert mean(runs, "wrong_length")[-1] == pytest.approx(4 * 6, rel=0.1)
    assert mean(runs, "right_length")[-1] < 2.6
    assert mean(runs, "accuracy")[-1] == pytest.approx(0.86, abs=0.03)


@pytest.mark.parametrize(
    ("blind", "settings"),
    [(False, {"variant": "dr_grpo"}), (False, {"aggregation": "dapo"}), (True, {})],
    ids=["dr_grpo", "token mean", "grpo on a blind policy"],
)
def test_otherwise_lengths_stay_near_their_start(blind, settings):
    runs = over_seeds(Rambling(blind=blind), **settings)
    assert 4.5 < mean(runs, "wrong_length")[-1] < 9
    assert 4.5 < mean(runs, "right_length")[-1] < 9
    assert mean(runs, "accuracy")[-1] == pytest.approx(0.86, abs=0.03)


def test_the_std_lets_a_hard_prompt_outvote_a_larger_gain():
    scaled, unscaled = (over_seeds(TugOfWar(), scale_std=scale) for scale in (True, False))
    assert mean(scaled, "first")[-1] < 0.1 and mean(unscaled, "first")[-1] > 0.9
    assert mean(scaled, "accuracy")[-1] < 0.267 and mean(unscaled, "accuracy")[-1] > 0.283


def clipped(good=0.7, **settings):
    return side_by_side(ManyAnswers(good, runs=10), **settings)


def test_clip_higher_keeps_entropy_and_a_wider_range_on_both_sides_loses_it():
    plain, higher, wider = clipped(), clipped(clip_high=0.28), clipped(clip_eps=0.28)
    entropy = mean(plain, "entropy")
    assert entropy[-1] < 0.4 * entropy[0]
    assert mean(higher, "entropy")[-1] > 1.3 * entropy[-1]
    assert mean(wider, "entropy")[-1] < 0.85 * entropy[-1]
    assert 0.003 < mean(plain, "accuracy")[-1] - mean(higher, "accuracy")[-1] < 0.015


@pytest.mark.parametrize(
    ("condition", "tolerance"), [({"updates": 1}, 0), ({"good": 1.0}, 0.02)], ids=str
)
def test_clip_higher_needs_several_updates_and_rare_tokens_that_reach_it(condition, tolerance):
    plain, higher = (mean(clipped(clip_high=c, **condition), "entropy") for c in (0.2, 0.28))
    assert higher[-1] == pytest.approx(plain[-1], rel=tolerance)


def test_dynamic_sampling_gains_for_each_step_and_not_for_each_sample():
    plain = over_seeds(MixedBag(), steps=100)
    dynamic = over_seeds(MixedBag(), steps=40, resample=7)
    idle = mean(plain, "no_signal")
    assert idle[:10].mean() == pytest.approx(0.5, abs=0.07)
    assert idle[-10:].mean() == pytest.approx(0.75, abs=0.07)
    budget = np.linspace(500, 5500, 21)
    assert min(run["samples"][-1] for run in dynamic) > budget[-1]
    assert at_samples(dynamic, "no_signal", budget).mean() < 0.06
    assert mean(dynamic, "accuracy")[39] > mean(plain, "accuracy")[39] + 0.1
    gap = at_samples(dynamic, "accuracy", budget) - at_samples(plain, "accuracy", budget)
    assert np.abs(gap.mean(0)).max() < 0.02


def test_the_overlong_penalty_works_by_token_and_loses_by_response():
    def talkative(**settings):
        return over_seeds(Rambling(go_on=0.96), steps=50, **settings)

    assert mean(talkative(aggregation="dapo"), "cut_off")[-1] > 0.2
    by_token = talkative(aggregation="dapo", overlong=0.25)
    assert mean(by_token, "cut_off")[-1] < 0.03
    assert mean(by_token, "right_length")[-1] < 8
    by_response = mean(talkative(overlong=0.25), "cut_off")
    assert 15 <= by_response.argmin() <= 25
    assert by_response[-1] > 1.3 * by_response[0]


def test_gspo_shares_the_length_bias_and_its_narrow_range_slows_a_small_policy():
    grpo, dapo, gspo = (
        over_seeds(Rambling(), variant=variant, steps=50, updates=2, lr=0.03)
        for variant in ("grpo", "dapo", "gspo")
    )
    assert mean(gspo, "wrong_length")[-1] > 15 and mean(dapo, "wrong_length")[-1] < 9
    assert mean(gspo, "clipfrac").mean() > 0.6
    assert mean(gspo, "accuracy")[-1] < mean(grpo, "accuracy")[-1] - 0.04
