"""What the files of an unknown folder hold: their columns, shapes, lengths and likely times."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.formats.arrays.pictures import holds_pictures
from episeal.formats.clocks import TIME_WORD
from episeal.formats.folders import stamps
from episeal.formats.folders.data_files import DataFile, open_data_file
from episeal.formats.folders.episode_files import EpisodeFiles
from episeal.formats.folders.streams import IMAGES, VIDEOS
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.layout import words_of
from episeal.model.patterns import TIME, is_series
from episeal.model.timing import SECOND
from episeal.storage import files
from episeal.video.images import read_picture
from episeal.video.packets import Packets

JSON = (".json", ".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".txt", ".dat", ".parquet")
ARRAYS = (".npy", ".npz", ".h5", ".hdf5")
FRACTIONS = {"nsec": "ns", "nsecs": "ns", "nanosec": "ns", "usec": "us"}
MOST_FIELDS, MOST_CHANNELS, SAMPLES_READ = 400, 32, 20
LONGEST_NOTE = 500  # bytes of a text file that may be a task or a label


class Clock(NamedTuple):
    """`fields` is empty for times in the names of files, and `unit` is None for dates."""

    fields: tuple[str, ...]
    unit: str | None
    rate: float


class Field(NamedTuple):
    """`shape` is that of one row. Without `rows`, it is one value, such as a task. `example` is its first value."""

    name: str
    rows: int | None
    shape: tuple[int, ...]
    kind: str
    example: Any = None


class Content(NamedTuple):
    """A file or a series. A camera has one field without a name. In a table, columns belong together."""

    fields: list[Field]
    clocks: list[Clock]
    is_table: bool = False
    header_rate: float | None = None
    trouble: str = ""


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGES)


def is_camera(name: str) -> bool:
    return name.lower().endswith((*IMAGES, *VIDEOS))


def is_data(name: str) -> bool:
    return name.lower().endswith((*JSON, *TABLES, *ARRAYS))


def _paths(value: Any, path: str = "") -> Iterator[str]:
    """Yield the path to each value of some JSON. A list's first object stands for all."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _paths(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from _paths(value[0], f"{path}[*]" if path else "")
    else:
        yield path


def _field_names(file: DataFile, name: str) -> list[str]:
    return (list(_paths(file.value(""))) if name.lower().endswith(JSON) else file.fields)[:MOST_FIELDS]


def fields_in(root: Path, name: str) -> frozenset[str]:
    with suppress(BadInputError):
        return frozenset(_field_names(open_data_file(root, name), name))
    return frozenset()


def _field(file: DataFile, name: str) -> Field:
    try:
        array = file.array(name)
        rows, shape = (array.shape[0] if array.shape else None), array.shape[1:]
        if rows and holds_pictures(array):
            return Field(name, rows, shape, "images")
        if array.dtype.kind in "iufb" and (shape or rows == 0):
            return Field(name, rows, shape, "numbers" if all(array.shape) else "nothing")
        example = array.read().ravel()[:1].tolist()
    except BadInputError as bad:
        return Field(name, None, (), f"unreadable, as {bad.message}")
    return Field(name, rows, shape, "numbers" if array.dtype.kind in "iufb" else "text", next(iter(example), None))


def has_rows(folder: Path, names: list[str]) -> bool:
    """Whether some files hold an episode each, and not one sample each."""
    if not is_data(names[0]):
        return True
    try:
        opened = {name: open_data_file(folder, name) for name in names}
        fields = [[_field(file, field) for field in _field_names(file, name)] for name, file in opened.items()]
    except BadInputError:
        return True
    lengths = [[field.rows or 0 for field in own if min(field.shape[:1], default=0) <= MOST_CHANNELS] for own in fields]
    most = 1 if names[0].lower().endswith(TABLES) else MOST_CHANNELS
    return any(own != lengths[0] or max(own, default=0) > most for own in lengths)


