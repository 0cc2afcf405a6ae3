"""The family of advantage functions that an audit can rebuild, the known bugs included."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

BASELINES = ("group_mean", "leave_one_out", "batch_mean", "group_median", "lower_median", "none")
SPREADS = ("group", "batch", "centred_batch", "others")
MISALIGNED = ("by_position", "wrong_size", "tiled")


@dataclass(frozen=True)
class Estimator:
    baseline: str = "group_mean"
    std: str = "none"
    std_over: str = "group"
    eps: float = 0.0
    eps_position: str = "none"
    cutoff: float = 0.0
    """The std under which a group is treated as tied."""
    under_cutoff: str = "zero"
    groups: str = "consecutive"
    """Or "interleaved", or one of `MISALIGNED`."""
    sign: int = 1
    squared: bool = False
    """Whether it divides by the variance."""
    unbracketed: bool = False
    """Whether only the baseline is divided."""

    def __call__(self, rewards: ndarray) -> ndarray:
        """rewards [B, G] -> advantages [B, G]."""
        baseline, std = self.statistics(rewards)
        if self.std == "none":
            return self.sign * (rewards - baseline)
        spread = std**2 if self.squared else std
        divisor = {
            "none": spread,
            "added_to_std": spread + self.eps,
            "added_to_variance": np.sqrt(spread**2 + self.eps),
            "floor": np.maximum(spread, self.eps),
        }[self.eps_position]
        if self.unbracketed:
            return rewards - baseline / divisor
        small = np.inf if self.under_cutoff == "zero" else 1.0
        return self.sign * (rewards - baseline) / np.where(std < self.cutoff, small, divisor)

    def statistics(self, rewards: ndarray) -> tuple[ndarray, ndarray]:
        """The baseline and the std that each reward is compared with, both [B, G]."""
        count, size = rewards.shape
        index = np.arange(rewards.size)
        members = {
            "interleaved": index.reshape(size, count).T,
            "by_position": index.reshape(count, size).T,
            "wrong_size": index.reshape(size, count),
        }.get(self.groups, index.reshape(count, size))
        groups = rewards.ravel()[members]
        baseline = _baseline(groups, self.baseline)
        ddof = int(self.std == "sample")
        if self.std_over == "group":
            std = groups.std(1, ddof=ddof, keepdims=True)
        elif self.std_over == "others":
            std = _others(groups).std(2, ddof=ddof)
        else:
            std = (groups if self.std_over == "batch" else groups - baseline).std(ddof=ddof)
        found = np.empty((2, rewards.size))
        if self.groups == "tiled":
            members = index.reshape(size, count).T
        found[0, members], found[1, members] = baseline, std
        return found[0].reshape(rewards.shape), found[1].reshape(rewards.shape)


def _baseline(groups: ndarray, kind: str) -> ndarray:
    if kind == "group_mean":
        return groups.mean(1, keepdims=True)
    if kind == "leave_one_out":
        return _others(groups).mean(2)
    if kind == "group_median":
        return np.median(groups, 1, keepdims=True)
    if kind == "lower_median":  # torch's
        return np.sort(groups, 1)[:, [(groups.shape[1] - 1) // 2]]
    return np.full((1, 1), groups.mean() if kind == "batch_mean" else 0.0)


def _others(groups: ndarray) -> ndarray:
    """[B, G] -> [B, G, G - 1]: for each reward, the rest of its group."""
    size = groups.shape[1]
    return groups[:, (np.arange(size)[:, None] + np.arange(1, size)) % size]
