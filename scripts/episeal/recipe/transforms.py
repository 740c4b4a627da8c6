"""The keys that transform episodes. A source, an entry of `per_record` and a dataset each have all of them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from episeal.model.codes import DOUBTS
from episeal.model.layout import INDEX_TYPES, RESERVED_NAMES, is_safe_feature_name
from episeal.model.manifest import LABEL
from episeal.recipe.conditions import Clause, parse_condition
from episeal.recipe.pictures import Box, ChannelOrders, Delays, Flips, Sizes, Turns
from episeal.recipe.section import Section, Texts, as_list
from episeal.recipe.user_function import FunctionInFile
from episeal.recipe.with_formula import WithFormula

NumberType = Literal["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "bool"]
End = Literal["start", "end"]


def _feature_name(name: str) -> str:
    if name in RESERVED_NAMES or not is_safe_feature_name(name):
        raise ValueError(f"{name!r} cannot be the name of a feature")
    return name


def _droppable(features: list[str]) -> list[str]:
    for name in features:
        if name in INDEX_TYPES:
            raise ValueError(f"every LeRobot dataset has `{name}`, so it cannot be dropped")
    return features


def _valid_condition(text: str) -> str:
    parse_condition(text)
    return text.strip()


def _acceptable(codes: list[str]) -> list[str]:
    for code in codes:
        if code not in DOUBTS:
            raise ValueError(f"`{code}` is not a doubt that can be accepted. The choices are {', '.join(DOUBTS)}.")
    return codes


def _as_numbers(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


FeatureName = Annotated[str, AfterValidator(_feature_name)]
Speeds = Annotated[list[NonNegativeFloat], BeforeValidator(_as_numbers, json_schema_input_type=list[float] | float)]


class Trim(Section):
    """Cuts rows off the ends of each episode: first the fixed seconds, and then the idle rows. Pauses come last."""

    place = "under `trim`"

    start: NonNegativeFloat = Field(0, description="Seconds to cut off the start.")
    end: NonNegativeFloat = Field(0, description="Seconds to cut off the end.")
    idle: str | None = Field(None, description="The feature that tells whether the robot moves.")
    below: Speeds = Field(
        [],
        description="The top speed of an idle row, in units per second. Give one value for all channels, or one each.",
    )
    margin: NonNegativeFloat = Field(
        0, description="Seconds of idle rows to keep at each end, and at both ends of a pause."
    )
    ends: Annotated[list[End], BeforeValidator(as_list, json_schema_input_type=list[End] | End)] = Field(
        ["start", "end"], description="The ends from which idle rows are cut. With `pauses`, it may be `[]`."
    )
    pauses: PositiveFloat | None = Field(
        None, description="Also cut out each run of idle rows inside an episode that lasts longer than these seconds."
    )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.idle and not self.below:
            raise ValueError(
                "`idle` needs `below`: the speed, in that feature's units per second, up to which a row is idle"
            )
        if not self.idle and (keys := sorted(self.given.keys() - {"start", "end"})):
            raise ValueError(f"`{keys[0]}` needs `idle`: the feature that tells whether the robot moves")
        if not (self.ends or self.pauses):
            raise ValueError("`ends` is empty, so no idle row is cut. List `start` or `end`, or give `pauses`")
        if not (self.idle or self.start or self.end):
            raise ValueError("`trim` cuts nothing. Give `idle` and `below`, or `start` or `end` in seconds")
        return self


class Derived(WithFormula):
    """A feature that a formula gives. A bare formula stands for `{value: ...}`."""

    value: str = Field(description="The formula.")
    names: list[str] | None = Field(None, description="A name for each channel. By default, names follow the formula.")
    dtype: NumberType = Field("float32", description="The type of the result.")

    def entry(self, formula: str) -> dict[str, Any] | str:
        """Returns this entry with another formula, in the shortest form that a recipe can have."""
        given = self.given_of(Derived) | {"value": formula}
        return given if len(given) > 1 else formula


def _as_derived(given: Any) -> Any:
    return given if isinstance(given, dict | Derived) else {"value": given}


AnyDerived = Annotated[Derived, BeforeValidator(_as_derived, json_schema_input_type=Derived | str)]


class Transforms(Section):
    """Transforms run in the order of these keys. A source's transforms run before the dataset's."""

    place = "in a source or a dataset"

    drop_features: Annotated[Texts, AfterValidator(_droppable)] = Field(
        [],
        description="Features or cameras to leave out. `trim`, `derive` and a function's `reads` may still use them.",
    )
    rename: dict[str, FeatureName] = Field({}, description="New names of features or cameras, by their old ones.")
    reorder: dict[str, list[str]] = Field({}, description="For a feature, all its channel names in the order wanted.")
    delay: Delays = Field(
        {}, description="The seconds by which pictures lag their rows, for all cameras or by camera or glob."
    )
    trim: Trim | None = Field(None, description="What to cut off the ends of each episode, and which pauses.")
    transform: FunctionInFile | None = Field(
        None, description="Your own Python function, as `rig.py:recalibrate`. It takes and returns arrays by name."
    )
    derive: dict[FeatureName, AnyDerived] = Field(
        {}, description="New or changed features, each with its formula. A later one sees the earlier ones."
    )
    last_row: Literal["drop", "hold"] | None = Field(
        None, description="Where a formula uses `next`: `drop` the last row, or `hold` its own value as the next."
    )
    flip: Flips = Field(
        {}, description="`vertical`, `horizontal`, `both` or `none`, for all cameras or by camera or glob."
    )
    turn: Turns = Field({}, description="90, 180 or 270 degrees clockwise, for all cameras or by camera or glob.")
    channel_order: ChannelOrders = Field(
        {}, description="`bgr` swaps red and blue, and `rgb` does not, for all cameras or by camera or glob."
    )
    crop: dict[str, Box] = Field({}, description="`[top, left, height, width]` by camera or glob.")
    resize: Sizes = Field(
        {}, description="`[height, width]` by camera or glob. An exact name wins, and otherwise the first glob."
    )

    where: Annotated[str, AfterValidator(_valid_condition)] | None = Field(
        None, description="Keeps the episodes for which this holds, as in `frames >= 20 and label.success`."
    )
    accept: Annotated[Texts, AfterValidator(_acceptable)] = Field(
        [], description="Codes of doubts that you have looked at, and want released as they are. The card names them."
    )

    @property
    def clauses(self) -> tuple[Clause, ...]:
        return parse_condition(self.where) if self.where else ()

    @property
    def labels_in_formulas(self) -> set[str]:
        return {name for derived in self.derive.values() for name in derived.formula.names if name.startswith(LABEL)}

    @property
    def rows_ahead(self) -> int:
        """How many rows the formulas look ahead. `last_row: drop` leaves that many out."""
        return max(self.rows_ahead_of({}).values(), default=0)

    def rows_ahead_of(self, earlier: dict[str, int]) -> dict[str, int]:
        """How many rows each formula looks ahead, given how far some of the features already do."""
        ahead: dict[str, int] = {}
        for name, derived in self.derive.items():
            ahead[name] = derived.formula.rows_ahead(earlier | ahead)
        return ahead

    @property
    def moves_pixels(self) -> bool:
        return bool(self.flip or self.turn or self.channel_order or self.crop or self.resize)

    def reads(self, feature: str) -> bool:
        """Returns whether these transforms need a feature, by its name after `rename`."""
        return (
            (self.trim is not None and self.trim.idle == feature)
            or (self.transform is not None and feature in self.transform.reads)
            or any(feature in derived.formula.names for derived in self.derive.values())
        )
