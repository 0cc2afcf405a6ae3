"""Copying and comparing what goes into an answer and what comes out, tensors or not."""

import copy
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

FEW_NUMBERS = 100
"""Up to so many, a loop in Python is quicker than NumPy."""


def is_tensor(value: object) -> bool:
    """Torch is never imported here: if nobody has loaded it, nothing is a tensor."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_small(value: object) -> bool:
    """Whether it is a float, or an array or tensor of which many may be kept."""
    return type(value) is float or getattr(value, "nbytes", math.inf) <= 10_000


def fresh(value: Any) -> Any:
    """A copy that an answer may damage."""
    if type(value) in (float, int, str, bool) or value is None:
        return value
    if type(value) is dict:
        return {key: fresh(item) for key, item in value.items()}
    if type(value) is np.ndarray and value.dtype != object:
        return value.copy("K")
    if is_tensor(value):
        if value.is_contiguous() and not value.requires_grad:
            return value.clone()
        twin = value.new_empty_strided(value.shape, value.stride()).copy_(value.detach())
        return twin.requires_grad_(value.requires_grad)
    return copy.deepcopy(value)


def numbers(value: Any) -> np.ndarray:
    """A tensor or an array in NumPy, with its dtype. It may share the memory."""
    return value.detach().cpu().numpy() if is_tensor(value) else np.asarray(value)


def like(model: Any, array: np.ndarray) -> Any:
    """A copy of `array` in the container, dtype and device of `model`."""
    if is_tensor(model):
        return model.new_tensor(array.copy())
    return array.tolist() if isinstance(model, list) else array.astype(model.dtype)


def plain(value: Any) -> Any:
    """Numbers in any container as float64 arrays, so that a value is judged apart from its type."""
    if type(value) is float or (type(value) is np.ndarray and value.dtype.kind in "biuf"):
        return np.array(value, dtype=np.float64)
    if is_tensor(value):
        return value.detach().cpu().double().numpy().copy()
    if isinstance(value, Real | np.bool_) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    ):
        try:
            return np.array(np.ma.filled(np.asanyarray(value), np.nan), dtype=np.float64)
        except (OverflowError, TypeError):
            return repr(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = tuple(map(plain, value))
        shapes = {item.shape if isinstance(item, np.ndarray) else None for item in items}
        return np.array(items) if len(shapes) == 1 and None not in shapes else items
    # Any other object is judged by how it prints, since its `==` could say anything.
    return value if value is None or type(value) is str else repr(value)


def same(a: Any, b: Any, rtol: float = 0, atol: float = 0) -> bool:
    """Whether two plain values agree in structure, shape and, within tolerance, numbers."""
    if type(a) is not type(b):
        return False
    if isinstance(a, np.ndarray):
        if a.shape != b.shape or a.size > FEW_NUMBERS:
            return a.shape == b.shape and bool(close(a, b, rtol, atol).all())
        for x, y in zip(a.ravel().tolist(), b.ravel().tolist(), strict=True):
            if not (x == y or abs(x - y) <= atol + rtol * abs(x) < math.inf or (x != x and y != y)):
                return False
        return True
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key], rtol, atol) for key in a)
    if isinstance(a, tuple):
        return len(a) == len(b) and all(same(x, y, rtol, atol) for x, y in zip(a, b, strict=True))
    return a == b


def close(a: np.ndarray, b: np.ndarray, rtol: float, atol: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        near = (np.abs(a - b) <= atol + rtol * np.abs(a)) & np.isfinite(a)
    return near | (a == b) | (np.isnan(a) & np.isnan(b))


def leaves(value: Any) -> Iterator[Any]:
    """The arrays, strings and `None`s inside a plain value."""
    if isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


Path = tuple[Any, ...]


def first_difference(a: Any, b: Any, rtol: float, atol: float) -> tuple[Path, Path]:
    """Where two plain values part: the keys that lead to a leaf, and the index within it."""
    if isinstance(a, dict | tuple) and type(a) is type(b):
        keys = [k for k in a if k in b] if isinstance(a, dict) else range(min(len(a), len(b)))
        for key in keys:
            if not same(a[key], b[key], rtol, atol):
                path, index = first_difference(a[key], b[key], rtol, atol)
                return (key, *path), index
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.shape == b.shape:
        return (), next(map(tuple, np.argwhere(~close(a, b, rtol, atol)).tolist()), ())
    return (), ()


def leaf(value: Any, path: Path) -> Any:
    """None if the value has no such part."""
    for key in path:
        is_item = isinstance(value, tuple) and isinstance(key, int) and key < len(value)
        if not (is_item or (isinstance(value, dict) and key in value)):
            return None
        value = value[key]
    return value


def short_digits(array: np.ndarray) -> np.ndarray:
    """Which numbers take at most four digits to write, or are not finite."""
    with np.errstate(all="ignore"):
        scaled = array / 10.0 ** (np.floor(np.log10(np.abs(array))) - 3)
        return ~(np.abs(scaled - scaled.round()) > 1e-9 + 2e-3 * (array.dtype == np.float32))


def has_long_digits(value: Any) -> bool:
    if not (is_tensor(value) or isinstance(value, np.ndarray)):
        return False
    array = numbers(value)
    return array.dtype.kind == "f" and not short_digits(array).all()


def scale_or_shift(pairs: Sequence[tuple[Any, Any]]) -> tuple[float, float] | None:
    """(a, 0) or (1, b) such that each pair's second is a * first + b, shown by two numbers."""
    if not all(
        isinstance(x, np.ndarray) and isinstance(y, np.ndarray) and x.shape == y.shape
        for x, y in pairs
    ):
        return None
    x, y = (np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1))
    if not np.isfinite([x, y]).all() or len(np.unique(x[x != 0])) < 2:
        return None
    most, least = np.abs(x).argmax(), np.abs(x).argmin()
    for a, b in ((y[most] / x[most], 0.0), (1.0, y[least] - x[least])):
        if a and close(a * x + b, y, 1e-5, 1e-7).all():
            return float(a), float(b)
    return None


def share_numbers(a: Any, b: Any) -> bool:
    """Whether all the many-digit numbers of the array `b`, two at least, occur somewhere in `a`."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)) or max(a.size, b.size) > 500:
        return False
    wanted = np.unique(b[~short_digits(b)])
    return len(wanted) > 1 and bool(close(wanted[:, None], a.ravel(), 1e-6, 0).any(1).all())


def sides_with(got: Any, one: Any, other: Any) -> bool:
    """Whether the array `got` has many-digit numbers of `one` in places where `other` differs."""
    if not all(isinstance(x, np.ndarray) and x.shape == np.shape(got) for x in (got, one, other)):
        return False
    telling = close(one, got, 1e-9, 0) & ~close(other, got, 1e-3, 0) & ~short_digits(got)
    return int(telling.sum()) > 1
