"""Opens a stream from the recipe's description of it: its samples, and their times if it has any."""

from collections.abc import Callable, Collection
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.formats.arrays.columns import feature_of_array, is_camera_array
from episeal.formats.arrays.lost_chunks import lost_rows, report_lost_rows
from episeal.formats.arrays.naming import as_rows
from episeal.formats.arrays.tree import Array
from episeal.formats.folders import stamps
from episeal.formats.folders.data_files import DataFile, in_memory, open_data_file
from episeal.formats.folders.episode_files import AbsentFileError, EpisodeFiles, require_one_series
from episeal.formats.folders.fields import AbsentFieldError
from episeal.formats.folders.samples import ImageArray, ImageFiles, Numbers, Samples, Video
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, MissingSettingError, QuotingError, counted, some
from episeal.model.layout import ACTION, STATE
from episeal.model.patterns import TIME, Match, filled, is_series
from episeal.model.recipe_lines import recipe_line
from episeal.model.timing import Times
from episeal.recipe.files import Time, listed
from episeal.recipe.mapping import Mapping, Part

VIDEOS = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm")
IMAGES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp")
RESTORE_OR_SKIP = "Restore the file, or leave the episode out with `on_error: skip`."
CHOOSE_FIELDS = "List the wanted columns in the feature's `field`."


class OpenStream(NamedTuple):
    """`name` is that of its column, and `feature_name` that of the feature which it is, or is a part of.

    `stamps` has a time for each sample, in the file's order. `arrays` are those that it was read from.
    `first_number` is that of the first file, if it is a counted series.
    """

    name: str
    feature_name: str
    part: Part
    samples: Samples
    stamps: Times | None
    stamps_file: str
    arrays: list[Array]
    first_number: int | None = None

    @property
    def label(self) -> str:
        return f"`{self.name}` ({self.samples.file})"


class OwnArrays(NamedTuple):
    """An episode's arrays in the HDF5 file or Zarr store that is the source, by the paths that `from` gives."""

    file: str
    array: Callable[[str], Array]


def is_vital(stream: OpenStream) -> bool:
    return stream.feature_name in (ACTION, STATE) or stream.samples.feature.is_camera


def report_lost_chunks(streams: list[OpenStream], episode: int, findings: Findings) -> None:
    states = [array for stream in streams if stream.feature_name == STATE for array in stream.arrays]
    for stream in streams:
        for array in stream.arrays:
            lost = lost_rows(array, is_vital=is_vital(stream), states=states if stream.feature_name == ACTION else ())
            report_lost_rows(array.name, lost, range(array.shape[0]), episode, findings)


class _Columns(NamedTuple):
    """Some fields of a file, or of a series of files, each with one row for each sample."""

    file: str
    arrays: list[Array]
    names: list[str] | None
    is_text: bool


