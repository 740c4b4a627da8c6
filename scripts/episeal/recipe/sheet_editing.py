"""Changes cells of the review sheet. The rest of the file stays as its owner saved it."""

import csv
import io
import json
from collections import defaultdict
from dataclasses import replace

from episeal.model.names import composed
from episeal.recipe.labels import NUMBER
from episeal.recipe.review_sheet import EPISODE_ID, is_read
from episeal.recipe.sheet_file import FINGERPRINT, ID, SUBTASKS, SheetFile, as_cell, text_of

Cells = dict[str, dict[str, str]]
"""Cell texts by episode id, then by heading."""


def plain_id(typed: str) -> str:
    """Normalises an id, whatever accents or leading zeros it was typed with."""
    match = EPISODE_ID.fullmatch(typed)
    return composed(f"{match[1]}#{int(match[2])}" if match else typed)


def tidied(heading: str, text: str) -> str:
    """Returns typed text as it is saved: on one line, or on one for each subtask."""
    lines = text.splitlines() if heading == SUBTASKS else [text]
    return "\n".join(" ".join(line.split()) for line in lines if line.strip())


def _rows_by_id(file: SheetFile) -> dict[str, list[int]]:
    column, rows = file.headings.index(ID), defaultdict(list)
    for number, row in enumerate(file.rows[1:], 1):
        if column < len(row.cells):
            rows[plain_id(text_of(row.cells[column]))].append(number)
    return rows


def cells_of(file: SheetFile) -> Cells:
    """Returns the cells that episeal reads, and that are not blank."""
    read = {column: heading for column, heading in enumerate(file.headings) if is_read(heading) and heading != ID}
    found = {
        name: {
            read[column]: text
            for number in numbers
            for column, cell in enumerate(file.rows[number].cells)
            if column in read and (text := text_of(cell))
        }
        for name, numbers in _rows_by_id(file).items()
    }
    return {name: cells for name, cells in found.items() if cells.keys() - {FINGERPRINT}}


def _line(cells: list[str], separator: str) -> str:
    csv.writer(text := io.StringIO(), delimiter=separator).writerow(cells)
    return text.getvalue().removesuffix("\r\n")


def edited(file: SheetFile, edits: Cells) -> bytes:
    """Returns the edited file's bytes, in the encoding that it has."""
    wanted = dict.fromkeys(heading for cells in edits.values() for heading, text in cells.items() if text)
    added = [heading for heading in wanted if heading not in file.headings]
    headings, by_id = [*file.headings, *added], _rows_by_id(file)
    lines = [row.text.rstrip("\r\n") for row in file.rows]
    ending = file.rows[0].text.removeprefix(lines[0]) or "\n"
    if added:
        for number, row in enumerate(file.rows):
            lines[number] += file.separator * (len(headings) - len(row.cells)) if row.cells else ""
        lines[0] = _line(file.rows[0].cells + added, file.separator)
    for name, cells in edits.items():
        new = {heading: text if NUMBER.fullmatch(text) else as_cell(text) for heading, text in cells.items()}
        for number in (numbers := by_id.get(plain_id(name), [])):
            old = file.rows[number].cells + [""] * len(headings)
            changed = [new.get(heading, cell) for heading, cell in zip(headings, old, strict=False)]
            lines[number] = _line(changed, file.separator)
        if not numbers and any(cells.values()):
            new.setdefault(ID, as_cell(name))
            lines.append(_line([new.get(heading, "") for heading in headings], file.separator))
    return "".join([*file.titles, *(line + ending for line in lines)]).encode(json.detect_encoding(file.content))


def with_rows_moved(file: SheetFile, moves: dict[str, tuple[str, str] | None]) -> bytes:
    """Returns a sheet in which some rows have another episode id and fingerprint. A move to None removes a row."""
    plain, by_id = {plain_id(name): move for name, move in moves.items()}, _rows_by_id(file)
    # A row that says nothing, as in a copy of provenance/episodes.csv, would contradict the one that takes its id.
    taken = {plain_id(move[0]) for move in plain.values() if move} - cells_of(file).keys()
    removed = {number for name in by_id if name in taken or not plain.get(name, True) for number in by_id[name]}
    rows = [row for number, row in enumerate(file.rows) if number not in removed]
    edits = {name: {ID: move[0], FINGERPRINT: move[1]} for name, move in plain.items() if move}
    return edited(replace(file, rows=rows), edits)
