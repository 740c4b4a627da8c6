"""The review sheet as a file: its rows as they were typed, and the form in which a spreadsheet saved them."""

import csv
import io
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, NoReturn

from episeal.model import limits
from episeal.model.manifest import LABEL
from episeal.recipe.mistakes import Mistake, RecipeError

ID, TASK, DECISION = "episode_id", "new_task", "decision"
KEEP_FROM, KEEP_TO, SET_SPLIT, DROP_REASON = "keep_from", "keep_to", "set_split", "drop_reason"
SUBTASKS = "subtasks"
FINGERPRINT = "fingerprint"
COLUMNS = (ID, TASK, DECISION, DROP_REASON, KEEP_FROM, KEEP_TO, SET_SPLIT, SUBTASKS, FINGERPRINT)
SYNONYMS = {"task": TASK, "keep": DECISION}
SEPARATORS = ",;\t"
FORMULA_START = re.compile(r"'*\s*[=+@-]")
FRAME = re.compile(r"(\d{1,9})([.,]0{1,2})?", re.ASCII)
HEADINGS = f"{', '.join(COLUMNS)} and {LABEL}NAME"
NEEDS_HEADINGS = f"needs a row of headings, with `{ID}` and another that episeal reads. Those are {HEADINGS}."


class Row(NamedTuple):
    """One row of the sheet. `text` is the row as it is in the file, with its line ending."""

    cells: list[str]
    text: str


@dataclass
class SheetFile:
    """A parsed CSV file. `titles` are the lines above the headings, and `rows` starts with the headings.

    `content` is the file as it was read, and `notes` tell the user of cells that are not applied.
    """

    path: Path
    content: bytes
    separator: str
    titles: list[str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)

    @property
    def headings(self) -> list[str]:
        return list(map(heading_of, self.rows[0].cells))

    def column(self, place: int) -> dict[int, str]:
        """Returns the texts below a heading that are not blank, by the row number that a spreadsheet shows."""
        rows = enumerate(self.rows[1:], len(self.titles) + 2)
        return {number: text for number, row in rows if place < len(row.cells) and (text := text_of(row.cells[place]))}


def refuse(message: str) -> NoReturn:
    raise RecipeError([Mistake(None, message)])


def heading_of(cell: str) -> str:
    """Normalises a heading. Case is ignored, except in the name of a label."""
    name = "_".join(cell.strip().strip('"').split())
    return LABEL + name[len(LABEL) :] if name.lower().startswith(LABEL) else SYNONYMS.get(name.lower(), name.lower())


def as_cell(text: str) -> str:
    """Escapes text with a leading apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if FORMULA_START.match(text) else text


def text_of(cell: str) -> str:
    cell = cell.replace("\N{NO-BREAK SPACE}", " ").strip()
    return cell[1:] if cell.startswith("'") and FORMULA_START.match(cell) else cell


def read_content(path: Path) -> bytes:
    if not path.is_file():
        raise RecipeError([Mistake(("review",), f"the review sheet {path} is absent. Correct `review`.")])
    if path.stat().st_size > limits.SHEET_BYTES.value:
        refuse(f"The review sheet {path} has over {limits.SHEET_BYTES.value:,} bytes. Remove its other columns.")
    return path.read_bytes()


def parse_sheet(content: bytes, path: Path) -> SheetFile:
    """Parses the sheet with `csv`, the only parser that names the line of a bad quote and each row's lines."""
    try:
        lines = io.StringIO(content.decode(json.detect_encoding(content)), newline="").readlines()
    except UnicodeDecodeError:
        refuse(f"The review sheet {path} is not UTF-8 or UTF-16 text. Save the file as UTF-8.")
    starts = (
        (number, separator)
        for number, line in enumerate(lines)
        for separator in SEPARATORS
        if separator in line and ID in map(heading_of, line.split(separator))
    )
    first, separator = next(starts, None) or refuse(f"{path} {NEEDS_HEADINGS}")
    padding = re.compile(rf'(?<!")" +(?={separator}|$)')
    # A line that starts as `35:` does is a subtask, which may well end in `bin #3`.
    swallowed_row = re.compile(rf"\n(?! *\d+ *:)([^ \n]*|.*{separator}.*)#\d+ *[{separator}\n]")
    unpadded = (padding.sub('"', line.rstrip("\r\n")) + "\n" for line in lines[first:])
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    rows: list[Row] = []
    line = first
    try:
        for cells in reader:
            if any(swallowed_row.search(f"{cell}\n" if separator in cell else cell) for cell in cells if "\n" in cell):
                raise csv.Error("a cell holds the rows below it")
            width = len(rows[0].cells) if rows else len(cells)
            if "".join(cells[width:]).strip():
                cause = "has more cells than there are headings. Put quotes around a task with a comma."
                refuse(f"{path}, row {first + len(rows) + 1} {cause}")
            rows.append(Row(cells[:width], "".join(lines[line : first + reader.line_num])))
            line = first + reader.line_num
    except csv.Error as error:
        refuse(
            f"{path}, line {line + 1}: a quote is not closed where its cell ends ({error}). "
            'Put quotes around the whole cell, and write a quote inside it as "".'
        )
    if len(rows) * len(rows[0].cells) > limits.SHEET_BYTES.value:
        refuse(f"The review sheet {path} has over {limits.SHEET_BYTES.value:,} cells. Remove its other columns.")
    return SheetFile(path, content, separator, lines[:first], rows)
