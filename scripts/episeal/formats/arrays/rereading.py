"""Reads an episode's first and last row a second time, for the proof, by indexing h5py's or zarr's own arrays."""

from functools import partial
from typing import Any

from numpy.typing import NDArray

from episeal.formats.arrays.columns import Columns
from episeal.formats.arrays.pictures import Size, read_pictures
from episeal.formats.arrays.tree import Array, Tree
from episeal.model.episode import Reread


def _picture(array: Array, rows: range, flat_size: Size | None, row: int) -> NDArray[Any]:
    alone = Array(array.name, array.handle[rows[row] : rows[row] + 1], None, whole_chunks=True)
    return next(read_pictures(alone, range(1), flat_size))


def stated_rows(tree: Tree, group: str, number: int, ends: str | None, counted: list[str]) -> range:
    """Returns the rows that the array `ends` gives an episode, or else those that all `counted` arrays have."""
    if ends:
        stops = tree.array(ends).handle[max(number - 1, 0) : number + 1].tolist()
        return range(stops[0] if number else 0, stops[-1])
    arrays = [tree.array(group, path) for path in counted if path in tree.below(group)]
    return range(min(array.shape[0] for array in arrays if not array.fault))


def reread(tree: Tree, group: str, rows: range, columns: Columns, videos: dict[str, tuple[str, int]]) -> Reread:
    ends, pictures = {}, {}
    for path, feature in columns.features.items():
        array = tree.array(group, path)
        if feature.is_numeric:
            ends[f"/{path}"] = array.handle[rows.start : rows.stop : max(len(rows) - 1, 1)][[0, -1]]
        elif feature.dtype == "video":
            pictures[f"/{path}"] = partial(_picture, array, rows, columns.flat_sizes.get(path))
    return Reread(len(rows), ends, videos=videos, pictures=dict(pictures))
