"""Source formats. Each reader opens a path as a `Recording`, and is imported only when it is needed."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.recipe import Source

if TYPE_CHECKING:
    from episeal.model.episode import Recording


class Format(NamedTuple):
    description: str
    recognises: Callable[[Path], bool]
    reader: str


FORMATS = [
    Format(
        "a LeRobot folder, with meta/info.json",
        lambda path: (path / "meta/info.json").is_file(),
        "episeal.formats.lerobot.reader",
    ),
]


def format_of(path: Path) -> Format | None:
    return next((known for known in FORMATS if known.recognises(path)), None)


def open_recording(path: Path, source: Source, dropped: list[str], findings: Findings) -> "Recording":
    known = format_of(path)
    if known is None:
        what = "file" if path.is_file() else "folder"
        expected = "; ".join(known.description for known in FORMATS)
        raise BadInputError(Code.SOURCE_FORMAT, f"this {what} is not a recording. episeal reads: {expected}")
    recording: Recording = importlib.import_module(known.reader).open_recording(path, source, dropped, findings)
    return recording
