"""The extra columns of the episode table: what sources note about each episode, such as its subtasks."""

import json
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.layout import TASK_COLUMN

Metadata = dict[str, Any]
NO_ONE_TYPE = (pa.ArrowException, OverflowError, TypeError, ValueError)


class EpisodeColumns(BaseModel):
    """The types of the extra columns.

    `arrow_schema` is the serialised schema, in hexadecimal. The columns in `as_json` hold each value as JSON text.
    """

    arrow_schema: str = pa.schema([]).serialize().to_pybytes().hex()
    as_json: list[str] = []

    @property
    def fields(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(self.arrow_schema)))

    def of(self, episodes: list[Metadata]) -> dict[str, pa.Array]:
        """Returns the columns for these episodes, with null where an episode lacks a value."""
        columns = {}
        for field in self.fields:
            cells = [metadata.get(field.name) for metadata in episodes]
            if field.name in self.as_json:
                cells = [None if cell is None else json.dumps(cell, ensure_ascii=False) for cell in cells]
            columns[field.name] = pa.array(cells, field.type)
        return columns


class ColumnTypes:
    """Finds a common type for each column as episodes are added."""

    def __init__(self) -> None:
        self._types: dict[str, pa.DataType | None] = {}

    def add(self, episodes: list[Metadata]) -> None:
        for name in dict.fromkeys(name for metadata in episodes for name in metadata):
            if (known := self._types.get(name, pa.null())) is not None:
                try:
                    found = pa.array([metadata.get(name) for metadata in episodes]).type
                    schemas = [pa.schema([(name, one)]) for one in (known, found)]
                    self._types[name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
                except NO_ONE_TYPE:
                    self._types[name] = None

    def finish(self, findings: Findings) -> EpisodeColumns:
        fields, as_json = [], []
        for name, kind in self._types.items():
            if TASK_COLUMN in name:
                findings.add(Code.EPISODES_COLUMN, f"`{name}` is left out, because a merge renumbers the tasks")
            elif kind is None or "struct<>" in str(kind):  # parquet has no empty struct
                findings.add(Code.EPISODES_COLUMN, f"`{name}` holds JSON text, because its values have different types")
                fields.append((name, pa.string()))
                as_json.append(name)
            else:
                fields.append((name, kind))
        return EpisodeColumns(arrow_schema=pa.schema(fields).serialize().to_pybytes().hex(), as_json=as_json)
