"""`trim.pauses`: idle rows inside an episode are cut, and all that belongs to a row goes or stays with it."""

import numpy as np
import pytest

from episeal.recipe.transforms import Trim
from episeal.transforms.idle import kept_ranges


def walk(*lengths):
    """Return positions that rest, move, rest and so on, for these numbers of steps."""
    steps = np.concatenate([np.full(length, place % 2) for place, length in enumerate(lengths)])
    return np.append(0, steps.cumsum()).astype(np.float32)[:, None]


@pytest.mark.parametrize(
    ("keys", "ends", "expected"),
    [
        ({}, {}, [(20, 66)]),
        ({"pauses": 1}, {}, [(20, 26), (45, 66)]),
        ({"pauses": 0.99}, {}, [(20, 26), (45, 51), (60, 66)]),
        ({"pauses": 1, "margin": 0.2}, {}, [(18, 28), (43, 68)]),
        ({"pauses": 0.1, "margin": 1}, {}, [(10, 76)]),
        ({"pauses": 1, "ends": []}, {}, [(0, 26), (45, 86)]),
        ({"pauses": 1}, {"start": False}, [(0, 26), (45, 66)]),
        ({"pauses": 1, "start": 3}, {}, [(45, 66)]),
        ({"pauses": 1, "below": 10}, {}, []),
    ],
)
def test_kept_ranges(keys, ends, expected):
    trim = Trim.model_validate({"idle": "x", "below": 0.5} | keys)
    ranges = kept_ranges(walk(20, 5, 20, 5, 10, 5, 20), 10, trim, **ends)
    assert [(run.start, run.stop) for run in ranges] == expected
