"""A release under review, and how its rows relate to the sources, the recipe and the sheet."""

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path

from episeal.convert.payload import parts_of
from episeal.model.findings import UserError
from episeal.model.layout import PERSISTENT
from episeal.model.manifest import episode_id
from episeal.model.names import composed
from episeal.model.subtasks import Subtask, Subtasks
from episeal.planning.overrides import with_overrides
from episeal.recipe.dataset import Dataset
from episeal.recipe.review_sheet import Decision, ReviewSheet
from episeal.recipe.sheet_file import FRAME, KEEP_FROM, KEEP_TO
from episeal.recipe.transforms import Trim
from episeal.review.catalogue import Catalogue
from episeal.review.playback import Playback
from episeal.review.refusals import Refusals
from episeal.review.source_frames import SourceFrames
from episeal.storage.plan import Entry, Plan, load_record


class OpenRelease:
    """A release under review. `plan` is the plan that it was built from, if that is still known."""

    def __init__(self, root: Path, plan: Plan | None) -> None:
        self.id, self.plan, self.catalogue, self.playback = root.name, plan, Catalogue(root), Playback(root)
        self._recorded_subtasks = lru_cache(64)(self._subtasks_in_record)

    @cached_property
    def decisions(self) -> dict[str, Decision]:
        entries = self.plan.entries if self.plan else []
        return {
            composed(episode_id(one.id, number)): said.content
            for one in entries
            for number, said in one.decisions.items()
        }

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return {entry.id: entry for entry in (self.plan.entries if self.plan else ())}

    @cached_property
    def refusals(self) -> Refusals | None:
        return Refusals(self.plan, self.catalogue.manifest, self.catalogue.indices) if self.plan else None

    def pause_trims(self, dataset: Dataset, record: str) -> list[Trim]:
        """Returns the trims with `pauses` that a recipe gives a record, with the release's name for their feature."""
        trims = [dataset.trim]
        entry = self._entries.get(record)
        if self.plan and entry and len(dataset.sources) == len(self.plan.dataset.sources):
            source = dataset.sources[entry.source]
            if trim := (with_overrides(dataset, source, record, ReviewSheet({}, [], {})) or source).trim:
                trims.append(trim.model_copy(update={"idle": dataset.rename.get(trim.idle or "", trim.idle)}))
        return [trim for trim in trims if trim and trim.pauses]

    def built_pause_trims(self, record: str) -> list[Trim]:
        return self.pause_trims(self.plan.dataset, record) if self.plan else []

    def _subtasks_in_record(self, record_id: str) -> dict[tuple[int, str | None], Subtasks]:
        """Unlike the release, a record has those whose frames are cut. The keys are numbers and fingerprints."""
        if not (self.plan and (record := load_record(self.plan.results.record(record_id)))):
            return {}
        fingerprints = {episode.number: episode.fingerprint for episode in record.episodes}
        rows = (row for part in parts_of(self.plan.results, record) for row in part.episodes)
        return {(row.number, fingerprints[row.number]): row.subtasks for row in rows if row.subtasks}

    def source_subtasks(self, index: int) -> Subtasks:
        """Returns an episode's subtasks that did not come from the sheet, by source frame."""
        episode = self.catalogue.manifest.episodes[index]
        if PERSISTENT not in self.playback.layout.features:
            return ()
        fingerprint = self.catalogue.fingerprints[episode.id]
        if recorded := self._recorded_subtasks(episode.record).get((episode.number, fingerprint)):
            return recorded
        # A source's own language column is known only from the release, unless the sheet has replaced it there.
        if self.decisions.get(composed(episode.id), Decision()).subtasks:
            return ()
        frames = SourceFrames.of(episode)
        return tuple(
            Subtask(frames.of_rows[row] if frames else row, text) for row, text in self.playback.subtasks(index)
        )

    def dropped_last(self, record: str) -> tuple[int, int]:
        """Returns how many source frames and release rows `last_row: drop` removes from the end of a range."""
        if not self.plan or not (entry := self._entries.get(record)):
            return 0, 0
        dataset = self.plan.dataset
        return dataset.rows_dropped_by(self.plan.source_of(entry)), dataset.rows_dropped_by(dataset)

    def range_cells(self, name: str, first: int | None, last: int | None) -> dict[str, str]:
        """Returns the cells that make the next release keep that range of the current rows.

        None leaves a cell as it is.
        """
        episode = self.catalogue.manifest.episodes[self.catalogue.indices[name]]
        if (frames := SourceFrames.of(episode)) is None or self.plan is None:
            raise UserError("Only the release of the last build can be trimmed here. Run a build, and then trim.")
        final = episode.frames - 1
        if not 0 <= (first or 0) <= (final if last is None else last) <= final:
            raise UserError(f"{name} has the frames 0 to {final}.")
        seconds = max((trim.margin for trim in self.built_pause_trims(episode.record)), default=0)
        margin = math.ceil(round(seconds * self.playback.layout.fps, 6))
        built = self.decisions.get(composed(name), Decision())
        ends: dict[str, int | None] = {}
        if first is not None:
            ends[KEEP_FROM] = frames.of_rows[frames.start_outside_pauses(first, margin)] if first else built.keep_from
        if last == final:
            ends[KEEP_TO] = built.keep_to
        elif last is not None:
            frames_ahead, rows_ahead = self.dropped_last(episode.record)
            frame = frames.after(frames.end_outside_pauses(last, margin), rows_ahead) + frames_ahead
            ends[KEEP_TO] = min(frame, frames.count - 1)
        return {key: "" if frame is None else str(frame) for key, frame in ends.items()}

    def suggested_cells(self, name: str, present: Mapping[str, str]) -> tuple[dict[str, str], bool]:
        """Returns the cells of the suggested trim, and whether it gave way to an end that the sheet has."""
        rows = self.playback.suggested_rows(self.catalogue.indices[name])
        suggested = self.range_cells(name, *rows) if rows else {}
        is_overruled = any(present.get(key, frame) != frame for key, frame in suggested.items())
        cells = {key: frame for key, frame in suggested.items() if key not in present}
        first, last = (FRAME.fullmatch((cells | dict(present)).get(key, "")) for key in (KEEP_FROM, KEEP_TO))
        is_empty = first and last and int(first[1]) > int(last[1])
        return ({} if is_empty else cells), is_overruled
