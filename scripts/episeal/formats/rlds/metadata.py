"""A record's per-episode values: the keys outside `steps`."""

from pathlib import Path
from typing import Any

import numpy as np

from episeal.formats.rlds import values
from episeal.formats.rlds.example import Example
from episeal.formats.rlds.features import Leaf
from episeal.formats.rlds.folder import NAME_BYTES
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.storage import files

MOST_VALUES, MOST_TEXT_BYTES = 512, 2**16


def _unfit(leaf: Leaf) -> str:
    if leaf.kind == "image" or leaf.size > MOST_VALUES:
        return leaf.unfit or "it is too large for the episode table"
    return leaf.unfit


def _column(leaf: Leaf) -> str:
    """Returns the column's name, with a prefix that keeps it apart from the episode table's own columns."""
    return f"episode_metadata.{leaf.key.removeprefix('episode_metadata/').replace('/', '.')}"


class Metadata:
    """Reads per-episode values. `labels` has the class names of each class label, including those inside steps."""

    def __init__(self, root: Path, leaves: list[Leaf], findings: Findings) -> None:
        self._findings, once = findings, [leaf for leaf in leaves if not leaf.is_of_steps]
        self.not_carried = {leaf.key: _unfit(leaf) for leaf in once if _unfit(leaf)}
        columns: dict[str, str] = {}
        for leaf in once:
            if leaf.key not in self.not_carried and columns.setdefault(_column(leaf), leaf.key) != leaf.key:
                self.not_carried[leaf.key] = f"`{columns[_column(leaf)]}` has the same column name"
        self._leaves = [leaf for leaf in once if leaf.key not in self.not_carried]
        names = {leaf.key: f"{leaf.key.replace('/', '-')}.labels.txt" for leaf in leaves if leaf.kind == "label"}
        self.files = {
            key: name for key, name in names.items() if len(name.encode()) <= NAME_BYTES and (root / name).is_file()
        }
        self.labels = {key: files.read_text(root, name).splitlines() for key, name in self.files.items()}

    def of(self, example: Example) -> dict[str, Any]:
        """Returns the values by column of the episode table. A faulty value is left out, and the episode is kept."""
        found = {}
        for leaf in self._leaves:
            try:
                found[_column(leaf)] = self._value(example, leaf)
            except BadInputError as bad:
                self._findings.add(Code.SOURCE_NOT_CARRIED, f"some episodes lose `{leaf.key}`: {bad.message}")
        return found

    def _value(self, example: Example, leaf: Leaf) -> Any:
        stored = values.stored(example, leaf)
        if len(stored) != 1:
            raise BadInputError(Code.ROWS_LENGTH, "it does not have exactly one value")
        if leaf.kind == "text":
            if len(stored[0]) > MOST_TEXT_BYTES:
                raise BadInputError(Code.FILE_LIMIT, f"it has over {MOST_TEXT_BYTES:,} bytes")
            return values.texts(leaf, stored)[0]
        value = values.numbers(leaf, stored)[0]
        if not np.isfinite(value).all():
            raise BadInputError(Code.ROWS_VALUE, "it is not finite")
        if (names := self.labels.get(leaf.key)) is not None:
            return names[value] if 0 <= value < len(names) else str(value)
        return value.tolist()
