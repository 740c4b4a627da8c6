"""How a feature is made from a source's arrays, or from a bag's topic."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from episeal.recipe.bags import Clock, MaxAge
from episeal.recipe.pictures import ChannelOrder, Flip, Side
from episeal.recipe.section import Section, as_list
from episeal.recipe.transforms import NumberType

TOPIC_KEYS = {"field", "frames", "clock", "max_age", "until_end"}


class Part(Section):
    """An array of the source, or some of its channels. A bare path stands for `{array: ...}`."""

    place = "in a feature's `from`"

    array: str = Field(description="Its path within an episode, such as `obs/joint_pos`.")
    slice: tuple[int, int] | None = Field(None, description="`[start, end]` along the last axis, without the end.")

    @property
    def column(self) -> str:
        """The array's name in a reader's episode. No feature's name has a slash."""
        return f"/{self.array}"


def _as_parts(given: Any) -> Any:
    listed = as_list(given)
    return (
        [{"array": part} if isinstance(part, str) else part for part in listed] if isinstance(listed, list) else listed
    )


class Mapping(Section):
    """How one feature is made from arrays, or from a bag's topic. A bare path or list stands for `{from: ...}`."""

    place = "in one of a source's `features`"

    parts: Annotated[list[Part], BeforeValidator(_as_parts, json_schema_input_type=list[Part | str] | str)] = Field(
        [], alias="from", description="The arrays to join along their last axis."
    )
    topic: str | None = Field(None, description="Bags: the topic, in place of `from`.")
    field: str | None = Field(
        None, description="Bags: a path into each message, such as `pose.position`. By default its usual values."
    )
    frames: tuple[str, str] | None = Field(None, description="Bags: `[parent, child]`, for a pose from a TF topic.")
    clock: Clock | None = Field(None, description="Bags: overrides the source's `clock`.")
    max_age: MaxAge | None = Field(None, description="Bags: overrides the source's `max_age`.")
    until_end: bool | None = Field(None, description="Bags: the episode goes on after this topic's last message.")
    names: list[str] | None = Field(
        None, description="A name for each channel. Where a bag's messages name their joints, it selects by name."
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
    def _has_one_origin(self) -> "Mapping":
        if bool(self.parts) == bool(self.topic):
            raise ValueError("give either `from`, for arrays, or `topic`, for a bag")
        if unfit := self.given.keys() & ({"scale", "size"} if self.topic else TOPIC_KEYS):
            raise ValueError(f"`{min(unfit)}` goes only with `{'from' if self.topic else 'topic'}`")
        if self.frames and self.field:
            raise ValueError("`frames` gives a whole pose, so remove `field`")
        return self

    @classmethod
    def of(cls, *arrays: str, **keys: Any) -> "Mapping":
        return cls.model_validate({"from": list(arrays), **keys})


def _as_mapping(given: Any) -> Any:
    return given if isinstance(given, dict) else {"from": given}


AnyMapping = Annotated[Mapping, BeforeValidator(_as_mapping, json_schema_input_type=Mapping | list[Part | str] | str)]
