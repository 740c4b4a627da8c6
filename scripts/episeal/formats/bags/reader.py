"""Opens a bag as episodes, with one column for each feature that the recipe takes from a topic."""

import itertools
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.alignment import sampling, spans
from episeal.formats.bags.cues import Tasks, marked_spans
from episeal.formats.bags.images import ImageTap, Kind, image_of
from episeal.formats.bags.publishers import two_publishers
from episeal.formats.bags.rereading import Rereader
from episeal.formats.bags.scanning import MARKERS, TASKS, Scan, topics_told
from episeal.formats.bags.step_values import StepValues
from episeal.formats.bags.timed_taps import TimedTap, timed_taps
from episeal.formats.bags.video_packets import PacketTap
from episeal.formats.fingerprints import digest_of_ends, source_fingerprint
from episeal.formats.reading import Reading
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, image_column, repeated_text
from episeal.model.episode import REFERENCE_FRAMES, Episode, PictureStream, Recording, Traits
from episeal.model.findings import BadInputError, MissingSettingError, some
from episeal.model.layout import TASK_COLUMN, Layout, stored_rate
from episeal.model.recipe_lines import drop_or_skip, give_a_task, missing_settings
from episeal.model.timing import Cover, Span, Times, Timing
from episeal.recipe.mapping import STREAM_KEYS, Mapping
from episeal.recipe.reading import BagSettings

LONGEST_NOTE = 4096


def open_recording(reading: Reading[BagSettings]) -> Recording:
    return _Reader(reading).recording()


def _refuse_missing_settings(reading: Reading[BagSettings], scan: Scan) -> None:
    has_task = reading.tasks.task or reading.tasks.by_episode or reading.settings.task_topic or scan.bag.task
    examples = missing_settings(reading.settings.fps, has_task, 30)
    if not scan.taps.keys() - {MARKERS, TASKS}:
        examples["features"] = "{observation.state: {topic: /joint_states}}"
    if examples:
        topics = f". `episeal init --from` proposes features. The topics are: {topics_told(scan.bag)}"
        raise MissingSettingError(
            f"the bag does not give its {' or '.join(examples)}{topics * ('features' in examples)}", examples
        )


