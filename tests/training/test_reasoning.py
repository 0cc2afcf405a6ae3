"""What lesson 07 says of its runs, on its own seed. benchmarks/reasoning.py runs ten."""

import numpy as np
import pytest

from grpo_helpers.reference.pass_rates import pass_at_k
from grpo_helpers.training.methods.comparison import LEARNING_RATES, Comparison
from grpo_helpers.training.tasks.reasoning import Reasoning
from grpo_helpers.training.tasks.reasoning_exam import examine
from grpo_helpers.training.trainer import train

TASK = Reasoning()


@pytest.fixture(scope="module")
def base():
    return TASK.base_model(0, "cpu")


@pytest.fixture(scope="module")
def trained(base):
    return train(TASK, policy=base, device="cpu").policy


@pytest.fixture(scope="module")
def results(base):
    return {method: Comparison(TASK).run(method, base) for method in LEARNING_RATES}


@pytest.mark.parametrize("options", [{"preset": "huge"}, {"working": 1.5}, {"working": np.nan}])
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Reasoning(**options)


@pytest.mark.slow
def test_accuracy_and_length_grow_mostly_by_a_change_of_habit(base, trained):
    before, after = examine(TASK, base), examine(TASK, trained)
    assert before.right.mean() < 0.3 and after.right.mean() >= 0.9
    assert after.lengths.mean() >= 1.5 * before.lengths.mean()
    assert before.working.mean() == pytest.approx(0.1, abs=0.04)
    assert before.right[~before.working].mean() == pytest.approx(0.1, abs=0.04)
    old_skill, gain = before.right[before.working].mean(), after.right.mean() - before.right.mean()
    assert 0.55 < (old_skill - before.right.mean()) / gain < 0.95


@pytest.mark.slow
def test_a_planted_slip_is_carried_to_the_answer(trained):
    exam = examine(TASK, trained, slip=True)
    assert (exam.answers == (exam.truths + 1) % 10).mean() > 0.85
    assert exam.right.mean() < 0.05


@pytest.mark.slow
def test_the_base_model_can_already_solve_most_prompts(base):
    sound = examine(TASK, base, prompts=100, tries=64).sound
    assert pass_at_k(sound, 1) < 0.15 and pass_at_k(sound, 64) > 0.7


@pytest.mark.slow
def test_the_control_stays_at_chance_and_passes_at_large_k_by_guessing():
    task = Reasoning(working=0.0)
    run = train(task, device="cpu")
    exam = examine(task, run.policy, prompts=100, tries=64)
    assert exam.right.mean() < 0.15 and exam.lengths.mean() < 3.1
    assert run["no_signal"].mean() < 0.5
    assert pass_at_k(exam.right, 64) > 0.9 and pass_at_k(exam.sound, 64) == 0


@pytest.mark.slow
def test_on_one_budget_the_method_with_stale_samples_comes_last(results):
    assert {max(result.curve) for result in results.values()} == {6400}
    assert all(result.length > 6 for result in results.values())
    fresh = [result.accuracy for method, result in results.items() if method != "DPO"]
    assert min(fresh) > 0.83
    assert 0.5 < results["DPO"].accuracy < min(fresh) - 0.03
    assert results["DPO"].run.final("rejected") < results["DPO"].run.final("chosen") < 0


@pytest.mark.slow
def test_rloo_catches_up_when_its_kl_weight_is_scaled_like_its_advantages(base, results):
    freer = Comparison(TASK).run("RLOO", base, beta=0.04 / 3)
    assert freer.accuracy > max(results["RLOO"].accuracy, results["GRPO"].accuracy - 0.03)


@pytest.mark.slow
def test_the_critic_learns_what_a_style_is_worth_but_misses_a_slip(base, trained, results):
    def value(exam, rows):
        ppo = results["PPO"].parts.step_fn
        return ppo.values(exam.prompts, exam.tokens)[rows[:, 0], 1:3].mean(0).tolist()

    before, tampered = examine(TASK, base), examine(TASK, trained, slip=True)
    assert value(before, ~before.working)[0] < 0.4
    assert value(tampered, tampered.working)[1] > 0.8


@pytest.mark.slow
def test_a_critic_costs_memory(base):
    race = Comparison(TASK)
    weights = sum(weight.nbytes for weight in base.parameters()) / 1e6
    assert race.megabytes("PPO", base) >= race.megabytes("GRPO", base) + 2 * weights
