"""Mistakes in a recipe or a review sheet. They are collected, so that one run reports them all."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic import ValidationError

from episeal.model.findings import UserError
from episeal.recipe.section import Refused, UnknownKey

Location = tuple[str | int, ...]
MISTAKES_SHOWN = 100
UNKNOWN = "unknown key"
REQUIRED = "this key is required"
UNION_MEMBERS = ("bool", "int", "float", "str", "list[str]", "[key]")


class Mistake(NamedTuple):
    """One mistake. `location` is the path of keys to it, or None if the message names its own file and line."""

    location: Location | None
    message: str

    def below(self, *keys: str | int) -> "Mistake":
        return self if self.location is None else Mistake((*keys, *self.location), self.message)

    def __str__(self) -> str:
        if self.location is None:
            return self.message
        location = self.location[:-1] if self.message.startswith(UNKNOWN) else self.location
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
        return f"{path.lstrip('.') or 'at the top'}: {self.message}"


class RecipeError(UserError):
    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = list(dict.fromkeys(mistakes))
        lines = [f"  {mistake}" for mistake in self.mistakes[:MISTAKES_SHOWN]]
        if more := len(self.mistakes) - len(lines):
            lines.append(f"  and {more:,} more")
        super().__init__("\n".join(["The recipe cannot be used as it is:", *lines]))


def mistakes_in(invalid: ValidationError) -> list[Mistake]:
    """Returns one mistake for each value, however many types the value could have had."""
    mistakes: dict[Location, Mistake] = {}
    for error in invalid.errors():
        location, message = error["loc"], error["msg"].removeprefix("Value error, ")
        if isinstance(error["input"], Refused):
            inner = (mistake.below(*location[:-1]) for mistake in error["input"].mistakes)
            mistakes |= {mistake.location or location: mistake for mistake in inner}
            continue
        if isinstance(error["input"], UnknownKey):
            message = f"{UNKNOWN} `{location[-1]}`: {error['input'].hint}"
        elif error["type"] == "missing":
            message = REQUIRED
        elif error["type"] != "value_error":
            message += f" (it is {error['input']!r:.60})"
        if location and location[-1] in UNION_MEMBERS:
            location = location[:-1]
        mistakes.setdefault(location, Mistake(location, message))
    return list(mistakes.values())


def first_causes(invalid: ValidationError) -> str:
    """Returns the first mistakes on one line, for a finding about a source's own metadata."""
    return "; ".join(map(str, mistakes_in(invalid)[:3]))