class _Reader:
    def __init__(self, reading: Reading[BagSettings]) -> None:
        self.reading, self.findings, settings = reading, reading.findings, reading.settings
        self.scan = Scan(reading)
        _refuse_missing_settings(reading, self.scan)
        self.fps = stored_rate(settings.fps or 1)
        self.timed, self.simulation = timed_taps(self.scan, settings, self.findings)
        markers = self.timed.pop(MARKERS, None)
        self.tasks = Tasks(self.timed.pop(TASKS)) if TASKS in self.timed else None
        self.streams = [stream for one in self.timed.values() for stream in one.streams]
        self.features = {name: one.tap.feature(one.at([0] * len(one.streams))) for name, one in self.timed.items()}
        self._step_values = StepValues(self.streams, self.fps, self.findings)
        for name, timed in self.timed.items():
            self._step_values.check_differences(timed, self.features[name])
        self.spans = [spans.ALWAYS]
        self.restarting = set[str]()
        self._first_frames: dict[str, str] = {}
        if markers and settings.episode_markers:
            self.spans = marked_spans(markers, settings.episode_markers, self.findings)
        elif settings.episode_gap:
            pauses = self.simulation.pauses(settings.episode_gap).tolist() if self.simulation else []
            self.spans = spans.between_gaps(self.streams, settings.episode_gap, pauses)
            self.restarting = {stream.name for stream in spans.regular(self.streams)}
        elif self.scan.starts[1:]:
            self.spans = list(self._recordings())
            self.restarting = {stream.name for stream in self.streams}

    def _recordings(self) -> Iterator[Span]:
        """Yields the span of each recording in a folder of several."""
        numbers = np.concatenate([own for timed in self.timed.values() for own in timed.numbers])
        times = np.concatenate([stream.times for stream in self.streams])
        for first, stop in itertools.pairwise([*self.scan.starts, len(self.scan.spool.received)]):
            if len(own := times[(first <= numbers) & (numbers < stop)]):
                yield Span(int(own.min()), int(own.max()))

    def _check_messages(self, episode: int, aligned: sampling.Aligned) -> None:
        """Each stream must mean one thing, from its first row to its last, and the same as in earlier episodes."""
        all_positions = iter(aligned.positions)
        for timed in self.timed.values():
            for place, stream in enumerate(timed.streams):
                used = timed.numbers[place][next(all_positions)]
                timed.tap.check(used, episode)
                arrivals = timed.arrivals[place]
                between = arrivals[(used.min() <= arrivals) & (arrivals <= used.max())]
                frames = [f"`{name}`" for name in timed.tap.frames(between)]
                first = self._first_frames.setdefault(stream.name, frames[0]) if frames else None
                if others := [other for other in frames if other != first]:
                    message = f"the frame of {stream.label} changes from {first} to {some(others)}"
                    self.findings.add(Code.BAG_MIXED, message, episode=episode)
                if sign := two_publishers(timed, place, between):
                    self.findings.add(Code.BAG_PUBLISHERS, f"{stream.label} {sign}", episode=episode)

    def _reference_frames(self, timed: TimedTap) -> dict[str, list[int]]:
        """Returns the episodes that use each frame of reference, for the gate to compare with other records."""
        episodes: dict[str, list[int]] = {}
        times = timed.streams[0].times
        for number, span in enumerate(self.spans):
            within = timed.numbers[0][times.searchsorted(span.start) : times.searchsorted(span.end, "right")]
            for frame in timed.tap.frames(within):
                episodes.setdefault(frame, []).append(number)
        return episodes

    def _aligned(self, span: Span) -> tuple[Cover, sampling.Aligned]:
        rows = spans.covered(self.streams, span, self.restarting)
        return rows, sampling.align(self.streams, rows, self.fps)

    def _length(self, span: Span) -> int | None:
        try:
            return len(self._aligned(span)[1].ticks)
        except BadInputError:  # it is reported when the episode is read
            return None

    def _images(self, timed: TimedTap, positions: list[int]) -> Iterator[NDArray[Any]]:
        """Yields the images that rows use. It decodes only those, and the packets that they depend on."""
        if isinstance(timed.tap, PacketTap):
            images = timed.tap.images(timed.numbers[0][positions].tolist())
        else:
            images = (image_of(*timed.at([position])) for position in positions)
        shape = self.features[timed.tap.name].shape
        for row, image in enumerate(images):
            if list(image.shape) != shape:
                raise BadInputError(Code.VIDEO_SIZE, f"the image of row {row} is {list(image.shape)}, not {shape}")
            yield image

    def _column(self, name: str, positions: list[sampling.Positions]) -> pa.Array:
        timed, feature = self.timed[name], self.features[name]
        if len(positions[0]) * feature.size * (2 if feature.is_camera else 8) > limits.EPISODE_BYTES.value:
            remedy = f"Cut the recording into shorter episodes. {drop_or_skip(name)}"
            raise BadInputError(
                Code.FILE_LIMIT, f"`{name}` would take over {limits.EPISODE_BYTES.value:,} bytes", remedy=remedy
            )
        rows = (timed.tap.row(timed.at(row)) for row in np.column_stack(positions).tolist())
        if feature.is_camera:
            return image_column(row.tobytes() for row in rows)
        return from_numpy(np.stack(list(rows)))

    def _task_column(self, number: int, moments: Times) -> pa.Array:
        if self.tasks and (texts := self.tasks.at(moments)):
            return pa.array(texts, pa.string())
        if not (task := self.scan.bag.task or self.reading.tasks.given_for(number)):
            raise BadInputError(Code.TASKS_UNKNOWN, "the episode has no task", remedy=f"{give_a_task(number)}.")
        return repeated_text(task, len(moments))

    def _episode(self, number: int, span: Span) -> Episode:
        rows, aligned = self._aligned(span)
        sampling.refuse_stale(self.streams, aligned)
        spans.report_uncovered(self.streams, span, rows, number, self.findings)
        self._check_messages(number, aligned)
        used = [stream.times[own] for stream, own in zip(self.streams, aligned.positions, strict=True)]
        columns, videos = {}, dict[str, Any]()
        for name, timed in self.timed.items():
            own = [place for place, stream in enumerate(self.streams) if stream.feature == name]
            if self.features[name].dtype == "video":
                stream, times = timed.streams[0], used[own[0]].tolist()
                selection = {
                    "topic": stream.topic,
                    "clock": stream.clock,
                    "times": times,
                    "types": self.reading.settings.message_types,
                }
                videos[f"/{name}"] = PictureStream(
                    partial(self._images, timed, aligned.positions[own[0]].tolist()), selection
                )
            else:
                positions = [aligned.positions[place] for place in own]
                columns[f"/{name}"] = self._column(name, positions)
                self._step_values.check_outcomes(timed, self.features[name], positions, span, number)
        uses = list(map(sampling.use_of, self.streams, aligned.positions, aligned.ages))
        timing = Timing(
            span=span,
            cover=rows,
            ticks=aligned.ticks,
            streams=self.streams,
            used=np.column_stack(used),
            uses=uses,
            samples=Rereader(self.timed),
            tasks=(self.tasks.times, self.tasks.texts) if self.tasks else None,
            simulation=self.simulation,
        )
        table = pa.table(columns | {TASK_COLUMN: self._task_column(number, aligned.moments)})
        # The times of a span between gaps depend on the features, and its place among the spans does not.
        place = (number, len(self.spans)) if self.restarting else (span.start, span.end)
        fingerprint = source_fingerprint([*self._ends, repr(place).encode()], len(table))
        return Episode(number, table, videos, file=self.scan.bag.files[0].name, timing=timing, fingerprint=fingerprint)

    @cached_property
    def _ends(self) -> list[bytes]:
        return [digest_of_ends(path) for path in self.scan.bag.files]

    def episodes(self) -> Iterator[Episode]:
        for number, span in enumerate(self.spans):
            with self.findings.catching(episode=number):
                yield self._episode(number, span)

    def _mapping(self, name: str) -> Mapping:
        """Returns a mapping that treats the feature's column as an array of the source."""
        given, feature = self.reading.settings.features[name].given, self.features[name]
        keys = {key: value for key, value in given.items() if key not in (*STREAM_KEYS, "topic")}
        return Mapping.of(name, **keys | ({} if feature.is_camera else {"names": feature.names}))

    def recording(self) -> Recording:
        path, settings, bag = self.reading.path, self.reading.settings, self.scan.bag
        origin = {
            "format": "bag",
            "topics": bag.topics,
            "features": {name: mapping.given for name, mapping in settings.features.items()},
            "message_types": sorted(self.scan.decoder.used_definitions),
            "camera_info": self.scan.camera_info,
            "attributes": {key: value[:LONGEST_NOTE] for key, value in bag.metadata.items()},
            "cast_max_abs_error": {},
            REFERENCE_FRAMES: {
                name: self._reference_frames(timed) for name, timed in self.timed.items() if not timed.tap.is_camera
            },
        }
        kinds = {name: timed.tap.kind for name, timed in self.timed.items() if isinstance(timed.tap, ImageTap)}
        return Recording(
            path.parent if path.is_file() else path,
            Layout(
                fps=self.fps,
                robot_type=settings.robot_type,
                features={f"/{name}": one for name, one in self.features.items()},
            ),
            {number: self._length(span) for number, span in enumerate(self.spans)},
            self.episodes,
            origin,
            bag.used,
            mappings={name: self._mapping(name) for name in self.features},
            traits=Traits(
                deep=frozenset(name for name, one in self.features.items() if one.dtype == "image"),
                unknown_colours=frozenset(name for name, kind in kinds.items() if kind is Kind.UNKNOWN),
                assumed_colours=frozenset(name for name, kind in kinds.items() if kind is Kind.UNSTATED),
                swapped_colours=frozenset(name for name, kind in kinds.items() if kind is Kind.SWAPPED),
            ),
        )
