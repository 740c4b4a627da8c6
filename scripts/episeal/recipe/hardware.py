"""The recipe's `hardware`: which video work may run on an NVIDIA GPU."""

from typing import Literal

from pydantic import Field

from episeal.recipe.section import Section


class Hardware(Section):
    """What decodes and encodes video. `auto` falls back from the GPU to the CPU. `nvdec` and `nvenc` need a GPU."""

    place = "under `hardware`"

    decoder: Literal["cpu", "auto", "nvdec"] | None = Field(
        None, description="For `check: {video: full}`: `cpu` (the default), `auto` or `nvdec`."
    )
    encoder: Literal["cpu", "auto", "nvenc"] | None = Field(
        None,
        description="`cpu` (the default), `auto` or `nvenc`. An explicit `cpu` also re-encodes what a GPU encoded.",
    )

    @property
    def may_decode(self) -> bool:
        return self.decoder in ("auto", "nvdec")

    @property
    def may_encode(self) -> bool:
        return self.encoder in ("auto", "nvenc")
