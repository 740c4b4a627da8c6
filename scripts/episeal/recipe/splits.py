"""Assigns splits from each group alone, so that adding data moves no existing group."""

import itertools
import math
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveInt,
    TypeAdapter,
    WrapValidator,
    model_validator,
)

from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.recipe_lines import recipe_line
from episeal.model.record import digest_of
from episeal.recipe.section import Name, Section, Texts

TRAIN = "train"
DRAWS_TRIED = 50_000


class SplitRule(Section):
    """A split that takes specific episodes instead of a share."""

    place = "in one of `splits`"

    records: Texts = Field([], description="Record ids, or globs of them. The split takes all their episodes.")
    per_task: PositiveInt | None = Field(None, description="The split takes this many episodes of each task.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.records) == bool(self.per_task):
            raise ValueError("give either `records` or `per_task`")
        return self


def _share_or_rule(given: Any, _: Any) -> float | SplitRule:
    """Parses a share or a rule. A plain union would report each mistake twice."""
    return TypeAdapter(SplitRule if isinstance(given, dict | SplitRule) else NonNegativeFloat).validate_python(given)


def _whole(splits: dict[str, float | SplitRule]) -> dict[str, float | SplitRule]:
    """Checks that the shares add up to 1. Without shares, `train` takes what the rules leave."""
    total = sum(share for share in splits.values() if not isinstance(share, SplitRule))
    if not math.isclose(total, 1, abs_tol=1e-6) and (total or TRAIN in splits or not splits):
        raise ValueError(f"the shares add up to {total:g}, not 1. They divide the episodes that no rule takes")
    return splits


Splits = Annotated[dict[Name, Annotated[float | SplitRule, WrapValidator(_share_or_rule)]], AfterValidator(_whole)]


def draw_of(group: str, seed: int) -> float:
    return float(int(digest_of([seed, group])[:13], 16) / 16**13)


def split_of(group: str, shares: dict[str, float], seed: int) -> str:
    draw, names = draw_of(group, seed), sorted(name for name in shares if shares[name])
    bounds = zip(names, itertools.accumulate(shares[name] for name in names), strict=True)
    return next((name for name, bound in bounds if draw < bound), names[-1])


def _fills_all(groups: list[str], shares: dict[str, float], seed: int) -> bool:
    return {split_of(group, shares, seed) for group in groups} == shares.keys()


def report_empty_splits(all_groups: Iterable[str], shares: dict[str, float], seed: int, findings: Findings) -> None:
    """Reports empty splits, with a remedy that has been tested on these groups."""
    groups, shares = list(dict.fromkeys(all_groups)), {name: share for name, share in shares.items() if share}
    if not (empty := sorted(shares.keys() - {split_of(group, shares, seed) for group in groups})):
        return
    remedy = f"Add episodes: {len(shares)} splits need at least as many distinct episodes, but there are {len(groups)}."
    if len(groups) >= len(shares):
        seeds, even = range(max(DRAWS_TRIED // len(groups), 1)), dict.fromkeys(shares, 1 / len(shares))
        if (other := next((one for one in seeds if _fills_all(groups, shares, one)), None)) is not None:
            remedy = f"Set `seed: {other}`, which fills every split. Another seed also moves episodes between splits."
        elif (other := next((one for one in seeds if _fills_all(groups, even, one)), None)) is not None:
            remedy = f"Set {recipe_line('splits', even)} and `seed: {other}`, which fill every split."
        else:
            remedy = "Add episodes, or remove a split."
    for name in empty:
        findings.add(Code.SPLIT_EMPTY, f"no episode falls into the split `{name}`", remedy=remedy)
