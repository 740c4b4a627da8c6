"""Makes the merge order. It holds one record, or one part of a large one, at a time."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator

from episeal.assemble.black_cameras import FLAG_FORMULA, BlackCameras
from episeal.assemble.cameras import JudgedCameras
from episeal.assemble.data_packing import DataPacker
from episeal.assemble.duplicates import Duplicates
from episeal.assemble.labels import published_labels
from episeal.assemble.merge_order import Head, Totals, VideoFile
from episeal.assemble.recutting import Recutter
from episeal.assemble.robots import clashing_names, describes_robots, named_robots
from episeal.assemble.scores import agreed_scores
from episeal.assemble.splitting import Splitter
from episeal.assemble.subtasks import SubtaskColumn
from episeal.assemble.taking import Candidate, not_taken
from episeal.assemble.video_files import VideoPacker
from episeal.convert.payload import SAMPLES, Part, Payload, parts_of
from episeal.formats.lerobot import writer
from episeal.formats.lerobot.scores import SCORES
from episeal.formats.sim.episode_files import BAKE, SIMULATOR
from episeal.model.codes import Code
from episeal.model.episode import PAUSED, TIME_SHIFT, TRIMMED
from episeal.model.episode_row import EpisodeRow
from episeal.model.findings import Findings, some
from episeal.model.layout import PERSISTENT, Layout
from episeal.model.manifest import episode_id, weakest
from episeal.model.record import ROWS, TRACES, Record
from episeal.recipe.splits import TRAIN
from episeal.statistics.exact import Summary, as_arrays
from episeal.storage.plan import Entry
from episeal.work.build import Build
from episeal.work.carrying import AUDIO, SOUND_TRACK


class Ordering:
    """Builds the merge order, and collects what the gate checks.

    That is each record's layout and documents, the numbers of its episodes before `take`, and its tasks in the source.
    `unmet` has the episodes that `where` leaves out at the gate, and `not_taken` those that `take` does, by record.
    """

    def __init__(
        self,
        build: Build,
        findings: Findings,
        cameras: JudgedCameras | None = None,
        unmet: dict[str, dict[int, str]] | None = None,
    ) -> None:
        self._build, self._dataset = build, build.plan.dataset
        self._findings = findings
        self._cameras = cameras
        self._unmet = unmet or {}
        self._duplicates = self._new_duplicates()
        self._recutter = Recutter(build, findings)
        self._video_packer = VideoPacker(build)
        self._heads: dict[str, Head] = {}
        self._distinct: dict[str, Layout] = {}
        self._own_labels: dict[str, set[str]] = defaultdict(set)
        self._scores: dict[str, dict[str, object]] = defaultdict(dict)  # by file, and then by record
        self.episode_labels = published_labels(build)
        self.splitter = Splitter(build, findings, self._unmet)
        self.totals = Totals(splits={name: [] for name in self.splitter.names})
        self.totals.amounts.counts["split"] = dict.fromkeys(self.splitter.names, (0, 0))
        self._data_packer = DataPacker(build, self.totals)
        self.layouts: dict[str, Layout] = {}
        self.documents: dict[str, dict[str, object]] = {}
        self.moments: dict[str, dict[str, Summary]] = {}
        self.robots: dict[str, list[str]] = defaultdict(list)
        self.eligible: dict[str, set[int]] = defaultdict(set)
        self.source_tasks: dict[str, set[str]] = defaultdict(set)
        self.trimmed_by: dict[str, set[str]] = defaultdict(set)
        self.paused_by: dict[str, set[str]] = defaultdict(set)

        self.not_taken = not_taken(self._dataset, self._candidates(), findings) if self._dataset.has_take else {}
        shipping = [entry for entry, one in zip(build.plan.entries, build.summaries, strict=True) if one.ships]
        self._describes_robots, self._robots = describes_robots(build), dict[int, str]()
        records = map(build.whole_record, shipping if self._dataset.missing_cameras else ())
        texts = dict.fromkeys(json.dumps(record.payload["layout"]) for record in records if record.payload)
        self.black = BlackCameras(build, list(map(Layout.model_validate_json, texts)))
        self.subtasks = SubtaskColumn(build, findings)
        for first in shipping[:1]:
            self._note_record(build.whole_record(first))  # use its layout, even if another record's look is first
        for place, look in self._turns():
            record = build.whole_record(build.plan.entries[place])
            self._note_record(record)
            for part in parts_of(build.plan.results, record):
                self._note_own_labels(build.plan.entries[place], record, part)
                self._note_moments(record.id, part)
                self._add_episodes(place, record, part, look)
        for label, ids in sorted(self._own_labels.items()):
            message = f"the recipe reads `{label}` from the sheet alone, and not the values in {some(sorted(ids))}"
            findings.add(Code.LABEL_UNJUDGED, message, remedy="Copy those values into the review sheet.")
        self._data_packer.finish(findings)
        self.totals.scores = agreed_scores(build, self._scores, findings)
        self._leave_out_names(clashing_names(self.totals.layouts, self.totals.robots, findings))
        cached = [*self.black.keys, *self.subtasks.keys, *self._recutter.keys, *(cameras.keys if cameras else ())]
        self.totals.cached = list(dict.fromkeys(cached))
        order = [entry.id for entry in build.plan.entries if entry.id in self.layouts]
        self.layouts = {record: self.layouts[record] for record in order}
        self.documents = {record: self.documents[record] for record in order}
        self.totals.has_subtasks = bool(self.subtasks.given) or self.subtasks.changes_tasks
        for record_id in self.subtasks.given:
            if proof := self._heads[record_id].proof:
                proof[PERSISTENT] = weakest([proof[PERSISTENT], "moved"])
        self.heads = {record: self._heads[record] for record in order if record in self.totals.amounts.counts["record"]}
        self.videos: list[VideoFile] = self._video_packer.finish(self.layouts[order[0]].fps) if order else []

    def _turns(self) -> list[tuple[int, int | None]]:
        """Returns (record position, look) pairs in merge order. Within a source, episodes are grouped by look."""
        turns: list[tuple[int, int | None]] = []
        for place, record in enumerate(self._build.records):
            if record.origin.get("format") == SIMULATOR:
                turns += [(place, episode.number) for episode in record.episodes if episode.kept]
            elif record.payload is not None:
                turns.append((place, None))
        return sorted(turns, key=lambda turn: (self._build.plan.entries[turn[0]].source, turn[1] or 0))

    def _new_duplicates(self) -> Duplicates | None:
        return Duplicates(self._build, self._findings) if self._dataset.drop_duplicates else None

    def _candidates(self) -> Iterator[Candidate]:
        """Goes through the episodes once before they are placed. Duplicates and splits are as without `take`."""
        build, duplicates = self._build, self._new_duplicates()
        for place, look in self._turns():
            record = build.whole_record(entry := build.plan.entries[place])
            self.splitter.start_record(Payload.model_validate(record.payload).held_out)
            for part in parts_of(build.plan.results, record):
                for episode in self._of_turn(record, part.episodes, look):
                    is_duplicate = duplicates and duplicates.reason_against(place, episode)
                    if not is_duplicate and self.splitter.choose(entry, episode) == TRAIN:
                        yield Candidate(record.id, episode.number, entry.source, episode.split_group, episode.tasks[0])

    def _of_turn(self, record: Record, episodes: list[EpisodeRow], look: int | None) -> list[EpisodeRow]:
        unmet = self._unmet.get(record.id, {})
        return [episode for episode in episodes if look in (None, episode.number) and episode.number not in unmet]

    def _note_record(self, record: Record) -> None:
        assert record.payload
        whole = Payload.model_validate(record.payload)
        filled = self.subtasks.filled_layout(self.black.filled_layout(whole.layout))
        layout = self._build.carriers[record.id].layout(filled)
        text = layout.model_dump_json()
        if text not in self._distinct:
            self._distinct[text] = self.totals.layouts[record.id] = layout
        self.layouts[record.id] = self._distinct[text]
        self.documents[record.id] = {
            name: content for name, content in whole.documents.items() if name not in (BAKE, "robots", SCORES)
        }
        if "modality" in whole.documents:
            self.documents[record.id]["modality"] = self._build.carriers[record.id].modality(
                whole.documents["modality"]
            )
        self.splitter.start_record(whole.held_out)
        if self._describes_robots:
            self._robots = named_robots(record, whole, self.totals.robots, self._findings)
            self.robots[record.id] = sorted(set(self._robots.values()))
        flags = self.black.flags_for(whole.layout)
        whole.formulas |= dict.fromkeys(flags, FLAG_FORMULA)
        if whole.proof:
            whole.proof |= dict.fromkeys(flags, "computed")
            whole.proof |= dict.fromkeys(self.subtasks.missing_from(whole.layout), "moved")
        said = whole.model_dump(include=set(Head.model_fields))
        self._heads[record.id] = Head(bake=whole.documents.get(BAKE), is_gpu_encoded=record.is_gpu_encoded, **said)

    def _note_moments(self, record: str, part: Part) -> None:
        """The vectors of a record's first part are enough to tell its units."""
        if part.moments and record not in self.moments:
            vectors = [name for name, feature in part.layout.measurements.items() if len(feature.shape) == 1]
            self.moments[record] = {
                name: as_arrays(part.moments[name] | {"spread": part.spreads[name]})
                for name in vectors
                if name in part.spreads
            }

    def _note_own_labels(self, entry: Entry, record: Record, part: Part) -> None:
        """An old record or a plug-in may have labels in `metadata` alone, where the recipe does not see them."""
        sheet = self._build.plan.source_of(entry).from_sheet
        if not sheet.kinds or any(episode.labels for episode in record.episodes):
            return
        for episode, label in itertools.product(part.episodes, sheet.kinds):
            if episode.metadata.get(label) not in (None, False) and label not in sheet.labels.get(episode.number, {}):
                self._own_labels[label].add(entry.id)

    def _leave_out_names(self, features: set[str]) -> None:
        for layout in self._distinct.values():
            for name in features & layout.features.keys():
                layout.features[name] = layout.features[name].changed(names=None)

    def _add_episodes(self, place: int, record: Record, part: Part, look: int | None) -> None:
        self._heads[record.id].frames += part.episodes[-1].rows.stop
        released = self._released(place, record, part.episodes, look)
        part = self.subtasks.filled(self._build.plan.entries[place], self.black.filled(record.id, part), released)
        part = self._recutter.without_strays(record.id, part, released)
        frame_bytes = writer.frame_bytes(part.layout)
        for position, episode in enumerate(part.episodes):
            if episode.number not in released:
                continue
            episode.position = position
            self._place(self._build.plan.entries[place], record, part, episode)
            index = self._data_packer.add(part.layout, episode, episode.frames * frame_bytes + episode.other_bytes)
            self._count(part.layout, episode, index)

    def _released(self, place: int, record: Record, episodes: list[EpisodeRow], look: int | None) -> set[int]:
        """Returns the numbers of the episodes of this turn that meet `where`, are no duplicates, and are taken."""
        released = set()
        for kept in self._of_turn(record, episodes, look):
            self.source_tasks[record.id].update(kept.notes.get("source_tasks", kept.tasks))
            if self._duplicates and (reason := self._duplicates.reason_against(place, kept)):
                self.totals.duplicates[episode_id(record.id, kept.number)] = reason
            else:
                released.add(kept.number)
        self.eligible[record.id] |= released
        return released.difference(self.not_taken.get(record.id, ()))

    def _place(self, entry: Entry, record: Record, part: Part, episode: EpisodeRow) -> None:
        """Fills in the gate's columns, and leaves only the notes that are published."""
        carrier = self._build.carriers[record.id]
        samples = part.files.get(part.folder + SAMPLES)
        metadata = carrier.columns(episode.metadata) | self.episode_labels.get(
            episode_id(record.id, episode.number), {}
        )
        format_name = record.origin.get("format")
        notes = carrier.without_labels(episode.notes, metadata, format_name)
        episode.notes = carrier.notes(notes, episode.metadata, format_name)
        episode.metadata = metadata
        episode.record = record.id
        episode.robot = self._robots.get(episode.number)
        episode.rows_sha256 = part.files[part.folder + ROWS].sha256
        episode.samples_sha256 = samples.sha256 if samples else None
        episode.traces_sha256 = traces.sha256 if (traces := part.files.get(part.folder + TRACES)) else None
        for name in episode.scores:
            assert record.payload
            self._scores[name][record.id] = record.payload["documents"][SCORES][name]
        if self._cameras:
            self._cameras.add_measures(record.id, episode)
        if self.totals.splits:
            episode.split = self.splitter.split(entry, episode)
            episode.has_named_split = bool(self.splitter.named(entry, episode))
        has_audio = any(part.videos[clip.file].stream.has_audio for clip in episode.clips.values())
        with_audio = has_audio and carrier.takes(AUDIO, SOUND_TRACK)
        for camera, clip in episode.clips.items():
            episode.clips_sha256[camera] = part.files[clip.file].sha256
            episode.videos[camera] = self._video_packer.place(
                record, part, camera, clip, episode.frames, with_audio=with_audio
            )

    def _count(self, layout: Layout, episode: EpisodeRow, index: int) -> None:
        totals = self.totals
        if episode.split:
            totals.splits[episode.split].append(index)
        if episode.robot:
            totals.episodes_of_robots.setdefault(episode.robot, []).append(index)
        frames_of_tasks = self._data_packer.frames_of_tasks(layout, episode)
        totals.amounts.add(episode, frames_of_tasks, episode.robot or layout.robot_type)
        totals.has_dropped_ticks |= "dropped_ticks" in episode.notes
        totals.has_timed_streams |= bool(episode.streams)
        totals.largest_shift = max(totals.largest_shift, episode.notes.get(TIME_SHIFT, 0))
        for level, rows_cut in episode.notes.get(TRIMMED, {}).items():
            totals.trimmed_frames += rows_cut
            self.trimmed_by[episode.record].add(level)
        for level, seconds in episode.notes.get(PAUSED, {}).items():
            totals.paused_seconds += seconds
            self.paused_by[episode.record].add(level)
        if episode.drift is not None:
            totals.largest_drift = max(episode.drift, totals.largest_drift or 0.0)
        for psnr in (clip.psnr for clip in episode.clips.values() if clip.psnr is not None):
            totals.worst_psnr = min(psnr, totals.worst_psnr or psnr)

    def save(self) -> None:
        self._build.save("order/heads", self.heads)
        self._build.save("order/videos", self.videos)
        self._build.save("order/totals", self.totals)
