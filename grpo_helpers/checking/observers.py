"""What a check can look at. An observer calls `fn(**case)` and returns what it saw."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from grpo_helpers.checking.edits import Fn
from grpo_helpers.checking.values import fresh, is_tensor, plain, same

Case = dict[str, Any]
Observer = Callable[[Fn, Case], object]


class Remark(str):
    """An observation in words. It is shown without quotes."""

    __repr__ = str.__str__


class Unanswered(Remark):
    """The learner has left this case for later. It fails, and is reported after the others."""


class Unusable(Exception):
    """The result is not of a kind that the observer can look into. The message says why."""


def _standing_alone(observe: Observer) -> Observer:
    vars(observe)["stands_alone"] = True
    return observe


def stands_alone(observe: Observer) -> bool:
    """Whether what an observer sees cannot follow from a fault in the result's numbers."""
    return getattr(observe, "stands_alone", False)


def result(fn: Fn, case: Case) -> object:
    return fn(**case)


def with_article(name: str) -> str:
    return f"{'an' if name[:1].lower() in 'aeio' else 'a'} {name}"


def describe(value: Any) -> Remark:
    """A value's type, with the dtype, shape and device of a tensor and the shape of an array."""
    if is_tensor(value):
        dtype = str(value.dtype).removeprefix("torch.")
        return Remark(
            f"{with_article(dtype)} Tensor of shape {tuple(value.shape)} on {value.device.type}"
        )
    if isinstance(value, np.ndarray):
        numbers = {"f": "floats", "b": "bools", "i": "integers"}.get(value.dtype.kind, "objects")
        return Remark(f"a NumPy array of {numbers} of shape {value.shape}")
    if isinstance(value, float):
        return Remark("a float")
    return Remark("None" if value is None else with_article(type(value).__name__))


class TupleOf:
    """Observes a result that is a tuple, by the names of its parts."""

    def __init__(self, *names: str) -> None:
        self.names = names

    def __call__(self, fn: Fn, case: Case) -> dict[str, Any]:
        found = fn(**case)
        if not isinstance(found, tuple | list) or len(found) != len(self.names):
            raise Unusable(f"{describe(found)}, not the tuple ({', '.join(self.names)})")
        return dict(zip(self.names, found, strict=True))

    def only(self, name: str) -> Observer:
        return lambda fn, case: {name: self(fn, case)[name]}

    def kinds(self, fn: Fn, case: Case) -> object:
        return {name: describe(part) for name, part in self(fn, case).items()}


def kind(fn: Fn, case: Case) -> object:
    return describe(fn(**case))


def sees_types(observe: Observer) -> bool:
    return observe is kind or getattr(observe, "__func__", None) is TupleOf.kinds


@_standing_alone
def changed_inputs(fn: Fn, case: Case) -> object:
    original = plain(fresh(case))
    fn(**case)
    changed = [name for name in case if not same(original[name], plain(case[name]))]
    return Remark(f"changes {', '.join(changed)}" if changed else "changes no input")


def raises(error: type[Exception]) -> Observer:
    """Whether the call raises `error`."""

    def observe(fn: Fn, case: Case) -> object:
        try:
            fn(**case)
        except error:
            return Remark(f"raises {error.__name__}")
        return Remark("returns a result")

    vars(observe)["wants_an_error"] = True
    return _standing_alone(observe)


def wants_an_error(observe: Observer) -> bool:
    return getattr(observe, "wants_an_error", False)


def gradient(
    *names: str, of: Callable[[Any], Any] = lambda output: output, connected: bool = False
) -> Observer:
    """The gradient of the summed result, or of `of(result)`, for each named argument.

    An argument that the result is not connected to gets zeros. With `connected`, a result that
    is connected to none is an error, as it is in training.
    """

    def observe(fn: Fn, case: Case) -> object:
        inputs = {name: case[name].requires_grad_() for name in names}
        # Copies, as scores from a model are: changing one in place is another check's business.
        output = of(fn(**case | {name: leaf.clone() for name, leaf in inputs.items()}))
        if not is_tensor(output):
            raise Unusable(f"{describe(output)} carries no gradient; it has to be a Tensor")
        if output.requires_grad:
            output.sum().backward()
        elif connected:
            raise Unusable("a loss that does not require grad, so backward() raises an error")
        return {
            f"gradient for {name}": leaf.new_zeros(leaf.shape) if leaf.grad is None else leaf.grad
            for name, leaf in inputs.items()
        }

    return observe


def gradient_reaches(*names: str, of: Callable[[Any], Any] = lambda output: output) -> Observer:
    """Which of the named arguments get a gradient other than 0. For those that are constants."""
    slopes = gradient(*names, of=of)

    def observe(fn: Fn, case: Case) -> object:
        found = cast(dict[str, Any], slopes(fn, case)).values()
        reached = [n for n, g in zip(names, found, strict=True) if not (g.abs() <= 1e-7).all()]
        if reached:
            return Remark(f"gradient reaches {', '.join(reached)}")
        return Remark(f"no gradient reaches {' or '.join(names)}")

    return _standing_alone(observe)
