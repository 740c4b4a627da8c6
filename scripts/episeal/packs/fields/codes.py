"""Quantising a field, and counting exactly how the decoded values differ from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from episeal.formats.arrays.tree import Array
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.recipe.packs import Quantisation

INVALID_CODE, LARGEST_CODE = 0, 2**16 - 1
BLOCK_VALUES = 2**16  # small enough that every intermediate stays in the processor's cache
ERROR_BINS = 21
PADDING = 33


class Worst(BaseModel):
    count: int = 0
    error: float = 0
    value: float | None = None

    def add(self, values: NDArray[Any], errors: NDArray[np.float64]) -> None:
        self.count += len(values)
        if len(values) and (errors.max() > self.error or self.value is None):
            self.error, self.value = float(errors.max()), float(values[errors.argmax()])


class Tally(BaseModel):
    """Counts of how the decoded values differ from the source.

    `errors` is a histogram of the error of the values in range, from minus half a step to half a step.
    """

    voxels: int = 0
    invalid: int = 0
    misread: int = 0
    infinite: int = 0
    out_of_range: Worst = Worst()
    off_grid: Worst = Worst()
    past_tolerance: int = 0
    errors: list[int] = [0] * ERROR_BINS

    @property
    def clipped(self) -> int:
        return self.infinite + self.out_of_range.count

    @property
    def largest_error(self) -> float:
        """The largest error among finite values."""
        return max(self.off_grid.error, self.out_of_range.error)

    @property
    def is_exact(self) -> bool:
        return not (self.misread or self.clipped or self.off_grid.count)

    def add(self, source: NDArray[Any], decoded: NDArray[Any], quantisation: Quantisation) -> None:
        invalid, decoded_invalid = _invalid(source, quantisation), np.isnan(decoded)
        self.voxels += source.size
        self.invalid += (invalid_count := int(np.count_nonzero(invalid)))
        self.misread += int(np.count_nonzero(invalid != decoded_invalid))
        differs = (source != decoded) & ~(invalid | decoded_invalid)
        self.errors[ERROR_BINS // 2] += source.size - invalid_count - (differing := int(np.count_nonzero(differs)))
        if differing:
            self._add_differences(source[differs].astype(np.float64), decoded[differs], quantisation)

    def _add_differences(self, values: NDArray[np.float64], decoded: NDArray[Any], quantisation: Quantisation) -> None:
        finite, errors = np.isfinite(values), decoded - values
        code = np.rint(values / quantisation.step) + quantisation.offset
        in_range = (code > INVALID_CODE) & (code <= LARGEST_CODE)
        self.infinite += int((~finite).sum())
        self.out_of_range.add(values[finite & ~in_range], np.abs(errors[finite & ~in_range]))
        self.off_grid.add(values[in_range], np.abs(errors[in_range]))
        self.past_tolerance += _count_past_tolerance(values[in_range], decoded[in_range], quantisation)
        bins = np.clip((errors[in_range] / quantisation.step + 0.5) * ERROR_BINS, 0, ERROR_BINS - 1).astype(int)
        self.errors = (np.bincount(bins, minlength=ERROR_BINS) + self.errors).tolist()

    def refusals(self, quantisation: Quantisation, file: str | None) -> Iterator[BadInputError]:
        unit = quantisation.unit
        if self.past_tolerance:
            worst = f"the worst is {self.off_grid.value:.9g} {unit}, off by {self.off_grid.error:.6g}"
            yield BadInputError(
                Code.FIELD_INEXACT, f"{self.past_tolerance:,} of {self.voxels:,} values are off the grid; {worst}", file
            )
        if self.out_of_range.count and not quantisation.clip:
            low, high = ((code - quantisation.offset) * quantisation.step for code in (1, LARGEST_CODE))
            what = f"{self.out_of_range.count:,} of {self.voxels:,} values are outside {low:g} to {high:g} {unit}"
            yield BadInputError(Code.FIELD_RANGE, f"{what}; the worst is {self.out_of_range.value:.9g}", file)
        if self.infinite and not quantisation.clip:
            yield BadInputError(Code.FIELD_RANGE, f"{self.infinite:,} of {self.voxels:,} values are infinite", file)


def _count_past_tolerance(values: NDArray[np.float64], decoded: NDArray[Any], quantisation: Quantisation) -> int:
    """Counts the values whose error exceeds the tolerance.

    Rounding a grid point to the source's type does not count as error, nor does our own arithmetic.
    """
    step, tolerance, levels = quantisation.step, quantisation.tolerance, decoded.astype(np.float64)
    errors = np.minimum(np.abs(levels - values), np.abs(np.rint(levels / step) * step - values))
    # The cap keeps the check strict for a tolerance of 0, or one as small as the rounding itself.
    rounding = np.minimum(4 * np.finfo(np.float64).eps * (np.abs(values) + step), tolerance * 1e-6)
    return int(np.count_nonzero(errors > tolerance + rounding))


def _invalid(values: NDArray[Any], quantisation: Quantisation) -> NDArray[np.bool_]:
    invalid: NDArray[np.bool_] = np.isnan(values)
    sentinel = quantisation.invalid
    # A sentinel that the field's type cannot hold would become infinity.
    if sentinel is None or float(np.finfo(values.dtype).max) < abs(sentinel) < np.inf:
        return invalid
    matches: NDArray[np.bool_] = values == values.dtype.type(sentinel)
    return invalid | matches


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_VALUES) for start in range(0, size, BLOCK_VALUES))


def _codes_of(values: NDArray[Any], quantisation: Quantisation) -> NDArray[Any]:
    # float32 finds the code of a value on the grid. Between two codes, only float64 reliably finds the nearer one.
    precision = np.float64 if quantisation.tolerance else np.result_type(values, np.float32)
    with np.errstate(over="ignore"):
        codes = np.rint(np.multiply(values, 1 / quantisation.step, dtype=precision))
    codes += quantisation.offset
    np.clip(codes, INVALID_CODE + 1, LARGEST_CODE, out=codes)
    np.copyto(codes, INVALID_CODE, where=_invalid(values, quantisation))
    return np.asarray(codes.astype(np.uint16))


def quantise(field: Array, quantisation: Quantisation, levels: NDArray[Any]) -> tuple[NDArray[np.uint16], Tally]:
    codes, tally = np.empty(field.shape, np.uint16), Tally()
    for where, slab in field.slabs():
        values, found = slab.ravel(), np.empty(slab.size, np.uint16)
        for block in _blocks(slab.size):
            found[block] = _codes_of(values[block], quantisation)
            tally.add(values[block], levels.take(found[block]), quantisation)
        codes[where] = found.reshape(slab.shape)
    return codes, tally


def compare(field: Array, codes: NDArray[np.uint16], quantisation: Quantisation, levels: NDArray[Any]) -> Tally:
    tally = Tally()
    for where, slab in field.slabs():
        values, found = slab.ravel(), codes[where].ravel()
        for block in _blocks(slab.size):
            tally.add(values[block], levels.take(found[block]), quantisation)
    return tally


def reorder(codes: NDArray[np.uint16], copy: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Copies `codes` into an array of the other memory order, row by row through a buffer that stays in the cache.

    The padding keeps the buffer's strides off powers of two, which would all map to one cache set.
    """
    *leading, rows, columns = codes.shape
    buffer = np.empty((*leading, columns + PADDING), np.uint16, order="C" if codes.flags.c_contiguous else "F")
    for row in range(rows):
        buffer[..., :columns] = codes[..., row, :]
        copy[..., row, :] = buffer[..., :columns]
    return copy
