"""Reads a Diffusion Policy style replay buffer. The pickle beside it is never opened."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from episeal.formats.arrays import is_zarr
from episeal.formats.arrays.conventions import cut_at_ends
from episeal.formats.arrays.tree import Array, brief
from episeal.formats.arrays.zarr_store import open_zarr
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, some
from episeal.model.names import suggestion
from episeal.model.recipe_lines import recipe_line
from episeal.packs.zarr import schema
from episeal.packs.zarr.content import ENDS, Column, Piece, SourceArrays, pieces_of, report_lost_chunks
from episeal.recipe.dataset import Dataset
from episeal.recipe.stores import StoredArray
from episeal.storage import files
from episeal.transforms.casting import narrowed


def open_buffer(path: Path, dataset: Dataset, findings: Findings) -> SourceArrays:
    if not is_zarr(path):
        raise BadInputError(Code.SOURCE_FORMAT, "the source is neither a Zarr store nor a folder with train_split.json")
    tree = open_zarr(path)
    per_step = [name for name in tree.names if name.startswith("data/")]
    wanted = schema.FROM_A_BUFFER if dataset.store_schema else dict.fromkeys(per_step, StoredArray()) | dataset.arrays
    for name in (ENDS, *wanted):
        if name not in tree.names or (name != ENDS and name not in per_step):
            raise BadInputError(
                Code.STORE_LAYOUT, f"the store has no array `{name}`: {suggestion(name, per_step)}", tree.file
            )
    lengths = [len(span.rows or ()) for span in cut_at_ends(tree, ENDS, "data")]
    errors: dict[str, float] = {}
    columns = {}
    for name, plan in wanted.items():
        array = tree.array(name)
        if plan.drop:
            continue
        if array.dtype.kind not in "biuf" or not array.shape or 0 in array.shape[1:]:
            remedy = f"Leave it out with {recipe_line('arrays', {name: {'drop': True}})}."
            raise BadInputError(
                Code.STORE_LAYOUT, f"`{name}` is {array.dtype} {array.shape}, not rows of numbers", tree.file, remedy
            )
        if array.shape[0] != sum(lengths):
            message = f"`{name}` has {array.shape[0]:,} rows, but the episodes end at {sum(lengths):,}"
            raise BadInputError(Code.ROWS_LENGTH, message, tree.file, Code.FILE_MISSING.remedy)
        report_lost_chunks(array, lengths, findings)
        dtype = np.dtype(plan.dtype or array.dtype).newbyteorder("=")
        read = partial(_pieces, array, lengths, dtype, plan.constant, errors, findings)
        columns[name.replace("data/", "obs/", 1) if plan.constant else name] = Column(
            dtype, array.shape[1:], plan.constant, read
        )
    if not columns:
        raise BadInputError(Code.STORE_LAYOUT, "no array under data/ is left to release", tree.file)
    left = [name for name in tree.names if name != ENDS and (name not in wanted or wanted[name].drop)]
    if unasked := [name for name in left if name not in (*wanted, schema.MEANINGLESS)]:
        findings.add(Code.SOURCE_NOT_CARRIED, f"the release leaves out {some(unasked)}", file=tree.file)
    origin = {
        "format": "replay buffer",
        "arrays_not_carried": left,
        "attributes": brief(tree.attributes("")),
        "cast_max_abs_error": errors,
    }
    return SourceArrays(dict(enumerate(lengths)), columns, origin, set(files.list_files(path).files))


def _pieces(
    array: Array,
    lengths: list[int],
    dtype: np.dtype[np.generic],
    constant: bool,
    errors: dict[str, float],
    findings: Findings,
) -> Iterator[Piece]:
    pieces = pieces_of(array, lengths)
    for number, values in _first_rows(array.name, pieces, findings) if constant else pieces:
        cast = np.zeros(values.shape, dtype)
        with findings.catching(episode=number):
            cast, error = narrowed(array.name, values, dtype)
            if values.dtype != dtype:
                errors[array.name] = max(error, errors.get(array.name, 0))
        yield number, cast


def _first_rows(name: str, pieces: Iterator[Piece], findings: Findings) -> Iterator[Piece]:
    """Yields each episode's first row, and reports any later row that differs from it in any bit."""
    episode, first, seen = -1, b"", 0
    for number, values in pieces:
        if number != episode:
            episode, first, seen = number, values[0].tobytes(), 0
            yield number, values[:1].copy()
        if number not in findings.faulty_episodes:
            changed = next((row for row, value in enumerate(values, seen) if value.tobytes() != first), None)
            if changed is not None:
                findings.add(Code.STORE_VARIES, f"`{name}` in step {changed} differs from step 0", episode=number)
        seen += len(values)
        del values  # or the last block would stay in memory while the next is read
