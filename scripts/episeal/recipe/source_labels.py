"""Labels that a source gives. A record may hold one episode, so its values cannot tell which kind a label is of."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.manifest import LABEL
from episeal.recipe.labels import NUMBER, FromSheet, Label, LabelKind, is_flag, label_of

PADDED_INTEGER = re.compile(r"[+-]?\d{1,300}", re.ASCII)
NEEDS = {"flag": "yes or no", "number": "a number", "text": "text"}


def source_labels(given: Mapping[str, Any]) -> dict[str, Label]:
    """Returns a reader's labels of one episode under their full names, without the blank ones."""
    return {
        LABEL + name: value
        for name, value in sorted(given.items())
        if isinstance(value, Label) and value != "" and (not isinstance(value, float) or math.isfinite(value))
    }


def _as_number(value: Label) -> int | float | None:
    if not isinstance(value, str):
        return int(value) if isinstance(value, bool) else value
    if PADDED_INTEGER.fullmatch(value):
        return int(value)
    if NUMBER.fullmatch(value):
        return float(label_of(value, "number"))
    # An `x` may mean yes or no, and only a whole column could tell.
    return int(label_of(value, "flag")) if is_flag(value) and value.lower() != "x" else None


def _as_kind(value: Label, kind: LabelKind) -> Label | None:
    """A number is never taken for text, as 7 does not say whether it was "7" or "007"."""
    if kind == "text":
        return value if isinstance(value, str) else None
    number = _as_number(value)
    if kind == "number":
        return number
    return bool(number) if number in (0, 1) else None


def label_for(name: str, kind: LabelKind, episode: int, sheet: FromSheet, given: Mapping[str, Any]) -> Label | None:
    """Returns the sheet's cell, or else the source's value as the kind that the recipe needs. A blank is None."""
    if name in (cells := sheet.labels.get(episode, {})):
        return cells[name]
    if (value := source_labels(given).get(name)) is None:
        return None
    if (fitting := _as_kind(value, kind)) is None:
        message = f"`{name}` is {value!r:.60} in the source, where the recipe needs {NEEDS[kind]}"
        quotes = "without quotes" if kind == "text" else "in quotes" if isinstance(value, str) else "that it may have"
        remedy = f"In `where`, compare it with a value {quotes}. Or give the episode's label in the review sheet."
        raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)
    return fitting


def _is_word_for_flag(value: Label) -> bool:
    return isinstance(value, bool) or (isinstance(value, str) and value.isalpha() and len(value) > 1 and is_flag(value))


def common_form(values: Collection[Label]) -> Callable[[Label], Any]:
    """Returns what gives one label's values one type in a release. Text such as "007" or "1.10" stays as it is."""
    if any(map(_is_word_for_flag, values)) and all(_as_kind(value, "flag") is not None for value in values):
        return lambda value: _as_kind(value, "flag")
    texts = (value for value in values if isinstance(value, str))
    if all(NUMBER.fullmatch(text) and str(_as_number(text)) == text for text in texts):
        return _as_number
    return str
