"""Labels, which are flags, numbers or text. In the review sheet, a column's cells together decide its kind."""

import math
import re
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

Label = bool | int | float | str
LabelKind = Literal["flag", "number", "text"]
# Spreadsheets write TRUE and FALSE in the language of their user.
CHECK_MARKS = {"✓", "✔", "☑", "✅"}
YES = {"1", "yes", "y", "true", "t", "x", "wahr", "vrai", "verdadero", "vero", "waar"} | CHECK_MARKS
NO = {"0", "no", "n", "false", "f", "✗", "✘", "☐", "❌", "falsch", "faux", "falso", "onwaar"}
# A comma before exactly three digits could be a decimal point or a thousands separator, so that stays text.
NUMBER = re.compile(r"[+-]?((0|[1-9]\d{0,14})(\.\d*|,(?!\d{3}$)\d+)?|0,\d+|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
BLANKS: dict[LabelKind, Label] = {"flag": False, "number": math.nan, "text": ""}


class FromSheet(BaseModel, frozen=True):
    """What converting a record needs of the sheet, by episode number.

    `ranges` are the first and the last frame to keep. `labels` has only those that `kinds` lists, which formulas read.
    """

    ranges: dict[int, tuple[int | None, int | None]] = {}
    labels: dict[int, dict[str, Label]] = {}
    kinds: dict[str, LabelKind] = {}

    def only(self, episodes: Iterable[int]) -> "FromSheet":
        own = sorted(episodes)
        ranges = {number: self.ranges[number] for number in own if number in self.ranges}
        labels = {number: self.labels[number] for number in own if number in self.labels}
        return FromSheet(ranges=ranges, labels=labels, kinds=self.kinds)


def _word(cell: str) -> str:
    return cell.lower().removesuffix(".0").removesuffix("\N{VARIATION SELECTOR-16}")  # emoji pickers add that


def is_flag(cell: str) -> bool:
    return _word(cell) in YES | NO


def unclear_flags(cells: Iterable[str]) -> str | None:
    """Returns why cells that look like flags may be none, if they have two marks that would mean the same."""
    words = set(map(_word, cells))
    for letters in (sorted(word for word in words & same if word.isalpha() and len(word) == 1) for same in (YES, NO)):
        if letters[1:]:
            return f"both `{letters[0]}` and `{letters[1]}`, which may be initials or axes"
    return None


def rivals_of_x(cells: dict[int, str]) -> list[int]:
    """Returns the row of an `x` and of another mark for yes, if a column of flags has both. The `x` may mean no."""
    first_rows = {_word(cell): row for row, cell in reversed(cells.items())}
    if kind_of(cells.values()) != "flag" or "x" not in first_rows:
        return []
    others = sorted(row for word, row in first_rows.items() if word in YES - {"x"})
    return [first_rows["x"], others[0]] if others else []


def kind_of(cells: Iterable[str]) -> LabelKind:
    filled = set(cells) - {""}
    if unclear_flags(filled):
        return "text"
    return "flag" if all(map(is_flag, filled)) else "number" if all(map(NUMBER.fullmatch, filled)) else "text"


def label_of(cell: str, kind: LabelKind) -> Label:
    if kind == "number":
        return int(cell) if cell.lstrip("+-").isdecimal() else float(cell.replace(",", "."))
    return _word(cell) in YES if kind == "flag" else cell
