"""Where each episode's rows really are, whatever the episode table says."""

import itertools
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.episode_table import Listed, Opener
from episeal.formats.lerobot.info import Info
from episeal.model.codes import Code
from episeal.model.columns import unnest
from episeal.model.findings import BadInputError, Findings
from episeal.model.misnamed import Lookalikes, misnamed_file
from episeal.storage import parquet


class Place(NamedTuple):
    file: str
    rows: range


class DataFiles:
    """An index of the data files.

    `places` has the listed episodes that were found complete. `unlisted` has the lengths of those that the table lacks.
    """

    def __init__(
        self, root: Path, names: list[str], info: Info, entries: list[Listed], opened: Opener, findings: Findings
    ) -> None:
        self._root, self._info, self._findings = root, info, findings
        self._lookalikes = Lookalikes(names)
        present = set(names)
        self._expected = {entry.number: self._expected_file(entry, present) for entry in entries}
        self._pointing_at: dict[str | None, list[Listed]] = defaultdict(list)
        for entry in entries:
            self._pointing_at[self._expected[entry.number]].append(entry)
        self._held: dict[int, list[Place]] = defaultdict(list)
        self._unreadable: dict[str, BadInputError] = {}
        tables = [
            name
            for name in names
            if name in self._pointing_at or (name.startswith("data/") and name.endswith(".parquet"))
        ]
        for name in tables:
            try:
                self._index(opened(name))
            except BadInputError as bad:
                self._unreadable[name] = bad

        self.places: dict[int, Place] = {}
        for entry in entries:
            with findings.catching(episode=entry.number):
                self.places[entry.number] = self._locate(entry)
        self.unlisted = {
            number: len(held[0].rows) for number, held in self._held.items() if number not in self._expected
        }
        self._report_leftovers(tables)
        for index in (self._expected, self._pointing_at, self._held):  # they take 300 bytes for each episode
            index.clear()

    def _expected_file(self, entry: Listed, present: set[str]) -> str | None:
        pointer = entry.pointer("data", self._info)
        declared = paths.fill(self._info.data_path, pointer)
        standard = paths.fill(paths.DATA_V2 if self._info.is_v2 else paths.DATA_V3, pointer)
        return declared if declared in present else standard

    def _index(self, file: parquet.RowFile) -> None:
        name = file.name
        if "episode_index" in file.schema.names and file.rows:
            try:
                numbers = unnest(file.read(["episode_index"])[0])[0].cast("int64").to_numpy()
            except (ValueError, NotImplementedError) as error:
                raise BadInputError(Code.ROWS_VALUE, "episode_index is not a column of numbers", name) from error
            bounds = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), file.rows]
            episodes = numbers[bounds[:-1]].tolist()
        else:
            entries = self._pointing_at.get(name, [])
            lengths = [file.rows] if len(entries) == 1 else [entry.whole("length") or 0 for entry in entries]
            if sum(lengths) != file.rows:
                return
            bounds, episodes = [0, *itertools.accumulate(lengths)], [entry.number for entry in entries]
        for number, (start, stop) in zip(episodes, itertools.pairwise(bounds), strict=False):
            self._held[number].append(Place(name, range(start, stop)))

    def _locate(self, entry: Listed) -> Place:
        expected, held = self._expected[entry.number], self._held.get(entry.number, [])
        if expected in self._unreadable:
            raise self._unreadable[expected]
        # In v2.x a file's name ties it to its videos, so a file of another name is no substitute.
        named = [place for place in held if not self._info.is_v2 or Path(place.file).name == Path(expected or "").name]
        candidates = [place for place in named if place.file == expected] or named
        if not candidates and expected and not (self._root / expected).is_file():
            if held:
                raise misnamed_file(expected, held[0].file)
            raise self._lookalikes.absent(expected, "the episode's data file is absent")
        if not candidates or not candidates[0].rows:
            raise BadInputError(Code.EPISODES_ROWS, "no row has this episode_index", expected)
        if len(candidates) > 1:
            where = " and ".join(f"from row {place.rows.start} of {place.file}" for place in candidates[:2])
            raise BadInputError(Code.EPISODES_ROWS, f"the episode's rows are in several places: {where}", expected)
        place, length = candidates[0], entry.whole("length")
        if length not in (None, len(place.rows)):
            raise BadInputError(
                Code.EPISODES_ROWS, f"the episode has {len(place.rows)} rows, but its length is {length}", place.file
            )
        self._check_pointer(entry, place)
        return place

    def _check_pointer(self, entry: Listed, place: Place) -> None:
        pointer, expected = entry.pointer("data", self._info), self._expected[entry.number]
        if place.file != expected and not self._info.is_v2:
            message = f"the episode's rows are in {place.file}, but the table names {expected or 'no file'}"
            self._findings.add(Code.EPISODES_POINTER, message, episode=entry.number, file=entry.file)
        elif paths.fill(self._info.data_path, pointer) != place.file:
            message = f"data_path {self._info.data_path!r} does not lead to the data files"
            self._findings.add(Code.INFO_TEMPLATE, message, file=paths.INFO)

    def _report_leftovers(self, tables: list[str]) -> None:
        used = set(self.places.values())
        explained = {place.file for place in used} | set(self._pointing_at)
        for number, held in self._held.items():
            for place in held:
                if number in self.unlisted:
                    message = f"{len(place.rows)} rows have this episode_index, which the episode table lacks"
                    self._findings.add(Code.EPISODES_UNLISTED, message, episode=number, file=place.file)
                elif number in self.places and place not in used:
                    message = f"the file holds a second copy of rows that are in {self.places[number].file}"
                    self._findings.add(Code.FILE_STRAY, message, file=place.file)
                explained.add(place.file)
        for name in tables:
            if name not in explained and (bad := self._unreadable.get(name)):
                remedy = "Restore or remove the file, or release the other episodes with `on_error: skip`."
                self._findings.add(bad.code, f"{bad.message}; episodes in it are lost", file=name, remedy=remedy)
            elif name not in explained:
                self._findings.add(Code.FILE_STRAY, "no episode has its rows here", file=name)
        # lerobot reads the files in order of their names, and takes row i for item i.
        starts = [(place.file, place.rows.start) for place in self.places.values()]
        if not self._info.is_v2 and starts != sorted(starts):
            self._findings.add(Code.EPISODES_ORDER, "the data files do not hold the episodes in order", file="data")
