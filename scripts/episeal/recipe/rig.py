"""The checks that a recipe declares for its own rig."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, model_validator

from episeal.recipe.extensible import NamesChecks
from episeal.recipe.formulas import parse_formula, reference_to
from episeal.recipe.section import Section
from episeal.recipe.urdf import Urdf
from episeal.recipe.with_formula import WithFormula


class Selection(Section):
    """Channels of one feature: by name, by slice, or all of them."""

    place = "in one of the rig's checks"

    feature: str = Field(description="A numeric feature, such as `observation.state`.")
    names: list[str] | None = Field(None, min_length=1, description="Channel names, in the order wanted.")
    slice: tuple[NonNegativeInt, NonNegativeInt] | None = Field(
        None, description="`[start, end]`, where the end is excluded."
    )

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.names and self.slice:
            raise ValueError("give `names` or `slice`, not both")
        parse_formula(self.value)
        return self

    @property
    def value(self) -> str:
        """The formula that gives these channels. The checks know no other form."""
        if self.names:
            return f"{reference_to(self.feature)}[{self.names!r}]"
        flat = f"flatten({reference_to(self.feature)})"
        return f"{flat}[{self.slice[0]}:{self.slice[1]}]" if self.slice else flat

    @property
    def urdfs(self) -> dict[str, Urdf]:
        return {}


class Flag(Selection):
    """Counts the frames in which all these channels are above 0.5, as `<name>_frames`."""

    min_fraction: float | None = Field(None, ge=0, le=1, description="The build fails below this share of frames.")


class Expression(WithFormula):
    """Channels that a formula gives, as in `derive`. A bare formula stands for `{value: ...}`."""

    place = "in `a` or `b` of an agreement"

    value: str = Field(description="The formula. Last rows for which `next` has no value are not compared.")


def _as_side(given: Any) -> Selection | Expression:
    """Parses one side of an agreement. A union type would report each mistake once for each form."""
    if isinstance(given, Selection | Expression):
        return given
    if not isinstance(given, dict):
        return Expression.model_validate({"value": given})
    if "value" in given and given.keys() & Selection.key_names():
        raise ValueError("give a formula as `value`, or `feature` with its channels, not both")
    return Expression.model_validate(given) if "value" in given else Selection.model_validate(given)


AnySide = Annotated[
    Selection | Expression, BeforeValidator(_as_side, json_schema_input_type=Selection | Expression | str)
]


class Agreement(Section):
    """Gives the largest error between two sets of channels, as `<name>_max_error`."""

    a: AnySide = Field(description="One set of channels, or a formula.")
    b: AnySide = Field(description="The channels or the formula that should agree with it.")
    kind: Literal["position", "quaternion", "rotvec", "matrix", "rot6d", "angles"] = Field(
        "position",
        description="`position`: the largest difference in one channel. `angles`: the same, modulo a full turn. "
        "`quaternion`, `rotvec`, `matrix`, `rot6d`: the angle between the two rotations. Angles are in radians.",
    )
    limit: NonNegativeFloat | None = Field(None, description="The build fails above this error.")


class Diagnostic(Selection):
    """Gives the maximum and the 99th percentile of channels, as `<name>_max` and `<name>_p99`."""

    unit: str | None = Field(None, description="Appended to both keys, as in `frame_age_max_ms`.")
    limit: float | None = Field(None, description="The build fails if the maximum is above this.")
    p99_limit: float | None = Field(None, description="The build fails if the 99th percentile is above this.")


class Check(NamesChecks):
    """How thoroughly video is checked, and the checks that are specific to your rig."""

    place = "under `check`"

    video: Literal["boundary", "full"] = Field(
        "boundary", description="`boundary` decodes each episode's first, middle and last frame. `full` decodes all."
    )
    flags: dict[str, Flag] = Field({}, description="Validity flags, by a name of your choice.")
    agreements: dict[str, Agreement] = Field({}, description="Channels that should agree, by a name of your choice.")
    cameras: dict[str, dict[str, Diagnostic]] = Field({}, description="Diagnostics by camera, then by name.")
