"""The recipe's keys that change a source on its way into a release."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt

from episeal.model.number_ranges import Listed
from episeal.recipe.transforms import Transforms

# A word processor turns the hyphen into a dash.
NUMBER_OR_RANGE = re.compile(r"\s*([0-9]{1,30})\s*(?:([-\u2010-\u2015\u2212])\s*([0-9]{1,30})?\s*)?")
# YAML joins list items that are indented unevenly, so `- 3` and `- 7` would become the range `3 - 7`.
JOINED_ITEMS = re.compile(r"[0-9]\s+-")
THOUSANDS = re.compile(r"(?<![0-9])[0-9]{1,3},[0-9]{3}(?![0-9])")


def _numbers_and_ranges(entry: Any) -> Iterator[Listed]:
    if JOINED_ITEMS.search(str(entry)):
        raise ValueError(
            f"`{entry!s:.60}` may be a range, or items of a list. Write a range without spaces, and indent items alike"
        )
    if unclear := THOUSANDS.search(str(entry)):
        raise ValueError(f"`{unclear[0]}` may be one number or two. Remove the comma, or put a space after it")
    for text in str(entry).split(","):
        if not (parts := NUMBER_OR_RANGE.fullmatch(text)):
            raise ValueError(f"`{entry!s:.60}` is neither an episode's number nor a range, such as `0-99` or `100-`")
        first, dash, last = parts.groups()
        if last and int(last) < int(first):
            raise ValueError(f"the range `{text.strip()}` runs backwards. Write `{last}-{first}`")
        yield f"{int(first)}-{int(last) if last else ''}" if dash else int(first)


def _as_listed(given: Any) -> list[Listed]:
    entries = given if isinstance(given, list | tuple) else [given]
    return [listed for entry in entries for listed in _numbers_and_ranges(entry)]


Numbers = Annotated[list[Listed], BeforeValidator(_as_listed, json_schema_input_type=list[Listed] | Listed)]


class Shaping(Transforms):
    """Changes to a record of any format."""

    place = "under `per_record`"

    episodes: Numbers | None = Field(
        None, description="The episodes to keep, by numbers and ranges with both ends: `[0-99, 120, 200-]`."
    )
    exclude_episodes: Numbers = Field([], description="The episodes to leave out, likewise.")
    task: str | None = Field(None, min_length=1, description="The task of every episode.")
    tasks: dict[str, str] = Field({}, description="New task texts, by their old ones.")
    relabel: dict[NonNegativeInt, str] = Field({}, description="New tasks, by episode number.")
