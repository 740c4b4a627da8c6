"""Gives each episode its subtasks, from the review sheet or else from its source, as lerobot's language column.

Records hold them by source frame, beside their rows. So editing one converts nothing, and changes neither an episode's
split nor which episodes are duplicates.
"""

from functools import partial

import pyarrow as pa

from episeal.assemble.filling import Filling
from episeal.checks.expected_subtasks import wrong_subtasks
from episeal.convert.payload import Part
from episeal.formats.segments import AGIBOT_COLUMN
from episeal.model.codes import Code
from episeal.model.episode import frames_by_steps
from episeal.model.episode_row import EpisodeRow
from episeal.model.findings import BadInputError, Findings, ProofError, UserError, counted
from episeal.model.layout import LANGUAGE_COLUMNS, PERSISTENT, Layout
from episeal.model.manifest import episode_id
from episeal.model.subtasks import Subtasks
from episeal.recipe.subtask_cells import check_subtasks
from episeal.storage.plan import Entry
from episeal.storage.store import StoredFiles
from episeal.transforms import subtasks as transform
from episeal.work.build import Build

SEGMENT_COLUMNS = (AGIBOT_COLUMN, "sub_tasks")


class SubtaskColumn(Filling):
    """If any record needs a language column, all get it.

    `given` has the records that it gave subtasks to, and `in_sources` those whose source has some.
    """

    def __init__(self, build: Build, findings: Findings) -> None:
        super().__init__(build)
        self._findings = findings
        self._as_tasks = build.plan.dataset.subtasks_as_tasks
        needed = {name for summary in build.summaries for name in summary.language_columns}
        for entry, summary in zip(build.plan.entries, build.summaries, strict=True):
            if summary.ships and any(one.subtasks and one.keep is not False for one in entry.decisions.values()):
                needed.add(PERSISTENT)
        self._columns = [name for name in LANGUAGE_COLUMNS if name in needed]
        self.given: set[str] = set()
        self.in_sources: set[str] = set()
        self.changes_tasks = False

    def missing_from(self, layout: Layout) -> list[str]:
        return [name for name in self._columns if name not in layout.features]

    def filled_layout(self, layout: Layout) -> Layout:
        added = dict.fromkeys(self.missing_from(layout), transform.LANGUAGE)
        return layout.changed(features=layout.features | added) if added else layout

    def filled(self, entry: Entry, part: Part, released: set[int]) -> Part:
        subtasks = {episode.number: own for episode in part.episodes if (own := self._subtasks_of(entry, episode))}
        as_tasks = self._as_tasks and PERSISTENT in self._columns
        if not (subtasks or as_tasks or self.missing_from(part.layout)):
            return part
        if subtasks:
            self.given.add(entry.id)
        if any(episode.subtasks for episode in part.episodes):
            self.in_sources.add(entry.id)
        for episode in part.episodes:
            if (decision := entry.decisions.get(episode.number)) and decision.subtasks:
                _forget_segments(episode)
            if episode.number in released and episode.number in subtasks:
                self._report_cut(entry, episode, subtasks[episode.number])
        layout = self.filled_layout(part.layout)

        def fill(stored: StoredFiles) -> Part:
            change = partial(_changed, entry.id, layout, subtasks, as_tasks)
            episodes = list(self._write_rows(entry.id, part, layout, stored, change))
            return Part(folder=part.folder, layout=layout, videos=part.videos, episodes=episodes)

        filled = self._cached(part, [layout, subtasks, as_tasks], fill)
        pairs = zip(part.episodes, filled.episodes, strict=True)
        self.changes_tasks |= any(old.fingerprint.tasks != new.fingerprint.tasks for old, new in pairs)
        return filled

    def _report_cut(self, entry: Entry, episode: EpisodeRow, subtasks: Subtasks) -> None:
        """A release lists its warnings, so this one does not quote the subtasks."""
        if lost := len(subtasks) - len(_starts(episode, subtasks)):
            message = f"it loses {counted(lost, 'subtask')} whose rows are all cut"
            remedy = "Nothing to do, unless `trim` or the review sheet cuts too much."
            self._findings.add(Code.LANGUAGE_LOST, message, record=entry.id, episode=episode.number, remedy=remedy)

    def _subtasks_of(self, entry: Entry, episode: EpisodeRow) -> Subtasks:
        decision = entry.decisions.get(episode.number)
        if not (decision and decision.subtasks):
            return episode.subtasks
        where = f"{self._build.plan.dataset.review}, row {decision.row}, {episode_id(entry.id, episode.number)}"
        if not (episode.source_rows and episode.source_steps):
            message = f"{where}: an earlier version made its record, and did not note which frames it kept"
            self._findings.add(Code.REVIEW_RANGE, message, remedy="Restore its source, or clear its `subtasks`.")
            return ()
        try:
            check_subtasks(decision.subtasks, episode.source_rows.frames)
        except ValueError as problem:
            remedy = "Correct that cell. It counts the source's frames, from 0."
            self._findings.add(Code.REVIEW_RANGE, f"{where}: {problem}", remedy=remedy)
        return decision.subtasks


def _forget_segments(episode: EpisodeRow) -> None:
    """GR00T, and a later build from a v2.1 export, would read the segments that the sheet has replaced."""
    for name in SEGMENT_COLUMNS:
        episode.metadata.pop(name, None)
        episode.notes.pop(name, None)


def _starts(episode: EpisodeRow, subtasks: Subtasks) -> dict[int, str]:
    assert episode.source_rows and episode.source_steps  # noqa: PT018
    frames = frames_by_steps(episode.source_rows.first, episode.source_steps, episode.frames)
    return transform.starts_among(subtasks, frames)


def _changed(
    record: str, layout: Layout, subtasks: dict[int, Subtasks], as_tasks: bool, episode: EpisodeRow, before: pa.Table
) -> pa.Table:
    """Returns an episode's rows with their subtasks, once those are proved."""
    name, own = episode_id(record, episode.number), subtasks.get(episode.number, ())
    starts = _starts(episode, own) if own else None
    try:
        rows = transform.as_released(before, layout, starts, as_tasks=as_tasks)
    except BadInputError as bad:
        raise UserError(f"{name}: {bad.message}. {bad.remedy}") from None
    for what in wrong_subtasks(episode, own, before, rows, layout, as_tasks=as_tasks):
        raise ProofError(f"{name} differs from its source and the review sheet in {what} (proof.rows)")
    return rows
