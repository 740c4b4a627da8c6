"""The base of every part of a recipe, and the types of value that several parts use."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    model_validator,
)

from episeal.model.names import close_match, composed

if TYPE_CHECKING:
    from episeal.recipe.mistakes import Mistake

SAFE_NAME = re.compile(r"\w[\w.-]{0,99}")
DISGUISED_NUMBER = re.compile(r"[+-]?0[\dxb].*|.*[:_].*")


class Unquoted(str):
    """An unquoted scalar as it was typed, where YAML 1.1 would change it: `000010` would be `parsed` as 8.

    Each key then converts the text to its own type.
    """

    parsed: Any


class UnknownKey(NamedTuple):
    """Takes the place of an unknown key's value, so that the validation error carries the hint."""

    hint: str


class Refused(NamedTuple):
    """Takes the place of a plug-in's key, so that the validation error carries the mistakes in the plug-in's keys."""

    mistakes: list["Mistake"]


def _safe_name(name: str) -> str:
    name = composed(name)
    if not SAFE_NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} is not a safe folder name: use up to 100 letters, digits, `_`, `.` and `-`, "
            "and start with a letter or digit"
        )
    return name


def _number_or_text(given: Any) -> Any:
    if not isinstance(given, Unquoted):
        return given
    if DISGUISED_NUMBER.fullmatch(given):
        raise ValueError(f"`{given}` could be text or a number: put it in quotes, or write the number plainly")
    return given.parsed if isinstance(given.parsed, int | float) else str(given)


def as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | dict) else given


def entries_with(key: str) -> Callable[[Any], Any]:
    """Returns a validator for a list whose entries may be given as just the value of that key."""

    def as_entries(given: Any) -> Any:
        if not isinstance(listed := as_list(given), list):
            return listed
        return [entry if isinstance(entry, dict) else {key: entry} for entry in listed]

    return as_entries


Name = Annotated[str, AfterValidator(_safe_name)]
Texts = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
NumberOrText = BeforeValidator(_number_or_text)
"""Marks a key that takes several types, so that its type cannot say how to read the text."""


class Section(BaseModel):
    """A part of a recipe. `place` says where it belongs, for the hint about a key at the wrong level."""

    place: ClassVar[str]

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        defer_build=True,
    )

    @classmethod
    def key_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _explain_keys(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        known = cls.key_names()
        others = {str(key): value for key, value in given.items() if key not in known}
        # A key with nothing after it is what remains when its entries are commented out.
        own = {key: value for key, value in given.items() if key in known and value is not None}
        return own | cls._other_keys(others, own, info)

    @classmethod
    def _other_keys(cls, others: dict[str, Any], own: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        return {key: UnknownKey(hint_for(key, cls.key_names())) for key in others}

    @property
    def given(self) -> dict[str, Any]:
        """The keys that do not have their default value."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def given_of(self, other: type["Section"]) -> dict[str, Any]:
        """Those of them that another section has too."""
        return self.model_dump(mode="json", exclude_defaults=True, include=set(other.key_names()))

    def contradictions(self) -> Iterator["Mistake"]:
        """Mistakes among keys that are each valid on their own."""
        yield from ()


def all_sections(base: type[Section] = Section) -> Iterator[type[Section]]:
    for section in base.__subclasses__():
        yield section
        yield from all_sections(section)


def hint_for(key: str, known: list[str]) -> str:
    hints = []
    if places := sorted({section.place for section in all_sections() if key in section.key_names()}):
        hints.append(f"it belongs at another level, {' or '.join(places)}.")
    if close := close_match(key, known):
        hints.append(f"did you mean `{close}`?")
    return " Or ".join(hints) or "config/README.md in episeal lists the keys."
