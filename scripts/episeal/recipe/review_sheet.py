"""What the review sheet says of each episode: a decision, a task, a range of frames, subtasks, a split or labels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from episeal.model.manifest import EPISODE_COLUMNS, LABEL
from episeal.model.names import composed, suggestion
from episeal.model.recipe_lines import recipe_line
from episeal.model.source_fingerprint import SOURCE_FINGERPRINT
from episeal.model.subtasks import Subtasks
from episeal.recipe.labels import NUMBER, Label, LabelKind, is_flag, kind_of, label_of, rivals_of_x, unclear_flags
from episeal.recipe.mistakes import MISTAKES_SHOWN, Mistake, RecipeError
from episeal.recipe.sheet_file import (
    COLUMNS,
    DECISION,
    DROP_REASON,
    FINGERPRINT,
    FRAME,
    HEADINGS,
    ID,
    KEEP_FROM,
    KEEP_TO,
    NEEDS_HEADINGS,
    SET_SPLIT,
    SUBTASKS,
    TASK,
    SheetFile,
    refuse,
    text_of,
)
from episeal.recipe.subtask_cells import parse_subtasks

DECISIONS = {"": None, "keep": True, "yes": True, "true": True, "drop": False, "no": False, "false": False}
EPISODE_ID = re.compile(r"(.+)#(\d{1,9})")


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
    subtasks: Subtasks = ()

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
    notes: list[str]
    labels: dict[str, LabelColumn]
    content: bytes = b""


def is_read(heading: str) -> bool:
    return heading in COLUMNS or (heading.startswith(LABEL) and heading != LABEL)


def _check_headings(file: SheetFile) -> list[str]:
    """Checks the headings, and returns a note on the columns that are ignored."""
    headings, where, ignored = file.headings, f"{file.path}, row {len(file.titles) + 1}", []
    for place, heading in enumerate(headings):
        if is_read(heading):
            if headings.count(heading) > 1:
                refuse(f"{where} has several columns named {heading}, or a synonym of it. Keep one.")
            continue
        words = {text.lower() for text in file.column(place).values()}
        typed = text_of(file.rows[0].cells[place]) or f"column {place + 1}"
        holds_decisions = "drop" in words and words <= DECISIONS.keys() and heading not in EPISODE_COLUMNS
        if holds_decisions and DECISION not in headings:
            refuse(f"{where}: `{typed}` holds `drop`, and would be ignored. Name it `{DECISION}`, or `{LABEL}NAME`.")
        if heading or words:
            ignored.append(typed)
    if not any(is_read(heading) for heading in headings if heading != ID):
        refuse(f"{file.path} {NEEDS_HEADINGS}")
    note = f"these columns of {file.path} are ignored: {', '.join(ignored)}. episeal reads {HEADINGS}."
    return [note] if ignored else []


def _label_column(cells: dict[int, str]) -> LabelColumn:
    if (kind := kind_of(cells.values())) != "text":
        return LabelColumn(kind)
    if all(map(is_flag, cells.values())) and (cause := unclear_flags(cells.values())):
        return LabelColumn(kind, cause)
    not_numbers = [row for row, cell in cells.items() if not NUMBER.fullmatch(cell)]
    odd = next((row for row in not_numbers if not is_flag(cells[row])), not_numbers[0])
    return LabelColumn(kind, f"{cells[odd]!r:.60} in row {odd}")


def _unclear_crosses(file: SheetFile, heading: str, cells: dict[int, str]) -> Iterator[Mistake]:
    if rows := rivals_of_x(cells):
        cross, other = (f"{cells[row]!r} in row {row}" for row in rows)
        cause = f"`{heading}` has {other} and {cross}, so `x` may mean yes or no"
        yield Mistake(None, f"{file.path}, row {rows[0]}: {cause}. Replace each `x` with yes or no.")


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
        elif heading == SUBTASKS:
            values[heading] = parse_subtasks(cell)
        elif heading == SET_SPLIT:
            values[heading] = _split_named(cell, splits)
        else:
            values[heading] = label_of(cell, labels[heading].kind) if heading in labels else cell
    return values


def _split_named(cell: str, splits: Collection[str]) -> str:
    alike = [name for name in splits if name.lower() == composed(cell).lower()]
    if cell in splits or len(alike) == 1:
        return cell if cell in splits else alike[0]
    if splits:
        remedy = f"Write one of {', '.join(splits)}, or add {recipe_line(cell, 0)} to `splits`"
    else:
        remedy = f"Add {recipe_line('splits', {'train': 1, cell: 0})} to the dataset"
    raise ValueError(f"the recipe has no split {cell!r}. {remedy}, for a split that only the sheet fills.")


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
        subtasks=values.get(SUBTASKS, ()),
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


def understand(file: SheetFile, records: Collection[str] | None, splits: Collection[str]) -> ReviewSheet:
    """Interprets a parsed sheet. Without `records`, any record may be named."""
    notes = [*_check_headings(file), *file.notes]
    columns = {heading: file.column(place) for place, heading in enumerate(file.headings) if is_read(heading)}
    labels = {heading: _label_column(cells) for heading, cells in columns.items() if heading.startswith(LABEL)}
    known = None if records is None else {composed(one): one for one in sorted(records)} | {one: one for one in records}
    said: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    mistakes = [mistake for heading in labels for mistake in _unclear_crosses(file, heading, columns[heading])]
    for row in sorted(set().union(*columns.values())):
        cells = {heading: column[row] for heading, column in columns.items() if row in column}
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
            mistakes.append(Mistake(None, f"{file.path}, row {row}: {problem}"))
        if len(mistakes) > MISTAKES_SHOWN:
            break
    if mistakes:
        raise RecipeError(mistakes)
    decisions = {record: {number: _decision(one) for number, one in own.items()} for record, own in said.items()}
    return ReviewSheet(decisions, notes, labels, file.content)
