"""What the review sheet says of each episode: a decision, a task, a range of frames, a split or labels."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from episeal.model.findings import counted
from episeal.model.manifest import EPISODE_COLUMNS, FIRST_FRAME, LABEL, LAST_FRAME
from episeal.model.names import close_match, composed, suggestion
from episeal.model.recipe_lines import recipe_line
from episeal.model.source_fingerprint import SOURCE_FINGERPRINT
from episeal.recipe.labels import NUMBER, Label, LabelKind, is_flag, kind_of, label_of, unclear_flags
from episeal.recipe.mistakes import MISTAKES_SHOWN, Mistake, RecipeError
from episeal.recipe.sheet_file import (
    COLUMNS,
    DECISION,
    DROP_REASON,
    FINGERPRINT,
    ID,
    KEEP_FROM,
    KEEP_TO,
    NEEDS_HEADINGS,
    SET_SPLIT,
    TASK,
    SheetFile,
    heading_of,
    parse_sheet,
    read_content,
    text_of,
)

if TYPE_CHECKING:
    import pandas as pd

# Words that a mistyped heading of each column resembles or contains, once reduced to its letters.
LOOKALIKES = {TASK: ("newtask", "task", "relabel"), DECISION: ("decision", "keep", "drop", "keepdrop", "keepordrop")}
DECISIONS = {"": None, "keep": True, "yes": True, "true": True, "drop": False, "no": False, "false": False}
EPISODE_ID = re.compile(r"(.+)#(\d{1,9})")
FRAME = re.compile(r"(\d{1,9})([.,]0{1,2})?", re.ASCII)


class Decision(NamedTuple):
    """What the sheet says about one episode. `keep` is None if it is undecided. `labels` is keyed by heading."""

    task: str = ""
    keep: bool | None = None
    row: int = 0
    reason: str = ""
    keep_from: int | None = None
    keep_to: int | None = None
    split: str = ""
    labels: dict[str, Label] = {}  # noqa: RUF012 (it is never changed)
    fingerprint: str = ""

    @property
    def is_trimmed(self) -> bool:
        return self.keep_from is not None or self.keep_to is not None

    @property
    def content(self) -> "Decision":
        """The decision without its position in the sheet, and without the episode that it was made for."""
        return self._replace(row=0, fingerprint="", labels=dict(sorted(self.labels.items())))


class LabelColumn(NamedTuple):
    """A label column's kind. For text, `odd_cell` names the first cell that is neither a flag nor a number."""

    kind: LabelKind
    odd_cell: str = ""


class ReviewSheet(NamedTuple):
    """A parsed sheet. `decisions` is keyed by record, then by episode number. `content` is the file as it was read."""

    decisions: dict[str, dict[int, Decision]]
    ignored_columns: list[str]
    labels: dict[str, LabelColumn]
    content: bytes = b""


def is_read(heading: str) -> bool:
    return heading in COLUMNS or (heading.startswith(LABEL) and heading != LABEL)


def _as_table(file: SheetFile) -> "pd.DataFrame":
    """Returns the cells below the headings, by the row number that a spreadsheet shows."""
    import pandas as pd  # every cluster job imports this module, and none reads a sheet

    first, width = len(file.titles) + 2, len(file.rows[0].cells)
    cells = [[*map(text_of, row.cells), *[""] * (width - len(row.cells))] for row in file.rows[1:]]
    return pd.DataFrame(cells, index=range(first, first + len(cells)), columns=range(width), dtype=object)


def _is_meant_as(wanted: str, heading: str, cells: set[str]) -> bool:
    letters, words = re.sub(r"\(.*\)|[^a-z]", "", heading), LOOKALIKES[wanted]
    is_jumbled = any(sorted(letters) == sorted(word) for word in words)
    holds_decisions = wanted == DECISION and "drop" in cells and cells <= DECISIONS.keys()
    return bool(
        words[0] in letters or is_jumbled or holds_decisions or difflib.get_close_matches(letters, words, 1, 0.8)
    )


def _with_hint(typed: str) -> str:
    """Adds a hint to an ignored heading that resembles a known one.

    It is not refused, as a sheet may have used it for notes before episeal read the similar column.
    """
    heading = heading_of(typed)
    meant = re.sub(r"^labels?[\W_]+(?=\w)", LABEL, heading)
    if meant == heading:
        meant = next(
            iter(difflib.get_close_matches(heading, (KEEP_FROM, KEEP_TO, SET_SPLIT, DROP_REASON), 1, 0.7)), heading
        )
    return typed if meant == heading else f"{typed} (did you mean `{meant}`?)"