class StreamOpener:
    def __init__(self, files: EpisodeFiles, fps: float, *, may_pass_video: bool, own: OwnArrays | None = None) -> None:
        self._own = own
        self._files = files
        self._fps = fps
        self._may_pass_video = may_pass_video

    def features(self, mappings: dict[str, Mapping], dropped: Collection[str]) -> dict[str, list[OpenStream]]:
        """Return the streams of each feature that has any. Topics, and arrays without `own`, are left to others."""
        found = {name: self.streams_of(name, mapping) for name, mapping in mappings.items() if name not in dropped}
        return {name: streams for name, streams in found.items() if streams}

    def streams_of(self, feature_name: str, mapping: Mapping) -> list[OpenStream]:
        """Return the feature's streams, without the optional ones that the episode lacks."""
        streams = []
        for name, part in mapping.streams(feature_name).items():
            try:
                if part.file:
                    streams.append(self._open(name, feature_name, part, mapping))
                elif self._own:
                    columns = _columns_of([self._own.array(part.array)], self._own.file)
                    samples = _samples_of(columns, feature_name, part, mapping)
                    streams.append(self._stamped(name, feature_name, part, samples, [], columns.arrays))
            except (AbsentFileError, AbsentFieldError):
                if not part.optional:
                    raise
        _refuse_unwatched_order(streams, mapping)
        return streams

    def _open(self, name: str, feature_name: str, part: Part, mapping: Mapping) -> OpenStream:
        assert part.file
        matches, first_number = self._matches(part.file, is_stamped=part.is_stamped)
        first, suffix = matches[0].name, Path(matches[0].name).suffix.lower()
        arrays: list[Array] = []
        if suffix in (*VIDEOS, *IMAGES) and part.field:
            raise BadInputError(Code.SOURCE_SETTING, f"`{name}` is a camera, and has no `field`", first, "Remove it.")
        if suffix in VIDEOS:
            file = self._files.one(part.file)
            samples: Samples = Video(self._files.root, file, self._fps, may_pass=self._may_pass_video)
        elif suffix in IMAGES:
            pattern = filled(part.file, self._files.values)
            samples = ImageFiles(self._files.root, pattern, [match.name for match in matches])
        else:
            is_own = part.time and part.time.file in (None, part.file)
            of_time = listed(part.time.field) if part.time and is_own else []
            columns = self._columns(part.file, matches, listed(part.field), apart_from=of_time)
            samples, arrays = _samples_of(columns, feature_name, part, mapping), columns.arrays
        return self._stamped(name, feature_name, part, samples, matches, arrays)._replace(first_number=first_number)

    def _stamped(
        self, name: str, feature_name: str, part: Part, samples: Samples, matches: list[Match], arrays: list[Array]
    ) -> OpenStream:
        times, file = self._stamps(name, part, matches) if part.is_stamped else (None, samples.file)
        if times is not None and len(times) != len(samples):
            noun = "image" if samples.feature.is_camera else "row"
            message = f"`{name}` has {counted(len(samples), noun)}, and {file} has {counted(len(times), 'time')}"
            raise BadInputError(Code.ROWS_LENGTH, message, samples.file, RESTORE_OR_SKIP)
        return OpenStream(name, feature_name, part, samples, times, file, arrays)

    def _matches(self, pattern: str, *, is_stamped: bool) -> tuple[list[Match], int | None]:
        """Return the files, and the first one's number if they are counted."""
        matches = self._files.matches(pattern)
        if f"{{{TIME}}}" in pattern:
            matches.sort(key=lambda match: Decimal(match.values[TIME]))
        if is_series(pattern):
            # Stamps may or may not have a fraction, which is no reason to take them for two series.
            names = [
                filled(pattern, match.values | {TIME: "0"}) if TIME in match.values else match.name for match in matches
            ]
            return matches, require_one_series(names, filled(pattern, self._files.values), is_stamped=is_stamped)
        self._files.one(pattern)
        return matches, None

    def _stamps(self, name: str, part: Part, matches: list[Match]) -> tuple[Times, str]:
        time = part.time or Time.model_construct()
        if part.file and part.has_time_in_names and not (time.file or time.field):
            file = filled(part.file, self._files.values)
            return stamps.as_nanoseconds(np.array([match.values[TIME] for match in matches]), time.unit, file), file
        if time.file:
            own, _ = self._matches(time.file, is_stamped=True)
            columns = self._columns(time.file, own, listed(time.field), apart_from=[])
        elif time.field and part.file and not part.file.lower().endswith((*VIDEOS, *IMAGES)):
            columns = self._columns(part.file, matches, listed(time.field), apart_from=[])
        elif time.field and self._own:
            columns = _columns_of(list(map(self._own.array, listed(time.field))), self._own.file)
        else:
            example = "`time: {file: stamps.csv, field: stamp, unit: ms}`"
            raise MissingSettingError(
                f"the `time` of `{name}` does not say where its stamps are", remedy=f"Set {example}."
            )
        values = [array.read() for array in columns.arrays]
        if any(column.size != len(column) for column in values) or (values[1:] and not time.field):
            raise MissingSettingError(f"{columns.file} has several columns", remedy="Give the `time` its `field`.")
        *seconds, rest = (column.ravel() for column in values)
        times = stamps.as_nanoseconds(rest, time.unit, columns.file)
        return times + (stamps.as_nanoseconds(seconds[0], "s", columns.file) if seconds else 0), columns.file

    def _columns(self, pattern: str, matches: list[Match], fields: list[str], apart_from: list[str]) -> _Columns:
        first = self._files.open(matches[0].name)
        fields = [filled(field, self._files.values) for field in fields] or _all_fields(
            first, matches[0].name, apart_from
        )
        if is_series(pattern):
            file, arrays = filled(pattern, self._files.values), self._stacked([match.name for match in matches], fields)
        else:
            file, arrays = matches[0].name, list(map(first.array, fields))
        present = _columns_of(arrays, file).arrays
        has_names = first.names_channels and all(fields) and all(array.shape[1:] == () for array in arrays)
        names = [field.rpartition("[*]")[2].removeprefix(".") for field in fields]
        return _Columns(file, present, names if has_names and all(names) and present == arrays else None, first.is_text)

    def _stacked(self, names: list[str], fields: list[str]) -> list[Array]:
        """Each file of a series is one row."""
        rows: dict[str, list[NDArray[Any]]] = {field: [] for field in fields}
        size = 0
        for name in names:
            file = open_data_file(self._files.root, name)
            for field, earlier in rows.items():
                row = _sample_in(file, field, name)
                if earlier and row.shape != earlier[0].shape:
                    message = f"`{field or name}` has the shape {row.shape} here, and {earlier[0].shape} in {names[0]}"
                    raise BadInputError(Code.ROWS_VALUE, message, name)
                if (size := size + row.nbytes) > limits.EPISODE_BYTES.value:
                    raise BadInputError(
                        Code.FILE_LIMIT, f"its series has over {limits.EPISODE_BYTES.value:,} bytes", name
                    )
                earlier.append(row)
        return [in_memory(field, np.stack(own), names[0]) for field, own in rows.items()]


