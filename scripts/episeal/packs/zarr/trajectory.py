"""Reads `trajectory.txt`, including the variants that spreadsheets save."""

import csv
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.storage import files

COLUMNS = 7  # X, Y, Z, A, B, C and the stroke's id
SEPARATORS = ";\t,"
REMEDY = "Correct the line, or leave the object out with `on_error: skip`."


def _is_number(cell: str) -> bool:
    return cell.strip().lstrip("+-−")[:1].isdecimal()


def _numbers(cells: list[str]) -> list[float] | None:
    try:
        numbers = [float(cell.replace(",", ".").replace("−", "-")) for cell in cells[:COLUMNS]]
    except ValueError:
        return None
    return numbers if len(numbers) == COLUMNS and all(map(math.isfinite, numbers)) else None


def read_trajectory(root: Path, name: str) -> NDArray[np.float64]:
    """Reads the poses. The first line is always a heading, as is any other line of words before the first pose."""
    lines = files.read_text(root, name).split("\n")
    separator = next((mark for mark in SEPARATORS if any(line.count(mark) >= COLUMNS - 1 for line in lines[1:])), ";")
    rows: list[list[float]] = []
    marks: dict[str, int] = {}
    try:
        for number, cells in enumerate(csv.reader(lines[1:], delimiter=separator, skipinitialspace=True), 2):
            if pose := _numbers(cells):
                rows.append(pose)
                marks = {mark: number for mark in ".," if any(mark in cell for cell in cells[:COLUMNS])} | marks
            elif "".join(cells).strip() and (rows or any(map(_is_number, cells))):
                raise BadInputError(
                    Code.FILE_UNREADABLE,
                    f"line {number} is not {COLUMNS} numbers: {lines[number - 1][:80]!r}",
                    name,
                    REMEDY,
                )
    except csv.Error as error:
        raise BadInputError(Code.FILE_UNREADABLE, f"the file is not a table ({error})", name, REMEDY) from error
    if len(marks) > 1:
        message = (
            f"numbers use a point in line {marks['.']} and a comma in line {marks[',']}, so one may separate thousands"
        )
        raise BadInputError(Code.FILE_UNREADABLE, message, name, "Save the file without thousands separators.")
    if not rows:
        raise BadInputError(Code.FILE_UNREADABLE, "the file has no poses", name, REMEDY)
    table = np.array(rows)
    table[:, 6] = np.trunc(table[:, 6])
    if not np.array_equal(ids := np.unique(table[:, 6]), np.arange(len(ids))):
        raise BadInputError(
            Code.STORE_CONTENT,
            f"the {len(ids)} stroke ids, {ids[0]:g} to {ids[-1]:g}, do not count from 0 without gaps",
            name,
        )
    return table
