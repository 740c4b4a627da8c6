"""How images become video."""

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from episeal.recipe.section import NumberOrText, Section

NAMED_PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow")
CAREFUL_QUALITY, CAREFUL_AV1_PRESET = 12, 4


class Encoding(Section):
    """How frames are encoded. If this key is set, it also applies to rendered video that could have been copied."""

    place = "under `encoding`"

    codec: Literal["av1", "h264", "hevc"] = Field("av1", description="`av1`, `h264` or `hevc`.")
    quality: int | None = Field(
        None, ge=1, le=51, description="CRF: lower is better and larger. By default 30 for AV1, otherwise 23."
    )
    preset: Annotated[int | str | None, NumberOrText] = Field(
        None, description="The encoder's speed: 0 to 13 for AV1 (default 12), otherwise a name (default `fast`)."
    )
    keyframe_interval: int = Field(2, ge=1, description="Frames from one keyframe to the next.")

    @field_validator("preset")
    @classmethod
    def _known_preset(cls, preset: int | str | None, info: ValidationInfo) -> int | str | None:
        codec = info.data.get("codec")
        choices = range(14) if codec == "av1" else NAMED_PRESETS
        if codec and preset is not None and preset not in choices:
            raise ValueError(f"the presets of {codec} are {', '.join(map(str, choices))}")
        return preset

    @property
    def crf(self) -> int:
        return self.quality or (30 if self.codec == "av1" else 23)

    @property
    def speed(self) -> int | str:
        return self.preset if self.preset is not None else 12 if self.codec == "av1" else "fast"

    def careful(self) -> "Encoding":
        """Returns slower, higher-quality settings, for a second attempt at frames that these settings encoded badly."""
        preset = CAREFUL_AV1_PRESET if self.codec == "av1" else "slow"
        return self.model_copy(update={"quality": min(self.crf, CAREFUL_QUALITY), "preset": preset})
