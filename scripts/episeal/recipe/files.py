"""The values of the keys that describe an episode's files."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from episeal.model.patterns import check_pattern
from episeal.recipe.section import Section, Texts

FilePattern = Annotated[str, AfterValidator(check_pattern)]
FieldPaths = str | Annotated[list[str], Field(min_length=1)]
MICROSECONDS = ("\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s")
TimeUnit = Annotated[
    Literal["s", "ms", "us", "ns"],
    BeforeValidator(lambda given: "us" if given in MICROSECONDS else given),
]


def listed(paths: str | list[str] | None) -> list[str]:
    return [paths] if isinstance(paths, str) else paths or []


class Time(Section):
    """When each sample of a feature was taken: its stamp, or else a fixed `rate`."""

    place = "in a feature's `time`"

    file: FilePattern | None = Field(None, description="The file with the stamps. By default, the feature's own.")
    field: FieldPaths | None = Field(
        None, description="Where the stamps are in that file. Two fields are whole seconds and their fraction."
    )
    unit: TimeUnit | None = Field(None, description="`s`, `ms`, `us` or `ns`. Dates need none.")
    rate: PositiveFloat | None = Field(None, description="Samples a second, from 0 on, in place of stamps.")

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.rate and (others := self.given.keys() - {"rate"}):
            raise ValueError(f"give either `rate` or `{min(others)}`")
        if not self.given:
            raise ValueError("give the `unit` of the stamps, or a `rate`")
        if len(listed(self.field)) > 2:
            raise ValueError("`field` is one column, or two: the whole seconds, and then the fraction in `unit`")
        return self


class Lookup(Section):
    """One value of an episode, such as its task, from a file. A bare pattern stands for `{file: ...}`."""

    place = "in a source's `task` or `labels`"

    file: FilePattern = Field(description="The file, below the source's `path`.")
    field: str | None = Field(None, description="Where the value is in that file. Without it, the file's whole text.")
    optional: bool = Field(False, description="An episode may lack the file or the field, and then has no such value.")
    placeholders: Texts = Field([], description="What the recorder writes when it is given no value. Each is a fault.")


def _as_lookup(given: Any) -> Any:
    return {"file": given} if isinstance(given, str) else given


AnyLookup = Annotated[Lookup, BeforeValidator(_as_lookup, json_schema_input_type=Lookup | str)]
