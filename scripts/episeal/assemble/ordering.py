"""Makes the merge order. It holds one record, or one part of a large one, at a time."""

import json
from collections import Counter, defaultdict

import numpy as np
import pydantic_core

from episeal.assemble.black_cameras import FLAG_FORMULA, BlackCameras
from episeal.assemble.duplicates import Duplicates
from episeal.assemble.episode_columns import ColumnTypes
from episeal.assemble.merge_order import Contents, DataFile, Head, Member, Totals, VideoFile
from episeal.assemble.recutting import Recutter
from episeal.assemble.robots import Robot, clashing_names, describes_robots, name_among
from episeal.assemble.splitting import Splitter
from episeal.assemble.video_files import VideoPacker
from episeal.convert.payload import ROWS, SAMPLES, Kept, Payload, payloads_of
from episeal.formats.lerobot import writer
from episeal.formats.lerobot.writer import Start
from episeal.formats.sim.episode_files import BAKE, SIMULATOR
from episeal.model.codes import Code
from episeal.model.episode import TIME_SHIFT, TRIMMED
from episeal.model.findings import Findings, some
from episeal.model.layout import TASK_COLUMN, Layout
from episeal.model.manifest import episode_id
from episeal.model.record import Record
from episeal.recipe.splits import TRAIN
from episeal.storage import parquet
from episeal.storage.plan import Entry
from episeal.work.build import Build
from episeal.work.carrying import AUDIO, SOUND_TRACK

DATA_FILE_EPISODES = 2000


