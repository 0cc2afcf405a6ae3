"""Each shortcut that makes the loop fast gives the numbers of the plain version."""

import pytest
import torch
from torch.testing import assert_close

from grpo_helpers.reference.tokens import completion_mask
from grpo_helpers.training import samplers
from grpo_helpers.training.device import pick_device, seeded
from grpo_helpers.training.policies.transformer import Transformer
from grpo_helpers.training.settings import Parts
from grpo_helpers.training.tasks.abc import Abc
from grpo_helpers.training.trainer import train
from tests.training.plain import PlainTransformer, plain_sample, plain_step

VOCAB, EOS, PROMPT, LIMIT = 6, 5, 3, 20


@pytest.fixture
def policy():
    with seeded(0):
        return Transformer(VOCAB, EOS, PROMPT, LIMIT, width=16, layers=2, heads=2).double()


def some_tokens(*shape):
    with seeded(1):
        return torch.randint(VOCAB, shape)


def assert_same_rollout(policy, group_size=8, temperature=1.0, prompts=4):
    prompts = some_tokens(prompts, PROMPT).to(policy.embed.weight.device)
    arguments = prompts, group_size, temperature, completion_mask
    with seeded(2, prompts.device):
        fast = samplers.sample(policy, *arguments)
    with seeded(2, prompts.device):
        plain = plain_sample(PlainTransformer(policy), *arguments)
    for name in ("prompts", "tokens", "mask", "entropy", "ended", "sampler_logp"):
        assert_close(getattr(fast, name), getattr(plain, name))
    return fast


@pytest.mark.parametrize("group_size, length", [(1, 5), (4, 1), (4, 2), (3, LIMIT)])
def test_one_pass_over_a_groups_prompt_gives_the_same_logits_and_gradients(
    policy, group_size, length
):
    prompts, tokens = some_tokens(2, PROMPT), some_tokens(2 * group_size, length)
    fast, plain = policy(prompts, tokens), PlainTransformer(policy)(prompts, tokens)
    assert_close(fast, plain)
    weights = list(policy.parameters())
    assert_close(*(torch.autograd.grad(x.sin().sum(), weights) for x in (fast, plain)))


@torch.no_grad()
def test_the_cache_gives_the_logits_of_running_the_whole_sequence_again(policy):
    prompts, tokens = some_tokens(2, PROMPT), some_tokens(6, LIMIT)
    expected = PlainTransformer(policy)(prompts, tokens)
    for model in (policy, PlainTransformer(policy)):  # the second has Policy's own, cache-free way
        logits, state = model.start(prompts, 3)
        assert_close(logits, expected[:, 0])
        for t in range(1, LIMIT):
            logits, state = model.advance(tokens[:, t - 1], state)
            assert_close(logits, expected[:, t])


@pytest.mark.parametrize("drop_share", [0.0, samplers.DROP_SHARE, 1.0])
def test_dropping_finished_rows_changes_no_sample(policy, monkeypatch, drop_share):
    monkeypatch.setattr(samplers, "DROP_SHARE", drop_share)
    batches = []
    policy.head.register_forward_pre_hook(
        lambda _, args: batches.append(len(args[0])) if args[0].ndim == 2 else None
    )
    rollout = assert_same_rollout(policy, temperature=0.7)
    assert len(rollout.lengths.unique()) > 5
    assert (batches[-1] < len(rollout.tokens)) == (drop_share < 1)


@pytest.mark.parametrize("group_size, prompts", [(8, 4), (1, 1), (2, 1)])
def test_asking_seldom_who_has_ended_as_on_a_gpu_changes_no_sample(
    policy, monkeypatch, group_size, prompts
):
    interval = samplers.sync_interval(torch.device("cuda"))
    assert interval > 1
    monkeypatch.setattr(samplers, "sync_interval", lambda _: interval)
    assert_same_rollout(policy, group_size, prompts=prompts)


@pytest.mark.gpu
@pytest.mark.skipif(pick_device().type == "cpu", reason="no GPU")
def test_a_gpu_samples_the_same_with_and_without_shortcuts(policy):
    assert_same_rollout(policy.float().to(pick_device()))


@pytest.mark.parametrize(
    "plain_model, parts",
    [(False, Parts(step_fn=plain_step)), (True, Parts(plain_step, sample_fn=plain_sample))],
    ids=["a second pass for the old scores", "no shortcut at all"],
)
def test_training_ends_with_the_plain_versions_weights(plain_model, parts):
    with seeded(0):
        start = Abc().make_policy(torch.device("cpu")).double()
    options = {"steps": 4, "updates": 3, "optimizer": "sgd", "lr": 0.5, "device": "cpu"}
    fast = train(Abc(), policy=start, **options)
    plain = train(Abc(), parts, policy=PlainTransformer(start) if plain_model else start, **options)
    assert fast["clipfrac"].max() > 0
    assert_close(fast.metrics, plain.metrics, rtol=1e-5, atol=1e-6)
    assert_close(list(fast.policy.parameters()), list(plain.policy.parameters()))
