"""The entry points of episeal's own exports, with their settings."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from episeal.recipe.descriptors import Exporter, ExportSettings
from episeal.recipe.mistakes import Mistake
from episeal.recipe.section import Texts

LONGEST_N1_7_CHUNK = 40
Gr00tVersion = Annotated[
    Literal["N1", "N1.5", "N1.6", "N1.7"],
    BeforeValidator(lambda given: given.upper() if isinstance(given, str) else given),
]


class ChunkSettings(ExportSettings):
    """For a trainer that learns chunks of actions."""

    horizon: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="The actions in a chunk: by default 16 for `gr00t`, 50 for `openpi` and `lerobot`.",
    )
    relative: Texts = Field(
        [], description="The action's channels that the trainer makes relative to the state. For `gr00t`, also groups."
    )

    @property
    def chunk_length(self) -> int:
        return self.horizon or 50


class LeRobotChunkSettings(ChunkSettings):
    def contradictions(self) -> Iterator[Mistake]:
        if self.horizon and not self.relative:
            yield Mistake(("horizon",), "`horizon` does nothing without `relative`. List the channels, or remove it.")


class Gr00tSettings(ChunkSettings):
    version: Gr00tVersion | None = Field(None, description="For `gr00t`: `N1`, `N1.5`, `N1.6` (the default) or `N1.7`.")

    @property
    def chunk_length(self) -> int:
        return self.horizon or 16

    @property
    def gr00t_version(self) -> str:
        return self.version or "N1.6"

    @property
    def reads_relative_statistics(self) -> bool:
        return self.version not in ("N1", "N1.5")

    def contradictions(self) -> Iterator[Mistake]:
        if self.relative and not self.reads_relative_statistics:
            message = f"GR00T {self.version} has no relative actions. Remove `relative`, or set `version: N1.6`."
            yield Mistake(("relative",), message)
        if self.version == "N1.7" and self.chunk_length > LONGEST_N1_7_CHUNK:
            message = f"GR00T N1.7 predicts at most {LONGEST_N1_7_CHUNK} actions. Lower `horizon`."
            yield Mistake(("horizon",), message)


TSFILE = Exporter(module="episeal.exports.tsfile_table", libraries=("tsfile",))
LEROBOT_V21 = Exporter(module="episeal.exports.lerobot_v21", libraries=("av",))
RLDS = Exporter(module="episeal.exports.rlds", libraries=("av", "pillow", "protobuf"))
OPENPI = Exporter(module="episeal.exports.openpi", settings=ChunkSettings, libraries=("av",))
GR00T = Exporter(module="episeal.exports.gr00t", settings=Gr00tSettings, libraries=("av",))
LEROBOT = Exporter(module="episeal.exports.lerobot_v30", settings=LeRobotChunkSettings)
