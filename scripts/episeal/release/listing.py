"""A release's episodes as the manifest and episodes.csv list them, put together from cached stretches."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import pydantic_core

from episeal.model.findings import UserError
from episeal.model.manifest import EPISODE_COLUMNS, FIRST_FRAME, LAST_FRAME, InStretches, Shipped, Stretch
from episeal.model.record import FileState
from episeal.recipe.sheet_file import as_cell
from episeal.storage import files, long_json
from episeal.work.build import Build

# The files of a stretch's cache entry. Its note has the names of the rows' columns.
ENTRIES, SHEET_ROWS = "entries", "rows.json"
# The file works as a review sheet, where `keep_from` and `keep_to` decide. These columns only describe.
COLUMN_NAMES = {"keep_from": FIRST_FRAME, "keep_to": LAST_FRAME}


def as_text(cell: Any) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return as_cell(cell) if isinstance(cell, str) else str(cell)


def _sheet_row(episode: Shipped) -> dict[str, str]:
    tasks = " | ".join(episode.tasks)
    cells = episode.id, episode.record, episode.number, "included", episode.index, episode.frames, tasks, ""
    details = {COLUMN_NAMES.get(key, key): as_text(value) for key, value in episode.details.items()}
    return dict(zip(EPISODE_COLUMNS, map(as_text, cells), strict=True)) | details


def _stretches(episodes: Sequence[Shipped]) -> list[Stretch]:
    if isinstance(episodes, InStretches):
        return episodes.stretches
    return [Stretch(identity=hashlib.sha256(long_json.encode(episodes)).hexdigest(), load=lambda: episodes)]


class EpisodeListing:
    """Makes the stretches that the cache lacks. `columns` are those that the episodes' details add to the sheet."""

    def __init__(self, build: Build, episodes: Sequence[Shipped]) -> None:
        self._build = build
        self._files: list[dict[str, FileState]] = []
        self.columns: dict[str, None] = {}
        for stretch in _stretches(episodes):
            key = build.key_of(f"{ENTRIES} {stretch.identity}")
            self._files.append(self._intact(key) or self._make(key, stretch.load()))
            self.columns |= dict.fromkeys(json.loads(build.cache.note(key)))
            build.cached.append(key)

    def _intact(self, key: str) -> dict[str, FileState] | None:
        """Their content is copied and gets a new checksum, so an unchanged size and time are not enough."""
        cache = self._build.cache
        states = cache.get(key) or {}
        return states if all(files.has_hash(cache.path(state), state.sha256) for state in states.values()) else None

    def _make(self, key: str, episodes: Sequence[Shipped]) -> dict[str, FileState]:
        stored = self._build.new_files()
        with stored.creating(ENTRIES) as path:
            path.write_bytes(long_json.encode(episodes))
        with stored.creating(SHEET_ROWS) as path:
            rows = [(episode.record, episode.number, _sheet_row(episode)) for episode in episodes]
            path.write_bytes(pydantic_core.to_json(rows))
        details = dict.fromkeys(name for episode in episodes for name in episode.details)
        self._build.cache.put(key, stored.states, json.dumps([COLUMN_NAMES.get(name, name) for name in details]))
        return stored.states

    def _contents(self, name: str) -> Iterator[bytes]:
        for states in self._files:
            content = (path := self._build.cache.path(states[name])).read_bytes()
            if hashlib.sha256(content).hexdigest() != states[name].sha256:
                raise UserError(f"{self._build.plan.dataset.name}: {path} changed while it was in use. Run again.")
            yield content

    def for_manifest(self) -> long_json.Encoded:
        return long_json.Encoded(self._contents(ENTRIES))

    def sheet_rows(self) -> Iterator[tuple[str, int, dict[str, str]]]:
        """Yields each episode's record, its number there, and its cells."""
        for content in self._contents(SHEET_ROWS):
            yield from pydantic_core.from_json(content)
