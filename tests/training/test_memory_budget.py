import pytest

from grpo_helpers.training.analysis.memory_budget import Setup, gigabytes


def weights(method, setup):
    return list(gigabytes(method, setup).values())[:4]


def test_full_training_of_a_billion_weights():
    setup = Setup(1e9, bits=16, reward_model=True)
    assert weights("PPO", setup) == [16, 16, 2, 2]
    assert weights("GRPO", setup) == [16, 0, 2, 2]
    assert weights("DPO", setup) == [16, 0, 2, 0]


def test_lora_trains_a_hundredth_and_needs_no_separate_reference():
    assert weights("PPO", Setup(1e9, bits=4, lora=True)) == pytest.approx([0.66, 0.66, 0, 0])


def test_the_written_questions_model_fits_with_grpo_and_not_with_ppo():
    grpo, ppo = (sum(gigabytes(method, Setup(0.5e9)).values()) for method in ("GRPO", "PPO"))
    assert grpo == pytest.approx(10, abs=0.5)
    assert ppo == pytest.approx(grpo + 8)


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="PPO, GRPO, DPO"):
        gigabytes("ppo", Setup(1e9))