def _check_headings(path: Path, file: SheetFile, table: "pd.DataFrame") -> list[str]:
    """Checks the headings, and returns the columns that are ignored."""
    headings, where, mistakes, ignored = file.headings, f"{path}, row {len(file.titles) + 1}", [], []
    for name in dict.fromkeys(filter(is_read, headings)):
        if headings.count(name) > 1:
            mistakes.append(f"{where} has several columns named {name}, or a synonym of it. Keep one.")
    for column, heading in enumerate(headings):
        cells = set() if is_read(heading) else {cell.lower() for cell in table[column]}
        if not is_read(heading) and (heading or any(cells)):
            typed = text_of(file.rows[0].cells[column]) or f"column {column + 1}"
            ignored.append(typed if heading in (FIRST_FRAME, LAST_FRAME) else _with_hint(typed))
            for wanted in (TASK, DECISION):
                if wanted not in headings and heading not in EPISODE_COLUMNS and _is_meant_as(wanted, heading, cells):
                    mistakes.append(f"{where}: `{typed}` would be ignored. Did you mean `{wanted}`? If not, rename it.")
    if not mistakes and not any(is_read(heading) for heading in headings if heading != ID):
        mistakes.append(f"{path} {NEEDS_HEADINGS}")
    if mistakes:
        raise RecipeError(Mistake(None, message) for message in mistakes)
    return ignored


def _label_column(cells: "pd.Series") -> LabelColumn:
    if (kind := kind_of(cells)) != "text":
        return LabelColumn(kind)
    filled = cells[cells != ""]
    odd = [row for row, cell in filled.items() if not (is_flag(cell) or NUMBER.fullmatch(cell))] or [
        row for row, cell in filled.items() if not NUMBER.fullmatch(cell)
    ]
    if all(map(is_flag, filled)) and (cause := unclear_flags(filled)):
        return LabelColumn(kind, cause)
    return LabelColumn(kind, f"{filled[odd[0]]!r:.60} in row {odd[0]}")


def _values_of(cells: dict[str, str], labels: dict[str, LabelColumn], splits: Collection[str]) -> dict[str, Any]:
    """Parses the cells that are not blank. Raises ValueError with the cause."""
    values: dict[str, Any] = {}
    for heading, cell in cells.items():
        if heading == DECISION and cell.lower() not in DECISIONS:
            raise ValueError(f"the decision is {cell!r}. Write keep or drop.")
        if heading == DECISION:
            values[heading] = DECISIONS[cell.lower()]
        elif heading in (KEEP_FROM, KEEP_TO):
            if not (frame := FRAME.fullmatch(cell)):
                raise ValueError(f"`{heading}` is {cell!r}. Write a frame's number, from 0, with digits only.")
            values[heading] = int(frame[1])
        elif heading == FINGERPRINT:
            if not SOURCE_FINGERPRINT.fullmatch(cell):
                raise ValueError(f"`{heading}` is {cell!r}. Copy it from provenance/episodes.csv, or clear it.")
            values[heading] = cell
        elif heading == SET_SPLIT:
            values[heading] = _split_named(cell, splits)
        else:
            values[heading] = label_of(cell, labels[heading].kind) if heading in labels else cell
    return values


def _split_named(cell: str, splits: Collection[str]) -> str:
    alike = [name for name in splits if name.lower() == composed(cell).lower()]
    if cell in splits or len(alike) == 1:
        return cell if cell in splits else alike[0]
    if splits and close_match(cell, splits):
        raise ValueError(f"the recipe has no split {cell!r}: {suggestion(cell, splits)}")
    all_splits = recipe_line("splits", {"train": 1, cell: 0})
    line = f"Add {recipe_line(cell, 0)} to `splits`" if splits else f"Add {all_splits} to the dataset"
    raise ValueError(f"the recipe has no split {cell!r}. {line}, for a split that only the sheet fills.")


def _decision(values: dict[str, Any]) -> Decision:
    return Decision(
        task=values.get(TASK, ""),
        keep=values.get(DECISION),
        row=values["row"],
        reason=values.get(DROP_REASON, ""),
        keep_from=values.get(KEEP_FROM),
        keep_to=values.get(KEEP_TO),
        split=values.get(SET_SPLIT, ""),
        labels={heading: value for heading, value in values.items() if heading.startswith(LABEL)},
        fingerprint=values.get(FINGERPRINT, ""),
    )


