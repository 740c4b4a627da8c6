"""Changes cells of the review sheet. The rest of the file stays as its owner saved it."""

import codecs
import csv
import io
from collections import defaultdict
from pathlib import Path

from episeal.model.names import composed
from episeal.recipe.labels import NUMBER
from episeal.recipe.review_sheet import EPISODE_ID, is_copied_range, is_early_copy, is_read
from episeal.recipe.sheet_file import (
    FINGERPRINT,
    ID,
    KEEP_FROM,
    KEEP_TO,
    Row,
    SheetFile,
    as_cell,
    parse_sheet,
    text_of,
)

Cells = dict[str, dict[str, str]]
"""Cell texts by episode id, then by heading."""


def plain_id(typed: str) -> str:
    """Normalises an id, whatever accents or leading zeros it was typed with."""
    match = EPISODE_ID.fullmatch(typed)
    return composed(f"{match[1]}#{int(match[2])}" if match else typed)


def _rows_by_id(file: SheetFile) -> dict[str, list[int]]:
    column, rows = file.headings.index(ID), defaultdict(list)
    for number, row in enumerate(file.rows[1:], 1):
        if column < len(row.cells):
            rows[plain_id(text_of(row.cells[column]))].append(number)
    return rows


def _copied_headings(headings: list[str], cells: list[str], is_resampled: bool) -> tuple[str, ...]:
    row = dict(zip(headings, map(text_of, cells), strict=False)) if is_early_copy(headings) else {}
    return (KEEP_FROM, KEEP_TO) if row and is_copied_range(row, is_resampled) else ()


def cells_of(file: SheetFile, is_resampled: bool) -> Cells:
    """Returns the cells that episeal reads, and that are not blank."""
    read = {column: heading for column, heading in enumerate(file.headings) if is_read(heading) and heading != ID}
    found = {
        name: {
            read[column]: text
            for number in numbers
            for column, cell in enumerate(file.rows[number].cells)
            if column in read and (text := text_of(cell))
            if read[column] not in _copied_headings(file.headings, file.rows[number].cells, is_resampled)
        }
        for name, numbers in _rows_by_id(file).items()
    }
    return {name: cells for name, cells in found.items() if cells.keys() - {FINGERPRINT}}


def edited(file: SheetFile, edits: Cells, head: bytes, is_resampled: bool) -> bytes:
    """Returns the edited file's bytes. `head` is the start of the file, which gives a UTF-16 file's byte order."""
    ending = file.rows[0].text[len(file.rows[0].text.rstrip("\r\n")) :] or "\n"
    wanted = dict.fromkeys(heading for cells in edits.values() for heading, text in cells.items() if text)
    added = [heading for heading in wanted if heading not in file.headings]
    headings, by_id, rows = [*file.headings, *added], _rows_by_id(file), list(file.rows)

    def rewritten(cells: list[str]) -> Row:
        text, cells = io.StringIO(), cells + [""] * (len(headings) - len(cells))
        csv.writer(text, delimiter=file.separator).writerow(cells)
        return Row(cells, text.getvalue().removesuffix("\r\n") + ending)

    if added:
        rows = [rewritten(rows[0].cells + added), *(rewritten(row.cells) if row.cells else row for row in rows[1:])]
    for name, cells in edits.items():
        if not (numbers := by_id.get(plain_id(name))) and any(cells.values()):
            numbers, cells = [len(rows)], cells | {ID: name}
            rows.append(Row([], ""))
        new = {heading: text if NUMBER.fullmatch(text) else as_cell(text) for heading, text in cells.items()}
        for number in numbers or ():
            old = rewritten(rows[number].cells).cells
            changes = new
            if cells.keys() & {KEEP_FROM, KEEP_TO} and is_early_copy(headings):
                # A range that happened to fit `frames` would be taken for a copied one.
                changes = dict.fromkeys(["frames", *_copied_headings(headings, old, is_resampled)], "") | new
            rows[number] = rewritten([changes.get(heading, cell) for heading, cell in zip(headings, old, strict=True)])
    text = "".join(
        [*file.titles, *(row.text if row.text.endswith(("\r", "\n")) else row.text + ending for row in rows)]
    )
    if file.encoding == "utf-16" and head.startswith(codecs.BOM_UTF16_BE):
        return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
    return text.encode(file.encoding)


def with_rows_moved(content: bytes, path: Path, moves: dict[str, tuple[str, str] | None]) -> bytes:
    """Returns a sheet in which some rows have another episode id and fingerprint. A move to None removes a row."""
    file, plain = parse_sheet(content, path), {plain_id(name): move for name, move in moves.items()}
    # A row that says nothing, as in a copy of provenance/episodes.csv, would contradict the one that takes its id.
    taken = {plain_id(move[0]) for move in plain.values() if move} - cells_of(file, False).keys()
    by_id = _rows_by_id(file)
    removed = {number for name in by_id if name in taken or not plain.get(name, True) for number in by_id[name]}
    file.rows = [row for number, row in enumerate(file.rows) if number not in removed]
    edits = {name: {ID: move[0], FINGERPRINT: move[1]} for name, move in plain.items() if move}
    return edited(file, edits, content, False)