def _refuse_unwatched_order(streams: list[OpenStream], mapping: Mapping) -> None:
    """A whole table is read in its own order. Only its headings, as channel names, show that another's differs."""
    has_names = all(stream.samples.feature.listed_names for stream in streams)
    for stream in streams:
        headings = [array.name for array in stream.arrays]
        if stream.part.field or not headings[1:] or headings == list(map(str, range(len(headings)))):
            continue
        is_relabelled = mapping.names and not set(headings) <= set(mapping.names)
        if not has_names or is_relabelled or stream.samples.feature.listed_names != headings:
            raise MissingSettingError(
                f"{stream.label} does not keep the names of its columns, so another order of them would go unnoticed",
                remedy=f"List them beside its `file`, in the order that you want: {recipe_line('field', headings)}.",
            )


def _columns_of(arrays: list[Array], file: str) -> _Columns:
    """Return the arrays that have values, which must all be equally long."""
    for array in arrays:
        if array.fault:
            raise array.fault
        if not array.shape:
            raise BadInputError(Code.ROWS_LENGTH, f"`{array.name}` is one value, and has no rows", file)
    present = [array for array in arrays if all(array.shape)]
    if not present:
        raise AbsentFieldError(f"there are no values in {some([f'`{array.name}`' for array in arrays])}", file)
    if odd := [array for array in present if array.shape[0] != present[0].shape[0]]:
        message = f"`{odd[0].name}` has {odd[0].shape[0]:,} rows, and `{present[0].name}` has {present[0].shape[0]:,}"
        raise BadInputError(Code.ROWS_LENGTH, message, file, RESTORE_OR_SKIP)
    return _Columns(file, present, names=None, is_text=False)


def _sample_in(file: DataFile, field: str, name: str) -> NDArray[Any]:
    try:
        return np.array(file.array(field).read())
    except AbsentFieldError as absent:
        # One file without the field must not make an optional feature go.
        raise QuotingError(Code.ROWS_VALUE, absent.message, name, absent.remedy) from absent


def _all_fields(file: DataFile, name: str, apart_from: list[str]) -> list[str]:
    fields = [field for field in file.fields if field not in apart_from]
    if not fields or (fields[1:] and not file.is_table):
        cause = f"{name} has {counted(len(fields), 'array')}: {', '.join(fields):.300}"
        raise MissingSettingError(cause, remedy="Give the feature a `field`.")
    return fields


def _samples_of(columns: _Columns, feature_name: str, part: Part, mapping: Mapping) -> Samples:
    first, file = columns.arrays[0], columns.file
    if len(columns.arrays) == 1:
        feature = feature_of_array(
            first, first.name, feature_name, mapping, is_camera=is_camera_array(first, {feature_name: mapping})
        )
        if feature.is_camera:
            return ImageArray(file, first, feature, mapping.size)
    if sum(array.row_bytes * array.shape[0] for array in columns.arrays) > limits.EPISODE_BYTES.value:
        raise BadInputError(Code.FILE_LIMIT, f"its arrays have over {limits.EPISODE_BYTES.value:,} bytes", file)
    values = _joined(
        {array.name: as_rows(feature_name, array.name, array.read()) for array in columns.arrays}, columns, mapping
    )
    if part.names and len(part.names) != values.shape[-1]:
        message = f"`{feature_name}` has {counted(values.shape[-1], 'channel')}, and {len(part.names)} `names`"
        raise BadInputError(Code.FEATURE_CONFLICT, message, file, "Correct the `names` or the `field`.")
    return Numbers(file, values, part.names or columns.names)


def _joined(fields: dict[str, NDArray[Any]], columns: _Columns, mapping: Mapping) -> NDArray[Any]:
    """Text does not say whether 0 is an integer, so its numbers are floats unless `dtype` says otherwise."""
    parts = list(fields.values())
    if parts[1:] and (texts := [f"`{name}`" for name, values in fields.items() if values.dtype.kind == "U"]):
        raise BadInputError(Code.FEATURE_CONFLICT, f"{some(texts)} is text, not numbers", columns.file, CHOOSE_FIELDS)
    if parts[1:]:
        parts = [values.reshape(len(values), -1) for values in parts]
    dtype = np.result_type(*parts)
    if columns.is_text and dtype.kind == "i" and "int" not in (mapping.dtype or ""):
        dtype = np.dtype(np.float64)
    for name, values in fields.items():
        if values.dtype.kind in "iu" and dtype.kind == "f" and max(int(values.max()), -int(values.min())) > 2**53:
            message = f"`{name}` has integers that a float cannot hold, as timestamps are"
            raise BadInputError(Code.FEATURE_CONFLICT, message, columns.file, f"{CHOOSE_FIELDS} Or set `dtype: int64`.")
    return np.concatenate(parts, axis=-1, dtype=dtype)