def _episode_named(name: str, records: dict[str, str] | None) -> tuple[str, int]:
    """Parses an episode id. `records` has each record under its own id, and under that id as it would be typed."""
    if not (episode := EPISODE_ID.fullmatch(name)):
        raise ValueError(f"{name!r} is not an id from provenance/episodes.csv, such as monday#3.")
    if records is None:
        return composed(episode[1]), int(episode[2])
    if (record := records.get(episode[1]) or records.get(composed(episode[1]))) is None:
        raise ValueError(f"there is no record `{episode[1]}`; {suggestion(episode[1], records)}")
    return record, int(episode[2])


def is_early_copy(headings: Collection[str]) -> bool:
    """Whether a sheet is a copy of a provenance/episodes.csv of format version 1.

    There, `keep_from` and `keep_to` described the release.
    """
    return "source_episode" in headings and FIRST_FRAME not in headings and LAST_FRAME not in headings


def is_copied_range(row: Mapping[str, str], is_resampled: bool) -> bool:
    """Whether a row's range was copied from provenance/episodes.csv and not typed: it still fits the row's `frames`.

    Under `resample`, any range can fit.
    """
    numbers = [FRAME.fullmatch(row.get(name, "")) for name in (KEEP_FROM, KEEP_TO, "frames")]
    if not is_early_copy(row) or not all(numbers):
        return False
    first, last, frames = (int(number[1]) for number in numbers if number)
    return is_resampled or (last - first >= frames - 1 and (last - first) % max(frames - 1, 1) == 0)


def _clear_copied_ranges(table: "pd.DataFrame", is_resampled: bool) -> int:
    """Returns the number of rows that it cleared."""
    names = ["source_episode", "frames", KEEP_FROM, KEEP_TO]
    if not is_early_copy(table.columns) or any(list(table.columns).count(name) != 1 for name in names):
        return 0
    copied = [is_copied_range(row, is_resampled) for row in table[names].to_dict("records")]
    table.loc[copied, [KEEP_FROM, KEEP_TO]] = ""
    return sum(copied)


def understand(
    file: SheetFile, path: Path, records: Collection[str] | None, splits: Collection[str], is_resampled: bool
) -> ReviewSheet:
    """Interprets a parsed sheet. Without `records`, any record may be named."""
    table = _as_table(file)
    ignored, read = _check_headings(path, file, table), list(map(is_read, file.headings))
    table = table.set_axis(file.headings, axis="columns")
    if copied := _clear_copied_ranges(table, is_resampled):
        ignored.append(f"and the copied range of {counted(copied, 'row')} (to apply one, clear its `frames`)")
    table = table.loc[:, read]
    labels = {heading: _label_column(table[heading]) for heading in table.columns if heading.startswith(LABEL)}
    known = None if records is None else {composed(one): one for one in sorted(records)} | {one: one for one in records}
    said: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    mistakes, headings = [], list(table.columns)
    for row, *typed in table.itertuples():
        cells = {heading: cell for heading, cell in zip(headings, typed, strict=True) if cell}
        name = cells.pop(ID, "")
        try:
            if cells.keys() - {FINGERPRINT}:
                values = _values_of(cells, labels, splits)
                record, number = _episode_named(name, known)
                merged = said[record].setdefault(number, {"row": row})
                if any(merged.setdefault(heading, value) != value for heading, value in values.items()):
                    raise ValueError(f"an earlier row gives different values for {name}. Keep one of them.")
                if merged.get(KEEP_FROM, 0) > merged.get(KEEP_TO, merged.get(KEEP_FROM, 0)):
                    raise ValueError(f"`{KEEP_FROM}` is after `{KEEP_TO}`. Correct them, or drop the episode.")
        except ValueError as problem:
            mistakes.append(Mistake(None, f"{path}, row {row}: {problem}"))
        if len(mistakes) > MISTAKES_SHOWN:
            break
    if mistakes:
        raise RecipeError(mistakes)
    decisions = {record: {number: _decision(one) for number, one in own.items()} for record, own in said.items()}
    return ReviewSheet(decisions, ignored, labels)


def read_review(
    path: Path, records: Collection[str], splits: Collection[str] = (), is_resampled: bool = False
) -> ReviewSheet:
    content = read_content(path)
    return understand(parse_sheet(content, path), path, records, splits, is_resampled)._replace(content=content)
