"""Opens a bag as episodes, with one column for each topic or side-car that the recipe takes."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.alignment import sampling, spans
from episeal.alignment.rows import Rows, SamplesByFeature, timed_rows
from episeal.formats.bags.cues import Tasks, marked_spans, subtasks_at, texts_on
from episeal.formats.bags.images import ImageTap, Kind, image_of
from episeal.formats.bags.publishers import two_publishers
from episeal.formats.bags.rereading import Rereader
from episeal.formats.bags.scanning import CUES, MARKERS, SUBTASKS, TASKS, Scan, topics_told
from episeal.formats.bags.timed_taps import TimedTap, timed_taps
from episeal.formats.bags.video_packets import PacketTap
from episeal.formats.fingerprints import digest_of_ends, source_fingerprint
from episeal.formats.folders import by_time
from episeal.formats.folders.side_cars import WHOLE, SideCars
from episeal.formats.folders.streams import report_lost_chunks
from episeal.formats.naming import joined_mapping
from episeal.formats.reading import Reading
from episeal.formats.step_values import Steps, StepValues
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, image_column, repeated_text
from episeal.model.episode import REFERENCE_FRAMES, Episode, PictureStream, Recording, Traits, Window
from episeal.model.findings import BadInputError, MissingSettingError, some
from episeal.model.layout import TASK_COLUMN, Layout, stored_rate
from episeal.model.patterns import TASK
from episeal.model.recipe_lines import drop_or_skip, give_a_task, missing_settings
from episeal.model.timing import NEVER, TASK_GRACE, Samples, Span, Times
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import BagSettings

LONGEST_NOTE = 4096


def open_recording(reading: Reading[BagSettings]) -> Recording:
    return _Reader(reading).recording()


def _refuse_missing_settings(reading: Reading[BagSettings], scan: Scan) -> None:
    settings = reading.settings
    has_task = (
        settings.task or TASK in settings.labels or reading.tasks.by_episode or settings.task_topic or scan.bag.task
    )
    examples = missing_settings(reading.settings.fps, has_task, 30)
    if not scan.taps.keys() - set(CUES):
        examples["features"] = "{observation.state: {topic: /joint_states}}"
    if examples:
        topics = f". `episeal init --from` proposes features. The topics are: {topics_told(scan.bag)}"
        raise MissingSettingError(
            f"the bag does not give its {' or '.join(examples)}{topics * ('features' in examples)}", examples
        )


class _Reader:
    def __init__(self, reading: Reading[BagSettings]) -> None:
        self.reading, self.findings, settings = reading, reading.findings, reading.settings
        self.side_cars = SideCars(reading, [WHOLE])
        if fault := self.side_cars.faults.get(WHOLE):
            raise fault
        self.scan = Scan(reading)
        _refuse_missing_settings(reading, self.scan)
        self.fps = stored_rate(settings.fps or 1)
        self.timed, self.simulation = timed_taps(self.scan, settings, self.findings)
        markers = self.timed.pop(MARKERS, None)
        self.tasks = Tasks(self.timed.pop(TASKS)) if TASKS in self.timed else None
        self._subtasks = texts_on(self.timed.pop(SUBTASKS)) if SUBTASKS in self.timed else None
        self.features = {name: one.tap.feature(one.at([0] * len(one.streams))) for name, one in self.timed.items()}
        self._of_topics = [stream for one in self.timed.values() for stream in one.streams]
        opened = [stream for own in self.side_cars.features(WHOLE, self.fps).values() for stream in own]
        self.beside = by_time.timed_streams(
            opened, self.fps, self.findings, max_age=settings.max_age, beside=self._of_topics
        )
        self.features |= {stream.name: stream.samples.feature for stream in opened}
        self._feature_of = {
            column: name for name, mapping in settings.features.items() for column in mapping.streams(name)
        }
        # The recipe's first camera sets the rows' times, wherever it comes from.
        order = list(self._feature_of)
        steps = sorted(self._steps(), key=lambda own: order.index(own.stream.feature))
        self.streams = [own.stream for own in steps]
        self._step_values = StepValues(steps, self.fps, self.findings)
        self._step_values.check_differences()
        origins: dict[str, Samples] = dict.fromkeys(self.timed, Rereader(self.timed))
        origins |= dict.fromkeys((stream.name for stream in opened), by_time.SamplesByTime(self.beside))
        self._samples = SamplesByFeature(origins)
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

    def _steps(self) -> Iterator[Steps]:
        for name, timed in self.timed.items():
            # The rest of a topic names the robot, which may be a delta robot.
            origin = f"{timed.tap.topic.rpartition('/')[2]} {timed.tap.field}"
            for place, stream in enumerate(timed.streams):
                yield Steps(stream, self._feature_of[name], self.features[name], origin, partial(timed.values, place))
        yield from (own.steps() for own in self.beside)

    def _recordings(self) -> Iterator[Span]:
        """Yields the span of each recording in a folder of several."""
        numbers = np.concatenate([own for timed in self.timed.values() for own in timed.numbers])
        times = np.concatenate([stream.times for stream in self._of_topics])
        for first, stop in itertools.pairwise([*self.scan.starts, len(self.scan.spool.received)]):
            if len(own := times[(first <= numbers) & (numbers < stop)]):
                yield Span(int(own.min()), int(own.max()))

    def _check_messages(self, episode: int, rows: Rows) -> None:
        """Each stream must mean one thing, from its first row to its last, and the same as in earlier episodes."""
        for timed in self.timed.values():
            for place, stream in enumerate(timed.streams):
                used = timed.numbers[place][rows.positions[stream.name]]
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

    def _length(self, span: Span) -> int | None:
        try:
            return len(sampling.align(self.streams, spans.covered(self.streams, span, self.restarting), self.fps).ticks)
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
            remedy = f"Cut the recording into shorter episodes. {drop_or_skip(self._feature_of[name])}"
            raise BadInputError(
                Code.FILE_LIMIT, f"`{name}` would take over {limits.EPISODE_BYTES.value:,} bytes", remedy=remedy
            )
        rows = (timed.tap.row(timed.at(row)) for row in np.column_stack(positions).tolist())
        if feature.is_camera:
            return image_column(row.tobytes() for row in rows)
        return from_numpy(np.stack(list(rows)))

    def _taken(self, timed: TimedTap, by_stream: dict[str, sampling.Positions]) -> pa.Array | PictureStream:
        positions = [by_stream[stream.name] for stream in timed.streams]
        if self.features[timed.tap.name].dtype != "video":
            return self._column(timed.tap.name, positions)
        stream = timed.streams[0]
        selection = {
            "topic": stream.topic,
            "clock": stream.clock,
            "times": stream.times[positions[0]].tolist(),
            "types": self.reading.settings.message_types,
        }
        return PictureStream.of(partial(self._images, timed), positions[0].tolist(), selection)

    def _take_again(
        self, episode: int, camera: str, positions: sampling.Positions
    ) -> pa.Array | PictureStream | Window:
        if timed := self.timed.get(camera):
            timed.tap.check(timed.numbers[0][positions], episode)
            return self._taken(timed, {timed.streams[0].name: positions})
        return next(own for own in self.beside if own.timed.name == camera).take(positions)

    def _task_column(self, number: int, moments: Times) -> pa.Array:
        if self.tasks and (texts := self.tasks.at(moments)):
            return pa.array(texts, pa.string())
        if not (task := self.side_cars.tasks.get(WHOLE) or self.scan.bag.task or self.reading.tasks.given_for(number)):
            raise BadInputError(Code.TASKS_UNKNOWN, "the episode has no task", remedy=f"{give_a_task(number)}.")
        return repeated_text(task, len(moments))

    def _episode(self, number: int, span: Span) -> Episode:
        rows = timed_rows(
            self.streams,
            span,
            self.fps,
            restarting=self.restarting,
            samples=self._samples,
            episode=number,
            findings=self.findings,
        )
        self._check_messages(number, rows)
        self._step_values.check_outcomes(rows.positions, span, number)
        report_lost_chunks([own.source for own in self.beside], number, self.findings)
        taken = {f"/{name}": self._taken(timed, rows.positions) for name, timed in self.timed.items()}
        taken |= {f"/{own.timed.name}": own.take(rows.positions[own.timed.name]) for own in self.beside}
        videos = {column: own for column, own in taken.items() if not isinstance(own, pa.Array)}
        columns = {column: own for column, own in taken.items() if column not in videos}
        tasks = (self.tasks.times, self.tasks.texts) if self.tasks else None
        timing = rows.timing._replace(tasks=tasks, simulation=self.simulation, take=partial(self._take_again, number))
        table = pa.table(columns | {TASK_COLUMN: self._task_column(number, rows.moments)})
        # The times of a span between gaps depend on the features, and its place among the spans does not.
        place = (number, len(self.spans)) if self.restarting else (span.start, span.end)
        fingerprint = source_fingerprint([*self._ends, repr(place).encode()], len(table))
        episode = Episode(
            number, table, videos, file=self.scan.bag.files[0].name, timing=timing, fingerprint=fingerprint
        )
        if self._subtasks is None:
            return episode
        # The first may be sent just before the episode starts. The last one of the episode before does not carry over.
        since = max(span.start - TASK_GRACE, min(self.spans[number - 1].end + 1, span.start) if number else -NEVER)
        subtasks = subtasks_at(rows.moments, *self._subtasks, since)
        return replace(episode, subtasks=subtasks, timing=timing._replace(subtasks=(*self._subtasks, since)))

    @cached_property
    def _ends(self) -> list[bytes]:
        return [digest_of_ends(path) for path in self.scan.bag.files]

    def episodes(self) -> Iterator[Episode]:
        for number, span in enumerate(self.spans):
            with self.findings.catching(episode=number):
                yield self._episode(number, span)

    def _mapping(self, name: str) -> Mapping:
        """Returns a mapping that treats the feature's columns as arrays of the source."""
        mapping = self.reading.settings.features[name]
        parts = mapping.streams(name).items()
        return joined_mapping(
            name, mapping, [(own, part, self.features[own]) for own, part in parts if own in self.features]
        )

    def _made_of(self, columns: Iterable[str]) -> frozenset[str]:
        return frozenset(self._feature_of[column] for column in columns)

    def recording(self) -> Recording:
        path, settings, bag = self.reading.path, self.reading.settings, self.scan.bag
        side_cars, numbers = self.side_cars, list(range(len(self.spans)))
        folder = (path.parent if path.is_file() else path).relative_to(side_cars.root)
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
            side_cars.root,
            Layout(
                fps=self.fps,
                robot_type=settings.robot_type,
                features={f"/{name}": one for name, one in self.features.items()},
            ),
            {number: self._length(span) for number, span in enumerate(self.spans)},
            self.episodes,
            origin,
            side_cars.used | {(folder / name).as_posix() for name in bag.used},
            held_out=dict.fromkeys(side_cars.held_out({}), numbers),
            labels=dict.fromkeys(numbers, side_cars.labels[WHOLE]) if side_cars.labels else {},
            mappings={name: self._mapping(name) for name in settings.features if name in self._made_of(self.features)},
            traits=Traits(
                deep=self._made_of(name for name, one in self.features.items() if one.dtype == "image"),
                unknown_colours=self._made_of(name for name, kind in kinds.items() if kind is Kind.UNKNOWN),
                assumed_colours=self._made_of(name for name, kind in kinds.items() if kind is Kind.UNSTATED),
                swapped_colours=self._made_of(name for name, kind in kinds.items() if kind is Kind.SWAPPED),
            ),
        )
