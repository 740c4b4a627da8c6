"""Takes one episode through a build's reader, ops and checks, and stores nothing."""

import fnmatch
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from episeal import ops
from episeal.checks.comparison import Comparison
from episeal.checks.statistics import StatisticsAudit
from episeal.checks.survey import Survey
from episeal.checks.windows import VideoFiles
from episeal.compile.compiler import compile_pipeline
from episeal.compile.dropping import Dropping
from episeal.compile.pictures import UnknownColoursError
from episeal.compile.reading import compile_reading, compile_selection
from episeal.formats import open_recording
from episeal.formats.segments import require_own_frames
from episeal.model.account import Account, Level, Setting
from episeal.model.codes import Code
from episeal.model.episode import PAUSED, TRIMMED, Episode, LeftOutError, Recording
from episeal.model.findings import BadInputError, Finding, Findings, UserError, counted, having, summarise
from episeal.model.layout import PERSISTENT
from episeal.model.manifest import episode_id
from episeal.model.names import suggestion
from episeal.model.scope import opened_by_reader
from episeal.model.source_fingerprint import checksum_in
from episeal.model.stream import Stream
from episeal.preview.choosing import Choice
from episeal.recipe.pictures import PICTURE_KEYS
from episeal.recipe.subtask_cells import check_subtasks
from episeal.recipe.transforms import Transforms
from episeal.storage.plan import Entry, Plan
from episeal.transforms.base import with_layout
from episeal.transforms.pipeline import Pipeline
from episeal.transforms.selection import short_episodes, unmet_condition, unwanted_episodes
from episeal.transforms.subtasks import LANGUAGE, as_released, starts_among
from episeal.video.packets import Packets, answering_from, read_header


class Stage(NamedTuple):
    recording: Recording
    episode: Episode


@dataclass(frozen=True)
class Trial:
    """`before` is the episode as it was read and named. `after` is None if the recipe leaves it no rows.

    `recorded_as` has the name in `before` of each feature that it gave. `left_out` says why a build omits the episode.
    `cuts` counts the rows that were cut, by cause. `before` already lacks the `unread` features, and has the
    channels of the `reordered` ones in their new order.
    """

    id: str
    source_frames: int
    before: Stage
    after: Stage | None
    recorded_as: dict[str, str]
    unread: list[str]
    reordered: set[str]
    cuts: dict[str, int]
    left_out: str | None
    findings: list[Finding]
    notes: list[str]


class _ScannedOnce(VideoFiles):
    """The reader, the checks and each picture would otherwise scan the same file again."""

    def __init__(self) -> None:
        super().__init__()
        self._scanned = cache(Packets.scan)

    def probe(self, path: Path, name: str) -> tuple[Stream, int]:
        return read_header(path, name)

    def scan(self, path: Path, name: str) -> Packets:
        return self._scanned(path, name)

    _scan = scan


@contextmanager
def tried(choice: Choice) -> Iterator[Trial]:
    """Yields the chosen episode, whose pictures can be read until the block ends. Raises UserError if it is faulty."""
    videos = _ScannedOnce()
    with tempfile.TemporaryDirectory(prefix="episeal-preview-") as scratch, answering_from(videos):
        for entry in choice.entries:
            record = _Record(choice.plan, entry, videos)
            try:
                read = record.open(Path(scratch))
                number = record.choose(read, choice.number, takes_any=entry is choice.entries[-1])
                if number is not None:
                    yield record.take(read, number)
                    return
            except BadInputError as bad:
                raise record.refusal(bad) from bad


def _cuts(pipeline: Pipeline, edited: Episode) -> dict[str, int]:
    cuts = dict(edited.notes.get(TRIMMED, {}))
    if seconds := sum(edited.notes.get(PAUSED, {}).values()):
        cuts["pauses"] = round(seconds * pipeline.named.layout.fps)
    if last_rows := sum(op.count for op in pipeline.ops if isinstance(op, ops.DropLastRows)):
        cuts["last_row"] = last_rows
    return cuts


def _reordered(read: Recording, named: Recording) -> set[str]:
    reordered = set()
    for name, feature in named.layout.features.items():
        recorded = read.layout.features.get(named.origins[name].name)
        before, after = (recorded or feature).listed_names, feature.listed_names
        if before != after and sorted(before) == sorted(after):
            reordered.add(name)
    return reordered


