"""The moments of a whole, from those of its parts."""

import numpy as np
from numpy.typing import ArrayLike

from episeal.statistics.exact import MOMENTS, Summary


def pool(parts: list[tuple[Summary, float]]) -> Summary:
    """Combine the moments of several parts, each given with its weight."""
    stacked = {name: np.stack([summary[name] for summary, _ in parts]) for name in MOMENTS}
    return pool_rows(stacked, [weight for _, weight in parts])


def pool_rows(parts: Summary, weights: ArrayLike) -> Summary:
    """Combine moments that are given as arrays with one row for each part."""
    weights = np.asarray(weights, np.float64)
    least, most = parts["min"].min(axis=0), parts["max"].max(axis=0)
    mean = np.average(parts["mean"], axis=0, weights=weights)
    std = np.sqrt(np.average(parts["std"] ** 2 + (parts["mean"] - mean) ** 2, axis=0, weights=weights))
    # Rounding would give a constant channel a deviation just above 0. Stored statistics may contradict themselves.
    constant = (least == most) & (parts["mean"] == least).all(axis=0) & ~parts["std"].any(axis=0)
    return {"min": least, "max": most, "mean": np.where(constant, least, mean), "std": np.where(constant, 0, std)}
