"""What stored statistics of parts claim about the whole. Used to judge them, never to write a release."""

import numpy as np

from episeal.statistics.exact import MOMENTS, Summary


def pool(parts: list[tuple[Summary, float]]) -> Summary:
    """The moments of the whole, from those of parts with their weights, as lerobot pools them."""
    weights = np.array([weight for _, weight in parts], dtype=np.float64)
    least, most, means, stds = (np.stack([summary[name] for summary, _ in parts]) for name in MOMENTS)
    mean = np.average(means, axis=0, weights=weights)
    variance = np.average(stds**2 + (means - mean) ** 2, axis=0, weights=weights)
    return {"min": least.min(axis=0), "max": most.max(axis=0), "mean": mean, "std": np.sqrt(variance)}
