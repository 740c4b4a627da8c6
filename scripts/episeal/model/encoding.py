"""How pictures become video."""

from typing import Literal

from pydantic import Field

from episeal.model.section import Section

Codec = Literal["av1", "h264", "hevc"]


class Encoding(Section):
    """How pictures are encoded, where a source's video cannot pass through."""

    codec: Codec = Field("av1", description="`av1`, `h264` or `hevc`.")
    quality: int | None = Field(
        None, ge=0, le=51, description="CRF: lower is better and larger. By default 30 for AV1, otherwise 23."
    )
    preset: int | str | None = Field(
        None, description="The encoder's speed: 0 to 13 for AV1 (default 12), otherwise a name (default `fast`)."
    )
    keyframe_interval: int = Field(2, ge=1, description="Frames from one key frame to the next.")
