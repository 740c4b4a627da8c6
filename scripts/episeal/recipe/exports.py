"""The formats in which a release can be exported."""

from typing import TYPE_CHECKING, Literal, NamedTuple


class ExportFormat(NamedTuple):
    """`module` lies under exports/. A new version of one of the `libraries` makes the export again."""

    module: str
    libraries: tuple[str, ...]


EXPORTS = {
    "tsfile": ExportFormat("tsfile_table", ("pyarrow", "tsfile")),
    "lerobot-v2.1": ExportFormat("lerobot_v21", ("av", "pyarrow")),
}

if TYPE_CHECKING:
    ExportName = str
else:
    ExportName = Literal[*EXPORTS]
