"""Opens an HDF5 file or a Zarr store whose features have times. Each episode is read as a folder's files are."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from episeal.formats.arrays import pictures
from episeal.formats.arrays.conventions import Span, convention_of, held_out_by_masks
from episeal.formats.arrays.lost_chunks import lost_rows, report_lost_rows
from episeal.formats.arrays.opening import open_tree, store_in
from episeal.formats.arrays.side_streams import refuse_unstated_flip
from episeal.formats.arrays.tree import Array, brief
from episeal.formats.folders import by_position
from episeal.formats.folders.side_cars import SideCars
from episeal.formats.folders.stream_reader import StreamReader
from episeal.formats.folders.streams import OpenStream, OwnArrays, is_vital
from episeal.formats.reading import Reading
from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError, MissingSettingError
from episeal.model.layout import Layout, stored_rate
from episeal.model.names import suggestion
from episeal.model.recipe_lines import missing_settings
from episeal.recipe.files import listed
from episeal.recipe.reading import ArraySettings


class _SomeRows:
    """One episode's rows of an array that all episodes share. It is indexed as h5py's arrays are."""

    def __init__(self, whole: Array, rows: range) -> None:
        self._handle, self._rows = whole.handle, rows
        self.shape = (len(rows), *whole.shape[1:])
        self.dtype = whole.dtype

    def __getitem__(self, where: slice | tuple[()]) -> Any:
        rows = self._rows[where] if isinstance(where, slice) else self._rows
        return self._handle[rows.start : rows.stop]


class TimedReader:
    def __init__(self, reading: Reading[ArraySettings]) -> None:
        self.reading, self.findings, settings = reading, reading.findings, reading.settings
        self.tree = open_tree(store_in(reading.path))
        self.convention = convention = convention_of(self.tree, settings)
        self.side_cars = SideCars(reading, [span.number for span in convention.spans])
        self.fps = stored_rate(settings.fps or convention.fps or 1)
        self._lost: dict[str, list[range]] = {}
        self._refuse_settings()

    def _refuse_settings(self) -> None:
        settings, convention = self.reading.settings, self.convention
        of_recipe = settings.task or self.side_cars.give_tasks or self.reading.tasks.by_episode
        has_task = of_recipe or convention.task or any(span.task for span in convention.spans)
        if examples := missing_settings(settings.fps or convention.fps, has_task, 50):
            raise MissingSettingError(f"the file does not give its {' or '.join(examples)}", examples)
        if settings.shift_actions is not None:
            raise MissingSettingError("`shift_actions` does nothing where features have a `time`", remedy="Remove it.")
        if convention.late:
            cause = "this layout stores each action beside the observation that it led to, which a `time` would hide"
            raise MissingSettingError(cause, remedy="Remove each `time`.")
        if settings.episode_gap and (convention.spans[1:] or any(span.number for span in convention.spans)):
            raise MissingSettingError("`episode_gap` cannot cut a file that numbers its episodes", remedy="Remove it.")

    def _array(self, span: Span, path: str) -> Array:
        if path not in (present := self.tree.below(span.group)):
            message = f"the episode has no `{path}`: {suggestion(path, present)}"
            raise BadInputError(Code.FEATURE_MISSING, message, self.tree.file, "Correct the `from` or the `field`.")
        whole = self.tree.array(span.group, path)
        if span.rows is None or whole.fault:
            return whole
        last = self.convention.spans[-1].rows
        if last is not None and whole.shape[:1] != (last.stop,):
            message = f"`{path}` has {sum(whole.shape[:1]):,} rows, but the episodes end at {last.stop:,}"
            raise BadInputError(Code.ROWS_LENGTH, message, self.tree.file)
        # The name tells the episodes' clips apart in the cache.
        name = f"{whole.name}[{span.rows.start}:{span.rows.stop}]"
        return Array(name, _SomeRows(whole, span.rows), self.tree.file, whole_chunks=True)

    def _report_lost_rows(self, span: Span, rows: range, streams: list[OpenStream]) -> None:
        for stream in streams:
            if path := stream.part.array:
                if path not in self._lost:
                    self._lost[path] = lost_rows(self.tree.array(span.group, path), is_vital=is_vital(stream))
                report_lost_rows(path, self._lost[path], rows, span.number, self.findings)

    def _open(self, span: Span) -> StreamReader:
        if fault := self.side_cars.faults.get(span.number):
            raise fault
        own = OwnArrays(self.tree.file or self.reading.path.name, partial(self._array, span))
        reader = StreamReader(
            self.reading,
            self.reading.settings,
            self.side_cars.root,
            self.side_cars.features(span.number, self.fps, own),
            fps=self.fps,
            task=lambda: self.side_cars.tasks.get(span.number) or span.task or self.convention.task,
            first_number=span.number,
            differences={"actions"} if self.convention.has_differences else set(),
        )
        if span.rows is not None:
            self._report_lost_rows(span, span.rows, reader.streams)
        return reader

    def _readers(self) -> Iterator[tuple[Span, StreamReader]]:
        """Yield those of the episodes that can be opened, and report the others."""
        for span in self.convention.spans:
            try:
                yield span, self._open(span)
            except BadInputError as bad:
                if bad.code is Code.SOURCE_SETTING:
                    raise
                file = bad.file or self.tree.file
                self.findings.add(
                    bad.code, bad.message, episode=span.number, file=file, remedy=bad.remedy, is_local=bad.is_local
                )

    def _episodes(self, usual: StreamReader) -> Iterator[Episode]:
        for span, reader in self._readers():
            with self.findings.catching(episode=span.number):
                by_position.require_alike(reader.streams, usual.streams)
                notes = span.notes | (brief(self.tree.attributes(span.group)) if span.rows is None else {})
                for episode in reader.episodes():
                    yield replace(episode, file=self.tree.file, notes=notes)

    def _refuse_other_rate(self, streams: list[OpenStream]) -> None:
        """A stream without a `time` runs at `fps`, which here may be only the rate to sample at."""
        stated = self.convention.fps
        untimed = [stream for stream in streams if stream.part.array and not stream.part.is_timed]
        if untimed and stated and stored_rate(stated) != self.fps:
            raise MissingSettingError(
                f"the file says {stated:g} fps, but {untimed[0].label} has no `time`, and would run at {self.fps:g}",
                remedy=f"Give it its true rate, as in `time: {{rate: {stated:g}}}`.",
            )

    def _not_carried(self, span: Span, streams: list[OpenStream]) -> list[str]:
        used = {stream.part.array for stream in streams}
        used.update(*(listed(stream.part.time.field) for stream in streams if stream.part.time))
        return [path for path in self.tree.below(span.group) if path not in (*used, *self.convention.bookkeeping)]

    def recording(self) -> Recording:
        convention, side_cars = self.convention, self.side_cars
        side_cars.use_store(store_in(self.reading.path))
        numbers = [span.number for span in convention.spans]
        labels = side_cars.labels_over({span.number: span.labels for span in convention.spans})
        origin: dict[str, Any] = {
            "format": convention.name,
            "attributes": brief(self.tree.attributes("")) | convention.attributes,
        }
        if (first := next((reader for _, reader in self._readers()), None)) is None:
            layout = Layout(fps=self.fps, robot_type=self.reading.settings.robot_type, features={})
            origin |= {"features": {}, "cast_max_abs_error": {}}
            return Recording(
                root=side_cars.root,
                layout=layout,
                lengths=dict.fromkeys(numbers),
                episodes=lambda: iter(()),
                origin=origin,
                used_files=side_cars.used,
                lacks_features=True,
                labels=labels,
                unread_labels=side_cars.unread_labels,
            )
        refuse_unstated_flip(self.reading.settings, convention, first.streams)
        self._refuse_other_rate(first.streams)
        origin["arrays_not_carried"] = self._not_carried(convention.spans[0], first.streams)
        read = first.recording(side_cars.used)
        held_out = side_cars.held_out(held_out_by_masks(convention.spans))
        if self.reading.settings.episode_gap:
            numbers = list(read.lengths)
            labels = dict.fromkeys(numbers, labels.get(0, {}))
            held_out = dict.fromkeys(held_out, numbers)
        flat = frozenset(
            stream.feature_name
            for stream in first.streams
            if stream.part.array and stream.samples.feature.dtype == "video"
            if pictures.has_flat_rows(stream.arrays[0])
        )
        traits = read.traits._replace(
            unknown_colours=read.traits.unknown_colours | (flat if convention.swaps_colours else frozenset()),
            assumed_colours=read.traits.assumed_colours | flat,
            is_flip_inferred=convention.flip != "none" and "problem_info" not in convention.attributes,
        )
        return replace(
            read,
            lengths=dict.fromkeys(numbers),
            episodes=partial(self._episodes, first),
            origin=read.origin | origin | {"upright_flip": convention.flip},
            held_out=held_out,
            labels=labels,
            unread_labels=side_cars.unread_labels,
            traits=traits,
            flip=convention.flip,
        )
