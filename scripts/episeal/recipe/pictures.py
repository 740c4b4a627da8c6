"""The values of the keys that change images. Each is given by camera, or by a glob of cameras."""

import fnmatch
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PlainSerializer, model_serializer

from episeal.recipe.section import Section

Flip = Literal["none", "vertical", "horizontal", "both"]
ChannelOrder = Literal["rgb", "bgr"]
Side = Annotated[int, Field(ge=4, le=8192)]
Box = tuple[NonNegativeInt, NonNegativeInt, Side, Side]

PICTURE_KEYS = ("flip", "turn", "channel_order", "crop", "resize", "delay")
EVERY_CAMERA = "*"
LONGEST_DELAY = 5  # seconds; more is taken for milliseconds


def _quarter_turns(degrees: int) -> int:
    if degrees % 90:
        raise ValueError("give 90, 180 or 270 degrees clockwise")
    return degrees % 360


def _in_seconds(delay: float) -> float:
    if abs(delay) > LONGEST_DELAY:
        raise ValueError(
            f"a delay is in seconds, and at most {LONGEST_DELAY}. For {delay:g} ms, write {delay / 1000:g}"
        )
    return delay


Turn = Annotated[int, AfterValidator(_quarter_turns)]
Delay = Annotated[float, Field(allow_inf_nan=False), AfterValidator(_in_seconds)]


class Size(Section):
    """A camera's new size. A bare `[height, width]` stands for `{size: [height, width]}`."""

    place = "in an entry of `resize`"

    size: tuple[Side, Side] = Field(description="`[height, width]`.")
    fit: Literal["stretch", "pad", "crop"] = Field(
        "stretch",
        description="`pad` and `crop` keep the aspect ratio: `pad` adds black bars, and `crop` cuts edges off.",
    )

    def moves_content_of(self, height: int, width: int) -> bool:
        """Whether points move against the edges of an image of that size, as they do if bars are added."""
        return self.fit != "stretch" and self.size[0] * width != self.size[1] * height

    @model_serializer
    def _as_typed(self) -> Any:
        """Serialises a plain size as the list that users type."""
        return list(self.size) if self.fit == "stretch" else {"size": list(self.size), "fit": self.fit}


def _as_size(given: Any) -> Any:
    return given if isinstance(given, dict | Size) else {"size": given}


def _by_camera(given: Any) -> Any:
    return given if isinstance(given, dict) else {EVERY_CAMERA: given}


def _as_typed(by_camera: dict[str, Any]) -> Any:
    return by_camera[EVERY_CAMERA] if list(by_camera) == [EVERY_CAMERA] else by_camera


def _or_one_for_all(value: Any) -> BeforeValidator:
    return BeforeValidator(_by_camera, json_schema_input_type=dict[str, value] | value)


Flips = Annotated[dict[str, Flip], _or_one_for_all(Flip), PlainSerializer(_as_typed)]
Turns = Annotated[dict[str, Turn], _or_one_for_all(Turn), PlainSerializer(_as_typed)]
Delays = Annotated[dict[str, Delay], _or_one_for_all(Delay), PlainSerializer(_as_typed)]
ChannelOrders = Annotated[dict[str, ChannelOrder], _or_one_for_all(ChannelOrder), PlainSerializer(_as_typed)]
Sizes = dict[str, Annotated[Size, BeforeValidator(_as_size, json_schema_input_type=Size | tuple[Side, Side])]]


def pattern_for(entries: Mapping[str, Any], name: str, camera: str | None = None) -> str | None:
    """Returns the key that applies to an image feature: its exact name, or else the first glob that matches.

    A depth map takes the entry of its `camera`, unless some entry matches the depth map and not the camera.
    """
    matching = [name] if name in entries else [pattern for pattern in entries if fnmatch.fnmatchcase(name, pattern)]
    if camera is None:
        return next(iter(matching), None)
    own = (pattern for pattern in matching if not fnmatch.fnmatchcase(camera, pattern))
    return next(own, None) or pattern_for(entries, camera)
