"""Loading a pretrained model and its tokenizer, and giving the model an adapter."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version

from grpo_helpers.activity import doing
from grpo_helpers.datasets.problems import Chat
from grpo_helpers.training.device import pick_device, seeded
from grpo_helpers.training.errors import LlmError, memory_advice, ran_out, require
from grpo_helpers.training.policies.templates import render
from grpo_helpers.training.settings import Settings


@dataclass(frozen=True)
class Llm:
    model: Any
    """A peft model. Under `model.disable_adapter()` it is the reference policy."""
    tokenizer: Any
    eos_ids: list[int]
    frozen_layers: int
    """How many layers, from the bottom up, have no adapter."""

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def pad_id(self) -> int:
        return self.tokenizer.pad_token_id

    def adapter_weights(self) -> dict[str, torch.nn.Parameter]:
        return {name: weight for name, weight in self.model.named_parameters() if "lora_" in name}

    @contextmanager
    def trial_update(self) -> Iterator[None]:
        """Whatever is done to the adapter inside is undone afterwards."""
        weights = list(self.adapter_weights().values())
        before = [weight.detach().clone() for weight in weights]
        try:
            yield
        finally:
            with torch.no_grad():
                for weight, value in zip(weights, before, strict=True):
                    weight.copy_(value)

    def encode(self, chats: Sequence[Chat]) -> list[list[int]]:
        """Each chat's tokens, up to where the assistant's reply begins."""
        return [self.tokens(render(self.tokenizer, chat)) for chat in chats]

    def tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)


def load(settings: Settings, device: str | torch.device = "auto", seed: int = 0) -> Llm:
    """The model of `settings` with a fresh adapter, which changes nothing until it is trained."""
    device = pick_device(device)
    with memory_advice(f"while loading {settings.model}. Choose a smaller model."):
        base, tokenizer = load_pretrained(settings, device)
        from peft import get_peft_model

        with seeded(seed, device):
            model = get_peft_model(base, lora_config(settings, base.config))
    # Dropout would make two scorings of one response differ. Gradients flow in eval mode too.
    model.eval()
    return Llm(model, tokenizer, eos_ids(base, tokenizer), frozen_layers(settings, base.config))


def load_pretrained(settings: Settings, device: torch.device) -> tuple[Any, Any]:
    """The plain Hugging Face model, on `device`, and its tokenizer."""
    require("transformers", "peft")
    hide_old_torchao()
    # On CUDA transformers would fetch kernels from the hub, and some have no backward pass.
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    with doing("importing transformers"):
        from safetensors import SafetensorError
        from transformers import AutoModelForCausalLM, AutoTokenizer

    name, dtype = str(Path(settings.model).expanduser()), pick_dtype(settings.precision, device)
    name = name if Path(name).exists() else settings.model
    try:
        with quiet(), doing(_loading_label(name)):
            model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
            tokenizer = AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError, SafetensorError) as error:
        if ran_out(error):
            raise
        raise LlmError(why_not_loaded(name, error)) from None
    if not tokenizer.chat_template:
        raise LlmError(f"{name} has no chat template. Choose its chat or Instruct version.")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return model.to(device), tokenizer


def _loading_label(name: str) -> Callable[[], str]:
    """For the status line: how much the hub's cache has grown since this call."""
    from huggingface_hub.constants import HF_HUB_CACHE

    def megabytes() -> float:
        total = 0
        for path in Path(HF_HUB_CACHE, "models--" + name.replace("/", "--")).glob("blobs/*"):
            with suppress(OSError):  # A file is renamed when it is complete.
                total += path.stat().st_size
        return total / 1e6

    def label() -> str:
        grown = megabytes() - before
        return f"loading {name}" + f", {grown:.0f} MB downloaded" * (grown >= 1)

    before = megabytes()
    return label


def why_not_loaded(name: str, error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0]
    if Path(name).exists():
        return (
            f"{name} does not hold a whole language model. It needs the config.json, weights and "
            f"tokenizer that save_pretrained writes; an adapter alone is not enough. ({cause})"
        )
    return (
        f"Could not load {name}: it is not a folder here, and the Hugging Face hub did not "
        "supply it. Check the name and your connection; a gated model also needs `hf auth login`. "
        f"With no network, run `hf download {name} --local-dir model` on another machine, copy "
        f"that folder here and give it as the model. ({cause})"
    )


def pick_dtype(precision: str, device: torch.device) -> torch.dtype:
    """A T4 says that it supports bfloat16 but emulates it slowly, so ask the card's generation."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


def eos_ids(model: Any, tokenizer: Any) -> list[int]:
    """Every token that ends a response. The tokenizer knows one, and the model may know more."""
    listed = model.generation_config.eos_token_id
    listed = listed if isinstance(listed, list) else [listed]
    return sorted({tokenizer.eos_token_id, *listed} - {None})


def frozen_layers(settings: Settings, config: Any) -> int:
    layers = config.get_text_config().num_hidden_layers
    return max(layers - settings.lora_layers, 0) if settings.lora_layers else 0


def lora_config(settings: Settings, config: Any) -> Any:
    """An adapter on every linear map of the top layers of a model with this `config`."""
    from peft import LoraConfig

    frozen = "|".join(map(str, range(frozen_layers(settings, config))))
    excluded = [rf".*\.(?:layers|h|blocks)\.(?:{frozen})\..*"] * bool(frozen)
    if config.get_text_config() is not config:  # prompts are text, so these never run
        excluded.append(r".*(?:vision|visual|audio|multi_modal).*")
    return LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.lora_rank,
        lora_alpha=2 * settings.lora_rank,
        target_modules="all-linear",
        exclude_modules="|".join(excluded) or None,
    )


def hide_old_torchao() -> None:
    """Colab ships a torchao that peft refuses to work beside. Nothing here uses it."""
    try:
        if Version(metadata.version("torchao")) < Version("0.16"):
            sys.modules.setdefault("torchao", None)  # type: ignore[arg-type]
    except metadata.PackageNotFoundError:
        pass


@contextmanager
def quiet() -> Iterator[None]:
    """Keep the libraries' notices and progress bars off stderr, which a notebook shows in red."""
    from huggingface_hub.utils import logging as hub
    from transformers.utils import logging as transformers

    levels = [(library, library.get_verbosity()) for library in (hub, transformers)]
    bars = transformers.is_progress_bar_enabled()
    for library, _ in levels:
        library.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.disable_progress_bar()
    try:
        yield
    finally:
        for library, level in levels:
            library.set_verbosity(level)
        if bars:
            transformers.enable_progress_bar()
