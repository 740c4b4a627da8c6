"""What the gate adds to a record's part, which was converted without knowing the others. The result is cached."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import pyarrow as pa
import pydantic_core

from episeal.checks.fingerprints import fingerprint, has_rows_of
from episeal.convert.payload import SAMPLES, Part
from episeal.model.columns import arrow_type, distinct_texts
from episeal.model.episode import Episode
from episeal.model.episode_row import EpisodeRow
from episeal.model.findings import UserError
from episeal.model.layout import LANGUAGE_COLUMNS, TASK_COLUMN, Layout
from episeal.model.record import EPISODES, ROWS
from episeal.storage import parquet
from episeal.storage.episode_table import OF_A_PART, read_episodes, write_table
from episeal.storage.store import StoredFiles
from episeal.work.build import Build

FILLED = "filled.json"


def _language_bytes(rows: pa.Table) -> int:
    return sum(rows[name].nbytes for name in LANGUAGE_COLUMNS if name in rows.column_names)


class Filling:
    """`keys` are the cache entries that the release needs."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self.keys: list[str] = []

    def _cached(self, part: Part, addition: Any, fill: Callable[[StoredFiles], Part]) -> Part:
        """`addition` is all that `fill` depends on besides the part."""
        build = self._build
        own = [part.files.get(part.folder + name) for name in (ROWS, SAMPLES)]
        content = [FILLED, [state and state.sha256 for state in own], part, part.episodes, addition]
        self.keys.append(key := build.key_of(pydantic_core.to_json(content).decode()))
        if (states := build.cache.get(key)) is None:
            stored = build.new_files()
            made = fill(stored)
            stored.write(FILLED, made)
            with stored.creating(EPISODES) as path:
                write_table(path, made.episodes, OF_A_PART)
            build.cache.put(key, states := stored.states)
        filled = Part.model_validate_json(build.cache.path(states[FILLED]).read_bytes())
        filled.episodes = read_episodes(build.cache.path(states[EPISODES]))
        filled.files = part.files | states
        return filled

    def _write_rows(
        self,
        record_id: str,
        part: Part,
        after: Layout,
        stored: StoredFiles,
        change: Callable[[EpisodeRow, pa.Table], pa.Table],
    ) -> Iterator[EpisodeRow]:
        """Writes each episode's changed rows, and yields the episode with their fingerprint. Its split stays."""
        before = part.layout
        added = {name: feature for name, feature in after.values.items() if name not in before.features}
        file = parquet.RowFile(self._build.cache.path(part.files[part.folder + ROWS]), ROWS)
        schema = pa.schema([*file.schema, *((name, arrow_type(name, feature)) for name, feature in added.items())])
        images = [name for name, feature in added.items() if feature.is_camera]
        first_row = 0
        with (
            stored.creating(part.folder + ROWS) as path,
            closing(parquet.RowWriter(path, schema, compress=False)) as writer,
        ):
            for kept in part.episodes:
                old = file.slice(kept.rows)
                if not has_rows_of(kept.fingerprint, Episode(kept.number, old), before):
                    raise UserError(f"The rows of {record_id} are damaged. Run `audit`, which says how to repair them.")
                rows = change(kept, old)
                writer.write(pa.Table.from_arrays(rows.select(schema.names).columns, schema=schema))
                found = fingerprint(Episode(kept.number, rows), after, {})
                pictures = kept.fingerprint.pictures | {name: found.pictures[name] for name in images}
                yield kept.model_copy(
                    deep=True,
                    update={
                        "first_row": first_row,
                        "tasks": distinct_texts(rows[TASK_COLUMN]),
                        "fingerprint": found.model_copy(update={"pictures": pictures}),
                        "group": kept.split_group,
                        "other_bytes": kept.other_bytes + _language_bytes(rows) - _language_bytes(old),
                    },
                )
                first_row += kept.frames
