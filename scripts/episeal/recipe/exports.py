"""The formats in which a release can be exported."""

from typing import TYPE_CHECKING, Literal

# Each with its own libraries, a new version of which makes the export again.
EXPORTS = {
    "tsfile": ("tsfile",),
    "lerobot-v2.1": ("av",),
    "rlds": ("av", "pillow", "protobuf"),
}

if TYPE_CHECKING:
    ExportName = str
else:
    ExportName = Literal[*EXPORTS]
