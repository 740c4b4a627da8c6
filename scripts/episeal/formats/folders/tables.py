"""Reads a CSV file, as recorders write it and as spreadsheets save it again."""

import csv
import io
import itertools
import json
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, QuotingError, counted
from episeal.storage import files

SEPARATORS = "\t;,| "  # at a tie, the first wins: a row with semicolons may have decimal commas too
LINES_SAMPLED, CHARACTERS_SAMPLED = 50, 2**20
MINUS = "\N{MINUS SIGN}"
NUMBER = re.compile(rf"[{MINUS}+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE | re.ASCII)
INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)
GROUPED = re.compile(r"[^\d.,]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
FLAGS = {"true": True, "false": False}
SAVE_AGAIN = "Save the table again, with one row of headings and then only rows of values."


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    """Without headings, the columns are named by their positions, from 0."""

    file: str
    columns: list[str]
    has_headings: bool
    rows: list[Row]
    decimal_mark: str

    def texts(self, column: str) -> list[str]:
        if self.columns.count(column) > 1:
            raise BadInputError(Code.FILE_UNREADABLE, f"two columns are called `{column}`", self.file, "Rename one.")
        place = self.columns.index(column)
        return [row.cells[place] for row in self.rows]

    def values(self, column: str) -> NDArray[Any]:
        """Return integers, floats, flags or texts. A column of numbers may have no other cell."""
        texts = self.texts(column)
        cells = pc.replace_substring(pa.array(texts, pa.large_string()), MINUS, "-")
        are_numbers = _matching(cells, NUMBER)
        if not are_numbers.any() and any(texts):
            flags = [FLAGS.get(text.lower()) for text in texts]
            return np.array(texts, object) if None in flags else np.array(flags)
        if not are_numbers.all():
            raise self._odd_cell(column, int(are_numbers.argmin()), "which is not a number", "Correct that cell.")
        other_marks = ".,".replace(self.decimal_mark, "")
        if (place := pc.index(pc.match_substring_regex(cells, f"[{other_marks}]"), value=True).as_py()) >= 0:
            remedy = "Save the table with one decimal mark, and without separators between thousands."
            raise self._odd_cell(column, place, "where a mark may be decimal or may separate thousands", remedy)
        return _parsed(pc.replace_substring(cells, ",", "."))

    def _odd_cell(self, column: str, place: int, why: str, remedy: str) -> BadInputError:
        cell = self.texts(column)[place]
        shown = f"`{cell:.40}`" if cell else "an empty cell"
        message = f"line {self.rows[place].line:,} has {shown} in the column `{column}`, {why}"
        return QuotingError(Code.ROWS_VALUE, message, self.file, remedy)


def _matching(cells: pa.Array, form: re.Pattern[str]) -> NDArray[np.bool_]:
    matches = pc.match_substring_regex(cells, f"^(?:{form.pattern})$", ignore_case=True)
    return np.asarray(matches.to_numpy(zero_copy_only=False))


def _parsed(cells: pa.Array) -> NDArray[Any]:
    """Integers stay integers if they fit, as stamps in nanoseconds must."""
    cells = pc.utf8_ltrim(cells, "+")
    if _matching(cells, INTEGER).all():
        with suppress(pa.ArrowInvalid):
            return np.array(cells.cast(pa.int64()))
    return np.array(cells.cast(pa.float64()))


def numbers_in(texts: NDArray[Any]) -> NDArray[Any]:
    """Return the numbers that a recorder wrote in quotes, or the texts themselves if any is something else."""
    cells = pa.array(texts.ravel(), pa.large_string())
    if _matching(cells, NUMBER).all() and not pc.any(pc.match_substring(cells, ",")).as_py():
        return _parsed(cells).reshape(texts.shape)
    return texts


def read_table(root: Path, name: str) -> Table:
    text = _text_of(root / name, name)
    separator = max(SEPARATORS, key=lambda separator: _fit(text[:CHARACTERS_SAMPLED], separator))
    try:
        rows = list(_rows(text, separator))
        gaps = _lines_of_empty_cells(text, separator, rows)
    except csv.Error as error:
        raise BadInputError(Code.FILE_UNREADABLE, f"it is not a table: {error}", name, SAVE_AGAIN) from error
    if not rows:
        raise BadInputError(Code.EPISODES_ROWS, "the table is empty", name)
    first = _first_of_values(rows, name)
    width = Counter(len(row.cells) for row in rows[first:] or rows).most_common(1)[0][0]
    headings = rows[first - 1].cells if first and len(rows[first - 1].cells) >= width else None  # or it is a title
    body = rows[first:]
    has_values = bool(body) and any(map(_is_value, body[-1].cells))
    if inner := [line for line in gaps if has_values and body[0].line < line < body[-1].line]:
        message = f"line {inner[0]:,} has only empty cells, and rows of values follow it"
        remedy = "Fill it in if it is a lost sample. Remove it only if no sample was taken there."
        raise BadInputError(Code.ROWS_VALUE, message, name, remedy)
    if first and not headings and (separator, width) == (",", 2) and all(map(INTEGER.fullmatch, body[0].cells)):
        message = f"line {body[0].line:,} may be two numbers below a title, or one with a decimal comma"
        raise BadInputError(Code.FILE_UNREADABLE, message, name, "Give each column a heading, and use decimal points.")
    width = max(width, len(headings or ()))
    for row in body:
        if len(row.cells) > width or (len(row.cells) < width and not headings):
            message = f"line {row.line:,} has {counted(len(row.cells), 'cell')}, and the other rows have {width}"
            raise BadInputError(Code.FILE_UNREADABLE, message, name, SAVE_AGAIN)
        row.cells.extend([""] * (width - len(row.cells)))
    columns = headings or list(map(str, range(width)))
    return Table(name, columns, bool(headings), body, _decimal_mark(body, separator))


def _text_of(path: Path, name: str) -> str:
    files.require_content(path, name)
    files.require_small(path.stat().st_size, name)
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        message = "the file is not UTF-8 or UTF-16 text"
        raise BadInputError(Code.FILE_UNREADABLE, message, name, "Save the file as UTF-8.") from error


def _rows(text: str, separator: str) -> Iterator[Row]:
    """Yield the rows that are not empty, without the empty cells at their ends."""
    lines = (line.removeprefix("# ") for line in io.StringIO(text, newline=""))  # as NumPy writes its headings
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
    for cells in reader:
        stripped = list(map(str.strip, cells))
        while stripped and not stripped[-1]:
            stripped.pop()
        if stripped:
            yield Row(reader.line_num, stripped)


def _lines_of_empty_cells(text: str, separator: str, rows: list[Row]) -> list[int]:
    """Unlike a blank line, `,,` or `""` is how a row of missing values is written. Dropping it would shift the rest."""
    if rows[-1:] and rows[-1].line == len(rows):
        return []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    return [reader.line_num for cells in reader if cells and not any(cells)]


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or DATE.fullmatch(cell) or cell.lower() in FLAGS)


