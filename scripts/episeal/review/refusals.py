"""What the next build would refuse in the sheet, by its own checks and the last build's records."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from episeal.model.findings import BadInputError
from episeal.model.manifest import Manifest, episode_id
from episeal.model.names import composed
from episeal.planning.episode_numbers import unknown_episodes
from episeal.recipe.mistakes import RecipeError
from episeal.recipe.review_sheet import Decision, ReviewSheet, understand
from episeal.recipe.sheet_file import SheetFile
from episeal.recipe.subtask_cells import check_subtasks
from episeal.storage.plan import Plan, load_record
from episeal.transforms.rows import check_range


class Refusals:
    def __init__(self, plan: Plan, manifest: Manifest, indices: Mapping[str, int]) -> None:
        """`indices` has the place of each released episode, by its id."""
        self._plan = plan
        self._manifest = manifest
        self._indices = {composed(name): index for name, index in indices.items()}
        self._entries = {composed(entry.id): entry for entry in plan.entries}
        self._records = [*(entry.id for entry in plan.entries), *plan.excluded, *plan.other_decisions]

    @cached_property
    def _listed_frames(self) -> dict[str, int | None]:
        return {
            composed(episode_id(source.id, episode.number)): episode.frames
            for source in self._manifest.sources
            for episode in source.episodes
        }

    def _source_frames(self, name: str) -> int | None:
        if name not in self._indices:
            return self._listed_frames[name]
        frames: int | None = self._manifest.episodes[self._indices[name]].origin.get("source_frames")
        return frames

    def of_sheet(self, file: SheetFile, sheet: ReviewSheet, splits: list[str]) -> dict[str, str]:
        """Returns the cause for each refused row, by its episode's id."""
        causes: dict[str, str] = {}
        for record, decisions in sheet.decisions.items():
            causes |= self._of_episodes(file.path, record, decisions)
        if unknown := sheet.decisions.keys() - set(map(composed, self._records)):
            causes |= self._of_records(file, splits, {record: sheet.decisions[record] for record in sorted(unknown)})
        return causes

    def _of_records(
        self, file: SheetFile, splits: list[str], unknown: Mapping[str, Mapping[int, Decision]]
    ) -> Iterator[tuple[str, str]]:
        try:
            understand(file, self._records, splits)
        except RecipeError as error:
            by_place = {mistake.message.partition(": there is no")[0]: str(mistake) for mistake in error.mistakes}
            for record, decisions in unknown.items():
                for number, decision in decisions.items():
                    cause = by_place.get(f"{file.path}, row {decision.row}", str(error.mistakes[0]))
                    yield episode_id(record, number), cause

    def _of_episodes(self, path: Path, record: str, decisions: Mapping[int, Decision]) -> Iterator[tuple[str, str]]:
        for number, decision in decisions.items():
            name = episode_id(record, number)
            if name not in self._indices and name not in self._listed_frames:
                yield from ((name, cause) for cause in self._unknown_episode(path, record, number, decision))
            elif decision.keep is not False and (frames := self._source_frames(name)):
                try:
                    check_range(decision.keep_from, decision.keep_to, frames)
                    check_subtasks(decision.subtasks, frames)
                except (BadInputError, ValueError) as error:
                    yield name, f"{path}, row {decision.row}: {error}."

    def _unknown_episode(self, path: Path, record: str, number: int, decision: Decision) -> Iterator[str]:
        entry = self._entries.get(record)
        if entry and (converted := load_record(self._plan.results.record(entry.id))):
            dataset = self._plan.dataset.model_copy(update={"review": str(path)})
            plan = self._plan.model_copy(update={"dataset": dataset})
            entry = entry.model_copy(update={"decisions": {number: decision}})
            yield from (str(mistake) for mistake in unknown_episodes(plan, entry, converted))