def _clock(fields: tuple[str, ...], values: NDArray[Any], unit: str | None = None) -> Clock | None:
    """Return the clock if the values can be times: they rise, at a rate that sensors have, and are no row numbers."""
    with suppress(BadInputError, ValueError):
        if values.dtype.kind in "iuf":
            unit = unit or stamps.likely_unit(values)
            if not unit or (np.diff(values) == 1).all():
                return None
        steps = np.diff(stamps.as_nanoseconds(values[:1000], unit, ""))
        if len(steps) and (steps > 0).mean() > 0.9:
            usual = steps[(steps > 0) & (steps < 1.5 * np.median(steps))]
            return Clock(fields, unit, SECOND / float(usual.mean()))
    return None


def _clocks(columns: dict[str, NDArray[Any]], file: str) -> list[Clock]:
    found = []
    for name, values in columns.items():
        words = words_of(name) if name.strip("0123456789") else words_of(Path(file).stem)
        is_unix_time = values.dtype.kind in "iuf" and values[0] > SECOND
        if words and words[-1] in FRACTIONS:
            whole = next((other for other in columns if words_of(other)[-1:] in (["sec"], ["secs"])), None)
            if whole and values.dtype.kind == columns[whole].dtype.kind == "i":
                unit = FRACTIONS[words[-1]]
                joined = columns[whole] * (SECOND // stamps.NANOSECONDS[unit]) + values
                found.append(_clock((whole, name), joined, unit))
        elif is_unix_time or any(map(TIME_WORD.fullmatch, words)):
            found.append(_clock((name,), values))
    return [clock for clock in found if clock]


def _of_file(root: Path, name: str) -> Content:
    path = root / name
    if path.suffix.lower() == ".txt" and path.stat().st_size < LONGEST_NOTE:
        text = files.read_text(root, name).strip()
        if "\n" not in text:
            return Content([Field("", None, (), "text", text)], [])
    file = open_data_file(root, name)
    fields = [_field(file, field) for field in _field_names(file, name)]
    flat = [field.name for field in fields if field.rows and not field.shape and field.kind != "images"]
    is_table = path.suffix.lower() in TABLES or (path.suffix.lower() in JSON and isinstance(file.value(""), list))
    return Content(fields, _clocks({field: file.array(field).read() for field in flat}, name), is_table)


def _of_samples(root: Path, names: list[str]) -> Content:
    opened = [open_data_file(root, name) for name in names[:SAMPLES_READ]]
    fields = [_field(opened[0], field) for field in _field_names(opened[0], names[0])]
    single = [field.name for field in fields if field.rows is None and field.example is not None]
    columns = {field: np.array([file.array(field).read() for file in opened]) for field in single}
    rows = [field._replace(rows=len(names), shape=(field.rows, *field.shape) if field.rows else ()) for field in fields]
    return Content(rows, _clocks(columns, ""), is_table=True)


def _of_video(root: Path, name: str) -> Content:
    files.require_content(root / name, name)
    packets = Packets.scan(root / name, name)
    seconds = float(int(np.ptp(packets.pts)) * packets.time_base) if packets.frames else 0
    frames = Field("", packets.frames, packets.stream.shown_size, "images")
    return Content([frames], [], header_rate=(len(packets.pts) - 1) / seconds if seconds else None)


def content_of(root: Path, pattern: str, values: dict[str, str]) -> Content | None:
    """Return what an episode's file or series holds, or None if the episode lacks it."""
    try:
        matches = EpisodeFiles(root, values).matches(pattern)
    except BadInputError as bad:
        return Content([], [], trouble=bad.message) if bad.code is Code.SOURCE_OUTSIDE else None
    first = matches[0].name
    try:
        if first.lower().endswith(VIDEOS):
            return _of_video(root, first)
        if is_image(first):
            files.require_content(root / first, first)
            shape = read_picture((root / first).read_bytes()).shape
            content = Content([Field("", len(matches) if is_series(pattern) else None, shape, "images")], [])
        else:
            content = (
                _of_samples(root, [match.name for match in matches]) if is_series(pattern) else _of_file(root, first)
            )
    except BadInputError as bad:
        return Content([], [], trouble=bad.message)
    if TIME in matches[0].values:
        clock = _clock((), np.sort([float(match.values[TIME]) for match in matches]))
        return content._replace(clocks=[clock] if clock else [])
    return content