def _fit(text: str, separator: str) -> tuple[bool, bool, bool, int]:
    """Rate a separator. It must split the headings and the rows alike, and should leave numbers whole."""
    try:
        rows = [row.cells for row in itertools.islice(_rows(text, separator), LINES_SAMPLED)]
    except csv.Error:
        return False, False, False, 0
    width = statistics.median_high(map(len, rows[len(rows) // 2 :])) if rows else 0
    has_values = any(_is_value(cell) for cell in rows[-1]) if rows else False
    splits = width > 1 and (separator != " " or all(map(_is_value, rows[-1])))
    return splits and has_values, splits, has_values, -SEPARATORS.index(separator)


def _first_of_values(rows: list[Row], name: str) -> int:
    """Return the place of the first row of values. Above it are the headings, and above those any title."""
    kinds = Counter(tuple(map(_is_value, row.cells)) for row in reversed(rows[-LINES_SAMPLED:]))
    usual = kinds.most_common(1)[0][0]
    if not any(usual):  # a table of texts
        return next(place for place, row in enumerate(rows) if len(row.cells) == len(usual)) + 1

    def is_like_the_rest(row: Row) -> bool:
        return all(_is_value(cell) or not cell for cell, is_value in zip(row.cells, usual, strict=False) if is_value)

    first = next(place for place, row in enumerate(rows) if is_like_the_rest(row) and any(map(_is_value, row.cells)))
    # Below headings in words, a row with some values is a damaged row. That matters only if its column is read.
    words = next((place for place in reversed(range(first)) if not any(map(_is_value, rows[place].cells))), first)
    if words < first - 1 and all(len(row.cells) == len(usual) for row in rows[words:first]):
        first = words + 1 if _has_fractions(rows[words + 1]) else first
    has_headings = first > 0 and len(rows[first - 1].cells) >= len(usual)
    if not has_headings and _are_numbered_headings(rows[first], rows[first + 1 :], name):
        return first + 1
    if first and len(rows[first - 1].cells) == len(usual):
        _refuse_damaged_start(rows[:first], usual, name)
    return first


def _has_fractions(row: Row) -> bool:
    return any(NUMBER.fullmatch(cell) and not INTEGER.fullmatch(cell) for cell in row.cells)


def _refuse_damaged_start(above: list[Row], usual: tuple[bool, ...], name: str) -> None:
    """A first row with one bad cell must not pass for the headings, nor the real headings for a title."""
    full = [row for row in above if len(row.cells) == len(usual)]
    if _has_fractions(full[-1]) or (full[1:] and len(usual) > 1):
        message = f"line {full[-1].line:,} may be headings, units or a damaged row: {', '.join(full[-1].cells):.80}"
        raise BadInputError(Code.FILE_UNREADABLE, message, name, SAVE_AGAIN)


def _are_numbered_headings(row: Row, below: list[Row], name: str) -> bool:
    """Whether a first row such as `0,1,2` numbers the columns, as pandas does."""
    cells = row.cells[1:] if not row.cells[0] else row.cells
    if len(cells) < 2 or not all(map(INTEGER.fullmatch, cells)):
        return False
    if any(int(after) - int(before) != 1 for before, after in itertools.pairwise(cells)):
        return False
    has_fractions = any(not INTEGER.fullmatch(cell) for other in below[:LINES_SAMPLED] for cell in other.cells)
    if not row.cells[0] or (has_fractions and len(cells) > 2):
        return True
    message = (
        f"line {row.line:,}, `{','.join(row.cells):.40}`, may number the columns or may be the first row of values"
    )
    raise BadInputError(Code.FILE_UNREADABLE, message, name, "Give the table headings in words.")


def _decimal_mark(rows: list[Row], separator: str) -> str:
    """Return the mark of a number that cannot be a thousands separator. With none, no mark is safe to assume."""
    marked = (cell for row in rows for cell in row.cells if "." in cell or "," in cell)
    for cell in marked:
        if not GROUPED.fullmatch(cell) and NUMBER.fullmatch(cell):
            return "." if "." in cell else ","
    return "?" if separator == ";" else "."
