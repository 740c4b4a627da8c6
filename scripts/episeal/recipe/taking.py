"""`take`: the size of a seeded sample of the training episodes."""

import math
import re
from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field, PositiveInt, WrapValidator

from episeal.recipe.section import Section

NUMBER = re.compile(r"[0-9]{1,18}")
PERCENTAGE = re.compile(r"([0-9]{1,3}(?:\.[0-9]{1,9})?) ?%")
FRACTION = re.compile(r"0?\.[0-9]{1,9}")


class PerTask(Section):
    """A sample with the same number of episodes of each task."""

    place = "under `take`"

    per_task: PositiveInt = Field(description="How many episodes of each task.")


def _share_in(text: str) -> Fraction | None:
    if percentage := PERCENTAGE.fullmatch(text):
        return Fraction(percentage[1]) / 100
    return Fraction(text) if FRACTION.fullmatch(text) else None


def _size(given: Any, _: Any) -> int | str | PerTask:
    """`1.0` is refused, as it could be one episode or all of them."""
    if isinstance(given, dict | PerTask):
        return PerTask.model_validate(given)
    text = str(given).strip()
    if NUMBER.fullmatch(text) and int(text):
        return int(text)
    if (share := _share_in(text)) and share <= 1:
        return text
    raise ValueError("give a number of episodes, such as 50, a share up to 100%, such as 25%, or {per_task: 10}")


Take = Annotated[int | str | PerTask, WrapValidator(_size, json_schema_input_type=float | str | PerTask)]


def as_typed(take: Take) -> str:
    return f"`take: {{per_task: {take.per_task}}}`" if isinstance(take, PerTask) else f"`take: {take}`"


def wanted_of(take: Take, available: int) -> int:
    """A share is rounded up, so that it never takes nothing."""
    if isinstance(take, str):
        return math.ceil((_share_in(take) or 0) * available)
    return take.per_task if isinstance(take, PerTask) else take
