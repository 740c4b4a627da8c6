"""Reads lerobot's `scores/<name>.parquet`: further values for some frames, such as a reward model's progress."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.layout import is_safe_feature_name
from episeal.model.recipe_lines import recipe_line
from episeal.storage import files
from episeal.storage.parquet import RowFile

SCORES = "scores"  # in a recording's documents: each file's columns and `info`, by its name
KEYS = ("index", "episode_index", "frame_index")
HEADER = {b"lerobot.scores.format": b"lerobot.scores", b"lerobot.scores.schema_version": b"1"}
DATASET_KEY, INFO_KEY = b"lerobot.scores.dataset", b"lerobot.scores.info"
PLAIN_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_string)


def leaving_out(name: str) -> str:
    return f"leave the file out with {recipe_line('drop_features', [name])}."


def _is_plain(kind: pa.DataType) -> bool:
    return _is_plain(kind.value_type) if pa.types.is_list(kind) else any(test(kind) for test in PLAIN_TYPES)


class ScoreFile:
    """A score file that fits its dataset. Opening it reads it through, as one stale row puts all others in doubt.

    `lengths` and `first_indices` are by episode, as far as they are known. `totals` are the dataset's, by their keys.
    """

    def __init__(
        self,
        root: Path,
        name: str,
        lengths: Mapping[int, int | None],
        first_indices: Mapping[int, int],
        totals: Mapping[str, int],
    ) -> None:
        self._name = name
        self._file = RowFile(root / name, name)
        self._check_form()
        self.identity = identity = self._json(DATASET_KEY)
        for key, total in totals.items():
            if not isinstance(identity.get(key), int):
                raise self._unfit(f"its metadata lacks `{key}`")
            if identity[key] > total:
                raise self._stale(f"they were made when `{key}` was {identity[key]:,}, and it is now {total:,}")
        self._columns = sorted(set(self._file.schema.names) - set(KEYS))
        self.type = pa.struct({column: self._file.schema.field(column).type for column in self._columns})
        self.description = {
            "columns": {field.name: str(field.type) for field in self.type},
            "info": self._json(INFO_KEY),
        }
        self._spans = self._find_episodes()
        for number, span in self._spans.items():
            if number not in lengths:
                raise self._stale(f"the dataset has no episode {number}")
            self._check_rows(number, self._file.slice(span), lengths[number], first_indices.get(number))

    def of(self, number: int) -> pa.Table | None:
        """Returns `frame_index` and the values of an episode's scored frames."""
        span = self._spans.get(number)
        return None if span is None else self._file.slice(span).select(["frame_index", *self._columns])

    def _unfit(self, cause: str) -> BadInputError:
        return BadInputError(Code.SCORES_INVALID, cause, self._name)

    def _stale(self, cause: str) -> BadInputError:
        return BadInputError(Code.SCORES_STALE, f"the scores no longer fit the dataset: {cause}", self._name)

    def _check_form(self) -> None:
        schema = self._file.schema
        if not is_safe_feature_name(Path(self._name).stem):
            raise self._unfit("its name cannot be that of a release's file")
        if not HEADER.items() <= (schema.metadata or {}).items():
            raise self._unfit("its metadata is not that of lerobot's scores, version 1")
        for key in KEYS:
            if key not in schema.names or schema.field(key).type != pa.int64():
                raise self._unfit(f"it has no int64 column `{key}`")
        if len(schema) == len(KEYS):
            raise self._unfit("it has no column of scores")
        for field in schema:
            if not _is_plain(field.type):
                raise self._unfit(f"`{field.name}` does not hold numbers, flags, texts or lists of those")

    def _json(self, key: bytes) -> dict[str, Any]:
        text = self._file.schema.metadata.get(key, b"null").decode(errors="replace")
        content = files.parse_json(text, self._name, f"`{key.decode()}` is ")
        if not isinstance(content, dict):
            raise self._unfit(f"its metadata has no mapping `{key.decode()}`")
        return content

    def _find_episodes(self) -> dict[int, range]:
        runs = pc.run_end_encode(self._file.read(["episode_index"])["episode_index"].combine_chunks())
        ends = runs.run_ends.to_pylist()
        spans = dict(zip(runs.values.to_pylist(), map(range, [0, *ends], ends), strict=True))
        if None in spans or len(spans) < len(ends):
            raise self._unfit("its rows are not grouped by episode")
        return spans

    def _check_rows(self, number: int, rows: pa.Table, length: int | None, first_index: int | None) -> None:
        frames = rows["frame_index"].to_numpy()
        if rows["frame_index"].null_count or frames[0] < 0 or (frames[1:] <= frames[:-1]).any():
            raise self._unfit(f"the frames of episode {number} do not rise from 0 or more")
        if length is not None and frames[-1] >= length:
            raise self._stale(f"they have frame {frames[-1]} of episode {number}, which has {length} frames")
        if first_index is not None and not np.array_equal(rows["index"].to_numpy(), first_index + frames):
            raise self._stale(f"their `index` is not that of the rows of episode {number}")
