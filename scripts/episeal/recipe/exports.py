"""The formats in which a release can be exported, and their settings."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field

from episeal.recipe.mistakes import Mistake
from episeal.recipe.section import Section, Texts, entries_with

# Each with its own libraries, a new version of which makes the export again.
EXPORTS = {
    "tsfile": ("tsfile",),
    "lerobot-v2.1": ("av",),
    "rlds": ("av", "pillow", "protobuf"),
    "openpi": ("av",),
    "gr00t": ("av",),
    "lerobot": (),
}
SETTINGS_OF_FORMAT = {
    "openpi": ("horizon", "relative"),
    "gr00t": ("horizon", "relative", "version"),
    "lerobot": ("horizon", "relative"),
}

if TYPE_CHECKING:
    ExportName = str
else:
    ExportName = Literal[*EXPORTS]

Gr00tVersion = Annotated[
    Literal["N1", "N1.5", "N1.6", "N1.7"],
    BeforeValidator(lambda given: given.upper() if isinstance(given, str) else given),
]


class ExportSettings(Section):
    """One export. A plain name, such as `rlds`, stands for `{format: rlds}`."""

    place = "in an entry of `exports`"

    format: ExportName = Field(description=f"One of {', '.join(f'`{name}`' for name in EXPORTS)}.")
    horizon: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="The actions in a chunk: by default 16 for `gr00t`, 50 for `openpi` and `lerobot`.",
    )
    relative: Texts = Field(
        [], description="The action's channels that the trainer makes relative to the state. For `gr00t`, also groups."
    )
    version: Gr00tVersion | None = Field(None, description="For `gr00t`: `N1`, `N1.5`, `N1.6` (the default) or `N1.7`.")

    @property
    def chunk_length(self) -> int:
        return self.horizon or (16 if self.format == "gr00t" else 50)

    @property
    def gr00t_version(self) -> str:
        return self.version or "N1.6"

    @property
    def reads_relative_statistics(self) -> bool:
        return self.version not in ("N1", "N1.5")

    def contradictions(self) -> Iterator[Mistake]:
        for key in self.given:
            if key not in ("format", *SETTINGS_OF_FORMAT.get(self.format, ())):
                yield Mistake((key,), f"`{key}` means nothing for `format: {self.format}`. Remove it.")
        if self.format == "lerobot" and self.horizon and not self.relative:
            yield Mistake(("horizon",), "`horizon` does nothing without `relative`. List the channels, or remove it.")
        if self.format == "gr00t" and self.relative and not self.reads_relative_statistics:
            message = f"GR00T {self.version} has no relative actions. Remove `relative`, or set `version: N1.6`."
            yield Mistake(("relative",), message)


Exports = Annotated[
    list[ExportSettings],
    BeforeValidator(entries_with("format"), json_schema_input_type=list[ExportSettings | ExportName]),
]


def export_contradictions(exports: list[ExportSettings]) -> Iterator[Mistake]:
    first: dict[str, ExportSettings] = {}
    for position, export in enumerate(exports):
        yield from (mistake.below("exports", position) for mistake in export.contradictions())
        if first.setdefault(export.format, export) != export:
            message = f"`{export.format}` is listed twice with different settings, and has one folder. Keep one entry."
            yield Mistake(("exports", position), message)