class Ordering:
    """Builds the merge order, and collects what the gate checks.

    That is each record's layout and documents, the numbers of its released episodes, and its tasks in the source.
    """

    def __init__(self, build: Build, findings: Findings) -> None:
        self._build, self._dataset = build, build.plan.dataset
        self._duplicates = Duplicates(build, findings) if self._dataset.drop_duplicates else None
        self._recutter = Recutter(build)
        self._packer, self._heads = VideoPacker(build), dict[str, Head]()
        self._contents, self._bytes = Contents(), 0
        self._lengths, self._tasks = Counter[int](), Counter[str]()
        self._column_types = ColumnTypes()
        self._distinct: dict[str, Layout] = {}
        self._own_labels: dict[str, set[str]] = defaultdict(set)
        self._labels: parquet.RowFile | None = None
        self.totals = Totals(splits={name: [] for name in self._dataset.split_names})
        self.layouts: dict[str, Layout] = {}
        self.documents: dict[str, dict[str, object]] = {}
        self.shipped: dict[str, set[int]] = defaultdict(set)
        self.source_tasks: dict[str, set[str]] = defaultdict(set)
        self.splitter = Splitter(build, findings)
        self.trimmed_by: dict[str, set[str]] = defaultdict(set)

        shipping = [entry for entry, one in zip(build.plan.entries, build.summaries, strict=True) if one.ships]
        self._describes_robots, self._robots = describes_robots(build), dict[str, str]()
        records = map(build.whole_record, shipping if self._dataset.missing_cameras else ())
        texts = dict.fromkeys(json.dumps(record.payload["layout"]) for record in records if record.payload)
        self.black = BlackCameras(build, list(map(Layout.model_validate_json, texts)))
        for first in shipping[:1]:
            self._note_record(build.whole_record(first))  # use its layout, even if another record's look is first
        for place, look in self._turns():
            record = build.whole_record(build.plan.entries[place])
            self._note_record(record)
            for payload in payloads_of(record, build.cache.path):
                self._add_episodes(place, record, payload, look)
                self._note_own_labels(build.plan.entries[place], payload)
        for label, ids in sorted(self._own_labels.items()):
            message = f"the recipe reads `{label}` from the sheet alone, and not the values in {some(sorted(ids))}"
            findings.add(Code.LABEL_BLANK, message, remedy="Copy those values into the review sheet.")
        self._close_data_file()
        self.totals.episode_columns = self._column_types.finish(findings)
        self._leave_out_names(clashing_names(self.totals.layouts, self.totals.robots, findings))
        self.totals.cached = list(dict.fromkeys([*self.black.keys, *self._recutter.keys]))
        order = [entry.id for entry in build.plan.entries if entry.id in self.layouts]
        self.layouts = {record: self.layouts[record] for record in order}
        self.documents = {record: self.documents[record] for record in order}
        self.heads = {record: self._heads[record] for record in order if self.shipped[record]}
        self.videos: list[VideoFile] = self._packer.finish(self.layouts[order[0]].fps) if order else []

    def _turns(self) -> list[tuple[int, int | None]]:
        """Returns (record position, look) pairs in merge order. Within a source, episodes are grouped by look."""
        turns: list[tuple[int, int | None]] = []
        for place, record in enumerate(self._build.records):
            if record.origin.get("format") == SIMULATOR:
                turns += [(place, episode.number) for episode in record.episodes if episode.kept]
            elif record.payload is not None:
                turns.append((place, None))
        return sorted(turns, key=lambda turn: (self._build.plan.entries[turn[0]].source, turn[1] or 0))

    def _note_record(self, record: Record) -> None:
        assert record.payload
        whole = Payload.model_validate(record.payload | {"episodes": []})
        layout = self._build.carriers[record.id].layout(self.black.filled_layout(whole.layout))
        text = layout.model_dump_json()
        if text not in self._distinct:
            self._distinct[text] = self.totals.layouts[record.id] = layout
        self.layouts[record.id] = self._distinct[text]
        self.documents[record.id] = {name: content for name, content in whole.documents.items() if name != BAKE}
        if "modality" in whole.documents:
            self.documents[record.id]["modality"] = self._build.carriers[record.id].modality(
                whole.documents["modality"]
            )
        if self._describes_robots:
            self._robots[record.id] = name_among(self.totals.robots, Robot.of(whole.layout, whole.padding))
        flags = self.black.flags_for(whole.layout)
        whole.formulas |= dict.fromkeys(flags, FLAG_FORMULA)
        whole.proof = whole.proof and whole.proof | dict.fromkeys(flags, "computed")
        said = whole.model_dump(include=set(Head.model_fields))
        self._heads[record.id] = Head(bake=whole.documents.get(BAKE), is_gpu_encoded=record.is_gpu_encoded, **said)

    def _note_own_labels(self, entry: Entry, payload: Payload) -> None:
        """An earlier release brings labels of its own, which `where` and formulas do not see."""
        for label in self._build.plan.source_of(entry).from_sheet.kinds:
            if any(kept.metadata.get(label) is not None for kept in payload.episodes):
                self._own_labels[label].add(entry.id)

    def _leave_out_names(self, features: set[str]) -> None:
        for layout in self._distinct.values():
            for name in features & layout.features.keys():
                layout.features[name] = layout.features[name].changed(names=None)

    def _add_episodes(self, place: int, record: Record, payload: Payload, look: int | None) -> None:
        self._heads[record.id].frames += (stored_frames := payload.episodes[-1].rows.stop)
        unfilled, (record, payload) = payload.episodes, self.black.filled(record, payload)
        released = self._released(place, record, unfilled, look)
        record, payload = self._recutter.without_strays(record, payload, released)
        layout, rows = payload.layout, record.files[payload.folder + ROWS]
        numbers = [feature for feature in layout.all_features.values() if feature.is_numeric]
        frame_bytes = sum(feature.size * np.dtype(feature.dtype).itemsize for feature in numbers)
        for position, kept in enumerate(payload.episodes):
            if kept.number not in released:
                continue
            # Format version 1 did not note the size, so the average of the record's rows is used.
            size = kept.frames * (rows.bytes // stored_frames if kept.other_bytes is None else frame_bytes)
            size += kept.other_bytes or 0
            if self._bytes + size > writer.DATA_FILE_MIB * 2**20 or len(self._contents.members) >= DATA_FILE_EPISODES:
                self._close_data_file()
            self._bytes += size
            self._add_member(self._build.plan.entries[place], record, payload, position, kept)

    def _released(self, place: int, record: Record, episodes: list[Kept], look: int | None) -> set[int]:
        """Returns the numbers of the episodes of this turn that are no duplicates."""
        released = set()
        for kept in (kept for kept in episodes if look in (None, kept.number)):
            self.source_tasks[record.id].update(kept.notes.get("source_tasks", kept.tasks))
            if self._duplicates and (reason := self._duplicates.reason_against(place, kept)):
                self.totals.duplicates[episode_id(record.id, kept.number)] = reason
            else:
                released.add(kept.number)
        return released

    def _add_member(self, entry: Entry, record: Record, payload: Payload, position: int, kept: Kept) -> None:
        totals, rows, samples = (
            self.totals,
            record.files[payload.folder + ROWS],
            record.files.get(payload.folder + SAMPLES),
        )
        index = totals.end.episode + len(self._contents.members)
        if split := self.splitter.split(entry, kept) if totals.splits else None:
            totals.splits[split].append(index)
        carrier, decision = self._build.carriers[record.id], entry.decisions.get(kept.number)
        metadata = carrier.columns(kept.metadata) | (decision.content.labels if decision else {})
        notes = carrier.notes(kept.notes, kept.metadata, record.origin.get("format"))
        kept = kept.model_copy(update={"metadata": metadata, "notes": notes})
        has_audio = any(payload.streams[clip.file].has_audio for clip in kept.clips.values())
        with_audio = has_audio and carrier.takes(AUDIO, SOUND_TRACK)
        if robot := self._robots.get(record.id):
            totals.episodes_of_robots.setdefault(robot, []).append(index)
        clips = kept.clips.items()
        member = Member(
            record=record.id,
            kept=kept,
            position=position,
            rows=rows.sha256,
            samples=samples and samples.sha256,
            clips={camera: record.files[clip.file].sha256 for camera, clip in clips},
            videos={
                camera: self._packer.place(record, payload, camera, clip, kept.frames, with_audio=with_audio)
                for camera, clip in clips
            },
            tasks=self._number_texts(payload.layout, rows.sha256, kept),
            split=split,
            has_named_split=bool(split and self.splitter.named(entry, kept)),
            robot=robot,
        )
        self._contents.members.append(member)
        self.shipped[record.id].add(kept.number)
        self._lengths[kept.frames] += 1
        self._tasks.update(kept.tasks)
        totals.has_dropped_ticks |= "dropped_ticks" in kept.notes
        totals.has_timed_streams |= bool(kept.streams)
        totals.largest_shift = max(totals.largest_shift, kept.notes.get(TIME_SHIFT, 0))
        for level, rows_cut in kept.notes.get(TRIMMED, {}).items():
            totals.trimmed_frames += rows_cut
            self.trimmed_by[record.id].add(level)
        if kept.drift is not None:
            totals.largest_drift = max(kept.drift, totals.largest_drift or 0.0)
        for psnr in (clip.psnr for _, clip in clips if clip.psnr is not None):
            totals.worst_psnr = min(psnr, totals.worst_psnr or psnr)

    def _number_texts(self, layout: Layout, rows: str, kept: Kept) -> list[str]:
        """Numbers texts in order of first appearance. Returns the tasks to list for the episode."""
        listed: list[str] = []
        for column, table in layout.labels.items():
            texts = kept.tasks
            if column != TASK_COLUMN:
                if self._labels is None or self._labels.name != rows:
                    self._labels = parquet.RowFile(self._build.plan.results.stored(rows), rows, list(layout.labels))
                texts = self._labels.slice(kept.rows)[column].unique().drop_null().to_pylist()
            known = self.totals.texts.setdefault(table, {})
            self._contents.texts.setdefault(table, {}).update(
                {text: known.setdefault(text, len(known)) for text in texts}
            )
            listed += texts if table == "tasks" else []
        return list(dict.fromkeys(listed))

    def _close_data_file(self) -> None:
        contents, start = self._contents, self.totals.end
        if not contents.members:
            return
        self._column_types.add([member.kept.metadata for member in contents.members])
        # The first record gives the release its order of columns. Names of channels are not in a data file.
        layout = next(iter(self.layouts.values()))
        form = [(name, one.dtype, one.shape, one.is_depth) for name, one in layout.features.items()]
        episodes = [
            (
                one.rows,
                one.kept.first_row,
                one.kept.fingerprint,
                one.kept.drift,
                one.samples,
                one.position,
                one.split == TRAIN,
                one.robot,
                [(stream.name, stream.topic, stream.clock) for stream in one.kept.streams],
            )
            for one in contents.members
        ]
        content = [layout.fps, layout.labels, form, start[1:], contents.lengths, contents.texts, episodes]
        self.totals.data_files.append(DataFile(start, self._build.key_of(pydantic_core.to_json(content).decode())))
        self._build.save(f"order/{start.file}", contents)
        self.totals.end = Start(start.file + 1, start.episode + len(episodes), start.row + sum(contents.lengths))
        self._contents, self._bytes = Contents(), 0

    def save(self) -> None:
        self.totals.lengths, self.totals.tasks = self._lengths, self._tasks
        self._build.save("order/heads", self.heads)
        self._build.save("order/videos", self.videos)
        self._build.save("order/totals", self.totals)
