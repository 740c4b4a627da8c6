"""The files that a recipe describes beside an HDF5 file, a Zarr store or a bag."""

import copy
from pathlib import Path

from episeal.formats import splits
from episeal.formats.folders.episode_files import EpisodeFiles
from episeal.formats.folders.lookups import labels_in, subtasks_of, task_of
from episeal.formats.folders.streams import OpenStream, OwnArrays, StreamOpener
from episeal.formats.reading import Reading
from episeal.model.findings import BadInputError, MissingSettingError
from episeal.model.patterns import EPISODE, SPLIT, STEM, TASK
from episeal.model.scope import stem_of
from episeal.model.subtasks import Subtasks
from episeal.recipe.files import listed
from episeal.recipe.labels import Label
from episeal.recipe.reading import DescribedSettings
from episeal.storage.files import list_files

WHOLE = -1  # in place of an episode's number, where all episodes share the files


def root_of(reading: Reading) -> Path:
    """Return the folder from which a record's files are named."""
    if reading.scope:
        return Path(reading.scope.root)
    return reading.path.parent if reading.path.is_file() else reading.path


class SideCars:
    """`labels`, `tasks` and `subtasks` are by episode. `faults` has the episodes for which they could not be read."""

    def __init__(self, reading: Reading[DescribedSettings], numbers: list[int]) -> None:
        self._reading = reading
        settings = reading.settings
        self.root = root_of(reading)
        self.used: set[str] = set()
        self.labels: dict[int, dict[str, Label]] = {}
        self.tasks: dict[int, str | None] = {}
        self.subtasks: dict[int, Subtasks] = {}
        self.faults: dict[int, BadInputError] = {}
        self.unread_labels = frozenset[str]()
        self._values: dict[int, dict[str, str]] = {}
        self.give_tasks = bool(settings.task or TASK in settings.labels) and not settings.fixed_task
        if numbers == [WHOLE] and any(f"{{{EPISODE}}}" in pattern for pattern in settings.patterns):
            remedy = "Remove it. Give the whole recording's file a `time`, and it is cut as the bag is."
            raise MissingSettingError("a bag's side-cars have no `{episode}`", remedy=remedy)
        if numbers[1:]:
            _refuse_shared_files(settings)
        if settings.labels or self.give_tasks or (settings.subtasks and settings.subtasks.file):
            self._look_up(numbers)

    def _look_up(self, numbers: list[int]) -> None:
        settings = self._reading.settings
        shared = self.files(WHOLE)  # so that a table of all episodes is parsed once
        for number in numbers:
            files = copy.copy(shared)
            files.values = self._wildcards(number)
            try:
                self.labels.setdefault(number, {}).update(labels_in(files, settings.labels))
                if self.give_tasks and not self._reading.tasks.given_for(number):
                    self.tasks[number] = task_of(settings.task, files)
                self.subtasks[number] = subtasks_of(settings.subtasks, files)
            except BadInputError as bad:
                self.faults[number] = bad.with_traceback(None)
                self.unread_labels |= settings.labels.keys() - files.values.keys()
            self._values[number] = files.values

    def _wildcards(self, number: int) -> dict[str, str]:
        return {STEM: stem_of(self._reading.path), EPISODE: str(number)}

    def files(self, number: int) -> EpisodeFiles:
        files = EpisodeFiles(self.root, self._values.get(number) or self._wildcards(number))
        files.used = self.used
        return files

    def use_store(self, store: Path) -> None:
        self.used.update(path.relative_to(self.root).as_posix() for path in list_files(store).files.values())

    def features(self, number: int, fps: float, own: OwnArrays | None = None) -> dict[str, list[OpenStream]]:
        """Return the streams that come from files, or from the `own` arrays, by their features."""
        reading = self._reading
        opener = StreamOpener(self.files(number), fps, may_pass_video=reading.may_pass_video, own=own)
        return opener.features(reading.settings.features, reading.dropped)

    def labels_over(self, of_source: dict[int, dict[str, Label]]) -> dict[int, dict[str, Label]]:
        """The recipe's labels replace those of the same name that the source gives itself."""
        return {number: both for number, own in of_source.items() if (both := own | self.labels.get(number, {}))}

    def held_out(self, of_source: dict[str, list[int]]) -> dict[str, list[int]]:
        """The label `split` replaces the splits that the source gives itself."""
        if SPLIT not in self._reading.settings.labels:
            return of_source
        found: dict[str, list[int]] = {"train": []}
        for number, labels in self.labels.items():
            found.setdefault(str(labels.get(SPLIT, "train")), []).append(number)
        return splits.held_out(found)


def _refuse_shared_files(settings: DescribedSettings) -> None:
    telling = [f"{{{name}}}" for name in (EPISODE, *settings.labels)]
    for name, mapping in settings.features.items():
        for part in mapping.streams(name).values():
            place = " ".join([part.file or "", *listed(part.field)])
            if part.file and not any(wildcard in place for wildcard in telling):
                raise MissingSettingError(
                    f"the file has several episodes, and all would take `{name}` from {part.file}",
                    remedy="Write `{episode}` in its `file`, where the names have the episode's number.",
                )