class _Record:
    def __init__(self, plan: Plan, entry: Entry, videos: VideoFiles) -> None:
        self._entry = entry
        self._source = plan.source_of(entry)
        self._dataset = plan.dataset
        self._videos = videos
        self._selection = compile_selection(self._source, self._dataset)
        self._findings = Findings(repairing=True, accepted={*self._source.accept, *self._dataset.accept})
        self._number: int | None = None

    def open(self, scratch: Path) -> Recording:
        entry = self._entry
        path = opened_by_reader(entry.path, entry.scope)
        read = open_recording(compile_reading(path, self._source, self._dataset, self._findings, scratch, entry.scope))
        if read.lacks_features or not read.lengths:
            raise self.refusal(otherwise="it has no episodes")
        return read

    def choose(self, read: Recording, asked: int | None, *, takes_any: bool) -> int | None:
        """Returns the episode that was asked for, or the first that is wanted, or with `takes_any` the first."""
        if asked is None:
            unwanted = unwanted_episodes(read, self._selection) | short_episodes(read.lengths, self._selection)
            wanted = (number for number in read.lengths if number not in unwanted)
            return next(wanted, min(read.lengths) if takes_any else None)
        if asked not in read.lengths:
            numbers = " to ".join(dict.fromkeys(map(str, (min(read.lengths), max(read.lengths)))))
            has = counted(len(read.lengths), "episode")
            raise UserError(f"There is no {episode_id(self._entry.id, asked)}: its record has {has}, {numbers}.")
        return asked

    def take(self, read: Recording, number: int) -> Trial:
        self._number = number
        left_out = self._left_out_unread(read, number)
        if number in read.filtered:  # nothing of it can be read
            raise self.refusal(otherwise=f"it is left out, as {left_out}")
        pipeline = compile_pipeline(read, self._source, self._dataset, self._findings)
        episodes = read.some_episodes([number]) if read.some_episodes else read.episodes()
        original = next((episode for episode in episodes if episode.number == number), None)
        if original is None:
            raise self.refusal(otherwise=f"it is left out unread, as {left_out}")
        named, after = pipeline.name(original), None
        try:
            after = Stage(pipeline.recording, pipeline.edit(named))
        except LeftOutError as reason:
            left_out = left_out or str(reason)
        if after:
            left_out = left_out or self._left_out_edited(after)
            self._check(read, pipeline, original, after.episode)
            after = self._with_subtasks(original, after)
        # A doubt still gets its page, since the user must look to settle it.
        faults = having("fault", self._own_findings())
        if any(fault.episode == number and not fault.is_open_doubt for fault in faults):
            raise self.refusal()
        names = {origin.name: name for name, origin in pipeline.named.origins.items()}
        assert pipeline.account
        return Trial(
            id=episode_id(self._entry.id, number),
            source_frames=original.frames,
            before=Stage(pipeline.named, named),
            after=after,
            recorded_as={
                name: names[own.name] for name, own in pipeline.recording.origins.items() if own.name in names
            },
            unread=self._unread(read),
            reordered=_reordered(read, pipeline.named),
            cuts=_cuts(pipeline, after.episode) if after else {},
            left_out=left_out,
            findings=self._own_findings(),
            notes=[*self._unmatched_entries(pipeline.account), *self._moved_decision(original), *self._undecided()],
        )

    def _unread(self, read: Recording) -> list[str]:
        recorded = list(read.origin["features"])
        unread = Dropping(self._source, self._dataset, recorded).unread
        return [name for name in recorded if name in unread]

    def _left_out_unread(self, read: Recording, number: int) -> str | None:
        decision = self._entry.decisions.get(number)
        if decision and decision.keep is False:
            return "the review sheet drops it" + (f" ({decision.reason})" if decision.reason else "")
        return (short_episodes(read.lengths, self._selection) | unwanted_episodes(read, self._selection)).get(number)

    def _left_out_edited(self, after: Stage) -> str | None:
        recording, episode = after
        too_short = short_episodes({episode.number: episode.frames}, self._selection)
        return too_short.get(episode.number) or unmet_condition(episode, recording, self._selection)

    def _check(self, read: Recording, pipeline: Pipeline, original: Episode, edited: Episode) -> None:
        recording, dataset = pipeline.recording, self._dataset
        Comparison(self._entry.id, read, recording, pipeline.ops, self._videos).check(original, edited)
        survey = Survey(
            recording,
            self._findings,
            StatisticsAudit(recording),
            max_drift=dataset.max_drift,
            named_checks=dataset.check.of_plugins,
            videos=self._videos,
        )
        survey.check(edited)
        survey.motion.flush()

    def _with_subtasks(self, original: Episode, after: Stage) -> Stage:
        """A build adds them at its gate, after the ops."""
        recording, episode = after
        require_own_frames(original.subtasks, original.frames)
        decision = self._entry.decisions.get(original.number)
        of_sheet = decision.subtasks if decision else ()
        try:
            check_subtasks(of_sheet, original.frames)
        except ValueError as problem:
            remedy = "Correct the review sheet's `subtasks`. They count the source's frames, from 0."
            raise BadInputError(Code.REVIEW_RANGE, str(problem), remedy=remedy) from problem
        subtasks, features = of_sheet or original.subtasks, recording.layout.features
        if not (subtasks or PERSISTENT in features):
            return after
        recording = with_layout(recording, features=features | {PERSISTENT: features.get(PERSISTENT, LANGUAGE)})
        starts = starts_among(subtasks, episode.source_rows) if subtasks else None
        rows = as_released(episode.rows, recording.layout, starts, as_tasks=self._dataset.subtasks_as_tasks)
        return Stage(recording, replace(episode, rows=rows))

    def _own_findings(self) -> list[Finding]:
        """Returns those about the episode or its whole record. Before an episode is chosen, it returns all."""
        return [
            finding.model_copy(update={"record": self._entry.id})
            for finding in self._findings
            if self._number is None or finding.episode in (None, self._number)
        ]

    def refusal(self, bad: BadInputError | None = None, otherwise: str = "") -> UserError:
        """Returns the error that tells the faults, or else says `otherwise`."""
        if bad:
            remedy = bad.remedy
            if isinstance(bad, UnknownColoursError):
                remedy = "Set the source's `channel_order` to `rgb` or `bgr`, and look at the preview's colours."
            self._findings.add(bad.code, bad.message, file=bad.file, remedy=remedy)
        subject = self._entry.id if self._number is None else episode_id(self._entry.id, self._number)
        faults = having("fault", self._own_findings())
        return UserError(
            f"{subject} cannot be previewed" + (f".\n{summarise(faults)}" if faults else f": {otherwise}.")
        )

    def _unmatched_entries(self, account: Account) -> Iterator[str]:
        """A build stops at a name that no record has. One record cannot tell that, so these are only notes."""
        features = [name for names in (*account.received.values(), *account.made.values()) for name in names]
        levels: dict[Level, Transforms] = {"source": self._source, "dataset": self._dataset}
        for level, settings in levels.items():
            choices = {"rename": account.received[level], "drop_features": [*features, *account.earlier_names]}
            choices |= dict.fromkeys((*PICTURE_KEYS, "depth"), account.views[level])
            for key, names in choices.items():
                for entry in getattr(settings, key, ()):
                    is_known = entry in names or fnmatch.filter(names, entry)
                    if not is_known and Setting(level, key, entry) not in account.used:
                        hint = suggestion(entry, dict.fromkeys(names))
                        yield f"the {level}'s `{key}` has `{entry}`, which matches nothing in this record: {hint}"

    def _moved_decision(self, original: Episode) -> Iterator[str]:
        decision = self._entry.decisions.get(original.number)
        made_for = decision.fingerprint if decision else ""
        if made_for and checksum_in(made_for) != checksum_in(original.fingerprint or ""):
            yield "the review sheet's row has another episode's `fingerprint`. A build says how to settle that."

    def _undecided(self) -> Iterator[str]:
        settings = [f"`where: {clause.text}`" for clause in self._selection.clauses if clause.waits_for_gate]
        if self._source.take or self._dataset.take:
            settings.append("`take`")
        if settings:
            yield f"only a build can tell whether the episode is kept by {' and '.join(settings)}."
