"""Splits that follow from each group alone, so that adding data moves nothing."""

import itertools
import math
from typing import Annotated

from pydantic import AfterValidator, PositiveFloat

from episeal.model.record import digest_of
from episeal.recipe.section import Name

TRAIN = "train"


def _whole(shares: dict[str, float]) -> dict[str, float]:
    if not math.isclose(total := sum(shares.values()), 1, abs_tol=1e-6):
        raise ValueError(f"the shares add up to {total:g}, not 1")
    return shares


Shares = Annotated[dict[Name, PositiveFloat], AfterValidator(_whole)]


def split_of(group: str, shares: dict[str, float], seed: int) -> str:
    draw, names = int(digest_of([seed, group])[:13], 16) / 16**13, sorted(shares)
    bounds = zip(names, itertools.accumulate(shares[name] for name in names), strict=True)
    return next((name for name, bound in bounds if draw < bound), names[-1])
