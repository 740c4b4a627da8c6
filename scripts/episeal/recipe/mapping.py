"""How a feature is made from a source's arrays, a bag's topics or an episode's files."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from episeal.model.patterns import TIME
from episeal.recipe.bags import Clock, MaxAge
from episeal.recipe.files import FieldPaths, FilePattern, Time, listed
from episeal.recipe.pictures import ChannelOrder, Flip, Side
from episeal.recipe.section import Section, as_list
from episeal.recipe.transforms import NumberType

SAMPLING_KEYS = {"max_age", "until_end"}
KEYS_OF_ORIGINS = {
    "from": {"time", *SAMPLING_KEYS},
    "topic": {"field", "frames", "clock", *SAMPLING_KEYS},
    "file": {"field", "time", "optional", *SAMPLING_KEYS},
}
STREAM_KEYS = {key for keys in KEYS_OF_ORIGINS.values() for key in keys}


class Stream(Section):
    """Where a run of samples comes from."""

    place = "in one of a source's `features`"

    topic: str | None = Field(None, description="Bags: the topic, in place of `from`.")
    file: FilePattern | None = Field(
        None, description="A file below the source's `path`, in place of `from`. `*` or `{time}` makes a series."
    )
    field: FieldPaths | None = Field(
        None,
        description="A path into each message, such as `pose.position`, or a file's columns, paths or arrays. "
        "By default a message's usual values, or the whole table.",
    )
    time: Time | None = Field(None, description="When the samples of a file or an array were taken.")
    frames: tuple[str, str] | None = Field(None, description="Bags: `[parent, child]`, for a pose from a TF topic.")
    clock: Clock | None = Field(None, description="Bags: overrides the source's `clock`.")
    max_age: MaxAge | None = Field(None, description="Overrides the source's `max_age`.")
    until_end: bool | None = Field(None, description="The episode goes on after this stream's last sample.")
    optional: bool | None = Field(None, description="An episode that lacks the `file` or `field` goes without it.")
    names: list[str] | None = Field(
        None, description="A name for each channel. Where a bag's messages name their joints, it selects by name."
    )

    def _check_keys(self, origins: set[str]) -> None:
        suiting = {key for origin in origins for key in KEYS_OF_ORIGINS[origin]}
        if unfit := (self.given.keys() & STREAM_KEYS) - suiting:
            homes = [f"`{origin}`" for origin, keys in KEYS_OF_ORIGINS.items() if min(unfit) in keys]
            raise ValueError(f"`{min(unfit)}` goes only with {' or '.join(homes)}")
        if self.frames and self.field:
            raise ValueError("`frames` gives a whole pose, so remove `field`")
        if self.topic and isinstance(self.field, list):
            raise ValueError("a topic has one `field`. To join several, list each with its `topic` under `from`")

    @property
    def message_path(self) -> str:
        """A topic's `field`, which is never a list."""
        return "".join(listed(self.field))

    @property
    def has_time_in_names(self) -> bool:
        return f"{{{TIME}}}" in (self.file or "")

    @property
    def is_timed(self) -> bool:
        return bool(self.time or self.has_time_in_names)

    @property
    def is_stamped(self) -> bool:
        return self.is_timed and not (self.time and self.time.rate)


class Part(Stream):
    """An array, a topic or a file, or some of its channels. A bare path stands for `{array: ...}`."""

    place = "in a feature's `from`"

    array: str = Field("", description="Its path within an episode, such as `obs/joint_pos`.")
    slice: tuple[int, int] | None = Field(None, description="`[start, end]` along the last axis, without the end.")

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(map(bool, (self.array, self.topic, self.file))) != 1:
            raise ValueError("give one of `array`, `topic` and `file`")
        if self.array and self.names:
            raise ValueError("give the `names` of all channels beside `from`")
        self._check_keys({self.origin})
        return self

    @property
    def origin(self) -> str:
        return "topic" if self.topic else "file" if self.file else "from"

    @property
    def column(self) -> str:
        """The array's name in a reader's episode. No feature's name has a slash."""
        return f"/{self.array}"


def _as_parts(given: Any) -> Any:
    if not isinstance(parts := as_list(given), list):
        return parts
    return [{"array": part} if isinstance(part, str) else part for part in parts]


class Mapping(Stream):
    """How one feature is made from arrays, topics or files. A bare path or list stands for `{from: ...}`."""

    parts: Annotated[list[Part], BeforeValidator(_as_parts, json_schema_input_type=list[Part | str] | str)] = Field(
        [], alias="from", description="The arrays, topics or files to join along their last axis."
    )
    dtype: NumberType | None = Field(
        None,
        description="The type to cast to; the largest error is reported. "
        "Without `scale`, it also keeps floats of the shape (H, W, 3) as numbers.",
    )
    flip: Flip | None = Field(None, description="For images: overrides the source's `flip`.")
    channel_order: ChannelOrder | None = Field(None, description="For images: overrides the source's.")
    scale: PositiveFloat | None = Field(
        None, description="For images stored as floats: what to multiply by before rounding, 255 or 1."
    )
    size: tuple[Side, Side] | None = Field(
        None, description="For images stored as one flat row of pixels each: `[height, width]`."
    )

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(map(bool, (self.parts, self.topic, self.file))) != 1:
            raise ValueError("give one of `from`, for arrays, `topic`, for a bag, and `file`")
        if self.parts and (unfit := self.given.keys() & {"field", "frames"}) and "from" not in self.origins:
            raise ValueError(f"give each entry of `from` its own `{min(unfit)}`")
        if "topic" in self.origins and (unfit := self.given.keys() & {"scale", "size"}):
            raise ValueError(f"`{min(unfit)}` goes only with `from` or `file`")
        self._check_keys(self.origins)
        return self

    @property
    def origins(self) -> set[str]:
        """Which of `from`, `topic` and `file` its samples come from."""
        return {part.origin for part in self.parts} or {"topic" if self.topic else "file"}

    def streams(self, name: str) -> dict[str, Part]:
        """Return its parts, each with the keys that it inherits, under the names that a reader gives their columns."""
        shared = {key: getattr(self, key) for key in self.given.keys() & Stream.model_fields.keys()}
        if not self.parts:
            return {name: Part.model_construct(**shared)}
        shared.pop("names", None)
        parts = [
            part.model_copy(update={key: value for key, value in shared.items() if key not in part.given})
            for part in self.parts
        ]
        return {f"{name}[{place}]" if parts[1:] else name: part for place, part in enumerate(parts)}

    def of_columns(self, columns: dict[str, Part], names: list[str] | None) -> "Mapping":
        """Return the mapping that joins the columns which a reader made of those `streams`."""
        parts = [Part(array=column, slice=stream.slice) for column, stream in columns.items()]
        cleared = dict.fromkeys(Stream.model_fields)
        return self.model_copy(update=cleared | {"parts": parts, "names": names})

    @classmethod
    def of(cls, *arrays: str, **keys: Any) -> "Mapping":
        return cls.model_validate({"from": list(arrays), **keys})


def _as_mapping(given: Any) -> Any:
    return given if isinstance(given, dict) else {"from": given}


AnyMapping = Annotated[Mapping, BeforeValidator(_as_mapping, json_schema_input_type=Mapping | list[Part | str] | str)]
