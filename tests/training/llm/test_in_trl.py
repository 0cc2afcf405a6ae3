import json
import os
import re
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

from grpo_helpers.exercises.l08_real_model.trl_config import TRL_DEFAULTS
from grpo_helpers.reference.advantages import grpo_advantages
from grpo_helpers.reference.rewards import combined_reward
from grpo_helpers.reference.trl_settings import trl_config
from grpo_helpers.reference.variants import overlong_penalty, variant_loss
from grpo_helpers.training.objectives import VARIANTS
from grpo_helpers.training.policies.pretrained import load
from grpo_helpers.training.policies.tiny import save_tiny_model
from grpo_helpers.training.rewards import Reward
from grpo_helpers.training.settings import LlmParts, LlmSettings, Settings
from grpo_helpers.training.tasks.chat import Chat
from grpo_helpers.training.trl.config import loss_keywords, run_keywords, trl_reward, trl_task
from grpo_helpers.training.trl.parity import against_trl
from tests.cli.test_train_llm import REWARDS
from tests.training.llm.models import PROBLEMS, draw_batch, tiny_settings

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[3] / "examples" / "train_with_trl.py"


def course_loss(method, **changes):
    settings = Settings(**VARIANTS[method], **changes)

    def loss(logp, old_logp, ref_logp, rewards, mask):
        advantages = grpo_advantages(rewards, 8, settings.scale_std)
        options = settings.loss_options(12)
        return variant_loss(logp, old_logp, ref_logp, advantages, mask, **options)[0]

    return loss


@pytest.mark.parametrize("method", ["grpo", "dr_grpo", "dapo"])
def test_trl_config_gives_the_loss_and_the_gradient_of_the_course(method):
    found = against_trl(trl_config(method), course_loss(method))
    assert found["ours"] == pytest.approx(found["trl"], abs=1e-5)
    assert found["gradient_gap"] < 1e-4
    assert found["clipfrac"] > 0.1


@pytest.mark.parametrize(
    ("method", "left_out"),
    [("grpo", "use_bias_correction_kl"), ("dr_grpo", "scale_rewards"), ("dapo", "epsilon_high")],
)
def test_the_comparison_notices_one_missing_keyword(method, left_out):
    keywords = {name: value for name, value in trl_config(method).items() if name != left_out}
    assert against_trl(keywords, course_loss(method))["gradient_gap"] > 1e-2


@pytest.mark.parametrize(
    ("variant", "changes"), [*((name, {}) for name in VARIANTS), ("grpo", {"kl_correction": True})]
)
def test_every_variant_has_the_same_gradient_in_trl(variant, changes):
    keywords = loss_keywords(Settings(**VARIANTS[variant], **changes))
    assert against_trl(keywords, course_loss(variant, **changes))["gradient_gap"] < 1e-4


def test_trl_gets_the_tokens_and_the_rewards_that_our_trainer_does():
    from tokenizers.processors import TemplateProcessing

    settings = tiny_settings(**VARIANTS["dapo"])
    rewards = [
        Reward(lambda prompts, completions: [*map(len, map(str.__add__, prompts, completions))], 2)
    ]
    llm, (_, batch) = load(settings, "cpu"), draw_batch(load(settings, "cpu"), settings)
    # Like Llama's, this tokenizer begins every text with a token that the template writes too.
    llm.tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        "<turn> $A", special_tokens=[("<turn>", 2)]
    )
    data, (own, overlong), more = trl_task(llm.model, llm.tokenizer, PROBLEMS, rewards, settings)
    assert llm.tokenizer(text=list(data["prompt"])[:3])["input_ids"] == [
        p.ids for p in batch.prompts[::4]
    ]
    given = {
        "row": [0] * 4 + [1] * 4 + [2] * 4,
        "completion_ids": batch.unpadded(),
        "trainer_state": None,
    }
    ours = Chat(llm, PROBLEMS, settings, LlmParts(rewards=rewards)).reward(batch)
    assert more == {"reward_weights": [2, 1]} and [2 * r for r in own(**given)] == ours.tolist()
    assert overlong(**given) == overlong_penalty(batch.lengths, 8, 2).tolist()


def test_sgd_and_a_partial_as_the_reward_carry_over():
    from trl import GRPOConfig

    keywords = run_keywords(LlmSettings(optimizer="sgd"), torch.device("cpu"))
    assert GRPOConfig("unused", **keywords).optim == "sgd"
    reward = trl_reward(partial(combined_reward))
    assert reward.__name__ == "combined_reward"
    assert reward([[{"content": "<answer>2</answer>"}]], ["2"]) == [1.1]


def test_the_exercise_knows_the_installed_defaults():
    from trl import GRPOConfig

    fields = GRPOConfig.__dataclass_fields__
    assert {name: fields[name].default for name in TRL_DEFAULTS} == TRL_DEFAULTS


@pytest.mark.parametrize(("processes", "size", "pieces"), [(1, 8, 3), (2, 6, 2), (8, 3, 1)])
def test_a_step_has_the_same_responses_on_any_number_of_processes(processes, size, pieces):
    keywords = run_keywords(
        LlmSettings(prompts=3, micro_batch_size=8), torch.device("cpu"), processes
    )
    assert keywords["per_device_train_batch_size"] == size
    assert keywords["gradient_accumulation_steps"] == pieces


WATCHED = """
import pathlib, runpy
from accelerate import PartialState

def destroy_and_look(state, destroy=PartialState.destroy_process_group):
    destroy(state)
    threads = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    assert "pt_gloo_runloop\\n" not in threads, "Something still holds the process group."

PartialState.destroy_process_group = destroy_and_look
runpy.run_path({script!r}, run_name="__main__")
"""
"""The script, failing if gloo's threads outlive the process group. That can hang it at its end."""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.parametrize("own_task", [False, True])
def test_accelerate_launch_trains_one_adapter_in_two_processes(tmp_path, own_task):
    from safetensors.torch import load_file

    # With the tags as tokens, a random model sometimes earns the format reward.
    model = save_tiny_model(
        tmp_path / "model", words=["<answer>", "</answer>", "<think>", "</think>"]
    )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    launch += ["--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    script = [str(SCRIPT), "--cpu", "--steps=2", f"--model={model}", f"--out={tmp_path}"]
    if own_task:
        (tmp_path / "mine.py").write_text(REWARDS)
        (tmp_path / "neighbour.py").write_text("SCALE = 1")
        rows = [{"prompt": f"{n} + 1", "label": "7", "mixed": [n, "a"]} for n in range(1, 6)]
        (tmp_path / "data.json").write_text(json.dumps(rows))
        script += [f"--data={tmp_path}/data.json", "--variant=dapo", "--max-new-tokens=10"]
        script += [f"--reward={tmp_path}/mine.py:{name}" for name in ("digits", "short")]
    else:
        (tmp_path / "watched.py").write_text(WATCHED.format(script=str(SCRIPT)))
        script = [str(tmp_path / "watched.py"), *script[1:], "--method=dr_grpo"]
    env = {**os.environ, "HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run([*launch, *script], env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    sums = dict(re.findall(r"process (\d) of 2: adapter sums to (-?\d+\.\d{6})", done.stdout))
    assert sums["1"] == sums["2"]
    adapter = load_file(tmp_path / "adapter_model.safetensors")
    assert all(weight.any() for name, weight in adapter.items() if "lora_B" in name)
