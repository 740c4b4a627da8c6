"""Splits that follow from each group alone, so that adding data moves nothing."""

import itertools
import json
import math
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, PositiveFloat

from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.record import digest_of
from episeal.recipe.section import Name

TRAIN = "train"
DRAWS_TRIED = 50_000


def _whole(shares: dict[str, float]) -> dict[str, float]:
    if not math.isclose(total := sum(shares.values()), 1, abs_tol=1e-6):
        raise ValueError(f"the shares add up to {total:g}, not 1")
    return shares


Shares = Annotated[dict[Name, PositiveFloat], AfterValidator(_whole)]


def split_of(group: str, shares: dict[str, float], seed: int) -> str:
    draw, names = int(digest_of([seed, group])[:13], 16) / 16**13, sorted(shares)
    bounds = zip(names, itertools.accumulate(shares[name] for name in names), strict=True)
    return next((name for name, bound in bounds if draw < bound), names[-1])


def _fills_all(groups: list[str], shares: dict[str, float], seed: int) -> bool:
    return {split_of(group, shares, seed) for group in groups} == shares.keys()


def report_empty_splits(all_groups: Iterable[str], shares: dict[str, float], seed: int, findings: Findings) -> None:
    """The remedy has been tried on these groups."""
    groups = list(dict.fromkeys(all_groups))
    if not (empty := sorted(shares.keys() - {split_of(group, shares, seed) for group in groups})):
        return
    remedy = (
        f"Add episodes: {len(shares)} splits need as many that differ in their values, and there are {len(groups)}."
    )
    if len(groups) >= len(shares):
        seeds, even = range(max(DRAWS_TRIED // len(groups), 1)), dict.fromkeys(shares, 1 / len(shares))
        if (other := next((one for one in seeds if _fills_all(groups, shares, one)), None)) is not None:
            remedy = f"Set `seed: {other}`, which fills every split. Another seed also moves episodes between splits."
        elif (other := next((one for one in seeds if _fills_all(groups, even, one)), None)) is not None:
            remedy = f"Set `splits: {json.dumps(even)}` and `seed: {other}`, which fill every split."
        else:
            remedy = "Add episodes, or remove a split."
    for name in empty:
        findings.add(Code.SPLIT_EMPTY, f"no episode falls into the split `{name}`", remedy=remedy)
