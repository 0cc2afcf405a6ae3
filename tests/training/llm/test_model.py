import shutil
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch

from grpo_helpers.training import errors
from grpo_helpers.training.errors import LlmError, memory_advice
from grpo_helpers.training.policies import pretrained as model
from grpo_helpers.training.settings import LlmSettings, preset_for
from tests.training.llm.models import folder, tiny_settings


@pytest.mark.parametrize(
    ("capability", "gigabytes", "dtype", "preset"),
    [
        ((7, 5), 15.8, torch.float16, "gpu"),
        ((8, 0), 42, torch.bfloat16, "gpu"),
        ((8, 6), 6, torch.bfloat16, "laptop"),
    ],
)
def test_precision_and_preset_follow_the_card(monkeypatch, capability, gigabytes, dtype, preset):
    card = SimpleNamespace(total_memory=gigabytes * 1e9)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    assert model.pick_dtype("auto", torch.device("cuda")) == dtype
    assert preset_for(torch.device("cuda")) == preset
    assert model.pick_dtype("auto", torch.device("cpu")) == torch.float32


@pytest.mark.parametrize(
    "bad", [{"top_p": 0}, {"micro_batch_size": 0}, {"precision": "int4"}, {"resample": -2}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        LlmSettings(**bad)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None if name == "peft" else object())
    with pytest.raises(LlmError, match=r'not installed: peft.*pip install "\.\[llm\]"'):
        model.load(LlmSettings(), "cpu")


def test_other_errors_are_not_passed_off_as_memory():
    with pytest.raises(RuntimeError, match="^shapes"), memory_advice("here"):
        raise RuntimeError("shapes do not match")
    with pytest.raises(LlmError, match="Memory ran out here"), memory_advice("here"):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize(("version", "visible"), [("0.10.0", False), ("0.16.0", True)])
def test_only_an_old_torchao_is_hidden(tmp_path, monkeypatch, version, visible):
    (tmp_path / "torchao.py").touch()
    (info := tmp_path / f"torchao-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: torchao\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        model.hide_old_torchao()
        assert (find_spec("torchao") is not None) == visible
    finally:
        sys.modules.pop("torchao", None)


@pytest.mark.slow
@pytest.mark.parametrize(("layers", "adapted"), [(1, {2}), (0, {0, 1, 2}), (9, {0, 1, 2})])
def test_the_top_layers_get_the_adapter(layers, adapted):
    llm = model.load(tiny_settings(lora_layers=layers), "cpu")
    names = [name for name, weight in llm.model.named_parameters() if weight.requires_grad]
    assert names == list(llm.adapter_weights())
    assert {int(name.split("layers.")[1][0]) for name in names} == adapted
    assert llm.frozen_layers == min(adapted)


@pytest.mark.slow
def test_no_network_says_how_to_use_a_folder(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(LlmError, match="hf download never/downloaded --local-dir"):
        model.load(LlmSettings(model="never/downloaded"), "cpu")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "whole language model"),
        ("model.safetensors", b"cut short", "whole language model"),
        ("config.json", None, "whole language model"),
        ("chat_template.jinja", None, "no chat template"),
    ],
)
def test_an_incomplete_folder_is_explained(tmp_path, file, content, message):
    copy = shutil.copytree(folder(), tmp_path / "model")
    (copy / file).unlink()
    if content:
        (copy / file).write_bytes(content)
    with pytest.raises(LlmError, match=message):
        model.load(LlmSettings(model=str(copy)), "cpu")
