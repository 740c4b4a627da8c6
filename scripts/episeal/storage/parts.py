"""Reads the stored parts of a record."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic_core

from episeal.model.findings import UserError
from episeal.model.record import EPISODES, PART, Record, part_folder
from episeal.storage import files
from episeal.storage.results import Results
from episeal.storage.upgrade import parts_inside, upgraded_part


def stored_parts(results: Results, record: Record) -> Iterator[dict[str, Any]]:
    """Yield each part that has episodes, with the rows of its episode table under `episodes`."""
    from episeal.storage.episode_table import read_rows  # parsing the Snakefile must not load pyarrow

    def intact(first: int, name: str) -> Path:
        state = record.files[part_folder(first) + name]
        if not files.has_hash(path := results.stored(state.sha256), state.sha256):
            cause = f"the part from episode {first} of {record.id} is damaged"
            raise UserError(f"{cause}. Run `audit`, which says how to repair it.")
        return path

    yield from parts_inside(record)
    for entry in record.parts if record.payload else ():
        part = upgraded_part(record, pydantic_core.from_json(intact(entry.first, PART).read_bytes()))
        if "episodes" not in part:
            part["episodes"] = read_rows(intact(entry.first, EPISODES))
        if part["episodes"]:
            yield part
