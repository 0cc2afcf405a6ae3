"""Sampling and scoring with a Hugging Face model give the numbers of plain forward passes."""

import pytest
import torch
from torch.testing import assert_close

from grpo_helpers.reference.nucleus import top_p_filter
from grpo_helpers.training.device import seeded
from grpo_helpers.training.errors import LlmError
from grpo_helpers.training.samplers import draw, greedy, score
from grpo_helpers.training.tasks.chat import Chat
from tests.training.llm.models import PROBLEMS, draw_batch, flat, moved, plain_scores, tiny_settings

pytestmark = pytest.mark.slow

UNEQUAL = PROBLEMS.train[1:4]
EQUAL = [*PROBLEMS.train[:2], PROBLEMS.train[0]]


@torch.no_grad()
def plain_sample(llm, chats, settings):
    uniforms = torch.rand(len(chats) * settings.group_size, settings.max_new_tokens)
    responses = []
    for row, numbers in enumerate(uniforms):
        prompt, response = llm.encode([chats[row // settings.group_size]])[0], []
        for number in numbers:
            logits = llm.model(torch.tensor([prompt + response])).logits[:, -1]
            probs = top_p_filter((logits / settings.temperature).softmax(-1), settings.top_p)
            response.append(draw(probs, number[None]).item())
            if response[-1] in llm.eos_ids:
                break
        responses.append(response)
    return responses


@pytest.mark.parametrize("problems", [UNEQUAL, EQUAL], ids=["padded", "a repeated prompt"])
@pytest.mark.parametrize(
    ("architecture", "temperature", "top_p"),
    [("llama", 1.0, 1.0), ("qwen2", 0.5, 0.8), ("gemma3", 1.0, 1.0), ("qwen3_5_text", 0.7, 1.0)],
)
def test_sampling_draws_what_a_loop_over_whole_sequences_draws(
    problems, architecture, temperature, top_p
):
    settings = tiny_settings(architecture, temperature=temperature, top_p=top_p)
    llm, chats = moved(settings), [*map(PROBLEMS.chat, problems)]
    _, batch = draw_batch(llm, settings, problems)
    untouched = moved(settings)
    with seeded(0):
        expected = plain_sample(untouched, chats, settings)
    assert batch.unpadded() == expected
    assert batch.ended.tolist() == [response[-1] in llm.eos_ids for response in expected]
    plain = plain_scores(llm, chats, batch.tokens, temperature)
    assert_close(batch.sampler_logp[batch.mask], plain[batch.mask], atol=1e-4, rtol=1e-4)


def test_both_eos_ids_end_a_response_and_stay_in_the_mask_but_not_in_the_text():
    settings = tiny_settings(group_size=40)
    llm = moved(settings)
    _, batch = draw_batch(llm, settings, UNEQUAL)
    last = batch.tokens.gather(1, batch.mask.sum(1, keepdim=True) - 1)[:, 0]
    assert set(last[batch.ended].tolist()) == {0, 1} == set(llm.eos_ids)
    assert not any("<" in text for text in Chat(llm, PROBLEMS, settings).responses(batch))


def test_greedy_responses_are_those_of_generate():
    settings = tiny_settings(group_size=2)
    llm = moved(settings)
    policy, batch = draw_batch(llm, settings, UNEQUAL, filter_fn=greedy)
    ids, mask, _ = policy.padded(batch.prompts)
    theirs = llm.model.generate(
        input_ids=ids, attention_mask=mask, max_new_tokens=8, pad_token_id=0
    )
    assert torch.equal(batch.tokens, theirs[:, ids.shape[1] :])


@pytest.mark.parametrize("problems", [UNEQUAL, EQUAL], ids=["padded", "a repeated prompt"])
@pytest.mark.parametrize(
    ("architecture", "layers", "reuses"),
    [
        ("llama", 2, True),
        ("qwen2", 1, True),
        ("qwen3", 2, True),
        ("llama", 0, False),
        ("gemma2", 2, False),
        ("gemma3_text", 2, False),
        ("gemma3", 2, False),
        ("qwen3_5_text", 0, False),
    ],
)
def test_scores_and_gradients_are_those_of_plain_passes(architecture, layers, reuses, problems):
    settings = tiny_settings(architecture, lora_layers=layers, temperature=0.1, max_new_tokens=4)
    llm, untouched, chats = moved(settings), moved(settings), [*map(PROBLEMS.chat, problems)]
    policy, batch = draw_batch(llm, settings, problems)
    assert bool(batch.activations) == reuses
    assert len(batch.tokens.unique(dim=0)) < len(batch.tokens)
    ours = torch.cat([score(policy, batch.rows(slice(row, row + 5)), 0.7) for row in (0, 5, 10)])
    plain = plain_scores(untouched, chats, batch.tokens, 0.7)
    assert_close(ours[batch.mask], plain[batch.mask], atol=1e-4, rtol=1e-4)
    pull = torch.linspace(-1, 1, 12)[:, None]
    a, b = (
        flat(torch.autograd.grad((x * pull)[batch.mask].sum(), [*m.adapter_weights().values()]))
        for x, m in ((ours, llm), (plain, untouched))
    )
    assert (a - b).norm() < 1e-4 * b.norm()
    with untouched.model.disable_adapter():
        plain = plain_scores(untouched, chats, batch.tokens)
    ours = score(policy.as_reference(), batch)
    assert_close(ours[batch.mask], plain[batch.mask], atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="needs oneDNN on x86"
)
def test_weights_are_prepacked_and_the_model_is_left_as_it_was():
    settings = tiny_settings("qwen2")
    policy, _ = draw_batch(moved(settings), settings)
    assert len(policy.prepacked) == 9
    assert not any("forward" in vars(layer) for layer in policy.prepacked)


def test_a_prompt_that_does_not_fit_is_refused():
    settings = tiny_settings(max_new_tokens=5000)
    with pytest.raises(LlmError, match="2048 positions"):
        Chat(moved(settings), PROBLEMS, settings)
